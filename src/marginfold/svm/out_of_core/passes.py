"""Solve many problems on the same blocks, sharing each pass and a fixed amount of memory."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any, Protocol

import numpy as np

from marginfold.rows.build import as_stored
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.out_of_core.focus import first_focus
from marginfold.svm.out_of_core.loop import Result, working_set_loop
from marginfold.svm.out_of_core.records import (
    Block,
    Focus,
    Geometry,
    Goal,
    Request,
    Survey,
    Terms,
    merge,
    merge_each,
)
from marginfold.svm.out_of_core.survey import Pass, survey_block
from marginfold.svm.path import trace
from marginfold.svm.row_solver import RowSolver
from marginfold.svm.working_set import N_GROUPS, sample_size

MAX_FEATURES = 1000
# The rows that one pass sends for all problems, and those of one problem once in float64.
BYTES_IN_PASS = 384 << 20
BYTES_IN_PROBLEM = 128 << 20
# Each block sends sums of this size, so they get less room than the rows.
_BYTES_IN_BUCKETS = 32 << 20
_BYTES_OF_FACTS = 48
# With fewer rows for each feature, a pass gains too little.
_ROWS_PER_FEATURE = 40
_FREE_DOUBLINGS = 3
_FEWEST_ROWS, _FEWEST_IN_BLOCK = 2000, 4


def rows_wanted(n_rows: int, n_features: int, n_doublings: int = 0) -> int:
    """Return the size of the sample, and of one problem's working set if there is room."""
    fewest = _fewest_rows(n_features)
    usual = max(sample_size(n_rows, n_features), fewest) << n_doublings
    return min(usual, max(BYTES_IN_PROBLEM // (8 * n_features + _BYTES_OF_FACTS), fewest))


def _fewest_rows(n_features: int) -> int:
    return max(_FEWEST_ROWS, _ROWS_PER_FEATURE * n_features)


class BlockReader(Protocol):
    """Rows in blocks, wherever they are."""

    def reduce(
        self, function: Callable[..., Any], shared: Any, merge: Callable[..., Any]
    ) -> list[Any]:
        """Return `function(block, number, shared)` of every block, merged into a few results."""


class _Run:
    """One problem's loop, with its latest focus or its result."""

    def __init__(self, goal: Goal, terms: Terms, focus: Focus) -> None:
        self.goal, self.loop = goal, working_set_loop(goal, terms, focus)
        self.focus: Focus = next(self.loop)
        self.result: Result | None = None
        self.crowding: Array = terms.geometry.sizes
        self.parts: list[Survey] = []

    def advance(self) -> None:
        found, self.parts = merge(self.parts), []
        self.crowding = found.crowding
        try:
            self.focus = self.loop.send(found)
        except StopIteration as stop:
            self.result = stop.value


def solve_all(
    blocks: BlockReader, sample: Block, goals: Sequence[Goal], terms: Terms, n_jobs: int | None
) -> list[Result]:
    """Solve every goal. Those of one target should be together, with C rising within each loss."""
    foci = _first_foci(sample, goals, terms, n_jobs)
    runs = [_Run(goal, terms, focus) for goal, focus in zip(goals, foci, strict=True)]
    seed = 0
    while waiting := [run for run in runs if run.result is None]:
        requests, seed = _requests(waiting, terms.geometry), seed + 1
        served = waiting[: len(requests)]
        answers = blocks.reduce(survey_block, Pass(requests, terms.geometry, seed), merge_each)
        for k, run in enumerate(served):
            run.parts = [answer[k] for answer in answers]
        del answers
        map_tasks(lambda _, run: run.advance(), None, served, n_jobs, local=True)
    return [run.result for run in runs if run.result is not None]


def _first_foci(
    sample: Block, goals: Sequence[Goal], terms: Terms, n_jobs: int | None
) -> list[Focus]:
    """Follow each target's path on the sample, as exactly as a sample of this size deserves."""
    rows = as_stored(sample.X - terms.geometry.centre, terms.fit_intercept)
    n_sampled, n_features = sample.X.shape
    error = 0.2 * n_features * (1.0 / n_sampled - 1.0 / terms.geometry.sizes.sum())
    settings = terms.settings._replace(tol=max(0.1 * terms.settings.tol, min(error, 3e-3)))

    def follow(_: None, path: list[Goal]) -> list[Focus]:
        targets, weights = path[0].target.targets_and_weights(sample)
        losses = [goal.loss for goal in path]
        solved = trace(RowSolver(rows, settings), targets, weights, terms.fit_intercept, losses)
        return [
            first_focus(rows, problem, found, terms)
            for problem, found in solved
            if found is not None
        ]

    paths = [list(path) for _, path in groupby(goals, lambda goal: goal.target)]
    return [focus for path in map_tasks(follow, None, paths, n_jobs, local=True) for focus in path]


def _requests(waiting: list[_Run], geometry: Geometry) -> list[Request]:
    """Share out the room in one pass. If there is too little for all, the last runs wait."""
    sizes, n_rows, n_features = geometry.sizes, int(geometry.sizes.sum()), len(geometry.centre)
    room = BYTES_IN_PASS // (geometry.itemsize * n_features + _BYTES_OF_FACTS)
    doublings = np.array([run.focus.n_doublings for run in waiting])
    wanted = np.minimum([rows_wanted(n_rows, n_features, k) for k in doublings.tolist()], n_rows)
    # A run that keeps failing needs more rows, even if others must wait for it.
    needed = np.minimum(
        wanted, _fewest_rows(n_features) << np.clip(doublings - _FREE_DOUBLINGS, 0, 20)
    )
    n_served = max(1, int(needed.cumsum().searchsorted(room, side="right")))
    counts = np.minimum(wanted, needed + max(0, room - needed[:n_served].sum()) // n_served)

    n_cut = sum(len(run.focus.cuts) > 0 for run in waiting[:n_served])
    n_buckets = _BYTES_IN_BUCKETS // (8 * N_GROUPS * (n_features + 2) * max(1, n_cut))
    requests = []
    for run, count in zip(waiting[:n_served], counts, strict=False):
        shares = 0.2 * sizes / n_rows + 0.8 * run.crowding / (run.crowding.sum() or 1.0)
        quotas = np.minimum(sizes, np.maximum(count * shares, _FEWEST_IN_BLOCK))
        focus = run.focus._replace(cuts=run.focus.cuts[: max(2, n_buckets.bit_length() - 1)])
        requests.append(Request(run.goal, focus, (quotas if count < n_rows else sizes).astype(int)))
    return requests
