"""The kernels by name. No other file tests a kernel's name."""

from collections.abc import Callable
from typing import NamedTuple

from marginfold.runtime.arrays import Array, Matrix

# What a kernel measures of two rows: x·z, ‖x − z‖₁ or ‖x − z‖₂². A distance's number is its power.
PRODUCT, DISTANCE, SQUARED_DISTANCE = range(3)


class Formula(NamedTuple):
    """How a measure m becomes a kernel value: exp(−γm) if it `decays`, or (γm + coef0)^degree."""

    measure: int
    decays: bool = False
    gamma: float = 1.0
    coef0: float = 0.0
    degree: int = 1


class _Computed(NamedTuple):
    measure: int
    # A search spreads gamma this many times above and below its typical value.
    span: float


_COMPUTED = {
    "rbf": _Computed(SQUARED_DISTANCE, 9.0),
    "laplacian": _Computed(DISTANCE, 4.0),
    "poly": _Computed(PRODUCT, 3.0),
}
KERNELS = ("linear", *_COMPUTED, "precomputed")


class KernelFunction(NamedTuple):
    """`kernel` is one of `KERNELS`, or a function of two matrices of rows."""

    kernel: str | Callable[[Matrix, Matrix], Matrix]
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    @property
    def is_known(self) -> bool:
        """Whether the kernel is one of ours, or a function."""
        return callable(self.kernel) or (isinstance(self.kernel, str) and self.kernel in KERNELS)

    @property
    def is_linear(self) -> bool:
        """Whether the model is a plane among the features themselves."""
        return self.kernel == "linear"

    @property
    def is_precomputed(self) -> bool:
        """Whether a row is its kernel values with the training rows."""
        return self.kernel == "precomputed"

    @property
    def has_gamma(self) -> bool:
        """Whether the kernel has a `formula`, and so a gamma."""
        return isinstance(self.kernel, str) and self.kernel in _COMPUTED

    @property
    def formula(self) -> Formula:
        """The kernel as compiled code takes it."""
        measure = _COMPUTED[str(self.kernel)].measure
        numbers = float(self.gamma), float(self.coef0), int(self.degree)
        return Formula(measure, measure != PRODUCT, *numbers)

    @property
    def gamma_span(self) -> float:
        """How far a search spreads gamma. Without coef0 it only scales a power, as C does."""
        only_scales = not self.formula.decays and self.coef0 == 0.0
        return 1.0 if only_scales else _COMPUTED[str(self.kernel)].span

    def typical_measure(self, mean_squares: Array) -> float:
        """Return the size of the measure, for columns with these variances or mean squares."""
        power = 0.5 if self.formula.measure == DISTANCE else 1.0
        return float((mean_squares**power).sum())


LINEAR_PRODUCTS = KernelFunction("poly", degree=1)
