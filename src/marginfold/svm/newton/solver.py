"""Start the Newton iteration from a solution, with the right system for the rows."""

from typing import Any

import numpy as np

from marginfold.rows.operations import add_multiple, set_multiple
from marginfold.rows.records import GramRows, Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import stop_flag
from marginfold.svm.newton.active import N_COLUMNS, first_rows, set_row
from marginfold.svm.newton.features import feature_system
from marginfold.svm.newton.iteration import Goal, State, Vectors, iterate
from marginfold.svm.newton.iterative import iterative_system
from marginfold.svm.newton.products import product_system
from marginfold.svm.problem import Problem, Round, Solution, Step

MAX_FEATURES = 1200
KNOBS = np.zeros(4000)
KNOBS[:17] = [0.5, 1, 0.5, 0.6, 0.01, 3.5, 3.5, 0.2, 0, 5.0, 1.5, 1e4, 4.0, 0.5, 1.5, 1.0, 3.0]


def factorises(rows: Rows) -> bool:
    """Say whether the Newton system of these rows is small enough to solve directly."""
    if isinstance(rows, GramRows):
        return True
    return len(rows.centre) <= min(MAX_FEATURES, max(4 * len(rows.norms), 200))


def system_for(rows: Rows) -> Any:
    """Return an empty Newton system of the kind that suits the rows."""
    n_samples = len(rows.norms)
    if isinstance(rows, GramRows):
        return product_system(n_samples)
    if factorises(rows):
        return feature_system(n_samples, len(rows.centre))
    return iterative_system(n_samples, len(rows.centre))


class Newton:
    """The Newton solver for one set of rows. It keeps its factorisation between solves."""

    def __init__(self, rows: Rows) -> None:
        self.system = system_for(rows)
        mean_norm = float(rows.norms.sum()) / len(rows.norms) or 1.0
        self.radius = mean_norm**0.5
        self.reach = np.sqrt(rows.norms * (0.75 / mean_norm) + 0.25)
        wide = isinstance(rows, GramRows)
        self.fewest_rows = (
            len(rows.norms) if wide else int(KNOBS[12] * min(len(rows.centre), 500) + 40)
        )
        self.sigma = 0.0

    def improve(
        self, problem: Problem, start: Solution, number: int, this: Round, move: float
    ) -> Step:
        """Run until the gap looks small enough, or dropped rows need a check."""
        caution = KNOBS[9] * 1.5 ** min(number, 100) if this.shrinking else np.inf
        goal = Goal(
            this.tol,
            this.null_objective,
            this.max_iter,
            problem.fit_intercept,
            self.radius,
            caution,
            self.fewest_rows,
            KNOBS,
        )
        if number == 0:
            self.move, self.sigma = move, 0.0
        rows, signs, lower, upper, _ = problem
        alpha, weights, state = _run(
            rows,
            self.system,
            signs,
            lower,
            upper,
            start[:5],
            self.reach,
            goal,
            self.move,
            self.sigma,
            stop_flag(),
        )
        self.move, self.sigma = state.move, state.sigma
        return Step(
            alpha,
            weights,
            state.intercept,
            state.n_steps,
            state.n_read / len(signs),
            state.converged,
        )


@fast_jit
def _run(
    rows: Rows,
    system: Any,
    signs: Array,
    lower: Array,
    upper: Array,
    start: tuple[Array, Array, Array, Array, float],
    reach: Array,
    goal: Goal,
    move: float,
    sigma: float,
    stop: Array,
) -> tuple[Array, Array, State]:
    alpha, weights, dual_weights, scores, intercept = start
    n_samples, size = len(signs), len(weights)
    vectors = Vectors(np.empty(size), np.empty(size), np.empty(size), np.empty(n_samples), reach)
    set_multiple(1.0, alpha, vectors.alpha)
    set_multiple(1.0, weights, vectors.weights)
    set_multiple(1.0, weights, vectors.gradient)
    add_multiple(-1.0, dual_weights, vectors.gradient)

    index, free = np.empty(n_samples, np.uint32), np.empty(n_samples + 1, np.uint32)
    table = np.empty((N_COLUMNS, n_samples))
    state = _go(
        rows,
        system,
        signs,
        lower,
        upper,
        start,
        goal,
        move,
        sigma,
        stop,
        vectors,
        index,
        free,
        table,
    )
    return vectors.alpha, vectors.weights, state


@inner_jit
def _go(
    rows, system, signs, lower, upper, start, goal, move, sigma, stop, vectors, index, free, table
):
    alpha, weights, dual_weights, scores, intercept = start
    n_samples = len(signs)
    active = first_rows(index, free, table, n_samples)
    n_active, total, imbalance, span, largest, violation, n_violating = (
        0,
        0.0,
        0.0,
        0.0,
        0.0,
        0.0,
        0,
    )
    for i in range(n_samples):
        total += alpha[i]
        imbalance += alpha[i] * signs[i]
        largest = max(largest, abs(alpha[i]))
        if lower[i] < upper[i]:
            u = 1.0 - signs[i] * (scores[i] + intercept)
            set_row(active, n_active, i, signs[i], lower[i], upper[i], alpha[i], u)
            n_active += 1
            span += upper[i] - lower[i]
            wrong = alpha[i] != (upper[i] if u > 0.0 else lower[i])
            violation += u * u * wrong
            n_violating += wrong
    K = goal.knobs
    violation = np.sqrt(violation / max(n_violating, 1))
    if K[13] > 0 and sigma > 0:
        move = max(move, K[13] * violation)
    span = min(span / max(n_active, 1), max(largest, K[11] / goal.radius**2))
    fresh = (K[10] if move < 1.0 else K[16]) * span / max(min(move, 1.0), 1e-9)
    sigma = min(sigma, fresh) if sigma > 0.0 else fresh
    state = State(intercept, total, imbalance, sigma, move, 0, 0, False)
    if n_active == 0:
        set_multiple(1.0, dual_weights, vectors.weights)
        state = State(intercept, total, imbalance, sigma, move, 1, 0, True)
    else:
        active = first_rows(index, free, table, n_active)
        state = iterate(rows, system, active, vectors, goal, state, stop)
    return state
