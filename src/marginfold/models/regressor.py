"""A fitted model with one value for each row: a regressor, or a one-class SVM."""

import math
from dataclasses import dataclass

from marginfold.models.checks import require, require_finite
from marginfold.models.columns import Columns
from marginfold.models.deciders import Decider
from marginfold.models.fitting import Certificate, Search
from marginfold.models.link import Link
from marginfold.runtime.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class RegressorModel:
    """The columns that it takes, and a decider whose one value is in the target's units.

    A `link` comes after the decider. `importances` are the columns' learnt weights, and `errors`
    the sizes of the errors on held-out rows, in rising order.
    """

    columns: Columns
    decider: Decider
    training: Certificate | None = None
    search: Search | None = None
    link: Link | None = None
    importances: Array | None = None
    errors: Array | None = None

    def __post_init__(self) -> None:
        require(self.decider.shape == (1, self.columns.count), "weights that match its columns")
        require(self.training is None or self.training.n_problems == 1, "one outcome")
        require(self.search is None or isinstance(self.search, Search), "a search's results")
        require(self.link is None or len(self.link.bias) == 1, "one bias")
        if self.importances is not None:
            require_finite("the importances", self.importances, (self.columns.count,))
        if self.errors is not None:
            require_finite("the held-out errors", self.errors, (max(1, len(self.errors)),))

    def values(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Return the value of each checked row."""
        values = self.decider.values(X, n_jobs)
        return (values if self.link is None else self.link(values))[:, 0]

    def half_width(self, coverage: float) -> float:
        """Return the error that a new row stays within, with at least this probability.

        It is infinite if too few rows were held out to promise so much.
        """
        assert self.errors is not None
        rank = math.ceil(coverage * (len(self.errors) + 1))
        return float(self.errors[rank - 1]) if rank <= len(self.errors) else math.inf
