"""The five methods of the comparison, and how they are all fitted to the same rows."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import marginfold
from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.estimators.per_class import PerClassClassifier, select_for_each_class
from marginfold.evaluation.comparison.shortcuts import Attempt, common_columns, smaller_Cs
from marginfold.ho_kashyap.basis import TooLargeError
from marginfold.models.attributes import with_model
from marginfold.models.composite import Steps
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.clock import work_time
from marginfold.runtime.progress import portion
from marginfold.tuning.structure import Structure

_PINBALL_TAUS = (0.1, 0.5, 1.0)
# The rule may never reach an end, so it is cut off, and later where iterations are cheap.
_SMALL_TABLE = 100_000


class Method(NamedTuple):
    """A column of the table. `make(X, folds)` is given the paper's five folds, or None.

    `share` is roughly its part of the time, for the progress display.
    """

    name: str
    heading: tuple[str, str]
    make: Callable[[Matrix, Any], Any]
    missing: str
    share: float
    shortcut: Callable[[Attempt], Attempt] | None = None


def _to_the_end(X: Matrix, folds: Any) -> Any:
    return marginfold.HoKashyapClassifier(10_000 if np.prod(X.shape) <= _SMALL_TABLE else 1000)


def _hard_margin(X: Matrix, folds: Any) -> Any:
    return marginfold.SVMClassifier(C=np.inf)


def _early_stopping(X: Matrix, folds: Any) -> Any:
    return marginfold.HoKashyapClassifierCV(cv="auto" if folds is None else "loo")


def _soft_margin(X: Matrix, folds: Any) -> Any:
    return marginfold.SVMClassifierCV(cv=folds or "auto")


def _pinball(X: Matrix, folds: Any) -> Any:
    return marginfold.SVMClassifierCV(taus=_PINBALL_TAUS, cv=folds or "auto")


METHODS = (
    Method(
        "ho_kashyap", ("Ho-Kashyap", "to the end"), _to_the_end, "too large", 0.1, common_columns
    ),
    Method("hard_margin", ("SVM", "hard margin"), _hard_margin, "not separable", 0.05),
    Method(
        "early_stopping",
        ("Ho-Kashyap", "stopped early"),
        _early_stopping,
        "too large",
        0.3,
        common_columns,
    ),
    Method("soft_margin", ("SVM", "soft margin"), _soft_margin, "not separable", 0.1),
    Method("pinball", ("SVM", "pinball loss"), _pinball, "not separable", 0.45, smaller_Cs),
)


class _PerClassIfPossible(PerClassClassifier):
    """One class may have a hard margin where another has none."""

    passes_over = (marginfold.NotSeparableError, TooLargeError)


class Fits(NamedTuple):
    """Each of `METHODS` after one shared preparation, or None if it is too large, and its time."""

    models: list[AutoClassifier | None]
    seconds: list[float]
    selected: list[Array] | None
    notes: set[str]

    @property
    def any_model(self) -> AutoClassifier:
        """One of the models, for the preparation and the classes."""
        return next(model for model in self.models if model is not None)


def fit_methods(
    model: AutoClassifier,
    X: Any,
    y: Array,
    structure: Structure,
    *,
    select: bool,
    as_in_paper: bool = False,
) -> Fits:
    """Put each method after the preparation of `model`. All share one selection of features."""
    features, preparation, rows = model.fit_preparation(X)
    selected = select_for_each_class(marginfold.OFRSelector(), rows, y) if select else None
    # The paper's folds are not stratified. Exactly even classes would favour a C so small that
    # leaving out one row hands every prediction to the other class.
    folds = structure.splits() if as_in_paper else None
    fits = Fits([None] * len(METHODS), [0.0] * len(METHODS), selected, set())
    # The searches go first, since they soon show the pace from which the time left is judged.
    for k, method in reversed(list(enumerate(METHODS))):
        start, attempt = work_time(), Attempt(method.make(rows, folds), rows)
        if method.shortcut and not (select or as_in_paper):
            attempt = method.shortcut(attempt)
            fits.notes.update([attempt.note] if attempt.note else [])
        with portion(method.share):
            classifier = _fitted(attempt.classifier, attempt.X, y, structure, selected)
        fits.seconds[k] = work_time() - start
        if classifier is not None:
            fits.models[k] = with_model(model, Steps(features, preparation, classifier))
    return fits


def _fitted(classifier: Any, X: Matrix, y: Array, structure: Structure, selected: Any) -> Any:
    """A tuned method picks one setting for all classes, as `train` does, unless it selects."""
    if selected is not None or not hasattr(classifier, "cv"):
        classifier = _PerClassIfPossible(selected, classifier)
    try:
        return classifier.fit(X, y, groups=structure)
    except TooLargeError:
        return None


def is_whole(model: AutoClassifier | None) -> bool:
    """Say whether a method could be fitted for every class."""
    return model is not None and None not in getattr(model.classifier_, "classifiers_", [])


def settings_of(classifier: Any) -> list[dict[str, Any]]:
    """Return what a method chose, or how its training ended: once, or for each class."""
    parts = getattr(classifier, "classifiers_", [classifier])
    labels, found = classifier.classes_.tolist()[-len(parts) :], []
    for label, part in zip(labels, parts, strict=True):
        chosen = dict(getattr(part, "best_params_", {}))
        if isinstance(part, marginfold.HoKashyapClassifier):
            chosen = {"max_iter": part.n_iter_, "outcome": part.outcomes_[0]}
        if chosen:
            found.append({"class": label, **chosen} if len(parts) > 1 else chosen)
    return found
