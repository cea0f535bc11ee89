"""The Ho–Kashyap rule (Lauer et al., 2004, equations 6 and 7), on many problems at once.

Each problem is a lane: one column of `targets`, which holds y × B for the signs y and margins B,
scaled like the rows of the basis. An iteration fits the targets by least squares (equation 6),
then moves each target towards a fitted value that lies beyond it (equation 7). A target of zero
never moves, which is how a lane leaves a row out. Lanes share the basis, so an iteration is two
matrix products.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.runtime.tasks import check_stop, stop_flag

# A step this small is rounding. No later step is longer, so the remaining iterations are skipped.
SETTLED = 1e-15
# A step this small, against the weight of the wrong rows, cannot put them right.
STALLED = 1e-9

_VALUES_PER_TILE = 20_000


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


def start_lanes(
    vectors: Array, targets: Array, shrinkage: Array, left_out: tuple[Array, Array] | None = None
) -> Lanes:
    """Return the state before iteration 1. `left_out` is `probe` and `own`."""
    sums = vectors.T @ targets
    probe, own = (sums[:0], sums[:0]) if left_out is None else left_out
    arrays = targets, sums, shrinkage, probe, own, sums, sums[0], sums[0]
    return Lanes(*map(_aligned, arrays))


def advance(
    vectors: Array, lanes: Lanes, learning_rate: float, n_iter: int, *, watch: bool, record: bool
) -> tuple[int, Array]:
    """Run up to `n_iter` iterations, overwriting `lanes`. Return their number and their record.

    With `watch` it stops once any lane is right on every row or has stalled, and otherwise once
    all have settled. The record is shaped (n_done, rank, n_lanes) and holds the coordinates;
    for leave-one-out it is shaped (n_done, 1, n_lanes) and holds the left-out rows' values.
    """
    rank, n_lanes = lanes.sums.shape
    history = np.empty((n_iter if record else 0, 1 if len(lanes.probe) else rank, n_lanes))
    tile = min(len(vectors), max(64, min(1024, _VALUES_PER_TILE // max(rank, n_lanes))))
    fitted, part, sums = (_aligned(np.zeros((size, n_lanes))) for size in (tile, rank, rank))
    n_done = _iterate(
        vectors, lanes, 2 * learning_rate, n_iter, watch, history, fitted, part, sums, stop_flag()
    )
    check_stop()
    return n_done, history[:n_done]


def _aligned(array: Array) -> Array:
    """Copy to the start of a cache line. Small matrix products are much slower elsewhere."""
    buffer = np.empty(array.size + 8)
    start = -buffer.ctypes.data % 64 // 8
    copy = buffer[start : start + array.size].reshape(array.shape)
    copy[...] = array
    return copy


@fast_jit
def _iterate(
    vectors: Array,
    lanes: Lanes,
    gain: float,
    n_iter: int,
    watch: bool,
    history: Array,
    fitted: Array,
    part: Array,
    sums: Array,
    stop: Array,
) -> int:
    for iteration in range(n_iter):
        _fit_targets(lanes, history[iteration : iteration + 1])
        # Each tile of rows is still in the cache for its second product.
        for start in range(0, len(vectors), len(fitted)):
            rows = vectors[start : start + len(fitted)]
            targets = lanes.targets[start : start + len(fitted)]
            values = fitted[: len(rows)]
            np.dot(rows, lanes.coordinates, values)
            if watch:
                _weigh_wrong_rows(values, targets, lanes.wrong)
            _raise_margins(values.reshape(-1), targets.reshape(-1), gain)
            np.dot(rows.T, targets, part)
            _add(part.reshape(-1), sums.reshape(-1))
        if _take_step(lanes, sums, gain, watch) or stop[0]:
            return iteration + 1
    return n_iter


@inner_jit
def _fit_targets(lanes: Lanes, record: Array) -> None:
    """Equation 6. A left-out row takes its own fitted value as its target, and so pulls nothing."""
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
    for at in range(len(targets)):
        error = values[at] - targets[at]
        targets[at] += gain * error if error * targets[at] > 0 else 0.0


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
    for at in range(len(total)):
        total[at] += part[at]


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
