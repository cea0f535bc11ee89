"""Let the methods that answer for rows take Dask collections."""

import copy
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from marginfold.runtime.arrays import Array
from marginfold.runtime.lazy import is_lazy

Estimator = TypeVar("Estimator")


def lazy_on_dask(method: Callable[[Estimator, Any], Array]) -> Callable[..., Array]:
    """For a Dask X, return a Dask array that calls the method on each block."""

    @wraps(method)
    def answer(self: Estimator, X: Any) -> Any:
        if not is_lazy(X):
            return method(self, X)
        from marginfold.distributed.predict import lazily  # Dask is optional.

        # A copy, lest a later fit change what is not yet computed.
        return lazily(getattr(copy.copy(self), method.__name__), X)

    return answer
