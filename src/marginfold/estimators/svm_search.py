"""The candidates of a linear SVM search, and their outcomes on held-out rows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfold.estimators.labels import Targets
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks, thread_count
from marginfold.svm.leave_one_out.folds import TOL
from marginfold.svm.leave_one_out.settle import Question, settle, sign_is_open, winner_is_open
from marginfold.svm.linear import LinearSpace
from marginfold.svm.path import trace
from marginfold.svm.problem import Problem, Settings, Solution
from marginfold.svm.solve import Solver
from marginfold.tuning.folds import Fold
from marginfold.tuning.held_out import HeldOutScores, Need, reduce_outcomes
from marginfold.tuning.search import Family

_CHEAP_LEAVE_ONE_OUT = 3e5


class Run(NamedTuple):
    """Candidates with one τ and rising C, on one fold or, for None, by leave-one-out."""

    fold: Fold | None
    candidates: Array
    need: Need = Need.VALUES


class SVMFamily(Family):
    """Every pair of C and τ, the smallest C first. A hard margin goes with τ = 0 only.

    `gaps` and `screened` gather each candidate's worst gap and its share of screened rows.
    """

    def __init__(
        self,
        space: LinearSpace,
        targets: Targets,
        settings: Settings,
        Cs: Array,
        taus: Array,
        n_jobs: int | None,
    ) -> None:
        self.space, self.targets, self.settings, self.n_jobs = space, targets, settings, n_jobs
        C, tau = np.repeat(Cs, len(taus)), np.tile(taus, len(Cs))
        allowed = (np.inf > C) | (tau == 0.0)
        self.grid = {"C": C[allowed], "tau": tau[allowed]}
        self._runs = [run for tau in taus if len(run := np.flatnonzero(self.grid["tau"] == tau))]
        n_samples, n_features = len(targets.codes), len(space.source.centre)
        work = n_samples * min(n_samples, n_features + 10) ** 1.5 * targets.n_problems**0.5
        self.leave_one_out_is_cheap = work <= _CHEAP_LEAVE_ONE_OUT

    def tasks(self, folds: list[Fold]) -> list[Run]:
        """Give each τ of each fold its own task."""
        return [Run(fold, candidates) for candidates in self._runs for fold in folds]

    def held_out(self, task: Run, need: Need) -> Iterator[HeldOutScores]:
        """Fit with zero weight on the held-out rows, whose scores then come with the certificate."""
        fold, targets = task.fold, self.targets
        assert fold is not None
        weights = targets.weights(fold.train)
        numbers = [
            k for k in range(targets.n_problems) if targets.positive_class(k) not in fold.absent
        ]
        values = np.zeros((len(task.candidates), len(fold.test), targets.n_problems))
        details = np.zeros((2, len(task.candidates), len(numbers)))
        solver = self.space.solver(self.settings)
        for place, k in enumerate(numbers):
            for at, (_, solution) in enumerate(self._trace(solver, k, weights, task.candidates)):
                if solution is None:
                    values[at, :, k] = np.nan
                else:
                    values[at, :, k] = solution.scores[fold.test] + solution.intercept
                    details[:, at, place] = (
                        solution.relative_gap,
                        solution.n_screened / len(fold.train),
                    )
        yield HeldOutScores(fold, task.candidates, values)

    def leave_one_out(self, need: Need) -> list[HeldOutScores]:
        """Deal the values of C out in turn, since their costs differ."""
        n_parts = -(-thread_count(self.n_jobs) // len(self._runs))
        parts = [
            run[first::n_parts] for run in self._runs for first in range(min(n_parts, len(run)))
        ]
        return map_tasks(
            SVMFamily._leave_one_out, self, [Run(None, part, need) for part in parts], self.n_jobs
        )

    def _leave_one_out(self, task: Run) -> HeldOutScores:
        targets, weights = self.targets, self.targets.weights()
        present = weights.nonzero()[0]
        solver = self.space.solver(self.settings._replace(tol=TOL))
        paths = [
            self._trace(solver, k, weights, task.candidates) for k in range(targets.n_problems)
        ]
        outcomes, failed = [], np.zeros(len(task.candidates), bool)
        details = np.zeros((2, len(task.candidates), targets.n_problems))
        for at, solved in enumerate(zip(*paths, strict=True)):
            points = [
                (solver, problem, solution) for problem, solution in solved if solution is not None
            ]
            failed[at] = len(points) < len(solved)
            if failed[at]:
                values = np.zeros((len(solved), len(weights)))
            else:
                values = settle(points, self._question(task.need))
                details[:, at] = np.transpose(
                    [(s.relative_gap, s.n_screened / len(present)) for *_, s in points]
                )
            outcomes.append(
                reduce_outcomes(values.T[None, present], targets.codes[present], task.need)[0]
            )
        return HeldOutScores(None, task.candidates, np.array(outcomes), failed)

    def _question(self, need: Need) -> Question | None:
        if need is Need.VALUES:
            return None
        if self.targets.n_problems == 1:
            return sign_is_open
        return partial(winner_is_open, truth=self.targets.codes if need is Need.CORRECT else None)

    def _trace(
        self, solver: Solver, number: int, weights: Array, candidates: Array
    ) -> Iterator[tuple[Problem, Solution | None]]:
        grid = zip(
            self.grid["C"][candidates].tolist(), self.grid["tau"][candidates].tolist(), strict=True
        )
        return trace(solver, self.targets.signs(number), weights, self.space.fit_intercept, grid)


def _details(measured: Array) -> dict[str, Array]:
    return {"dual_gap": measured[0].max(axis=1), "screened": measured[1].mean(axis=1)}
