"""ARFF files, dense or sparse, by the rules of Weka's own reader."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.io.cells import Cells
from marginfold.io.header import column_names
from marginfold.io.text import open_text, reading
from marginfold.runtime.errors import InputError
from marginfold.tables.text import shorten

# Commas count as spaces. A token is quoted, a comment, a brace, a bare word, or a stray quote.
_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|%.*|[{}]|[^\0- ,%{}'"]+|['"]""")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")
_ISO_DATE = "yyyy-MM-dd'T'HH:mm:ss"
# Java's letters for the parts of a date, each as strptime has it for 1, 2, 3 or more in a row.
_DATE_CODES = {"y": "YyY", "M": "mmbB", "E": "aaaA", "d": "d", "D": "j", "H": "H", "h": "I"}
_DATE_CODES |= {"m": "M", "s": "S", "S": "f", "a": "p", "Z": "z", "X": "z", "z": "Z"}


class _Fault(Exception):
    """What is wrong with a line, or else with the data row at this position."""

    def __init__(self, problem: str, row: int | None = None) -> None:
        self.problem, self.row = problem, row


class _Attribute(NamedTuple):
    """`details` are the values of a nominal attribute, or the format of a date."""

    name: str
    kind: str
    details: list[str]

    @property
    def omitted(self) -> str | None:
        """What a sparse row means by leaving this attribute out."""
        return {"numeric": "0", "nominal": "".join(self.details[:1])}.get(self.kind)


def read_arff(path: Path, encoding: str) -> Cells:
    """Read a whole file."""
    attributes: list[_Attribute] = []
    rows, row_lines, number, omitted = [], [], 0, None
    try:
        for number, tokens in _lines(path, encoding):
            if omitted is not None:
                rows.append(_row(tokens, omitted))
                row_lines.append(number)
            elif (keyword := tokens[0].lower()) == "@attribute":
                attributes.append(_attribute(tokens[1:]))
            elif keyword == "@data" and attributes:
                omitted = [attribute.omitted for attribute in attributes]
            elif keyword != "@relation":
                raise _Fault(f"{shorten(tokens[0])!r} stands where an @attribute should")
        columns = list(map(_column, attributes, zip(*rows, strict=True)))
    except _Fault as fault:
        line = number if fault.row is None else row_lines[fault.row]
        raise InputError(
            f"{path} is not valid ARFF, or not supported: {fault.problem}, in line {line}."
        ) from None
    names = column_names([attribute.name for attribute in attributes], len(attributes))
    nominal = {name for name, a in zip(names, attributes, strict=True) if a.kind == "nominal"}
    return Cells(names, [pa.table(columns, names)] if rows else [], categories=nominal)


def _lines(path: Path, encoding: str) -> Iterator[tuple[int, list[str]]]:
    with reading(path), open_text(path, encoding) as text:
        for number, line in enumerate(text, 1):
            tokens = _TOKEN.findall(line)
            if tokens and tokens[-1][0] == "%":
                tokens.pop()
            if tokens:
                yield number, tokens


def _text(token: str) -> str:
    if token[0] not in "'\"":
        return token
    if len(token) == 1:
        raise _Fault("a quote is never closed")
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _attribute(tokens: list[str]) -> _Attribute:
    if len(tokens) < 2:
        raise _Fault("an attribute needs a name and a type")
    name, kind, *rest = map(_text, tokens)
    if kind == "{" and rest[-1:] == ["}"]:
        return _Attribute(name, "nominal", rest[:-1])
    if (kind := kind.lower()) in (*_NUMERIC, "string", "date"):
        return _Attribute(name, "numeric" if kind in _NUMERIC else kind, rest)
    raise _Fault(f"the type {shorten(kind)!r} of {shorten(name)!r} is not supported")


def _row(tokens: list[str], omitted: list[str | None]) -> list[str | None]:
    if len(tokens) > 3 and (tokens[-3], tokens[-1]) == ("{", "}"):
        if not re.fullmatch(r"1(\.0*)?", tokens[-2]):
            raise _Fault("weights of instances are not supported")
        tokens = tokens[:-3]
    values = [None if t == "?" else t if t[0] not in "'\"" else _text(t) for t in tokens]
    if tokens[0] != "{":
        if len(values) != len(omitted):
            raise _Fault(f"{len(values)} values stand for {len(omitted)} attributes")
        return values
    if tokens[-1] != "}" or len(tokens) % 2:
        raise _Fault("a sparse row needs pairs of an index and a value between braces")
    row = omitted.copy()
    for index, value in zip(tokens[1:-1:2], values[2::2], strict=True):
        if not index.isdecimal() or int(index) >= len(row):
            raise _Fault(f"{shorten(index)!r} is not the index of an attribute")
        row[int(index)] = value
    return row


def _column(attribute: _Attribute, cells: tuple[str | None, ...]) -> Any:
    text = values = pa.array(cells, pa.string())
    if attribute.kind == "numeric":
        try:
            return pc.cast(text, pa.float64())
        except pa.ArrowInvalid:
            values = pa.array(pd.to_numeric(np.array(cells), errors="coerce"), from_pandas=True)
    elif attribute.kind == "nominal":
        values = pc.if_else(pc.is_in(text, pa.array(attribute.details, pa.string())), text, None)
    elif attribute.kind == "date":
        values = _dates(cells, (attribute.details or [_ISO_DATE])[0])
    if values.null_count > text.null_count:
        row = int(np.argmax(pc.and_(pc.is_null(values), pc.is_valid(text))))
        value = shorten(str(cells[row]))
        raise _Fault(f"{value!r} does not fit the declaration of {attribute.name!r}", row)
    return values


def _dates(cells: tuple[str | None, ...], pattern: str) -> Any:
    def translate(part: re.Match[str]) -> str:
        if part[1] is None:
            return part[0].strip("'").replace("%", "%%") or "'"
        if (codes := _DATE_CODES.get(part[1])) is None:
            raise _Fault(f"{part[0]!r} in the date format {pattern!r} is not supported", 0)
        return "%" + codes[: len(part[0])][-1]

    form = (
        "ISO8601" if pattern == _ISO_DATE else re.sub(r"([A-Za-z])\1*|'.*?'|%", translate, pattern)
    )
    try:
        dates = pd.to_datetime(pd.Series(cells), format=form, errors="coerce", utc=True)
    except (ValueError, re.error):
        raise _Fault(f"the date format {pattern!r} is not supported", 0) from None
    if "%y" in form:  # Java puts such a year at most 20 years ahead.
        too_late = dates > pd.Timestamp.now("UTC") + pd.DateOffset(years=20)
        dates = dates.mask(too_late, dates - pd.DateOffset(years=100))
    return pa.array(dates, from_pandas=True)
