"""Pass columns through rising, piecewise-linear curves, such as the one to their ranks."""

from typing import NamedTuple

import numpy as np

from marginfold.rows.build import dense_rows, read_only
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.jit import fast_jit

# With more knots, ranks between them would be no nearer the truth than the sample allows.
_MOST_KNOTS = 96
_VALUES_IN_BLOCK = 1 << 20
_ROWS_ABREAST = 32


class Curves(NamedTuple):
    """Output k is input `columns[k]`, read off the points from `starts[k]` to `starts[k + 1]`.

    Beyond its first and last knot, a curve is flat.
    """

    columns: Array
    starts: Array
    knots: Array
    levels: Array

    def apply(self, X: Matrix) -> Array:
        """Return the outputs of dense or CSR rows, as float64."""
        out = np.empty((X.shape[0], len(self.columns)))
        step = max(1, _VALUES_IN_BLOCK // max(1, len(self.columns)))
        for start in range(0, len(out), step):
            block = X[start : start + step]
            block = block if len(self.columns) == X.shape[1] else block[:, self.columns]
            out[start : start + step] = dense_rows(block, slice(None))
        _read_off(read_only(self.starts), read_only(self.knots), read_only(self.levels), out)
        return out

    def only(self, outputs: Array) -> "Curves":
        """Return the curves of some outputs, whose numbers rise."""
        counts, kept = np.diff(self.starts), np.isin(self.owners, outputs)
        starts = np.append(0, counts[outputs].cumsum())
        return Curves(self.columns[outputs], starts, self.knots[kept], self.levels[kept])

    @property
    def owners(self) -> Array:
        """The output that each knot belongs to."""
        return np.repeat(np.arange(len(self.columns)), np.diff(self.starts))


def rank_curves(sample: Array, columns: Array) -> Curves:
    """Map each of these columns to its mid-rank in [0, 1]. `sample` holds just them."""
    ordered = np.sort(np.ascontiguousarray(sample.T, np.float64))
    starts = np.zeros(len(columns) + 1, np.int64)
    knots, levels = np.empty((2, len(columns) * (_MOST_KNOTS + 2)))
    _choose_knots(ordered, starts, knots, levels)
    return Curves(columns, starts, knots[: starts[-1]].copy(), levels[: starts[-1]].copy())


def straight_curves(sample: Array, columns: Array) -> Curves:
    """Leave each column as it is, out to one range beyond either end of its sample."""
    low, high = sample.min(axis=0), sample.max(axis=0)
    knots = np.column_stack([2.0 * low - high, 2.0 * high - low]).ravel().astype(np.float64)
    return Curves(columns, np.arange(0, len(knots) + 1, 2), knots, knots.copy())


@fast_jit
def _choose_knots(ordered: Array, starts: Array, knots: Array, levels: Array) -> None:
    """Keep the first and last value, and each that reaches one of evenly spaced ranks."""
    n_rows, count = ordered.shape[1], 0
    for j in range(len(ordered)):
        first = 0
        for i in range(1, n_rows + 1):
            if i < n_rows and ordered[j, i] == ordered[j, first]:
                continue
            if first == 0 or i * _MOST_KNOTS // n_rows > first * _MOST_KNOTS // n_rows:
                knots[count], levels[count] = ordered[j, first], 0.5 * (first + i) / n_rows
                count += 1
            first = i
        starts[j + 1] = count


@fast_jit
def _read_off(starts: Array, knots: Array, levels: Array, values: Array) -> None:
    """Search for a few rows side by side, as each step of one search must wait for the last."""
    lows = np.empty(_ROWS_ABREAST, np.uint64)
    for first in range(0, len(values), _ROWS_ABREAST):
        rows = values[first : first + _ROWS_ABREAST]
        for j in range(values.shape[1]):
            size = starts[j + 1] - starts[j] - 1
            if size == 0:
                rows[:, j] = levels[starts[j]]
                continue
            lows[: len(rows)] = starts[j]
            while size > 1:
                half = np.uint64(size >> 1)
                for i in range(len(rows)):  # Written without a branch, which would be mispredicted.
                    lows[i] += half * np.uint64(knots[lows[i] + half] <= rows[i, j])
                size -= size >> 1
            for i in range(len(rows)):
                low, high = lows[i], lows[i] + np.uint64(1)
                share = min(max((rows[i, j] - knots[low]) / (knots[high] - knots[low]), 0.0), 1.0)
                rows[i, j] = levels[low] + share * (levels[high] - levels[low])
