"""A column as it was found, and its text as categories, whatever the case, spaces or accents."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

SPREADSHEET_ERRORS = ("#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#NV")
_NO_VALUE = ("", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "<na>", "nan", "nat", "null")
MISSING = frozenset([*_NO_VALUE, "none", "missing", "\\n", *map(str.lower, SPREADSHEET_ERRORS)])

_WHOLE = re.compile(r"\+?(-?)0*(\d+)(?:[.,]0{1,2})?")
_FRACTION = re.compile(r"-?\d+,\d+")
# Between digits such a mark matters: 1.5 is not 15.
_BETWEEN_WORDS = re.compile(r"(?<=[^\W\d])[ _.-]+(?=\w)|(?<=\d)[ _.-]+(?=[^\W\d])")
_INVISIBLE = dict.fromkeys(map(ord, "\0\u200b\ufeff"))


@dataclass(frozen=True)
class Spelling:
    """How a file writes what could be read in two ways. None means that nothing shows it."""

    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, "point", "comma", "unclear"):
            raise InputError(f"The decimal mark is 'point' or 'comma', not {self.decimal!r}.")
        if self.dates not in (None, "day-first", "month-first"):
            raise InputError(f"Dates are 'day-first' or 'month-first', not {self.dates!r}.")

    @property
    def marks(self) -> frozenset[str]:
        """Every way of writing that there is no value, in lower case."""
        return MISSING | {tidy(mark).lower() for mark in self.missing} if self.missing else MISSING


PLAIN = Spelling()


@dataclass(frozen=True)
class Column:
    """Cells in an Arrow array of any type, and the number of each one's row for messages."""

    name: str
    cells: Any
    rows: Any
    spelling: Spelling = PLAIN

    @classmethod
    def of_series(cls, name: str, series: pd.Series, spelling: Spelling = PLAIN) -> "Column":
        """Wrap a column of a data frame."""
        if isinstance(series.dtype, pd.SparseDtype):
            series = series.sparse.to_dense()
        if series.dtype.kind == "c":
            raise InputError(f"Column {name!r} holds complex numbers; give their two parts.")
        if series.dtype == object or isinstance(series.dtype, pd.CategoricalDtype):
            series = series.astype("string")
        return cls(name, pa.table({"": series})[0], range(1, len(series) + 1), spelling)

    @property
    def is_text(self) -> bool:
        """Whether the file left the type of these cells open."""
        return bool(
            pa.types.is_string(self.cells.type) or pa.types.is_large_string(self.cells.type)
        )

    def text(self) -> Any:
        """Return the cells as Arrow strings."""
        try:
            if pa.types.is_float64(self.cells.type):
                with suppress(pa.ArrowInvalid):  # A long ID must not gain an exponent.
                    return pc.cast(pc.cast(self.cells, pa.int64()), pa.string())
            return self.cells if self.is_text else pc.cast(self.cells, pa.string())
        except pa.ArrowException:
            raise InputError(
                f"Column {self.name!r} holds {self.cells.type}, which is not a number, a date or "
                "text.",
                "drop",
            ) from None

    def present(self) -> Any:
        """Return the trimmed text, with null for every way of writing that there is no value."""
        text = pc.utf8_trim_whitespace(self.text())
        marks = list(self.spelling.marks)
        return pc.if_else(pc.is_in(pc.utf8_lower(text), pa.array(marks)), None, text)

    def distinct(self) -> tuple[Array, list[str]]:
        """Return each cell's position among the distinct texts, and those texts."""
        if pa.types.is_float64(self.cells.type):  # Spelling out every cell would take longer.
            coded = pc.dictionary_encode(self.cells, null_encoding="encode").combine_chunks()
            texts = pc.fill_null(replace(self, cells=coded.dictionary).text(), "")
            return coded.indices.to_numpy(), texts.to_pylist()
        coded = pc.dictionary_encode(pc.fill_null(self.text(), "")).combine_chunks()
        return coded.indices.to_numpy(), coded.dictionary.to_pylist()

    def refuse(self, position: int, problem: str, *remedies: str) -> InputError:
        """Return the error for one cell."""
        value = shorten(str(self.cells[position].as_py()))
        where = f"in data row {self.rows[position]}"
        return InputError(
            f"Column {self.name!r} holds {value!r} {where}, which {problem}.", *remedies
        )


def matches(text: Any, pattern: str) -> Array:
    """Return which of these Arrow strings match the whole pattern. A null does not."""
    found = pc.fill_null(pc.match_substring_regex(text, f"^(?:{pattern})$"), False)
    return np.asarray(found)


def shorten(text: str, length: int = 40) -> str:
    """Cut a long text for a message."""
    return text if len(text) <= length else text[: length - 3] + "..."


def counted(n: int, noun: str) -> str:
    """Return "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def rounded(value: float) -> str:
    """Return a measurement to four figures, with no exponent unless it is very large or small."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def listing(names: Iterable[object], limit: int = 8) -> str:
    """Quote some names for a message."""
    quoted = [repr(shorten(str(name))) for name in names]
    more = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def tidy(text: str) -> str:
    """Compose accents, and drop stray spaces and quotes."""
    if text.isascii() and text.isalnum():
        return text
    text = " ".join(unicodedata.normalize("NFC", text).translate(_INVISIBLE).split())
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == '"' else text


def loose_key(text: str) -> str:
    """Return what all spellings of a name or value share: Yes and YES, or 7, 007 and 7.0."""
    key = tidy(unicodedata.normalize("NFKC", text)).casefold()
    if whole := _WHOLE.fullmatch(key):
        return whole[1] + whole[2]
    return key.replace(",", ".") if _FRACTION.fullmatch(key) else key


def value_key(text: str) -> str:
    """Like `loose_key`, but short codes keep their case: Aa and aa may be different things."""
    key = loose_key(text)
    return tidy(text) if len(key) <= 2 and key.isalpha() and key not in ("no", "ok") else key


def name_key(text: str) -> str:
    """Like `loose_key`, for the names of columns: Part Id, part_id and partId are one name."""
    return _BETWEEN_WORDS.sub("", loose_key(text))


def unnamed(position: int) -> str:
    """Return the name of a column that has none, from its position from 0."""
    return f"column {position + 1}"


def look_up(
    texts: Iterable[str],
    known: Sequence[str],
    keys: Sequence[Callable[[str], str]] = (value_key, loose_key),
) -> Array:
    """Return the position of each text among the known ones, or -1. Closer spellings win."""
    exact = {text: i for i, text in enumerate(known)}
    texts = list(texts)
    found = np.array([exact.get(text, -1) for text in texts], np.intp)
    for key in keys:
        if (lost := np.flatnonzero(found < 0)).size:
            position = {key(text): i for text, i in reversed(exact.items())}
            found[lost] = [position.get(key(texts[i]), -1) for i in lost]
    return found


def match_names(wanted: Sequence[str], names: Sequence[str]) -> Array:
    """Return the position of each wanted column among `names`, or -1. None is used twice."""
    if wanted == names and len(set(names)) == len(names):
        return np.arange(len(names))
    found = look_up(wanted, names, (value_key, loose_key, name_key))
    inexact = np.array([i >= 0 and names[i] != w for i, w in zip(found, wanted, strict=True)], bool)
    shared = np.bincount(found + 1, minlength=1)[found + 1] > 1
    return np.where(inexact & shared, -1, found)


def merge_spellings(codes: Array, texts: Sequence[str | None]) -> pd.Categorical:
    """Make one category of each value's spellings, under the commonest. None is missing."""
    shown: dict[str, str] = {}
    keys = [None if text is None else value_key(text) for text in texts]
    for i in np.argsort(-np.bincount(codes, minlength=len(texts)), kind="stable"):
        if (key := keys[i]) is not None:
            shown.setdefault(key, tidy(texts[i]))
    position = {key: i for i, key in enumerate(sorted(shown))}
    merged = np.array([-1 if key is None else position[key] for key in keys], np.int32)
    categories = pd.Index([shown[key] for key in position], object)
    return pd.Categorical.from_codes(merged[codes], categories, validate=False)


def as_categories(column: Column) -> pd.Categorical:
    """Read any column as categories."""
    codes, texts = column.distinct()
    missing = column.spelling.marks
    return merge_spellings(codes, [None if tidy(t).lower() in missing else t for t in texts])
