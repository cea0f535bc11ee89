"""Kernel values from a blocked matrix product, with the kernel's formula fused into it.

K[s, t] pairs a *source* row with a *target* row. WIDTH targets at a time are transposed into a
panel, and each source is multiplied by the panel with its sums held in registers. A value is made
by the same operations whatever block it falls in, which BLAS does not promise. So results depend
neither on the number of threads nor on what a cache happens to hold.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.kernel.points import Points
from marginfold.rows.lanes import WIDTH, exp2, fma, load, maximum, spread, store
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import jit

RBF, POLYNOMIAL, SQUARED_DISTANCE = range(3)
_LOG2_E = float(np.log2(np.e))
_SOURCES_AT_ONCE = 64
_SPAN_WORTH_STREAMING = 5


class Formula(NamedTuple):
    """How a dot product becomes a kernel value."""

    kind: int
    gamma: float
    coef0: float = 0.0
    degree: int = 1

    def without_gamma(self) -> "Formula":
        """Return the part that every gamma shares: the squared distance or the dot product."""
        return Formula(SQUARED_DISTANCE if self.kind == RBF else POLYNOMIAL, 1.0)


class Weights(NamedTuple):
    """CSR arrays with sorted columns: one row for each sum, one column for each source."""

    values: Array
    columns: Array
    starts: Array


class _Panel(NamedTuple):
    values: Array  # (line, lane), flat. For sparse points, line 0 stays zero.
    line_of: Array  # For sparse points, the line of each feature.
    squared_norms: Array
    tile: Array  # (source, lane), flat: the kernel values of the current sources.


def aligned_empty(count: int) -> Array:
    """Allocate float64 values that start on a cache line, which doubles the speed of loads."""
    space = np.empty(count + 7)
    skip = -space.__array_interface__["data"][0] // 8 % 8
    return space[skip : skip + count]


def new_panel(points: Points) -> _Panel:
    """Allocate one thread's workspace for targets among these points."""
    n_lines = 1 + min(points.n_features, WIDTH * points.longest)
    line_of = np.zeros(0 if points.is_dense else points.n_features, np.uint32)
    space = aligned_empty((1 + _SOURCES_AT_ONCE + n_lines) * WIDTH)
    space.fill(0.0)
    split = (1 + _SOURCES_AT_ONCE) * WIDTH
    return _Panel(space[split:], line_of, space[:WIDTH], space[WIDTH:split])


@jit
def fill_block(
    formula: Formula,
    source_points: Points,
    sources: Array,
    target_points: Points,
    targets: Array,
    panel: _Panel,
    out: Array,
    first_column: int,
) -> None:
    """Write K[sources, targets] into `out` from `first_column` on, in whole lanes."""
    for t in range(0, len(targets), WIDTH):
        lanes = targets[t : t + WIDTH]
        _pack(target_points, lanes, panel)
        for s in range(0, len(sources), _SOURCES_AT_ONCE):
            batch = sources[s : s + _SOURCES_AT_ONCE]
            _fill_tile(formula, source_points, batch, panel)
            for i in range(len(batch)):
                store(out, (s + i) * out.shape[1] + first_column + t, load(panel.tile, i * WIDTH))
        _unpack(target_points, lanes, panel)


@jit
def add_products(
    formula: Formula,
    source_points: Points,
    sources: Array,
    target_points: Points,
    targets: Array,
    panel: _Panel,
    weights: Weights,
    out: Array,
    first_column: int,
) -> None:
    """Add weights @ K[sources, targets] to `out` from `first_column` on, in whole lanes."""
    cursors = np.empty(len(out), np.int64)
    for t in range(0, len(targets), WIDTH):
        lanes = targets[t : t + WIDTH]
        _pack(target_points, lanes, panel)
        for s in range(0, len(sources), _SOURCES_AT_ONCE):
            _fill_tile(formula, source_points, sources[s : s + _SOURCES_AT_ONCE], panel)
            for row in range(len(out)):
                place = row * out.shape[1] + first_column + t
                total = load(out, place)
                at = np.uint64(cursors[row] if s else weights.starts[row])
                end = np.uint64(weights.starts[row + 1])
                while at < end and weights.columns[at] < s + _SOURCES_AT_ONCE:
                    values = load(panel.tile, (weights.columns[at] - s) * WIDTH)
                    total = fma(weights.values[at], values, total)
                    at += np.uint64(1)
                cursors[row] = at
                store(out, place, total)
        _unpack(target_points, lanes, panel)


@jit
def finish_block(formula: Formula, block: Array, first_column: int, n_columns: int) -> None:
    """Turn the values of `formula.without_gamma()` into those of `formula`, in whole lanes."""
    for i in range(len(block)):
        start = i * block.shape[1] + first_column
        for at in range(start, start + n_columns, WIDTH):
            store(block, at, _finish(formula, load(block, at)))


@jit
def gather(matrix: Array, sources: Array, targets: Array, out: Array, first_column: int) -> None:
    """Do what `fill_block` does, for stored values."""
    for i in range(len(sources)):
        row, line = matrix[sources[i]], out[i, first_column:]
        for t in range(len(targets)):
            line[t] = row[np.uint64(targets[t])]
        for t in range(len(targets), len(targets) + -len(targets) % WIDTH):
            line[t] = 0.0


@jit
def add_stored(
    matrix: Array, sources: Array, weights: Array, targets: Array, out: Array, first: int
) -> None:
    """Do what `add_products` does, for stored values, one sum and rising targets."""
    totals, low, span = out[first:], targets[0], targets[-1] + 1 - targets[0]
    if span > _SPAN_WORTH_STREAMING * len(targets):
        for i in range(len(sources)):
            row, weight = matrix[sources[i]], weights[i]
            for t in range(len(targets)):
                totals[t] = fma(weight, row[np.uint64(targets[t])], totals[t])
        return
    line = np.zeros(span)
    for t in range(len(targets)):
        line[targets[t] - low] = totals[t]
    for i in range(0, len(sources), 2):
        other = min(i + 1, len(sources) - 1)
        row, next_row = matrix[sources[i], low:], matrix[sources[other], low:]
        weight, next_weight = weights[i], weights[other] * (other - i)
        for t in range(span):
            line[t] = fma(next_weight, next_row[t], fma(weight, row[t], line[t]))
    for t in range(len(targets)):
        totals[t] = line[targets[t] - low]


@jit
def _pack(points: Points, targets: Array, panel: _Panel) -> None:
    n_lines = 1
    for lane in range(len(targets)):
        start, end = points.starts[targets[lane]], points.starts[targets[lane] + 1]
        panel.squared_norms[lane] = points.squared_norms[targets[lane]]
        if points.is_dense:
            for k in range(end - start):
                panel.values[np.uint64(k * WIDTH + lane)] = points.values[np.uint64(start + k)]
            continue
        for at in range(start, end):
            feature = points.columns[at]
            if panel.line_of[feature] == 0:
                panel.line_of[feature] = n_lines
                store(panel.values, n_lines * WIDTH, spread(0.0))
                n_lines += 1
            panel.values[panel.line_of[feature] * WIDTH + lane] = points.values[at]


@jit
def _unpack(points: Points, targets: Array, panel: _Panel) -> None:
    if not points.is_dense:
        for target in targets:
            for at in range(points.starts[target], points.starts[target + 1]):
                panel.line_of[points.columns[at]] = 0


@jit
def _fill_tile(formula: Formula, points: Points, sources: Array, panel: _Panel) -> None:
    if points.is_dense:
        _dense_dots(points, sources, panel)
    else:
        _sparse_dots(points, sources, panel)
    target_norms = load(panel.squared_norms, 0)
    for i in range(len(sources)):
        values = load(panel.tile, i * WIDTH)
        if formula.kind != POLYNOMIAL:
            norms = target_norms + points.squared_norms[sources[i]]
            values = maximum(fma(values, -2.0, norms), 0.0)
        store(panel.tile, i * WIDTH, _finish(formula, values))


@jit
def _dense_dots(points: Points, sources: Array, panel: _Panel) -> None:
    """Take four sources at a time, so that each load from the panel serves four products."""
    x, last = points.values, len(sources) - 1
    for i in range(0, len(sources), 4):
        a = points.starts[sources[i]]
        b = points.starts[sources[min(i + 1, last)]]
        c = points.starts[sources[min(i + 2, last)]]
        d = points.starts[sources[min(i + 3, last)]]
        dots_a = dots_b = dots_c = dots_d = spread(0.0)
        for k in range(points.n_features):
            line = load(panel.values, k * WIDTH)
            dots_a = fma(x[np.uint64(a + k)], line, dots_a)
            dots_b = fma(x[np.uint64(b + k)], line, dots_b)
            dots_c = fma(x[np.uint64(c + k)], line, dots_c)
            dots_d = fma(x[np.uint64(d + k)], line, dots_d)
        store(panel.tile, i * WIDTH, dots_a)
        store(panel.tile, (i + 1) * WIDTH, dots_b)
        store(panel.tile, (i + 2) * WIDTH, dots_c)
        store(panel.tile, (i + 3) * WIDTH, dots_d)


@jit
def _sparse_dots(points: Points, sources: Array, panel: _Panel) -> None:
    for i in range(len(sources)):
        dots = spread(0.0)
        for at in range(points.starts[sources[i]], points.starts[sources[i] + 1]):
            line = load(panel.values, panel.line_of[points.columns[np.uint64(at)]] * WIDTH)
            dots = fma(points.values[np.uint64(at)], line, dots)
        store(panel.tile, i * WIDTH, dots)


@jit
def _finish(formula: Formula, values: Any) -> Any:
    if formula.kind == RBF:
        return exp2(values * (-formula.gamma * _LOG2_E))
    if formula.kind == SQUARED_DISTANCE:
        return values
    power, base, degree = spread(1.0), fma(values, formula.gamma, formula.coef0), formula.degree
    while degree > 0:
        if degree & 1:
            power = power * base
        base, degree = base * base, degree >> 1
    return power
