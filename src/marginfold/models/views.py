"""The fitted views of windows, as standardised columns."""

from dataclasses import dataclass

import numpy as np

from marginfold.features.intervals import CUTS, SERIES
from marginfold.features.patches import (
    FORM,
    LAG,
    N_FORMS,
    N_LEVELS,
    N_MIXED,
    N_TAPS,
    STRIDES,
    Banks,
)
from marginfold.features.views import ViewPlan, view_columns
from marginfold.models.checks import (
    require,
    require_array,
    require_count,
    require_finite,
)
from marginfold.runtime.arrays import Array

# Its square fits single precision.
_LARGEST = 1e15


@dataclass(frozen=True, eq=False)
class Views:
    """Each of the plan's columns, less its `mean`, times its `factor`."""

    plan: ViewPlan
    mean: Array
    factor: Array

    def __post_init__(self) -> None:
        plan = self.plan
        require_count("n_times", plan.n_times, 1)
        require_finite("the channels' centres", plan.centres, (None,))
        require_finite("the channels' spreads", plan.spreads, plan.centres.shape)
        require((plan.spreads > 0.0).all(), "positive spreads")
        for banks in (plan.filters, plan.shapelets):
            _require_banks(banks, len(plan.centres), plan.n_times)
        _require_stretches(plan.stretches, len(plan.centres))
        require_finite("the views' means", self.mean, (sum(plan.widths.values()),), single=True)
        require_finite("the views' factors", self.factor, self.mean.shape, single=True)

    def after(self, rows: Array, columns: Array) -> Array:
        """Return prepared rows, followed by the plan's `columns` of their windows, standardised."""
        out = np.empty((len(rows), rows.shape[1] + len(self.mean)), np.float32)
        out[:, : rows.shape[1]], own = rows.clip(-_LARGEST, _LARGEST), out[:, rows.shape[1] :]
        np.subtract(columns, self.mean, out=own)
        own *= self.factor
        return out

    def extend(self, rows: Array, windows: Array, n_jobs: int | None) -> Array:
        """Return prepared rows, followed by the views of their checked windows."""
        return self.after(rows, view_columns(windows, self.plan, n_jobs))


def _require_stretches(stretches: Array, n_channels: int) -> None:
    require_array("the stretches", stretches, (None, 4), "i")
    cuts, channels, series, halves = stretches.T
    within = (channels < n_channels) & (series < len(SERIES)) & (halves < 2 * cuts - 1)
    require((stretches >= 0).all() and (within & np.isin(cuts, CUTS)).all(), "known stretches")


def _require_banks(banks: Banks, n_channels: int, n_times: int) -> None:
    require_finite("the patterns", banks.weights, (None, None, N_TAPS), single=True)
    n_banks, n_patterns, _ = banks.weights.shape
    require_finite("their levels", banks.levels, (n_banks, n_patterns, N_LEVELS), single=True)
    require_finite("the banks' floors", banks.floors, (n_banks,), single=True)
    require_finite("the banks' signs", banks.signs, (n_banks, N_MIXED))
    require_array("the banks' channels", banks.channels, (n_banks, N_MIXED), "i")
    require(np.isin(banks.channels, range(n_channels)).all(), "banks on its own channels")
    require_array("the banks' settings", banks.settings, (n_banks, 3), "i")
    forms, lags, strides = banks.settings.T[[FORM, LAG, STRIDES]]
    require(np.isin(forms, range(N_FORMS)).all(), "known forms of patch")
    require(((strides > 0) & (strides <= lags) & (lags <= n_times)).all(), "lags within a window")
