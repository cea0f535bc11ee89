"""The terms of the fixed point against differences of the marginal likelihood."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from marginfold.rows.kernel.functions import KernelFunction
from marginfold.svm import relevance
from marginfold.svm.relevance import Block, learn_relevance, warped


def ridge_matrix(block, power, factors, ridge):
    columns = np.arange(block.points.shape[1])
    Z = warped(block.points, columns, factors) if power == 1 else block.points * factors.T**0.5
    distances = cdist(Z, Z, "cityblock" if power == 1 else "sqeuclidean")
    return np.exp(-distances) + 1.0 + np.diag(ridge / block.weights)


def likelihood(block, *numbers):
    """Twice its logarithm, at the best scale of the signal."""
    K, Y = ridge_matrix(block, *numbers), block.targets
    return -Y.size * np.log(np.vdot(Y, np.linalg.solve(K, Y))) - len(Y.T) * np.linalg.slogdet(K)[1]


@pytest.mark.parametrize(("kernel", "power"), [("laplacian", 1), ("rbf", 2)])
def test_fit_less_cost_is_the_gradient(kernel, power):
    rng = np.random.default_rng(0)
    block = Block(rng.random((70, 3)), rng.normal(size=(70, 2)), rng.uniform(0.5, 2, 70))
    factors = rng.uniform(0.5, 2, (3, 8 if power == 1 else 1))
    found = relevance._evidence((KernelFunction(kernel), factors ** (1 / power), 0.3), block)
    base, step = likelihood(block, power, factors, 0.3), 1e-6
    for place in np.ndindex(factors.shape):
        moved = factors.copy()
        moved[place] *= 1 + step
        slope = (likelihood(block, power, moved, 0.3) - base) / step
        assert found.slopes[0][place] - found.slopes[1][place] == pytest.approx(slope, abs=2e-3)
    slope = (likelihood(block, power, factors, 0.3 * (1 + step)) - base) / step
    assert found.ridge[0] - found.ridge[1] == pytest.approx(slope, abs=2e-3)

    K, errors = ridge_matrix(block, power, factors, 0.3), []
    for row, rest in enumerate(~np.eye(70, dtype=bool)):
        guess = K[row, rest] @ np.linalg.solve(K[rest][:, rest], block.targets[rest])
        errors.append(np.square(block.targets[row] - guess).mean())
    assert found.error == pytest.approx(np.average(errors, weights=block.weights), rel=1e-4)


def test_a_step_in_one_column_gets_the_steepest_slope():
    ranks = np.random.default_rng(0).random((300, 5))
    block = Block(ranks, np.sign(ranks[:, 2:3] - 0.7), np.ones(300))
    slopes = learn_relevance(KernelFunction("laplacian"), [[block]] * 6, 0.05).slopes
    assert np.unravel_index(slopes.argmax(), slopes.shape) == (2, 5)
