"""Turn earlier solutions into a feasible, certified start for new bounds."""

from typing import Any

import numpy as np

from marginfold.rows.operations import add_multiple, add_rows, inner, set_multiple
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import ZERO, fast_jit, inner_jit
from marginfold.svm.certificate import assess, balance, squared_norms
from marginfold.svm.intercept import best_intercept
from marginfold.svm.marks import list_marked
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_terms import best, clip, distance, room, slack
from marginfold.svm.solve import Solver

# A row this near a margin is taken to lie on it.
_ON_MARGIN = 1e-4


def origin(solver: Solver, problem: Problem, vector_size: int) -> Solution:
    """Return the start when nothing is known: w = 0, and β = 0 if the total allows it."""
    on_rows, in_space = np.zeros(len(problem.targets)), np.zeros(vector_size)
    if problem.total:
        return solver.certify(problem, on_rows, in_space, 0.0)
    return Solution(on_rows, in_space, in_space, on_rows, 0.0, 0.0, np.inf)


@fast_jit
def extrapolate(
    rows: Rows, problem: Problem, last: Solution, before: Solution, ratio: float, ahead: float
) -> tuple[Solution, float]:
    """Carry `last` to a C that is `ratio` times its own, without a pass over the rows.

    Scaling β is always feasible. But the solution is piecewise linear in C, so also try going
    `ahead` times the step from `before` to `last`, and keep the mixture with the smallest ball.
    Also returns how far that step moved the margins.
    """
    loss, lower, upper = problem.loss, problem.lower, problem.upper
    beta = scaled(problem, last.beta, ratio)
    bolder, change = np.empty(len(beta)), np.zeros(len(last.weights))
    for i in range(len(beta)):
        guess = clip(last.beta[i] + ahead * (last.beta[i] - before.beta[i]), lower[i], upper[i])
        bolder[i] = guess if room(loss, beta[i], lower[i], upper[i]) > 0.0 else beta[i]
    if problem.fit_intercept:
        balance(problem, bolder)
    steps, index = np.empty(len(beta)), np.empty(len(beta), np.uint32)
    for i in range(len(beta)):
        steps[i] = bolder[i] - beta[i]
    add_rows(rows, index[: list_marked(steps, index)], steps, change)
    return best_mixture(rows, problem, last, before, ratio, ahead, beta, bolder, change)


@fast_jit
def scaled(problem: Problem, beta: Array, ratio: float) -> Array:
    """Return ratio × β. A multiplier on a bound lands exactly on the new one."""
    new = np.empty(len(beta))
    for i in range(len(beta)):
        low, high, value = problem.lower[i], problem.upper[i], ratio * beta[i]
        value = low if value - 1e-14 * abs(value) <= low else value
        new[i] = high if value + 1e-14 * abs(value) >= high else value
    return new


@fast_jit
def best_mixture(
    rows: Any,
    problem: Problem,
    last: Solution,
    before: Solution,
    ratio: float,
    ahead: float,
    beta: Array,
    bolder: Array,
    change: Array,
) -> tuple[Solution, float]:
    """Finish `extrapolate`, reading no row. `bolder` adds `change` to the v of `beta`."""
    size = len(last.weights)
    weights, dual_weights, scores = np.empty(size), np.empty(size), np.empty(len(beta))
    smallest, best_lead, best_share = np.inf, 0.0, 0.0
    for attempt in range(3 if ahead > 0.0 else 1):
        lead = 0.5 * attempt * ahead
        _mix(last.weights, before.weights, lead, weights)
        add_multiple(-ratio, last.dual_weights, weights)
        along, squared = inner(rows, weights, change), inner(rows, change, change)
        share = clip(along / squared, 0.0, 1.0) if squared > 0.0 else 0.0
        ball = 0.25 * (inner(rows, weights, weights) - share * (2.0 * along - share * squared))
        ball += _slack_ahead(problem, beta, last, before, lead)
        if ball < smallest:
            smallest, best_lead, best_share = ball, lead, share

    _mix(last.weights, before.weights, best_lead, weights)
    _mix(last.scores, before.scores, best_lead, scores)
    set_multiple(ratio, last.dual_weights, dual_weights)
    add_multiple(best_share, change, dual_weights)
    for i in range(len(beta)):
        bold = bolder[i]
        mixed = clip(beta[i] + best_share * (bold - beta[i]), problem.lower[i], problem.upper[i])
        beta[i] = bold if best_share == 1.0 else mixed
    guess = last.intercept + best_lead * (last.intercept - before.intercept)
    squares = squared_norms(rows, weights, dual_weights)
    scale, intercept, dual, gap = assess(problem, beta, scores, guess, squares)
    set_multiple(scale, weights, weights)
    start = Solution(beta, weights, dual_weights, scores, intercept, dual, gap, ZERO, 0.0, ZERO)
    return start, _move(problem, last, before)


@inner_jit
def _mix(last: Array, before: Array, lead: float, out: Array) -> None:
    for j in range(len(out)):
        out[j] = last[j] + lead * (last[j] - before[j])


@inner_jit
def _slack_ahead(
    problem: Problem, beta: Array, last: Solution, before: Solution, lead: float
) -> float:
    loss, lower, upper, scores = problem.loss, problem.lower, problem.upper, last.scores
    intercept, total = last.intercept + lead * (last.intercept - before.intercept), 0.0
    for i in range(len(beta)):
        r = problem.targets[i] - (scores[i] + lead * (scores[i] - before.scores[i]) + intercept)
        total += slack(loss, beta[i], r, lower[i], upper[i], problem.diagonal[i])
    return total


@inner_jit
def _move(problem: Problem, last: Solution, before: Solution) -> float:
    """Return the typical change in margin, from a sample weighted to the rows near it."""
    total = weight = 0.0
    for i in range(0, len(last.scores), len(last.scores) // 128 + 1):
        value = last.scores[i] + last.intercept
        nearness = 1.0 / (0.1 + distance(problem.loss, problem.targets[i] - value) ** 2)
        total += nearness * (value - before.scores[i] - before.intercept) ** 2
        weight += nearness
    return np.sqrt(total / weight)


@fast_jit
def follow_margins(problem: Problem, beta: Array, scores: Array) -> tuple[Array, float]:
    """Return multipliers that suit these scores under any new bounds, and the best intercept.

    A row off the margin takes its best β. A row on it keeps its `beta`.
    """
    loss, new = problem.loss, np.empty(len(beta))
    intercept = best_intercept(problem, scores, 0.0, 0.1) if problem.fit_intercept else 0.0
    for i in range(len(beta)):
        lower, upper = problem.lower[i], problem.upper[i]
        r, kept = problem.targets[i] - scores[i] - intercept, clip(beta[i], lower, upper)
        on_margin = (distance(loss, r) <= _ON_MARGIN) & (room(loss, kept, lower, upper) > 0.0)
        value = best(loss, r, lower, upper, problem.diagonal[i])
        value = 0.5 * (lower + upper) if (r == 0.0) & (loss.softness == 0.0) else value
        new[i] = kept if on_margin | loss.hard else value
    return new, intercept
