"""Dates as people write them, and the features that a date gives."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.runtime.arrays import Array
from marginfold.tables.text import Column, matches

DATE_PARTS = ("day", "weekend", "season, cos", "season, sin", "hour, cos", "hour, sin")

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"(?:,?[ T]+\d\d?:\d\d.*)?"
_YEAR_FIRST = rf"\d{{4}}[-/.]\d\d?[-/.]\d\d?{_TIME}"
_YEAR_LAST = rf"(?:\d\d?[-/]\d\d?[-/](?:\d\d){{1,2}}|\d\d?\.\d\d?\.\d{{4}}|\d\d\.\d\d\.\d\d){_TIME}"
_NAMED = rf"(?i:(?:[a-z]+,? )?(?:\d\d?\.?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ](?:\d\d){{1,2}}){_TIME}"
_CLOCK = r"(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?(?i: ?[ap]m)?"
# Spreadsheets count days from here. Counts in this range are the years 1927 to 2119.
_SERIAL, _SERIAL_START = r"[1-7]\d{4}(?:\.\d+)?", np.datetime64("1899-12-30", "us")
_ABOVE_12 = r"(?:1[3-9]|[23]\d)"


def are_dates(text: Any) -> Array:
    """Return which of these trimmed Arrow strings have the form of a date."""
    return matches(text, f"{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED}")


def are_times_of_day(texts: Any) -> bool:
    """Whether all of these are such as 9:30, which `as_dates` puts on one day."""
    return bool(matches(pa.array(texts, pa.string()), _CLOCK).all())


def date_order(text: Any) -> str | None:
    """Return "day-first" or "month-first", whichever more of these cells prove, or None."""
    text = text.filter(matches(text, _YEAR_LAST))
    lead = int(_prove(text, "day-first").sum()) - int(_prove(text, "month-first").sum())
    return None if lead == 0 else "day-first" if lead > 0 else "month-first"


def as_dates(column: Column) -> Array:
    """Return microsecond times, in UTC where a zone is given, or name a cell that is no date."""
    if pa.types.is_timestamp(column.cells.type) or pa.types.is_date(column.cells.type):
        return np.asarray(pc.cast(column.cells, pa.timestamp("us"), safe=False))
    text = column.present()
    text = pc.replace_substring_regex(text, f"^({_CLOCK})$", r"1970-01-01 \1")
    dates = np.full(len(text), "NaT", "datetime64[us]")
    year_last, serial = matches(text, _YEAR_LAST), matches(text, _SERIAL)
    others = are_dates(text) & ~year_last
    dates[others] = _parse(text.filter(others), day_first=False)
    if year_last.any():
        dates[year_last] = _parse(text.filter(year_last), _is_day_first(column, text, year_last))
    days = np.asarray(pc.cast(text.filter(serial), pa.float64()))
    dates[serial] = _SERIAL_START + np.round(days * 86_400).astype("timedelta64[s]")
    if (bad := np.isnat(dates) & np.asarray(pc.is_valid(text))).any():
        raise column.refuse(int(bad.argmax()), "is not a date", "missing", "drop")
    return dates


def day_numbers(dates: Array) -> Array:
    """Return the days since 1970, with NaN for a missing date."""
    return (dates - np.datetime64("1970-01-01")) / np.timedelta64(1, "D")


def calendar_features(days: Array) -> Array:
    """Return a column for each of `DATE_PARTS` after the first."""
    weekend = np.where(np.isnan(days), np.nan, (days + 3) % 7 >= 5)
    season, hour = 2 * np.pi * days / 365.2425, 2 * np.pi * (days % 1)
    cycles = [wave(angle) for angle in (season, hour) for wave in (np.cos, np.sin)]
    return np.column_stack([weekend, *np.round(cycles, 9)])


def _prove(text: Any, order: str) -> Array:
    return matches(text, rf"{_ABOVE_12}\D.*" if order == "day-first" else rf"\d+\D{_ABOVE_12}\D.*")


def _is_day_first(column: Column, text: Any, year_last: Array) -> bool:
    dotted = matches(text, r"\d+\..*")[year_last].all()
    order = date_order(text) or ("day-first" if dotted else column.spelling.dates)
    if order is None:
        orders = "dates day-first", "dates month-first"
        raise column.refuse(int(year_last.argmax()), "can be read in two ways", *orders)
    against = year_last & _prove(text, "month-first" if order == "day-first" else "day-first")
    if against.any():
        raise column.refuse(int(against.argmax()), f"is not {order} like the other dates")
    return order == "day-first"


def _parse(text: Any, day_first: bool) -> Array:
    """Parse in the format of the first cell, and then the few that differ one by one."""
    cells = np.asarray(text, object)
    dates = np.full(len(cells), "NaT", "datetime64[us]")
    for form in (None, "mixed"):
        if (left := np.isnat(dates)).any():
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                parsed = pd.to_datetime(
                    cells[left], errors="coerce", dayfirst=day_first, utc=True, format=form
                )
            dates[left] = parsed.tz_localize(None).as_unit("us").to_numpy()
    return dates
