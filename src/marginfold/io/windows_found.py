"""What the reader of each kind of window file gives."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from marginfold.runtime.arrays import Array


@dataclass(frozen=True)
class FoundWindows:
    """Windows as their source has them, before they are checked against a model.

    `channels` is None where the source does not name them. `names` say how a person finds each
    window, under the heading `name_heading`. `columns` holds the table's "window", "order" and
    "target" columns and its spelling, for reading later files.
    """

    X: Array
    channels: list[str] | None
    names: Array
    name_heading: str
    labels: pd.Categorical | None
    groups: Array | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
