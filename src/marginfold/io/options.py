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
    category: Sequence[str] = ()
    window: str | None = None
    order: str | None = None
    sheet: str | None = None
    header: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()

    def refuse(self, source: str, *names: str) -> None:
        """Raise if one of these options was given, since it means nothing for `source`."""
        for name in names:
            if getattr(self, name):
                raise ValueError(f"--{name} does not apply to {source}.")


# The options that only make sense where there are columns.
COLUMN_OPTIONS = (
    "target",
    "group",
    "drop",
    "keep",
    "category",
    "sheet",
    "header",
    "decimal",
    "dates",
    "missing",
)
