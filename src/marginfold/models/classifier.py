"""A fitted classifier."""

from dataclasses import dataclass

import numpy as np

from marginfold.models.checks import require, require_finite
from marginfold.models.classes import Classes
from marginfold.models.columns import Columns
from marginfold.models.deciders import Decider
from marginfold.models.fitting import Certificate, Iterations, Search
from marginfold.models.link import Link
from marginfold.runtime.arrays import Array, Matrix

# Many classes have far more pairs, whose values are therefore held for a few rows at a time.
_VALUES_IN_BLOCK = 1 << 21


@dataclass(frozen=True, eq=False)
class ClassifierModel:
    """The columns that it takes, what it computes from them, and the classes that it tells.

    With a `link`, its scores are log-odds. `importances` are the columns' learnt weights.
    """

    columns: Columns
    decider: Decider
    classes: Classes
    training: Certificate | Iterations | None = None
    search: Search | None = None
    link: Link | None = None
    importances: Array | None = None

    def __post_init__(self) -> None:
        n_problems = self.classes.n_problems
        fits = self.decider.shape == (n_problems, self.columns.count)
        require(fits, "weights that match its classes and columns")
        if self.training is not None:
            require(self.training.n_problems == n_problems, "the outcome of each problem")
        require(self.search is None or isinstance(self.search, Search), "a search's results")
        if self.link is not None:
            require(len(self.link.bias) == self.classes.n_scores, "a bias for each score")
        if self.importances is not None:
            require_finite("the importances", self.importances, (self.columns.count,))

    def scores(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Score checked rows, with a column for each class, or one for the second of two."""
        if not self.classes.paired:
            values = self.decider.values(X, n_jobs)
            return values if self.link is None else self.link(values)
        step = _VALUES_IN_BLOCK // self.classes.n_problems + 64
        blocks = (X[start : start + step] for start in range(0, X.shape[0], step))
        return np.concatenate([self.classes.scores(self.decider.values(b, n_jobs)) for b in blocks])
