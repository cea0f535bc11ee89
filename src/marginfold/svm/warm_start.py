"""Turn earlier solutions into a feasible, certified start for new bounds."""

import numpy as np

from marginfold.rows.operations import add_multiple, add_row, inner, set_multiple
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.certificate import assess, balance, clip, row_slack, squared_norms
from marginfold.svm.intercept import intercept_range, midpoint
from marginfold.svm.problem import Problem, Solution

Point = tuple[Array, Array, Array, Array, float]


def extrapolate(
    problem: Problem,
    last: Solution,
    before: Solution,
    ratio: float,
    ahead: float,
    reads_rows: bool = True,
) -> tuple[Solution, float]:
    """Carry `last` to bounds that are `ratio` times its own, without a pass over the rows.

    Scaling α is always feasible. But the solution is piecewise linear in C, so also try going
    `ahead` times the step from `before` to `last`, and keep the mixture with the smallest ball.
    Without `reads_rows`, α is only scaled. Also returns how far that step moved the margins.
    """
    found = _extrapolate(*problem, last[:5], before[:5], ratio, ahead, reads_rows)
    return Solution(*found[:7]), found[7]


@fast_jit
def _extrapolate(
    rows: Rows,
    signs: Array,
    lower: Array,
    upper: Array,
    fit_intercept: bool,
    last: Point,
    before: Point,
    ratio: float,
    ahead: float,
    reads_rows: bool,
) -> tuple[Array, Array, Array, Array, float, float, float, float]:
    n_samples, size = len(signs), len(last[1])
    alpha, bolder, scores = np.empty(n_samples), np.empty(n_samples), np.empty(n_samples)
    weights, dual_weights, change = np.empty(size), np.empty(size), np.zeros(size)
    last_alpha, before_alpha = last[0], before[0]
    for i in range(n_samples):
        # A multiplier on a bound must land exactly on the new one.
        low, high, scaled = lower[i], upper[i], ratio * last_alpha[i]
        scaled = low if scaled - 1e-14 * abs(scaled) <= low else scaled
        alpha[i] = high if scaled + 1e-14 * abs(scaled) >= high else scaled
    for i in range(n_samples):
        low, high, scaled = lower[i], upper[i], alpha[i]
        guess = clip(last_alpha[i] + ahead * (last_alpha[i] - before_alpha[i]), low, high)
        bolder[i] = guess if reads_rows & (low < scaled) & (scaled < high) else scaled
    if fit_intercept and reads_rows:
        balance(bolder, signs, lower, upper)
    for i in range(n_samples):
        if bolder[i] != alpha[i]:
            add_row(rows, i, (bolder[i] - alpha[i]) * signs[i], change)

    best, best_lead, best_share = np.inf, 0.0, 0.0
    for attempt in range(3 if ahead > 0.0 else 1):
        lead = 0.5 * attempt * ahead
        _mix(last[1], before[1], lead, weights)
        add_multiple(-ratio, last[2], weights)
        along, squared = inner(rows, weights, change), inner(rows, change, change)
        share = clip(along / squared, 0.0, 1.0) if squared > 0.0 else 0.0
        ball = 0.25 * (inner(rows, weights, weights) - share * (2.0 * along - share * squared))
        ball += _slack_ahead(signs, lower, upper, alpha, last, before, lead)
        if ball < best:
            best, best_lead, best_share = ball, lead, share

    _mix(last[1], before[1], best_lead, weights)
    _mix(last[3], before[3], best_lead, scores)
    set_multiple(ratio, last[2], dual_weights)
    add_multiple(best_share, change, dual_weights)
    for i in range(n_samples):
        bold = bolder[i]
        mixed = clip(alpha[i] + best_share * (bold - alpha[i]), lower[i], upper[i])
        alpha[i] = bold if best_share == 1.0 else mixed
    guess = last[4] + best_lead * (last[4] - before[4])
    squares = squared_norms(rows, weights, dual_weights)
    scale, intercept, dual, gap = assess(
        signs, lower, upper, fit_intercept, alpha, scores, guess, squares
    )
    set_multiple(scale, weights, weights)
    return alpha, weights, dual_weights, scores, intercept, dual, gap, _move(signs, last, before)


@inner_jit
def _mix(last: Array, before: Array, lead: float, out: Array) -> None:
    for j in range(len(out)):
        out[j] = last[j] + lead * (last[j] - before[j])


@inner_jit
def _slack_ahead(
    signs: Array, lower: Array, upper: Array, alpha: Array, last: Point, before: Point, lead: float
) -> float:
    scores, earlier, intercept = last[3], before[3], last[4] + lead * (last[4] - before[4])
    slack = 0.0
    for i in range(len(signs)):
        value = scores[i] + lead * (scores[i] - earlier[i]) + intercept
        slack += row_slack(alpha[i], 1.0 - signs[i] * value, lower[i], upper[i])
    return slack


@inner_jit
def _move(signs: Array, last: Point, before: Point) -> float:
    """Return the typical change in margin, from a sample that group_odds rows near the margin."""
    total = weight = 0.0
    for i in range(0, len(signs), len(signs) // 128 + 1):
        value = last[3][i] + last[4]
        nearness = 1.0 / (0.1 + (signs[i] - value) ** 2)
        total += nearness * (value - before[3][i] - before[4]) ** 2
        weight += nearness
    return np.sqrt(total / weight)


@fast_jit
def follow_margins(
    signs: Array, lower: Array, upper: Array, fit_intercept: bool, alpha: Array, scores: Array
) -> tuple[Array, float]:
    """Return multipliers that suit these scores under any new bounds, and the best intercept.

    A row off the margin goes to the bound of its side. A row on it keeps its `alpha`.
    """
    new, intercept = np.empty(len(signs)), 0.0
    for i in range(len(signs)):
        new[i] = signs[i] - scores[i]
    if fit_intercept:
        low, high = intercept_range(new, signs, lower, upper, 0.0, 0.1)
        intercept = midpoint(low, high)
    for i in range(len(signs)):
        u, kept = signs[i] * (new[i] - intercept), clip(alpha[i], lower[i], upper[i])
        if upper[i] == np.inf or (abs(u) <= 1e-4 and lower[i] < kept < upper[i]):
            new[i] = kept
        elif u == 0.0:
            new[i] = 0.5 * (lower[i] + upper[i])
        else:
            new[i] = upper[i] if u > 0.0 else lower[i]
    return new, intercept
