"""Find the column names and the start of the data among the first rows of a sheet or text file."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
import pyarrow as pa

from marginfold.tables.dates import are_dates
from marginfold.tables.layout import TableLayout
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import MISSING, loose_key, name_key, shorten, tidy, unnamed

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 60
_MAX_DESCRIPTIONS = 3  # Units, types and roles.
_COLUMNS_JUDGED = 100

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is read.

    `header` is "yes", "no" or None. `names` are some that its header should hold, if it has one.
    `missing` are the user's own marks for a missing value. Rows to predict have the `layout` of the
    training file, and `categories` are the loose keys of the values that the model knows.
    Where a row's number may be its position in a recording, the reader `counts_rows`.
    """

    header: str | None = None
    names: Collection[str] = ()
    missing: Collection[str] = ()
    layout: TableLayout | None = None
    categories: Collection[str] = ()
    counts_rows: bool = False

    @property
    def widths(self) -> tuple[int, ...]:
        """How many columns the training file had, with and without the class."""
        return (len(self.layout.columns), len(self.layout.columns) - 1) if self.layout else ()

    @property
    def keeps_blank_rows(self) -> bool:
        """With no IDs, only its position ties an answer to its row, so every row needs one."""
        return self.counts_rows or (self.layout is not None and not self.layout.ids)

    def has_category(self, row: Iterable[object]) -> bool:
        """Whether a row holds a category that the model knows, which makes it data."""
        cells = (str(cell) for cell in row if cell and self.categories)
        return any(loose_key(cell) in self.categories for cell in cells)

    def count_names(self, rows: Rows) -> list[int]:
        """Count the expected names in each of the rows that could be a header."""
        keys = set(map(name_key, self.names))
        counts = []
        for row in rows[:_MAX_TITLE_ROWS] if keys else ():
            counts.append(len(keys.intersection(map(name_key, row))))
            if counts[-1] > len(keys) / 2:
                break
        return counts


@dataclass(frozen=True)
class Head:
    """The names, if any, the rows that describe the columns, and the position of the first row."""

    names: list[str]
    descriptions: Rows
    start: int
    notes: list[str]


def find_header(rows: Rows, expected: Expected) -> Head:
    """Divide the first rows into those above the data and the data."""
    view = _View(rows, expected)
    header = view.header()
    if header is None:
        start = next((i for i in range(len(rows)) if not view.is_title(i)), 0)
        return Head([], [], start, _skipped_note(rows[:start]))
    start = header + 1
    while start < min(len(rows), header + 1 + _MAX_DESCRIPTIONS) and view.describes(start, header):
        start += 1
    below = rows[header + 1 : start]
    return Head(list(rows[header]), below, start, _skipped_note([*rows[:header], *below]))


def _skipped_note(rows: Rows) -> list[str]:
    texts = [text for row in rows if (text := " ".join(" ".join(row).split()))]
    more = f" and {len(texts) - 1} more" if len(texts) > 1 else ""
    return [f"Skipped the row {shorten(texts[0])!r}{more} above the data."] if texts else []


def column_names(header: Sequence[str], width: int) -> list[str]:
    """Return a distinct name for each column."""
    names: list[str] = []
    seen: Counter[str] = Counter()
    for j in range(width):
        base = name = (tidy(header[j]) if j < len(header) else "") or unnamed(j)
        while seen[name]:
            seen[base] += 1
            name = f"{base} ({seen[base]})"
        seen[name] = 1
        names.append(name)
    return names


class _View:
    """The first rows as a grid, with which cells are values (numbers or dates) and which words."""

    def __init__(self, rows: Rows, expected: Expected) -> None:
        width = max(map(len, rows))
        judged = [j for j in range(width) if min(j, width - 1 - j) < _COLUMNS_JUDGED // 2]
        self.rows, self.expected = rows, expected
        self.cells = [[row[j].strip() if j < len(row) else "" for j in judged] for row in rows]
        flat = [cell for row in self.cells for cell in row]
        missing = MISSING | {mark.lower() for mark in expected.missing}
        text, shape = pa.array(flat, pa.string()), (len(rows), len(judged))
        self.values = are_numbers(text).reshape(shape)
        self.values[~self.values] = are_dates(text.filter(~self.values.ravel()))
        self.words = ~self.values
        self.words[self.words] = [
            flat[k].lower() not in missing for k in np.flatnonzero(self.words)
        ]
        self.filled = np.array([len(row) - row.count("") for row in self.cells])
        self.usual = median(self.filled[self.filled > 0][-max(1, len(rows) // 2) :].tolist() or [0])
        later = slice(len(rows) // 2, None)
        self.numeric = self.values[later].sum(axis=0) > 3 * self.words[later].sum(axis=0)

    def header(self) -> int | None:
        """Return the position of the names. A model's layout says whether there are any."""
        given, layout = self.expected.header, self.expected.layout
        if given == "no":
            return None
        if given is None and layout and not layout.has_header:
            first = next((i for i in range(len(self.rows)) if not self.is_title(i)), 0)
            return first if self._cannot_be_data(first) else None
        counts = self.expected.count_names(self.rows)
        if counts and max(counts) > min(1, len(self.expected.names) - 1):
            return int(np.argmax(counts))
        return self._likeliest_header(sure=given == "yes")

    def _likeliest_header(self, sure: bool) -> int | None:
        """Of the rows above the data that could be a header, take the one with most names."""
        top = range(min(len(self.rows), _MAX_TITLE_ROWS))
        wide = [i for i in top if self.filled[i] > self.usual / 2 or self.filled[i] > 2]
        candidates = []
        for i in wide:
            stands_out = self._stands_out(i)
            if stands_out:
                candidates.append(i)
            # Group names that fill their row repeat, and the true names follow.
            is_last = not stands_out or self._n_names(i) > 0.75 * self.usual
            if is_last and self.filled[i] >= self.usual:
                break
        if candidates:
            return max(candidates, key=self._n_names)
        return wide[0] if sure and wide else None

    def is_title(self, i: int) -> bool:
        """Whether a row above a table with no header is blank, a comment or a title."""
        if self.expected.has_category(self.cells[i]):
            return False
        is_short = len(self.rows[i]) < min(self.expected.widths, default=0)
        if not self.filled[i]:
            is_row = self.expected.keeps_blank_rows and self.rows[i] and not is_short
            return not is_row or i > 0  # Only titles are above it.
        lone_words = self.filled[i] == 1 and self.usual > 2 and self.words[i].any()
        if self.expected.layout and not is_short:
            # This could also be a row with gaps and a new category.
            stands_apart = 0 in self.filled[i + 1 : i + 3]
            lone_words = lone_words and (stands_apart or self.words[i, self.numeric].any())
        return bool(lone_words or self.cells[i][0].startswith("# "))

    def describes(self, i: int, header: int) -> bool:
        """Whether a row under the names gives units, types or roles."""
        if layout := self.expected.layout:
            found = dict(zip(map(name_key, self.rows[header]), self.rows[i], strict=False))
            for cells in layout.descriptions:
                pairs = [(found.get(name_key(name)), cell) for name, cell in cells.items()]
                if {own.strip() == cell.strip() for own, cell in pairs if own is not None} == {
                    True
                }:
                    return True
            return self._cannot_be_data(i)
        if self.values[i].any():
            return False
        if set(self.cells[i]) - {""} == {"-"}:
            return True
        return bool(self.words[i, self.numeric].any()) or self._is_unlike_the_rest(i)

    def _cannot_be_data(self, i: int) -> bool:
        """One word among numbers may be a slip, which must be reported and not skipped."""
        if self.values[i].any() or self.expected.has_category(self.cells[i]):
            return False
        return bool(self.words[i, self.numeric].sum() > 1)

    def _is_unlike_the_rest(self, i: int) -> bool:
        """Whether most cells of a row never recur, in columns whose other values do."""
        row, new = self.cells[i], []
        for j in (j for j, cell in enumerate(row) if cell):
            below = [cells[j].lower() for cells in self.cells[i + _MAX_DESCRIPTIONS :] if cells[j]]
            if below and len(set(below)) <= len(below) / 2:
                new.append(row[j].lower() not in below)
        if len(set(row) - {""}) == 1:  # Such as a dash for every unit.
            return any(new)
        return sum(new) > max(1, len(new) / 2)

    def _n_names(self, i: int) -> int:
        return len(set(self.cells[i]) - {""})

    def _stands_out(self, i: int) -> bool:
        if self.words[i, self.numeric].any():
            return True
        row = [re.sub(r"\.0$", "", cell) for cell in self.rows[i] if cell]
        if len(row) > 3 and row == [str(j) for j in range(len(row))]:
            return True  # The names that pandas gives.
        new = []
        for j in np.flatnonzero(~self.numeric & self.words[i]):
            below = [cells[j].lower() for cells in self.cells[i + 1 :]]
            if len(set(below)) <= len(below) / 3 and below.count("") <= len(below) / 2:
                new.append(self.cells[i][j].lower() not in below)
        if self.values[i].any():
            # Numbers name columns, as wavelengths do, only in order.
            return bool(new) and all(new) and _ascend(row)
        return sum(new) > len(new) / 2 if new else bool(self.words[i].any())


def _ascend(cells: Sequence[str]) -> bool:
    numbers = [float(c.replace(",", ".")) for c in cells if re.fullmatch(r"-?\d+([.,]\d+)?", c)]
    steps = np.diff(numbers)
    return len(steps) > 0 and bool(np.all(steps > 0) or np.all(steps < 0))
