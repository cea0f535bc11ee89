"""Count a model's answers on rows that stay in their blocks."""

from functools import reduce
from operator import add
from typing import Any

import numpy as np

from marginfold.distributed.blocks import Blocks
from marginfold.evaluation.errors import Errors, answers_on
from marginfold.evaluation.estimate import Estimate
from marginfold.runtime.arrays import Array
from marginfold.tuning.held_out import winners
from marginfold.tuning.structure import Units

# So many errors place an interval's coverage to within a quarter of a point.
_ERRORS_KEPT = 20_000


def estimate_on(blocks: Blocks, classifier: Any, classes: Array) -> Estimate:
    """Count a classifier's answers on labelled blocks, whose labels are a categorical."""
    return _total(blocks.reduce(_count, (classifier, classes), _total))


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


def errors_on(blocks: Blocks, regressor: Any, mean: float) -> Errors:
    """Sum the errors of a regressor with intervals, and those of the training `mean`."""
    return _total(blocks.reduce(_errors, (regressor, mean), _total))


def _errors(block: Any, _: int, shared: tuple[Any, float]) -> Errors:
    answers = answers_on(*shared, block.X) if len(block.y) else np.zeros((0, 4))
    return Errors.of(block.y, answers, None if block.groups is None else Units(block.groups))


def error_sizes_on(blocks: Blocks, regressor: Any) -> Array:
    """Return the sizes of a regressor's errors on a random sample of the rows, in rising order."""
    return np.sort(_first_drawn(blocks.reduce(_draw, regressor, _first_drawn))[:, 1])


def _draw(block: Any, number: int, regressor: Any) -> Array:
    """Give each row's error a random lot. The lowest lots of all blocks are an even sample."""
    sizes = np.abs(regressor.predict(block.X) - block.y) if len(block.y) else np.zeros(0)
    return _first_drawn(
        [np.column_stack([np.random.default_rng(number).random(len(sizes)), sizes])]
    )


def _first_drawn(parts: list[Array]) -> Array:
    drawn = np.vstack(parts)
    return drawn[drawn[:, 0].argsort()[:_ERRORS_KEPT]]


def _total(parts: list[Any]) -> Any:
    return reduce(add, parts)
