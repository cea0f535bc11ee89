"""What the user may say about a data file."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadOptions:
    """The command line's options of the same names. None leaves the matter to the reader."""

    target: str | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    window: str | None = None
    order: str | None = None
    sheet: str | None = None
    header: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()
