import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.signal.windows import hann

from marginfold import FourierDescriptors
from marginfold.features.batch import edge_taper

seeds = st.integers(0, 2**32 - 1)
lengths = st.integers(24, 130)
kinds = st.sampled_from(["real", "complex"])


def walks(seed, n_times=100, n_channels=4):
    return np.random.default_rng(seed).normal(size=(3, n_channels, n_times)).cumsum(axis=2)


def describe(X, channels="complex", **options):
    return FourierDescriptors(channels=channels, **options).fit_transform(X)


def by_definition(signals):
    n_times = signals.shape[2]

    def coefficient(j):
        return signals @ np.exp(-2j * np.pi * j * np.arange(n_times) / n_times)

    products = np.stack([coefficient(j) * coefficient(-j) for j in range(1, 13)], axis=2)
    return (products / np.abs(products[:, :, :1])).reshape(len(signals), -1)


@given(seeds, lengths)
def test_the_formula(seed, n_times):
    X = walks(seed, n_times) * np.array([1, 5, 0.1, 2])[:, None]
    assert_allclose(describe(X, "real"), by_definition(X).real, rtol=1e-7)
    assert_allclose(describe(X).view(complex), by_definition(X[:, ::2] + 1j * X[:, 1::2]), 1e-7)


def test_the_taper_follows_centring():
    X = walks(0) + 50
    tapered = (X - X.mean(axis=2, keepdims=True)) * edge_taper(100, 0.3)
    assert_allclose(describe(X, "real", taper=0.3), by_definition(tapered).real, rtol=1e-7)
    assert_allclose(edge_taper(100, 1.0), hann(201)[1::2])
    assert (edge_taper(100, 0.3) < 1).sum() == 30


@given(seeds, lengths, kinds, st.integers(1, 23))
def test_invariance_to_circular_shift(seed, n_times, channels, shift):
    X = walks(seed, n_times)
    assert_allclose(describe(np.roll(X, shift, 2), channels), describe(X, channels), 1e-6, 1e-9)


@given(seeds, kinds, st.sampled_from([0.0, 0.4]), st.sampled_from([1e-100, 1e-3, -2, 1e100]))
def test_invariance_to_reversal_gain_and_offset(seed, channels, taper, gain):
    X = walks(seed)
    offsets = np.array([1e3, -7, 0, 2])[:, None]
    expected = describe(X, channels, taper=taper)
    for changed in (X[:, :, ::-1], gain * X, X + offsets):
        assert_allclose(describe(changed, channels, taper=taper), expected, 1e-6, 1e-9)


@given(seeds, st.floats(0, 2 * np.pi))
def test_rotation_doubles_the_angle(seed, angle):
    X = walks(seed, n_channels=2)
    turned = (X[:, 0] + 1j * X[:, 1]) * np.exp(1j * angle)
    found = describe(np.stack([turned.real, turned.imag], axis=1)).view(complex)
    assert_allclose(found, describe(X).view(complex) * np.exp(2j * angle), rtol=1e-6)


def test_four_complex_channels_give_96_named_features():
    model = FourierDescriptors(channels="complex", channel_names=list("abcdefgh"))
    assert model.fit_transform(walks(0, n_channels=8)).shape == (3, 96)
    names = model.get_feature_names_out()
    assert len(set(names)) == 96
    assert names[27] == "c + i d: descriptor 2, imaginary part"


@pytest.mark.parametrize("channels", ["real", "complex"])
def test_flat_channels_and_a_missing_first_harmonic_give_finite_values(channels):
    assert not describe(np.full((2, 2, 49), 0.1), channels).any()
    tone = np.sin(2 * np.pi * 3 * np.arange(100) / 100) * np.ones((1, 2, 1))
    values = np.abs(describe(tone, channels))
    assert 1e9 < values.max() < 1e12
    assert np.median(values) < 1e-9


def test_a_short_window_is_refused():
    with pytest.raises(ValueError, match="12 descriptors need 24 samples, but they have 23"):
        describe(walks(0, 23))
