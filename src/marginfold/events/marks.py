"""Events on a recording's grid, and the marks that users give for them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.events.axis import Axis, as_numbers, unit_of
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.text import listing, look_up, match_names

# Each column of a table of marks, and other names that people give it.
COLUMNS = {
    "recording": ("file", "filename", "record", "run"),
    "start": (
        "onset",
        "begin",
        "from",
        "start time",
        "position",
        "distance",
        "time",
        "timestamp",
        "sample",
    ),
    "end": ("stop", "to", "offset", "end time"),
    "label": ("class", "type", "kind", "event"),
}
UNNAMED = "event"
_UNIT = re.compile(r"[ _(\[]+([^\W\d_]+)[)\]]?$")
_EXTENSIONS = re.compile(r"^.*[/\\]|(\.[A-Za-z]\w{0,6})+$")


class Events(NamedTuple):
    """Places on the grid, in order, with both ends included. Marks have a `probability` of 1."""

    start: Array
    end: Array
    label: Array
    probability: Array

    @property
    def centre(self) -> Array:
        """The middle of each."""
        return (self.start + self.end) / 2

    def take(self, which: Array | slice) -> "Events":
        """Return some of the events."""
        return Events(*(part[which] for part in self))

    def cover(self, places: Array, reach: float = 0.0) -> Array:
        """Say which places are in an event, or within `reach` of one."""
        begun = np.sort(self.start - reach).searchsorted(places, "right")
        return begun > np.sort(self.end + reach).searchsorted(places)

    def frame(self, name: Any, axis: Axis) -> pd.DataFrame:
        """Return the events in the recording's own positions."""
        start, end = (self.start, self.end) if axis.step > 0 else (self.end, self.start)
        columns = {"start": axis.positions(start), "end": axis.positions(end), "label": self.label}
        names = pd.Series([name] * len(start), dtype=int if type(name) is int else object)
        return pd.DataFrame({"recording": names, **columns, "probability": self.probability})


def all_events(parts: Sequence[Events]) -> Events:
    """Return the parts one after another."""
    return Events(*map(np.concatenate, zip(*parts, strict=True)))


def marks_by_recording(given: Any, names: list[Any], notes: list[str]) -> list[pd.DataFrame]:
    """Return each recording's marks, with the columns `start`, `end` and `label`.

    Marks of other recordings are passed over only if no recording is left without any, since a
    misspelt name would otherwise turn its events into background.
    """
    table = _as_table(given, names)
    if "recording" not in table:
        if len(names) > 1:
            raise InputError("The marks need a column 'recording', as there are several of those.")
        return [table]
    codes, marked = pd.factorize(table.pop("recording"))
    if (codes < 0).any():
        raise InputError(f"The mark in row {table.index[codes.argmin()]} names no recording.")
    if names == [0] and len(marked) == 1:
        return [table]
    owners = owners_of(marked, names)
    if (owners < 0).any():
        others = f"The marks name {listing(marked[owners < 0])}, which no recording matches"
        if unmarked := [name for j, name in enumerate(names) if j not in owners]:
            raise InputError(f"{others}; those with no marks are {listing(unmarked)}.")
        notes.append(f"{others}; those marks were left out.")
    return [table[owners[codes] == j] for j in range(len(names))]


def owners_of(marked: Any, names: list[Any]) -> Array:
    """Return the position among `names` of each recording that marks name, or -1."""
    texts = [str(name) for name in names]
    owners = look_up(map(str, marked), texts)
    bare = look_up((_EXTENSIONS.sub("", str(name)) for name in marked), texts)
    return np.where(owners < 0, bare, owners)


def role_positions(titles: Sequence[str]) -> dict[str, int]:
    """Return the positions of the known columns. A title may end in a unit, as "Start (s)" does."""
    bare = [_UNIT.sub("", title) if unit_in(title) else title for title in titles]
    found: dict[str, int] = {}
    for role, others in (COLUMNS | {"duration": ("length",)}).items():
        places = [*match_names([role, *others], titles), *match_names([role, *others], bare)]
        if free := [int(j) for j in places if j >= 0 and j not in found.values()]:
            found[role] = free[0]
    return found


def unit_in(title: str) -> str:
    """Return the unit at the end of a title. A word such as "time" does not say which."""
    word = _UNIT.search(title)
    return unit_of(word[1]) if word and not word[1].lower().startswith(("time", "dist")) else ""


def place_marks(table: pd.DataFrame, axis: Axis, last: float, name: Any) -> Events:
    """Put a recording's marks on its grid, which ends at `last`. An interval is cut to fit."""
    units = table.attrs
    start = axis.index_of(table["start"], "start", units["start"])
    end = start.copy()
    if (has_end := table["end"].notna().to_numpy()).any():
        end[has_end] = axis.index_of(table["end"][has_end], "end", units["end"] or units["start"])
    elif "duration" in table:
        size = axis.size_of(
            units["duration"] or units["start"], f"The marks' duration is in {units['duration']}"
        )
        end += np.nan_to_num(as_numbers(table["duration"], "duration")[0]) * size / abs(axis.step)
    if axis.step < 0:  # Either end may come first where the positions fall.
        start, end = np.minimum(start, end), np.maximum(start, end)
    span = " to ".join(map(str, axis.positions([0, last])))
    faults = {
        "has no start": np.isnan(start),
        "ends before it starts": end < start,
        f"lies outside the recording, which runs from {span}": (end < -1) | (start > last + 1),
    }
    for fault, rows in faults.items():
        if rows.any():
            row, position = table.index[rows.argmax()], table["start"].iloc[rows.argmax()]
            raise InputError(f"The mark in row {row}, at {position} in {name!r}, {fault}.")
    labels = table["label"].to_numpy()
    marks = Events(start.clip(0, last), end.clip(0, last), labels, np.ones(len(table)))
    marks = marks.take(~table.duplicated().to_numpy())
    return marks.take(marks.centre.argsort(kind="stable"))


def _as_table(given: Any, names: list[Any]) -> pd.DataFrame:
    """Return the known columns under their own names, with the rows numbered from 1."""
    table = _as_frame(given, names)
    titles = [str(title) for title in table.columns]
    roles = role_positions(titles)
    columns = {role: table.iloc[:, j] for role, j in roles.items()}
    if "start" not in columns:
        raise InputError(f"The marks need a column 'start'; theirs are {listing(titles)}.")
    table = pd.DataFrame({"end": np.nan, "label": UNNAMED} | columns)
    table.attrs = {role: unit_in(titles[j]) for role, j in roles.items()}
    table.index = pd.RangeIndex(1, len(table) + 1)
    if (unlabelled := table["label"].isna()).any() and not unlabelled.all():
        raise InputError(f"The mark in row {unlabelled.idxmax()} has no label, but others have.")
    return table.assign(label=UNNAMED) if unlabelled.all() else table


def _as_frame(given: Any, names: list[Any]) -> pd.DataFrame:
    """Take a table, bare positions or pairs of them, or a list or dict with such for each."""
    given = given.to_pandas() if hasattr(given, "to_pandas") else given
    if isinstance(given, pd.DataFrame):
        return given.reset_index(drop=True)
    if not hasattr(given, "__len__") or isinstance(given, str):
        raise InputError(f"The marks must be a data frame, not a {type(given).__name__}.")
    if isinstance(given, Mapping):
        if "start" in given:
            return pd.DataFrame(given)
        names, given = list(given), list(given.values())
    elif len(given) and isinstance(next(iter(given)), Mapping):
        return pd.DataFrame(given)
    elif len(names) == 1 and (len(given) != 1 or np.shape(given) in ((1,), (1, 2))):
        return _positions(given)
    if len(given) != len(names):
        raise InputError(f"There are {len(names)} recordings, but marks for {len(given)}.")
    parts = [_positions(own).assign(recording=name) for name, own in zip(names, given, strict=True)]
    return pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)


def _positions(given: Any) -> pd.DataFrame:
    if isinstance(given, pd.DataFrame):
        return given
    table = pd.DataFrame(given if len(given) else {0: []})
    return table.iloc[:, :3].set_axis(["start", "end", "label"][: table.shape[1]], axis=1)
