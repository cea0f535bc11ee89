"""An estimator's fitted state is one record, which is whole or absent."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

import marginfold as mf
from marginfold.estimators.per_class import PerClassClassifier

RNG = np.random.default_rng(0)
CODES = np.arange(60) % 3
X = RNG.normal(size=(60, 8)) + 3 * np.eye(3, 8)[CODES]
PETS, WAYS = np.array(["cat", "dog", "eel"])[CODES], np.array(["up", "down"])[CODES % 2]

CLASSIFIERS = [
    mf.SVMClassifier(),
    mf.SVMClassifier(kernel="rbf", multi_class="ovo"),
    mf.SVMClassifierCV(Cs=3, cv=3),
    mf.HoKashyapClassifier(),
    mf.HoKashyapClassifierCV(5, cv=3),
    PerClassClassifier(mf.OFRSelector(), mf.SVMClassifier()),
    mf.AutoClassifier("linear"),
]
MISTAKES = [
    (CLASSIFIERS[0], {"multi_class": "all"}),
    (CLASSIFIERS[0], {"C": np.inf}),
    (CLASSIFIERS[1], {"kernel": "precomputed"}),
    (CLASSIFIERS[2], {"scoring": "luck"}),
    (CLASSIFIERS[3], {"class_weight": {"cat": 2}}),
    (CLASSIFIERS[4], {"stopping": "never"}),
    (CLASSIFIERS[5], {"classifier__C": -1}),
    (CLASSIFIERS[6], {"kernel": "round"}),
    (mf.OFRSelector(), {"n_features_to_select": 5}),
    (mf.FourierDescriptors(2), {"n_descriptors": 30}),
    (mf.SignalFeatures(), {"families": "none"}),
]


def answers(estimator):
    return estimator.predict(X) if hasattr(estimator, "predict") else estimator.transform(X)


@pytest.mark.parametrize(("estimator", "mistake"), MISTAKES)
def test_a_failed_refit_leaves_the_old_model_whole(estimator, mistake):
    estimator = clone(estimator).fit(X, PETS)
    model, before = estimator.model_, answers(estimator)
    with pytest.raises(ValueError, match=r"\w"):
        estimator.set_params(**mistake).fit(X[:, 4:], WAYS)
    assert estimator.model_ is model
    assert [name for name in vars(estimator) if name.endswith("_")] == ["model_"]
    np.testing.assert_array_equal(answers(estimator), before)
    np.testing.assert_array_equal(answers(pickle.loads(pickle.dumps(estimator))), before)


def test_attributes_are_read_only_and_absent_where_they_do_not_apply():
    with pytest.raises(NotFittedError):
        _ = mf.SVMClassifier().coef_
    linear, kernel = (clone(estimator).fit(X, PETS) for estimator in CLASSIFIERS[:2])
    with pytest.raises(AttributeError, match="cannot be set"):
        linear.coef_ = 0
    absent = "gamma_", "pairs_", "support_vectors_", "feature_names_in_"
    assert not any(hasattr(linear, name) for name in absent)
    assert not hasattr(kernel, "coef_")
    assert kernel.pairs_.tolist() == [[1, 0], [2, 0], [2, 1]]


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_labels_of_string_dtype_act_as_any_strings(estimator, tmp_path):
    names = np.strings.add(PETS, " with a name too long to be stored in place")
    labels = names.astype(np.dtypes.StringDType())
    mf.save_model(clone(estimator).fit(X, labels), tmp_path / "m")
    loaded, expected = mf.load_model(tmp_path / "m"), clone(estimator).fit(X, names)
    assert loaded.predict(X).tolist() == expected.predict(X).tolist()
    assert loaded.score(X, labels) == expected.score(X, names) > 0.9
