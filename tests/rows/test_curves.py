"""Rank curves against SciPy's ranks and NumPy's interpolation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import rankdata

from marginfold.rows.curves import rank_curves, straight_curves


@pytest.mark.parametrize("seed", range(10))
def test_curves_follow_the_ranks_and_interpolate_between_knots(seed):
    rng = np.random.default_rng(seed)
    n_rows = rng.integers(2, 3000)
    X = rng.lognormal(size=(n_rows, 4)) * 10.0 ** rng.integers(-8, 8)
    X[:, 1], X[:, 2] = rng.integers(3, size=n_rows), 7.0
    curves = rank_curves(X, np.arange(4))
    assert_allclose(curves.apply(X), (rankdata(X, axis=0) - 0.5) / n_rows, atol=0.011)

    new = X[rng.integers(n_rows, size=50)] * rng.uniform(-1, 3, (50, 4))
    owners = [curves.owners == j for j in range(4)]
    slow = [np.interp(new[:, j], curves.knots[k], curves.levels[k]) for j, k in enumerate(owners)]
    assert_allclose(curves.apply(new), np.transpose(slow), atol=1e-12)
    some = curves.only(np.array([1, 3]))
    assert_array_equal(some.apply(sparse.csr_array(new)), curves.apply(new)[:, [1, 3]])


def test_a_straight_curve_only_clips_what_is_far_out():
    curves = straight_curves(np.array([[0.0], [2.0]]), np.arange(1))
    assert_allclose(curves.apply(np.array([[-9.0], [0.3], [3.0], [9.0]]))[:, 0], [-2, 0.3, 3, 4])
