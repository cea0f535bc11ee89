"""Score candidates on held-out rows that stay in their blocks.

A block sends only the weight of its rows by true class and outcome. Each cell of that table then
acts as one weighted row for the ordinary scorers. For scores of predicted classes this is exact.
For scores of decision values, such as AUC, the outcome is one of `_N_BINS` narrow bins.
"""

from typing import NamedTuple

import numpy as np

from marginfold.distributed.first_pass import FirstPass
from marginfold.rows.build import dense_rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.svm.out_of_core.records import Block
from marginfold.tuning.folds import Truth
from marginfold.tuning.held_out import Need, predicted_codes, reduce_outcomes
from marginfold.tuning.metrics import Scorer, tie_breaks
from marginfold.tuning.scorers import Validation, make_scorer, scores_totals
from marginfold.tuning.search import ScoreTable
from marginfold.tuning.targets import Targets, encode_targets

_N_BINS = 2048
_VALUES_IN_CHUNK = 1 << 18
_ROWS_FOR_BINS = 2000


class _Models(NamedTuple):
    """`planes` is shaped (n_folds, n_candidates, n_problems, n_features + 1)."""

    planes: Array
    centre: Array
    n_labels: int
    n_outcomes: int
    binned: bool
    weighted: bool


class BlockScorer:
    """Scores planes on the held-out rows of each fold, in one pass."""

    def __init__(self, summary: FirstPass, validation: Validation) -> None:
        self.summary, self.scoring, self.weighted = summary, validation.scoring, validation.weighted
        labels = summary.targets.labels
        # Unlike a fit, a score also counts the rows of a class whose weight is 0.
        self.scored = encode_targets(labels, len(labels), summary.totals if self.weighted else None)
        classes = self.scored.classes
        scorer = self._scorer(np.arange(len(classes)), np.ones(len(classes)))
        self.binned = scorer.need is Need.VALUES
        if not scores_totals(scorer) or (self.binned and len(classes) > 2):
            raise InputError(
                f"The scoring {self.scoring} needs every held-out row in memory. On Dask data, use "
                "a name, or make_scorer of a metric that takes sample_weight and reads predicted "
                "classes or, with two classes, decision values."
            )

    def table(self, planes: Array) -> ScoreTable:
        """Score planes that are arranged as in `_Models`. An empty fold scores NaN."""
        summary, fitted = self.summary, self.summary.targets.classes
        if self.binned:
            planes, outcomes = self._standardised(planes)
        else:
            codes = self.scored.classes.searchsorted(fitted)
            outcomes = np.broadcast_to(codes, (*planes.shape[:2], len(codes)))
        sizes = len(self.scored.labels), outcomes.shape[2]
        models = _Models(planes, summary.geometry.centre, *sizes, self.binned, self.weighted)
        tables = summary.blocks.total(_tables, models)
        scores, ties = np.full(planes.shape[:2], np.nan), np.zeros(planes.shape[:2])
        for at in np.ndindex(scores.shape):
            if tables[at].any():
                scores[at], ties[at] = self._score(tables[at], outcomes[at])
        return ScoreTable(scores.T, ties.T, np.zeros(scores.T.shape, bool), {}, pooled=False)

    def _standardised(self, planes: Array) -> tuple[Array, Array]:
        """Return planes whose values suit the bins, and the decision value of each bin."""
        sample = self.summary.sample.X
        rows = sample[:: len(sample) // _ROWS_FOR_BINS + 1] - self.summary.geometry.centre
        values = planes[..., :-1] @ rows.T + planes[..., -1:]
        low, middle, high = np.quantile(values, [0.1, 0.5, 0.9], axis=-1)
        spread = np.where(high > low, high - low, 1.0)
        planes = planes / spread[..., None]
        planes[..., -1] -= middle / spread
        return planes, (middle + spread * _value_of(np.arange(_N_BINS)))[..., None]

    def _score(self, table: Array, outcomes: Array) -> tuple[float, float]:
        """Return one candidate's score and tie-break, from its weights by label and outcome."""
        labels, cells = table.nonzero()
        codes, weights, rows = (
            self.scored.codes[labels],
            table[labels, cells],
            np.arange(len(cells)),
        )
        scorer, truth = (
            self._scorer(codes, weights),
            Truth(codes, len(self.scored.classes), weights),
        )
        found = reduce_outcomes(outcomes[None, cells], codes, scorer.need)
        return scorer.score(found, rows, {}, None)[0], tie_breaks(scorer, found, truth, rows)[0]

    def _scorer(self, codes: Array, weights: Array) -> Scorer:
        classes = self.scored.classes
        targets = Targets(classes[codes], classes, codes, weights, None, False)
        return make_scorer(self.scoring, targets, None)


def _tables(block: Block, _: int, models: _Models) -> Array:
    """Return weights shaped (n_folds, n_candidates, n_labels, n_outcomes)."""
    n_folds, n_candidates, n_problems, size = models.planes.shape
    n_outcomes = models.n_outcomes
    weights = block.weights if models.weighted else np.ones(len(block.weights))
    tables = np.zeros((n_folds, n_candidates, models.n_labels, n_outcomes))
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
            cells += np.bincount(places.ravel(), weights[rows].repeat(n_candidates), len(cells))
    return tables


def _bin_of(values: Array) -> Array:
    """The bins are narrowest near 0, and the outermost reach to infinity."""
    squashed = values / (1.0 + np.abs(values))
    return np.minimum((squashed + 1.0) * (_N_BINS // 2), _N_BINS - 1).astype(np.intp)


def _value_of(bins: Array) -> Array:
    squashed = (bins + 0.5) / (_N_BINS // 2) - 1.0
    return squashed / (1.0 - np.abs(squashed))
