"""Dual coordinate descent: βᵢ ← clip(βᵢ + rᵢ/‖xᵢ‖²), in random order, with shrinking.

This is Yang and Xu's solver, with three additions. A `Tether` takes the mean row out of the steps,
and allows a free intercept. Every few sweeps, β leaps on along its path with Nesterov's momentum.
And the rows that a sweep finds farthest from their optimum are visited again before the next.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.operations import (
    add_mean,
    add_row,
    dot,
    inner,
    mean_norm,
    mean_product,
    prefetch,
    set_multiple,
    shift,
)
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import ZERO, fast_jit, inner_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.certificate import allowed_gap
from marginfold.svm.problem import Loss, Problem, Round, Solution, Step
from marginfold.svm.row_terms import beyond, clip, distance, gain, resting, room, slack
from marginfold.svm.tether import Tether, curvature, pull, tether_of, tighten

# A resting row is dropped at this many times the last sweep's typical violation.
_CAUTION = 2.6
# The scores of a start tell which rows to drop only if its relative gap is under this.
_CLOSE = 0.01
# Fewer sweeps would not damp the noise that a leap amplifies.
_SWEEPS_FOR_LEAP, _FIRST_LEAP = 2, 6
# A row is visited again if its violation is above the typical one, and then while it is above this
# share of it. That pays only once a sweep leaves more than the last share of the gap.
_STILL_HOT, _MOST_VISITS, _SLOW = 0.7, 12, 0.4
# So many rows outgrow the processor's cache, and are shuffled in runs, which it reads ahead.
_MANY_ROWS, _RUN = 4096, 8


class Patience(NamedTuple):
    """The most passes for each hundredfold gain, and share of rows that the first sweep moves."""

    passes: float
    share: float = 1.0


class _Dual(NamedTuple):
    """The multipliers with what a step needs of the problem, v, and each row's last violation."""

    loss: Loss
    targets: Array
    lower: Array
    upper: Array
    diagonal: Array
    beta: Array
    weights: Array
    violations: Array
    sums: Array


# The entries of `sums`: Σ g(β), and the tether's level and lag.
_GAIN, _LEVEL, _LAG = range(3)


class _Seen(NamedTuple):
    """A sweep's rows that are not far at rest, slack, typical violation, and room; and how
    many it moved, and left free.
    """

    n_kept: int
    slack: float
    violation: float
    room: float
    n_moved: int
    n_free: int


class _Trail(NamedTuple):
    """β and v just before the last leap, and β just after it."""

    before: Array
    weights: Array
    after: Array


def descend(rows: Rows, problem: Problem, start: Solution, this: Round, patience: Patience) -> Step:
    """Sweep until the gap looks small enough or has fallen a hundredfold, or `patience` ends."""
    beta, weights = start.beta.copy(), start.dual_weights.copy()
    result = _descend(rows, problem, start, beta, weights, this, patience, stop_flag())
    return Step(beta, weights, *result)


@fast_jit
def _descend(
    rows: Rows,
    problem: Problem,
    start: Solution,
    beta: Array,
    weights: Array,
    this: Round,
    patience: Patience,
    stop: Array,
) -> tuple[float, int, float, bool]:
    loss, lower, upper, sums = problem.loss, problem.lower, problem.upper, np.zeros(3)
    n_samples, fit_intercept, squared_mean = len(beta), problem.fit_intercept, mean_norm(rows)
    violations = np.empty(n_samples)
    dual = _Dual(
        loss, problem.targets, lower, upper, problem.diagonal, beta, weights, violations, sums
    )
    order, hot = np.empty(n_samples, np.uint32), np.empty(n_samples, np.uint32)
    trail = _Trail(np.empty(n_samples), np.empty(len(weights)), np.empty(n_samples))
    n_movable, typical, capacity = _load(rows, dual, start, fit_intercept, order)
    capacity = min(capacity, problem.capacity)
    n_active, span = n_movable, capacity / max(n_movable, 1)
    threshold = first_gap = gap = allowed = np.inf
    if this.shrinking and (this.number or start.gap < _CLOSE * abs(start.dual)):
        least = 0.0 if this.number else this.move
        n_active, threshold = _drop_by_scores(dual, start, order[:n_movable], least)
    tether = tether_of(fit_intercept, squared_mean, typical, capacity, n_active)

    draw, settled, budget = np.uint64(this.number + 1), False, patience.passes * n_samples
    n_sweeps = n_read = n_leaps = ZERO
    while n_sweeps < this.max_iter and n_read <= budget and not stop[0]:
        sums[_LEVEL], sums[_LAG] = tighten(tether, sums[_LEVEL], sums[_LAG])
        if n_sweeps % _SWEEPS_FOR_LEAP == 0 and n_sweeps >= _FIRST_LEAP:
            n_leaps = _leap(rows, dual, tether, trail, n_leaps)
        draw = _shuffle(order[:n_active], draw)
        n_sweeps, n_read = n_sweeps + 1, n_read + n_active
        ceiling = 2.0 * abs(sums[_GAIN]) + 1.0 / typical if loss.stretches else np.inf
        seen = _sweep(rows, dual, tether, order[:n_active], threshold, ceiling)
        if n_sweeps == 1 and seen.n_moved > patience.share * n_samples:
            break
        # What the free rows cannot absorb of an imbalance will cost slack, and b has farther to go.
        excess = max(abs(sums[_LAG]) * fit_intercept - seen.room, 0.0)
        lag = 0.0 if fit_intercept else sums[_LAG]
        n_active, gap, before = seen.n_kept, seen.slack + excess + 0.5 * lag**2 * squared_mean, gap
        # A sweep sees the gap from before its own steps, which matters while it falls fast.
        left = gap * min(1.0, 2.0 * gap / before) if n_sweeps > 1 and gap > 0.0 else gap
        if excess > 2.0 * span:
            n_active, threshold = n_movable, np.inf
        elif this.shrinking:
            threshold = _CAUTION * (seen.violation + tether.penalty * excess)

        # With many features, ‖v‖² costs more than a sweep over a few rows.
        if n_sweeps < 8 or n_sweeps % 8 == 0 or left <= allowed:
            objective = sums[_GAIN] - 0.5 * inner(rows, weights, weights)
            allowed = allowed_gap(this.tol, gap, objective, problem.null_objective)
        first_gap = gap if n_sweeps == 1 else first_gap
        if 0.0 < gap < 0.01 * first_gap < np.inf:
            budget = patience.passes * n_samples * 0.5 * np.log10(first_gap / gap)
        # After a hundredfold gain, dropped rows get their check, and screening a smaller ball.
        if settled := left <= allowed or (gap < 0.01 * first_gap and n_sweeps >= 16):
            break
        if this.shrinking and gap > _SLOW * before and n_sweeps > 3:
            n_read += _revisit(rows, dual, tether, order[: seen.n_kept], hot, seen.violation, draw)
        tether = tether_of(fit_intercept, squared_mean, typical, capacity, seen.n_free)
    add_mean(rows, sums[_LAG], weights)
    return sums[_LEVEL], n_sweeps, n_read / n_samples, settled


@inner_jit
def _load(
    rows: Rows, dual: _Dual, start: Solution, fit_intercept: bool, order: Array
) -> tuple[int, float, float]:
    """Fill in the sums and list the rows that can move. Return their number, a typical squared
    norm, and the sum of their ranges.
    """
    n_movable, gained, typical, capacity = 0, 0.0, 0.0, 0.0
    for i in range(len(order)):
        order[n_movable] = i
        n_movable += dual.lower[i] < dual.upper[i]
    for i in range(len(order)):
        capacity += dual.upper[i] - dual.lower[i]
        gained += gain(dual.loss, dual.beta[i], dual.targets[i], dual.diagonal[i])
        typical += rows.norms[i]
    # The mean row keeps the score that w gave it.
    apart = mean_product(rows, start.weights) - mean_product(rows, dual.weights)
    dual.sums[_GAIN] = gained
    if fit_intercept:
        dual.sums[_LEVEL] = start.intercept + apart
    else:
        dual.sums[_LAG] = apart / (mean_norm(rows) + 1e-300)
    return n_movable, typical / len(order) if typical > 0.0 else 1.0, capacity


@inner_jit
def _drop_by_scores(dual: _Dual, start: Solution, order: Array, least: float) -> tuple[int, float]:
    """Shrink as a sweep would, from certified scores, for a violation of at least `least`.

    Return the number of rows that are left at the front of `order`, and the threshold.
    """
    loss, clear, total, count = dual.loss, dual.violations, 0.0, 0
    for i in range(len(clear)):
        r, now = dual.targets[i] - start.scores[i] - start.intercept, dual.beta[i]
        rests = now == resting(loss, r, dual.lower[i], dual.upper[i])
        clear[i] = distance(loss, r) if rests else 0.0
        total += 0.0 if rests else distance(loss, r - dual.diagonal[i] * now) ** 2
        count += not rests
    threshold, n_kept = _CAUTION * max(np.sqrt(total / count) if count else np.inf, least), 0
    for k in range(len(order)):
        i = order[k]
        order[k], order[n_kept] = order[n_kept], i
        n_kept += clear[i] <= threshold
    return n_kept, threshold


@inner_jit
def _sweep(
    rows: Rows, dual: _Dual, tether: Tether, order: Array, threshold: float, ceiling: float
) -> _Seen:
    """Update each row of `order`, and move to its front those that are not far at rest.

    The slack is measured with the bounds capped at `ceiling`.
    """
    loss, beta, sums = dual.loss, dual.beta, dual.sums
    n_kept, n_moved, n_free, gap, violation, spare = 0, 0, 0, 0.0, 0.0, 0.0
    for k in range(len(order)):
        prefetch(rows, order[min(k + 2, len(order) - 1)])
        i = order[k]
        score = dot(rows, i, dual.weights) + sums[_LAG] * shift(rows, i) + sums[_LEVEL]
        r, now, lower, upper = dual.targets[i] - score, beta[i], dual.lower[i], dual.upper[i]
        rests = now == resting(loss, r, lower, upper)
        order[k], order[n_kept] = order[n_kept], i
        n_kept += not (rests & (distance(loss, r) > threshold))
        dual.violations[i] = 0.0
        if not rests:
            diagonal, cap = dual.diagonal[i] if loss.softness > 0.0 else 0.0, max(ceiling, abs(now))
            gap += slack(loss, now, r, max(lower, -cap), min(upper, cap), diagonal)
            dual.violations[i] = distance(loss, r - diagonal * now)
            violation += dual.violations[i] ** 2
            rate = 1.0 / max(curvature(tether, rows.norms[i], shift(rows, i)) + diagonal, 1e-100)
            new = clip(beyond(now + rate * (r - diagonal * now), rate * loss.epsilon), lower, upper)
            add_row(rows, i, new - now, dual.weights)
            _set(rows, dual, tether, i, new)
            spare += room(loss, new, lower, upper)
            n_moved, n_free = n_moved + 1, n_free + ((lower < new) & (new < upper))
    return _Seen(n_kept, gap, np.sqrt(violation / max(n_kept, 1)), spare, n_moved, n_free)


@inner_jit
def _revisit(
    rows: Rows,
    dual: _Dual,
    tether: Tether,
    order: Array,
    hot: Array,
    violation: float,
    draw: np.uint64,
) -> int:
    """Sweep the rows whose violations stay above the typical one. Return the number read.

    What converges slowly lies on few rows, such as near copies, which also stay in the cache.
    """
    n_read, level = 0, violation
    for _ in range(_MOST_VISITS):
        count = 0
        for i in order:
            hot[count] = i
            count += dual.violations[i] > level
        if count < 2:
            break
        order, level, n_read = hot[:count], _STILL_HOT * violation, n_read + count
        draw = _shuffle(order, draw)
        _sweep(rows, dual, tether, order, np.inf, np.inf)
    return n_read


@inner_jit
def _leap(rows: Rows, dual: _Dual, tether: Tether, trail: _Trail, n_leaps: int) -> int:
    """Carry the free multipliers on along their last step. Return the count of leaps in a row.

    The momentum starts again if the sweeps went against the last leap. All of v leaps, so only the
    few rows that cannot follow are read, to take their part back.
    """
    beta, weights, agreement = dual.beta, dual.weights, 0.0
    for i in range(len(beta) if n_leaps else 0):
        agreement += (beta[i] - trail.after[i]) * (beta[i] - trail.before[i])
    if not agreement > 0.0:
        set_multiple(1.0, beta, trail.before)
        set_multiple(1.0, beta, trail.after)
        set_multiple(1.0, weights, trail.weights)
        return 1
    share = n_leaps / (n_leaps + 3.0)
    for j in range(len(weights)):
        now = weights[j]
        weights[j], trail.weights[j] = now + share * (now - trail.weights[j]), now
    for i in range(len(beta)):
        now, step = beta[i], share * (beta[i] - trail.before[i])
        if step != 0.0:
            crosses_kink = dual.loss.epsilon > 0.0 and (now + step) * now <= 0.0
            if dual.lower[i] < now + step < dual.upper[i] and not crosses_kink:
                _set(rows, dual, tether, i, now + step)
            else:
                add_row(rows, i, -step, weights)
        trail.before[i], trail.after[i] = now, beta[i]
    return n_leaps + 1


@inner_jit
def _set(rows: Rows, dual: _Dual, tether: Tether, i: int, new: float) -> None:
    """Change a multiplier and the sums, but not v."""
    loss, old, target = dual.loss, dual.beta[i], dual.targets[i]
    diagonal = dual.diagonal[i] if loss.softness > 0.0 else 0.0
    dual.beta[i] = new
    level, lag = pull(tether, shift(rows, i))
    dual.sums[_GAIN] += gain(loss, new, target, diagonal) - gain(loss, old, target, diagonal)
    dual.sums[_LEVEL] += (new - old) * level
    dual.sums[_LAG] += (new - old) * lag


@inner_jit
def _shuffle(order: Array, draw: np.uint64) -> np.uint64:
    """Shuffle with Knuth's linear congruential generator, so that results repeat exactly."""
    run = _RUN if len(order) >= _MANY_ROWS else 1
    # Runs are cut at another place each time, and so break up.
    first = np.intp(draw >> np.uint64(40)) % run
    for k in range((len(order) - first) // run - 1, 0, -1):
        draw = draw * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = np.intp(((draw >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32))
        for place in range(first, first + run):
            here, there = np.uintp(k * run + place), np.uintp(j * run + place)
            order[here], order[there] = order[there], order[here]
    return draw
