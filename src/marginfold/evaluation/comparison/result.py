"""The result of a comparison: Table 1 of Lauer et al. (2004), and what it shows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtri

from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.nested import HeldOut
from marginfold.runtime.arrays import Array

_SIGNIFICANCE = 0.05
_SETTING_NAMES = {
    "C": "C",
    "tau": "tau",
    "max_iter": "iterations",
    "alpha": "ridge",
    "outcome": "end",
}


@dataclass(frozen=True)
class MethodResult:
    """One pair of columns.

    Attributes
    ----------
    name : str
        A key for programs, such as "soft_margin".
    heading : tuple of str
        The family and the variant, such as ("SVM", "soft margin").
    training, held_out : array of shape (n_table_rows,)
        The accuracy in each row of the table. NaN stands for `missing`.
    missing : str
        Why a figure may not exist: "not separable" or "too large".
    answers : HeldOut or None
        The held-out scores, if every class has them.
    model : AutoClassifier or None
        The fit to all rows, if every class has one.
    settings : list of dict
        What the fit to all rows chose: once, or for each class under the key "class".
    seconds : float
        The time of all this method's fits, summed over threads, without compiling.
    """

    name: str
    heading: tuple[str, str]
    training: Array
    held_out: Array
    missing: str
    answers: HeldOut | None
    model: AutoClassifier | None
    settings: list[dict[str, Any]]
    seconds: float

    @property
    def estimate(self) -> Estimate | None:
        """The counts of `answers`."""
        return None if self.answers is None else self.answers.estimate

    @property
    def title(self) -> str:
        """The method's name in a sentence."""
        return f"{self.heading[0]} ({self.heading[1]})"

    @property
    def settings_text(self) -> str:
        """The settings in a line, such as "C = 0.1, 3.2; tau = 0.5, 1". All zeros are left out."""
        names = [name for name in _SETTING_NAMES if any(s.get(name) for s in self.settings)]
        return "; ".join(
            f"{_SETTING_NAMES[name]} = {', '.join(_text(s[name]) for s in self.settings)}"
            for name in names
        )


@dataclass(frozen=True)
class Comparison:
    """Every method on the same folds.

    Attributes
    ----------
    classes : array of shape (n_classes,)
        The sorted labels.
    methods : list of MethodResult
        In the order of the table's columns.
    protocol : {"nested", "paper"}
        Whether selection and tuning were repeated inside each fold.
    n_samples, n_features : int
        The shape of the prepared rows.
    selected : list of list of str, or None
        The features chosen on all rows for each class; two classes share one list.
    n_folds : int
        The number of folds that were held out.
    how_estimated : str
        A sentence on what the held-out figures mean.
    """

    classes: Array
    methods: list[MethodResult]
    protocol: str
    n_samples: int
    n_features: int
    selected: list[list[str]] | None
    n_folds: int
    how_estimated: str

    @property
    def row_titles(self) -> list[str]:
        """The last two are the paper's Global 1 and Global 2. Two classes need only one row."""
        if len(self.classes) == 2:
            return [f"{self.classes[1]} against {self.classes[0]}"]
        each = [f"{label} against the rest" for label in self.classes]
        return [*each, "Only the true class says yes", "The true class scores highest"]

    @property
    def best(self) -> MethodResult:
        """The method with the highest held-out accuracy, which may be so by chance."""
        return max(self._complete, key=lambda method: method.held_out[-1])

    @property
    def answers(self) -> HeldOut:
        """The held-out scores of `best`. Its rows, classes and folds are those of every method."""
        assert self.best.answers is not None
        return self.best.answers

    @property
    def within_noise(self) -> list[MethodResult]:
        """The other methods that `best` does not clearly beat."""
        others = [method for method in self._complete if method is not self.best]
        # The best of several is chosen after the fact, so each pair must pass a stricter test.
        needed = -ndtri(_SIGNIFICANCE / (2 * max(1, len(others))))
        return [m for m in others if m.answers and _lead(self.answers, m.answers) < needed]

    @property
    def verdict(self) -> str:
        """A sentence that names the best method, or says that the differences are within noise."""
        best, close = self.best, self.within_noise
        score = f"{best.held_out[-1]:.1%}"
        if not close:
            return f"Best: {best.title}, at {score}, ahead of the others by more than noise."
        if len(close) == len(self._complete) - 1:
            return f"The differences are within noise; the highest is {best.title}, at {score}."
        rivals = " and ".join(", ".join(method.title for method in close).rsplit(", ", 1))
        return f"Best: {best.title}, at {score}, but within noise of {rivals}."

    @property
    def _complete(self) -> list[MethodResult]:
        return [method for method in self.methods if method.estimate is not None]


def table_column(scores: Array, codes: Array) -> Array:
    """Return the accuracy in each row of the table. A class whose scores hold NaN gives NaN."""
    if scores.shape[1] == 2:
        right = np.mean(scores.argmax(axis=1) == codes)
        return np.array([np.nan if np.isnan(scores).any() else right])
    agrees = (scores > 0) == (codes[:, None] == np.arange(scores.shape[1]))
    column = np.r_[
        agrees.mean(axis=0), agrees.all(axis=1).mean(), np.mean(scores.argmax(1) == codes)
    ]
    absent = np.isnan(scores).any(axis=0)
    return np.where(np.r_[absent, absent.any(), absent.any()], np.nan, column)


def _text(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value).replace("max_iter", "cut off")


def _lead(first: HeldOut, second: HeldOut) -> float:
    """McNemar's statistic, with a continuity correction and with each unit as one observation."""
    gains = (first.predicted == first.truth) * 1.0 - (second.predicted == second.truth)
    if first.units is not None:
        gains = np.bincount(first.units.numbers, gains)
    return float((gains.sum() - 1) / np.sqrt(max(1.0, gains @ gains)))
