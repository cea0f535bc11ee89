"""From the windows or recordings that a reader found to windows like a model's."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from marginfold.features.gaps import extents_of
from marginfold.io.options import ReadOptions
from marginfold.io.windows.cutting import asked_length, cut
from marginfold.io.windows.found import FoundWindows, channel_positions
from marginfold.io.windows.timing import check_rate
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import listing

# Windows this many times longer than any in training are recordings that someone forgot to cut.
_FAR_LONGER = 4


def new_windows(
    found: FoundWindows, path: Path, options: ReadOptions, layout: WindowsLayout
) -> Dataset:
    check_rate(found.clock, options, layout, path)
    ids = {found.name_heading: found.names}
    length = asked_length(found, options, layout.rate)
    if length is None and layout.is_cut and options.may_cut:
        length = layout.n_times
    if length is not None:
        pieces = cut(found, length, to_the_end=True)
        ids = {found.name_heading: pieces.found.names, "start": pieces.start, "end": pieces.end}
        found = replace(pieces.found, names=pieces.names)
    found = _as_trained(found.stacked(), path, layout)
    if (usual := int(np.median(extents_of(found.X).lengths))) > _FAR_LONGER * layout.n_times:
        raise InputError(
            f"The windows in {path} have about {usual:,} samples, but the model's had at most "
            f"{layout.n_times:,}; to cut them, give --window {layout.n_times}."
        )
    labels, y = found.labels, None
    if labels is not None:
        y = np.array([*labels.categories.tolist(), None], object)[labels.codes]
    return Dataset(
        found.X,
        y,
        name=path.resolve().name,
        row_names=found.names,
        ids=ids,
        channels=found.channels,
        layout=layout,
        notes=found.notes,
    )


def _as_trained(found: FoundWindows, path: Path, layout: WindowsLayout) -> FoundWindows:
    """Return the model's channels, in its order."""
    wanted, X = None if layout.channels is None else list(layout.channels), found.X
    if wanted is not None and found.channels is not None and found.channels != wanted:
        X = X[:, channel_positions(wanted, found.channels, path)]
    if X.shape[1] != layout.n_channels:
        named = f" ({listing(found.channels)})" if found.channels else ""
        raise InputError(
            f"{path} has {X.shape[1]} channel(s){named}, but the model needs {layout.n_channels}."
        )
    if (wanted is None) != (found.channels is None) and layout.n_channels > 1:
        found.notes.append("Matched the channels by position, since only one side names them.")
    return replace(found, X=X, channels=wanted)
