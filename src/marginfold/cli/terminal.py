"""Print users' names and labels as text, whatever they hold."""

import sys
from typing import TextIO

from marginfold.io.safe_text import safe


def say(*lines: object) -> None:
    """Print results to standard output, one safe line for each argument."""
    _write(sys.stdout, lines)


def tell(*lines: object) -> None:
    """Print notes and errors to standard error, one safe line for each argument."""
    _write(sys.stderr, lines)


def _write(stream: TextIO, lines: tuple[object, ...]) -> None:
    text = "\n".join(map(safe, lines))
    encoding = stream.encoding or "utf-8"
    print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
