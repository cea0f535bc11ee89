"""Tell the format of a data file from its contents, since extensions are often wrong."""

import re
from dataclasses import replace
from pathlib import Path

from marginfold.io.arff import read_arff
from marginfold.io.cells import Cells
from marginfold.io.delimited import first_lines, read_delimited
from marginfold.io.header import Expected
from marginfold.io.libsvm import is_libsvm
from marginfold.io.options import ReadOptions
from marginfold.io.parquet import SIGNATURE, read_parquet
from marginfold.io.text import encoding_of, first_bytes
from marginfold.io.workbook import read_workbook
from marginfold.runtime.errors import InputError

_SIGNATURES = {SIGNATURE: "parquet", b"PK\x03\x04": "workbook", b"\xd0\xcf\x11\xe0": "workbook"}
_ARFF = re.compile(r"\s*@(relation|attribute)\s", re.IGNORECASE)


def format_of(path: Path, options: ReadOptions) -> str:
    """Return "parquet", "workbook", "arff", "libsvm" or "delimited"."""
    start = first_bytes(path, 4)
    if not start:
        raise InputError(f"{path} is empty.")
    if start in _SIGNATURES:
        return _SIGNATURES[start]
    lines = first_lines(path, encoding_of(path, options.encoding))
    if ".arff" in path.name.lower() or any(map(_ARFF.match, lines)):
        return "arff"
    return "libsvm" if is_libsvm(lines) else "delimited"


def with_old_encoding(path: Path, options: ReadOptions, known: str | None) -> ReadOptions:
    """For text that is not Unicode, take the older encoding that the user has named before."""
    if options.encoding or not known or format_of(path, options) not in ("delimited", "arff"):
        return options
    return replace(options, encoding=known) if encoding_of(path, None) == "cp1252" else options


def open_cells(path: Path, options: ReadOptions, expected: Expected, whole: bool) -> Cells:
    """Open a table in any format."""
    form = format_of(path, options)
    if form == "libsvm":
        raise InputError(f"{path} is in LIBSVM format, but a table with columns is needed.")
    if form == "workbook":
        options.refuse("a workbook", "encoding")
        return read_workbook(path, options.sheet, expected)
    if form == "parquet":
        options.refuse("a Parquet file", "sheet", "header", "encoding")
        return read_parquet(path)
    encoding = encoding_of(path, options.encoding)
    if form == "arff":
        options.refuse("an ARFF file", "sheet", "header")
        cells = read_arff(path, encoding)
    else:
        options.refuse("a text file", "sheet")
        cells = read_delimited(path, encoding, expected, whole)
    if encoding == "cp1252" and options.encoding is None:
        cells.notes.append("Read as Windows-1252; if letters look wrong, give --encoding.")
    return cells
