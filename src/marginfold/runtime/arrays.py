"""Names for array types in annotations."""

from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
# A two-dimensional NumPy array or a SciPy CSR matrix.
Matrix: TypeAlias = Any
