"""Recognise a column of times or positions.

It must never become a channel: classes are often recorded one after another, so it gives the class
away. `position_columns` has other rules for a long recording, whose rows are never shuffled and in
which no measurement runs one way throughout, as "depth_mm" may in a window.
"""

import re

import numpy as np

from marginfold.events.axis import TIME, UNITS, are_even, unit_of
from marginfold.io.windows.series import Series

# These can only mean time. The others may also name a measurement, so the values must be in order.
_SURE_NAME = re.compile(r"(time|timestamp|date|datetime|zeit|temps)\b", re.IGNORECASE)
_LIKELY_NAME = re.compile(
    r".*(time|stamp|elapsed|epoch|sample|index|frame|step|tick|position|distance|odometer|chainage)"
    r"|(t|s|ms|sec|seconds|km|mm)\b",
    re.IGNORECASE,
)
# With fewer steps than this in all, a measurement can be regular by chance.
_ENOUGH_STEPS = 12


def is_clock(name: str, series: Series) -> bool:
    """Whether a column is named like time and runs one way, or takes even steps in every window."""
    words = name.replace("_", " ")
    if _SURE_NAME.match(words) or (_LIKELY_NAME.match(words) and series.is_in_order):
        return True
    # A few windows rule out nearly every signal, which saves sorting them all.
    few = series.take(slice(np.searchsorted(series.windows, _ENOUGH_STEPS)))
    return _has_even_steps(few) and _has_even_steps(series)


def seconds_in_unit(name: str, series: Series, step: float) -> float | None:
    """Return the unit of a clock in seconds, or None if it is not known to keep time."""
    if series.in_seconds:
        return 1.0
    unit = unit_of(name, np.nanmax(series.values))
    quantity, seconds, _ = UNITS[unit]
    # Whole steps under a bare "time" are as often samples or milliseconds.
    is_vague = unit == "s" and step >= 1 and not re.search(r"(?i)(\b|_)s(ec|econd)?s?\b", name)
    return seconds if quantity == TIME and not is_vague else None


def _has_even_steps(series: Series) -> bool:
    """Allow for jitter and a few dropped samples if the rows are in order, and otherwise not."""
    ordered = series if series.is_in_order else series.take(series.order())
    steps = np.abs(np.delete(ordered.steps, ordered.starts))
    if steps.size < _ENOUGH_STEPS or not np.all(steps > 0):
        return False
    return are_even(steps, 0.5) if ordered is series else are_even(steps, 0.1, share=1.0)
