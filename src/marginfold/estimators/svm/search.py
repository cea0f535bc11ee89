"""The candidates of an SVM search, and their outcomes on held-out rows."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from marginfold.estimators.svm.multi_class import BinarySplit, binary_splits, pick, problem_targets
from marginfold.estimators.svm.options import SVMOptions
from marginfold.estimators.svm.tallies import new_tally, pair_rule
from marginfold.models.classes import Votes
from marginfold.runtime.arrays import Array
from marginfold.runtime.progress import advance
from marginfold.runtime.tasks import map_tasks, thread_count
from marginfold.svm.leave_one_out.folds import TOL
from marginfold.svm.leave_one_out.settle import (
    Question,
    Solved,
    settle,
    sign_is_open,
    winner_is_open,
)
from marginfold.svm.path import EVERY_ROW, NO_ROW, trace
from marginfold.svm.problem import Problem, Settings, Solution
from marginfold.svm.separability import NotSeparableError
from marginfold.svm.solve import Solver
from marginfold.svm.space import Space
from marginfold.svm.stretch import Rowset
from marginfold.tuning.folds import Fold
from marginfold.tuning.grid import Candidates, runs_along, settings_of
from marginfold.tuning.held_out import HeldOutScores, Need, reduce_outcomes
from marginfold.tuning.search import Family
from marginfold.tuning.targets import Targets

# With the squared hinge most rows are free, so leave-one-out costs the cube of their number.
_CHEAP_IF_ALL_ARE_FREE = 1e9


class Run(NamedTuple):
    """Candidates with one γ, one τ or ε, and rising C, on a fold or, for None, leaving one out."""

    fold: Fold | None
    candidates: Array
    need: Need = Need.VALUES


class _Path(NamedTuple):
    """One binary problem along a run. A point is None where there is no hard margin."""

    split: BinarySplit
    rows: Array | None
    space: Space
    points: Iterator[Solved | None]


class SVMFamily(Family):
    """Candidates with C rising. `spaces` has an entry for each of their γ, in rising order."""

    def __init__(
        self, spaces: Sequence[Space], targets: Targets, options: SVMOptions, grid: Candidates
    ) -> None:
        self.spaces, self.targets, self.grid = spaces, targets, grid
        self.settings, self.n_jobs = options.settings, options.n_jobs
        self.splits, self.units = (
            binary_splits(targets, options.multi_class),
            options.units_of(targets),
        )
        points = settings_of(grid)
        self._losses = [self.units.loss(options.loss_at(params)) for params in points]
        gammas = grid.get("gamma", np.ones(len(points)))
        self._space_numbers = np.unique(gammas).searchsorted(gammas)
        self._runs = runs_along("C", points)
        self._has_pairs = self.splits[0].negative is not None
        self.leave_one_out_is_cheap = spaces[0].leave_one_out_is_cheap(
            targets.n_problems, len(points)
        )
        if options.loss == "squared_hinge":
            work = len(targets.codes) ** 3 * targets.n_problems * len(points)
            self.leave_one_out_is_cheap &= work <= _CHEAP_IF_ALL_ARE_FREE

    def space_of(self, candidate: int) -> Space:
        """Return the space with a candidate's γ."""
        return self.spaces[self._space_numbers[candidate]]

    def failure(self) -> Exception:
        """Only a hard margin can fail."""
        return NotSeparableError()

    def tasks(self, folds: list[Fold]) -> list[Run]:
        """Give each run of each fold its own task."""
        return [Run(fold, candidates) for candidates in self._runs for fold in folds]

    def held_out(self, task: Run, need: Need) -> Iterator[HeldOutScores]:
        """Fit with zero weight on the held-out rows, one binary problem after another."""
        fold, candidates, _ = task
        assert fold is not None
        shape, absent = (len(candidates), len(fold.test)), set(fold.absent)
        splits = [split for split in self.splits if absent.isdisjoint(split)]
        tally = new_tally(shape, self.targets.n_problems, self._has_pairs, need)
        values, measured = np.empty(shape), np.zeros((len(splits), len(candidates), 2))
        failed = np.zeros(len(candidates), bool)
        weights = self.targets.weights(fold.train)
        paths = self._paths(splits, candidates, weights, self.settings, fold.test)
        for path, own in zip(paths, measured, strict=True):
            for at, point in enumerate(path.points):
                failed[at] |= point is None
                values[at] = (
                    0.0 if point is None else self._values(task, path, point.solution, fold.test)
                )
                own[at] = _measure(point, len(fold.train))
                advance(1 / (len(splits) * len(candidates)))
            tally.add(self.units.values(values), path.split)
        yield HeldOutScores(fold, candidates, tally.outcomes(), failed, _details(measured))

    def _values(self, task: Run, path: _Path, solution: Solution, rows: Array) -> Array:
        """Return a solution's decision values. A certificate holds those of its own rows."""
        if path.rows is None:
            return solution.scores[rows] + solution.intercept
        coef, intercept = path.space.hyperplane(solution)
        return self.space_of(task.candidates[0]).values(coef, path.rows, rows) + intercept

    def _paths(
        self,
        splits: list[BinarySplit],
        candidates: Array,
        weights: Array,
        settings: Settings,
        scored: Rowset,
    ) -> Iterator[_Path]:
        whole, solver = self.space_of(candidates[0]), None
        grid = [self._losses[k] for k in candidates]
        for split in splits:
            rows = split.rows(self.targets, weights)
            space = whole if rows is None else whole.subset(rows)
            solver = space.solver(settings) if solver is None or rows is not None else solver
            targets = self.units.targets(problem_targets(split, self.targets, rows))
            own = scored if rows is None or scored is EVERY_ROW else NO_ROW
            solved = trace(solver, targets, pick(weights, rows), space.fit_intercept, grid, own)
            yield _Path(split, rows, space, _points(solver, solved))

    def leave_one_out(self, need: Need) -> list[HeldOutScores]:
        """Deal the values of C out in turn, since their costs differ."""
        n_parts = -(-thread_count(self.n_jobs) // len(self._runs))
        parts = [
            run[first::n_parts] for run in self._runs for first in range(min(n_parts, len(run)))
        ]
        runs = [Run(None, part, need) for part in parts]
        return map_tasks(SVMFamily._leave_one_out, self, runs, self.n_jobs, share=1.0)

    def _leave_one_out(self, task: Run) -> HeldOutScores:
        targets, weights = self.targets, self.targets.weights()
        present, settings = weights.nonzero()[0], self.settings._replace(tol=TOL)
        paths = list(self._paths(self.splits, task.candidates, weights, settings, EVERY_ROW))
        outcomes, failed = [], np.zeros(len(task.candidates), bool)
        measured = np.zeros((len(paths), len(task.candidates), 2))
        for at, solved in enumerate(zip(*(path.points for path in paths), strict=True)):
            points = [point for point in solved if point is not None]
            failed[at] = len(points) < len(solved)
            if failed[at]:
                scores = np.zeros((len(weights), targets.n_problems))
            elif self._has_pairs:
                scores = self._settle_pairs(task, paths, points)
            else:
                scores = self.units.values(settle(points, self._question(task.need)).T)
            advance(1 / len(task.candidates))
            measured[:, at] = [_measure(point, len(present)) for point in solved]
            outcomes.append(
                reduce_outcomes(scores[None, present], targets.codes[present], task.need)[0]
            )
        return HeldOutScores(None, task.candidates, np.array(outcomes), failed, _details(measured))

    def _question(self, need: Need) -> Question | None:
        if need >= Need.VALUES:
            return None
        if self.targets.n_problems == 1:
            return sign_is_open
        return partial(winner_is_open, truth=self.targets.codes if need is Need.CORRECT else None)

    def _settle_pairs(self, task: Run, paths: list[_Path], points: list[Solved]) -> Array:
        """Settle each pair's signs, and then the values of the rows whose votes are tied.

        Leaving a row out changes only the pairs of its own class.
        """
        codes, n_classes = self.targets.codes, self.targets.n_problems
        every_row, pairs = np.arange(len(codes)), np.array(self.splits)
        values = np.empty((len(codes), len(paths)))
        for column, path, point in zip(values.T, paths, points, strict=True):
            column[:] = self._values(task, path, point.solution, every_row)
            column[path.rows] = settle([point], sign_is_open)[0]
        wins = Votes(len(codes), n_classes).add(values, pairs).wins
        tied = (wins == wins.max(axis=1, keepdims=True)).sum(axis=1) > 1
        for column, path, point in zip(values.T, paths, points, strict=True):
            wanted = pick(tied | (task.need >= Need.VALUES), path.rows)
            if wanted.any():
                exact = settle([point], partial(_is_wanted, wanted))[0]
                column[path.rows] = np.where(wanted, exact, column[path.rows])

        # A refit without the only row of a class has none of that class's pairs.
        alone = np.bincount(codes, self.targets.weights() > 0.0)[codes] == 1
        rule = pair_rule(task.need)
        scores = rule(len(codes), n_classes).add(values, pairs).scores()
        for row in alone.nonzero()[0]:
            kept = (pairs != codes[row]).all(axis=1)
            scores[row] = rule(1, n_classes).add(values[None, row, kept], pairs[kept]).scores()
            scores[row, codes[row]] = -np.inf
        return scores


def _is_wanted(wanted: Array, low: Array, high: Array, number: int) -> Array:
    return wanted


def _points(
    solver: Solver, solved: Iterator[tuple[Problem, Solution | None]]
) -> Iterator[Solved | None]:
    for problem, solution in solved:
        yield None if solution is None else Solved(solver, problem, solution)


def _measure(point: Solved | None, n_rows: int) -> tuple[float, float]:
    return (
        (0.0, 0.0)
        if point is None
        else (point.solution.relative_gap, point.solution.n_screened / n_rows)
    )


def _details(measured: Array) -> dict[str, Array]:
    """Summarise what `_measure` gave for each problem and candidate."""
    return {"dual_gap": measured[:, :, 0].max(axis=0), "screened": measured[:, :, 1].mean(axis=0)}
