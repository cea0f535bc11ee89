"""Files of events: the marks that users give, and what a scan finds."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from marginfold.events.marks import COLUMNS, role_positions, unit_in
from marginfold.io.cells import NoRowsError
from marginfold.io.formats import with_old_encoding
from marginfold.io.options import ReadOptions
from marginfold.io.recordings import frame_of, kinds_in
from marginfold.io.tables import Table, read_table
from marginfold.runtime.errors import InputError
from marginfold.tables.kinds import DATE, NUMBER
from marginfold.tables.layout import RecordingsLayout
from marginfold.tables.text import listing, tidy

# Without names, any other number of columns could be read in two ways.
_UNNAMED = {1: ["start"], 4: list(COLUMNS)}


def read_marks(path: Path, given: ReadOptions, layout: RecordingsLayout) -> pd.DataFrame:
    """Return the known columns. Where the file leaves its spelling open, the recordings' holds."""
    options = ReadOptions(decimal=given.decimal, dates=given.dates)
    options = with_old_encoding(path, options, given.old_encoding or layout.encoding)
    try:
        table = read_table(path, options, COLUMNS, usual=replace(layout.spelling, missing=()))
    except NoRowsError:
        return pd.DataFrame({"recording": [], "start": []})
    names = _roles(table)
    kinds = {name: DATE if kind == DATE else NUMBER for name, kind in kinds_in(table).items()}
    places = {
        names[role]: kinds[names[role]] for role in ("start", "end", "duration") if role in names
    }
    titles = {name: f"{role} {unit_in(name)}".strip() for role, name in names.items()}
    marks = frame_of(table, places, places).rename(columns=titles)
    if "recording" in names:
        codes, texts = table.column(names["recording"]).distinct()
        marks["recording"] = np.array([tidy(text) or None for text in texts], object)[codes]
    if "label" in names:
        marks["label"] = pd.Series(table.labels(names["label"]), dtype=object)
    return marks


def _roles(table: Table) -> dict[str, str]:
    titles = table.names if table.has_header else _UNNAMED.get(len(table.names), [])
    names = {role: table.names[j] for role, j in role_positions(titles).items()}
    if "start" not in names:
        has = f"the columns {listing(table.names)}" if table.has_header else "no column names"
        raise InputError(
            f"{table.source} has {has}, but marks need 'start', and may have 'recording', 'end' "
            "and 'label'."
        )
    return names


def event_table(found: pd.DataFrame) -> pa.Table:
    """Arrange events for a `PredictionWriter`."""
    texts = {name: list(map(spelled, found[name])) for name in COLUMNS}
    columns = {name: pa.array(cells, pa.string()) for name, cells in texts.items()}
    return pa.table(columns | {"probability": found["probability"].to_numpy(float).round(4)})


def spelled(value: object) -> str:
    """Write a position in full, with no exponent, and every date in one format."""
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" ", "microseconds")
    return np.format_float_positional(value, trim="-") if isinstance(value, float) else str(value)
