"""A folder of Parquet files, read as one table in pieces that each fit in a worker's memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from marginfold.io.folders import files_under, natural_key
from marginfold.io.options import ReadOptions
from marginfold.io.parquet import SIGNATURE, Columns, open_parquet
from marginfold.io.tables import Table, tables_of
from marginfold.runtime.errors import InputError
from marginfold.tables.text import Spelling, listing

_CELLS_IN_TABLE = 1 << 22
# Small row groups are joined up to the first size, and a huge one is cut at the second.
_CELLS_IN_PIECE, _MOST_CELLS_IN_PIECE = 1 << 24, 1 << 26
# These formats keep the files of deleted and older rows, and list the current ones in a log.
_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi", "metadata/*.metadata.json*": "Iceberg"}


def is_parquet_folder(path: Path) -> bool:
    """Say whether this is a folder whose Parquet files are the parts of one table."""
    return path.is_dir() and any(_parts(path))


def _parts(root: Path) -> Iterator[Path]:
    """Yield the Parquet files. Hive and others write them with no suffix."""
    for file in files_under(root, _is_clutter):
        if file.suffix.lower() == ".parquet":
            yield file
        elif file.suffix.lower() != ".csv" and file.is_file():
            with open(file, "rb") as stream:
                if stream.read(len(SIGNATURE)) == SIGNATURE:
                    yield file


def _is_clutter(name: str) -> bool:
    """Spark, Hive and macOS leave drafts and notes under such names."""
    return name[0] in "._" and "=" not in name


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
    columns: Columns
    options: ReadOptions
    spelling: Spelling

    def batches(self, piece: Piece) -> Iterator[pa.Table]:
        """Yield a piece's rows, a few at a time."""
        (path, keys, _), at, schema = piece.file, 0, self.columns.schema
        with open_parquet(path) as source:
            size = max(256, _CELLS_IN_TABLE // len(schema))
            for batch in source.iter_batches(size, piece.groups, use_threads=False):
                rows = pa.table(batch[max(0, piece.start - at) : piece.stop - at])
                for name in keys.keys() - rows.column_names:
                    rows = rows.append_column(name, pa.repeat(keys[name], len(rows)))
                if len(rows):
                    yield rows.select(schema.names).cast(schema, safe=False)
                if (at := at + len(batch)) >= piece.stop:
                    return

    def table(self, rows: pa.Table, first: int = 0) -> Table:
        """Wrap rows that start at row `first` of the folder."""
        cells = self.columns.cells([rows])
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
        width = max(width, len(self.reader.columns.schema))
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
    options.refuse("a folder of Parquet files", "sheet", "header", "encoding", "window", "order")
    root = path.absolute()
    paths = sorted(_parts(root), key=natural_key)
    _refuse_logged(root, paths)
    found = [_footer(file, root) for file in paths]
    files = [file for file, _ in found if sum(file.group_sizes)]
    if not files:
        raise InputError(f"{path} has no rows of data.")
    schemas, categories, index = zip(*(own for f, own in found if sum(f.group_sizes)), strict=True)
    columns = Columns(_common_schema(files, schemas), set().union(*categories), set().union(*index))
    return Folder(files, Reader(str(path), columns, options, spelling))


def _refuse_logged(root: Path, files: list[Path]) -> None:
    """The folder may be such a table, hold one, or be a partition of one."""
    above = root.resolve()
    while "=" in above.name or above.name == "data":
        above = above.parent
    inside = {folder for file in files for folder in file.parents if folder.is_relative_to(root)}
    for folder, (log, name) in product([above, *inside], _LOGS.items()):
        if any(folder.glob(log)):
            raise InputError(
                f"{folder} is a table of {name}, whose files also hold deleted rows; export its "
                "current rows as plain Parquet files."
            )


def _footer(file: Path, root: Path) -> tuple[_File, Columns]:
    from pyarrow import dataset

    with open_parquet(file) as footer:
        columns = Columns.of(footer.schema_arrow)
        sizes = [footer.metadata.row_group(k).num_rows for k in range(footer.num_row_groups)]
    parts = file.relative_to(root).parts
    named = dict.fromkeys(part.partition("=")[0] for part in parts[:-1] if "=" in part)
    hive = dataset.HivePartitioning(pa.schema((name, pa.string()) for name in named))
    keys = dataset.get_partition_keys(hive.parse("/".join(parts)))
    values = {name: pa.scalar(keys.get(name), pa.string()) for name in named}
    fields = [pa.field(name, pa.string()) for name in sorted(named.keys() - columns.schema.names)]
    schema = pa.schema([*columns.schema, *fields])
    return _File(file, values, sizes), columns._replace(schema=schema)


def _common_schema(files: list[_File], schemas: Sequence[pa.Schema]) -> pa.Schema:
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
            raise InputError(f"{problem}: only one of them has {listing(sorted(differing))}.")
        try:
            common = pa.unify_schemas([common, schema], promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"{problem} ({error}).") from None
    return common
