"""Sensor windows from an .npz or .ts file, a folder, or a table with a row for each sample."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from marginfold.features.gaps import extents_of, padded
from marginfold.io.options import ReadOptions
from marginfold.io.parquet_folder import is_parquet_folder
from marginfold.io.targets import column_of, is_quantity, no_target, read_target
from marginfold.io.windows.amplitudes import wild_window_notes
from marginfold.io.windows.cutting import ENOUGH_RECORDINGS, Cut, asked_length, cut, default_length
from marginfold.io.windows.folder import read_folder
from marginfold.io.windows.found import FoundWindows, channel_positions
from marginfold.io.windows.long import read_long
from marginfold.io.windows.npz import read_npz
from marginfold.io.windows.timing import check_rate, rate_of
from marginfold.io.windows.ts import is_ts, read_ts
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import CLASSIFY, NOVELTY, REGRESS, Dataset
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import counted, listing

# Windows this many times longer than any in training are recordings that someone forgot to cut.
_FAR_LONGER = 4


def holds_windows(path: Path, options: ReadOptions) -> bool:
    """Whether the data are sensor windows. A folder of Parquet files is one large table."""
    if path.is_dir():
        return not is_parquet_folder(path)
    is_asked = options.window_column or options.rate
    return path.suffix.lower() == ".npz" or is_ts(path) or bool(is_asked)


def read_windows(path: Path, options: ReadOptions, layout: WindowsLayout | None = None) -> Dataset:
    """Read windows to train on or, given the `layout` of those that were, windows to predict."""
    options.refuse("sensor windows", "category", "text")
    of_file = read_npz if path.suffix.lower() == ".npz" else read_ts if is_ts(path) else read_long
    found = (read_folder if path.is_dir() else of_file)(path, options, layout)
    if layout is None:
        return training_windows(found, path, options)
    return _new_windows(found, path, options, layout)


def training_windows(found: FoundWindows, path: Path, options: ReadOptions) -> Dataset:
    """Cut any long recordings, and leave out the windows that cannot be learnt from."""
    if found.task == REGRESS:
        options = replace(options, task=options.task or REGRESS)
    rate, classes = rate_of(found.clock, options), _classes(found, path, options)
    length = _asked_length(found, options, rate)
    if length is None and options.window == options.window_column:  # And not "none".
        length = default_length(found, classes)
    if length is not None:
        found = _with_folds(cut(found, length, to_the_end=False), classes, options)
    found = _usable(_stacked(found), path)

    if found.labels is None:
        target = no_target(len(found.X))
    else:
        source, coded = f"The target of {path}", found.task == CLASSIFY
        target = read_target(column_of(found.labels), options, source, coded)
    if not (labelled := target.labelled).all():
        found = found.take(np.flatnonzero(labelled))
        found.notes.append(f"Left out {(~labelled).sum():,} window(s) with no label.")
    _, n_channels, n_times = found.X.shape
    layout = WindowsLayout(n_channels, n_times, found.channels, **found.roles)
    data = Dataset(
        found.X,
        target.y,
        found.groups,
        group_name=options.group_column,
        in_sequence=length is not None and found.groups is None,
        name=path.resolve().name,
        row_names=found.names,
        channels=found.channels,
        layout=replace(layout, rate=rate, clock=found.clock, is_cut=length is not None),
        notes=found.notes + target.notes,
        task=target.task,
        normal=target.normal,
    )
    data.notes.extend(wild_window_notes(data))
    return data


def _classes(found: FoundWindows, path: Path, options: ReadOptions) -> Array:
    """Number the classes, with -1 for no label. A quantity, or no labels at all, is one class."""
    if found.labels is None or np.all(found.labels.codes < 0):
        if options.task != NOVELTY or options.normal is not None:
            raise InputError(f"No window in {path} has a label.")
        return np.zeros(len(found.X), np.intp)
    is_number = is_quantity(column_of(found.labels), options, found.task == CLASSIFY)
    return np.minimum(found.labels.codes, 0) if is_number else found.labels.codes


def _asked_length(found: FoundWindows, options: ReadOptions, rate: float | None) -> int | None:
    if options.window_column is None or found.roles.get("window"):
        return None
    return asked_length(options.window_column, rate)


def _with_folds(pieces: Cut, classes: Array, options: ReadOptions) -> FoundWindows:
    """Name the windows by their place, and make groups of the recordings if there are enough."""
    found, used = pieces.found, np.unique(pieces.recordings)
    counts = np.unique(classes[used][classes[used] >= 0], return_counts=True)[1]
    note = (
        f"Cut {counted(len(used), 'recording')} into {counted(len(found.X), 'window')} of "
        f"{found.lengths[0]:,} samples; --window takes another length, or none."
    )
    if found.groups is None and not options.group and counts.min(initial=99) >= ENOUGH_RECORDINGS:
        found = replace(found, groups=pieces.recordings)
    elif found.groups is None:
        note += (
            " The estimate is for other parts of these recordings. For new recordings, give "
            f"{ENOUGH_RECORDINGS} or more of each class."
        )
    return replace(found, names=_placed_names(pieces), notes=[*found.notes, note])


def _placed_names(pieces: Cut) -> Array:
    pairs = zip(pieces.found.names, pieces.start, strict=True)
    return np.array([f"{name} at {start}" for name, start in pairs], object)


def _stacked(found: FoundWindows) -> FoundWindows:
    """Pad the shorter windows with NaN, and name any infinite value."""
    X = found.X if isinstance(found.X, np.ndarray) else padded(found.X)
    # Extremes show one without a working copy of the windows.
    if np.isinf([np.fmin.reduce(X, axis=None), np.fmax.reduce(X, axis=None)]).any():
        window, channel, sample = np.argwhere(np.isinf(X))[0]
        raise InputError(
            f"Window {listing([found.names[window]])} is infinite in {_channel(found, channel)} at "
            f"sample {sample + 1}; write NaN for a missing value."
        )
    return replace(found, X=X)


def _usable(found: FoundWindows, path: Path) -> FoundWindows:
    """Leave out the windows with more than short gaps, unless most have them."""
    lengths, are_empty = extents_of(found.X)
    if lengths.min() < lengths.max():
        shortest = f"{lengths.min():,} samples, in {listing([found.names[lengths.argmin()]])}"
        found.notes.append(f"The windows have from {shortest}, to {lengths.max():,}.")
    if not (are_broken := are_empty.any(axis=1)).any():
        return found
    window, channel = np.argwhere(are_empty)[0]
    which = (
        f"{counted(are_broken.sum(), 'window')} in which a channel is mostly empty, first "
        f"{_channel(found, channel)} of {listing([found.names[window]])}"
    )
    if are_broken.mean() > 0.5:
        raise InputError(
            f"{path} has {which}; fill the gaps, or leave the channel out with --drop."
        )
    found.notes.append(f"Left out {which}.")
    return found.take(np.flatnonzero(~are_broken))


def _channel(found: FoundWindows, position: int) -> str:
    return f"channel {repr(found.channels[position]) if found.channels else position}"


def _new_windows(
    found: FoundWindows, path: Path, options: ReadOptions, layout: WindowsLayout
) -> Dataset:
    check_rate(found.clock, options, layout, path)
    ids = {found.name_heading: found.names}
    length = _asked_length(found, options, layout.rate)
    if length is None and layout.is_cut and options.window == options.window_column:
        length = layout.n_times
    if length is not None:
        pieces = cut(found, length, to_the_end=True)
        ids = {found.name_heading: pieces.found.names, "start": pieces.start, "end": pieces.end}
        found = replace(pieces.found, names=_placed_names(pieces))
    found = _as_trained(_stacked(found), path, layout)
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
