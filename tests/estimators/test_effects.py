import numpy as np
import pytest
from scipy import sparse

from marginfold.models.effects import largest


@pytest.mark.parametrize("filled", [0.2, 1.0])
@pytest.mark.parametrize("count", [1, 3, 9])
def test_the_largest_effects_are_the_first_of_all(filled, count):
    rng = np.random.default_rng(0)
    effects = sparse.csr_array(rng.integers(-4, 5, (40, 8)) * (rng.random((40, 8)) < filled))
    rows, *rest = largest(effects, None)
    first = np.arange(len(rows)) - rows.searchsorted(rows) < count
    np.testing.assert_array_equal(largest(effects, count), np.array([rows, *rest])[:, first])
