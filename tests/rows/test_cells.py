"""The tree of cells."""

import numpy as np
import pytest

from marginfold.rows.cells import grow_tree


@pytest.mark.parametrize("seed", range(10))
def test_every_row_trains_the_cell_that_answers_for_it(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(rng.integers(50, 3000), rng.integers(1, 6))).round(seed % 3)
    tree, cells = grow_tree(points, 200)
    homes = tree.cells_of(points)
    for number, rows in enumerate(cells):
        assert np.isin(np.flatnonzero(homes == number), rows).all()
        assert len(rows) <= 200 or not np.ptp(points[rows], axis=0).any()
    assert sum(map(len, cells)) <= 1.5 * len(points)
