"""Score candidates on held-out rows that stay in their blocks.

A block sends only the weight of its rows by true class and outcome. Each cell of that table then
acts as one weighted row for the ordinary scorers. For scores of predicted classes this is exact.
For scores of decision values, such as AUC, the outcome is one of `_N_BINS` narrow bins.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.estimators.first_pass import FirstPass
from marginfold.estimators.labels import Targets
from marginfold.estimators.scorers import Refits, make_scorer
from marginfold.rows.build import dense_rows
from marginfold.runtime.arrays import Array
from marginfold.svm.out_of_core.records import Block
from marginfold.tuning.folds import Truth
from marginfold.tuning.held_out import Need, predicted_codes, reduce_outcomes
from marginfold.tuning.metrics import Scorer

_N_BINS = 2048
_VALUES_IN_CHUNK = 1 << 18
_ROWS_FOR_BINS = 2000


class _Models(NamedTuple):
    """`planes` is shaped (n_folds, n_candidates, n_problems, n_features + 1)."""

    planes: Array
    centre: Array
    n_classes: int
    binned: bool


def need_of(scoring: Any, classes: Array) -> Need:
    """Return what a scorer must know of each row, or say why it cannot work from totals."""
    scorer = _scorer(scoring, classes, np.arange(len(classes)), np.ones(len(classes)))
    from_totals = getattr(scorer, "refits", None) is None and getattr(scorer, "weighted", True)
    if not from_totals or (scorer.need is Need.VALUES and len(classes) > 2):
        raise ValueError(
            f"The scoring {scoring} needs every held-out row in memory. On Dask data, use a name, "
            "or make_scorer of a metric that takes sample_weight and reads predicted classes or, "
            "with two classes, decision values."
        )
    return scorer.need


def held_out_scores(summary: FirstPass, planes: Array, scoring: Any, need: Need) -> Array:
    """Return scores shaped (n_candidates, n_folds), from one pass. An empty fold scores NaN."""
    classes, centre, binned = summary.targets.classes, summary.geometry.centre, need is Need.VALUES
    if binned:
        rows = summary.sample.X[:: len(summary.sample.X) // _ROWS_FOR_BINS + 1] - centre
        values = planes[..., :-1] @ rows.T + planes[..., -1:]
        low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=-1)
        spread = np.where(high > low, high - low, 1.0)
        planes = planes / spread[..., None]
        planes[..., -1] -= middle / spread
    tables = summary.blocks.total(_tables, _Models(planes, centre, len(classes), binned))
    scores = np.full(planes.shape[:2], np.nan)
    for at in np.ndindex(scores.shape):
        codes, outcomes = tables[at].nonzero()
        if len(codes):
            scorer = _scorer(scoring, classes, codes, tables[at][codes, outcomes])
            if binned:
                outcomes = (middle[at] + spread[at] * _value_of(outcomes))[:, None]
            outcomes = reduce_outcomes(outcomes[None], codes, scorer.need)
            scores[at] = scorer.score(outcomes, np.arange(len(codes)), np.zeros(1, int), None)[0]
    return scores.T


def _scorer(scoring: Any, classes: Array, codes: Array, weights: Array) -> Scorer:
    targets = Targets(classes[codes], classes, codes, weights, None, False)
    return make_scorer(scoring, targets, Truth(codes, len(classes), weights), Refits(None, {}, id))


def _tables(block: Block, _: int, models: _Models) -> Array:
    """Return weights shaped (n_folds, n_candidates, n_classes, n_outcomes)."""
    n_folds, n_candidates, n_problems, size = models.planes.shape
    n_outcomes = _N_BINS if models.binned else models.n_classes
    tables = np.zeros((n_folds, n_candidates, models.n_classes, n_outcomes))
    step = max(n_outcomes, _VALUES_IN_CHUNK // max(n_candidates * n_problems, size))
    firsts = np.arange(n_candidates) * tables[0, 0].size
    for fold, planes in enumerate(models.planes.reshape(n_folds, -1, size)):
        held_out, cells = (block.folds == fold).nonzero()[0], tables[fold].reshape(-1)
        for start in range(0, len(held_out), step):
            rows = held_out[start : start + step]
            values = (dense_rows(block.X, rows) - models.centre) @ planes[:, :-1].T + planes[:, -1]
            values = values.reshape(len(rows), n_candidates, n_problems)
            outcomes = _bin_of(values[..., 0]) if models.binned else predicted_codes(values)
            places = firsts + n_outcomes * block.codes[rows, None] + outcomes
            cells += np.bincount(
                places.ravel(), block.weights[rows].repeat(n_candidates), len(cells)
            )
    return tables


def _bin_of(values: Array) -> Array:
    """The bins are narrowest near 0, and the outermost reach to infinity."""
    squashed = values / (1.0 + np.abs(values))
    return np.minimum((squashed + 1.0) * (_N_BINS // 2), _N_BINS - 1).astype(np.intp)


def _value_of(bins: Array) -> Array:
    squashed = (bins + 0.5) / (_N_BINS // 2) - 1.0
    return squashed / (1.0 - np.abs(squashed))
