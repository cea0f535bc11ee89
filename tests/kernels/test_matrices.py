"""Every way of getting kernel values gives the values of scikit-learn's functions."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import polynomial_kernel, rbf_kernel

from marginfold.rows.kernel.cache import CachedKernel, stored, training_kernels
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.rows.kernel.matrix import KernelSubset
from marginfold.rows.kernel.prediction import kernel_sums


def computed(function, X):
    return training_kernels([function], X, n_values=0, n_solves=1)[0]


def whole(kernel):
    return kernel.square(kernel.every_row)[:, : len(kernel.norms)]


@given(
    seed=st.integers(0, 9999),
    n=st.integers(1, 150),
    d=st.sampled_from([1, 3, 30, 130]),
    density=st.sampled_from([0.0, 0.05, 0.6, 1.0]),
    full_column=st.booleans(),
    storage=st.sampled_from([np.asarray, np.asfortranarray, np.float32, sp.csr_array]),
    degree=st.sampled_from([None, None, 0, 1, 2, 5]),
)
def test_values_and_sums_match_scikit_learn(seed, n, d, density, full_column, storage, degree):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n + 9, d)) * (rng.random((n + 9, d)) < density)
    X[:, 0] += 5.0 * full_column
    X = X.astype(np.float32).astype(float)
    if degree is None:
        function, truth = KernelFunction("rbf", 0.05), rbf_kernel(X, gamma=0.05)
    else:
        function, truth = (
            KernelFunction("poly", 0.05, degree, 0.5),
            (0.05 * X @ X.T + 0.5) ** degree,
        )
    kernel, weights = computed(function, storage(X[:n])), rng.normal(size=(3, n))
    weights *= rng.random((3, n)) < 0.7
    close = {"rtol": 0, "atol": 1e-13 * np.abs(truth).max() * n}
    np.testing.assert_allclose(whole(kernel), truth[:n, :n], **close)
    np.testing.assert_allclose(kernel.norms, truth.diagonal()[:n], **close)
    np.testing.assert_allclose(kernel.times(weights[0]), truth[:n, :n] @ weights[0], **close)
    sums = kernel.many_sums(kernel.every_row, weights, kernel.every_row[::2])
    np.testing.assert_allclose(sums, weights @ truth[:n, :n:2], **close)
    for new, own in (
        (X[n:], weights),
        (X[n : n + 2], weights),
        (sp.csr_matrix(X[n:]), sp.csr_array(weights)),
    ):
        sums = kernel_sums(function, storage(X[:n]), own, new, 1)
        np.testing.assert_allclose(sums, truth[n : n + len(sums), :n] @ weights.T, **close)


def test_the_exponential_is_accurate_over_its_whole_range():
    X = np.sqrt(np.r_[0.0, np.geomspace(1e-12, 1e6, 2000)])[:, None]
    values = kernel_sums(KernelFunction("rbf"), X[:1], np.ones((1, 1)), X, 1)[:, 0]
    np.testing.assert_allclose(values, np.exp(-(X[:, 0] ** 2)), rtol=1e-15, atol=1e-16)


@pytest.mark.parametrize("storage", [np.asarray, sp.csr_array])
def test_data_far_from_the_origin_keep_their_precision(storage):
    rng = np.random.default_rng(0)
    X = np.c_[1e9 + rng.normal(size=(80, 2)), rng.random((80, 60)) < 0.05]
    truth = np.exp(-0.5 * cdist(X, X, "sqeuclidean"))
    values = whole(computed(KernelFunction("rbf", 0.5), storage(X)))
    np.testing.assert_allclose(values, truth, rtol=0, atol=1e-14)
    assert (values.diagonal() == 1.0).all()


@pytest.mark.parametrize("name", ["rbf", "poly"])
@pytest.mark.parametrize("n_values", [0, 20_000, 300_000, 10**7])
@pytest.mark.parametrize("gammas", [[0.01], [0.01, 0.003]])
def test_kept_values_are_the_computed_ones_to_the_last_bit(name, n_values, gammas):
    rng = np.random.default_rng(0)
    X, functions = rng.normal(size=(500, 100)), [KernelFunction(name, g, 3, 1.0) for g in gammas]
    kernels = training_kernels(functions, X, n_values, n_solves=100)
    for function, kernel in zip(functions, kernels, strict=True):
        plain, sent = computed(function, X), pickle.loads(pickle.dumps(kernel))
        for size in (20, 45, 300):
            sources, weights = rng.permutation(500)[:size], rng.normal(size=size)
            targets = np.sort(rng.permutation(500)[:size])
            for other in (kernel, sent):
                sums = other.sums(sources, weights, targets)
                np.testing.assert_array_equal(sums, plain.sums(sources, weights, targets))
            np.testing.assert_array_equal(
                kernel.square(sources)[:, :size], plain.block(sources, sources)[:, :size]
            )


def test_a_cache_computes_a_row_once_and_keeps_to_its_size(monkeypatch):
    plain = computed(KernelFunction("rbf"), np.random.default_rng(0).normal(size=(64, 3)))
    rows_made, fill = [], plain.fill
    monkeypatch.setattr(plain, "fill", lambda *args: (rows_made.extend(args[0]), fill(*args)))
    cached = CachedKernel(plain, n_values=64 * 10)
    for _ in range(3):
        cached.sums(np.arange(12), np.ones(12), cached.every_row)
    assert cached.matrix.size == 640
    assert np.bincount(rows_made).tolist() == [1] * 10 + [3] * 2


def test_a_subset_knows_its_values_and_its_copies():
    X = np.array([[0.0], [1.0], [2.0], [1.0], [0.0], [1.0]])
    kernel, index = computed(KernelFunction("poly", 1.0, 2, 1.0), X), np.array([2, 3, 4, 5])
    assert kernel.originals.tolist() == [0, 1, 2, 1, 0, 1]
    part = KernelSubset(stored(kernel), index)
    assert part.originals.tolist() == [0, 1, 2, 1]
    np.testing.assert_array_equal(whole(part), polynomial_kernel(X[index], degree=2, gamma=1.0))
