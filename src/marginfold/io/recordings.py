"""Long recordings from a file or a folder of them: whole to train on, or in blocks to scan."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from marginfold.estimators.events.detector import EventDetector
from marginfold.events.axis import unit_of
from marginfold.events.recording import Recording
from marginfold.io.folders import bare_name, tables_under
from marginfold.io.formats import open_cells, with_old_encoding
from marginfold.io.header import Expected
from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table, read_table, tables_of
from marginfold.runtime.errors import InputError
from marginfold.runtime.progress import advance
from marginfold.tables.kinds import CATEGORY, DATE, kind_of
from marginfold.tables.layout import RecordingsLayout
from marginfold.tables.text import Spelling, listing, match_names

_ZONE = re.compile(r":\d\d(?:\.\d+)? ?(Z|[-+]\d\d:?\d\d)$")


class TrainingRecordings(NamedTuple):
    """The recordings, and the detector's parameters of the same names."""

    recordings: list[Recording]
    order: str | None
    drop: list[str]
    layout: RecordingsLayout


def recording_files(path: Path, marks: Collection[Path], notes: list[str]) -> dict[str, Path]:
    """Return the files by their recordings' names. Files of `marks` may lie among them."""
    if not path.is_dir():
        if path.suffix.lower() in (".npz", ".ts"):
            raise InputError(f"{path} holds windows, but a recording is a table of samples.")
        return {bare_name(path.name): path}
    files, others = tables_under(path)
    files = [file for file in files if not any(map((path / file).samefile, marks))]
    if not files:
        raise InputError(f"{path} holds no recordings: CSV, Excel, Parquet or ARFF files.")
    if others:
        notes.append(f"Skipped files that are not recordings: {listing(others, 4)}.")
    names = [bare_name(Path(file).name) for file in files]
    if len(set(names)) < len(names):  # Subfolders may tell them apart.
        names = list(map(bare_name, files))
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        twins = [file for file in files if bare_name(file) == name]
        raise InputError(f"{listing(twins)} in {path} would be one recording; rename or move one.")
    return {name: path / file for name, file in zip(names, files, strict=True)}


def read_recordings(
    files: Mapping[str, Path], options: ReadOptions, notes: list[str]
) -> TrainingRecordings:
    """Read every file whole. The first one settles the names, and any spelling that others lack."""
    recordings: list[Recording] = []
    first = None
    for name, path in files.items():
        usual = Spelling() if first is None else replace(first.spelling, missing=())
        table = read_table(path, options, usual=usual, counts_rows=True)
        first = table if first is None else first
        frame = frame_of(table, kinds_in(table), {*table.names} - {*first.find_all(options.drop)})
        recordings.append(Recording(name, [frame].copy, table.has_header))
        notes += _new_notes(table, notes)
    assert first is not None
    order = first.find(options.order) if options.order else None
    layout = RecordingsLayout(first.spelling, options.old_encoding)
    return TrainingRecordings(recordings, order, first.find_all(options.drop), layout)


def stream_recording(
    name: str, path: Path, options: ReadOptions, detector: EventDetector, notes: list[str]
) -> Recording:
    """Open a file to be read in blocks, in the way that the detector's training files were."""
    sensor, layout = detector.model_.sensor, layout_of(detector)
    needed = [*sensor.channels, *filter(None, [sensor.axis.column])]
    options = with_old_encoding(path, options, layout.encoding)
    missing = [*layout.spelling.missing, *options.missing]
    expected = Expected(options.header, needed * sensor.named, missing, counts_rows=True)
    open_again = partial(open_cells, path, options, expected, whole=False)
    opened = [open_again()]

    def chunks() -> Iterator[pd.DataFrame]:
        cells, kinds = opened.pop() if opened else open_again(), None
        is_named = sensor.named and cells.has_header
        found = match_names(needed, cells.names) if is_named else range(len(cells.names))
        used = {cells.names[j] for j in found if j >= 0}
        if len(used) <= len(sensor.channels):  # The positions may be under another name.
            used |= set(filter(unit_of, cells.names))
        for table in tables_of(cells, str(path), options, layout.spelling):
            kinds = kinds or kinds_in(table)
            yield frame_of(table, kinds, used)
            advance(cells.share_of(table.cells))
        notes.extend(_new_notes(table, notes))

    return Recording(name, chunks, opened[0].has_header)


def layout_of(detector: EventDetector) -> RecordingsLayout:
    """Return how its training files were spelt. One that was fitted in Python does not say."""
    return detector.layout if isinstance(detector.layout, RecordingsLayout) else RecordingsLayout()


def kinds_in(table: Table) -> dict[str, str]:
    """Return the kind of each column."""
    coded = table.origin.categories
    return {
        name: CATEGORY if name in coded else kind_of(table.column(name)) for name in table.names
    }


def frame_of(table: Table, kinds: Mapping[str, str], used: Collection[str]) -> pd.DataFrame:
    """Read each column as its kind. A faulty cell matters only in those that are `used`."""
    columns = {}
    for name, kind in kinds.items():
        try:
            columns[name] = _dates(table, name) if kind == DATE else table.values(name, kind)
        except InputError as error:
            if name in used:
                remedies = (remedy for remedy in error.remedies if remedy != "category")
                raise InputError(f"{table.source}: {error}", *remedies) from None
            columns[name] = pd.Categorical([None] * len(table))
    return pd.DataFrame(columns, copy=False)


def _dates(table: Table, name: str) -> Any:
    """Keep the zone of the first date, so that events are written in the file's own time."""
    column, dates = table.column(name), pd.DatetimeIndex(table.values(name, DATE))
    zone = getattr(column.cells.type, "tz", None)
    if column.is_text and (written := _ZONE.search(str(column.cells[int(dates.isna().argmin())]))):
        zone = pd.Timestamp(f"2000-01-01 00:00{written[1]}").tz
    return dates if zone is None else dates.tz_localize("UTC").tz_convert(zone)


def _new_notes(table: Table, notes: list[str]) -> list[str]:
    """Files of one logger would all say the same, so a note names the first that it applies to."""
    new = (note for note in table.notes if not any(old.endswith(note) for old in notes))
    return [f"{Path(table.source).name}: {note}" for note in new]
