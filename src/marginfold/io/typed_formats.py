"""Parquet and ARFF: formats that declare the names and types of their columns."""

import re
from collections.abc import Iterator
from pathlib import Path

import arff
import pyarrow as pa

from marginfold.io.cells import Cells
from marginfold.io.header import column_names
from marginfold.io.text import open_text, reading

_CELLS_IN_BLOCK = 1 << 21
# The ARFF reader has no date type, so such columns are read as text like those of a CSV file.
_ARFF_DATE = re.compile(r"""^(\s*@attribute\s+(?:'[^']*'|"[^"]*"|\S+)\s+)date\b.*""", re.IGNORECASE)


def read_parquet(path: Path) -> Cells:
    """Open a Parquet file, to be read in bounded memory."""
    from pyarrow import parquet

    with reading(path), open(path, "rb") as file:
        schema = parquet.read_schema(file)

    def blocks() -> Iterator[pa.Table]:
        with reading(path), open(path, "rb") as file:
            source = parquet.ParquetFile(file, pre_buffer=False, buffer_size=1 << 16)
            for batch in source.iter_batches(max(256, _CELLS_IN_BLOCK // max(1, len(schema)))):
                yield pa.Table.from_batches([batch])

    return parquet_cells(schema, blocks())


def parquet_cells(schema: pa.Schema, blocks: Iterator[pa.Table]) -> Cells:
    """Describe blocks of a Parquet table. An index that pandas stored is named "row id"."""
    titles = [re.sub(r"^__index_level_\d+__$", "row id", name) for name in schema.names]
    names = column_names(titles, len(schema))
    coded = [n for n, t in zip(names, schema.types, strict=True) if pa.types.is_dictionary(t)]
    plain = pa.schema(
        f.with_type(f.type.value_type) if pa.types.is_dictionary(f.type) else f for f in schema
    )
    return Cells(names, (block.cast(plain) for block in blocks), categories=frozenset(coded))


def read_arff(path: Path, encoding: str) -> Cells:
    """Read a dense or sparse ARFF file."""
    try:
        with reading(path), open_text(path, encoding) as text:
            content = arff.load(_ARFF_DATE.sub(r"\1string", line.strip()) for line in text)
    except arff.ArffException as error:
        # The reader formats its message with %, which a value in the message can break.
        reason = error.message.replace("%d", str(error.line))
        raise ValueError(f"{path} is not valid ARFF: {reason}") from None
    titles, kinds = zip(*content["attributes"], strict=True)
    names = column_names(titles, len(titles))
    columns = [
        pa.array(cells, pa.float64() if kind in ("NUMERIC", "REAL", "INTEGER") else pa.string())
        for cells, kind in zip(zip(*content["data"], strict=True), kinds, strict=False)
    ]
    nominal = [name for name, kind in zip(names, kinds, strict=True) if isinstance(kind, list)]
    return Cells(
        names, [pa.table(columns, names)] if columns else [], categories=frozenset(nominal)
    )
