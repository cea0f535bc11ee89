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
from marginfold.rows.records import squared_reach
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit, inner_jit
from marginfold.svm.out_of_core.records import Block, Focus, Geometry, Request, Survey, Target
from marginfold.svm.problem import Loss
from marginfold.svm.row_terms import distance
from marginfold.svm.working_set import N_GROUPS, group_of

_ROWS_IN_CHUNK = 2048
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


class _Answers(NamedTuple):
    """One request's answer so far.

    Neighbouring requests put most rows on the same side, so `changes` holds only the difference
    between its sums and those of the request before it. `rounding` is the error of a residual.
    """

    loss: Loss
    focus: Focus
    rounding: float
    charged: Array
    changes: Array
    heap: Array
    buckets: Array


class _Chunk(NamedTuple):
    """Rows from `offset` on as (x − centre, 1, t). `groups` are those under the last request."""

    Z: Array
    offset: int
    targets: Array
    weights: Array
    squared_reach: Array
    bids: Array
    groups: Array


def survey_block(block: Block, number: int, this: Pass) -> list[Survey]:
    """Return a survey of this block for each request."""
    n_rows, centre, squares = len(block.codes), this.geometry.centre, this.geometry.squares
    scales = 1.0 / (np.maximum(squares, 1e-150) * max(1, np.count_nonzero(squares)))
    draws = 1.0 - np.random.default_rng([this.seed, number]).random(n_rows)
    reach, space = np.empty(n_rows), np.ones((_ROWS_IN_CHUNK, len(centre) + 2))
    runs = [
        (target, [_no_answers(request, number, this.geometry) for request in run])
        for target, run in groupby(this.requests, lambda request: request.goal.target)
    ]
    planes = [np.array([answers.focus.plane for answers in run]) for _, run in runs]
    for start in range(0, n_rows, _ROWS_IN_CHUNK):
        rows, Z = slice(start, start + _ROWS_IN_CHUNK), space[: n_rows - start]
        Z[:, :-2] = dense_rows(block.X, rows)
        _centre(Z, centre, scales, reach[rows])
        for (target, run), own in zip(runs, planes, strict=True):
            targets, weights = target.targets_and_weights(block, rows)
            Z[:, -1], bids = targets, weights * reach[rows] / draws[rows]
            chunk = _Chunk(Z, start, targets, weights, reach[rows], bids, np.full(len(Z), -1))
            for answers, values in zip(run, own @ Z[:, :-1].T, strict=True):
                _add_chunk(answers, chunk, values)
    return [found for pair in runs for found in _surveys(*pair, block, np.sqrt(reach), draws)]


def _no_answers(request: Request, number: int, geometry: Geometry) -> _Answers:
    focus, size = request.focus, len(request.focus.plane) + 1
    n_buckets = N_GROUPS << len(focus.cuts) if len(focus.cuts) else 0
    # A heap has one place to spare, for the best row that is not kept.
    heap, rounding = np.zeros((request.quotas[number] + 1, 4)), geometry.rounding(focus.plane)
    sums, buckets = np.zeros((N_GROUPS, size)), np.zeros((n_buckets, size))
    # Arrays that have crossed the network are read-only, for which Numba would compile again.
    focus = Focus(*map(np.array, focus))._replace(width=float(focus.width), n_doublings=0)  # type: ignore[arg-type]
    return _Answers(request.goal.loss, focus, rounding, np.zeros(1), sums, heap, buckets)


def _surveys(
    target: Target, run: list[_Answers], block: Block, reach: Array, draws: Array
) -> list[Survey]:
    surveys = []
    for answers, sums in zip(run, np.cumsum([one.changes for one in run], axis=0), strict=True):
        rest = sums - answers.buckets.reshape(-1, *sums.shape).sum(axis=0)
        threshold, heap = answers.heap[0, _PRIORITY], answers.heap[1:]
        heap = heap[heap[:, _PRIORITY] > 0.0]
        heap = heap[heap[:, _ROW].argsort()]
        index = heap[:, _ROW].astype(np.intp)
        inflation = np.maximum(1.0, threshold / (heap[:, _PRIORITY] * draws[index]))
        targets, own = target.targets_and_weights(block, index)
        facts = heap[:, _GROUP], targets, own, own * inflation, heap[:, _RESIDUAL], reach[index]
        crowding = len(heap) * np.sqrt(threshold or min(heap[:, _PRIORITY], default=0.0))
        surveys.append(
            Survey(
                float(answers.charged[0]),
                np.concatenate([rest, answers.buckets]),
                dense_rows(block.X, index),
                np.column_stack(facts),
                np.array([crowding]),
            )
        )
    return surveys


@fast_jit
def _centre(Z: Array, centre: Array, scales: Array, out: Array) -> None:
    """Centre the rows in place, and write their squared reach, which is long for unusual rows."""
    for i in range(len(Z)):
        row, total = Z[i], 0.0
        for j in range(len(centre)):
            row[j] -= centre[j]
            total += row[j] * row[j] * scales[j]
        out[i] = min(squared_reach(total), _LONGEST_REACH**2)


@fast_jit
def _add_chunk(answers: _Answers, chunk: _Chunk, values: Array) -> None:
    loss, floor, charged = answers.loss, answers.focus.width**2, 0.0
    residuals, distances = np.empty(len(values)), np.empty(len(values))
    for i in range(len(values)):
        residuals[i] = r = chunk.targets[i] - values[i]
        # The loss is taken at its worst, so that rounding cannot flatter the gap.
        tube = loss.epsilon - answers.rounding * chunk.squared_reach[i]
        above = -r if loss.mirrored & (chunk.targets[i] < 0.0) else r
        over, under = above - tube if above > tube else 0.0, -above - tube if -above > tube else 0.0
        charged += chunk.weights[i] * (loss.rise * over + loss.fall * under)
        squared = distance(loss, r) ** 2 / chunk.squared_reach[i]
        distances[i] = squared if squared > floor else floor
    answers.charged[0] += charged
    _sort_rows(answers, chunk, residuals, distances)


@inner_jit
def _sort_rows(answers: _Answers, chunk: _Chunk, residuals: Array, distances: Array) -> None:
    """Add each row to its group's sum, and offer it to the heap. `distances` are squared."""
    loss, heap, cuts, changes = answers.loss, answers.heap, answers.focus.cuts, answers.changes
    Z, weights, before = chunk.Z, chunk.weights, chunk.groups
    near = (_BUCKET_WIDTHS * answers.focus.width) ** 2 if len(cuts) else -1.0
    threshold = heap[0, _PRIORITY]
    for i in range(len(Z)):
        group = group_of(loss, chunk.targets[i], residuals[i])
        if group != before[i] and weights[i] > 0.0:
            add_multiple(weights[i], Z[i], changes[group])
            if before[i] >= 0:
                add_multiple(-weights[i], Z[i], changes[before[i]])
        before[i], bid = group, chunk.bids[i] * answers.focus.group_odds[group]
        if distances[i] <= near and weights[i] > 0.0:
            margin = chunk.targets[i] - np.copysign(loss.epsilon, residuals[i])
            for k in range(len(cuts)):
                group += (N_GROUPS << k) * (sum_products(cuts[k], Z[i]) > margin)
            add_multiple(weights[i], Z[i], answers.buckets[group])
            group += N_GROUPS
        if bid > threshold * distances[i]:
            _replace_least(heap, bid / distances[i], chunk.offset + i, group, residuals[i])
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
