"""Pin rows for a stretch of a path, so that its solves deal with the few near the margin.

A pinned β is C times a constant. So the pinned rows are summed once, into the groups of a working
set, and the reduced problem has the same dual objective as the whole. Its gap is the whole's too,
plus the slack of any pinned row that has crossed a margin, and `landmarks` rules that out for most
rows without reading them.
"""

import numpy as np

from marginfold.rows.products import scores_of
from marginfold.rows.records import GramRows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.certificate import assess, squared_norms
from marginfold.svm.forecast import Course, check_pins, solves_at_rest
from marginfold.svm.landmarks import landmarks_of, sided_scores
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.row_terms import room
from marginfold.svm.solve import is_solved
from marginfold.svm.working_set import N_GROUPS, group_of, group_rates, merge, reduced_rows

# A stretch costs about one solve to make, so it is planned to last this many, and none is begun
# for the last few.
_PLANNED, _FEWEST_SOLVES = 8.0, 4
# With more, a reduced problem would save less than its sums and checks cost.
_LARGEST_SHARE_NEAR = 0.4
# So few near rows cost next to nothing, and let a stretch outlast its plan.
_SMALLEST_SHARE_NEAR = 0.07
_ROWS_IN_SAMPLE = 512
# A multiplier with this share of its range to spare holds the intercept in place.
_CLEARLY_FREE = 1e-5

Rowset = Array | slice


class Stretch:
    """The rows that are near a margin with a `solver` of their own, and the sums of the rest.

    Until the stretch `is_over`, the scores of pinned rows are rough, except those of `scored`.
    """

    def __init__(self, whole: RowSolver, course: Course, groups: Array, scored: Rowset) -> None:
        problem, self._rows = course.problem, whole.rows
        self._near = (groups == N_GROUPS).nonzero()[0]
        found = merge(whole.rows, problem, groups, self._near)
        rows, self._targets = reduced_rows(found, problem.loss, problem.fit_intercept)
        self.solver, self.is_over = whole.on(rows), False
        self._row_weights = np.append(found.row_weights, np.zeros(N_GROUPS))
        self._index = np.append(self._near, np.zeros(N_GROUPS, int))
        rates = group_rates(problem.loss._replace(C=1.0))
        self._group_rates = rates * found.sums[:, -2]
        self._sides = np.sign(np.append(rates, 0.0)).astype(np.int8)[groups]
        self._pinned = (groups < N_GROUPS) & (problem.row_weights > 0.0)
        self._n_pinned = int(np.count_nonzero(self._pinned))
        reach = np.sqrt(whole.norms + 1e-300) * self._pinned
        reach[scored] = np.inf
        self._landmarks = landmarks_of(course.last, course.before, reach)

    @classmethod
    def along(
        cls, solver: RowSolver, course: Course, n_solves: int, scored: Rowset
    ) -> "Stretch | None":
        """Return a stretch for up to `n_solves` more solves, if one would pay."""
        if n_solves < _FEWEST_SOLVES or isinstance(solver.rows, GramRows):
            return None
        counts = solves_at_rest(course, solver.norms)
        sample = np.sort(counts[:: len(counts) // _ROWS_IN_SAMPLE + 1])
        sample = sample[sample < np.inf]
        if not len(sample) or sample[int(_LARGEST_SHARE_NEAR * len(sample))] <= _PLANNED:
            return None
        horizon = max(_PLANNED, sample[int(_SMALLEST_SHARE_NEAR * len(sample))])
        return cls(solver, course, _groups(course.problem, course.last, counts, horizon), scored)

    def problem(self, whole: Problem) -> Problem:
        """Return the reduced problem, in which the groups are pinned."""
        lower, upper = whole.lower[self._index], whole.upper[self._index]
        lower[-N_GROUPS:] = upper[-N_GROUPS:] = whole.loss.C * self._group_rates
        # Stretching w would not remove the loss of pinned rows.
        stretches = whole.loss.stretches and not self._group_rates.any()
        return whole._replace(
            targets=self._targets,
            lower=lower,
            upper=upper,
            diagonal=whole.diagonal[: len(lower)],
            row_weights=self._row_weights,
            loss=whole.loss._replace(stretches=stretches),
        )

    def reduce(self, point: Solution) -> Solution:
        """Return a solution on the reduced rows, to extrapolate. Pins override the groups' part."""
        return point._replace(beta=point.beta[self._index], scores=point.scores[self._index])

    def expand(self, whole: Problem, reduced: Solution, last: Solution) -> Solution:
        """Return a certified point for all rows. The stretch is over if a pin may not last.

        What follows a stretch needs exact scores, so those of `last` are then overwritten.
        """
        rows, weights, n_rows = self._rows, reduced.weights, len(whole.targets)
        beta, is_held = _spread(whole, self._sides, self._near, reduced.beta)
        scores, n_read = sided_scores(rows, whole, self._landmarks, weights, reduced.intercept)
        scores[self._near] = reduced.scores[:-N_GROUPS]
        n_passes = (n_read + reduced.n_passes * len(reduced.beta)) / n_rows
        point = reduced._replace(beta=beta, scores=scores, n_passes=n_passes)
        more, n_crossed, n_due = check_pins(whole, point, last, self._pinned)
        self.is_over = n_due > 0 or not is_solved(whole, point, self.solver.settings.tol)
        if self.is_over:
            last.scores[:] = scores_of(rows, last.weights)
        if self.is_over or not is_held:
            point = point._replace(scores=scores_of(rows, weights), n_passes=n_passes + 1.0)
            more, n_crossed, _ = check_pins(whole, point, last, self._pinned)
        point = point._replace(
            gap=point.gap + more, n_screened=point.n_screened + self._n_pinned - n_crossed
        )
        return point if is_held else self._centred(whole, point)

    def _centred(self, whole: Problem, point: Solution) -> Solution:
        """With no free row there is an interval of intercepts, which a pinned row may end."""
        squares = squared_norms(self._rows, point.weights, point.dual_weights)
        scale, b, dual, gap = assess(whole, point.beta, point.scores, point.intercept, squares)
        return point._replace(weights=scale * point.weights, intercept=b, dual=dual, gap=gap)


@fast_jit
def _groups(problem: Problem, point: Solution, counts: Array, horizon: float) -> Array:
    groups = np.empty(len(counts), np.uint8)
    for i in range(len(counts)):
        target = problem.targets[i]
        far = group_of(problem.loss, target, target - point.scores[i] - point.intercept)
        groups[i] = N_GROUPS if counts[i] <= horizon else far
    return groups


@fast_jit
def _spread(problem: Problem, sides: Array, near: Array, reduced: Array) -> tuple[Array, bool]:
    """Return every row's β, and whether the intercept is unique."""
    beta, is_held = np.empty(len(sides)), not problem.fit_intercept
    for i in range(len(sides)):
        lower, upper = problem.lower[i], problem.upper[i]
        beta[i] = upper if sides[i] > 0 else lower if sides[i] < 0 else 0.0
    for k in range(len(near)):
        lower, upper, beta[near[k]] = problem.lower[near[k]], problem.upper[near[k]], reduced[k]
        is_held |= room(problem.loss, reduced[k], lower, upper) > _CLEARLY_FREE * (upper - lower)
    return beta, is_held
