"""Where `predict` and `scan` write their rows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copyfileobj
from tempfile import SpooledTemporaryFile
from typing import Any

from marginfold.io.atomic import atomic_write
from marginfold.io.predictions import PredictionWriter

_BYTES_IN_MEMORY = 1 << 24


@contextmanager
def table_output(path: Path | None) -> Iterator[PredictionWriter]:
    """Yield a writer to a file, or else to standard output, whose rows appear only on success."""
    with _held_output() if path is None else atomic_write(path) as file:
        yield PredictionWriter(file, path is not None, path is None and sys.stdout.isatty())


@contextmanager
def _held_output() -> Iterator[Any]:
    """Keep standard output back, since the last rows can show that none should be answered."""
    with SpooledTemporaryFile(_BYTES_IN_MEMORY) as held:
        yield held
        held.seek(0)
        copyfileobj(held, sys.stdout.buffer)
        sys.stdout.buffer.flush()
