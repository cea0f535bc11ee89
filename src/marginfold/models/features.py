"""Fitted choices of columns, and fitted features of sensor windows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from marginfold.features.differences import count_series
from marginfold.features.family import FeaturePlan
from marginfold.features.fourier import DescriptorPlan, descriptor_names, fourier_descriptors
from marginfold.features.signal_features import (
    FAMILIES,
    count_features,
    feature_names,
    signal_features,
)
from marginfold.models.checks import (
    require,
    require_array,
    require_count,
    require_finite,
    require_indices,
)
from marginfold.models.columns import Columns
from marginfold.runtime.arrays import Array

# A new window may be this many times shorter than those of training.
_SHORTER = 4


@dataclass(frozen=True, eq=False)
class Selection:
    """The columns that are kept, in the order taken, and the risk when each was."""

    columns: Columns
    ranking: Array
    risks: Array

    def __post_init__(self) -> None:
        require_array("the ranking", self.ranking, (None,), "iu")
        require_indices("the kept columns", np.sort(self.ranking), self.columns.count)
        require_finite("the risks", self.risks, self.ranking.shape)


@dataclass(frozen=True, eq=False)
class WindowShape:
    """The windows seen in `fit`. `columns` is their second axis, as they were given.

    `n_times` is their median length, and `span` the least and the greatest, if those differ.
    """

    columns: Columns
    n_channels: int
    n_times: int
    span: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        require_count("n_channels", self.n_channels, 1)
        require_count("n_times", self.n_times, 1)
        flat = self.n_channels == 1 and self.columns.count >= self.n_times
        require(flat or self.columns.count == self.n_channels, "one shape of window")
        require(self.span is None or 0 < self.span[0] <= self.n_times <= self.span[1], "a span")

    @property
    def least(self) -> int:
        """A window shorter than this is mostly empty. Lengths that varied may vary much further."""
        shortest, longest = self.span or (self.n_times, self.n_times)
        return shortest * shortest // (_SHORTER * longest)

    @property
    def lengths(self) -> list[int]:
        """The numbers of channels and of samples."""
        return [self.n_channels, self.n_times]


@dataclass(frozen=True, eq=False)
class Descriptors:
    """Fourier descriptors of windows."""

    windows: WindowShape
    plan: DescriptorPlan

    def __post_init__(self) -> None:
        require_count("n_descriptors", self.plan.n_descriptors, 1)
        require(2 * self.plan.n_descriptors <= self.windows.n_times, "longer windows")
        require(0.0 <= self.plan.taper <= 1.0, "a taper from 0 to 1")
        require(not (self.plan.paired and self.windows.n_channels % 2), "channels in pairs")

    @property
    def n_outputs(self) -> int:
        """The number of features."""
        return self.plan.n_descriptors * self.windows.n_channels

    def features(self, windows: Array, n_jobs: int | None) -> Array:
        """Return a row for each checked window."""
        return fourier_descriptors(windows, self.plan, self.windows.n_times, n_jobs)

    def names(self, channels: Sequence[str]) -> list[str]:
        """Name the features."""
        return descriptor_names(channels, range(1, self.plan.n_descriptors + 1), self.plan.paired)


@dataclass(frozen=True, eq=False)
class FamilyFeatures:
    """Families of signal features, `n_outputs` in all."""

    windows: WindowShape
    plan: FeaturePlan
    n_outputs: int

    def __post_init__(self) -> None:
        plan = self.plan
        require([plan.n_channels, plan.n_times] == self.windows.lengths, "one shape of window")
        require(plan.families and set(plan.families) <= set(FAMILIES), "known families")
        require(plan.rate is None or 0.0 < plan.rate < np.inf, "a positive rate")
        require(not (plan.paired and plan.n_channels % 2), "channels in pairs")
        shape = plan.n_channels, count_series(plan.n_times), None
        require_finite("the levels", plan.levels, shape)
        require(count_features(plan) == self.n_outputs, "all its features")

    def features(self, windows: Array, n_jobs: int | None) -> Array:
        """Return a row for each checked window."""
        return signal_features(windows, self.plan, n_jobs)

    def names(self, channels: Sequence[str]) -> list[str]:
        """Name the features."""
        return feature_names(self.plan, channels)
