"""The .ts files of aeon and sktime.

Lines that start with @ describe the data. After @data each line is a window: channels between
colons, samples between commas, and last any label. With @timeStamps a sample is (time,value).
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from marginfold.io.labels import as_labels
from marginfold.io.options import ReadOptions
from marginfold.io.targets import column_of
from marginfold.io.text import encoding_of, open_text, reading
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.series import Series
from marginfold.io.windows.timing import timed
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import CLASSIFY, REGRESS
from marginfold.tables.layout import WindowsLayout
from marginfold.tables.text import counted, shorten

_TABLE_OPTIONS = ("target", "group", "order", "drop", "keep", "sheet", "header", "decimal", "dates")
# A time of day has colons too, but inside brackets.
_BETWEEN_STAMPED = re.compile(r":(?![^()]*\))")
_STAMPED = re.compile(r"\s*\(([^()]*),([^(),]*)\)\s*(?:,|$)")


def is_ts(path: Path) -> bool:
    """Whether a file is named as one, also if it is compressed."""
    return bool(re.search(r"\.ts(\.gz|\.bz2|\.zst)?$", path.name, re.IGNORECASE))


def read_ts(path: Path, options: ReadOptions, _: WindowsLayout | None) -> FoundWindows:
    """Read the windows, which are numbered from 1 and have unnamed channels."""
    options.refuse("a .ts file", *_TABLE_OPTIONS, "missing")
    with reading(path), open_text(path, encoding_of(path, options.encoding)) as file:
        numbered = ((f"Line {n} of {path}", line.strip()) for n, line in enumerate(file, 1))
        lines = ((where, line) for where, line in numbered if line and line[0] not in "#%")
        flags = _true_flags(lines, path)
        task = REGRESS if "targetlabel" in flags else CLASSIFY if "classlabel" in flags else None
        cases = list(_cases(lines, "timestamps" in flags, labelled=task is not None))
    if not cases:
        raise InputError(f"{path} has no windows after @data.")
    X, stamps, labels = map(list, zip(*cases, strict=True))
    found = FoundWindows(X, None, np.arange(1, len(X) + 1), "window", task=task)
    if task is not None:
        found = replace(found, labels=as_labels(column_of(labels)))
    if "timestamps" not in flags:
        return found
    times, windows = np.concatenate(stamps), np.repeat(np.arange(len(X)), found.lengths)
    series = Series.of_dates(times, windows) if times.dtype.kind == "M" else Series(times, windows)
    return timed(found, "the time stamps", series, options)


def _true_flags(lines: Iterator[tuple[str, str]], path: Path) -> set[str]:
    """Read up to @data. The sizes that the head states are not needed, and are often wrong."""
    flags: set[str] = set()
    for _, line in lines:
        key, *values = line.lower().split()
        if key == "@data":
            return flags
        if values[:1] == ["true"]:
            flags.add(key.removeprefix("@"))
    raise InputError(f"{path} has no line @data, so it is not a .ts file of aeon or sktime.")


def _cases(
    lines: Iterator[tuple[str, str]], stamped: bool, labelled: bool
) -> Iterator[tuple[Array, Array | None, str | None]]:
    """Yield each window's samples, times and label."""
    n_channels = None
    for where, line in lines:
        parts = _BETWEEN_STAMPED.split(line) if stamped else line.split(":")
        # Without a label, aeon still ends the line with a colon.
        label = parts.pop().strip() if labelled or not parts[-1] else None
        n_channels = len(parts) if n_channels is None else n_channels
        if len(parts) != n_channels or not parts:
            raise InputError(
                f"{where} has {counted(len(parts), 'channel')}{' before its label' * labelled}, "
                f"but needs {n_channels or 'one or more'}; the file may be cut short."
            )
        try:
            samples, times = _stamped(parts) if stamped else (_plain(parts), None)
        except ValueError as error:
            raise InputError(f"{where} cannot be read: {shorten(str(error), 100)}.") from None
        if samples.size == 0:
            raise InputError(f"{where} has no samples.")
        yield samples, times, label


def _numbers(text: str) -> Array:
    return np.array(text.replace("?", "nan").split(",") if text.strip() else [], float)


def _plain(parts: list[str]) -> Array:
    channels = [_numbers(part) for part in parts]
    samples = np.full((len(channels), max(map(len, channels))), np.nan)
    for row, values in zip(samples, channels, strict=True):
        row[: len(values)] = values
    return samples


def _stamped(parts: list[str]) -> tuple[Array, Array]:
    """Each channel has its own times, and a gap where only others have a sample."""
    if rest := next(filter(None, (_STAMPED.sub("", part).strip() for part in parts)), None):
        raise ValueError(f"{rest!r} is not of the form (time,value)")
    pairs = [(c, *pair) for c, part in enumerate(parts) for pair in _STAMPED.findall(part)]
    channels, stamps, values = zip(*pairs, strict=True) if pairs else ((), (), ())
    try:
        times = np.array(stamps, float)
    except ValueError:
        times = pd.to_datetime(stamps, format="mixed", utc=True).to_numpy("datetime64[us]")
    distinct, columns = np.unique(times, return_inverse=True)
    if len(set(zip(channels, columns.tolist(), strict=True))) < len(pairs):
        raise ValueError("a channel has two samples at one time")
    samples = np.full((len(parts), len(distinct)), np.nan)
    samples[channels, columns] = _numbers(",".join(values))
    return samples, distinct
