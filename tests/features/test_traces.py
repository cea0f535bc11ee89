import numpy as np
import pytest
from scipy.ndimage import convolve1d

from marginfold.features.traces import (
    REACH,
    convolve,
    features_at,
    n_features,
    normal_of,
    split_bands,
    traces_of,
)


def noise(n_channels, n_samples):
    return np.random.default_rng(0).normal(size=(n_channels, n_samples)).astype(np.float32)


@pytest.mark.parametrize(("hop", "n_channels"), [(1, 1), (3, 2), (8, 4), (21, 3)])
def test_a_convolution_is_a_linear_model_of_the_features(hop, n_channels):
    bands, frames = split_bands(noise(n_channels, 200 * hop), hop), np.arange(REACH, 200 - REACH)
    traces = traces_of(bands, normal_of(bands, frames))
    X = features_at(traces, frames)
    weights = np.random.default_rng(1).normal(size=n_features(hop, n_channels))
    np.testing.assert_allclose(convolve(traces, weights)[frames], X @ weights, atol=1e-3)
    some = np.flatnonzero(weights > 0.5)
    np.testing.assert_array_equal(features_at(traces, frames, some), X[:, some])


def test_the_bands_are_those_of_plain_filters():
    signal = noise(2, 1600)
    bands, smooth, inner = split_bands(signal, 4), signal.astype(float), slice(40, -40)
    for octave in range(7):
        kernel = np.zeros(2 * 2**octave + 1)
        kernel[:: 2**octave] = 0.25, 0.5, 0.25
        detail = smooth - (smooth := convolve1d(smooth, kernel))
        power = (detail**2).reshape(2, -1, 4).mean(axis=2) if octave < 2 else detail[:, 2::4] ** 2
        np.testing.assert_allclose(bands.powers[octave][:, inner], power[:, inner], atol=1e-5)
    np.testing.assert_allclose(bands.levels[-1][:, inner], smooth[:, 2::4][:, inner], atol=1e-5)


def test_the_traces_are_tamed_waves_and_logarithms_of_smoothed_powers():
    bands, inner = split_bands(noise(2, 400), 1), slice(REACH, -REACH)
    normal = normal_of(bands, np.arange(400))
    traces = traces_of(bands, normal)
    wave = bands.waves[0] / np.sqrt(normal.power[0, :, None])
    np.testing.assert_allclose(traces[0].series, wave / np.sqrt(1 + abs(wave) / 2), atol=1e-5)
    kernel = np.convolve([1, 2, 1], [1, 0, 2, 0, 1]) / 16
    powers = convolve1d(bands.powers[:3] / normal.power[:3, :, None], kernel).reshape(6, -1)
    np.testing.assert_allclose(traces[5].series[:, inner], np.log1p(powers)[:, inner], atol=1e-5)


@pytest.mark.parametrize("hop", [1, 5, 9, 16])
def test_a_frame_sees_no_further_than_its_reach(hop):
    signal, frames = noise(1, 400 * hop), np.array([199, 200, 201])
    normal, other = normal_of(split_bands(signal, hop), frames), signal + 100
    near = slice((199 - REACH) * hop, (202 + REACH) * hop)
    other[:, near] = signal[:, near]
    ours, theirs = (traces_of(split_bands(x, hop), normal) for x in (signal, other))
    np.testing.assert_allclose(features_at(ours, frames), features_at(theirs, frames), atol=1e-5)
