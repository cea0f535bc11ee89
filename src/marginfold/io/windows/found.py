"""What the reader of each kind of window file gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.text import listing, match_names


@dataclass(frozen=True)
class FoundWindows:
    """Windows as their source has them, before they are checked against a model.

    `channels` is None where the source does not name them. `names` say how a person finds each
    window, under the heading `name_heading`. `roles` are the fields of a `WindowsLayout` that say
    which columns or arrays had which role.
    """

    X: Array
    channels: list[str] | None
    names: Array
    name_heading: str = "file"
    labels: pd.Categorical | None = None
    groups: Array | None = None
    roles: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def channel_positions(wanted: Sequence[str], names: list[str], source: object) -> Array:
    """Return where each of a model's channels is among `names`, or say which are missing."""
    positions = match_names(wanted, names)
    if positions.min() < 0:
        missing = np.array(wanted)[positions < 0]
        raise InputError(
            f"{source} lacks the channel(s) {listing(missing)}; it has {listing(names)}."
        )
    return positions
