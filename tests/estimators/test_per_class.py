"""PerClassClassifier, held to scikit-learn's wrapper around a pipeline."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import load_wine
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline

from marginfold import HoKashyapClassifier, HoKashyapClassifierCV, OFRSelector
from marginfold.estimators.per_class import PerClassClassifier

X, Y = load_wine(return_X_y=True)


@pytest.mark.parametrize("y", [Y, np.where(Y == 1, "b", "a")])
@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_equals_one_against_rest_pipelines(y, storage):
    parts = OFRSelector(), HoKashyapClassifierCV(20)
    ours = PerClassClassifier(*parts).fit(storage(X), y)
    theirs = OneVsRestClassifier(make_pipeline(*parts)).fit(X, y)
    np.testing.assert_allclose(ours.decision_function(storage(X)), theirs.decision_function(X))
    np.testing.assert_array_equal(ours.predict(X), theirs.predict(X))


def test_groups_reach_every_search():
    model = PerClassClassifier(None, HoKashyapClassifierCV(3)).fit(X, Y, groups=np.arange(178) % 3)
    assert [one.n_splits_ for one in model.classifiers_] == [3, 3, 3]


def test_weights_equal_repeated_rows():
    counts = np.random.default_rng(0).integers(0, 3, len(Y))
    model = PerClassClassifier(OFRSelector(), HoKashyapClassifier(20))
    weighted = model.fit(X, Y, counts, groups=Y).decision_function(X)
    repeated = model.fit(X.repeat(counts, axis=0), Y.repeat(counts)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated)


def test_weights_by_label_are_refused():
    with pytest.raises(ValueError, match="against the rest"):
        PerClassClassifier(None, HoKashyapClassifier(class_weight={0: 2})).fit(X, Y)
