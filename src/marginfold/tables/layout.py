"""How a training file was laid out. A model keeps this, to read later files in the same way."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, TypeAlias

from marginfold.tables.text import PLAIN, Spelling


@dataclass(frozen=True)
class TableLayout:
    """All the `columns` in their order, with any target and those that identify the rows.

    One of those may be the `group`. `descriptions` are the rows of units, types or roles under the
    names, as cells by name. `encoding` is one that the user gave, and `separator` is that of text.
    """

    holds: ClassVar[str] = "a table"
    columns: Sequence[str]
    target: str | None
    has_header: bool = True
    ids: Sequence[str] = ()
    group: str | None = None
    descriptions: Sequence[dict[str, str]] = ()
    separator: str | None = None
    encoding: str | None = None
    spelling: Spelling = PLAIN

    def __post_init__(self) -> None:
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("The columns of a layout must have different names.")
        if not {self.target, *self.ids} <= {*self.columns, None}:
            raise ValueError("The class and the IDs of a layout must be among its columns.")
        if self.separator is not None and len(self.separator) != 1:
            raise ValueError("The separator of a layout must be one character.")


@dataclass(frozen=True)
class LibsvmLayout:
    """`first_index` is the number that the file gave its first feature."""

    holds: ClassVar[str] = "LIBSVM rows"
    first_index: int

    def __post_init__(self) -> None:
        if self.first_index not in (0, 1):
            raise ValueError("LIBSVM features are numbered from 0 or from 1.")


@dataclass(frozen=True)
class Clock:
    """A column or array of times or positions, its usual step, and any samples a second."""

    name: str
    step: float
    rate: float | None = None

    def __post_init__(self) -> None:
        if not (self.step > 0 and (self.rate is None or self.rate > 0)):
            raise ValueError("The step and the rate of a clock must be positive.")


@dataclass(frozen=True)
class WindowsLayout:
    """The size of the longest window, and the names of its channels if they had any.

    `window`, `order` and `target` are the columns with those roles in a table of samples, which had
    `n_columns` in all and the channels at `positions`. In an archive, `target_array` is the class.
    `rate` is in samples a second. Windows that were cut from recordings are `is_cut`, and
    `file_classes` are the classes that had one file each.
    """

    holds: ClassVar[str] = "sensor windows"
    n_channels: int
    n_times: int
    channels: Sequence[str] | None = None
    window: str | None = None
    order: str | None = None
    target: str | None = None
    target_array: str | None = None
    n_columns: int = 0
    positions: Sequence[int] = ()
    rate: float | None = None
    clock: Clock | None = None
    is_cut: bool = False
    file_classes: Sequence[str] = ()

    def __post_init__(self) -> None:
        if min(self.n_channels, self.n_times) < 1:
            raise ValueError("A window needs channels and samples.")
        for each in (self.channels, self.positions):
            if each and len(each) != self.n_channels:
                raise ValueError("A layout describes every channel, or none.")
        if not all(0 <= position < self.n_columns for position in self.positions):
            raise ValueError("The channels of a layout must be among its columns.")


@dataclass(frozen=True)
class RecordingsLayout:
    """How the files of some recordings were spelt. `encoding` is one that the user gave."""

    holds: ClassVar[str] = "recordings"
    spelling: Spelling = PLAIN
    encoding: str | None = None


Layout: TypeAlias = TableLayout | LibsvmLayout | WindowsLayout | RecordingsLayout
