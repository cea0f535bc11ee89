"""A folder of Parquet files, read as one table in pieces that each fit in a worker's memory."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from marginfold.io.options import ReadOptions
from marginfold.io.tables import Table, tables_of
from marginfold.io.text import reading
from marginfold.io.typed_formats import parquet_cells
from marginfold.tables.text import Spelling, listing

_CELLS_IN_TABLE = 1 << 22
# Small row groups are joined up to the first size, and a huge one is cut at the second.
_CELLS_IN_PIECE, _MOST_CELLS_IN_PIECE = 1 << 24, 1 << 26


def is_parquet_folder(path: Path) -> bool:
    """Say whether this is a folder whose Parquet files are the parts of one table."""
    return path.is_dir() and any(path.rglob("*.parquet"))


class _File(NamedTuple):
    """`keys` are the values that its folders' names give, such as year=2024."""

    path: Path
    keys: dict[str, Any]
    group_sizes: list[int]


class Piece(NamedTuple):
    """Rows `start` to `stop` of some row groups. `first` is its first row among all, from 0."""

    file: _File
    groups: list[int]
    start: int
    stop: int
    first: int


@dataclass(frozen=True)
class Reader:
    """Reads pieces as tables that all have the same columns, types and spelling."""

    source: str
    schema: pa.Schema
    options: ReadOptions
    spelling: Spelling

    def batches(self, piece: Piece) -> Iterator[pa.Table]:
        """Yield a piece's rows, a few at a time."""
        from pyarrow import parquet

        (path, keys, _), at = piece.file, 0
        with reading(path), open(path, "rb") as file:
            source = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
            size = max(256, _CELLS_IN_TABLE // len(self.schema))
            for batch in source.iter_batches(size, piece.groups, use_threads=False):
                rows = pa.table(batch[max(0, piece.start - at) : piece.stop - at])
                for name in keys.keys() - rows.column_names:
                    rows = rows.append_column(name, pa.repeat(keys[name], len(rows)))
                if len(rows):
                    yield rows.select(self.schema.names).cast(self.schema, safe=False)
                if (at := at + len(batch)) >= piece.stop:
                    return

    def table(self, rows: pa.Table, first: int = 0) -> Table:
        """Wrap rows that start at row `first` of the folder."""
        cells = parquet_cells(self.schema, iter([rows]))
        table = next(tables_of(cells, self.source, self.options, self.spelling))
        return replace(table, rows=table.rows + first)

    def tables(self, piece: Piece) -> Iterator[Table]:
        """Yield a piece as tables, whose rows are numbered through the whole folder."""
        first = piece.first
        for rows in self.batches(piece):
            yield self.table(rows, first)
            first += len(rows)


class Folder(NamedTuple):
    """The files, in the order of their paths, and how to read them."""

    files: list[_File]
    reader: Reader

    @property
    def n_rows(self) -> int:
        """The rows of all files."""
        return sum(sum(file.group_sizes) for file in self.files)

    def pieces(self, width: int = 0) -> list[Piece]:
        """Cut the rows into pieces, which will be made into `width` columns."""
        width = max(width, len(self.reader.schema))
        usual, most = _CELLS_IN_PIECE // width + 1, _MOST_CELLS_IN_PIECE // width + 1
        pieces, first = [], 0
        for file in self.files:
            sizes = np.array(file.group_sizes, np.int64)
            runs = (sizes.cumsum() - sizes) // usual
            for run in np.unique(runs):
                groups, size = np.flatnonzero(runs == run).tolist(), int(sizes[runs == run].sum())
                for start in range(0, size, most):
                    pieces.append(
                        Piece(file, groups, start, min(start + most, size), first + start)
                    )
                first += size
        return pieces


def open_folder(path: Path, options: ReadOptions, spelling: Spelling) -> Folder:
    """Read the files' footers, and check that they are parts of one table."""
    from pyarrow import dataset, parquet

    options.refuse("a folder of Parquet files", "sheet", "header", "encoding", "window", "order")
    root, files, schemas = path.absolute(), [], []
    for file in sorted(root.rglob("*.parquet")):
        # Spark, Hive and macOS leave drafts and notes under such names.
        parts = file.relative_to(root).parts
        if file.is_dir() or any(part[0] in "._" and "=" not in part for part in parts):
            continue
        with reading(file), open(file, "rb") as stream:
            footer = parquet.ParquetFile(stream)
        named = dict.fromkeys(part.partition("=")[0] for part in parts[:-1] if "=" in part)
        hive = dataset.HivePartitioning(pa.schema((name, pa.string()) for name in named))
        keys = dataset.get_partition_keys(hive.parse("/".join(parts)))
        fields = [pa.field(name, pa.string()) for name in named.keys() - footer.schema_arrow.names]
        sizes = [footer.metadata.row_group(k).num_rows for k in range(footer.num_row_groups)]
        if sum(sizes):
            values = {name: pa.scalar(keys.get(name), pa.string()) for name in named}
            files.append(_File(file, values, sizes))
            schemas.append(pa.schema([*footer.schema_arrow, *sorted(fields, key=str)]))
    if not files:
        raise ValueError(f"{path} has no rows of data.")
    return Folder(files, Reader(str(path), _common_schema(files, schemas), options, spelling))


def _common_schema(files: list[_File], schemas: list[pa.Schema]) -> pa.Schema:
    """Widen the types, as from integers to floats. pandas stores an index in only some files."""
    indexed = {name for schema in schemas for name in schema.names if name.startswith("__index_")}
    stray = {name for name in indexed if any(name not in schema.names for schema in schemas)}
    schemas = [
        pa.schema(field for field in schema if field.name not in stray) for schema in schemas
    ]
    common = schemas[0]
    for file, schema in zip(files, schemas, strict=True):
        problem = f"{file.path} is not part of the same table as {files[0].path.name}"
        if differing := set(schema.names) ^ set(common.names):
            raise ValueError(f"{problem}: only one of them has {listing(sorted(differing))}.")
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"{problem} ({error}).") from None
    return common
