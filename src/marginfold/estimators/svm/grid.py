"""The grid of an SVM search, for rows in memory or in blocks."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.parameters import check_count, check_numbers
from marginfold.svm.grid import rounded
from marginfold.svm.kernel_space import worth_pinball
from marginfold.svm.units import centre_and_spread
from marginfold.tuning.grid import Grid, Growth
from marginfold.tuning.targets import Targets

# How far past its default range each axis may grow. A kernel's solves slow down as C rises, and
# its default range is already on the kernel's own scale.
_REACH_OF_LINEAR_C, _REACH_OF_KERNEL_C, _REACH_OF_GAMMA = 1e8, 1e3, 200.0
# One step of growth: a decade of C, at most as dense as the default grid, or one more gamma.
_FACTOR_OF_C, _MOST_IN_DECADE, _FACTOR_OF_GAMMA = 10.0, 4, 3.0
# The default values of epsilon, as shares of the target's spread. Their middle is a tenth.
_RANGE_OF_EPSILON = 0.02, 0.5
# Scores of numbers never tie: they creep up with C long after it has ceased to matter.
_NEGLIGIBLE_GAIN = 1e-4


class Axes(NamedTuple):
    """The checked axes of a search. `gammas` is as it was given, and an `int` is still a count.

    The loss has taus, epsilons or neither.
    """

    Cs: int | Array
    gammas: Any
    taus: Array | None = None
    epsilons: int | Array | None = None

    @property
    def largest_C(self) -> float:
        """The largest C that was asked for by value, or 0."""
        return 0.0 if isinstance(self.Cs, int) else float(self.Cs[-1])


def check_axis(name: str, values: Any, ends: str) -> int | Array:
    """Return a count, or values from 0 to infinity within the brackets `ends`."""
    if isinstance(values, Integral):
        return check_count(name, values)
    return check_numbers(name, values, 0.0, math.inf, ends)


def svm_grid(
    axes: Axes,
    default_Cs: Callable[[int], Array],
    spread: float,
    gammas: Array | None = None,
    n_kernel_rows: int | None = None,
) -> Grid:
    """Combine C, any `gammas` and the loss's parameter, in that order. C and gamma may grow.

    Default values of C and epsilon follow the target's `spread`, which is 1 for classes.
    `n_kernel_rows` is the number of training rows, or None for the linear SVM.
    """
    Cs = rounded(spread * default_Cs(axes.Cs)) if isinstance(axes.Cs, int) else axes.Cs
    epsilons, growth = axes.epsilons, {}
    if isinstance(epsilons, int):
        shares = np.geomspace(*_RANGE_OF_EPSILON, epsilons) if epsilons > 1 else np.array([0.1])
        epsilons = rounded(spread * shares)
    if isinstance(axes.Cs, int):
        growth["C"] = _growth_of_C(Cs, _REACH_OF_KERNEL_C if n_kernel_rows else _REACH_OF_LINEAR_C)
    if gammas is not None and isinstance(axes.gammas, Integral):
        limits = gammas[0] / _REACH_OF_GAMMA, gammas[-1] * _REACH_OF_GAMMA
        growth["gamma"] = Growth(_FACTOR_OF_GAMMA, 1, *limits)
    named = {"C": Cs, "gamma": gammas, "tau": axes.taus, "epsilon": epsilons}
    values = {name: axis for name, axis in named.items() if axis is not None}
    places = np.indices([len(axis) for axis in values.values()]).reshape(len(values), -1)
    if axes.taus is not None:
        with_pinball = Cs < math.inf
        if isinstance(axes.Cs, int) and n_kernel_rows and axes.taus[0] == 0.0:
            with_pinball = worth_pinball(len(Cs), n_kernel_rows)
        places = places[:, with_pinball[places[0]] | (axes.taus[places[-1]] == 0.0)]
    candidates = {name: values[name][at] for name, at in zip(values, places, strict=True)}
    return Grid(candidates, growth, _NEGLIGIBLE_GAIN if axes.taus is None else 0.0)


def target_spread(targets: Targets, fit_intercept: bool) -> float:
    """Return the scale of a numeric target, or 1 for classes."""
    if not targets.is_numeric:
        return 1.0
    return centre_and_spread(targets.codes, targets.sample_weight, fit_intercept)[1]


def _growth_of_C(Cs: Array, reach: float) -> Growth:
    """C never grows downwards: below the default range it only rescales w."""
    in_decade = (len(Cs) - 1) / max(math.log10(Cs[-1] / Cs[0]), 1.0)
    n_values = min(max(round(in_decade), 1), _MOST_IN_DECADE)
    return Growth(_FACTOR_OF_C, n_values, math.inf, Cs[-1] * reach)
