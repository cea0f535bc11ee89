import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from marginfold.features import intervals, patches
from marginfold.features.gaps import filled, padded


def walks(seed, n_channels, lengths):
    rng = np.random.default_rng(seed)
    return filled(padded([rng.normal(size=(n_channels, n)).cumsum(axis=1) / 5 for n in lengths]))


def responses(window, banks, b):
    """Return a row of responses for each pattern of a bank, in plain NumPy."""
    (form, lag, strides), length = banks.settings[b], window.shape[1]
    mix, width = banks.signs[b] @ window[banks.channels[b]], int(0.75 * lag + 0.5)
    overhangs = form == patches.OVERHANGING
    margin = 4 * lag if overhangs else max(0, int(np.ceil((8 * lag + 1 - length) / 2)))

    def smoothed(t):
        if overhangs and not 0 <= t < length:
            return 0.0
        return mix[np.unique(np.clip(t - width // 2 + np.arange(width), 0, length - 1))].mean()

    count = (length + 2 * margin - 8 * lag - 1) * strides // lag + 1
    series = np.array([smoothed(j * lag // strides - margin) for j in range(count + 8 * strides)])
    x = series[np.arange(count) + strides * np.arange(9)[:, None]]
    if form in (patches.CENTRED, patches.SCALED):
        x = x - x.mean(axis=0)
    if form == patches.SCALED:
        x = x / np.sqrt((x**2).sum(axis=0) + banks.floors[b])
    return banks.weights[b] @ x - (form >= patches.SHAPELET) * (x**2).sum(axis=0) / 2


@pytest.mark.parametrize(("seed", "n_channels"), [(0, 1), (1, 2), (2, 5)])
def test_pooled_responses_are_those_of_numpy(seed, n_channels):
    windows, lengths = walks(seed, n_channels, [1, 7, 150, 201, 230, 420])
    forms = np.resize(np.arange(patches.N_FORMS), 10)
    banks = patches.learn_banks(windows, lengths, forms, 4, np.random.default_rng(seed))
    found = patches.pooled(windows, lengths, banks)
    for i, b in np.ndindex(found.shape[:2]):
        own = responses(windows[i, :, : lengths[i]], banks, b)
        assert_allclose(found[i, b, :, -1], own.max(axis=1), rtol=1e-4, atol=1e-4)
        above = own[:, None] - banks.levels[b, :, :, None]
        least, most = ((above > rounding).mean(axis=2) for rounding in (1e-4, -1e-4))
        assert (least - 1e-6 <= found[i, b, :, :-1]).all()
        assert (found[i, b, :, :-1] <= most + 1e-6).all()


def test_each_shapelet_is_found_in_a_training_window():
    windows, lengths = walks(0, 3, [90, 100, 120])
    forms = np.arange(patches.SHAPELET, patches.N_FORMS)
    banks = patches.learn_banks(windows, lengths, forms, 8, np.random.default_rng(0))
    best = patches.pooled(windows, lengths, banks)[..., -1].max(axis=0)
    assert_allclose(best, (banks.weights**2).sum(axis=2) / 2, rtol=1e-4)


@pytest.mark.parametrize("n_channels", [1, 3])
def test_local_quantiles_are_those_of_numpy(n_channels):
    X = walks(0, n_channels, [96, 96])[0]
    stretches = intervals.choose_stretches(n_channels, np.random.default_rng(0))
    assert_array_equal(np.unique(stretches[:, 1]), range(n_channels))
    expected = []
    for cuts, channel, kind, half in stretches:
        x = X[1, channel]
        spectrum = np.abs(np.fft.rfft(x, norm="ortho"))
        series = (
            x,
            np.pad(x[4:] - x[:-4], 2),
            np.pad(np.diff(x, 2), 1),
            np.interp((np.arange(96) + 0.5) * 49 / 96 - 0.5, range(49), spectrum),
        )[kind]
        own = series[half * 48 // cuts : (half + 2) * 48 // cuts]
        values = np.quantile(own, intervals.levels_of(96, cuts))
        expected.extend(values - own.mean() * (np.arange(len(values)) % 2))
    assert_allclose(intervals.local_quantiles(X, stretches)[1], expected, atol=1e-5)
