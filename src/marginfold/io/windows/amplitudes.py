"""Notice windows whose channels swing, or sit, far from where those of training did."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.misfits import ENOUGH_ROWS, THROUGHOUT
from marginfold.tables.strays import find_ranges
from marginfold.tables.text import counted, listing

# A fault of a new kind may well be a few times stronger or weaker than any in training.
_FACTOR = 20


def measure(X: Array) -> Array:
    """Return the swing and the middle of each window's channels, shaped (windows, channels, 2)."""
    low, high = X.min(axis=2).astype(float), X.max(axis=2).astype(float)
    return np.stack([high - low, (high + low) / 2], axis=2)


def learn_amplitudes(data: Dataset) -> list[list[float]]:
    """Return each channel's least and greatest swing and middle, and note the wild windows."""
    found = measure(data.X).reshape(len(data.X), -1)
    ranges = find_ranges(found)
    swings, usual = found[:, ::2], ranges.high[::2]
    for c in np.flatnonzero((swings > _FACTOR * usual).any(axis=0)).tolist():
        data.notes.append(_odd_windows(data, c, swings[:, c] > _FACTOR * usual[c], "the others"))
    # Wild windows that recur may be a class.
    for j, (first, last) in zip(ranges.clustered, ranges.clusters, strict=True):
        ranges.low[j], ranges.high[j] = min(ranges.low[j], first), max(ranges.high[j], last)
    return np.column_stack([ranges.low, ranges.high]).reshape(-1, 4).tolist()


def check_amplitudes(data: Dataset, known: Sequence[Sequence[float]], path: Path) -> None:
    """Refuse many windows with a channel that is flat or in another unit, and note a few."""
    found = measure(data.X)
    for c, (least, most, lowest, highest) in enumerate(known):
        swing, middle = found[:, c].T
        reach = _FACTOR * max(most, highest - lowest)
        odd = (swing < least / _FACTOR) | (swing > most * _FACTOR)
        odd |= (middle < lowest - reach) | (middle > highest + reach)
        if most == 0 or not odd.any():
            continue
        if len(odd) >= ENOUGH_ROWS and odd.mean() >= THROUGHOUT:
            raise InputError(
                f"{path} cannot be predicted. Channel {_name(data, c)} swings by {swing.min():.4g} "
                f"to {swing.max():.4g} about {np.median(middle):.4g}, but in training by "
                f"{least:.4g} to {most:.4g} about {(lowest + highest) / 2:.4g}. Check the sensor "
                "and its units."
            )
        data.notes.append(_odd_windows(data, c, odd, "those of training"))


def _odd_windows(data: Dataset, channel: int, odd: Array, others: str) -> str:
    names = np.asarray(data.row_names)[odd]
    return (
        f"Channel {_name(data, channel)} is far from {others} in {counted(len(names), 'window')}: "
        f"{listing(names, 3)}."
    )


def _name(data: Dataset, channel: int) -> str:
    return repr(data.channels[channel]) if data.channels else str(channel)
