"""Count the cells that do not fit their columns' ranges, and say what follows from them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.tables.ranges import Ranges
from marginfold.tables.strays import is_usual_code
from marginfold.tables.text import counted

# In fewer rows than this, a column can be empty or odd throughout by chance.
ENOUGH_ROWS = 20
# In another unit, a few values still fall inside the old range.
THROUGHOUT = 0.8
_COLUMNS_NAMED = 10


@dataclass(frozen=True)
class Misfits:
    """For each column of some rows: its extremes, and how many of its cells are odd.

    Cells that are `shifted` lie well outside the range, if not as far as `strays`. Neither counts
    those in a cluster, which are `clustered`. `examples` has the row and value of a first stray.
    """

    n_rows: int
    lowest: Array
    highest: Array
    filled: Array
    shifted: Array
    strays: Array
    clustered: Array
    examples: dict[int, tuple[Any, float]]

    @classmethod
    def of(cls, X: Matrix, ranges: Ranges, rows: Any) -> "Misfits":
        """Look at an array with NaN for empty cells, or at a CSR matrix. `rows` name the rows."""
        is_sparse, width = sparse.issparse(X), X.shape[1]
        values = X.data if is_sparse else X

        def count(marked: Array) -> Array:
            return np.bincount(X.indices[marked], minlength=width) if is_sparse else marked.sum(0)

        lowest, highest = (_extreme(X, pick) for pick in (np.fmin, np.fmax))
        under, over = ranges.margins
        filled = count(~np.isnan(values))
        if not (np.any(lowest < under) or np.any(highest > over)):
            none = np.zeros(width, int)
            return cls(X.shape[0], lowest, highest, filled, none, none, none, {})
        are_strays = ranges.are_strays(X)
        strays, shifted = count(are_strays), count(ranges.are_shifted(X))
        clustered = np.bincount(ranges.clustered, ranges.in_clusters(X).sum(0), width).astype(int)
        examples = {}
        for j in np.flatnonzero(strays)[:_COLUMNS_NAMED]:
            if is_sparse:
                k = np.argmax(are_strays & (X.indices == j))
                examples[j] = rows[np.searchsorted(X.indptr, k, "right") - 1], values[k]
            else:
                examples[j] = rows[(i := are_strays[:, j].argmax())], values[i, j]
        shifted, strays = (np.maximum(n - clustered, 0) for n in (shifted, strays))
        return cls(X.shape[0], lowest, highest, filled, shifted, strays, clustered, examples)

    def __add__(self, other: "Misfits") -> "Misfits":
        return Misfits(
            self.n_rows + other.n_rows,
            np.fmin(self.lowest, other.lowest),
            np.fmax(self.highest, other.highest),
            self.filled + other.filled,
            self.shifted + other.shifted,
            self.strays + other.strays,
            self.clustered + other.clustered,
            other.examples | self.examples,
        )


def _extreme(X: Matrix, pick: np.ufunc) -> Array:
    if not sparse.issparse(X):
        return pick.reduce(X, initial=np.nan)
    extremes = np.full(X.shape[1], np.nan)
    pick.at(extremes, X.indices, X.data)
    return extremes


@dataclass(frozen=True)
class Watch:
    """The columns that some ranges describe: their names, and which are dates or categories."""

    names: Sequence[str]
    ranges: Ranges
    dates: Collection[str] = ()
    categories: Collection[str] = ()

    def training_notes(self, found: Misfits) -> list[str]:
        """Name the strays among the rows that gave the ranges."""
        return self._stray_notes(found, found.strays + found.clustered, "its other values")

    def check_new(self, found: Misfits, source: object) -> list[str]:
        """Refuse a column that is useless throughout many rows, or else name the odd cells."""
        ranges, is_one = self.ranges, found.lowest == found.highest
        only_code = is_one & is_usual_code(found.lowest) & (found.clustered == found.filled)
        by_chance = ranges.gaps**found.n_rows > 1e-3
        empty = ((found.filled == 0) | only_code) & ~by_chance
        outside = (found.highest < ranges.low) | (found.lowest > ranges.high)
        # Values divided by 100 stay near their range, but shrink to a point outside it.
        shrunk = (
            outside & ~is_one & (20 * (found.highest - found.lowest) < ranges.high - ranges.low)
        )
        shrunk &= np.fmax(found.highest, -found.lowest) < np.fmax(ranges.high, -ranges.low) / 10
        moved = (found.filled > 0) & ((found.shifted >= THROUGHOUT * found.filled) | shrunk)
        moved &= found.filled >= min(ENOUGH_ROWS, found.n_rows) / 2
        # Time goes on, so later dates are no fault.
        is_date = np.isin(self.names, list(self.dates))
        faults = [
            self._fault(found, j) for j in np.flatnonzero(empty | (moved & ~is_date)).tolist()
        ]
        if faults and found.n_rows >= ENOUGH_ROWS:
            more = f" So it is with {len(faults) - 3:,} more." if len(faults) > 3 else ""
            raise InputError(
                f"{source} cannot be predicted. {' '.join(faults[:3])}{more} Check the column's "
                "units and contents, or train without it."
            )
        lacking = np.where((ranges.gaps == 0) & ~empty, found.n_rows - found.filled, 0)
        gaps = [
            f"Column {self.names[j]!r} is empty in {counted(lacking[j], 'row')}, as it never was "
            "in training; it counts for no class there."
            for j in np.flatnonzero(lacking)[:_COLUMNS_NAMED]
        ]
        strays = self._stray_notes(found, found.strays, "its values in training")
        return faults[:_COLUMNS_NAMED] + gaps + strays

    def _fault(self, found: Misfits, j: int) -> str:
        name, low, high = self.names[j], self.ranges.low[j], self.ranges.high[j]
        known = "had values" if name in self.categories else f"ran {self._span(j, low, high)}"
        now = f"runs {self._span(j, found.lowest[j], found.highest[j])}"
        return (
            f"Column {name!r} {now if found.filled[j] else 'is empty in every row'}, but in "
            f"training it {known}."
        )

    def _stray_notes(self, found: Misfits, counts: Array, others: str) -> list[str]:
        notes, odd = [], np.flatnonzero(counts)
        for j in odd[:_COLUMNS_NAMED]:
            where = ""
            if j in found.examples:
                row, value = found.examples[j]
                where = f", first {self._shown(j, value)} in data row {row}"
            span = self._span(j, self.ranges.low[j], self.ranges.high[j])
            notes.append(
                f"Column {self.names[j]!r} has {counted(counts[j], 'stray value')}{where}, far "
                f"from {others} ({span}); such a value is not used as a quantity."
            )
        more = len(odd) - _COLUMNS_NAMED
        return notes + [f"So it is with {counted(more, 'more column')}."] * (more > 0)

    def _span(self, j: int, low: float, high: float) -> str:
        return f"from {self._shown(j, low)} to {self._shown(j, high)}"

    def _shown(self, j: int, value: float) -> str:
        if self.names[j] in self.dates:
            return str(np.datetime64(int(value), "D"))
        return f"{value:.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"
