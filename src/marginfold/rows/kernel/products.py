"""Kernel values from a blocked matrix product, with the kernel's formula fused into it.

K[s, t] pairs a *source* row with a *target* row. WIDTH targets at a time are transposed into a
panel, and each source is multiplied by the panel with its sums held in registers. A value is made
by the same operations whatever block it falls in, which BLAS does not promise. So results depend
neither on the number of threads nor on what a cache happens to hold.
"""

from typing import Any, NamedTuple

import numpy as np

from marginfold.rows.kernel.functions import DISTANCE, PRODUCT, Formula
from marginfold.rows.kernel.points import Points, true_distance
from marginfold.rows.lanes import WIDTH, exp2, fma, load, maximum, minimum, spread, store
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import exact_inner_jit, jit

_LOG2_E = float(np.log2(np.e))
_SOURCES_AT_ONCE = 64
_SPAN_WORTH_STREAMING = 5


class Weights(NamedTuple):
    """CSR arrays with sorted columns: one row for each sum, one column for each source."""

    values: Array
    columns: Array
    starts: Array


class _Panel(NamedTuple):
    values: Array  # (line, lane), flat. For sparse points, line 0 stays zero.
    line_of: Array  # For sparse points, the line of each feature.
    pairings: Array
    tile: Array  # (source, lane), flat: the kernel values of the current sources.


def aligned_empty(count: int) -> Array:
    """Allocate float64 values that start on a cache line, which doubles the speed of loads."""
    space = np.empty(count + 7)
    skip = -_address(space) // 8 % 8
    return space[skip : skip + count]


@jit
def _address(array: Array) -> int:
    """NumPy takes several microseconds to tell this, which small blocks cannot afford."""
    return array.ctypes.data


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
            _fill_tile(formula, source_points, batch, target_points, lanes, panel)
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
            batch = sources[s : s + _SOURCES_AT_ONCE]
            _fill_tile(formula, source_points, batch, target_points, lanes, panel)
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
    """Turn the measures of `formula` into its values, in whole lanes."""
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
def mirror(square: Array, top: int, bottom: int, start: int, stop: int) -> None:
    """Copy `square[top:bottom, start:stop]` across the diagonal, a cache line at a time."""
    for j in range(start, stop):
        for i in range(top, bottom):
            square[np.uint64(j), np.uint64(i)] = square[np.uint64(i), np.uint64(j)]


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


@exact_inner_jit
def _pack(points: Points, targets: Array, panel: _Panel) -> None:
    n_lines = 1
    for lane in range(len(targets)):
        start, end = points.starts[targets[lane]], points.starts[targets[lane] + 1]
        panel.pairings[lane] = points.pairings[targets[lane]]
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


@exact_inner_jit
def _unpack(points: Points, targets: Array, panel: _Panel) -> None:
    if not points.is_dense:
        for target in targets:
            for at in range(points.starts[target], points.starts[target + 1]):
                panel.line_of[points.columns[at]] = 0


@exact_inner_jit
def _fill_tile(
    formula: Formula, points: Points, sources: Array, others: Points, targets: Array, panel: _Panel
) -> None:
    if points.is_dense:
        _pair_dense(formula.measure, points, sources, panel)
    else:
        _pair_sparse(formula.measure, points, sources, panel)
    tile, pairings, in_doubt = panel.tile, load(panel.pairings, 0), False
    for i in range(len(sources) if formula.measure != PRODUCT else 0):
        source = np.uint64(sources[i])
        values = fma(load(tile, i * WIDTH), -2.0, pairings + points.pairings[source])
        store(tile, i * WIDTH, maximum(values, 0.0))
        in_doubt |= points.doubts[source] > 0.0
    for i in range(len(sources) if in_doubt else 0):
        doubt = points.doubts[np.uint64(sources[i])]
        if doubt > 0.0:
            for lane in range(len(targets)):
                if tile[i * WIDTH + lane] < doubt:
                    found = true_distance(
                        formula.measure, points, sources[i], others, targets[lane]
                    )
                    tile[i * WIDTH + lane] = found
    for at in range(0, len(sources) * WIDTH, WIDTH):
        store(tile, at, _finish(formula, load(tile, at)))


@exact_inner_jit
def _pair_dense(measure: int, points: Points, sources: Array, panel: _Panel) -> None:
    """Take four sources at a time, so that each load from the panel serves four sums."""
    x, last = points.values, len(sources) - 1
    for i in range(0, len(sources), 4):
        a = points.starts[sources[i]]
        b = points.starts[sources[min(i + 1, last)]]
        c = points.starts[sources[min(i + 2, last)]]
        d = points.starts[sources[min(i + 3, last)]]
        sums_a = sums_b = sums_c = sums_d = spread(0.0)
        for k in range(points.n_features):
            line = load(panel.values, k * WIDTH)
            p, q, r, s = (
                x[np.uint64(a + k)],
                x[np.uint64(b + k)],
                x[np.uint64(c + k)],
                x[np.uint64(d + k)],
            )
            if measure == DISTANCE:
                sums_a, sums_b = sums_a + minimum(line, p), sums_b + minimum(line, q)
                sums_c, sums_d = sums_c + minimum(line, r), sums_d + minimum(line, s)
            else:
                sums_a, sums_b = fma(p, line, sums_a), fma(q, line, sums_b)
                sums_c, sums_d = fma(r, line, sums_c), fma(s, line, sums_d)
        store(panel.tile, i * WIDTH, sums_a)
        store(panel.tile, (i + 1) * WIDTH, sums_b)
        store(panel.tile, (i + 2) * WIDTH, sums_c)
        store(panel.tile, (i + 3) * WIDTH, sums_d)


@exact_inner_jit
def _pair_sparse(measure: int, points: Points, sources: Array, panel: _Panel) -> None:
    """Take two sources at a time, since one sum would have to wait for its last term."""
    for i in range(0, len(sources), 2):
        first, second = sources[i], sources[min(i + 1, len(sources) - 1)]
        a, a_end = points.starts[first], points.starts[first + 1]
        b, b_end = points.starts[second], points.starts[second + 1]
        sums_a = sums_b = spread(0.0)
        n_both = min(a_end - a, b_end - b)
        for k in range(n_both):
            sums_a = _add_term(measure, points, a + k, panel, sums_a)
            sums_b = _add_term(measure, points, b + k, panel, sums_b)
        for at in range(a + n_both, a_end):
            sums_a = _add_term(measure, points, at, panel, sums_a)
        for at in range(b + n_both, b_end):
            sums_b = _add_term(measure, points, at, panel, sums_b)
        store(panel.tile, i * WIDTH, sums_a)
        store(panel.tile, (i + 1) * WIDTH, sums_b)


@exact_inner_jit
def _add_term(measure: int, points: Points, at: int, panel: _Panel, sums: Any) -> Any:
    line = load(panel.values, panel.line_of[points.columns[np.uint64(at)]] * WIDTH)
    value = points.values[np.uint64(at)]
    if measure == DISTANCE:
        return sums + minimum(maximum(line * np.copysign(1.0, value), 0.0), abs(value))
    return fma(value, line, sums)


@exact_inner_jit
def _finish(formula: Formula, values: Any) -> Any:
    if formula.decays:
        return exp2(values * (-formula.gamma * _LOG2_E))
    power, base, degree = spread(1.0), fma(values, formula.gamma, formula.coef0), formula.degree
    while degree > 0:
        if degree & 1:
            power = power * base
        base, degree = base * base, degree >> 1
    return power
