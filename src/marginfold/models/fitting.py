"""How a model came about: the certificate of an SVM, a run of the Ho–Kashyap rule, a search."""

from dataclasses import dataclass
from typing import Any

from marginfold.models.checks import require, require_array, require_count
from marginfold.runtime.arrays import Array

_OUTCOMES = frozenset(("separated", "not separable", "converged", "max_iter"))


@dataclass(frozen=True, eq=False)
class Certificate:
    """The relative duality gap of each problem, and the work on the hardest."""

    gaps: Array
    n_iter: int
    n_passes: int

    def __post_init__(self) -> None:
        require_array("the gaps", self.gaps, (None,))
        require_count("n_iter", self.n_iter)
        require_count("n_passes", self.n_passes)

    @property
    def n_problems(self) -> int:
        """The number of binary problems."""
        return len(self.gaps)


@dataclass(frozen=True, eq=False)
class Iterations:
    """How the Ho–Kashyap rule ended on each problem, and the most iterations that any took."""

    outcomes: list[str]
    n_iter: int

    def __post_init__(self) -> None:
        require(_OUTCOMES.issuperset(self.outcomes), "a known outcome for each problem")
        require_count("n_iter", self.n_iter)

    @property
    def n_problems(self) -> int:
        """The number of binary problems."""
        return len(self.outcomes)

    @property
    def separable(self) -> bool | None:
        """True if every problem was separated, False if one cannot be, None if that is open."""
        if "not separable" in self.outcomes:
            return False
        return True if set(self.outcomes) == {"separated"} else None


@dataclass(frozen=True, eq=False)
class Search:
    """The candidates' scores in GridSearchCV's format, and the place of the chosen one."""

    results: dict[str, Any]
    best_index: int
    n_splits: int

    def __post_init__(self) -> None:
        count = len(self.results["params"])
        require_array("the mean scores", self.results["mean_test_score"], (count,))
        require(all(len(c) == count for c in self.results.values()), "results of one length")
        require_count("best_index", self.best_index)
        require(self.best_index < count, "its choice to be among the candidates")
        require_count("n_splits", self.n_splits, 1)

    @property
    def best_params(self) -> dict[str, Any]:
        """The chosen candidate."""
        return dict(self.results["params"][self.best_index])

    @property
    def best_score(self) -> float:
        """Its mean score on the held-out rows."""
        return float(self.results["mean_test_score"][self.best_index])
