"""NumPy archives with the arrays `X` and `y`, and optionally `groups`, `channels` and a rate."""

import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.series import Series
from marginfold.io.windows.timing import check_one_rate, timed
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import NOVELTY
from marginfold.tables.layout import Clock, WindowsLayout
from marginfold.tables.text import Column, listing, look_up, match_names

_TABLE_OPTIONS = ("order", "keep", "sheet", "header", "encoding", "decimal", "dates")
_RATES = ("rate", "fs", "sr", "hz", "sfreq", "sample_rate", "sampling_rate", "sampling_frequency")
_TIMES = ("t", "time", "times")
# With this many unnamed channels and fewer samples, the last two axes are probably swapped.
_SUSPICIOUS_CHANNELS = 20


def read_npz(path: Path, options: ReadOptions, layout: WindowsLayout | None) -> FoundWindows:
    """Read an archive. `--target` and `--group` name arrays, and `--drop` names channels."""
    options.refuse("an .npz file", *_TABLE_OPTIONS, "missing")
    training = layout is None
    target = options.target or (layout.target_array if layout else None) or "y"
    wanted = {"X": "X", "y": target, "channels": "channels"}
    wanted |= {name: name for name in (*_RATES, *_TIMES)}
    needed = {"X", "y"} if training and (options.task != NOVELTY or options.target) else {"X"}
    if training and options.group == options.group_column:
        wanted["groups"] = options.group or "groups"
        needed |= {"groups"} if options.group else set()
    arrays = _load(path, wanted, needed)

    notes: list[str] = []
    channels = _texts(arrays["channels"]).ravel().tolist() if "channels" in arrays else None
    X, channels = _as_windows(arrays["X"], channels, path, layout, notes)
    if options.drop:
        X, channels = _without(X, channels, list(options.drop), path)
    labels, groups = (
        as_labels(_per_window(arrays[key], wanted[key], len(X), path)) if key in arrays else None
        for key in ("y", "groups")
    )
    if groups is not None and groups.codes.min() < 0:
        raise InputError(f"Window {groups.codes.argmin() + 1} of {path} has no group.")
    codes = None if groups is None else groups.codes.astype(np.intp)
    names = np.arange(1, len(X) + 1)
    found = FoundWindows(
        X, channels, names, "window", labels, codes, {"target_array": target}, notes
    )
    return _with_rate(found, arrays, path, options)


def _with_rate(
    found: FoundWindows, arrays: dict[str, Array], path: Path, options: ReadOptions
) -> FoundWindows:
    """Take a rate, or else times: once for all windows, or for each. Others are something else."""
    n_windows, _, n_times = found.X.shape
    numbers = {name: values for name, values in arrays.items() if values.dtype.kind in "iuf"}
    for name in filter(numbers.__contains__, _RATES):
        rates = numbers[name].ravel().astype(float)
        if len(rates) in (1, n_windows) and options.rate is None:
            if not np.all((rates > 0) & (rates < np.inf)):
                raise InputError(f"{name!r} in {path} must be samples a second; or give --rate.")
            check_one_rate(rates, found.names)
            rate = float(np.median(rates))
            return replace(found, clock=Clock(name, 1 / rate, rate))
    for name in filter(numbers.__contains__, _TIMES):
        times = np.atleast_2d(numbers[name]).astype(float)
        if times.shape in ((1, n_times), (n_windows, n_times)):
            # An array has no missing rows, so the first window's times say all.
            first = times[0][np.isfinite(times[0])]
            series = Series(first, np.zeros(len(first), np.intp))
            if len(first) and series.is_in_order:
                sample = replace(found, X=[first[None]], names=found.names[:1])
                return replace(found, clock=timed(sample, name, series, options).clock)
    return found


def _load(path: Path, wanted: dict[str, str], needed: set[str]) -> dict[str, Array]:
    """Return the wanted arrays that are there, whatever the case of their names."""
    arrays = {}
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            for key, j in zip(
                wanted, match_names(list(wanted.values()), archive.files), strict=True
            ):
                if j >= 0 and key in (*_RATES, *_TIMES):
                    with suppress(InputError):  # It may hold anything.
                        arrays[key] = _array(archive, archive.files[j], path)
                elif j >= 0:
                    arrays[key] = _array(archive, archive.files[j], path)
                elif key in needed:
                    raise InputError(
                        f"{path} has no array {wanted[key]!r}, only {listing(archive.files)}; "
                        "write it with numpy.savez(file, X=windows, y=labels)."
                    )
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is damaged, cut short or no .npz file ({error}).") from None
    return arrays


def _array(archive: Any, name: str, path: Path) -> Array:
    try:
        return np.asarray(archive[name])
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise InputError(f"The array {name!r} in {path} is damaged ({error}).") from None
        raise InputError(
            f"The array {name!r} in {path} holds Python objects, which could run code; save text "
            "with numpy.array(values, dtype=str), and pad shorter windows with NaN."
        ) from None


def _as_windows(
    X: Array,
    channels: list[str] | None,
    path: Path,
    layout: WindowsLayout | None,
    notes: list[str],
) -> tuple[Array, list[str] | None]:
    if X.dtype.kind not in "biufc" or X.ndim not in (2, 3) or X.size == 0:
        raise InputError(
            f"X in {path} must be numbers shaped (windows, channels, samples), not {X.dtype} "
            f"shaped {X.shape}."
        )
    if X.ndim == 2:
        X = X[:, None]
        notes.append("X has two axes, so each row was read as a window of one channel.")
    _, n_channels, n_times = X.shape
    if channels is not None:
        swapped = n_channels != len(channels) == n_times
    elif layout is not None:
        swapped = n_channels != layout.n_channels == n_times
    else:
        swapped = n_channels >= _SUSPICIOUS_CHANNELS and n_channels > n_times
    if swapped:
        raise InputError(
            f"X in {path} is shaped {X.shape}, which looks like (windows, samples, channels); save "
            "X.transpose(0, 2, 1) or, if it is right, add an array 'channels' of their names."
        )
    if channels is not None and not len(channels) == len(set(channels)) == n_channels:
        raise InputError(f"'channels' in {path} must be {n_channels} different names.")
    if X.dtype.kind == "c":
        X = np.stack([X.real, X.imag], axis=2).reshape(len(X), -1, n_times)
        channels = channels and [f"{c} {part}" for c in channels for part in ("real", "imaginary")]
        notes.append("Split each complex channel in two; --channels complex pairs them again.")
    return X, channels


def _without(
    X: Array, channels: list[str] | None, dropped: list[str], path: Path
) -> tuple[Array, list[str]]:
    if channels is None:
        raise InputError(f"--drop needs an array 'channels' of names in {path}.")
    positions = look_up(dropped, channels)
    kept = [j for j in range(len(channels)) if j not in positions]
    if positions.min() < 0 or not kept:
        raise InputError(f"--drop must name some, and not all, of {listing(channels, 20)}.")
    return X[:, kept], [channels[j] for j in kept]


def _per_window(values: Array, name: str, n_windows: int, path: Path) -> Column:
    if values.shape not in ((n_windows,), (n_windows, 1), (1, n_windows)):
        raise InputError(
            f"{name!r} in {path} must hold one value for each of the {n_windows:,} windows, but "
            f"is shaped {values.shape}."
        )
    values = values.ravel()
    return Column.of_series(
        name,
        pd.Series(
            values if values.dtype.kind in "iuf" and values.dtype.isnative else _texts(values)
        ),
    )


def _texts(values: Array) -> Array:
    return (
        np.char.decode(values, errors="replace") if values.dtype.kind == "S" else values.astype(str)
    )
