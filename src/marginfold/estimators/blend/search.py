"""The whole search: learn the kernels, score the candidates on held-out rows, choose and refit."""

import math
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import (
    Candidate,
    Views,
    is_wide,
    linear_candidates,
    plain_candidates,
    view_candidates,
)
from marginfold.estimators.blend.choice import Choice, Entry, Judge, choose, merit_of
from marginfold.estimators.blend.learning import LEARNT, learnt_candidates
from marginfold.estimators.blend.pieces import Held, Partition, Trials, partition, plan_trials
from marginfold.estimators.blend.solving import KEPT, fit_piece, held_out_values
from marginfold.estimators.blend.tasks import Task
from marginfold.estimators.svm.options import warn_if_short
from marginfold.models.blend import Average, Coupled, Curved, Viewed
from marginfold.models.deciders import Decider
from marginfold.models.fitting import Certificate, Search
from marginfold.models.link import Link
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.progress import portion
from marginfold.runtime.tasks import map_tasks
from marginfold.tuning.calibration import Prior
from marginfold.tuning.results import ranks
from marginfold.tuning.structure import Structure

KERNELS = ("auto", "linear", "rbf", "laplacian", "poly")
# Roughly the stages' parts of the time, for the progress display.
_SHARE_OF_LEARNING, _SHARE_OF_TRIALS = 0.2, 0.5


class Blend(NamedTuple):
    """`link(decider.values(X))` is the answer: log-odds, or a number.

    `held_scores` are such answers for the rows `held`, from fits that had not seen them.
    `importances` are the columns' shares of the kernels' distances, if any were learnt.
    """

    decider: Decider
    link: Link
    certificate: Certificate
    search: Search
    importances: Array | None
    held: Array
    held_scores: Array


def fit_blend(
    X: Matrix,
    task: Task,
    structure: Structure,
    kernel: str = "auto",
    judge: Judge | None = None,
    views: Views = (),
) -> Blend:
    """Tune and fit on prepared rows. With no `judge`, the task's own loss decides."""
    with portion(_SHARE_OF_LEARNING):
        candidates = (
            view_candidates(X, task, views) if views else _candidates(X, task, structure, kernel)
        )
    leader = candidates[0]
    parts = partition(X, task, None if leader.function.is_linear else leader)
    trials = plan_trials(X, structure, parts, task.codes)
    with portion(_SHARE_OF_TRIALS):
        entries = _score(X, task, candidates, trials, judge)
    finalists = [max(own, key=lambda entry: entry.merit) for own in entries]
    choice = choose(finalists, task, trials.held, judge)
    with portion(1.0 - _SHARE_OF_LEARNING - _SHARE_OF_TRIALS):
        deciders, certificate = _refit(X, task, choice.members, parts)

    scale = float(choice.factors.sum())
    shares = choice.factors / scale if scale else np.full(len(deciders), 1.0 / len(deciders))
    return Blend(
        deciders[0] if len(deciders) == 1 else Average(deciders, shares),
        Link(task.units.scale * scale, task.units(choice.bias)),
        certificate,
        _results([entry for own in entries for entry in own], choice, shares, trials.n_folds),
        _importances(choice.members, shares),
        trials.held,
        task.units(choice.scores),
    )


def _candidates(X: Matrix, task: Task, structure: Structure, kernel: str) -> list[Candidate]:
    kernels = _kernel_candidates(X, task, structure, kernel)
    linear = linear_candidates(X, task, not kernels) if kernel == "auto" or not kernels else []
    return [*kernels, *linear]


def _kernel_candidates(X: Matrix, task: Task, structure: Structure, kernel: str) -> list[Candidate]:
    if kernel == "linear":
        return []
    if kernel != "auto" and (kernel not in LEARNT or is_wide(X)):
        return plain_candidates(X, task, kernel)
    return learnt_candidates(X, task, structure, LEARNT if kernel == "auto" else [kernel])


def _score(
    X: Matrix, task: Task, candidates: list[Candidate], trials: Trials, judge: Judge | None
) -> list[list[Entry]]:
    """Return each candidate's entries, one for each loss and C."""
    jobs = []
    owners: list[int] = []
    for number, candidate in enumerate(candidates):
        losses = [family.at(C) for family in candidate.losses for C in candidate.Cs]
        pieces = [trials.whole] if candidate.function.is_linear else trials.cells
        jobs += [(candidate, piece, losses) for piece in pieces if piece.folds]
        owners += [number] * (len(jobs) - len(owners))
    found = map_tasks(held_out_values, (X, task), jobs, share=1.0)
    entries = []
    for number, candidate in enumerate(candidates):
        own = [part for part, k in zip(found, owners, strict=True) if k == number]
        order = np.concatenate([part.rows for part in own]).argsort()
        values = np.hstack([part.values for part in own])[:, order]
        entries.append(_entries(candidate, Held(trials.held, values, own[0].fits), task, judge))
    return entries


def _entries(candidate: Candidate, found: Held, task: Task, judge: Judge | None) -> list[Entry]:
    function, held, entries = candidate.function, found.rows, []
    settings = [(family, float(C)) for family in candidate.losses for C in candidate.Cs]
    for (family, C), own, fit in zip_longest(settings, found.values, found.fits):
        scores = task.pairs.coupled(own) if candidate.paired and task.pairs else own
        alone = task.calibrate(scores[None], held, Prior())
        merit = merit_of(alone.factors[0] * scores + alone.bias, alone.losses, task, held, judge)
        params = {"kernel": function.kernel, **family.params, "C": C}
        params |= {"multi_class": "ovo" if candidate.paired else "ovr"} if task.pairs else {}
        params |= {"gamma": function.gamma} if function.has_gamma and not candidate.curves else {}
        params |= {"view": candidate.view.name} if candidate.view else {}
        entries.append(Entry(candidate, family.at(C), params, scores, alone, merit, fit))
    return entries


def _refit(
    X: Matrix, task: Task, members: list[Entry], parts: Partition
) -> tuple[list[Decider], Certificate]:
    whole = [np.arange(X.shape[0])]
    cells = [whole if member.candidate.function.is_linear else parts.cells for member in members]
    due = [(m, own) for m, own in zip(members, cells, strict=True) if m.fit is None]
    jobs = [(member.candidate, rows, member.loss) for member, own in due for rows in own]
    found = iter(map_tasks(fit_piece, (X, task), jobs, share=1.0))
    fits = [[m.fit or next(found) for _ in own] for m, own in zip(members, cells, strict=True)]
    deciders: list[Decider] = []
    for member, own in zip(members, fits, strict=True):
        decider = parts.join([_on_all_columns(fit.decider, member.candidate, X) for fit in own])
        paired = member.candidate.paired
        deciders.append(Coupled(decider, task.pairs) if paired and task.pairs else decider)
    gap, n_iter, n_passes = np.max([fit[1:] for own in fits for fit in own], axis=0).tolist()
    warn_if_short(gap, KEPT)
    return deciders, Certificate(
        np.full(deciders[0].shape[0], gap), int(n_iter), math.ceil(n_passes)
    )


def _on_all_columns(decider: Decider, candidate: Candidate, X: Matrix) -> Decider:
    if candidate.view is not None:
        return Viewed(X.shape[1], candidate.view, decider)
    return decider if candidate.curves is None else Curved(X.shape[1], candidate.curves, decider)


def _results(entries: list[Entry], choice: Choice, shares: Array, n_folds: int) -> Search:
    """List every entry with its share of the result. The best is that with the largest."""
    own = np.zeros(len(entries))
    for member, share in zip(choice.members, shares, strict=True):
        own[[entry is member for entry in entries]] = share
    params, scores = [entry.params for entry in entries], np.array([e.merit for e in entries])
    names = dict.fromkeys(name for setting in params for name in setting)
    results: dict[str, Any] = {
        f"param_{name}": np.array([one.get(name, np.nan) for one in params]) for name in names
    }
    results |= {
        "params": params,
        "mean_test_score": scores,
        "rank_test_score": ranks(scores),
        "share": own,
    }
    return Search(results, int(own.argmax()), n_folds)


def _importances(members: list[Entry], shares: Array) -> Array | None:
    learnt = [
        (s, m.candidate.importances)
        for m, s in zip(members, shares, strict=True)
        if m.candidate.curves
    ]
    total = sum(share for share, _ in learnt)
    return np.sum([share / total * own for share, own in learnt], axis=0) if total else None
