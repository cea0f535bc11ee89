"""Simulated problems on which a fixed grid, or the first of tied candidates, does badly."""

import numpy as np


def drowned_by_noise(n, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.integers(2, size=n)
    return np.c_[rng.normal(3.3 * y), 1000 * rng.normal(size=n)], y


def small_difference(n, seed=0):
    rng = np.random.default_rng(seed)
    y, level = rng.integers(2, size=n), rng.normal(500, 100, n)
    return np.c_[level, level + 0.1 * y + rng.normal(0, 0.03, n), 100 * rng.normal(size=n)], y


def narrow_gap(n, seed=0):
    """A few wild rows set the scale, so the default range ends while scores still rise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 2))
    y = (X.sum(axis=1) > 1.0) * 1
    X[: n // 50] *= 1000
    y[: n // 50] = X[: n // 50].sum(axis=1) > 1.0
    return X, y


def rare_and_far(n, seed=0):
    y = (np.arange(n) % 10 == 0) * 1
    return np.random.default_rng(seed).normal(8 * y[:, None], size=(n, 3)), y
