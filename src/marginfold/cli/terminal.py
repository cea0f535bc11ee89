"""Print users' names and labels as text, whatever they hold."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

from marginfold.io.safe_text import safe


def say(*lines: object) -> None:
    """Print results to standard output, one safe line for each argument."""
    _write(sys.stdout, lines)


def tell(*lines: object) -> None:
    """Print notes and errors to standard error, one safe line for each argument."""
    _write(sys.stderr, lines)


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield a list that gathers the warnings shown in the block, for a report to repeat."""
    notes: list[str] = []
    show = warnings.showwarning

    def show_and_note(message: Warning | str, *where: Any, **more: Any) -> None:
        show(message, *where, **more)
        if (note := f"Warning: {message}") not in notes:
            notes.append(note)

    warnings.showwarning = show_and_note
    try:
        yield notes
    finally:
        warnings.showwarning = show


def _write(stream: TextIO, lines: tuple[object, ...]) -> None:
    text = "\n".join(map(safe, lines))
    encoding = stream.encoding or "utf-8"
    # In one write, since the progress display has a thread of its own.
    stream.write(f"{text}\n".encode(encoding, "backslashreplace").decode(encoding))
    stream.flush()
