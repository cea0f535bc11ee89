"""Notice training windows whose channels swing far more than the others do."""

import numpy as np

from marginfold.models.channels import FACTOR
from marginfold.tables.dataset import Dataset
from marginfold.tables.strays import find_ranges
from marginfold.tables.text import counted, listing


def wild_window_notes(data: Dataset) -> list[str]:
    """Name such windows, for each channel that has any."""
    low, high = (extreme.reduce(data.X, axis=2).astype(float) for extreme in (np.fmin, np.fmax))
    swings, notes = high - low, []
    are_wild = swings > FACTOR * find_ranges(swings).high
    for c in np.flatnonzero(are_wild.any(axis=0)).tolist():
        names = np.asarray(data.row_names)[are_wild[:, c]]
        notes.append(
            f"Channel {repr(data.channels[c]) if data.channels else c} is far from the others in "
            f"{counted(len(names), 'window')}: {listing(names, 3)}."
        )
    return notes
