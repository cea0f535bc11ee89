"""The one search: score a grid, widen it while its edge is best, choose, and refit."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

from marginfold.models.fitting import Search
from marginfold.runtime.arrays import Array
from marginfold.tuning.grid import Candidates, Grid
from marginfold.tuning.results import cv_results, standings
from marginfold.tuning.search import ScoreTable


class Trials(Protocol):
    """Fits candidates to rows in memory or in blocks, always with the same folds."""

    n_splits: int

    def score(self, candidates: Candidates) -> ScoreTable:
        """Score each candidate on the held-out rows of each fold."""

    def refit(self, params: dict[str, Any]) -> Any:
        """Fit a candidate that has been scored to all rows."""


def tune(grid: Grid, trials: Trials, eligible: Callable[[Array], Array] | None = None) -> Any:
    """Return the best candidate's model, a classifier or a regressor, with the search's results.

    `eligible` marks, from the mean scores, the candidates that may be chosen.
    """
    table = trials.score(grid.candidates)
    while True:
        results = cv_results(grid.candidates, table)
        means = results["mean_test_score"]
        places = standings(means, table.tie_breaks, None if eligible is None else eligible(means))
        if (more := grid.beyond((places == 1) | grid.near_best(means))) is None:
            break
        grid, order = grid.joined(more)
        table = table.joined(trials.score(more), order)
    search = Search(results, int(places.argmin()), trials.n_splits)
    return replace(trials.refit(search.best_params), search=search)
