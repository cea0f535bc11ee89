"""Print users' names and labels as text, whatever they hold."""

import sys
import unicodedata
from typing import TextIO

# Controls move the cursor or start escape sequences; these formats reorder the line.
_UNSAFE_CATEGORIES = {"Cc", "Cs", "Zl", "Zp"}
_REORDERING = {"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"}


def safe(value: object) -> str:
    """Return one line of text, with anything that a terminal would obey spelled out."""
    return "".join(ascii(c)[1:-1] if _is_unsafe(c) else c for c in str(value))


def say(*lines: object) -> None:
    """Print results to standard output, one safe line for each argument."""
    _write(sys.stdout, lines)


def tell(*lines: object) -> None:
    """Print notes and errors to standard error, one safe line for each argument."""
    _write(sys.stderr, lines)


def _is_unsafe(character: str) -> bool:
    return (
        unicodedata.category(character) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in _REORDERING
    )


def _write(stream: TextIO, lines: tuple[object, ...]) -> None:
    text = "\n".join(map(safe, lines))
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
