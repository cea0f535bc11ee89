"""Turn the pieces of a Parquet folder into labelled blocks, on Dask's workers."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.distributed.blocks import Blocks, Labelled, LabelledBlocks
from marginfold.distributed.folds import BlockFolds, Places, hash_groups, ranks_within
from marginfold.io.labels import MAX_CLASSES, as_labels, check_classes
from marginfold.io.parquet_folder import Folder, Piece, Reader
from marginfold.io.tables import Table
from marginfold.io.training_data import table_dataset
from marginfold.models.columns import Columns
from marginfold.rows.build import dense_rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import NOVELTY, REGRESS, Dataset
from marginfold.tables.encoder import ColumnEncoder, Summary, summarise
from marginfold.tables.kinds import NUMBER, kind_of
from marginfold.tables.ranges import Ranges
from marginfold.tables.text import Column, listing, look_up, loose_key

_ROWS_IN_SAMPLE = 50_000
# The sample takes runs of neighbours, which show numbering and IDs that repeat.
_RUN = 20
_NO_NOVELTY = "To learn what is normal, train needs one file, not a folder of Parquet files."
TRAINING, HELD_OUT, EVERY = (False,), (True,), (False, True)


def sample_of(folder: Folder) -> tuple[Dataset, Reader, Array | None]:
    """Choose the target and the features, from one pass that keeps a few rows.

    Also return a reader that keeps to their spelling, and the hash of each sampled row's group.
    """
    reader, pieces = folder.reader, folder.pieces()
    target = next(reader.tables(pieces[0])).target(reader.options)
    if target is None or reader.options.task == NOVELTY:
        raise InputError(_NO_NOVELTY)
    shared = reader, target, folder.n_rows // _ROWS_IN_SAMPLE + 1
    parts = Blocks(pieces).reduce(_sample, shared, pa.concat_tables)
    rows = pa.concat_tables(parts).combine_chunks()
    table = reader.table(rows.remove_column(rows.num_columns - 1))
    table = replace(table, rows=rows.columns[-1].to_numpy())
    data = _without_texts(table_dataset(table, reader.options))
    if data.task == NOVELTY:
        raise InputError(f"Column {target!r} has only the class {data.normal!r}. {_NO_NOVELTY}")
    options = replace(reader.options, group=data.group_name)
    return (
        data,
        replace(reader, options=options, spelling=table.spelling),
        _groups(table, data.group_name),
    )


def _without_texts(data: Dataset) -> Dataset:
    """Words would make more features than a fit in blocks can take."""
    if not data.texts:
        return data
    why = "free text, which a folder of Parquet files cannot use"
    if len(data.texts) == data.X.shape[1]:
        raise InputError(f"The only columns to learn from are {why}; save them as one file.")
    data.notes.append(f"Left out {listing(data.texts)} ({why}).")
    return replace(data, X=data.X.drop(columns=data.texts), texts=[])


def _sample(piece: Piece, _: int, shared: tuple[Reader, str, int]) -> pa.Table:
    """Take evenly spaced runs of rows, and more so that no class or variation is missed."""
    reader, target, stride = shared
    parts, first = [], piece.first
    for rows in reader.batches(piece):
        table = reader.table(rows, first)
        even = np.flatnonzero((table.rows - 1) // _RUN % stride == 0)
        extra = _scarce(table.column(target), even, reader.options.task)
        unlike = [_unlike(cells, even) for cells in table.cells.columns]
        chosen = np.unique(np.concatenate([even, extra, *unlike]))
        parts.append(rows.take(chosen).append_column("", pa.array(table.rows[chosen])))
        first += len(table)
    return pa.concat_tables(parts)


def _scarce(target: Column, chosen: Array, task: str | None) -> Array:
    """Return the first rows of each class that the chosen rows nearly lack."""
    are_many = len(pc.unique(target.cells)) > MAX_CLASSES
    if task == REGRESS or (are_many and task is None and kind_of(target) == NUMBER):
        return chosen[:0]
    labels = as_labels(target)
    if len(labels.categories) > MAX_CLASSES:
        check_classes(labels[labels.codes >= 0], f"Column {target.name!r}")
    codes = labels.codes.astype(np.intp) + 1
    scarce = (np.bincount(codes[chosen], minlength=codes.max() + 1) < 2)[codes]
    return np.flatnonzero(scarce & (ranks_within(codes) < 2))


def _unlike(cells: Any, chosen: Array) -> Array:
    """If the chosen cells are all the same, return the first rows of two different values."""
    if pa.types.is_nested(cells.type) or len(pc.unique(cells.take(chosen))) > 1:
        return chosen[:0]
    codes = pc.dictionary_encode(cells.combine_chunks(), null_encoding="encode").indices.to_numpy()
    return np.array([0, np.argmax(codes != 0)])


def _groups(table: Table, name: str | None) -> Array | None:
    if name is None:
        return None
    groups = as_labels(table.column(name))
    keys = [*(loose_key(str(group)) for group in groups.categories), ""]
    hashes = hash_groups(np.array(keys, object))[groups.codes]
    hashes[groups.codes < 0] = hash_groups(table.rows[groups.codes < 0])  # Each stands alone.
    return hashes


class Totals(NamedTuple):
    """The summaries of the training and the held-out rows, and the rows of each class in each.

    A numeric target counts as one class, and `sums` has its sum on each side.
    """

    summaries: list[Summary]
    counts: Array
    sums: Array


@dataclass(frozen=True)
class Examples:
    """Reads the labelled rows of pieces. Those of the first of `folds` are held out.

    A numeric target has no `classes`.
    """

    reader: Reader
    target: str
    classes: Array | None
    kinds: dict[str, str]
    ranges: Ranges
    folds: BlockFolds

    def totals(self, pieces: list[Piece]) -> Totals:
        """Summarise the columns, in one pass."""
        return _merged(Blocks(pieces).reduce(_totals, self, _merged))

    def blocks(
        self, pieces: list[Piece], encoder: ColumnEncoder, sides: tuple[bool, ...]
    ) -> LabelledBlocks:
        """Return `Labelled` blocks of the `TRAINING` rows, the `HELD_OUT` rows or `EVERY` row."""
        blocks = Blocks(pieces).then(_encoded, (self, encoder, sides))
        grouped = self.reader.options.group is not None
        return LabelledBlocks(
            blocks, Columns(encoder.model_.n_outputs), grouped, "marginfold train"
        )

    def read(self, table: Table, sides: tuple[bool, ...]) -> Labelled:
        """Return the typed columns, targets and groups' hashes of the rows on these sides."""
        y, first = self._targets(table), int(table.rows[0])
        table, y = _where(table, ~np.isnan(y)), y[~np.isnan(y)]
        codes = self.codes(y)
        groups = _groups(table, self.reader.options.group)
        held_out = (
            self.folds.of(Places(table.rows, codes, first + ranks_within(codes), groups)) == 0
        )
        table = _where(table, kept := np.isin(held_out, sides))
        columns = {name: table.values(name, kind) for name, kind in self.kinds.items()}
        frame = pd.DataFrame(columns, table.rows, copy=False)
        return Labelled(frame, y[kept], None, None if groups is None else groups[kept])

    def codes(self, y: Array) -> Array:
        """Return the number of each row's class, which is 0 for a numeric target."""
        return np.zeros(len(y), np.intp) if self.classes is None else y.astype(np.intp)

    def _targets(self, table: Table) -> Array:
        """Return each row's value or the number of its class, and NaN if it has none."""
        if self.classes is None:
            return table.numbers(self.target)
        labels = as_labels(table.column(self.target))
        known = look_up(map(str, labels.categories), [str(label) for label in self.classes])
        return np.append(np.where(known < 0, np.nan, known), np.nan)[labels.codes]


def _where(table: Table, kept: Array) -> Table:
    return table if kept.all() else table.where(kept)


def _totals(piece: Piece, _: int, examples: Examples) -> Totals:
    found, n_classes = [], 1 if examples.classes is None else len(examples.classes)
    for table in examples.reader.tables(piece):
        sides = [examples.read(table, side) for side in (TRAINING, HELD_OUT)]
        counts = [np.bincount(examples.codes(side.y), minlength=n_classes) for side in sides]
        found.append(
            Totals(
                [summarise(side.X, examples.kinds, ranges=examples.ranges) for side in sides],
                np.array(counts),
                np.array([side.y.sum() for side in sides]),
            )
        )
    return _merged(found)


def _merged(parts: list[Totals]) -> Totals:
    summaries, counts, targets = zip(*parts, strict=True)
    sums = [reduce(add, side) for side in zip(*summaries, strict=True)]
    # A column with a new value in every row must not fill the driver's memory.
    for levels in (summary.levels for summary in sums):
        levels.update({k: Counter(dict(v.most_common(_ROWS_IN_SAMPLE))) for k, v in levels.items()})
    return Totals(sums, np.sum(counts, axis=0), np.sum(targets, axis=0))


def _encoded(piece: Piece, _: int, shared: tuple[Examples, ColumnEncoder, Any]) -> Labelled:
    """Standardised columns lose nothing that matters in float32, which halves the traffic."""
    examples, encoder, sides = shared
    X = np.empty((piece.stop - piece.start, len(encoder.get_feature_names_out())), np.float32)
    targets, groups, n_rows = [], [], 0
    for table in examples.reader.tables(piece):
        frame, y, _weights, own = examples.read(table, sides)
        for start in range(0, len(y), step := (1 << 22) // X.shape[1]):
            rows = dense_rows(encoder.transform(frame.iloc[start : start + step]), slice(None))
            X[n_rows : n_rows + len(rows)] = rows
            n_rows += len(rows)
        targets.append(y)
        groups.append(own)
    labels: Any = np.concatenate(targets)
    if examples.classes is not None:
        labels = pd.Categorical.from_codes(examples.codes(labels), examples.classes)
    return Labelled(X[:n_rows], labels, None, None if own is None else np.concatenate(groups))
