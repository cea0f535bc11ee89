import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marginfold import AutoClassifier, SignalFeatures, load_model, save_model
from marginfold.features.gaps import filled, padded, stretched


def tones(n_windows, shortest, longest, seed=0):
    """Simulate two classes that differ only in pitch, which stretching would confuse."""
    rng, y = np.random.default_rng(seed), np.arange(n_windows) % 2
    times = [np.arange(n) for n in rng.integers(shortest, longest + 1, n_windows)]
    waves = [np.sin((0.6 + 0.3 * k) * t + rng.uniform(0, 7)) for k, t in zip(y, times, strict=True)]
    return [wave + 0.2 * rng.normal(size=(2, len(wave))) for wave in waves], y


@pytest.mark.parametrize("seed", range(5))
def test_gaps_are_filled_as_numpy_interpolates(seed):
    X = padded(tones(6, 5, 30, seed)[0])
    X[:, 0][np.random.default_rng(seed).random(X[:, 0].shape) < 0.3] = np.nan
    found, lengths = filled(X)
    assert_array_equal(lengths, np.isfinite(X[:, 1]).sum(axis=1))
    for given, row in zip(X[:, 0], found[:, 0], strict=True):
        known = np.flatnonzero(np.isfinite(given))
        assert_allclose(row, np.interp(np.arange(len(row)), known, given[known]))


def test_stretching_interpolates_and_shrinking_averages():
    X, lengths = np.random.default_rng(0).normal(size=(1, 1, 14)), np.array([12])
    assert_allclose(stretched(X, lengths, 4)[0, 0], X[0, 0, :12].reshape(4, 3).mean(axis=1))
    between = np.interp((np.arange(30) + 0.5) * 0.4 - 0.5, np.arange(12), X[0, 0, :12])
    assert_allclose(stretched(X, lengths, 30)[0, 0], between)


@pytest.mark.parametrize("seed", range(3))
def test_features_depend_on_neither_the_padding_nor_the_other_windows(seed):
    windows = tones(12, 1, 90, seed)[0]
    model = SignalFeatures().fit(windows)
    expected = model.transform(windows)
    wide = np.pad(padded(windows), [(0, 0), (0, 0), (0, 200)], constant_values=np.nan)
    assert np.isfinite(expected).all()
    assert_allclose(SignalFeatures().fit_transform(wide), expected, atol=1e-7)
    assert_allclose([model.transform([one])[0] for one in windows], expected, atol=1e-7)


def test_a_tone_keeps_its_band_and_its_power_at_any_length():
    windows = [np.sin(2 * np.pi * 30 * np.arange(n) / 200) for n in (130, 200, 200, 700)]
    model = SignalFeatures(["bands", "length"], rate=200).fit(windows)
    found, names = model.transform(windows), model.get_feature_names_out()
    assert set(names[found[:, :-1].argmax(axis=1)]) == {"channel 0: power at 24-31 Hz"}
    assert_allclose(found[:, :-1].max(axis=1), found[1].max(), rtol=0.02)
    assert_allclose(np.exp(found[:, -1]), [0.65, 1, 1, 3.5])


def test_the_default_model_takes_new_lengths_and_withholds_empty_windows(tmp_path):
    model = AutoClassifier(rate=50).fit(*tones(30, 60, 100))
    assert "channel 1: share of two rises at lag 0.04 s" in model.feature_names()
    windows, y = tones(20, 40, 160, seed=1)
    windows[0][0, 10:14] = np.nan
    save_model(model, tmp_path / "model")
    assert_array_equal(load_model(tmp_path / "model").predict(padded(windows)), y)
    windows[1][1, 10:], windows[2], windows[3] = np.nan, windows[2] * np.nan, windows[3][:, :3]
    doubts = model.assess(windows).doubts[1:4].tolist()
    assert doubts == ["channel 1 is empty"] + 2 * ["every channel is empty"]
    with pytest.raises(ValueError, match=r"Channel 1 of window 1 .* mostly empty"):
        model.predict(windows)
