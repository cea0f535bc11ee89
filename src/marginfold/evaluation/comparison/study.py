"""Compare the Ho–Kashyap rule with the SVMs, as in Table 1 of Lauer et al. (2004)."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.evaluation.comparison.methods import (
    METHODS,
    Fits,
    fit_methods,
    is_whole,
    settings_of,
)
from marginfold.evaluation.comparison.paper import check_paper_suits, left_out_values
from marginfold.evaluation.comparison.result import Comparison, MethodResult, table_column
from marginfold.evaluation.nested import HeldOut, cross_fit, for_every_class
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.runtime.arrays import Array
from marginfold.runtime.clock import work_time
from marginfold.runtime.progress import portion
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.dataset import Dataset
from marginfold.tuning.structure import Units, given_structure


class _Tested(NamedTuple):
    """The fits to all rows, and how each method did on the `rows` that were held out."""

    fits: Fits
    rows: Array
    units: Units | None
    scores: Array  # (n_methods, n_held_out, n_classes), with NaN where a fit is missing.
    seconds: Array
    n_folds: int
    how: str


def compare(
    model: AutoClassifier,
    data: Dataset,
    *,
    select: bool = False,
    protocol: str = "nested",
    n_jobs: int | None = None,
) -> Comparison:
    """Put each method in turn after the preparation of `model`, in place of its own search.

    `select` gives each class its own features and tuning. The "nested" protocol repeats every step
    inside each fold; "paper" prepares, selects and tunes on all rows.
    """
    tested = {"nested": _nested, "paper": _paper}[protocol](model, data, select, n_jobs)
    fits, classes = tested.fits, tested.fits.any_model.classes_
    codes, training = classes.searchsorted(data.y), _scores(fits, data.X, classes)
    methods = [_result(tested, k, training[k], codes) for k in range(len(METHODS))]
    names = fits.any_model.feature_names()
    selected = [names[kept].tolist() for kept in fits.selected] if fits.selected else None
    shape = len(data.y), len(names)
    return Comparison(classes, methods, protocol, *shape, selected, tested.n_folds, tested.how)


def _nested(model: AutoClassifier, data: Dataset, select: bool, n_jobs: int | None) -> _Tested:
    folds, fit = outer_folds(data), partial(fit_methods, model, select=select)
    answer = partial(_scores_and_seconds, classes=np.unique(data.y))
    fits, answers = cross_fit(fit, answer, data, folds, n_jobs)
    scores, seconds = zip(*answers, strict=True)
    steps = "prepared, selected and tuned" if select else "prepared and tuned"
    return _Tested(
        fits,
        folds.rows,
        folds.units,
        np.concatenate(scores, axis=1),
        np.sum([fits.seconds, *seconds], axis=0),
        len(folds.splits),
        " ".join([f"Held-out figures come from {folds.describe(steps)}.", *sorted(fits.notes)]),
    )


def _paper(model: AutoClassifier, data: Dataset, select: bool, n_jobs: int | None) -> _Tested:
    check_paper_suits(data)
    structure = given_structure(data.groups, len(data.y))
    fit = partial(fit_methods, y=data.y, structure=structure, select=select, as_in_paper=True)
    [fits] = map_tasks(fit, model, [data.X], n_jobs, share=0.2)
    X, classes = fits.any_model.prepare(data.X), fits.any_model.classes_
    scores = np.full((len(METHODS), len(data.y), len(classes)), np.nan)
    seconds = np.array(fits.seconds)
    for k, fitted in enumerate(fits.models):
        if fitted is not None:
            start = work_time()
            with portion(0.8 / len(METHODS)):
                values = left_out_values(fitted.classifier_, X, data.y, structure.groups, n_jobs)
            scores[k] = for_every_class(values, classes, classes)
            seconds[k] += work_time() - start
    how = (
        f"Optimistic: each {'group' if structure.n_groups else 'row'} is left out in turn, but "
        "selection and tuning saw all rows, as in the 2004 paper."
    )
    n_folds = structure.n_groups or len(data.y)
    return _Tested(fits, np.arange(len(data.y)), structure.units(), scores, seconds, n_folds, how)


def _scores_and_seconds(fits: Fits, X: Any, classes: Array) -> tuple[Array, list[float]]:
    return _scores(fits, X, classes), fits.seconds


def _scores(fits: Fits, X: Any, classes: Array) -> Array:
    rows = fits.any_model.prepare(X)
    scores = np.full((len(METHODS), rows.shape[0], len(classes)), np.nan)
    for k, model in enumerate(fits.models):
        if model is not None:
            values = model.classifier_.decision_function(rows)
            scores[k] = for_every_class(values, model.classes_, classes)
    return scores


def _result(tested: _Tested, index: int, training_scores: Array, codes: Array) -> MethodResult:
    method, model, scores = METHODS[index], tested.fits.models[index], tested.scores[index]
    training, truth = table_column(training_scores, codes), codes[tested.rows]
    # Folds may be separable when all the rows are not, but they estimate no real classifier.
    accuracies = np.where(np.isnan(training), np.nan, table_column(scores, truth))
    held_out = HeldOut(tested.fits.any_model.classes_, tested.rows, truth, scores, tested.units)
    return MethodResult(
        name=method.name,
        heading=method.heading,
        training=training,
        held_out=accuracies,
        missing=method.missing,
        answers=None if np.isnan(accuracies[-1]) else held_out,
        model=model if is_whole(model) else None,
        settings=settings_of(model.classifier_) if model else [],
        seconds=float(tested.seconds[index]),
    )
