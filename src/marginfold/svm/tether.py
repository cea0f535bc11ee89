"""Take the mean row m, which all rows share, out of the steps of coordinate descent.

Each step along m is undone by the next ones, so counting it in full only shortens them all. With a
free intercept, the rows are centred implicitly, and Σβ = total enters as an augmented Lagrangian
whose multiplier is b. Without one, the part of ½‖v‖² along m is treated in the same way, and its
multiplier is w·m. Either multiplier is updated after each sweep.

So a sweep scores row i as (v + lag × m)·xᵢ + level, and each step moves the lag and the level.
"""

from typing import NamedTuple

from marginfold.runtime.jit import inner_jit

# The curvature left along m is this share of a typical squared norm.
_PENALTY = 0.05
# At small C it must be more: enough that an imbalance of this share of all the bounds moves b
# across the margin.
_IMBALANCE_FOR_MARGIN = 0.05
# Without an intercept, the lag closes quickly only while the free rows' penalties add up to this
# many squared norms.
_GRIP = 8.0


class Tether(NamedTuple):
    """`centring` is 1 with a free intercept, and else 0, when `ease` is the share of ‖m‖² that
    steps leave out, over ‖m‖².
    """

    centring: float
    mean_norm: float
    penalty: float
    ease: float


@inner_jit
def tether_of(
    fit_intercept: bool, mean_norm: float, typical: float, capacity: float, n_free: int
) -> Tether:
    """Return the tether for rows of a `typical` squared norm, with ‖m‖² = `mean_norm`."""
    penalty = max(_PENALTY * typical, 1.0 / (_IMBALANCE_FOR_MARGIN * capacity + 1e-300))
    if fit_intercept:
        return Tether(1.0, mean_norm, penalty, 0.0)
    penalty = max(penalty, _GRIP * typical / (n_free + 1))
    ease = (1.0 - penalty / mean_norm) / mean_norm if penalty < mean_norm else 0.0
    return Tether(0.0, mean_norm, 0.0, ease)


@inner_jit
def curvature(tether: Tether, norm: float, shift: float) -> float:
    """Return how fast a row's score rises with its own β. `shift` is its product with m."""
    return norm + tether.penalty - tether.ease * shift * shift


@inner_jit
def pull(tether: Tether, shift: float) -> tuple[float, float]:
    """Return how fast the level and the lag change with a row's β."""
    level = tether.centring * (tether.mean_norm + tether.penalty - shift)
    return level, -tether.centring - tether.ease * shift


@inner_jit
def tighten(tether: Tether, level: float, lag: float) -> tuple[float, float]:
    """Update the multiplier. With a free intercept, the lag is total − Σβ."""
    return level - tether.penalty * lag, lag * (tether.centring + tether.ease * tether.mean_norm)
