"""The first pass over labelled blocks: check them, count the classes and draw a sample."""

import zlib
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.distributed.blocks import Blocks, Labelled, LabelledBlocks
from marginfold.distributed.folds import (
    FEW_GROUPS,
    BlockFolds,
    FoldScheme,
    Places,
    hash_groups,
    ranks_within,
)
from marginfold.models.columns import Columns
from marginfold.rows.build import dense_rows
from marginfold.rows.moments import Moments
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.svm.out_of_core.passes import MAX_FEATURES, rows_wanted
from marginfold.svm.out_of_core.records import Block, Geometry
from marginfold.svm.units import PLAIN, Units
from marginfold.svm.working_set import draw_sample
from marginfold.tuning.numbers import check_target, check_weights
from marginfold.tuning.targets import Targets, encode_targets, plain_labels

MAX_CLASSES = 1000
IN_MEMORY = "If the data fit in memory, call .compute() on them first."
# A shuffle moves whole runs of rows, so a few rows beside all the labels show it.
_ROWS_IN_FINGERPRINT = 256


class _Count(NamedTuple):
    """One block's labels with their rows and weights, its groups if few, and its sample."""

    labels: Array
    counts: Array
    totals: Array
    groups: Array | None
    sample: Array
    sample_weights: Array
    sample_values: Array
    places: Places
    fingerprint: int


class FirstPass(NamedTuple):
    """What one pass tells. `targets` has one row for each label, with all its weight.

    The blocks' codes number those labels. `totals` are their weights before any class weight.
    A numeric target counts as one label. `targets` is then the sample's, and the codes are its
    values in `units`.
    """

    columns: Columns
    blocks: Blocks
    sample: Block
    geometry: Geometry
    targets: Targets
    totals: Array
    folds: BlockFolds | None
    units: Units


@dataclass(frozen=True)
class _Coding:
    """Turns a labelled block into numbers. `firsts[k]` counts each label's rows before block k."""

    columns: Columns
    user: str
    labels: pd.Index
    firsts: Array
    fingerprints: dict[int, int]
    folds: BlockFolds | None
    units: Units | None  # Of a numeric target.

    def block(self, X: Any, weights: Array, places: Places, values: Array) -> Block:
        folds = np.zeros(len(weights), np.intp) if self.folds is None else self.folds.of(places)
        codes = places.labels if self.units is None else self.units.targets(values)
        return Block(X, codes, weights, folds)

    def among_all(self, places: Places, labels: Array, number: int) -> Places:
        """Turn places within a block, whose labels are `labels`, into places among all rows."""
        known = self.labels.get_indexer(labels)
        if (known < 0).any():
            raise _changed(number)
        found, firsts = known[places.labels], self.firsts[number]
        ranks = places.ranks if self.folds is None else places.ranks + firsts[found]
        return Places(places.rows + firsts.sum(), found, ranks, places.groups)


def first_pass(
    data: LabelledBlocks,
    class_weight: Any,
    centred: bool,
    scheme: FoldScheme | None = None,
    numeric: bool = False,
) -> FirstPass:
    """Read the blocks once. `centred` says that the model will have an intercept."""
    labelled, columns = data.blocks, data.columns
    if columns.count > MAX_FEATURES:
        raise InputError(
            f"X has {columns.count:,} features, past the limit of {MAX_FEATURES:,} for data in "
            f"blocks. {IN_MEMORY}"
        )
    parts = labelled.reduce(_count, (columns, data.user, len(labelled.parts), numeric), _joined)
    counts = {number: count for number, count in enumerate(_joined(parts)) if count is not None}
    if not counts:
        raise InputError("X has no rows.")

    numbers, labels = _factorised(np.concatenate([count.labels for count in counts.values()]))
    totals = np.bincount(numbers, np.concatenate([count.totals for count in counts.values()]))
    if numeric:
        targets = _sampled_target(list(counts.values()), totals)
        units = Units.of(targets.codes, targets.sample_weight, centred)
    else:
        targets, units = encode_targets(labels, len(labels), totals, class_weight), PLAIN
    index, table = pd.Index(labels), np.zeros((len(labelled.parts) + 1, len(labels)), np.int64)
    for number, count in counts.items():
        table[number + 1, index.get_indexer(count.labels)] = count.counts
    groups = _few_groups([count.groups for count in counts.values()])
    folds = None if scheme is None else BlockFolds(scheme, table.sum(axis=0), groups)
    by_place = scheme is not None and scheme.kind != "groups"
    fingerprints = {number: count.fingerprint for number, count in counts.items() if by_place}
    coding = _Coding(
        columns,
        data.user,
        index,
        table.cumsum(axis=0),
        fingerprints,
        folds,
        units if numeric else None,
    )

    drawn = [
        coding.block(
            c.sample,
            c.sample_weights,
            coding.among_all(c.places, c.labels, number),
            c.sample_values,
        )
        for number, c in counts.items()
    ]
    sample = Block(*map(np.concatenate, zip(*drawn, strict=True)))
    geometry = _geometry(table[1:].sum(axis=1), sample, centred, units)
    return FirstPass(
        columns, labelled.then(_coded, coding), sample, geometry, targets, totals, folds, units
    )


def _sampled_target(counts: list[_Count], totals: Array) -> Targets:
    check_weights(totals, len(totals))
    values = np.concatenate([count.sample_values for count in counts])
    return check_target(values, len(values), np.concatenate([c.sample_weights for c in counts]))


def _as_one_label(block: Labelled, numeric: bool) -> tuple[Labelled, Array]:
    """Take any numeric target out of a block, and leave one label in its place."""
    zeros = np.zeros(block.X.shape[0], np.int8)
    if not numeric:
        return block, zeros
    return block._replace(y=zeros), check_target(block.y, len(zeros)).labels


def _count(block: Labelled, _: int, shared: tuple[Columns, str, int, bool]) -> list[_Count | None]:
    columns, user, n_blocks, numeric = shared
    if not block.X.shape[0]:
        return [None]
    block, values = _as_one_label(block, numeric)
    X, (weights, labels, places) = columns.new_rows(block.X, user), _described(block, True)
    if X.dtype == np.float64 and max(X.max(), -X.min()) > 1e50:
        raise InputError("X holds values beyond 1e50, whose products overflow. Rescale it.")
    # The other blocks' lengths are not known yet, so take them to be like this one.
    size = rows_wanted(X.shape[0] * n_blocks, X.shape[1]) // n_blocks
    rows, factors = draw_sample(places.labels, weights, size, range(len(labels)))
    drawn = Places(*(None if part is None else part[rows] for part in places))  # type: ignore[arg-type]
    counts, totals = np.bincount(places.labels), np.bincount(places.labels, weights)
    sample = dense_rows(X, rows), weights[rows] * factors, values[rows], drawn
    return [
        _Count(
            labels, counts, totals, _few_groups([places.groups]), *sample, _fingerprint(X, places)
        )
    ]


def _coded(block: Labelled, number: int, coding: _Coding) -> Block:
    n_rows = block.X.shape[0]
    if n_rows != (coding.firsts[number + 1] - coding.firsts[number]).sum():
        raise _changed(number)
    if not n_rows:
        none = np.zeros(0, np.intp)
        return Block(np.zeros((0, coding.columns.count), np.float32), none, none, none)
    block, values = _as_one_label(block, coding.units is not None)
    weights, labels, places = _described(block, coding.folds is not None)
    X = coding.columns.new_rows(block.X, coding.user)
    if coding.fingerprints and coding.fingerprints[number] != _fingerprint(X, places):
        raise InputError(
            f"The rows of block {number} changed order between two passes, as they do after a "
            "merge or a shuffle, so held-out rows would be trained on. Call persist() on the data "
            "first, or save them to files."
        )
    places = coding.among_all(places, labels, number)
    return coding.block(X, weights, places, values)


def _fingerprint(X: Matrix, places: Places) -> int:
    """Return a number that changes with the order of the rows."""
    rows = dense_rows(X, slice(None, None, X.shape[0] // _ROWS_IN_FINGERPRINT + 1))
    # The last digits of a computed column may differ from one worker to another.
    digits = np.frexp(rows)[0].astype(np.float32)
    return zlib.crc32(digits.tobytes() + places.labels.astype(np.int16).tobytes())


def _described(block: Labelled, ranked: bool) -> tuple[Array, Array, Places]:
    """Return the rows' weights, the distinct labels, and the rows' places within the block."""
    numbers, labels = _factorised(block.y)
    rows = np.arange(len(numbers))
    groups = None if block.groups is None else hash_groups(block.groups)
    weights = np.ones(len(rows)) if block.sample_weight is None else block.sample_weight
    return weights, labels, Places(rows, numbers, ranks_within(numbers) if ranked else rows, groups)


def _factorised(y: Any) -> tuple[Array, Array]:
    numbers, labels = pd.factorize(plain_labels(y))
    if (numbers < 0).any():
        raise InputError("Input y contains NaN or None. Remove the rows with no label.")
    if len(labels) > MAX_CLASSES:
        raise InputError(
            f"y has more than {MAX_CLASSES:,} different values, the limit for Dask data. If it is "
            "continuous, use a regressor or put it in bands."
        )
    return numbers, np.asarray(labels)


def _few_groups(hashes: list[Array | None]) -> Array | None:
    known = [part for part in hashes if part is not None]
    if len(known) < len(hashes):
        return None
    distinct = pd.unique(np.concatenate(known))
    return np.sort(distinct) if len(distinct) <= FEW_GROUPS else None


def _joined(lists: list[list[Any]]) -> list[Any]:
    return list(chain.from_iterable(lists))


def _changed(number: int) -> InputError:
    return InputError(
        f"Block {number} changed between two passes. The data must be the same each time that "
        "they are computed."
    )


def _geometry(sizes: Array, sample: Block, centred: bool, units: Units) -> Geometry:
    columns = Moments.of(sample.X, sample.weights)
    centre, offset = columns.mean * centred, abs(units.centre) / units.scale
    return Geometry(sizes, centre, columns.spreads(centred), sample.X.itemsize, offset)
