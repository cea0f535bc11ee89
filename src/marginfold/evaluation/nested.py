"""The answers on new data, from folds that each repeat the preparation and the tuning."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from sklearn.base import clone

from marginfold.evaluation.alarms import HeldOutAlarms
from marginfold.evaluation.errors import HeldOutNumbers, answers_of
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.outer_folds import OuterFolds
from marginfold.models.threshold import OutOfReach
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.dataset import NOVELTY, REGRESS, Dataset, take_rows
from marginfold.tuning.splits import Split
from marginfold.tuning.structure import Structure, Units

Model = TypeVar("Model")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class HeldOut:
    """The scores that rows got from models that had not seen them.

    Attributes
    ----------
    classes : array of shape (n_classes,)
        The sorted labels.
    rows : array of shape (n_held_out,)
        The positions of the held-out rows, which may be only some of the data.
    truth : array of shape (n_held_out,)
        Each one's position in `classes`.
    scores : array of shape (n_held_out, n_classes)
        With two columns for two classes; -inf for a class that the fold lacked.
    units : Units or None
        Which of them may succeed or fail together.
    probabilities : array of shape (n_held_out, n_classes) or None
        With 0 for a class that the fold lacked.
    """

    classes: Array
    rows: Array
    truth: Array
    scores: Array
    units: Units | None = None
    probabilities: Array | None = None

    @cached_property
    def predicted(self) -> Array:
        """The position in `classes` of each row's answer."""
        return self.scores.argmax(axis=1)

    @cached_property
    def estimate(self) -> Estimate:
        """The counts of the answers."""
        answers = self.truth, self.predicted
        estimate = Estimate.of(self.classes, *answers, self.units, cross_validated=True)
        return estimate.with_chances(self.truth, self.probabilities)


def fit_and_estimate(
    model: Any, data: Dataset, folds: OuterFolds, n_jobs: int | None = None
) -> tuple[Any, Any]:
    """Fit a copy of an estimator to all rows, and test it by nested cross-validation.

    The answers are a `HeldOut`, `HeldOutNumbers` or `HeldOutAlarms`, by the data's task.
    """
    rows, units = folds.rows, folds.units

    def tested(answer: Callable[[Any, Any], Array]) -> tuple[Any, Array]:
        fitted, answers = cross_fit(partial(_fit, model, len(data.y)), answer, data, folds, n_jobs)
        return fitted, np.concatenate(answers)

    if data.task == REGRESS:
        fitted, answers = tested(answers_of)
        return fitted, HeldOutNumbers(rows, data.y[rows], answers, units)
    if data.task == NOVELTY:
        fitted, scores = tested(type(model).decision_function)
        return fitted, HeldOutAlarms(rows, data.are_normal[rows], -scores, units)
    classes, codes = np.unique(data.y, return_inverse=True)
    fitted, answers = tested(partial(_scores, classes=classes))
    probabilities = answers[:, 1] if hasattr(fitted, "predict_proba") else None
    return fitted, HeldOut(classes, rows, codes[rows], answers[:, 0], units, probabilities)


def fit_copy(model: Any, X: Any, y: Array, structure: Structure) -> Any:
    """Fit a copy of an estimator, whose own folds then follow the rows' structure."""
    return clone(model).fit(X, y, groups=structure)


def _fit(model: Any, n_rows: int, X: Any, y: Array, structure: Structure) -> Any:
    """A fold, with its fewer rows, settles for the best precision that it can reach."""
    try:
        return fit_copy(model, X, y, structure)
    except OutOfReach as error:
        if len(y) == n_rows:
            raise
        return fit_copy(clone(model).set_params(precision=error.best), X, y, structure)


def _scores(model: Any, X: Any, classes: Array) -> Array:
    """Return the scores and any probabilities, shaped (n_rows, 2, n_classes)."""
    scores = model.decision_function(X)
    probabilities = np.zeros((len(scores), len(classes)))
    if hasattr(model, "predict_proba"):
        final = getattr(model, "classifier_", model).model_
        probabilities[:, classes.searchsorted(model.classes_)] = final.probabilities(scores)
    return np.stack([for_every_class(scores, model.classes_, classes), probabilities], axis=1)


def for_every_class(values: Array, known: Array, classes: Array) -> Array:
    """Widen the decision values of a model of the `known` classes. It never predicts the others."""
    columns = np.column_stack([-values, values]) if values.size == len(values) else values
    widened = np.full((len(values), len(classes)), -np.inf)
    widened[:, classes.searchsorted(known)] = columns
    return widened


def cross_fit(
    fit: Callable[[Any, Array, Structure], Model],
    answer: Callable[[Model, Any], Answer],
    data: Dataset,
    folds: OuterFolds,
    n_jobs: int | None = None,
) -> tuple[Model, list[Answer]]:
    """Return `fit(X, y, structure)` for all rows, and each fold's `answer(model, held-out X)`."""
    sizes = np.array([len(data.y), *(len(train) for train, _ in folds.splits)])
    study, shares = _Study(fit, answer, data.X, data.y, folds.structure), sizes / sizes.sum()
    fitted, *answers = map_tasks(_run, study, [None, *folds.splits], n_jobs, share=shares.tolist())
    return fitted, answers


class _Study(NamedTuple):
    fit: Callable[[Any, Array, Structure], Any]
    answer: Callable[[Any, Any], Any]
    X: Any
    y: Array
    structure: Structure


def _run(study: _Study, split: Split | None) -> Any:
    if split is None:
        return study.fit(study.X, study.y, study.structure)
    train, test = split
    model = study.fit(take_rows(study.X, train), study.y[train], study.structure.take(train))
    return study.answer(model, take_rows(study.X, test))
