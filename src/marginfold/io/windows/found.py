"""What the reader of each kind of window file gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from marginfold.features.gaps import padded
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.layout import Clock
from marginfold.tables.text import listing, match_names


@dataclass(frozen=True)
class FoundWindows:
    """Windows or long recordings as their source has them, before they are checked or cut.

    `X` is an array of three axes, or a list of arrays shaped (channels, samples). `channels` is
    None where the source does not name them. `names` say how a person finds each window, under the
    heading `name_heading`, and `times` where its samples lie. `task` is one that the source states.
    `roles` are the fields of a `WindowsLayout` that say which columns or arrays had which role.
    `must_cut` marks stretches that nobody meant as windows.
    """

    X: Any
    channels: list[str] | None
    names: Array
    name_heading: str = "file"
    labels: pd.Categorical | None = None
    groups: Array | None = None
    roles: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    clock: Clock | None = None
    times: Sequence[Array] | None = None
    task: str | None = None
    must_cut: bool = False

    @property
    def lengths(self) -> Array:
        """The number of samples of each window, with any padding."""
        return np.array([window.shape[1] for window in self.X])

    def channel(self, position: int) -> str:
        """Name a channel in a message."""
        return f"channel {repr(self.channels[position]) if self.channels else position}"

    def stacked(self) -> Self:
        """Pad the shorter windows with NaN, and name any infinite value."""
        X = self.X if isinstance(self.X, np.ndarray) else padded(self.X)
        # Extremes show one without a working copy of the windows.
        if np.isinf([np.fmin.reduce(X, axis=None), np.fmax.reduce(X, axis=None)]).any():
            window, channel, sample = np.argwhere(np.isinf(X))[0]
            raise InputError(
                f"Window {listing([self.names[window]])} is infinite in {self.channel(channel)} at "
                f"sample {sample + 1}; write NaN for a missing value."
            )
        return replace(self, X=X)

    def take(self, rows: Array) -> Self:
        """Return some of the windows, given by position."""
        return replace(
            self,
            X=self.X[rows] if isinstance(self.X, np.ndarray) else [self.X[i] for i in rows],
            names=self.names[rows],
            labels=None if self.labels is None else self.labels[rows],
            groups=None if self.groups is None else self.groups[rows],
            times=None if self.times is None else [self.times[i] for i in rows],
        )


def channel_positions(wanted: Sequence[str], names: list[str], source: object) -> Array:
    """Return where each of a model's channels is among `names`, or say which are missing."""
    positions = match_names(wanted, names)
    if positions.min() < 0:
        missing = np.array(wanted)[positions < 0]
        raise InputError(
            f"{source} lacks the channel(s) {listing(missing)}; it has {listing(names)}."
        )
    return positions
