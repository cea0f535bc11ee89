"""The short cuts round scikit-learn's checks accept and refuse what those checks do."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.utils.class_weight import compute_sample_weight

from marginfold.models.columns import training_rows
from marginfold.models.deciders import linear_values
from marginfold.tuning.splits import stratified_splits
from marginfold.tuning.targets import encode_targets


def checked(X):
    return training_rows(X, "Model")[0]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, sparse.csr_matrix])
def test_valid_rows_are_not_copied(dtype, storage):
    X = storage(np.eye(3, dtype=dtype))
    assert checked(X) is X


def test_duplicates_are_summed_in_a_copy():
    X = sparse.csr_array(([1.0, 2, 3], np.int64([1, 0, 1]), np.int64([0, 3])), shape=(1, 2))
    assert checked(X).data.tolist() == [2, 4]
    assert X.data.tolist() == [1, 2, 3]


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_only_finite_values_pass(storage):
    for bad, name in [(np.nan, "NaN"), (-np.inf, "infinity"), (-1e200, "overflow")]:
        with pytest.raises(ValueError, match=name):
            checked(storage(np.array([[1, bad]])))
    assert checked(storage(np.full((2, 2), 3e38, np.float32))).shape == (2, 2)


def test_column_names_are_checked():
    frame = pd.DataFrame({"a": [1, 2], "b": [0.5, 1.0], "c": [True, False]})
    rows, columns = training_rows(frame, "Model")
    assert rows.tolist() == columns.new_rows(frame, "Model").tolist() == [[1, 0.5, 1], [2, 1, 0]]
    assert columns.names.tolist() == ["a", "b", "c"]
    with pytest.raises(ValueError, match="same order"):
        columns.new_rows(frame[["b", "a", "c"]], "Model")
    with pytest.raises(ValueError, match="Model is expecting 2 features"):
        training_rows(np.eye(2), "Model")[1].new_rows(np.eye(3), "Model")


@pytest.mark.parametrize("numbers", [[0, 1], [1, 0]])
def test_numbered_columns_have_no_names(numbers):
    frame = pd.DataFrame([[1, 0.5], [2, 3]], columns=numbers)
    rows, columns = training_rows(frame, "Model")
    assert rows.tolist() == columns.new_rows(frame, "Model").tolist() == [[1, 0.5], [2, 3]]
    assert columns.names is None
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        training_rows(frame.add_prefix("x"), "Model")[1].new_rows(frame, "Model")


@given(
    st.lists(st.integers(-2, 2000), min_size=2, max_size=20).filter(lambda y: len(set(y)) > 1),
    st.sampled_from([np.int16, np.int64, np.float32, str, "text objects"]),
)
def test_classes_are_numbered_as_numpy_does(y, dtype):
    y = np.array(y, str).astype(object) if dtype == "text objects" else np.array(y, dtype)
    targets = encode_targets(y, len(y))
    classes, codes = np.unique(y, return_inverse=True)
    np.testing.assert_array_equal(targets.classes, classes, strict=True)
    np.testing.assert_array_equal(targets.codes, codes)


def test_balanced_weights_equal_those_of_repeated_rows():
    y, counts = np.array([5, 5, 6, 7, 8, 8]), np.array([1, 3, 0, 2, 0, 1])
    targets = encode_targets(y, 6, counts, "balanced")
    repeated = compute_sample_weight("balanced", y.repeat(counts))
    assert targets.classes.tolist() == [5, 7, 8]
    np.testing.assert_allclose(
        targets.weights(), np.bincount(np.arange(6).repeat(counts), repeated)
    )


def test_a_class_of_weight_zero_is_absent():
    targets = encode_targets(["a", "b", "c"], 3, None, {"a": 0, "c": 2})
    assert (targets.classes.tolist(), targets.weights().tolist()) == (["b", "c"], [0, 1, 2])


@pytest.mark.parametrize(
    ("y", "sample_weight", "class_weight", "message"),
    [
        ([0.2, 0.7], None, None, "continuous"),
        ([0, np.nan], None, None, "NaN"),
        (["a", None], None, None, "missing"),
        (["a", "a"], None, None, "one class"),
        ([0, 1, 1], None, None, "2 rows and 3 labels"),
        ([0, 1], [0, 1], None, "one class among"),
        ([0, 1], [1, -1], None, "Negative"),
        ([0, 1], np.array([1, np.nan]), None, "NaN"),
        ([0, 1], None, "even", "class_weight must be"),
        ([0, 1], None, {"1": 2}, "class_weight names"),
        ([0, 1], None, {1: -2}, r"class_weight\[1\] must be"),
    ],
)
def test_mistakes_are_named(y, sample_weight, class_weight, message):
    with pytest.raises(ValueError, match=message):
        encode_targets(y, 2, sample_weight, class_weight)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_float32_is_summed_in_float64_without_a_copy(storage):
    rng = np.random.default_rng(0)
    X, coef = rng.normal(1e3, 1, (20_000, 100)).astype(np.float32), rng.normal(size=(2, 100))
    stored = storage(X)
    tracemalloc.start()
    values = linear_values(stored, coef, np.ones(2))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 0.6
    np.testing.assert_allclose(values, X.astype(float) @ coef.T + 1, atol=1e-9)


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 9)), min_size=2), st.booleans())
def test_dealt_folds_cover_the_rows_and_keep_groups_whole(rows, grouped):
    codes, groups = np.array([*rows, (0, 10)]).T
    splits = stratified_splits(codes, groups if grouped else None)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(codes)))
    for train, test in splits:
        assert len(train) + len(test) == len(codes) > len(test) > 0
        assert not grouped or not set(groups[train]) & set(groups[test])
    counts = np.array([np.bincount(codes[test], minlength=4) for _, test in splits])
    assert grouped or np.ptp(counts, axis=0).max() <= 1
