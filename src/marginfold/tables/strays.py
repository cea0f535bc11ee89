"""Find the values that a wide gap parts from the rest of their column: slips, and codes like -999.

A gap is measured against the whole range inside it, and not against a deviation. So a skewed or
heavy-tailed column, whose range grows with its gaps, is left as it is.
"""

from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from marginfold.runtime.arrays import Array, Matrix
from marginfold.tables.ranges import REACH, Ranges

# Fewer values than this do not show what is ordinary.
_ENOUGH = 10
# Strays that differ from each other are few. More of them are a part of the column.
_WILD_SHARE = 0.05
# Fewer strays than this on one side could not be learnt from.
_CLUSTER = 3
_MOST_CODES = 3
_NINES = 10.0 ** np.arange(2, 10) - 1
_USUAL_CODES = np.sort([*_NINES, *_NINES + 0.9, *_NINES + 0.99, 999.25])
# The gap to a stray, in widths of the range, with no, one and two signs that it is a code.
_LEAST_GAPS = (REACH, 1, 0.1)
# A column that is mostly its lowest value is skewed without limit, and still has strays.
_MOST_SKEW = 16
_ROWS_SCREENED = 1_000


def find_ranges(X: Matrix, codes: bool = True) -> Ranges:
    """Measure the columns of an array with NaN for empty cells, or of a CSR matrix.

    Without `codes`, a dense column is searched only if it has wild cells.
    """
    if sparse.issparse(X):
        X = sparse.csc_array(X)
        ranges, suspects = _screen_sparse(X)
    else:
        ranges, suspects = _screen_dense(X, codes)
    clustered, clusters = [], []
    for j in np.flatnonzero(suspects).tolist():
        levels, counts = _levels(X, j)
        weights = np.cumsum(np.where(is_usual_code(levels), 1, counts))
        middle = int(np.searchsorted(weights, weights[-1] / 2))
        first, last = _ordinary(levels, counts, middle)
        ranges.low[j], ranges.high[j] = low, high = levels[first], levels[last]
        ranges.floor[j], ranges.ceiling[j] = _limits(low, levels[middle], high)
        if first > 0:
            ranges.floor[j] = max(ranges.floor[j], (levels[first - 1] + low) / 2)
        if last < len(levels) - 1:
            ranges.ceiling[j] = min(ranges.ceiling[j], (levels[last + 1] + high) / 2)
        for side in (slice(first), slice(last + 1, None)):
            if counts[side].sum() >= _CLUSTER:
                clustered.append(j)
                clusters.append(levels[side][[0, -1]])
    return replace(
        ranges, clustered=np.array(clustered, np.intp), clusters=np.reshape(clusters, (-1, 2))
    )


def is_usual_code(values: Array) -> Array:
    """Mark such values as 99, -999 and 9999.9, which often stand for no value."""
    return _USUAL_CODES.take(np.searchsorted(_USUAL_CODES, abs(values)), mode="clip") == abs(values)


def _reach(near: Any, far: Any) -> Any:
    """Return how far a side of a column may go on, given its own length and the other side's.

    The longer side of a skewed column has wider gaps by nature.
    """
    skew = np.clip(near / np.maximum(far, near / _MOST_SKEW + 1e-300), 1, None)
    return REACH * (near + far) * np.sqrt(skew)


def _limits(low: Array, middle: Array, high: Array) -> tuple[Array, Array]:
    floor = low - _reach(middle - low, high - middle)
    # Under a column that is never negative, new rows may bring a code that training did not have.
    floor = np.where(low >= 0, np.maximum(floor, 1 - _NINES[0]), floor)
    ceiling = high + _reach(high - middle, middle - low)
    return np.where(high > low, floor, -np.inf), np.where(high > low, ceiling, np.inf)


def _plain_ranges(low: Array, middle: Array, high: Array, count: Array) -> Ranges:
    floor, ceiling = _limits(low, middle, high)
    floor[count < _ENOUGH], ceiling[count < _ENOUGH] = -np.inf, np.inf
    return replace(Ranges.unbounded(len(low)), low=low, high=high, floor=floor, ceiling=ceiling)


def _screen_dense(X: Array, codes: bool) -> tuple[Ranges, Array]:
    """Mark the columns that may have strays. A sample with both extremes shows any wide gap."""
    extremes = (pick.reduce(X, initial=np.nan) for pick in (np.fmin, np.fmax))
    low, high = (np.nan_to_num(values).astype(float) for values in extremes)
    missing = np.isnan(X)
    count = len(X) - (missing.sum(axis=0) if missing.any() else np.zeros(X.shape[1], int))
    sample = np.sort(np.vstack([X[:: len(X) // _ROWS_SCREENED + 1], low, high]).T)
    places = np.sum(~np.isnan(sample), axis=1)[:, None] * [0.1, 0.5, 0.9]  # NaN sorts last.
    lower, middle, upper = np.take_along_axis(sample, places.astype(int), axis=1).T
    gaps = np.nan_to_num(np.diff(sample), copy=False)
    widest, narrowest = gaps.max(axis=1), gaps.min(axis=1, initial=np.inf, where=gaps > 0)
    # Wild cells lie in the outer tenths. A code may reach further in, but it recurs.
    suspects = widest > REACH * (upper - lower)
    suspects |= codes and _may_have_code(sample, gaps > (upper - lower)[:, None] / 3, middle)
    # Even steps hide no stray, unless the sample missed a rare value between them.
    is_indicator = (low == 0) & (high == 1)
    suspects &= (widest > REACH * narrowest) | (~is_indicator & (len(X) >= _ROWS_SCREENED))
    suspects |= is_usual_code(low) | is_usual_code(high)
    ranges = replace(_plain_ranges(low, middle, high, count), gaps=1 - count / max(1, len(X)))
    return ranges, suspects & (count >= _ENOUGH)


def _may_have_code(sample: Array, are_wide: Array, middle: Array) -> Array:
    """Mark the sorted rows in which a value recurs on the outer side of a wide gap."""
    recurs = sample[:, 2:] == sample[:, :-2]
    is_above = sample[:, 1:] > middle[:, None]
    above = (are_wide & is_above)[:, :-2] & recurs[:, 1:]
    below = (are_wide & ~is_above)[:, 2:] & recurs[:, :-1]
    return np.any(above | below, axis=1)


def _screen_sparse(X: Matrix) -> tuple[Ranges, Array]:
    """Zeros are ordinary. A column is suspect if its largest value dwarfs its typical one."""
    low, high = (extreme(axis=0).toarray().ravel().astype(float) for extreme in (X.min, X.max))
    count = np.diff(X.indptr)
    logs = sparse.csc_array((np.log(np.abs(X.data) + 1e-300), X.indices, X.indptr), X.shape)
    typical = np.exp(logs.sum(axis=0) / np.maximum(count, 1))
    ranges = _plain_ranges(low, np.clip(0, low, high), high, count)
    return ranges, (np.maximum(high, -low) > (REACH + 1) * typical) & (count >= _ENOUGH)


def _levels(X: Matrix, j: int) -> tuple[Array, Array]:
    """Return the different values of a column in order, and how often each occurs."""
    if not sparse.issparse(X):
        return np.unique(X[:, j][~np.isnan(X[:, j])].astype(float), return_counts=True)
    # Zeros are never strays, and must not make a few wild cells of half the other values.
    values = X.data[X.indptr[j] : X.indptr[j + 1]]
    return np.unique(np.append(values, np.zeros(len(values) + 1)), return_counts=True)


def _ordinary(levels: Array, counts: Array, middle: int) -> tuple[int, int]:
    """Return the first and last level of the narrowest range that has only strays outside it."""
    end = len(levels) - 1
    is_code = counts >= max(_CLUSTER, counts.sum() / 100)
    below = _cuts(-levels[::-1], counts[::-1], is_code[::-1], end - middle)
    cuts = product(below, _cuts(levels, counts, is_code, middle))

    for low, high in sorted(cuts, key=lambda pair: pair[0].length + pair[1].length):
        inside = counts[(first := end - low.last) : high.last + 1]
        if len(inside) > 1 and low.holds(high.length, inside) and high.holds(low.length, inside):
            return first, high.last
    return 0, end


class _Cut(NamedTuple):
    """A gap above the level `last`, `length` from the middle, and the cells and codes beyond it.

    `signs` counts what marks the next value as a code: that it recurs, and that it is a usual one.
    """

    last: int
    length: float
    gap: float = np.inf
    signs: int = 0
    n_wild: int = 0
    n_codes: int = 0

    def holds(self, other_length: float, inside: Array) -> bool:
        """Whether all beyond are strays, given the other side and the counts of what is inside."""
        is_varied = len(inside) >= _ENOUGH
        if is_varied and self.signs:
            least = _LEAST_GAPS[self.signs] * (self.length + other_length)
        else:
            least = _reach(self.length, other_length)
        if self.gap <= least:
            return False
        # Where nearly all of a column is one value, the rest is its content.
        are_few = self.n_wild <= (inside.sum() - inside.max()) / 2
        return bool(are_few and (is_varied or self.n_codes <= 1))


def _cuts(levels: Array, counts: Array, is_code: Array, middle: int) -> list[_Cut]:
    """Return the gaps above the middle that may part strays from the rest, and the column's end."""
    gaps, lengths = np.diff(levels), levels - levels[middle]
    n_wild, n_codes = (np.cumsum(a[:0:-1])[::-1] for a in (counts * ~is_code, is_code))
    signs = is_code[1:].astype(int) + is_usual_code(levels[1:])
    are_wide = gaps > np.take(_LEAST_GAPS, signs) * lengths[:-1]
    are_few = (n_wild <= max(1, _WILD_SHARE * counts.sum())) & (n_codes <= _MOST_CODES)
    found = middle + np.flatnonzero((are_wide & are_few)[middle:])
    cuts = [_Cut(i, lengths[i], gaps[i], signs[i], n_wild[i], n_codes[i]) for i in found.tolist()]
    return [*cuts, _Cut(len(levels) - 1, lengths[-1])]
