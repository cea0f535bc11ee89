"""Cut long recordings into windows that do not overlap."""

import re
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from marginfold.events.axis import Axis
from marginfold.io.options import ReadOptions
from marginfold.io.windows.found import FoundWindows
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.text import counted

# A class needs this many recordings for whole ones to be held out, in testing and in tuning.
ENOUGH_RECORDINGS = 3
# Up to this many examples of a class teach less than the many windows that this length holds.
_FEW_RECORDINGS, _LONG = 9, 10_000
# The default length leaves a class enough windows for five folds with gaps. A longer window than
# this adds little to a spectrum, and a shorter one has none to speak of.
_WINDOWS_IN_CLASS, _SHORTEST, _LONGEST = 40, 16, 1024
# A step of this many usual ones is a pause, which no window may span.
_PAUSE = 10
_LENGTH = re.compile(r"\d*\.?\d+ ?(ms|s|min|samples)?")


class Cut(NamedTuple):
    """Windows, the recording that each is from, and its first and last place there."""

    found: FoundWindows
    recordings: Array
    start: Array
    end: Array

    @property
    def names(self) -> Array:
        """How a person finds each window."""
        pairs = zip(self.found.names, self.start, strict=True)
        return np.array([f"{name} at {start}" for name, start in pairs], object)


def is_length(text: str | None) -> bool:
    """Whether `--window` is a number of samples or a duration."""
    return bool(text and _LENGTH.fullmatch(text))


def asked_length(found: FoundWindows, options: ReadOptions, rate: float | None) -> int | None:
    """Return the samples in a `--window` such as 256 or 0.5s, unless it named a column."""
    if (text := options.window_column) is None or found.roles.get("window"):
        return None
    length = round(Axis(rate=rate).read_length(text, "window"))
    if length < 2:
        raise InputError(f"--window {text} is {counted(length, 'sample')}; it needs at least two.")
    return length


def default_length(found: FoundWindows, classes: Array) -> int | None:
    """Return the length to cut at, or None if these are windows already. -1 is no class."""
    lengths, classes = found.lengths[classes >= 0], classes[classes >= 0]
    counts, totals = np.bincount(classes), np.bincount(classes, lengths)
    count, total, usual = map(np.median, (counts[counts > 0], totals[counts > 0], lengths))
    are_few = count < ENOUGH_RECORDINGS or (count <= _FEW_RECORDINGS and usual >= _LONG)
    if not found.must_cut and (not are_few or total < _SHORTEST * _WINDOWS_IN_CLASS / 4):
        return None
    wanted = np.clip(min(total / _WINDOWS_IN_CLASS, usual / 2), _SHORTEST, _LONGEST)
    return int(2 ** np.floor(np.log2(wanted)))


def cut(found: FoundWindows, length: int, *, to_the_end: bool) -> Cut:
    """Cut every recording. `to_the_end` covers what is left over with one more window."""
    times = found.times or [np.arange(n) for n in found.lengths]
    spans = [
        (k, slice(start, min(start + length, last)))
        for k, (samples, own) in enumerate(zip(found.X, times, strict=True))
        for first, last in _stretches(samples, own)
        for start in _starts(first, last, length, to_the_end)
    ]
    if not spans:
        raise InputError(
            f"A window has {length:,} samples, but no recording or run of one class is that long; "
            "give a shorter --window."
        )
    recordings = np.array([k for k, _ in spans])
    start, end = (_spelled(np.array([times[k][span][at] for k, span in spans])) for at in (0, -1))
    windows = replace(found, X=found.names, times=None).take(recordings)
    windows = replace(windows, X=[found.X[k][:, span] for k, span in spans])
    return Cut(windows, recordings, start, end)


def _stretches(samples: Array, times: Array) -> list[tuple[int, int]]:
    """Return the ends of the parts between pauses, without any padding."""
    length = len(times) - int(np.argmax(~np.isnan(samples[:, ::-1]).all(axis=0)))
    steps = np.abs(np.diff(times[:length])).astype(float)
    usual = np.median(steps[steps > 0]) if steps.any() else np.inf
    cuts = (np.flatnonzero(steps > _PAUSE * usual) + 1).tolist()
    return list(zip([0, *cuts], [*cuts, length], strict=True))


def _starts(first: int, last: int, length: int, to_the_end: bool) -> list[int]:
    starts = list(range(first, last - length + 1, length))
    is_left = to_the_end and (last - first) % length
    return [*starts, max(first, last - length)] if is_left else starts


def _spelled(places: Array) -> Array:
    if places.dtype.kind == "M":
        return np.datetime_as_string(places)
    return np.array([f"{place:.15g}" for place in places])
