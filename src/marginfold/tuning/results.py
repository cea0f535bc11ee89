"""Sum up a search in GridSearchCV's format, and choose a candidate."""

from typing import Any

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.tuning.grid import Candidates, settings_of
from marginfold.tuning.search import NoCandidateError, ScoreTable

# Equal scores that were summed in different orders differ by less than this share of their size.
_ROUNDING = 1e-12


def cv_results(grid: Candidates, table: ScoreTable) -> dict[str, Any]:
    """Return GridSearchCV's `cv_results_`, without times: the candidates share their work.

    A fold on which the score is undefined, such as AUC on one class, is left out of the mean.
    """
    defined = ~np.isnan(table.scores).all(axis=0)
    if np.isnan(table.scores[:, defined]).any(axis=1).all() or not defined.any():
        raise NoCandidateError(
            "The score is undefined on these folds. Use another scoring, or folds that each "
            "hold out rows of every class."
        )
    scores = table.scores[:, defined]
    means = np.where(table.failed.any(axis=1), np.nan, scores.mean(axis=1))
    results: dict[str, Any] = {f"param_{name}": values for name, values in grid.items()}
    results["params"] = settings_of(grid)
    if not table.pooled:
        for number, column in enumerate(table.scores.T):
            results[f"split{number}_test_score"] = column.copy()
    results["mean_test_score"] = means
    results["std_test_score"] = scores.std(axis=1)
    results["rank_test_score"] = ranks(means)
    for name, values in table.details.items():
        results[name] = np.nansum(values, axis=1) / np.maximum(1, (values == values).sum(axis=1))
    return results


def ranks(scores: Array) -> Array:
    """Rank from 1. Scores that differ only by rounding tie, and NaN comes last."""
    known = np.sort(scores[~np.isnan(scores)])
    raised = np.where(np.isnan(scores), -np.inf, scores * (1 + _ROUNDING * np.sign(scores)))
    return (1 + len(known) - known.searchsorted(raised, side="right")).astype(np.int32)


def standings(means: Array, tie_breaks: Array, eligible: Array | None = None) -> Array:
    """Rank the `eligible` candidates by their mean scores, and the best by their tie-breaks."""
    places = ranks(means if eligible is None else np.where(eligible, means, np.nan))
    best = places == 1
    places[best] = ranks(tie_breaks[best].mean(axis=1))
    return places


def before_first_drop(curves: Array) -> Array:
    """Mark the scores of each row that come before its first fall."""
    falls = curves[:, 1:] < curves[:, :-1] - _ROUNDING * np.abs(curves[:, :-1])
    return np.pad(~np.logical_or.accumulate(falls, axis=1), ((0, 0), (1, 0)), constant_values=True)
