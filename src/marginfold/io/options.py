"""What the user may say about a data file."""

from collections.abc import Sequence
from dataclasses import dataclass

from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_number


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
    rate: float | None = None
    sheet: str | None = None
    header: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.rate is not None:
            check_number("--rate", self.rate, 0, ends="()")

    @property
    def window_column(self) -> str | None:
        """The column or length that `window` gives. The word "none" asks that nothing be cut."""
        return None if str(self.window).lower() == "none" else self.window

    @property
    def group_column(self) -> str | None:
        """The column that `group` names. The word "none" asks for no groups at all."""
        return None if str(self.group).lower() == "none" else self.group

    @property
    def may_cut(self) -> bool:
        """Whether long recordings may be cut into windows."""
        return self.window == self.window_column

    @property
    def old_encoding(self) -> str | None:
        """The given encoding, unless it is Unicode, which a file shows by itself."""
        return None if "utf" in str(self.encoding).lower() else self.encoding

    @property
    def role_columns(self) -> list[str]:
        """The columns that were given a role other than the target's."""
        return [name for name in (self.group_column, self.window_column, self.order) if name]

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
