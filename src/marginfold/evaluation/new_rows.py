"""Count a model's answers on a labelled file, block by block, for `--test` and `predict`."""

from typing import Any

import numpy as np
import pandas as pd

from marginfold.evaluation.alarms import Alarms
from marginfold.evaluation.errors import Errors
from marginfold.evaluation.estimate import Estimate
from marginfold.runtime.arrays import Array
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import look_up
from marginfold.tuning.neighbours import find_reach
from marginfold.tuning.structure import Structure, Units


def estimate_of_block(
    block: Dataset, classes: Array, predicted: Array, probabilities: Array | None
) -> Estimate:
    """Compare positions in `classes` with the labels, as the file spells them, of rows with one."""
    rows, truth, units = _labelled(block, classes)
    estimate = Estimate.of(classes, truth, predicted[rows], units)
    return estimate.with_chances(truth, None if probabilities is None else probabilities[rows])


def alarms_of_block(block: Dataset, normal: Any, scores: Array) -> Alarms:
    """Count the scores above 0, among the rows labelled `normal` and those with another label."""
    rows, truth, units = _labelled(block, ["normal" if normal is None else normal])
    return Alarms.of(truth == 0, scores[rows], units)


def errors_of_block(block: Dataset, truth: Array, answers: Array) -> Errors:
    """Compare what `answers_of` gave with the true values that are not NaN."""
    rows = np.flatnonzero(~np.isnan(truth))
    units = _units(block, np.zeros(len(truth), int), rows, truth)
    return Errors.of(truth[rows], answers[rows], units)


def _labelled(block: Dataset, classes: Any) -> tuple[Array, Array, Units | None]:
    """Return the rows that have a label, its position in `classes` or -1, and their units."""
    if block.y is None:
        return np.zeros(0, int), np.zeros(0, int), None
    codes, labels = pd.factorize(block.y)
    rows = np.flatnonzero(codes >= 0)
    truth = look_up(map(str, labels), [str(label) for label in classes])[codes[rows]]
    return rows, truth, _units(block, codes, rows)


def _units(block: Dataset, codes: Array, rows: Array, target: Array | None = None) -> Units | None:
    if block.groups is not None:
        return Units(pd.util.hash_array(np.asarray(block.groups))[rows])
    if reach := find_reach(block.X, codes, rows, target):
        return Structure(len(rows), places=np.arange(len(rows)), reach=reach).units()
    return None
