"""A fitted model with one value for each row: a regressor, or a one-class SVM."""

from dataclasses import dataclass

from marginfold.models.checks import require
from marginfold.models.columns import Columns
from marginfold.models.deciders import Decider
from marginfold.models.fitting import Certificate, Search
from marginfold.runtime.arrays import Array, Matrix


@dataclass(frozen=True, eq=False)
class RegressorModel:
    """The columns that it takes, and a decider whose one value is in the target's units."""

    columns: Columns
    decider: Decider
    training: Certificate | None = None
    search: Search | None = None

    def __post_init__(self) -> None:
        require(self.decider.shape == (1, self.columns.count), "weights that match its columns")
        require(self.training is None or self.training.n_problems == 1, "one outcome")
        require(self.search is None or isinstance(self.search, Search), "a search's results")

    def values(self, X: Matrix, n_jobs: int | None = None) -> Array:
        """Return the value of each checked row."""
        return self.decider.values(X, n_jobs)[:, 0]
