"""SMO on any number of rows, through nested working sets.

A *state* has the rows SLOPE, BETA, LOWER and UPPER, and a column for each training row in play.
To improve it, take a part, improve that, and bring the other slopes up to date from the net change
in β. A small part goes to `smo_steps`. A large one, the rows near the margin, is treated in the
same way as the whole, which is shrinking: the rows left out are updated only once.
"""

import math

import numpy as np

from marginfold.rows.kernel import Kernel
from marginfold.rows.kernel_products import aligned_empty
from marginfold.rows.lanes import MAX_TAGS, padded
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import check_stop
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.smo_selection import Survey, holds_free_rows, survey, working_set
from marginfold.svm.smo_steps import (
    BETA,
    INDEFINITE,
    SLOPE,
    UNBOUNDED,
    WORKSPACE_ROWS,
    optimise,
)

K = dict(
    inner=0.1,
    reach=0.3,
    qmin=384,
    qf=2.0,
    shr=0.7,
    red=0.1,
    samp=5,
    stol=0.5,
    qbig=1024,
    v=0,
    qmax=4095,
)
_VALUES_READ_BETWEEN_STOPS = 100_000_000

NOT_POSITIVE = (
    "The kernel is not positive semidefinite on these rows, so the SVM has no optimum to certify. "
    "Use a kernel that is: 'poly' needs coef0 >= 0."
)


class Smo:
    """One thread's solver and workspace. It counts its steps and the kernel values that it reads."""

    def __init__(self, kernel: Kernel, fit_intercept: bool, n_values: int, shrinking: bool) -> None:
        self.kernel, self.fit_intercept, self.shrinking = kernel, fit_intercept, shrinking
        self.largest_set = min(MAX_TAGS - 1, max(64, math.isqrt(n_values) - 64), K["qmax"])
        self.n_sets = self.n_steps = self.n_read = 0
        self._space = np.empty(0)

    def survey(self, state: Array) -> tuple[Survey, Array]:
        """Measure a state, and mark its rows near the margin."""
        near = np.empty(state.shape[1], bool)
        return survey(state, self.fit_intercept, K["reach"], near), near

    def ascend(self, rows: Array, state: Array, tolerance: float, last_step: int) -> None:
        """Improve `state` until its violation is within `tolerance` or `last_step` is reached."""
        is_cold = not state[BETA].any()
        while self.n_steps < last_step:
            check_stop()
            found, near = self.survey(state)
            if not found.violation > tolerance:
                return
            size = self._set_size(len(rows), found)
            if len(rows) <= size:
                aim = tolerance if len(rows) <= K["qmin"] else K["inner"] * found.violation
                self._optimise(rows, state, found.level, max(aim, 0.9 * tolerance), last_step)
                continue

            if is_cold and len(rows) > 4 * K["qmin"]:
                # A rough model from a sample shows which rows are far from the margin.
                chosen, aim, nested = _sample(len(rows)), K["stol"], True
            elif self.shrinking and size < found.n_near < K["shr"] * len(rows):
                chosen, aim, nested = near, K["red"] * found.violation, True
            else:
                chosen = working_set(state, found, size, self.n_sets)
                aim, nested = K["inner"] * found.violation, False
            index = chosen.nonzero()[0]
            part, aim = state.take(index, axis=1), max(aim, 0.9 * tolerance)
            if nested:
                self.ascend(rows[index], part, aim, last_step)
            else:
                self._optimise(rows[index], part, found.level, aim, last_step)
            is_cold = False
            if K["v"]:
                print(len(rows), found, len(index), self.n_steps)
            self._merge(rows, state, index, (~chosen).nonzero()[0], part)

    def _set_size(self, n_rows: int, found: Survey) -> int:
        if n_rows <= self.largest_set or holds_free_rows(self.largest_set, found):
            return min(max(K["qmin"], int(K["qf"] * found.n_free)), self.largest_set)
        return min(K["qbig"], self.largest_set)

    def _merge(self, rows: Array, state: Array, index: Array, others: Array, part: Array) -> None:
        slopes, beta = state[SLOPE], state[BETA]
        change = part[BETA] - beta[index]
        moved = change.nonzero()[0]
        slopes[index], beta[index] = part[SLOPE], part[BETA]
        slopes[others] -= self.kernel.sums(rows[index[moved]], change[moved], rows[others])
        self.n_read += len(moved) * len(others)

    def _optimise(
        self, rows: Array, state: Array, level: float, tolerance: float, last_step: int
    ) -> None:
        height = len(rows) + (not self.fit_intercept)
        width = padded(height)
        if len(self._space) < (needed := (height + WORKSPACE_ROWS) * width):
            most = (self.largest_set + 1 + WORKSPACE_ROWS) * padded(self.largest_set + 1)
            self._space = aligned_empty(
                min(4 * needed, most, max(needed, len(self.kernel.norms) ** 2))
            )
        space = self._space[:needed].reshape(-1, width)
        self.kernel.square(rows, space)
        max_steps = min(_VALUES_READ_BETWEEN_STOPS // (2 * width + 500), last_step - self.n_steps)
        n_steps = optimise(space, state, level, tolerance, max_steps)
        if n_steps == INDEFINITE:
            raise ValueError(NOT_POSITIVE)
        if n_steps == UNBOUNDED:
            raise NotSeparableError
        self.n_sets, self.n_steps = self.n_sets + 1, self.n_steps + n_steps
        self.n_read += len(rows) ** 2


def _sample(n_rows: int) -> Array:
    return np.random.default_rng(0).random(n_rows) < 1 / K["samp"]
