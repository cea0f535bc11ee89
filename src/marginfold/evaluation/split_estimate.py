"""Count a classifier's answers on rows that stay in their blocks."""

from functools import partial
from typing import Any

import numpy as np

from marginfold.distributed.blocks import Blocks
from marginfold.evaluation.estimate import Estimate
from marginfold.runtime.arrays import Array
from marginfold.tuning.held_out import winners
from marginfold.tuning.structure import Units


def estimate_on(blocks: Blocks, classifier: Any, classes: Array) -> Estimate:
    """Count a classifier's answers on labelled blocks, whose labels are a categorical."""
    add: Any = partial(sum, start=Estimate.empty(classes))
    return add(blocks.reduce(_count, (classifier, classes), add))


def _count(block: Any, _: int, shared: tuple[Any, Array]) -> Estimate:
    classifier, classes = shared
    if not len(block.y):
        return Estimate.empty(classes)
    scores, truth = classifier.decision_function(block.X), block.y.codes
    places = block.y.categories.get_indexer(classifier.classes_)
    probabilities = np.zeros((len(truth), len(classes)))
    probabilities[:, places] = classifier.model_.probabilities(scores)
    units = None if block.groups is None else Units(block.groups)
    estimate = Estimate.of(classes, truth, places[winners(scores)], units)
    return estimate.with_chances(truth, probabilities)
