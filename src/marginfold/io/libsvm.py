"""LIBSVM and SVMlight files: a label, then index:value pairs."""

import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from marginfold.io.text import open_text, reading
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.tables.numbers import LARGEST
from marginfold.tables.text import shorten

MAX_INDEX = 2**31 - 2
_BLOCK_CHARACTERS = 1 << 23
_DATE = r"\s*\d+[-/.]\d+[-/.]\d"  # With its time of day, it would pass for a label and a feature.
_START = re.compile(rf"(?!{_DATE})\s*([^\s:]+\s+)?(qid:\d+\s+)?\d+:[-+.\w]+(\s+\d+:\S+|\s*(#.*)?$)")


def is_libsvm(lines: list[str]) -> bool:
    """Whether the first lines of a file have this form."""
    rows = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
    with_values = [line for line in rows if ":" in line or len(line.split(None, 1)) > 1]
    return bool(with_values) and all(_START.match(line) for line in with_values[:2])


def libsvm_blocks(path: Path, encoding: str) -> Iterator[tuple[Matrix, Array]]:
    """Yield rows whose column numbers are the file's indices, and their labels."""
    n_lines = 0
    with reading(path), open_text(path, encoding) as text:
        while lines := text.readlines(_BLOCK_CHARACTERS):
            try:
                X, y = _parse(lines)
            except (ValueError, OverflowError):
                raise _first_fault(path, lines, n_lines) from None
            n_lines += len(lines)
            if len(y):
                yield X, y


def as_features(X: Matrix, first_index: int, n_features: int) -> Matrix:
    """Renumber the columns from 0, and drop those past the last feature."""
    shape = X.shape[0], max(X.shape[1], n_features)
    X = sparse.csr_array((X.data, X.indices - first_index, X.indptr), shape)
    X.resize((shape[0], n_features))
    return X


def _parse(lines: list[str]) -> tuple[Any, Array]:
    from sklearn.datasets import load_svmlight_file  # Slow to import, and seldom needed.

    X, y = load_svmlight_file(io.BytesIO("".join(lines).encode()), zero_based=True)
    if X.shape[1] > MAX_INDEX + 1:
        raise OverflowError
    if not (np.all(np.abs(X.data) <= LARGEST) and np.isfinite(y).all()):
        raise InputError(f"a value is not finite, or is past the limit of {LARGEST:g}")
    return X, y


def _first_fault(path: Path, lines: list[str], n_before: int) -> InputError:
    """Halve the block until one line is left, since the reader does not say where it failed."""
    while len(lines) > 1:
        half = len(lines) // 2
        if _fault(lines[:half]):
            lines = lines[:half]
        else:
            lines, n_before = lines[half:], n_before + half
    start = shorten(lines[0].strip())
    return InputError(f"Line {n_before + 1} of {path}, {start!r}, {_fault(lines)}.")


def _fault(lines: list[str]) -> str | None:
    try:
        _parse(lines)
    except OverflowError:
        return f"has a feature index past the limit of {MAX_INDEX:,}"
    except ValueError as error:
        return (
            f"is not a numeric label and index:value pairs ({shorten(str(error), 90).rstrip('.')})"
        )
    return None
