"""Score a family of candidates on held-out rows, a block at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import check_stop, map_tasks
from marginfold.tuning.folds import Fold, Truth
from marginfold.tuning.grid import Candidates, some_of
from marginfold.tuning.held_out import HeldOutScores, KeptValues, Need, reduce_outcomes
from marginfold.tuning.metrics import Scorer, tie_breaks

_VALUES_PER_BLOCK = 1 << 22


class NoCandidateError(InputError):
    """No candidate of a search has a score."""


class Family(ABC):
    """The candidates of one method on one data set. It may be sent to other processes."""

    grid: Candidates
    leave_one_out_is_cheap: bool = False
    # Whether leave-one-out finds whole decision values even when only classes are needed.
    left_out_values_are_free: bool = False
    # Whether all the folds together take about a millisecond, and so should start no thread.
    brief: bool = False

    @property
    def n_candidates(self) -> int:
        """The length of the grid."""
        return len(next(iter(self.grid.values())))

    def failure(self) -> Exception:
        """Return the error to raise when no candidate could be fitted on every fold."""
        return NoCandidateError("No candidate could be fitted on every fold.")

    def tasks(self, folds: list[Fold]) -> Sequence[Any]:
        """Cut the work on the folds into parts that can run in parallel."""
        return folds

    @abstractmethod
    def held_out(self, task: Any, need: Need) -> Iterable[HeldOutScores]:
        """Yield one task's outcomes. The tasks together cover each fold and candidate once.

        Every fold has two classes or more to train on. The decision values of the classes in
        `fold.absent` may be anything, and are overwritten.
        """

    @abstractmethod
    def leave_one_out(self, need: Need) -> Iterable[HeldOutScores]:
        """Yield the outcomes of every candidate, once. The family runs this in parallel itself."""


class ScoreTable(NamedTuple):
    """Scores shaped (n_candidates, n_folds). Leave-one-out has one column, of pooled rows."""

    scores: Array
    tie_breaks: Array
    failed: Array
    details: dict[str, Array]
    pooled: bool
    kept: Sequence[KeptValues] = ()

    def joined(self, more: "ScoreTable", order: Array) -> "ScoreTable":
        """Return the candidates of both tables, rearranged as `order` says."""

        def join(ours: Array, theirs: Array) -> Array:
            return np.concatenate([ours, theirs])[order]

        return ScoreTable(
            join(self.scores, more.scores),
            join(self.tie_breaks, more.tie_breaks),
            join(self.failed, more.failed),
            {name: join(values, more.details[name]) for name, values in self.details.items()},
            self.pooled,
        )


def candidate_blocks(n_candidates: int, values_each: int) -> list[slice]:
    """Cut candidates into runs whose held-out values take little memory."""
    step = max(1, _VALUES_PER_BLOCK // max(1, values_each))
    return [slice(at, min(at + step, n_candidates)) for at in range(0, n_candidates, step)]


def search(
    family: Family,
    folds: list[Fold] | None,
    truth: Truth,
    scorer: Scorer,
    n_jobs: int | None,
    keep: Array | None = None,
) -> ScoreTable:
    """Score every candidate on every fold, or by leave-one-out if `folds` is None.

    The table also holds the decision values of the rows that `keep` marks.
    """
    job = _Job(family, truth, scorer, keep)
    if folds is None:
        scored = [job.score(block) for block in family.leave_one_out(job.need)]
    else:
        trainable = [f for f in folds if truth.n_classes - len(f.absent) > 1 or not truth.n_classes]
        tasks = family.tasks(trainable) if trainable else []
        parts = map_tasks(_score_task, job, tasks, n_jobs, share=0.9, brief=family.brief)
        scored = [block for part in parts for block in part]
        for fold in folds:
            if truth.n_classes - len(fold.absent) == 1:
                scored += map(job.score, _sole_class(fold, family.n_candidates, truth.n_classes))
    shape = family.n_candidates, 1 if folds is None else len(folds)
    table = ScoreTable(
        np.full(shape, np.nan), np.zeros(shape), np.ones(shape, bool), {}, folds is None
    )
    for block in scored:
        table.scores[block.candidates[block.fitted], block.column] = block.scores
        table.tie_breaks[block.candidates[block.fitted], block.column] = block.tie_breaks
        table.failed[block.candidates, block.column] = ~block.fitted
        for name, values in block.details.items():
            if name not in table.details:
                table.details[name] = np.full(shape, np.nan)
            table.details[name][block.candidates, block.column] = values
    return table._replace(kept=[block.kept for block in scored if block.kept is not None])


class _Scored(NamedTuple):
    column: int
    candidates: Array
    fitted: Array
    scores: Array  # Of the fitted candidates.
    tie_breaks: Array
    details: dict[str, Array]
    kept: KeptValues | None


class _Job(NamedTuple):
    family: Family
    truth: Truth
    scorer: Scorer
    keep: Array | None

    @property
    def need(self) -> Need:
        return self.scorer.need if self.keep is None else Need.ODDS

    def score(self, block: HeldOutScores) -> _Scored:
        check_stop()
        fold, outcomes = block.fold, block.outcomes
        rows = self.truth.present() if fold is None else fold.test
        candidates = np.arange(self.family.n_candidates)[block.candidates]
        failed = np.zeros(len(outcomes), bool) if block.failed is None else block.failed
        if outcomes.ndim == 3:
            if fold is not None and len(fold.absent) and outcomes.shape[2] > 1:
                outcomes[:, :, fold.absent] = -np.inf
            failed = failed | np.isnan(outcomes.max(axis=(1, 2)))
        kept = None
        if self.keep is not None:
            own = self.keep[rows]
            kept = KeptValues(candidates, rows[own], outcomes[:, own].astype(np.float32))
        outcomes = outcomes[~failed] if failed.any() else outcomes
        outcomes = reduce_outcomes(outcomes, self.truth.codes[rows], self.scorer.need)
        settings = some_of(self.family.grid, candidates[: len(failed)][~failed])
        scores = self.scorer.score(outcomes, rows, settings, fold)
        ties = tie_breaks(self.scorer, outcomes, self.truth, rows)
        column = 0 if fold is None else fold.number
        fitted = ~failed | np.zeros(len(candidates), bool)
        return _Scored(column, candidates, fitted, scores, ties, block.details or {}, kept)


def _score_task(job: _Job, task: Any) -> list[_Scored]:
    return [job.score(block) for block in job.family.held_out(task, job.need)]


def _sole_class(fold: Fold, n_candidates: int, n_classes: int) -> Iterable[HeldOutScores]:
    """A fold that trains on one class predicts that class, whatever the candidate."""
    n_problems, value = (n_classes, 1.0) if n_classes > 2 else (1, 1.0 - 2.0 * fold.absent[0])
    for block in candidate_blocks(n_candidates, len(fold.test) * n_problems):
        shape = block.stop - block.start, len(fold.test), n_problems
        yield HeldOutScores(fold, block, np.full(shape, value))
