"""Sensor windows from an .npz file, a folder for each class, or a table with a row per sample."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from marginfold.io.options import ReadOptions
from marginfold.io.parquet_folder import is_parquet_folder
from marginfold.io.targets import column_of, no_target, read_target
from marginfold.io.windows.amplitudes import wild_window_notes
from marginfold.io.windows.folder import read_folder
from marginfold.io.windows.found import FoundWindows, channel_positions
from marginfold.io.windows.long import read_long
from marginfold.io.windows.npz import read_npz
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import NOVELTY, Dataset
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import listing


def holds_windows(path: Path, options: ReadOptions) -> bool:
    """Whether the data are sensor windows. A folder of Parquet files is one large table."""
    if path.is_dir():
        return not is_parquet_folder(path)
    return path.suffix.lower() == ".npz" or bool(options.window)


def read_windows(path: Path, options: ReadOptions, layout: WindowsLayout | None = None) -> Dataset:
    """Read windows to train on or, given the `layout` of those that were, windows to predict."""
    options.refuse("sensor windows", "category", "text")
    reader = (
        read_folder if path.is_dir() else read_npz if path.suffix.lower() == ".npz" else read_long
    )
    found = reader(path, options, layout)
    if layout is None:
        return replace(_for_training(found, path, options), group_name=options.group_column)
    return _for_prediction(found, path, layout)


def _for_training(found: FoundWindows, path: Path, options: ReadOptions) -> Dataset:
    if found.labels is not None and np.any(found.labels.codes >= 0):
        target = read_target(column_of(found.labels), options, f"The target of {path}")
    elif options.task == NOVELTY and options.normal is None:
        target = no_target(len(found.X))
    else:
        raise InputError(f"No window in {path} has a label.")
    if not (labelled := target.labelled).all():
        found = replace(
            found,
            X=found.X[labelled],
            names=found.names[labelled],
            groups=None if found.groups is None else found.groups[labelled],
            notes=[*found.notes, f"Left out {(~labelled).sum():,} window(s) with no label."],
        )
    _check_complete(found, path)
    _, n_channels, n_times = found.X.shape
    data = Dataset(
        found.X,
        target.y,
        found.groups,
        name=path.resolve().name,
        row_names=found.names,
        channels=found.channels,
        notes=found.notes + target.notes,
        task=target.task,
        normal=target.normal,
    )
    layout = WindowsLayout(n_channels, n_times, found.channels, **found.roles)
    data.notes.extend(wild_window_notes(data))
    return replace(data, layout=layout)


def _for_prediction(found: FoundWindows, path: Path, layout: WindowsLayout) -> Dataset:
    n_channels, n_times = layout.n_channels, layout.n_times
    wanted = None if layout.channels is None else list(layout.channels)
    if wanted is not None and found.channels is not None and found.channels != wanted:
        positions = channel_positions(wanted, found.channels, path)
        found = replace(found, X=found.X[:, positions], channels=wanted)
    if found.X.shape[1] != n_channels:
        named = f" ({listing(found.channels)})" if found.channels else ""
        raise InputError(
            f"{path} has {found.X.shape[1]} channel(s){named}, but the model needs {n_channels}."
        )
    if found.X.shape[2] != n_times:
        raise InputError(
            f"The windows in {path} have {found.X.shape[2]:,} samples, but the model needs "
            f"{n_times:,}."
        )
    _check_complete(found, path, empty_channels=True)
    if (wanted is None) != (found.channels is None) and n_channels > 1:
        found.notes.append("Matched the channels by position, since only one side names them.")
    labels = found.labels
    y = (
        None
        if labels is None
        else np.array([*labels.categories.tolist(), None], object)[labels.codes]
    )
    return Dataset(
        found.X,
        y,
        name=path.resolve().name,
        row_names=found.names,
        ids={found.name_heading: found.names},
        channels=wanted,
        layout=layout,
        notes=found.notes,
    )


def _check_complete(found: FoundWindows, path: Path, empty_channels: bool = False) -> None:
    """Name the first gap. Extremes show one without a working copy of the windows."""
    if np.isfinite(found.X.min()) and np.isfinite(found.X.max()):
        return
    broken = ~np.isfinite(found.X.min(axis=2)) | ~np.isfinite(found.X.max(axis=2))
    if empty_channels:  # The model gives such a window no answer.
        broken &= ~np.isnan(np.fmax.reduce(found.X, axis=2))
        if not broken.any():
            return
    window, channel = np.argwhere(broken)[0]
    sample = np.isfinite(found.X[window, channel]).argmin()
    name = repr(found.channels[channel]) if found.channels else channel
    raise InputError(
        f"{broken.any(axis=1).sum():,} window(s) in {path} have missing or infinite values, first "
        f"{listing([found.names[window]])} in channel {name} at sample {sample + 1}; fill the gaps "
        "or remove those windows."
    )
