"""Find the column names and the start of the data among the first rows of a sheet or text file."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np
import pyarrow as pa

from marginfold.tables.dates import are_dates
from marginfold.tables.encoder import unnamed
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import MISSING, loose_key, tidy

HEAD_ROWS = 200
_MAX_TITLE_ROWS = 60
_COLUMNS_JUDGED = 100

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True)
class Expected:
    """What is known of a table before it is read.

    `header` is "yes", "no" or None. `names` are some that its header should hold, if it has one.
    `missing` are the user's own marks for a missing value.
    """

    header: str | None = None
    names: Collection[str] = ()
    missing: Collection[str] = ()

    def count_names(self, rows: Rows) -> list[int]:
        """Count the expected names in each of the rows that could be a header."""
        keys = set(map(loose_key, self.names))
        counts = []
        for row in rows[:_MAX_TITLE_ROWS] if keys else ():
            counts.append(len(keys.intersection(map(loose_key, row))))
            if counts[-1] > len(keys) / 2:
                break
        return counts


def find_header(rows: Rows, expected: Expected) -> tuple[int | None, int]:
    """Return the position of the header, or None if there is none, and of the first data row."""
    view = _View(rows, expected)
    header = None
    if expected.header != "no":
        counts = expected.count_names(rows)
        if counts and max(counts) > min(1, len(expected.names) - 1):
            header = int(np.argmax(counts))
        else:
            header = view.likeliest_header(sure=expected.header == "yes")
    if header is None:
        return None, next((i for i in range(len(rows)) if not view.is_title(i)), 0)
    start = header + 1
    while start < min(len(rows), header + 3) and view.is_units(start):
        start += 1
    return header, start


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
        self.rows = rows
        self.cells = [[row[j].strip() if j < len(row) else "" for j in judged] for row in rows]
        flat = [cell for row in self.cells for cell in row]
        missing = MISSING | {mark.lower() for mark in expected.missing}
        text, shape = pa.array(flat, pa.string()), (len(rows), len(judged))
        self.values = (are_numbers(text) | are_dates(text)).reshape(shape)
        self.words = np.reshape([c.lower() not in missing for c in flat], shape) & ~self.values
        self.filled = np.reshape([bool(cell) for cell in flat], shape).sum(axis=1)
        self.usual = median(self.filled[self.filled > 0][-max(1, len(rows) // 2) :].tolist() or [0])
        later = slice(len(rows) // 2, None)
        self.numeric = self.values[later].sum(axis=0) > 3 * self.words[later].sum(axis=0)

    def likeliest_header(self, sure: bool) -> int | None:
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
        lone_words = self.filled[i] == 1 and self.usual > 2 and self.words[i].any()
        return bool(not self.filled[i] or lone_words or self.cells[i][0].startswith("# "))

    def is_units(self, i: int) -> bool:
        """Whether a row has words, and nothing else, in the columns of numbers."""
        return bool(self.words[i, self.numeric].any() and not self.values[i].any())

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
            if len(set(below)) <= len(below) / 3:
                new.append(self.cells[i][j].lower() not in below)
        if self.values[i].any():
            # Numbers name columns, as wavelengths do, only in order.
            return bool(new) and all(new) and _ascend(row)
        return sum(new) > len(new) / 2 if new else bool(self.words[i].any())


def _ascend(cells: Sequence[str]) -> bool:
    numbers = [float(c.replace(",", ".")) for c in cells if re.fullmatch(r"-?\d+([.,]\d+)?", c)]
    steps = np.diff(numbers)
    return len(steps) > 0 and bool(np.all(steps > 0) or np.all(steps < 0))
