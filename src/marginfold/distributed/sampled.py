"""What needs whole held-out rows, and so takes them from the first pass's sample."""

import numpy as np

from marginfold.distributed.first_pass import FirstPass
from marginfold.runtime.arrays import Array
from marginfold.tuning.metrics import Scorer
from marginfold.tuning.search import ScoreTable
from marginfold.tuning.targets import Targets


def sample_targets(summary: FirstPass) -> Targets:
    """Return the targets of the sample, whose weights make it stand for all rows."""
    targets, (_, labels, weights, _) = summary.targets, summary.sample
    is_fitted = targets.sample_weights()[labels] > 0.0
    return targets._replace(
        labels=targets.labels[labels],
        codes=targets.codes[labels],
        sample_weight=weights * is_fitted,
    )


def held_values(summary: FirstPass, fold: int, planes: Array) -> tuple[Array, Array]:
    """Return a fold's sampled rows, and their values under the planes of one or more models."""
    is_held = (summary.sample.folds == fold) & (sample_targets(summary).sample_weights() > 0.0)
    rows = summary.sample.X[is_held] - summary.geometry.centre
    return is_held.nonzero()[0], (planes[..., :-1] @ rows.T + planes[..., -1:]).swapaxes(-1, -2)


class SampleScorer:
    """Scores the probabilities of planes on each fold's part of the sample."""

    def __init__(self, summary: FirstPass, scorer: Scorer) -> None:
        self.summary, self.scorer = summary, scorer

    def table(self, planes: Array) -> ScoreTable:
        """Score planes shaped (n_folds, n_candidates, n_problems, size). An empty fold is NaN."""
        scores = np.full(planes.shape[1::-1], np.nan)
        for fold, own in enumerate(planes):
            rows, values = held_values(self.summary, fold, own)
            if len(rows):
                scores[:, fold] = self.scorer.score(values, rows, {}, None)
        return ScoreTable(scores, np.zeros(scores.shape), np.zeros(scores.shape, bool), {}, False)
