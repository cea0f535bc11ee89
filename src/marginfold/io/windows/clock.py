"""Recognise a column of times or positions.

It must never become a channel: classes are often recorded one after another, so it gives the class
away. Values are shaped (windows, samples), in the order of the file.
"""

import re

import numpy as np

from marginfold.runtime.arrays import Array

# These can only mean time. The others may also name a measurement, so the values must be in order.
_SURE_NAME = re.compile(r"(time|timestamp|date|datetime|zeit|temps)\b", re.IGNORECASE)
_LIKELY_NAME = re.compile(
    r".*(time|stamp|sample|index|frame|step|tick|position|distance)|(t|s|ms|sec|seconds|km|mm)\b",
    re.IGNORECASE,
)
# With fewer steps than this in all, a measurement can be regular by chance.
_ENOUGH_STEPS = 12


def is_clock(name: str, values: Array) -> bool:
    """Whether a column is named like time and runs one way, or takes even steps in every window."""
    words = name.replace("_", " ")
    if _SURE_NAME.match(words) or (_LIKELY_NAME.match(words) and is_in_order(values)):
        return True
    # A few windows rule out nearly every signal, which saves sorting them all.
    return _has_even_steps(values[:_ENOUGH_STEPS]) and _has_even_steps(values)


def is_in_order(values: Array) -> bool:
    """Whether each window's values only rise or only fall."""
    steps = np.diff(values)
    return bool(np.all(~(steps < 0).any(axis=1) | ~(steps > 0).any(axis=1)))


def _has_even_steps(values: Array) -> bool:
    """Allow for jitter and a few dropped samples if the rows are in order, and otherwise not."""
    steps = np.diff(np.sort(values))
    if steps.size < _ENOUGH_STEPS or not np.all(steps > 0):
        return False
    misses = np.abs(steps / np.median(steps) - 1)
    return bool(np.mean(misses < 0.5) >= 0.9 if is_in_order(values) else np.all(misses < 0.1))
