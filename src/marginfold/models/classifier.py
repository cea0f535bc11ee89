"""A fitted classifier."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from marginfold.models.checks import require, require_finite
from marginfold.models.classes import Classes
from marginfold.models.columns import Columns
from marginfold.models.deciders import Decider
from marginfold.models.fitting import Certificate, Iterations, Search
from marginfold.models.link import Link
from marginfold.models.threshold import Tradeoff
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.tuning.calibration import probabilities

# Many classes have far more pairs, whose values are therefore held for a few rows at a time.
_VALUES_IN_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class ClassifierModel:
    """The columns that it takes, what it computes from them, and the classes that it tells.

    With a `link`, its scores are log-odds, less the `cut` at which the second of two classes is
    the answer. `importances` are the columns' learnt weights.
    """

    columns: Columns
    decider: Decider
    classes: Classes
    training: Certificate | Iterations | None = None
    search: Search | None = None
    link: Link | None = None
    importances: Array | None = None
    tradeoff: Tradeoff | None = None
    cut: float = 0.0

    def __post_init__(self) -> None:
        n_problems = self.classes.n_problems
        fits = self.decider.shape == (n_problems, self.columns.count)
        require(fits, "weights that match its classes and columns")
        if self.training is not None:
            require(self.training.n_problems == n_problems, "the outcome of each problem")
        require(self.search is None or isinstance(self.search, Search), "a search's results")
        if self.link is not None:
            require(len(self.link.bias) == self.classes.n_scores, "a bias for each score")
        require(math.isfinite(self.cut) and not (self.cut and n_problems > 1), "a usable threshold")
        if self.importances is not None:
            require_finite("the importances", self.importances, (self.columns.count,))

    def scores(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Score checked rows, with a column for each class, or one for the second of two."""
        if not self.classes.paired:
            values = self.decider.values(X, n_jobs)
        else:
            step = _VALUES_IN_BLOCK // self.classes.n_problems + 64
            blocks = (X[start : start + step] for start in range(0, X.shape[0], step))
            rule = self.classes.scores if self.link is None else self.classes.coupled
            values = np.concatenate([rule(self.decider.values(b, n_jobs)) for b in blocks])
        return values if self.link is None else self.link(values) - self.cut

    def probabilities(self, scores: Array) -> Array:
        """Return a column for each class, from the scores of a model with a link."""
        return probabilities(scores.reshape(len(scores), self.classes.n_scores) + self.cut)

    @property
    def threshold(self) -> float | None:
        """The probability above which the rarer of two classes is the answer."""
        if self.tradeoff is None:
            return None
        return float(expit(self.cut if self.tradeoff.rare else -self.cut))

    def aimed(self, precision: float | None, recall: float | None) -> "ClassifierModel":
        """Return the model with the threshold that gave one of these on held-out rows, if any."""
        if precision is None and recall is None:
            return self
        if (known := self.tradeoff) is None:
            raise InputError("No row of the rarer class was held out, so no threshold can be set.")
        cut = known.cut_for_recall(recall) if recall else known.cut_for_precision(precision or 0)
        return replace(self, cut=cut if known.rare else -cut)
