import threading

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from marginfold.runtime.pieces import in_pieces, piece_count, piece_of
from marginfold.runtime.tasks import helped, map_tasks


@in_pieces
def _count_up(piece, count, totals):
    part = totals[piece_of(piece, count, len(totals))]
    for k in range(len(part)):
        part[k] += 1


@njit(nogil=True)
def counted(size, n_rounds):
    totals = np.zeros(size)
    for _ in range(n_rounds):
        _count_up(piece_count(size, 3), (totals,))
    return totals


@given(size=st.integers(0, 300))
def test_the_pieces_cover_a_range_once(size):
    assert counted(size, 1).tolist() == [1] * size


@pytest.mark.parametrize("n_tasks", [1, 2])
def test_no_piece_is_lost_or_repeated_when_threads_compete(n_tasks):
    found = map_tasks(lambda size, _: helped(counted, size, 5000), 999, range(n_tasks), 4)
    assert np.unique(found).tolist() == [5000]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_helpers_keep_to_n_jobs_and_leave_after_an_error(n_jobs):
    def work():
        raise ValueError(threading.active_count() - before)

    before = threading.active_count()
    with pytest.raises(ValueError, match=str(n_jobs)):
        map_tasks(lambda *_: helped(work), None, [None], n_jobs)
    assert threading.active_count() == before
