import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from marginfold.rows.kernel.coarse import as_bytes, coarse_kernel
from marginfold.rows.kernel.functions import KernelFunction

METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock"}


@pytest.mark.parametrize("kernel", METRICS)
@pytest.mark.parametrize("width", [1, 31, 32, 77, 40_000])
def test_bytes_give_the_kernel_of_the_rounded_rows(kernel, width):
    rng = np.random.default_rng(width)
    X, Z = (rng.normal(size=(n_rows, width)).clip(-3.9, 3.9) for n_rows in (5, 19))
    X[0], Z[0] = -4.0, 3.97  # In the widest rows, their squares add up to more than 32 bits hold.
    function = KernelFunction(kernel, 0.1 / width)
    found = coarse_kernel(function, as_bytes(X), as_bytes(Z))
    rounded = cdist(np.rint(32 * X) / 32, np.rint(32 * Z) / 32, METRICS[kernel])
    assert_allclose(found, np.exp(-function.gamma * rounded), rtol=1e-5)
    assert_allclose(found, np.exp(-function.gamma * cdist(X, Z, METRICS[kernel])), atol=0.01)


def test_values_beyond_a_byte_take_its_ends():
    assert as_bytes(np.array([[-1e15, -4.0, 0.0, 4.0, 1e15]])).tolist() == [[0, 0, 128, 255, 255]]
