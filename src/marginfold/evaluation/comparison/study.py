"""Compare the Ho–Kashyap rule with the SVMs, as in Table 1 of Lauer et al. (2004)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from marginfold.estimators.chain import Chain
from marginfold.evaluation.comparison.methods import METHODS, Panel
from marginfold.evaluation.comparison.paper import check_paper_size, left_out_scores
from marginfold.evaluation.comparison.result import Comparison, MethodResult, table_column
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.nested import outer_folds
from marginfold.models.attributes import with_model
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.dataset import Dataset, take_rows
from marginfold.tuning.structure import number_groups


class _Study(NamedTuple):
    chain: Chain
    data: Dataset
    n_jobs: int | None
    on_fit: Callable[[int], None] | None


class _Outcome(NamedTuple):
    model: Chain  # The panel, fitted to all rows.
    training: Array  # (n_methods, n_samples, n_classes)
    held_out: Array
    seconds: Array
    groups: Array | None
    n_folds: int
    n_copies: int


def compare(
    chain: Chain,
    data: Dataset,
    *,
    select: bool = False,
    protocol: str = "nested",
    n_jobs: int | None = None,
    on_fit: Callable[[int], None] | None = None,
) -> Comparison:
    """Put each method in turn at the end of `chain`, whose own classifier is not used.

    `select` gives each class its own features and tuning. The "nested" protocol repeats every step
    inside each fold; "paper" prepares, selects and tunes on all rows. `on_fit` is as for `train`.
    """
    if protocol == "paper":
        check_paper_size(len(data.y))
    panel = clone(chain).set_params(classifier=Panel(select, protocol))
    found = {"nested": _nested, "paper": _paper}[protocol](_Study(panel, data, n_jobs, on_fit))
    names = found.model.feature_names()
    selected = [names[kept].tolist() for kept in found.model.classifier_.features_]
    methods = [_method_result(found, index, data.y) for index in range(len(METHODS))]
    return Comparison(
        found.model.classes_, methods, protocol, len(names), selected if select else None
    )


def _nested(study: _Study) -> _Outcome:
    data = study.data
    folds = outer_folds(data.X, data.y, data.groups)
    splits = [(None, None), *folds.splits]
    tasks = [(train, test, folds.groups, len(splits)) for train, test in splits]
    fits = map_tasks(_fit, study, tasks, study.n_jobs)
    (model, _, training, _), *others = fits
    # A class that a fold never saw cannot be predicted there.
    held_out = np.full(training.shape, -np.inf)
    for (_, test), (_, classes, scores, _) in zip(folds.splits, others, strict=True):
        held_out[:, test[:, None], model.classes_.searchsorted(classes)] = scores
    seconds = np.sum([times for *_, times in fits], axis=0)
    return _Outcome(model, training, held_out, seconds, folds.groups, len(others), folds.n_copies)


def _paper(study: _Study) -> _Outcome:
    data = study.data
    groups = None if data.groups is None else number_groups(data.groups, len(data.y))
    [(model, _, training, times)] = map_tasks(_fit, study, [(None, None, groups, 2)], study.n_jobs)
    held_out, more = left_out_scores(model.classifier_, model.prepare(data.X), groups, study.n_jobs)
    n_folds = len(data.y) if groups is None else int(groups.max()) + 1
    return _Outcome(model, training, held_out, times + more, groups, n_folds, 0)


def _fit(study: _Study, task: tuple[Any, Any, Array | None, int]) -> tuple[Any, Array, Array, Any]:
    """Return the model of all rows if that is the task, and the classes, scores and times."""
    train, test, groups, n_fits = task
    X, y = study.data.X, study.data.y
    if train is None:
        model = clone(study.chain).fit(X, y, groups)
    else:
        inner = None if groups is None else groups[train]
        model = clone(study.chain).fit(take_rows(X, train), y[train], inner)
    panel = model.classifier_
    scores = panel.scores(model.prepare(X if test is None else take_rows(X, test)))
    if study.on_fit is not None:
        study.on_fit(n_fits)
    return model if train is None else None, panel.classes_, scores, panel.seconds_


def _method_result(found: _Outcome, index: int, y: Array) -> MethodResult:
    method, panel, classes = METHODS[index], found.model.classifier_, found.model.classes_
    codes = classes.searchsorted(y)
    training = table_column(found.training[index], codes)
    # Folds may be separable when all the rows are not, but they estimate no real classifier.
    held_out = np.where(np.isnan(training), np.nan, table_column(found.held_out[index], codes))
    estimate = model = None
    if not np.isnan(held_out[-1]):
        scores = found.held_out[index]
        estimate = Estimate(classes, y, scores, found.groups, found.n_folds, found.n_copies)
    if (classifier := panel.classifier(index)) is not None:
        model = with_model(found.model, replace(found.model.model_, classifier=classifier))
        model.classifier = clone(classifier)
    return MethodResult(
        method.name,
        method.heading,
        training,
        held_out,
        method.missing,
        estimate,
        model,
        panel.settings(index),
        float(found.seconds[index]),
    )
