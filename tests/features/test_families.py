"""Each family is held to a slow definition, looked up by the feature's name."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from marginfold import FourierDescriptors, SignalFeatures
from marginfold.features.batch import edge_taper
from marginfold.features.family_names import FAMILY_NAMES
from marginfold.features.signal_features import FAMILIES

seeds = st.integers(0, 2**32 - 1)
lengths = st.integers(7, 90)


def windows(seed, n_times):
    """Whole numbers, so that there are ties."""
    return np.random.default_rng(seed).normal(0, 3, (4, 2, n_times)).cumsum(axis=2).round()


def named(family, X):
    model = SignalFeatures(family, channel_names=["x", "y"]).fit(X)
    return dict(zip(model.get_feature_names_out(), model.transform(X)[0], strict=True)), model


def series_of(signal):
    yield "signal", signal
    lag = 1
    while 4 * lag <= len(signal) + 1:
        once = signal[lag:] - signal[:-lag]
        yield f"difference at lag {lag}", once
        yield f"second difference at lag {lag}", once[lag:] - once[:-lag]
        lag *= 2


def tapered_spectrum(signal):
    return np.fft.fft((signal - signal.mean()) * edge_taper(len(signal), 1.0)) / len(signal)


def cycles_in(name):
    ends = [int(end) for end in name.split()[-2].split("-")]
    return np.arange(ends[0], ends[-1] + 1)


def test_every_family_is_listed():
    assert tuple(FAMILIES) == FAMILY_NAMES


@given(seeds, lengths)
def test_quantiles(seed, n_times):
    X = windows(seed, n_times)
    found, _ = named("quantiles", X)
    for name, series in series_of(X[0, 1]):
        for percent in (0, 25, 50, 75, 100) if name == "signal" else (2, 98):
            root = found[f"y: {percent}% quantile of {name}"]
            assert_allclose(root * abs(root), np.percentile(series, percent, method="nearest"))


@given(seeds, lengths)
def test_peaks(seed, n_times):
    X = windows(seed, n_times)
    found, _ = named("peaks", X)
    for name, series in series_of(X[0, 1]):
        centred = series - series.mean() * (name == "signal")
        size = np.sqrt(np.mean(centred**2)) or 1
        assert_allclose(found[f"y: lower crest factor of {name}"], centred.min() / size)
        assert_allclose(found[f"y: upper crest factor of {name}"], centred.max() / size)


@given(seeds, lengths)
def test_levels(seed, n_times):
    X = windows(seed, n_times)
    found, model = named("levels", X)
    for (name, series), levels in zip(series_of(X[0, 1]), model.levels_[1], strict=True):
        for k, level in enumerate(levels, 1):
            share = found[f"y: share of {name} above level {k} ({level:.3g})"]
            assert_allclose(share, np.mean(series > level), atol=1e-12)


def test_levels_are_quantiles_over_all_windows():
    X = np.random.default_rng(0).normal(size=(600, 1, 40))
    X[300:] *= 5
    model = SignalFeatures("levels").fit(X)
    shares = model.transform(X).mean(axis=0).reshape(-1, 15)
    assert_allclose(shares[:, [0, 4, 7, 10, 14]], [[0.99, 0.83, 0.5, 0.17, 0.01]] * 9, atol=0.05)


@given(seeds, lengths, st.sampled_from([1, 2]))
def test_patterns(seed, n_times, lag):
    X = windows(seed, n_times)
    found, _ = named("patterns", X)
    signal, counts = X[0, 1], Counter()
    for a, b, c in zip(signal, signal[lag:], signal[2 * lag :], strict=False):
        if (b > a) == (c > b):
            counts["two rises" if b > a else "two falls"] += 1
        else:
            counts[f"{'peaks' if b > a else 'dips'} that end {'higher' if c > a else 'lower'}"] += 1
    for pattern, count in counts.items():
        assert_allclose(found[f"y: share of {pattern} at lag {lag}"] ** 2, count / counts.total())


@given(seeds, lengths)
def test_bands_cover_the_spectrum(seed, n_times):
    X = windows(seed, n_times)
    found = {name: value for name, value in named("bands", X)[0].items() if name[0] == "y"}
    assert [j for name in found for j in cycles_in(name)] == list(range(1, n_times // 2 + 1))
    power = np.abs(tapered_spectrum(X[0, 1])) ** 2
    for name, value in found.items():
        assert_allclose(value**8, power[cycles_in(name)].sum(), atol=1e-12)


@given(seeds, st.integers(7, 400))
def test_envelope(seed, n_times):
    X = windows(seed, n_times)
    steps = np.abs(np.diff(X[0, 1]))
    pulses = np.abs(np.fft.fft(steps / steps.sum(), n_times)) ** 2
    found = {name: value for name, value in named("envelope", X)[0].items() if name[0] == "y"}
    assert cycles_in(list(found)[-1])[-1] == max(1, n_times // 32)
    for name, value in found.items():
        assert_allclose(value**2, pulses[cycles_in(name)].sum(), atol=1e-12)


def test_the_envelope_finds_the_rate_of_knocks():
    t = np.arange(2000)
    ringing = np.exp(-(t % 400) / 100) * np.sin(1.2 * t)
    found, _ = named("envelope", np.tile(ringing, (1, 2, 1)))
    assert 5 in cycles_in(max(found, key=found.get))


@given(seeds, lengths)
def test_cross_spectra(seed, n_times):
    X = windows(seed, n_times)
    for name, value in named("cross", X)[0].items():
        a, b = (tapered_spectrum(signal)[cycles_in(name)] for signal in X[0])
        p, q, shared = np.vdot(a, a).real, np.vdot(b, b).real, np.vdot(b, a)
        expected = {
            "in-phase": shared.real / np.sqrt(p * q),
            "quadrature": shared.imag / np.sqrt(p * q),
            "power": (p - q) / (p + q),
        }
        assert_allclose(value, expected[name.split()[3]], atol=1e-6)


def test_coefficients_and_descriptors():
    X = windows(0, 50)
    third = np.fft.fft(X[0, 1])[3] / 50 / X[0, 1].std()
    assert_allclose(named("coefficients", X)[0]["y: Fourier coefficient 3, real part"], third.real)
    plain = FourierDescriptors(channels="complex").fit_transform(X).view(complex)
    bounded = SignalFeatures("descriptors", channels="complex").fit_transform(X).view(complex)
    assert_allclose(bounded, plain / (1 + np.abs(plain)))
    fifth = FourierDescriptors().fit_transform(X)[0, 4]
    assert_allclose(named("descriptors", X)[0]["x: descriptor 5"], fifth / (1 + fifth))


@pytest.mark.parametrize("n_channels", [1, 2, 6, 11])
@pytest.mark.parametrize("n_times", [1, 2, 3, 4, 8, 15, 100, 5001])
def test_any_shape_gives_finite_features_with_different_names(n_channels, n_times):
    X = np.random.default_rng(0).normal(size=(5, n_channels, n_times))
    X[0], X[1, 0] = 0.0, 0.1
    model = SignalFeatures().fit(X)
    features = model.transform(X)
    assert np.isfinite(features).all()
    assert len(set(model.get_feature_names_out())) == features.shape[1]
    assert features.shape[1] < 1000 or n_channels > 6 or n_times > 100


@pytest.mark.parametrize("gain", [1e-60, 0.1, 1e60])
def test_units_do_not_matter_after_standardising(gain):
    def standardised(X):
        features = SignalFeatures().fit_transform(X)
        return features / (np.abs(features).max(axis=0) + 1e-300)

    X = np.random.default_rng(0).normal(size=(20, 2, 41)).cumsum(axis=2)
    assert_allclose(standardised(gain * X), standardised(X), atol=1e-6)


def test_rounding_does_not_move_quantised_readings_across_a_level():
    X = windows(0, 60) / 10
    model = SignalFeatures("levels").fit(X)
    assert_allclose(model.transform(X.astype(np.float32)), model.transform(X))
