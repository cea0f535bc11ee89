import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import estimator_checks

from marginfold import FourierDescriptors, SignalFeatures
from marginfold.features import batch, differences

X = np.random.default_rng(0).normal(size=(30, 2, 40)).cumsum(axis=2)
both = pytest.mark.parametrize("Transformer", [FourierDescriptors, SignalFeatures])
# The checks' tables have as few as two columns, which is room for one descriptor.
CHECKED = [FourierDescriptors(1), SignalFeatures()]


def checks_that_do_not_apply(estimator):
    too_short = {"check_fit2d_1feature": "A window of one sample has no descriptor."}
    return too_short if isinstance(estimator, FourierDescriptors) else {}


@estimator_checks.parametrize_with_checks(CHECKED, expected_failed_checks=checks_that_do_not_apply)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", CHECKED)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_dataframe_column_names_consistency,
    ],
)
def test_scikit_learn_checks_of_names(estimator, check):
    check(type(estimator).__name__, estimator)


@both
def test_data_frames_come_out_named_by_channel(Transformer):
    model = Transformer(channel_names=["left", "right"]).set_output(transform="pandas")
    frame = model.fit_transform(X)
    assert {"left: descriptor 2", "right: descriptor 4"} <= set(frame.columns)
    assert "b: descriptor 2" in model.get_feature_names_out(["a", "b"])


@both
def test_storage_does_not_matter(Transformer):
    whole = (10 * X).round()
    frozen = whole.copy()
    frozen.flags.writeable = False
    expected = Transformer().fit_transform(whole)
    for same in (whole.astype("f4"), whole.astype(">i2"), np.asfortranarray(whole), frozen):
        assert_array_equal(Transformer().fit_transform(same), expected)
    assert_array_equal(Transformer().fit_transform(list(whole)), expected)
    assert_array_equal(Transformer().fit_transform(X[:, 0]), Transformer().fit_transform(X[:, :1]))


@both
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_blocks_and_threads_do_not_matter(Transformer, n_jobs, monkeypatch):
    model = Transformer(n_jobs=n_jobs).fit(X)
    expected = model.transform(X)
    monkeypatch.setattr(batch, "_VALUES_PER_BLOCK", 700)
    monkeypatch.setattr(batch, "_BLOCKS_PER_TASK", 2)
    assert_allclose(model.transform(X), expected, atol=1e-12)


@both
def test_extra_memory_is_bounded(Transformer, monkeypatch):
    monkeypatch.setattr(batch, "_VALUES_PER_BLOCK", 2**14)
    monkeypatch.setattr(batch, "_BLOCKS_PER_TASK", 2)
    monkeypatch.setattr(differences, "_VALUES_SAMPLED", 2**14)
    many = np.tile(X.astype(np.float32), (100, 1, 8))
    Transformer().fit_transform(X)
    tracemalloc.start()
    features = Transformer(n_jobs=2).fit_transform(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak - features.nbytes < many.nbytes / 3


@both
@pytest.mark.parametrize(
    ("windows", "message"),
    [
        (X[:, :1], r"1 channel\(s\) of 40 samples, but .* 2 channel\(s\) of 40"),
        (X[:, :, :9], r"Window 0 .* only 9 sample\(s\), but .* about 40"),
        (X[0], r"1 channel\(s\) of 40 samples"),
        ([X[0], X[1, :1, :30]], "with the same channels"),
        (X[None], "must be shaped"),
        (np.where([[False] * 40, np.arange(40) > 18], np.nan, X), "Channel 1 of window 0 .* empty"),
        (np.where(X[3, 0, 0] == X, np.inf, X), "infinity"),
        (X * 1e200, "beyond 1e"),
    ],
)
def test_other_windows_are_refused(Transformer, windows, message):
    with pytest.raises(ValueError, match=message):
        Transformer().fit(X).transform(windows)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FourierDescriptors(0), "n_descriptors"),
        (FourierDescriptors(taper=2), "taper"),
        (FourierDescriptors(channels="polar"), "'real', 'complex'"),
        (FourierDescriptors(channels="complex"), "in pairs"),
        (SignalFeatures(channel_names=["a", "b"]), "1 different names"),
        (SignalFeatures(["bands", "wavelets"]), "must be among descriptors"),
        (SignalFeatures("cross"), "too few channels"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X[:, :1])


def test_complex_channels_are_never_ignored():
    with pytest.raises(ValueError, match="only the family 'descriptors'"):
        SignalFeatures("bands", channels="complex").fit(X)


@pytest.mark.parametrize("shape", [(1, 2001, 4), (1, 2, 10_000_001)])
def test_windows_past_the_limits_are_refused(shape):
    with pytest.raises(ValueError, match="past the limit"):
        SignalFeatures().fit(np.broadcast_to(0.0, shape))
