"""SMO on any number of rows, through nested working sets.

A *state* has the rows that `steps` names, and a column for each training row in play.
To improve it, take a part, improve that, and bring the other slopes up to date from the net change
in β. A small part goes to `steps`. A large one, the rows near the margin, is treated in the
same way as the whole, which is shrinking: the rows left out are updated only once.
"""

import math

import numpy as np

from marginfold.rows.build import read_only
from marginfold.rows.kernel.matrix import COST_OF_READING, Kernel
from marginfold.rows.kernel.products import aligned_empty
from marginfold.rows.lanes import padded
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import check_stop
from marginfold.svm.problem import Problem
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.smo.selection import Violation, violation_of, working_set
from marginfold.svm.smo.steps import BETA, INDEFINITE, SLOPE, UNBOUNDED, WORKSPACE_ROWS, optimise

NOT_POSITIVE = (
    "The kernel is not positive semidefinite on these rows, so the SVM has no optimum to certify. "
    "Use a kernel that is; 'poly' needs coef0 >= 0."
)

# The largest working set's matrix takes 8 MiB, and so stays in the processor's cache.
_SMALLEST_SET, _LARGEST_SET = 224, 1024
# With more free rows than that, each set costs a pass over values that may have to be computed. A
# larger one, solved more closely, then halves the number of passes.
_CROWDED_SET = 2048
# Steps on a stored matrix copy nothing, which pays while this share of its rows is near the margin.
# Their search can tell this many rows apart.
_SHARE_FOR_WHOLE, _LARGEST_WHOLE = 0.2, 8192
# A part is improved until its violation is this share of the whole's; the second share is for a
# working set that holds all the rows near the margin, and the third for an easy one of those.
_REDUCTION, _FINAL_REDUCTION, _EASY_REDUCTION = 0.04, 0.01, 1e-4
# A set that takes fewer steps than this for each row costs more to compute than to solve.
_EASY = 0.6
_SHRINK_BELOW = 0.7
_SAMPLE_ABOVE, _SAMPLE_SHARE, _SAMPLE_TOLERANCE = 1000, 0.2, 0.5
_STEPS_BETWEEN_STOPS = 40_000
_NO_ROWS = np.empty(0, int)


class Smo:
    """One thread's solver, whose working sets hold up to `n_values` kernel values.

    It counts its steps, and the kernel values that it reads. A stored matrix is `whole`: it can be
    used in place as a working set, by a state that has a column for every row.
    """

    def __init__(self, kernel: Kernel, fit_intercept: bool, n_values: int, shrinking: bool) -> None:
        self.kernel, self.fit_intercept, self.shrinking = kernel, fit_intercept, shrinking
        n_rows, self.whole = len(kernel.norms), None
        if n_rows <= _LARGEST_WHOLE and fit_intercept and kernel.originals is None:
            self.whole = kernel.in_lanes()
        room = min(max(32, math.isqrt(n_values) - 32), _LARGEST_WHOLE - 1)
        self._largest_set = min(_LARGEST_SET, room, n_rows)
        self._is_small = self.whole is not None and n_rows <= _LARGEST_SET
        is_computed = kernel.cost > COST_OF_READING
        self._most_rows = min(room, n_rows) if is_computed else self._largest_set
        self._crowded_set = min(_CROWDED_SET, self._most_rows)
        width = padded(1 + (self._most_rows if self.whole is None else n_rows))
        self._work = aligned_empty(WORKSPACE_ROWS * width)
        self._space_size = 0 if self._is_small else padded(1 + self._most_rows) ** 2
        self._space, self._rows_in_space = aligned_empty(self._space_size), _NO_ROWS
        self.restart(0.0)

    def lend(self, n_values: int) -> Array:
        """Return the working sets' memory until the next `ascend`. Lending none frees its pages."""
        if not 0 < n_values <= len(self._space):
            self._space = aligned_empty(max(n_values, self._space_size))
        self._rows_in_space = _NO_ROWS
        return self._space

    def wants_every_row(self, problem: Problem) -> bool:
        """Say whether a state should keep the pinned rows, so that `whole` can serve it."""
        if self.whole is None or self._is_small:
            return self._is_small
        return bool(2 * np.count_nonzero(problem.lower < problem.upper) > len(self.whole))

    def restart(self, epsilon: float) -> None:
        """Take the ε of the next problem, and set the counts to zero."""
        self.epsilon = epsilon
        self.n_steps = self.n_read = self._n_sets = 0
        self._was_easy = False

    def ascend(self, rows: Array, state: Array, tolerance: float, last_step: int) -> None:
        """Improve `state` until its violation is within `tolerance` or `last_step` is reached."""
        wants_sample = len(rows) > _SAMPLE_ABOVE and not state[BETA].any()
        near = np.empty(len(rows), bool)
        while self.n_steps < last_step:
            check_stop()
            found = violation_of(state, self.epsilon, self.fit_intercept, near)
            if not found.size > tolerance:
                return
            size = min(max(_SMALLEST_SET, 2 * found.n_free), self._largest_set)
            is_crowded = found.n_free > self._crowded_set > size and not self._was_easy
            if is_crowded:
                size = self._crowded_set
            elif self._was_easy and found.n_free > size:
                size //= 2
            if len(rows) <= size or self._is_small or self._suits_one_block(len(rows), found):
                self._optimise(rows, state, found.level, 0.9 * tolerance, last_step)
                continue

            final = _EASY_REDUCTION if self._was_easy else _FINAL_REDUCTION
            reduction = final if found.n_near <= size or is_crowded else _REDUCTION
            aim = max(reduction * found.size, 0.9 * tolerance)
            if self._is_whole(rows) and found.n_near > max(size, _SHARE_FOR_WHOLE * len(rows)):
                self._optimise(rows, state, found.level, aim, last_step)
                wants_sample = False
                continue
            if wants_sample:  # A rough model shows which rows are far from the margin.
                chosen = np.random.default_rng(0).random(len(rows)) < _SAMPLE_SHARE
                aim, wants_sample = _SAMPLE_TOLERANCE, False
            elif self.shrinking and size < found.n_near < _SHRINK_BELOW * len(rows):
                chosen = near
            else:
                chosen = working_set(
                    self.kernel, rows, state, self.epsilon, found, size, self._n_sets
                )
            index = chosen.nonzero()[0]
            part = state.take(index, axis=1)
            if len(index) > size:
                self.ascend(rows[index], part, aim, last_step)
            else:
                self._optimise(rows[index], part, found.level, aim, last_step)
            self._merge(rows, state, index, (~chosen).nonzero()[0], part)

    def _suits_one_block(self, n_rows: int, found: Violation) -> bool:
        """Free rows that crowd a set need dozens of them, which cost more than all the values."""
        is_shrunk = found.n_near > _SHRINK_BELOW * n_rows
        return 2 * found.n_free > _LARGEST_SET and is_shrunk and n_rows <= self._most_rows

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
        block = self._block(rows)
        work = self._work[: WORKSPACE_ROWS * block.shape[1]].reshape(WORKSPACE_ROWS, -1)
        max_steps = min(_STEPS_BETWEEN_STOPS, last_step - self.n_steps)
        n_steps = optimise(block, work, state, self.epsilon, level, tolerance, max_steps)
        if n_steps == INDEFINITE:
            raise InputError(NOT_POSITIVE)
        if n_steps == UNBOUNDED:
            raise NotSeparableError
        self._n_sets, self.n_steps = self._n_sets + 1, self.n_steps + n_steps
        self.n_read += len(rows) ** 2
        self._was_easy = n_steps < _EASY * len(rows)

    def _is_whole(self, rows: Array) -> bool:
        return self.whole is not None and len(rows) == len(self.whole)

    def _block(self, rows: Array) -> Array:
        if self.whole is not None and self._is_whole(rows):
            return self.whole
        size, height = len(rows), len(rows) + (not self.fit_intercept)
        block = self._space[: height * padded(height)].reshape(height, -1)
        if not np.array_equal(rows, self._rows_in_space):
            self._rows_in_space = _NO_ROWS
            self.kernel.square(rows, block)
            self._rows_in_space = rows
        if not self.fit_intercept:
            block[size] = block[:, size:] = 0.0
        return read_only(block)
