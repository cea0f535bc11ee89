"""What the loss means for one row, whose residual is r. Every solver's loop is built on these.

Their tests on the loss are the same for all rows, so the compiler takes them out of the loops.
"""

import math

from marginfold.runtime.jit import inner_jit
from marginfold.svm.problem import Loss

# Gives β = 0 a sign. A test of the sign would be a branch that the processor cannot predict.
_NUDGE = 1e-300


@inner_jit
def clip(value: float, lower: float, upper: float) -> float:
    """Return the point of [lower, upper] nearest to `value`."""
    value = value if value > lower else lower
    return value if value < upper else upper


@inner_jit
def beyond(value: float, width: float) -> float:
    """Return the part of `value` outside ±width, which is a soft threshold."""
    return value - clip(value, -width, width) if width > 0.0 else value


@inner_jit
def rise_level(epsilon: float, beta: float) -> float:
    """Return the residual above which β should rise."""
    return math.copysign(epsilon, beta + _NUDGE)


@inner_jit
def fall_level(epsilon: float, beta: float) -> float:
    """Return the residual below which β should fall."""
    return math.copysign(epsilon, beta - _NUDGE)


@inner_jit
def distance(loss: Loss, r: float) -> float:
    """Return the distance to the nearest margin: a residual at which the loss has a kink."""
    return abs(abs(r) - loss.epsilon)


@inner_jit
def room(loss: Loss, beta: float, lower: float, upper: float) -> float:
    """Return the distance of β from the nearest value that it can rest at. A *free* row has any."""
    nearest = beta - lower if beta - lower < upper - beta else upper - beta
    return abs(beta) if loss.epsilon > 0.0 and abs(beta) < nearest else nearest


@inner_jit
def resting(loss: Loss, r: float, lower: float, upper: float) -> float:
    """Return the value at which β rests on this side of the margins."""
    if loss.epsilon > 0.0 and abs(r) <= loss.epsilon:
        return clip(0.0, lower, upper)
    return upper if r > 0.0 else lower


@inner_jit
def best(loss: Loss, r: float, lower: float, upper: float, diagonal: float) -> float:
    """Return the best β for this residual. It never falls as r rises."""
    if loss.softness > 0.0:
        return clip(r / diagonal, lower, upper)
    return resting(loss, r, lower, upper)


@inner_jit
def gain(loss: Loss, beta: float, target: float, diagonal: float) -> float:
    """Return the row's own term of the dual objective."""
    if loss.softness > 0.0:
        return beta * (target - 0.5 * diagonal * beta)
    return beta * target - loss.epsilon * abs(beta) if loss.epsilon > 0.0 else beta * target


@inner_jit
def slack(loss: Loss, beta: float, r: float, lower: float, upper: float, diagonal: float) -> float:
    """Return the row's term of the gap: what the best β would gain over this one."""
    other = best(loss, r, lower, upper, diagonal)
    if loss.softness > 0.0:
        return (other - beta) * (r - 0.5 * diagonal * (other + beta))
    if loss.epsilon > 0.0:
        return (other - beta) * r - loss.epsilon * (abs(other) - abs(beta))
    return (other - beta) * r if r != 0.0 else 0.0
