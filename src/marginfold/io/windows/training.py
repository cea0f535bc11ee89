"""From the windows or recordings that a reader found to a data set to train on."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from marginfold.features.gaps import extents_of
from marginfold.io.options import ReadOptions
from marginfold.io.targets import column_of, is_quantity, no_target, read_target
from marginfold.io.windows.amplitudes import wild_window_notes
from marginfold.io.windows.cutting import ENOUGH_RECORDINGS, Cut, asked_length, cut, default_length
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.timing import rate_of
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import CLASSIFY, NOVELTY, REGRESS, Dataset
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import counted, listing


def training_windows(found: FoundWindows, path: Path, options: ReadOptions) -> Dataset:
    """Cut any long recordings, and leave out the windows that cannot be learnt from."""
    if found.task == REGRESS:
        options = replace(options, task=options.task or REGRESS)
    rate, classes = rate_of(found.clock, options), _classes(found, path, options)
    length = asked_length(found, options, rate)
    if length is None and options.may_cut:
        length = default_length(found, classes)
    if length is not None:
        found = _with_folds(cut(found, length, to_the_end=False), classes, options)
    found = _usable(found.stacked(), path)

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
    return replace(found, names=pieces.names, notes=[*found.notes, note])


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
        f"{found.channel(channel)} of {listing([found.names[window]])}"
    )
    if are_broken.mean() > 0.5:
        raise InputError(
            f"{path} has {which}; fill the gaps, or leave the channel out with --drop."
        )
    found.notes.append(f"Left out {which}.")
    return found.take(np.flatnonzero(~are_broken))
