"""Answer many requests in one read of a block.

A band could hold more rows than the driver has room for, or be too narrow. So its edge is soft:
a row's priority falls with the square of its distance beyond the band's width, and is divided by
a random number. The rows of highest priority are kept, and each stands for others like it. This
is priority sampling (Duffield, Lund and Thorup, 2007), whose estimates of sums are unbiased.
"""

from itertools import groupby
from typing import NamedTuple

import numpy as np

from marginfold.rows.build import dense_rows
from marginfold.rows.operations import add_multiple, sum_products
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.out_of_core.records import Block, Geometry, Request, Survey, Target
from marginfold.svm.working_set import N_GROUPS

_ROWS_IN_CHUNK = 1024
# Rows within this many widths of the margin go into buckets.
_BUCKET_WIDTHS = 4.0
# This is the reach of a row with a value in a column that was constant in the sample.
_LONGEST_REACH = 100.0
# The columns of a heap of rows.
_PRIORITY, _ROW, _GROUP, _RESIDUAL = range(4)


class Pass(NamedTuple):
    """The requests of one pass, those of one target together. `seed` differs between passes."""

    requests: list[Request]
    geometry: Geometry
    seed: int


class _Tally(NamedTuple):
    """The requests of one target, and their answers so far.

    Neighbouring requests put most rows on the same side, so `changes[r]` holds only the difference
    between the sums of request r and of the one before it. Request r owns the rows of `heaps` and
    `buckets` from `starts[r]` to `starts[r + 1]`.
    """

    planes: Array
    taus: Array
    widths: Array
    group_odds: Array
    cuts: Array
    starts: Array
    losses: Array
    changes: Array
    heaps: Array
    buckets: Array


def survey_block(block: Block, number: int, this: Pass) -> list[Survey]:
    """Return a survey of this block for each request."""
    n_rows, (_, centre, squares, _) = len(block.codes), this.geometry
    scales = 1.0 / (np.maximum(squares, 1e-150) * max(1, np.count_nonzero(squares)))
    draws = 1.0 - np.random.default_rng([this.seed, number]).random(n_rows)
    reach, chunk = np.empty(n_rows), np.ones((_ROWS_IN_CHUNK, len(centre) + 1))
    runs = groupby(this.requests, lambda request: request.goal.target)
    tallies = [(target, _empty_tally(list(run), number)) for target, run in runs]
    for start in range(0, n_rows, _ROWS_IN_CHUNK):
        rows, Z = slice(start, start + _ROWS_IN_CHUNK), chunk[: n_rows - start]
        Z[:, :-1] = dense_rows(block.X, rows)
        _centre(Z, centre, scales, reach[rows])
        for target, tally in tallies:
            about = *target.signs_and_weights(block, rows), reach[rows], draws[rows]
            _add_chunk(tally, Z, tally.planes @ Z.T, start, *about)
    return [found for pair in tallies for found in _surveys(*pair, block, reach, draws)]


def _empty_tally(requests: list[Request], number: int) -> _Tally:
    goals, foci, quotas = zip(*requests, strict=True)
    planes, widths, group_odds, cuts, _ = zip(*foci, strict=True)
    n_requests, size = len(planes), len(planes[0])
    # A heap has one place to spare, for the best row that is not kept.
    lengths = [
        (quota[number] + 1, N_GROUPS << n_cuts if n_cuts else 0, n_cuts)
        for quota, n_cuts in zip(quotas, map(len, cuts), strict=True)
    ]
    starts = np.cumsum([(0, 0, 0), *lengths], axis=0, dtype=np.int64)
    return _Tally(
        np.array(planes),
        np.array([goal.tau for goal in goals], np.float64),
        np.array(widths, np.float64),
        np.array(group_odds),
        np.concatenate(cuts),
        starts,
        np.zeros(n_requests),
        np.zeros((n_requests, N_GROUPS, size)),
        np.zeros((starts[-1, 0], 4)),
        np.zeros((starts[-1, 1], size)),
    )


def _surveys(
    target: Target, tally: _Tally, block: Block, reach: Array, draws: Array
) -> list[Survey]:
    surveys = []
    for r, sums in enumerate(tally.changes.cumsum(axis=0)):
        (first, first_bucket, _), (end, end_bucket, _) = tally.starts[r : r + 2]
        buckets = tally.buckets[first_bucket:end_bucket]
        rest = sums - buckets.reshape(-1, *sums.shape).sum(axis=0)
        threshold, heap = tally.heaps[first, _PRIORITY], tally.heaps[first + 1 : end]
        heap = heap[heap[:, _PRIORITY] > 0.0]
        heap = heap[heap[:, _ROW].argsort()]
        index = heap[:, _ROW].astype(np.intp)
        inflation = np.maximum(1.0, threshold / (heap[:, _PRIORITY] * draws[index]))
        own = target.signs_and_weights(block, index)[1]
        facts = heap[:, _GROUP], own, own * inflation, heap[:, _RESIDUAL], reach[index]
        crowding = len(heap) * np.sqrt(threshold or min(heap[:, _PRIORITY], default=0.0))
        surveys.append(
            Survey(
                float(tally.losses[r]),
                np.concatenate([rest, buckets]),
                dense_rows(block.X, index),
                np.column_stack(facts),
                np.array([crowding]),
            )
        )
    return surveys


@fast_jit
def _centre(Z: Array, centre: Array, scales: Array, reach: Array) -> None:
    """Centre the rows in place. An unusual row has a long reach: its margin is less certain."""
    for i in range(len(Z)):
        row, total = Z[i], 0.0
        for j in range(len(centre)):
            row[j] -= centre[j]
            total += row[j] * row[j] * scales[j]
        reach[i] = min(np.sqrt(0.75 * total + 0.25), _LONGEST_REACH)


@fast_jit
def _add_chunk(
    tally: _Tally,
    Z: Array,
    values: Array,
    offset: int,
    signs: Array,
    weights: Array,
    reach: Array,
    draws: Array,
) -> None:
    n_rows = len(Z)
    bids, closeness, before = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.int64)
    residuals, distances = np.empty(n_rows), np.empty(n_rows)
    for i in range(n_rows):
        leverage = reach[i] * reach[i]
        bids[i], closeness[i], before[i] = weights[i] * leverage / draws[i], 1.0 / leverage, -1
    for r in range(len(values)):
        tau, floor, loss, value = tally.taus[r], tally.widths[r] ** 2, 0.0, values[r]
        for i in range(n_rows):
            residuals[i] = u = 1.0 - signs[i] * value[i]
            loss += weights[i] * (u if u > 0.0 else -tau * u)
            squared = u * u * closeness[i]
            distances[i] = squared if squared > floor else floor
        tally.losses[r] += loss
        _sort_rows(tally, r, Z, offset, signs, weights, bids, residuals, distances, before)


@inner_jit
def _sort_rows(
    tally: _Tally,
    r: int,
    Z: Array,
    offset: int,
    signs: Array,
    weights: Array,
    bids: Array,
    residuals: Array,
    distances: Array,
    before: Array,
) -> None:
    """Add each row to its group's sum, and offer it to the heap. `distances` are squared."""
    first, last = tally.starts[r], tally.starts[r + 1]
    heap, buckets = tally.heaps[first[0] : last[0]], tally.buckets[first[1] : last[1]]
    cuts, changes = tally.cuts[first[2] : last[2]], tally.changes[r]
    near = (_BUCKET_WIDTHS * tally.widths[r]) ** 2 if len(cuts) else -1.0
    threshold, group_odds = heap[0, _PRIORITY], tally.group_odds[r]
    for i in range(len(Z)):
        group = 2 * (signs[i] > 0.0) + (residuals[i] > 0.0)
        if group != before[i] and weights[i] > 0.0:
            add_multiple(weights[i], Z[i], changes[group])
            if before[i] >= 0:
                add_multiple(-weights[i], Z[i], changes[before[i]])
        before[i], bid = group, bids[i] * group_odds[group]
        if distances[i] <= near and weights[i] > 0.0:
            for k in range(len(cuts)):
                group += (N_GROUPS << k) * (sum_products(cuts[k], Z[i]) > signs[i])
            add_multiple(weights[i], Z[i], buckets[group])
            group += N_GROUPS
        if bid > threshold * distances[i]:
            _replace_least(heap, bid / distances[i], offset + i, group, residuals[i])
            threshold = heap[0, _PRIORITY]


@inner_jit
def _replace_least(heap: Array, priority: float, row: int, group: int, residual: float) -> None:
    place = 0
    while 2 * place + 1 < len(heap):
        child = 2 * place + 1
        if child + 1 < len(heap):
            child += heap[child + 1, _PRIORITY] < heap[child, _PRIORITY]
        if heap[child, _PRIORITY] >= priority:
            break
        for column in range(4):
            heap[place, column] = heap[child, column]
        place = child
    heap[place, _PRIORITY], heap[place, _ROW] = priority, row
    heap[place, _GROUP], heap[place, _RESIDUAL] = group, residual
