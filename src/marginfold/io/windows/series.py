"""One value for each sample of many windows, laid end to end."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginfold.runtime.arrays import Array


@dataclass(frozen=True)
class Series:
    """The `values`, and the number of each one's window, which rises from 0 and skips none.

    Dates and times of day are seconds, which `in_seconds` says. Dates count from `origin`.
    """

    values: Array
    windows: Array
    in_seconds: bool = False
    origin: np.datetime64 | None = None

    @classmethod
    def of_dates(cls, dates: Array, windows: Array) -> "Series":
        """Count from the first date, so that floats keep the microseconds."""
        origin = dates[np.isnat(dates).argmin()]
        return cls((dates - origin) / np.timedelta64(1, "s"), windows, True, origin)

    @cached_property
    def starts(self) -> Array:
        """The position of each window's first sample."""
        return np.flatnonzero(np.diff(self.windows, prepend=-1))

    @cached_property
    def steps(self) -> Array:
        """The change since the sample before, which is NaN at the start of a window."""
        steps = np.diff(self.values, prepend=np.nan)
        steps[self.starts] = np.nan
        return steps

    @property
    def varies(self) -> bool:
        """Whether the value changes within some window."""
        low, high = (extreme.reduceat(self.values, self.starts) for extreme in (np.fmin, np.fmax))
        return bool(np.any(high > low))

    @property
    def is_complete(self) -> bool:
        """Whether every sample has a value."""
        return not np.isnan(self.values).any()

    @cached_property
    def is_in_order(self) -> bool:
        """Whether each window's values only rise or only fall."""
        rises, falls = (np.maximum.reduceat(s > 0, self.starts) for s in (self.steps, -self.steps))
        return not np.any(rises & falls)

    def order(self) -> Array:
        """Return the positions that sort each window, with equal values as they were."""
        return np.lexsort((self.values, self.windows))

    def take(self, positions: Array | slice) -> "Series":
        """Return the first few samples, or all in another order within their windows."""
        return Series(self.values[positions], self.windows[positions], self.in_seconds, self.origin)
