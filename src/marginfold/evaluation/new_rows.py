"""Count a model's answers on a labelled file, block by block, for `--test` and `predict`."""

import numpy as np
import pandas as pd

from marginfold.evaluation.estimate import Estimate
from marginfold.runtime.arrays import Array
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import look_up
from marginfold.tuning.neighbours import find_reach
from marginfold.tuning.structure import Structure, Units


def estimate_of_block(block: Dataset, classes: Array, predicted: Array) -> Estimate:
    """Compare positions in `classes` with the labels, as the file spells them, of rows with one."""
    if block.y is None:
        return Estimate.empty(classes)
    codes, labels = pd.factorize(block.y)
    rows = np.flatnonzero(codes >= 0)
    truth = look_up(map(str, labels), [str(label) for label in classes])[codes[rows]]
    units = None
    if block.groups is not None:
        units = Units(pd.util.hash_array(np.asarray(block.groups))[rows])
    elif reach := find_reach(block.X, codes, rows):
        units = Structure(len(rows), places=np.arange(len(rows)), reach=reach).units()
    return Estimate.of(classes, truth, predicted[rows], units)
