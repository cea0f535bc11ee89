"""Which relations among rows are found, and the folds that follow from them."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view
from scipy import sparse
from scipy.signal import lfilter

from marginfold import SVMClassifierCV
from marginfold.tuning.copies import find_copies, join_copies
from marginfold.tuning.structure import Structure, find_structure

STORES = [np.asarray, sparse.csr_array, pd.DataFrame]


def correlated_columns(n_rows, seed):
    """Independent rows, whose columns all follow one size and the class."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n_rows)
    size = rng.normal(y)
    X = size[:, None] + rng.normal(size=(n_rows, 6)) * [0, 1e-3, 0.03, 0.3, 1, 3]
    return np.c_[X, np.exp(size), size**2, size.round()], y


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("n_rows", [60, 900, 12_000])
def test_sorting_does_not_make_neighbours_alike(store, n_rows):
    X, y = correlated_columns(n_rows, 0)
    for keys in [[y], [-X[:, 3], y], *([column] for column in X.T)]:
        order = np.lexsort(keys)
        assert find_structure(store(X[order]), y[order]).independent


def test_sorting_by_a_category_or_a_numeric_target_does_not_either():
    X, y = correlated_columns(900, 1)
    grades = np.array(list("zbYac"))[np.clip(X[:, 0] + 1, 0, 4).astype(int)]
    frame = pd.DataFrame(X[:, 1:5]).assign(grade=pd.Categorical(grades))
    for order in (np.argsort(grades, kind="stable"), np.lexsort([grades, y])):
        assert find_structure(frame.iloc[order], y[order]).independent
    order = np.argsort(X[:, 0])
    assert find_structure(X[order, 2:6], X[order, 0], numeric=True).independent


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("n_rows", [200, 12_000])
@pytest.mark.parametrize("with_clock", [False, True])
def test_one_drifting_column_among_noise_is_found(store, n_rows, with_clock):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 30))
    X[:, 7] = lfilter([1], [1, -0.95], X[:, 7])
    X[:, 0] = rng.random(n_rows).cumsum() if with_clock else X[:, 0]
    X[5, 7], X[::17, 7] = 1e9, np.nan
    assert find_structure(store(X), np.arange(n_rows) // 20 % 2).reach >= 5


def test_the_gap_spans_the_overlap_of_windows():
    signal, y = np.random.default_rng(0).normal(size=(2, 12_800)), np.arange(200) // 100

    def reach(step):
        windows = sliding_window_view(signal, 64, axis=1)[:, ::step].swapaxes(0, 1)
        return find_structure(windows[:200], y).reach

    assert reach(64) == 0
    assert 1 <= reach(32) <= 3
    assert 5 <= reach(8) <= 10


def test_groups_account_for_the_likeness_inside_them_only():
    rng, groups = np.random.default_rng(0), np.arange(600) // 3
    steps, noise = rng.normal(size=(200, 5)), rng.normal(0, 0.1, (600, 5))
    assert find_structure(steps[groups] + noise, groups // 20 % 2, groups).places is None
    drifting = find_structure(steps.cumsum(axis=0)[groups] + noise, groups // 20 % 2, groups)
    assert drifting.reach > 1
    for train, test in drifting.splits():
        assert np.abs(groups[train, None] - groups[test]).min() > 1


@given(st.integers(100, 400), st.integers(1, 6), st.integers(0, 99))
def test_blocks_cover_each_row_once_and_keep_their_gap(n_rows, reach, seed):
    kept = np.flatnonzero(np.random.default_rng(seed).random(n_rows) < 0.9)
    structure = Structure(n_rows, places=np.arange(n_rows), reach=reach).take(kept)
    splits = structure.splits(kept // 7 % 2)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(kept)))
    for train, test in splits:
        assert np.ptp(test) == len(test) - 1
        assert np.abs(kept[train, None] - kept[test]).min() > reach


def test_a_class_in_one_run_is_in_every_fold():
    codes = np.repeat([0, 1, 2], [100, 20, 60])
    for train, test in Structure(180, places=np.arange(180), reach=90).splits(codes):
        assert np.bincount(codes[test]).tolist() == [20, 4, 12]
        assert np.all(np.bincount(codes[train]) >= [60, 12, 36])


@given(st.integers(0, 99), st.booleans())
def test_an_order_trains_on_the_past_alone(seed, grouped):
    rng = np.random.default_rng(seed)
    times, groups = rng.integers(40, size=200) * 1.0, rng.integers(30, size=200)
    structure = find_structure(rng.normal(size=(200, 2)), None, groups if grouped else None, times)
    assert len(structure.splits()) == 5
    for train, test in structure.splits():
        assert times[train].max() < times[test].min()
        assert not (grouped and set(groups[train]) & set(groups[test]))


def test_tuning_has_folds_though_a_class_begins_late():
    codes = np.arange(100) // 95
    structure = Structure(100, places=np.arange(100), forward=True)
    assert [len(set(codes[train])) for train, _ in structure.splits(codes)] == [2] * 5


def test_a_search_uses_the_folds_of_a_structure():
    X, y = np.random.default_rng(0).normal(size=(200, 4)).cumsum(axis=0), np.arange(200) // 20 % 2
    structure = find_structure(X, y)
    found = SVMClassifierCV(3).fit(X, y, groups=structure).cv_results_
    listed = SVMClassifierCV(3, cv=structure.splits(y)).fit(X, y).cv_results_
    np.testing.assert_array_equal(found["split4_test_score"], listed["split4_test_score"])


@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_chance_repeats_are_not_copies(store):
    X = np.random.default_rng(0).integers(3, size=(300, 2)).astype(float)
    np.testing.assert_array_equal(find_copies(store(X)), np.arange(300))


def test_copied_windows_join_their_groups():
    windows = np.random.default_rng(0).normal(size=(12, 2, 9))
    windows[11] = windows[0]
    joined = join_copies(np.repeat(list("abcdef"), 2), find_copies(windows))
    assert joined.tolist() == [0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 0, 0]


def test_texts_that_seldom_repeat_are_no_drift():
    rng = np.random.default_rng(0)
    notes = pd.Categorical(rng.integers(3000, size=1000).astype(str))
    frame = pd.DataFrame({"note": notes, "x": rng.normal(size=1000)})
    assert find_structure(frame, rng.integers(2, size=1000)).reach == 0
