"""Check the values of parameters."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError


def check_number(
    name: str, value: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[)"
) -> float:
    """Return a number that lies in an interval, whose brackets are `ends`."""
    if type(value) is float or (isinstance(value, Real) and not isinstance(value, bool)):
        number = float(value)
        above = number >= low if ends[0] == "[" else number > low
        below = number <= high if ends[1] == "]" else number < high
        if above and below and number != -math.inf:
            return number
    raise InputError(
        f"{name} must be a number in {ends[0]}{low:g}, {high:g}{ends[1]}, not {value!r}."
    )


def check_numbers(
    name: str, values: Any, low: float = -math.inf, high: float = math.inf, ends: str = "[)"
) -> Array:
    """Return the distinct values of a grid in rising order, each checked as by `check_number`."""
    if isinstance(values, str) or not np.iterable(values) or len(values := list(values)) == 0:
        raise InputError(f"{name} must be a list of one or more numbers, not {values!r}.")
    each = f"Each of {name}"
    return np.array(sorted({check_number(each, value, low, high, ends) for value in values}))


def check_count(name: str, value: Any, low: int = 1) -> int:
    """Return a whole number that is at least `low`."""
    whole = type(value) is int or (isinstance(value, Integral) and not isinstance(value, bool))
    if not whole or value < low:
        raise InputError(f"{name} must be a whole number of at least {low}, not {value!r}.")
    return int(value)


def check_choice(name: str, value: Any, choices: Collection[str]) -> str:
    """Return a string that is one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")
    return value


def check_flag(name: str, value: Any) -> bool:
    """Return True or False."""
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def check_n_jobs(n_jobs: Any) -> int | None:
    """Return None, or a whole number other than 0."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    return None if n_jobs is None else int(n_jobs)
