"""The Ho–Kashyap rule (Lauer et al., 2004, equations 6 and 7), on many problems at once.

Each problem is a lane: one column of `targets`, which holds y × B for the signs y and margins B,
scaled like the rows of the basis. An iteration fits the targets by least squares (equation 6),
then moves each target towards a fitted value that lies beyond it (equation 7). A target of zero
never moves, which is how a lane leaves a row out. Lanes share the basis, so an iteration is two
matrix products.
"""

from typing import NamedTuple

import numpy as np

from marginfold.ho_kashyap.factorise import Factors
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import check_stop, stop_flag

# A step this small is rounding. No later step is longer, so the remaining iterations are skipped.
SETTLED = 1e-15
# A step this small, against the weight of the wrong rows, cannot put them right.
STALLED = 1e-9

_VALUES_PER_TILE = 18_432


class Lanes(NamedTuple):
    """The state of the iteration. Arrays have one column for each lane."""

    targets: Array  # (n_rows, n_lanes)
    sums: Array  # (rank, n_lanes): `vectors.T @ targets`.
    shrinkage: Array  # (rank, n_lanes)
    # For leave-one-out, the left-out row's fitted value is `probe · sums`, and it counts as a
    # target through its row of the basis, `own`. Otherwise both have no rows.
    probe: Array
    own: Array
    coordinates: Array  # (rank, n_lanes): the latest fit.
    wrong: Array  # (n_lanes,): the weight of the rows that it gets wrong, if watched.
    steps: Array  # (n_lanes,): how far `sums` moved after it.

    def select(self, lanes: Array) -> "Lanes":
        """Return a copy of some lanes."""
        return Lanes(*(_aligned(array[..., lanes]) for array in self))


class _Rows(NamedTuple):
    """The basis: `vectors`, times a CSR matrix in front if that has any rows."""

    vectors: Array
    data: Array
    indices: Array
    indptr: Array
    places: Array  # The row of each stored value, counted within its tile.


class _Work(NamedTuple):
    """Scratch arrays, with one column for each lane."""

    values: Array  # The fit on one tile of rows.
    part: Array  # One tile's share of `sums`.
    sums: Array
    weights: Array  # For a sparse front: the fit, and the sums, in terms of its columns.
    totals: Array


def start_lanes(
    factors: Factors, targets: Array, shrinkage: Array, left_out: tuple[Array, Array] | None = None
) -> Lanes:
    """Return the state before iteration 1. `left_out` is `probe` and `own`."""
    sums = factors.vectors.T @ (targets if factors.front is None else factors.front.T @ targets)
    probe, own = (sums[:0], sums[:0]) if left_out is None else left_out
    arrays = targets, sums, shrinkage, probe, own, sums, sums[0], sums[0]
    return Lanes(*map(_aligned, arrays))


def advance(
    factors: Factors, lanes: Lanes, learning_rate: float, n_iter: int, *, watch: bool, record: bool
) -> tuple[int, Array]:
    """Run up to `n_iter` iterations, overwriting `lanes`. Return their number and their record.

    With `watch` it stops once any lane is right on every row or has stalled, and otherwise once
    all have settled. The record is shaped (n_done, rank, n_lanes) and holds the coordinates;
    for leave-one-out it is shaped (n_done, 1, n_lanes) and holds the left-out rows' values.
    """
    rank, n_lanes = lanes.sums.shape
    history = np.empty((n_iter if record else 0, 1 if len(lanes.probe) else rank, n_lanes))
    tile = min(len(lanes.targets), max(64, min(1024, _VALUES_PER_TILE // max(rank, n_lanes))))
    rows = _tiled_rows(factors, tile)
    width = 0 if factors.front is None else len(factors.vectors)
    work = _Work(*(_aligned(np.zeros((n, n_lanes))) for n in (tile, rank, rank, width, width)))
    n_done = _iterate(rows, lanes, work, 2 * learning_rate, n_iter, watch, history, stop_flag())
    check_stop()
    return n_done, history[:n_done]


def _tiled_rows(factors: Factors, tile: int) -> _Rows:
    """Indices are unsigned, so that the compiled loops need not test them for negative values."""
    if (front := factors.front) is None:
        none = np.zeros(0, np.uint32)
        return _Rows(factors.vectors, np.zeros(0), none, none, np.zeros(0, np.uint16))
    places = (np.arange(front.shape[0]) % tile).astype(np.uint16).repeat(np.diff(front.indptr))
    indices, indptr = front.indices.view(np.uint32), front.indptr.view(np.uint32)
    return _Rows(factors.vectors, front.data, indices, indptr, places)


def _aligned(array: Array) -> Array:
    """Copy to the start of a cache line. Small matrix products are much slower elsewhere."""
    buffer = np.empty(array.size + 8)
    start = -buffer.ctypes.data % 64 // 8
    copy = buffer[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


@fast_jit
def _iterate(
    rows: _Rows,
    lanes: Lanes,
    work: _Work,
    gain: float,
    n_iter: int,
    watch: bool,
    history: Array,
    stop: Array,
) -> int:
    sparse, tile = len(rows.indptr) > 0, len(work.values)
    for iteration in range(n_iter):
        _fit_targets(lanes, history[iteration : iteration + 1])
        if sparse:
            np.dot(rows.vectors, lanes.coordinates, work.weights)
        # Each tile of rows is still in the cache for its second product.
        for start in range(0, len(lanes.targets), tile):
            vectors = rows.vectors[start : start + tile]
            targets = lanes.targets[start : start + tile]
            values = work.values[: len(targets)]
            if sparse:
                span = slice(rows.indptr[start], rows.indptr[start + len(targets)])
                data, columns, places = rows.data[span], rows.indices[span], rows.places[span]
                _clear(values)
                _add_product(data, places, columns, work.weights, values)
            else:
                np.dot(vectors, lanes.coordinates, values)
            if watch:
                _weigh_wrong_rows(values, targets, lanes.wrong)
            _raise_margins(values, targets, gain)
            if sparse:
                _add_product(data, columns, places, targets, work.totals)
            else:
                np.dot(vectors.T, targets, work.part)
                _add(work.part, work.sums)
        if sparse:
            np.dot(rows.vectors.T, work.totals, work.sums)
            _clear(work.totals)
        if _take_step(lanes, work.sums, gain, watch) or stop[0]:
            return iteration + 1
    return n_iter


@inner_jit
def _add_product(data: Array, to: Array, of: Array, source: Array, total: Array) -> None:
    """Add a sparse product. One flat loop avoids a mispredicted branch at the end of each row."""
    if total.shape[1] == 1:
        for at in range(len(data)):
            total[to[at], 0] += data[at] * source[of[at], 0]
        return
    for at in range(len(data)):
        value, into, taken = data[at], total[to[at]], source[of[at]]
        for lane in range(len(into)):
            into[lane] += value * taken[lane]


@inner_jit
def _fit_targets(lanes: Lanes, record: Array) -> None:
    """Equation 6. A left-out row takes its own fitted value as its target, so it has no effect."""
    sums, shrinkage, coordinates = lanes.sums, lanes.shrinkage, lanes.coordinates
    rank, n_lanes = sums.shape
    for lane in range(n_lanes):
        lanes.wrong[lane] = 0.0
    if len(lanes.probe):
        for lane in range(n_lanes):
            record[0, 0, lane] = 0.0
        for k in range(rank):
            for lane in range(n_lanes):
                record[0, 0, lane] += lanes.probe[k, lane] * sums[k, lane]
        for k in range(rank):
            for lane in range(n_lanes):
                total = sums[k, lane] + lanes.own[k, lane] * record[0, 0, lane]
                coordinates[k, lane] = shrinkage[k, lane] * total
        return
    for k in range(rank):
        for lane in range(n_lanes):
            coordinates[k, lane] = shrinkage[k, lane] * sums[k, lane]
            if len(record):
                record[0, k, lane] = coordinates[k, lane]


@inner_jit
def _raise_margins(values: Array, targets: Array, gain: float) -> None:
    """Equation 7: B += μ(e + |e|), where the error e is y × (value − target)."""
    for at in range(targets.size):
        target = targets.flat[at]
        error = values.flat[at] - target
        targets.flat[at] = target + (gain * error if error * target > 0 else 0.0)


@inner_jit
def _weigh_wrong_rows(values: Array, targets: Array, wrong: Array) -> None:
    for lane in range(len(wrong)):
        total = 0.0
        for row in range(len(values)):
            weight = targets[row, lane] ** 2
            # A row within rounding of the boundary is not separated.
            total += weight if values[row, lane] * targets[row, lane] <= 1e-10 * weight else 0.0
        wrong[lane] += total


@inner_jit
def _add(part: Array, total: Array) -> None:
    for at in range(total.size):
        total.flat[at] += part.flat[at]


@inner_jit
def _clear(array: Array) -> None:
    for at in range(array.size):
        array.flat[at] = 0.0


@inner_jit
def _take_step(lanes: Lanes, sums: Array, gain: float, watch: bool) -> bool:
    """Move the new `sums` into the lanes, leaving zeros, and say whether to stop."""
    rank, n_lanes = sums.shape
    steps = lanes.steps
    for lane in range(n_lanes):
        steps[lane] = 0.0
    for k in range(rank):
        for lane in range(n_lanes):
            steps[lane] += (sums[k, lane] - lanes.sums[k, lane]) ** 2
            lanes.sums[k, lane] = sums[k, lane]
            sums[k, lane] = 0.0
    settled = True
    for lane in range(n_lanes):
        steps[lane] = np.sqrt(steps[lane])
        settled &= steps[lane] <= SETTLED * rank
        if watch and (lanes.wrong[lane] == 0 or steps[lane] <= gain * STALLED * lanes.wrong[lane]):
            return True
    return settled and not watch
