"""Transformers from sensor windows to named features."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_array

from marginfold.features.family import FeaturePlan
from marginfold.features.family_names import FAMILY_NAMES
from marginfold.features.fourier import DescriptorPlan
from marginfold.features.gaps import Extents, extents_of, padded
from marginfold.features.signal_features import check_size, count_features, learn_layout
from marginfold.models.attributes import Fitted, View
from marginfold.models.columns import columns_of
from marginfold.models.features import Descriptors, FamilyFeatures, WindowShape
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.lazy import refuse_lazy
from marginfold.runtime.parameters import (
    check_choice,
    check_count,
    check_n_jobs,
    check_number,
)


class _WindowTransformer(TransformerMixin, BaseEstimator):
    """Checks windows against those of `fit`, and names their channels."""

    channels: str
    channel_names: Sequence[str] | None
    n_jobs: int | None

    model_: Any
    n_features_in_ = View("windows.columns.count")
    feature_names_in_ = View("windows.columns.names")
    window_shape_ = View("windows.lengths")

    def fit(self, X: Any, y: Any = None) -> Self:
        """Check the windows, and fit the features to them.

        Parameters
        ----------
        X : array-like of shape (n_windows, n_channels, n_times) or (n_windows, n_times)
            Windows. For unequal lengths, pass a list of arrays, or pad their ends with NaN.
            Any other NaN is a gap, which a straight line fills.
        y : None
            Not used. Pipelines pass it.

        Returns
        -------
        self
        """
        check_choice("channels", self.channels, ("real", "complex"))
        check_n_jobs(self.n_jobs)
        windows = as_windows(X, type(self).__name__)
        columns = columns_of(windows if is_ragged(X) else X, type(self).__name__)
        check_size(windows)
        n_channels = windows.shape[1]
        if self.channels == "complex" and n_channels % 2:
            raise InputError(
                "Complex channels come in pairs, the real part and then the imaginary part, "
                f"but the windows have {n_channels}."
            )
        _check_channel_names(self.channel_names, n_channels)
        lengths = np.sort(self._whole(extents_of(windows)))
        shortest, median, longest = lengths[[0, len(lengths) // 2, -1]].tolist()
        span = (shortest, longest) if shortest < longest else None
        self.model_ = self._learn(windows, WindowShape(columns, n_channels, median, span))
        return self

    def transform(self, X: Any) -> Array:
        """Compute the features.

        Parameters
        ----------
        X : array-like
            Windows with the channels seen in `fit`, of any lengths.

        Returns
        -------
        ndarray of shape (n_windows, n_features)
        """
        return self.model_.features(self.whole_windows(X), self.n_jobs)

    def whole_windows(self, X: Any) -> Array:
        """Return what `new_windows` does, if none of them is mostly empty."""
        windows, shape = self.new_windows(X), self.model_.windows
        lengths = self._whole(extents_of(windows))
        if lengths.min() < shape.least:
            raise InputError(
                f"Window {lengths.argmin()} (counted from 0) has only {lengths.min()} sample(s), "
                f"but the model was fitted on windows of about {shape.n_times}."
            )
        return windows

    def new_windows(self, X: Any) -> Array:
        """Return X as an array of three axes, if it has the channels seen in `fit`."""
        shape, windows = self.model_.windows, as_windows(X, type(self).__name__)
        is_table = shape.n_channels == 1 and shape.columns.count == shape.n_times
        if is_table and not shape.span and getattr(X, "ndim", 3) == 2:
            shape.columns.compare(X, type(self).__name__)
        if windows.shape[1] != shape.n_channels:
            raise InputError(
                f"The windows have {windows.shape[1]} channel(s) of {windows.shape[2]} samples, "
                f"but the model was fitted on {shape.n_channels} channel(s) of {shape.n_times}."
            )
        check_size(windows)
        return windows

    def _whole(self, extents: Extents) -> Array:
        """Return the lengths, if no channel is mostly empty."""
        if extents.are_empty.any():
            window, channel = np.argwhere(extents.are_empty)[0].tolist()
            name = channel if self.channel_names is None else repr(self.channel_names[channel])
            raise InputError(
                f"Channel {name} of window {window} (counted from 0) is mostly empty (NaN). "
                f"Leave out the {extents.are_empty.any(axis=1).sum():,} such window(s)."
            )
        return extents.lengths

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> Array:
        """Name each feature by its channel and what it measures.

        Parameters
        ----------
        input_features : sequence of str, optional
            A name for each entry on the input's second axis. For three-dimensional input these
            are the channels, and they replace `channel_names`.

        Returns
        -------
        ndarray of str
            One name for each column of `transform`.
        """
        n_channels, _ = self.model_.windows.lengths
        channels = self.name_channels()
        if input_features is not None:
            if not np.array_equal(
                getattr(self, "feature_names_in_", input_features), input_features
            ):
                raise InputError("input_features is not equal to feature_names_in_.")
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}."
                )
            if len(input_features) == n_channels:
                channels = input_features
        return np.array(self.model_.names(channels), object)

    def name_channels(self) -> Sequence[str]:
        """Return `channel_names`, or else number the channels."""
        numbered = [f"channel {index}" for index in range(self.model_.windows.n_channels)]
        return numbered if self.channel_names is None else self.channel_names

    def _learn(self, windows: Array, shape: WindowShape) -> Descriptors | FamilyFeatures:
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        return tags


def is_ragged(X: Any) -> bool:
    """Say whether X lists windows that NumPy would not stack."""
    if isinstance(X, list | tuple):
        return len({np.shape(window) for window in X}) > 1
    is_column = getattr(X, "ndim", 0) == 1 and getattr(X, "dtype", None) == np.dtype(object)
    return is_column and len(X) > 0 and all(isinstance(window, np.ndarray) for window in X)


def as_windows(X: Any, user: str) -> Array:
    """Return (windows, channels, samples) without a copy: blocks are converted as they are used."""
    if not (type(X) is np.ndarray and X.ndim == 3 and X.size and X.dtype.kind in "fiu"):
        refuse_lazy(user, X)
        if is_ragged(X):
            X = padded(X)
        X = check_array(X, allow_nd=True, ensure_all_finite=False, input_name="X")
    if X.ndim > 3 or X.size == 0:
        raise InputError(f"Windows must be shaped (windows, channels, samples), not {X.shape}.")
    return X if X.ndim == 3 else X[:, None, :]


def _check_channel_names(names: Sequence[str] | None, n_channels: int) -> None:
    if names is not None and not len(names) == len(set(names)) == n_channels:
        raise InputError(f"channel_names must be {n_channels} different names, not {names!r}.")


class FourierDescriptors(_WindowTransformer):
    """Modified Fourier descriptors: the shape of a signature, wherever it lies in its window.

    With C the Fourier coefficients of a signal, d_j = C_j C_-j / |C_1 C_-1|. Gain, offset,
    reversal and (with no taper) circular shifts leave them unchanged. Rotating a complex signal
    by φ multiplies them by exp(2iφ). A flat signal gives zeros.

    Parameters
    ----------
    n_descriptors : int, default=12
        Descriptors for each signal. Windows need twice as many samples.
    channels : {"real", "complex"}, default="real"
        With "complex", channels 0 and 1 are the real and imaginary parts of the first signal, and
        so on, and each descriptor gives its real and its imaginary part.
    taper : float, default=0.0
        Share of the window, from 0 to 1, that fades in and out after its mean is subtracted.
    channel_names : sequence of str, optional
        Names to use in the features' names.
    n_jobs : int, optional
        Number of threads. The default is every core.

    Attributes
    ----------
    window_shape_ : list of int
        The number of channels and the median number of samples seen in `fit`.
    n_features_in_ : int
        Length of the input's second axis.
    """

    model_ = Fitted(Descriptors)

    def __init__(
        self,
        n_descriptors: int = 12,
        *,
        channels: str = "real",
        taper: float = 0.0,
        channel_names: Sequence[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_descriptors = n_descriptors
        self.channels = channels
        self.taper = taper
        self.channel_names = channel_names
        self.n_jobs = n_jobs

    def _learn(self, windows: Array, shape: WindowShape) -> Descriptors:
        count = check_count("n_descriptors", self.n_descriptors)
        taper = check_number("taper", self.taper, 0, 1, "[]")
        n_times = shape.n_times
        if n_times < 2 * self.n_descriptors:
            raise InputError(
                f"The windows are too short: {self.n_descriptors} descriptors need "
                f"{2 * self.n_descriptors} samples, but they have {n_times}. Lower n_descriptors, "
                "or use SignalFeatures, which shrinks to fit."
            )
        return Descriptors(shape, DescriptorPlan(count, self.channels == "complex", taper))


class SignalFeatures(_WindowTransformer):
    """Named features of spectrum, amplitude and shape, for windows from any sensor.

    Each family shrinks to fit short windows. Standardise the result before a classifier.

    Parameters
    ----------
    families : str or sequence of str, optional
        Any of "descriptors", "coefficients", "bands", "envelope", "cross", "quantiles", "peaks",
        "patterns", "levels" and "length". The default is all of them.
    channels : {"real", "complex"}, default="real"
        With "complex", the descriptors take channels in pairs, as in `FourierDescriptors`.
    rate : float, optional
        Samples a second. Names then give frequencies in hertz and lags in seconds.
    channel_names : sequence of str, optional
        Names to use in the features' names.
    n_jobs : int, optional
        Number of threads. The default is every core.

    Attributes
    ----------
    families_ : list of str
        The chosen families that windows of this shape have.
    levels_ : ndarray of shape (n_channels, n_series, n_levels)
        Quantiles, over the training windows, of each channel and of its differences.
    window_shape_ : list of int
        The number of channels and the median number of samples seen in `fit`.
    n_features_in_ : int
        Length of the input's second axis.
    """

    model_ = Fitted(FamilyFeatures)
    families_ = View("plan.families")
    levels_ = View("plan.levels")

    def __init__(
        self,
        families: str | Sequence[str] | None = None,
        *,
        channels: str = "real",
        rate: float | None = None,
        channel_names: Sequence[str] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.families = families
        self.channels = channels
        self.rate = rate
        self.channel_names = channel_names
        self.n_jobs = n_jobs

    def _learn(self, windows: Array, shape: WindowShape) -> FamilyFeatures:
        families = self._chosen_families()
        rate = None if self.rate is None else check_number("rate", self.rate, 0, np.inf, "()")
        paired, unequal = self.channels == "complex", shape.span is not None
        wanted = FeaturePlan(
            families, shape.n_channels, shape.n_times, paired, np.empty(0), unequal, rate
        )
        plan = learn_layout(windows, wanted)
        if not plan.families:
            raise InputError(
                f"Windows with {plan.n_channels} channel(s) of {plan.n_times} samples are too "
                f"short, or have too few channels, for the families {families}."
            )
        return FamilyFeatures(shape, plan, count_features(plan))

    def _chosen_families(self) -> list[str]:
        chosen = FAMILY_NAMES if self.families is None else self.families
        chosen = [chosen] if isinstance(chosen, str) else list(chosen)
        if not chosen or not set(chosen) <= set(FAMILY_NAMES):
            raise InputError(f"families must be among {', '.join(FAMILY_NAMES)}, not {chosen}.")
        if self.channels == "complex" and "descriptors" not in chosen:
            raise InputError("Complex channels affect only the family 'descriptors'. Add it.")
        return [name for name in FAMILY_NAMES if name in chosen]
