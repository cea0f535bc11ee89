"""Column moments equal NumPy's, in every form of input."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from marginfold.rows.moments import Moments, pooled_variance


@given(st.integers(0, 999), st.sampled_from([np.asarray, sparse.csr_array]), st.integers(1, 29))
def test_weights_are_repeats_and_parts_add_up(seed, storage, cut):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(30, 4)) * [1, 1, 0, 1] + [0, 1e7, 0.1, 0]
    X[rng.random(30) < 0.7, 3] = 0
    counts = rng.integers(0, 4, 30)
    first, second = (Moments.of(storage(X[p]), counts[p] * 1.0) for p in np.split(range(30), [cut]))
    both, repeated = first + second, X.repeat(counts, axis=0)
    np.testing.assert_allclose(both.mean, repeated.mean(axis=0), atol=1e-12)
    np.testing.assert_allclose(both.variance, repeated.var(axis=0), rtol=1e-6, atol=1e-20)
    np.testing.assert_allclose(both.spreads(False), np.square(repeated).mean(axis=0))
    np.testing.assert_allclose(pooled_variance(repeated, None), repeated.var())
    np.testing.assert_allclose(pooled_variance(storage(X), counts * 1.0), repeated.var())
    assert both.variance[2] == both.for_scaling()[1][2] == 0


@given(st.integers(0, 99))
def test_scaling_is_the_same_to_the_last_bit_in_any_order_of_rows(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, 4)) * [1, 1, 1e-9, 1e9] + [0, 1e10, 0, 1e9]
    mean, factor = Moments.of(X).for_scaling()
    np.testing.assert_array_equal(Moments.of(rng.permutation(X)).for_scaling(), (mean, factor))
    exact = X - X[0]
    np.testing.assert_allclose(factor * exact.std(axis=0), 1.0, rtol=2e-12)
    np.testing.assert_allclose((mean - X[0] - exact.mean(axis=0)) * factor, 0.0, atol=2e-6)
