"""The grid of an SVM search, for rows in memory or in blocks."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.svm.options import check_hard_margin
from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_count, check_numbers
from marginfold.svm.kernel_space import worth_pinball
from marginfold.tuning.grid import Grid, Growth

# How far past its default range each axis may grow. A kernel's solves slow down as C rises, and
# its default range is already on the kernel's own scale.
_REACH_OF_LINEAR_C, _REACH_OF_KERNEL_C, _REACH_OF_GAMMA = 1e8, 1e3, 200.0
# One step of growth: a decade of C, at most as dense as the default grid, or one more gamma.
_FACTOR_OF_C, _MOST_IN_DECADE, _FACTOR_OF_GAMMA = 10.0, 4, 3.0


class Axes(NamedTuple):
    """The checked axes of a search. `Cs` may still be a count, and `gammas` is as it was given."""

    Cs: int | Array
    taus: Array
    gammas: Any

    @property
    def largest_C(self) -> float:
        """The largest C that was asked for by value, or 0."""
        return 0.0 if isinstance(self.Cs, int) else float(self.Cs[-1])


def check_axes(Cs: Any, taus: Any, gammas: Any) -> Axes:
    """Check the values of C and tau."""
    counted = isinstance(Cs, Integral)
    Cs = check_count("Cs", Cs) if counted else check_numbers("Cs", Cs, 0.0, math.inf, "(]")
    axes = Axes(Cs, check_numbers("taus", taus, 0.0), gammas)
    check_hard_margin(axes.largest_C, axes.taus[0])
    return axes


def svm_grid(
    axes: Axes,
    default_Cs: Callable[[int], Array],
    gammas: Array | None = None,
    n_kernel_rows: int | None = None,
) -> Grid:
    """Combine C, any `gammas` and tau, in that order. An axis that was a count may grow.

    `n_kernel_rows` is the number of training rows, or None for the linear SVM.
    """
    Cs = default_Cs(axes.Cs) if isinstance(axes.Cs, int) else axes.Cs
    with_pinball, growth = Cs < math.inf, {}
    if isinstance(axes.Cs, int):
        growth["C"] = _growth_of_C(Cs, _REACH_OF_KERNEL_C if n_kernel_rows else _REACH_OF_LINEAR_C)
        if n_kernel_rows and axes.taus[0] == 0.0:
            with_pinball = worth_pinball(len(Cs), n_kernel_rows)
    values = {"C": Cs} | ({} if gammas is None else {"gamma": gammas}) | {"tau": axes.taus}
    if gammas is not None and isinstance(axes.gammas, Integral):
        limits = gammas[0] / _REACH_OF_GAMMA, gammas[-1] * _REACH_OF_GAMMA
        growth["gamma"] = Growth(_FACTOR_OF_GAMMA, 1, *limits)
    places = np.indices([len(axis) for axis in values.values()]).reshape(len(values), -1)
    places = places[:, with_pinball[places[0]] | (axes.taus[places[-1]] == 0.0)]
    return Grid({name: values[name][at] for name, at in zip(values, places, strict=True)}, growth)


def _growth_of_C(Cs: Array, reach: float) -> Growth:
    """C never grows downwards: below the default range it only rescales w."""
    in_decade = (len(Cs) - 1) / max(math.log10(Cs[-1] / Cs[0]), 1.0)
    n_values = min(max(round(in_decade), 1), _MOST_IN_DECADE)
    return Growth(_FACTOR_OF_C, n_values, math.inf, Cs[-1] * reach)
