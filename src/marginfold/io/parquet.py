"""A Parquet file, with the categories and the index that pandas would find in it."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from marginfold.io.cells import Cells
from marginfold.io.delimited_rows import ROWS_IN_BLOCK
from marginfold.io.header import column_names
from marginfold.io.text import reading

SIGNATURE = b"PAR1"
_CELLS_IN_BLOCK = 1 << 21


class Columns(NamedTuple):
    """The columns in plain types, and those that are declared as categories or as the index."""

    schema: pa.Schema
    categories: set[str]
    row_labels: set[str]

    @classmethod
    def of(cls, stored: pa.Schema) -> "Columns":
        """Read a file's schema. Only pandas' own notes in it show that numbers are categories."""
        notes = stored.pandas_metadata or {}
        coded = {f.name for f in stored if pa.types.is_dictionary(f.type)}
        coded |= {
            column.get("field_name")
            for column in notes.get("columns", ())
            if column.get("pandas_type") == "categorical"
        }
        index = {name for name in notes.get("index_columns", ()) if isinstance(name, str)}
        return cls(pa.schema((f.name, _plain(f.type)) for f in stored), coded, index)

    def cells(self, blocks: Iterable[pa.Table]) -> Cells:
        """Describe blocks with these columns. An index with no name is called "row id"."""
        stored = self.schema.names
        titles = [re.sub(r"^__(index_level_\d+|null_dask_index)__$", "row id", n) for n in stored]
        names = list(zip(column_names(titles, len(titles)), stored, strict=True))
        return Cells(
            [name for name, _ in names],
            (block.cast(self.schema) for block in blocks),
            categories={name for name, own in names if own in self.categories},
            row_labels=[name for name, own in names if own in self.row_labels],
        )


def _plain(kind: Any) -> Any:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    return {pa.string_view(): pa.string(), pa.binary_view(): pa.binary()}.get(kind, kind)


@contextmanager
def open_parquet(path: Path) -> Iterator[Any]:
    """Open a file to be read in bounded memory."""
    from pyarrow import parquet

    with reading(path), open(path, "rb") as file:
        # In nanoseconds, the old INT96 times would wrap round after the year 2262.
        yield parquet.ParquetFile(
            file, pre_buffer=False, buffer_size=1 << 16, coerce_int96_timestamp_unit="us"
        )


def read_parquet(path: Path) -> Cells:
    """Open a Parquet file as a table."""
    with open_parquet(path) as source:
        stored, size = source.schema_arrow, source.metadata.num_rows
    columns = Columns.of(stored)
    # An index of evenly spaced numbers is stored as its range alone.
    ranges = {
        str(index["name"]): index
        for index in (stored.pandas_metadata or {}).get("index_columns", ())
        if isinstance(index, dict) and index["name"] not in (None, *stored.names)
    }

    def blocks() -> Iterator[pa.Table]:
        n_rows, fitting = 0, _CELLS_IN_BLOCK // max(1, len(stored))
        with open_parquet(path) as source:
            for batch in source.iter_batches(np.clip(fitting, 256, ROWS_IN_BLOCK)):
                block, rows = pa.table(batch), np.arange(n_rows, n_rows := n_rows + len(batch))
                for name, index in ranges.items():
                    block = block.append_column(name, [index["start"] + index["step"] * rows])
                yield block

    schema = pa.schema([*columns.schema, *(pa.field(name, pa.int64()) for name in ranges)])
    cells = Columns(schema, columns.categories, {*columns.row_labels, *ranges}).cells(blocks())
    return replace(cells, size=size)
