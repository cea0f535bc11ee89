"""The accuracy on new data from one held-out split, whose rows stay in their blocks."""

from functools import cached_property
from typing import Any

import numpy as np

from marginfold.estimators.chain import winners
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.interval import effective_size, wilson
from marginfold.rows.blocks import Blocks
from marginfold.runtime.arrays import Array

# Groups are pooled by their hash. Pools are as independent of each other as groups are.
_POOLS = 4093


class SplitEstimate(Estimate):
    """An estimate known by its counts alone. `pools` holds right rows and all rows by group."""

    pools: Array | None

    def __init__(self, classes: Array, confusion: Array, pools: Array | None) -> None:
        super().__init__(classes, np.zeros(0), np.zeros((0, len(classes))))
        vars(self).update(confusion=confusion, pools=pools)

    @property
    def recalls(self) -> Array:
        """The share of each class that was recognised, or NaN if none of it was held out."""
        return self.confusion.diagonal() / np.where(self.counts > 0, self.counts, np.nan)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that were held out."""
        return float(np.nanmean(self.recalls))

    @cached_property
    def interval(self) -> tuple[float, float]:
        """A 95% interval for the accuracy."""
        n_rows = self.confusion.sum() if self.pools is None else effective_size(*self.pools)
        return wilson(self.accuracy, float(n_rows))


def estimate_on(blocks: Blocks, classifier: Any, classes: Array, grouped: bool) -> SplitEstimate:
    """Count a classifier's answers on labelled blocks, whose labels are a categorical."""
    counts = blocks.total(_count, classifier)
    confusion, pools = np.split(counts, [len(classes) ** 2])
    confusion = confusion.reshape(len(classes), -1)
    return SplitEstimate(classes, confusion, pools.reshape(2, -1) if grouped else None)


def _count(block: Any, _: int, classifier: Any) -> Array:
    n_classes, truth = len(block.y.categories), block.y.codes.astype(np.intp)
    answers = winners(classifier.decision_function(block.X)) if len(truth) else truth
    answers = block.y.categories.get_indexer(classifier.classes_)[answers] if len(truth) else truth
    pools = 0 * truth if block.groups is None else (block.groups % _POOLS).astype(np.intp)
    return np.concatenate(
        [
            np.bincount(truth * n_classes + answers, minlength=n_classes**2),
            np.bincount(pools[answers == truth], minlength=_POOLS),
            np.bincount(pools, minlength=_POOLS),
        ]
    )
