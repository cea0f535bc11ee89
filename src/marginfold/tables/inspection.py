"""Tell the user of the cells that a preparation cannot use, in training and in new rows."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import Dataset
from marginfold.tables.encoder import ColumnEncoder
from marginfold.tables.frames import kinds_of, of_kind, read_frame, watched_names
from marginfold.tables.kinds import CATEGORY, DATE, TEXT
from marginfold.tables.layout import LibsvmLayout, TableLayout
from marginfold.tables.misfits import Misfits, Watch
from marginfold.tables.ranges import Ranges
from marginfold.tables.scaler import Scaler
from marginfold.tables.strays import find_ranges
from marginfold.tables.text import PLAIN, listing


def stray_notes(data: Dataset) -> list[str]:
    """Name the stray cells of a table or of LIBSVM rows."""
    if isinstance(data.layout, TableLayout):
        kinds = kinds_of(data.X)
        X = read_frame(data.X, kinds, PLAIN).watched
        watch = table_watch(kinds, find_ranges(X))
    elif isinstance(data.layout, LibsvmLayout):
        scaler = Scaler().fit(data.X)
        X, watch = scaler.watched(data.X), _watch(scaler, data.layout)
    else:
        return []
    return watch.training_notes(Misfits.of(X, watch.ranges, _row_names(data)))


def table_watch(kinds: dict[str, str], ranges: Ranges) -> Watch:
    """Describe the columns of a table."""
    unmeasured = of_kind(kinds, CATEGORY) + of_kind(kinds, TEXT)
    return Watch(watched_names(kinds), ranges, of_kind(kinds, DATE), unmeasured)


def _watch(preparation: Any, layout: Any) -> Watch:
    if isinstance(preparation, ColumnEncoder):
        return table_watch(preparation.kinds_, preparation.ranges_)
    names = [f"feature {j + layout.first_index}" for j in preparation.columns_]
    return Watch(names, preparation.ranges_)


def _row_names(data: Dataset) -> Any:
    return range(1, data.X.shape[0] + 1) if data.row_names is None else data.row_names


@dataclass
class Findings:
    """What is odd in the new rows so far. `unseen` counts rows by column and a new category."""

    misfits: Misfits | None = None
    unseen: Counter[tuple[str, str]] = field(default_factory=Counter)

    @classmethod
    def of(cls, block: Dataset, preparation: Any) -> "Findings":
        """Compare a block of a table, or of LIBSVM rows, with what a fitted preparation saw."""
        ranges, rows = preparation.ranges_, _row_names(block)
        if not isinstance(preparation, ColumnEncoder):
            return cls(Misfits.of(preparation.watched(block.X), ranges, rows))
        found = read_frame(block.X, preparation.kinds_, preparation.spelling or PLAIN)
        findings = cls(Misfits.of(found.watched, ranges, rows))
        for name, values in found.categories.items():
            new = (preparation.level_positions(name, values) < 0) & (values.codes >= 0)
            if new.any():
                findings.unseen[name, values.categories[values.codes[new.argmax()]]] = int(
                    new.sum()
                )
        return findings

    def add(self, later: "Findings") -> None:
        """Take in the findings of the next block."""
        if later.misfits is not None:
            self.misfits = later.misfits if self.misfits is None else self.misfits + later.misfits
        self.unseen += later.unseen

    def conclude(self, preparation: Any, layout: Any, source: object) -> list[str]:
        """Return notes on all the rows, or refuse them if a column is useless throughout."""
        totals: Counter[str] = Counter()
        for (name, _), count in self.unseen.items():
            totals[name] += count
        examples = dict(reversed(self.unseen.keys()))
        notes = [
            f"Column {name!r} has a category that training did not see, such as "
            f"{listing([examples[name]])}, in {count:,} of the rows; it counts for no class."
            for name, count in totals.items()
        ]
        if self.misfits is None:
            raise InputError(f"{source} has no rows of data.")
        return notes + _watch(preparation, layout).check_new(self.misfits, source)
