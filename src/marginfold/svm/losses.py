"""Each loss as data for the one problem."""

import math

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.certificate import primal_at_zero
from marginfold.svm.problem import Loss, Problem


def hinge(C: float, tau: float = 0.0) -> Loss:
    """C max(u, −τu) with u = 1 − y f(x): the pinball loss if τ > 0, the hard margin at C = ∞."""
    return Loss(float(C), fall=float(tau), mirrored=True, stretches=not tau, hard=math.isinf(C))


def squared_hinge(C: float) -> Loss:
    """C max(u, 0)², which is also the hard margin at C = ∞."""
    return hinge(C) if math.isinf(C) else Loss(float(C), math.inf, softness=0.5, mirrored=True)


def insensitive(C: float, epsilon: float) -> Loss:
    """C max(|r| − ε, 0)."""
    return Loss(float(C), fall=1.0, epsilon=float(epsilon))


def quantile(C: float, q: float) -> Loss:
    """C max(qr, (q − 1)r)."""
    return Loss(float(C), rise=float(q), fall=1.0 - q)


def least_squares(C: float) -> Loss:
    """C r², which is ridge regression."""
    return Loss(float(C), math.inf, math.inf, softness=0.5)


def one_class(nu: float) -> Loss:
    """max(−f(x), 0) + nu × b, for targets of 0 and rows that are not centred."""
    return Loss(1.0, share=float(nu))


def make_problem(loss: Loss, targets: Array, row_weights: Array, fit_intercept: bool) -> Problem:
    """Return the problem of these float64 targets. A row of weight zero is held out."""
    lower, upper, positive, negative = _bounds(loss, targets, row_weights)
    weight, diagonal = positive + negative, np.zeros(len(targets))
    capacity = loss.C * weight * (1.0 / loss.softness if loss.softness else loss.rise + loss.fall)
    if loss.softness:
        np.divide(loss.softness / loss.C, row_weights, out=diagonal, where=row_weights > 0.0)
    total = loss.share and loss.share * loss.C * weight
    null = _null_of_classes(loss, positive, negative, fit_intercept) if loss.mirrored else 0.0
    problem = Problem(
        targets, lower, upper, diagonal, total, fit_intercept, row_weights, loss, capacity, null
    )
    return problem if loss.mirrored else problem._replace(null_objective=primal_at_zero(problem))


def _null_of_classes(loss: Loss, positive: float, negative: float, fit_intercept: bool) -> float:
    """With two targets, `primal_at_zero` needs only the weight of each, and so no pass."""
    if loss.hard or not fit_intercept:
        return loss.C * (positive + negative)
    if loss.softness:
        return 2.0 * loss.C / loss.softness * positive * negative / (positive + negative)
    return 2.0 * loss.C * min(positive, negative)


@fast_jit
def _bounds(loss: Loss, targets: Array, row_weights: Array) -> tuple[Array, Array, float, float]:
    """Also return the weight of the rows that are not mirrored, and of those that are."""
    lower, upper = np.empty(len(targets)), np.empty(len(targets))
    rise, fall = loss.rise * loss.C, loss.fall * loss.C if loss.fall else 0.0
    # Looked up, since a branch on the class could not be predicted.
    ends, positive, negative = np.array([fall, rise, fall]), 0.0, 0.0
    for i in range(len(targets)):
        weight, flipped = row_weights[i], np.uintp(loss.mirrored & (targets[i] < 0.0))
        lower[i] = -weight * ends[flipped] if weight > 0.0 else 0.0
        upper[i] = weight * ends[flipped + np.uintp(1)] if weight > 0.0 else 0.0
        positive += weight * (1.0 - flipped)
        negative += weight * flipped
    return lower, upper, positive, negative
