"""Open a file that may be compressed, as bytes or as text."""

import codecs
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

import chardet
import pyarrow as pa

from marginfold.runtime.errors import InputError

_COMPRESSION = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
# Data files hold too few letters to tell more encodings apart than these.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SAMPLE_BYTES = 1 << 20


def open_bytes(path: Path) -> Any:
    """Return an Arrow stream of the file's uncompressed bytes."""
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not an ordinary file; save the data to one first.")
    open(path, "rb").close()  # Python's errors carry the file's name, and Arrow's do not.
    source = pa.OSFile(os.fsencode(path))
    return pa.input_stream(source, compression=_COMPRESSION.get(path.suffix.lower()))


def first_bytes(path: Path, count: int) -> bytes:
    """Return the start of the file."""
    with reading(path), open_bytes(path) as stream:
        return bytes(stream.read(count))


def unpacked_size(path: Path) -> float:
    """Estimate the uncompressed bytes, from how well the start is packed."""
    size, compression = path.stat().st_size, _COMPRESSION.get(path.suffix.lower())
    if compression is None:
        return size
    source = pa.OSFile(os.fsencode(path))
    with reading(path), pa.input_stream(source, compression=compression) as stream:
        return float(size * len(stream.read(_SAMPLE_BYTES)) / source.tell())


def encoding_of(path: Path, given: str | None) -> str:
    """Return Python's name for the given encoding, or else for the one that the file shows."""
    found = given or _detect(first_bytes(path, _SAMPLE_BYTES))
    if found is None:
        raise InputError(
            f"{path} is not CSV, Excel, Parquet, ARFF, LIBSVM or .npz data; if it is text, "
            "give --encoding."
        )
    try:
        "a".encode(found)
    except LookupError:
        raise InputError(f"{found!r} is not an encoding; try utf-8, utf-16 or cp1252.") from None
    # Letters beyond ASCII may come later in the file.
    return codecs.lookup(found).name.replace("ascii", "utf-8")


@lru_cache(maxsize=1)
def _detect(sample: bytes) -> str | None:
    return chardet.detect(sample, max_bytes=_SAMPLE_BYTES, include_encodings=_ENCODINGS)["encoding"]


def open_text(path: Path, encoding: str) -> TextIO:
    """Return the file's text, with any line end read as a newline."""
    return io.TextIOWrapper(open_bytes(path), "utf-8-sig" if encoding == "utf-8" else encoding)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Name the file and the remedy when its bytes cannot be unpacked or decoded."""
    try:
        yield
    except (UnicodeError, pa.ArrowException, OSError) as error:
        if isinstance(error, UnicodeError) or "invalid UTF8" in str(error):
            raise InputError(
                f"{path} holds bytes that do not fit its encoding; name the right one with "
                "--encoding, such as cp1252."
            ) from None
        if isinstance(error, MemoryError) or getattr(error, "filename", None):
            raise
        raise InputError(f"{path} is damaged or cut short ({str(error)[:150]}).") from None
