"""What the user may say about a data file."""

from collections.abc import Sequence
from dataclasses import dataclass

from marginfold.runtime.errors import InputError


@dataclass(frozen=True)
class ReadOptions:
    """The command line's options of the same names. None leaves the matter to the reader."""

    target: str | None = None
    task: str | None = None
    normal: str | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    keep: Sequence[str] = ()
    category: Sequence[str] = ()
    text: Sequence[str] = ()
    window: str | None = None
    order: str | None = None
    sheet: str | None = None
    header: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()

    @property
    def group_column(self) -> str | None:
        """The column that `group` names. The word "none" asks for no groups at all."""
        return None if str(self.group).lower() == "none" else self.group

    def refuse(self, source: str, *names: str) -> None:
        """Raise if one of these options was given, since it means nothing for `source`."""
        for name in names:
            if getattr(self, "group_column" if name == "group" else name):
                raise InputError(f"--{name} does not apply to {source}.")


# The options that only make sense where there are columns.
COLUMN_OPTIONS = (
    "target",
    "group",
    "drop",
    "order",
    "category",
    "text",
    "sheet",
    "header",
    "decimal",
    "dates",
    "missing",
)
