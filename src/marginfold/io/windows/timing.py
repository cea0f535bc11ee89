"""What the samples' times say: the rate, and where rows are missing."""

from dataclasses import replace

import numpy as np
import pandas as pd

from marginfold.events.axis import SKIPPED
from marginfold.io.options import ReadOptions
from marginfold.io.windows.clock import seconds_in_unit
from marginfold.io.windows.found import FoundWindows
from marginfold.io.windows.series import Series
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.layout import Clock, WindowsLayout
from marginfold.tables.text import listing

# A clock is regular if over this share of its steps are within half of their window's median.
_REGULAR = 0.8
# Times that would need this many slots for each sample are not those of one even sampling.
_MOST_SLOTS = 10
# A rate needs this many ticks. From fewer, jitter and rounding decide it.
_ENOUGH_TICKS = 8
# One device's windows may differ this much in rate, and their mean this much from the model's.
_AMONG_WINDOWS, _FROM_MODEL = 1.15, 1.03


def timed(found: FoundWindows, name: str, times: Series, options: ReadOptions) -> FoundWindows:
    """Add the clock to windows, with NaN for the samples that it skips."""
    steps = np.abs(times.steps)
    medians = pd.Series(steps).groupby(times.windows).median().to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = steps / medians[times.windows]
    are_usual = np.abs(sizes - 1) < 0.5
    is_regular = are_usual.sum() > _REGULAR * np.isfinite(steps).sum()
    counted = steps[are_usual if is_regular else np.isfinite(steps)]
    clock = None
    if np.count_nonzero(counted) >= _ENOUGH_TICKS:
        step = float(counted.mean())
        unit = seconds_in_unit(name, times, step)
        clock = Clock(name, step, unit and _rounded(1 / (step * unit)))
        if unit and is_regular and options.rate is None:
            known = np.flatnonzero(found.lengths > _ENOUGH_TICKS)
            check_one_rate(1 / (unit * _own_steps(times, are_usual)[known]), found.names[known])
    skipped = _skipped(sizes, times) if is_regular else np.zeros(len(steps), np.intp)
    return replace(_with_gaps(found, times, skipped), clock=clock)


def _own_steps(times: Series, are_usual: Array) -> Array:
    usual = pd.Series(np.where(are_usual, np.abs(times.steps), np.nan))
    return usual.groupby(times.windows).mean().to_numpy()


def _skipped(sizes: Array, times: Series) -> Array:
    """Count the samples missing before each. A pause longer than its window's data has none."""
    lengths = np.bincount(times.windows)[times.windows]
    skipped = np.where((sizes >= SKIPPED) & (sizes <= lengths + 1), np.rint(sizes) - 1, 0)
    return (skipped * (skipped.sum() < _MOST_SLOTS * len(sizes))).astype(np.intp)


def _with_gaps(found: FoundWindows, times: Series, skipped: Array) -> FoundWindows:
    slots = np.arange(len(skipped)) + skipped.cumsum()
    ends, X, values = slots[times.starts[1:]], found.X, times.values
    if skipped.any():
        joined = np.full((len(X[0]), slots[-1] + 1), np.nan)
        joined[:, slots] = np.hstack(X)
        X = np.split(joined, ends, axis=1)
    if skipped.any() or not times.is_complete:
        known = ~np.isnan(values)
        values = np.interp(np.arange(slots[-1] + 1), slots[known], values[known])
    if times.origin is not None:
        values = times.origin + np.rint(values * 1e6).astype("timedelta64[us]")
    return replace(found, X=X, times=np.split(values, ends))


def _rounded(rate: float) -> float:
    """Times are stored to a few digits, so that 100 Hz would come out as 99.99998."""
    return float(f"{rate:.5g}")


def check_one_rate(rates: Array, names: Array) -> None:
    """Refuse windows that were sampled at different rates, whose features would not compare."""
    if np.isfinite(rates).any() and np.nanmax(rates) > _AMONG_WINDOWS * np.nanmin(rates):
        slow, fast = (
            f"{listing([names[at]])} has {rates[at]:.4g} Hz"
            for at in (np.nanargmin(rates), np.nanargmax(rates))
        )
        raise InputError(
            f"Windows must have one sample rate, but {slow} and {fast}; resample them, or give "
            "--rate to take them all at one."
        )


def rate_of(clock: Clock | None, options: ReadOptions) -> float | None:
    """Return the samples a second, as the user or else the source gives them."""
    return options.rate or (clock.rate if clock else None)


def check_rate(
    clock: Clock | None, options: ReadOptions, layout: WindowsLayout, source: object
) -> None:
    """Refuse new windows that were sampled faster or slower than the model's."""
    known, rate = layout.clock, rate_of(clock, options)
    if rate and layout.rate and _agree(rate, layout.rate):
        return
    if clock and known and clock.name == known.name and options.rate is None:
        if _agree(clock.step, known.step):
            return  # Whatever its unit seems to be, this clock runs as it did in training.
        if not (rate and layout.rate):
            raise InputError(
                f"{source} has another sample rate than the model: {clock.name!r} takes steps of "
                f"{clock.step:.4g}, and in training {known.step:.4g}; resample it."
            )
    if rate and layout.rate:
        raise InputError(
            f"{source} has a sample rate of {rate:g} Hz, but the model was trained at "
            f"{layout.rate:g} Hz; resample it or, if it does have the model's rate, give --rate "
            f"{layout.rate:g}."
        )


def _agree(first: float, second: float) -> bool:
    return max(first, second) <= _FROM_MODEL * min(first, second)
