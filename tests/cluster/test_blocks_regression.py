"""Regression on Dask data gives what it gives in memory."""

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from dual_reference import primal, targets_for
from linear_reference import clouds

from marginfold import OneClassSVM, SVMClassifier, SVMRegressor, SVMRegressorCV

X, SIGNS = clouds(20_000, 4)
Y = targets_for("insensitive", X, SIGNS)
WEIGHTS = np.arange(len(Y)) % 3 * 1.0


def lazy(*arrays):
    return [da.from_array(array, chunks=3000) for array in arrays]


@pytest.mark.parametrize(
    ("name", "params"), [("insensitive", {"epsilon": 0.3}), ("quantile", {"quantile": 0.8})]
)
@pytest.mark.parametrize(("C", "fit_intercept"), [(1e-3, True), (1.0, False), (50.0, True)])
def test_the_gap_is_true_and_small(name, params, C, fit_intercept):
    y, model = 40.0 * Y + 100.0, SVMRegressor(C, fit_intercept=fit_intercept, **params)

    def objective():
        return primal(name, C, y, WEIGHTS, model.predict(X), model.coef_ @ model.coef_)

    model.set_params(tol=1e-11).fit(X, y, WEIGHTS)
    best = objective()
    model.set_params(tol=1e-6).fit(*lazy(X, y, WEIGHTS))
    assert 1.0 - best / objective() <= model.dual_gap_[0] + 1e-12 <= 1.01e-6
    assert model.n_passes_ <= 12


@pytest.mark.parametrize("y", [1e-6 * Y, 1e9 * Y, np.maximum(Y, 0.5), np.round(Y), 0.0 * Y + 3.0])
@pytest.mark.parametrize("quantile", [None, 0.5])
def test_any_scale_and_tied_targets(y, quantile):
    size = y.std() or 1.0
    model = SVMRegressor(size, epsilon=0.1 * size, quantile=quantile)
    expected = model.fit(X, y).predict(X)
    np.testing.assert_allclose(model.fit(*lazy(X, y)).predict(X), expected, atol=0.1 * size)


@pytest.mark.parametrize(
    "params", [{}, {"quantile": 0.9}, {"scoring": "neg_mean_absolute_error"}], ids=str
)
def test_a_search_scores_as_in_memory(params):
    search = SVMRegressorCV([1e-3, 1.0], epsilons=[0.1, 3.0], cv=3, tol=1e-8, **params)
    expected = search.fit(X, 7.0 * Y + 3.0, WEIGHTS).cv_results_
    found = search.fit(*lazy(X, 7.0 * Y + 3.0, WEIGHTS)).cv_results_
    assert found["params"] == expected["params"]
    np.testing.assert_allclose(found["split2_test_score"], expected["split2_test_score"], 1e-3)


def test_a_frame_is_tuned_predicted_and_scored_lazily():
    frame = pd.DataFrame(X).add_prefix("x").assign(y=1e4 * Y, unit=np.arange(len(Y)) // 50)
    parts, columns = dd.from_pandas(frame, npartitions=5), ["x0", "x1", "x2", "x3"]
    model = SVMRegressorCV(3, epsilons=1).fit(parts[columns], parts.y, groups=parts.unit)
    np.testing.assert_allclose(
        model.predict(parts[columns]).compute(), model.predict(frame[columns])
    )
    score = model.score(frame[columns], frame.y)
    assert model.score(parts[columns], parts.y) == pytest.approx(score)
    assert score > 0.8


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (SVMRegressor(kernel="rbf"), Y, "cannot run on a Dask"),
        (SVMClassifier(loss="squared_hinge"), SIGNS, "squared_hinge' cannot run on a Dask"),
        (OneClassSVM(), Y, "cannot run on a Dask"),
        (SVMRegressor(), np.r_[Y[1:], np.nan], "NaN"),
        (SVMRegressorCV(scoring="neg_median_absolute_error"), Y, "every held-out row"),
    ],
)
def test_what_cannot_run_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*lazy(X, y))
