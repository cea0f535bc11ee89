"""The candidates of a Ho–Kashyap search: every iteration count, under each ridge."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfold.ho_kashyap import leave_one_out
from marginfold.ho_kashyap.basis import Basis, orthonormal_basis
from marginfold.ho_kashyap.training import Rule, trajectory
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import advance
from marginfold.runtime.tasks import map_tasks
from marginfold.tuning.folds import Fold
from marginfold.tuning.held_out import HeldOutScores, Need, reduce_outcomes
from marginfold.tuning.search import Family
from marginfold.tuning.targets import Targets

# Multiplications that take about half a second on one core.
_CHEAP_WORK = 1e10
_VALUES_PER_BLOCK = 1 << 21


class HoKashyapFamily(Family):
    """Candidates run from the largest ridge down and, within a ridge, from iteration 1 up."""

    left_out_values_are_free = True

    def __init__(
        self, X: Matrix, targets: Targets, alphas: Array, rule: Rule, n_jobs: int | None
    ) -> None:
        self.X, self.targets, self.alphas, self.rule, self.n_jobs = X, targets, alphas, rule, n_jobs
        self.positive = targets.positive_rows()
        self.grid = {
            "alpha": np.repeat(alphas, rule.max_iter),
            "max_iter": np.tile(np.arange(1, rule.max_iter + 1), len(alphas)),
        }
        self.n_rows = n_rows = int(np.count_nonzero(targets.sample_weights()))
        rank = min(n_rows, X.shape[1] + 1)
        work = 2.0 * n_rows**2 * rank * targets.n_problems * self.n_candidates
        self.leave_one_out_is_cheap = work <= _CHEAP_WORK and n_rows <= leave_one_out.MAX_ROWS

    def held_out(self, task: Fold, need: Need) -> Iterator[HeldOutScores]:
        """Run every ridge and class of a fold together, and yield runs of iterations."""
        basis = orthonormal_basis(self.X, self.targets.weights(task.train))
        expressed = basis.express(self.X[task.test])
        n_at_once = max(1, _VALUES_PER_BLOCK // (max(expressed.shape) * self.targets.n_problems))
        runs = trajectory(basis, self.positive, self.alphas, self.rule, n_at_once)
        for iterations, coordinates in runs:
            advance(len(iterations) / self.rule.max_iter)
            for ridge in range(len(self.alphas)):
                models = coordinates[:, :, ridge].transpose(0, 2, 1)
                values = models.reshape(-1, models.shape[2]) @ expressed.T
                values = values.reshape(len(models), -1, len(expressed)).transpose(0, 2, 1)
                yield HeldOutScores(task, self._candidates(ridge, iterations), values)

    def leave_one_out(self, need: Need) -> Iterator[HeldOutScores]:
        """Yield the whole curve of each ridge."""
        if self.n_rows > leave_one_out.MAX_ROWS:
            raise InputError(
                f"Leave-one-out for the Ho-Kashyap rule takes at most {leave_one_out.MAX_ROWS:,} "
                f"rows, not {self.n_rows:,}, as its time grows with their square. Use cv='auto'."
            )
        weights = self.targets.weights()
        [basis] = map_tasks(partial(orthonormal_basis, leverages=True), self.X, [weights])
        refit = leave_one_out.rows_to_refit(basis)
        blocks = leave_one_out.row_blocks(self.n_rows, self.targets.n_problems)
        for ridge, alpha in enumerate(self.alphas):
            job = _LeftOut(self, basis, weights, refit, alpha, need)
            parts = map_tasks(_left_out_block, job, blocks, self.n_jobs, share=1 / len(self.alphas))
            outcomes = np.concatenate(parts, axis=1)
            yield HeldOutScores(None, self._candidates(ridge, range(self.rule.max_iter)), outcomes)

    def _candidates(self, ridge: int, iterations: range) -> slice:
        first = ridge * self.rule.max_iter
        return slice(first + iterations.start, first + iterations.stop)


class _LeftOut(NamedTuple):
    family: HoKashyapFamily
    basis: Basis
    weights: Array
    refit: Array
    alpha: float
    need: Need


def _left_out_block(job: _LeftOut, block: slice) -> Array:
    family, rows = job.family, job.basis.rows[block]
    problem = family.positive, job.alpha, family.rule
    values = leave_one_out.left_out_values(job.basis, *problem, block)
    for at in job.refit[block].nonzero()[0]:
        values[:, at] = leave_one_out.refitted_values(family.X, job.weights, *problem, rows[at])
    codes = family.targets.codes[rows]
    if family.targets.n_problems > 1:
        # A fit without the only row of a class does not know that class.
        lone = np.bincount(family.targets.codes[job.basis.rows])[codes] == 1
        values[:, lone, codes[lone]] = -np.inf
    return reduce_outcomes(values, codes, job.need)
