"""Wild cells and codes count as no value, and honest tails, indicators and clusters stay."""

import numpy as np
import pandas as pd
import pytest
from ending import EndingIn
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone

from marginfold import SVMClassifier
from marginfold.tables.encoder import ColumnEncoder
from marginfold.tables.strays import find_ranges

N = 600


def strays_of(values):
    X = np.asarray(values, float)[:, None]
    return np.flatnonzero(find_ranges(X).are_strays(X)).tolist()


@given(
    st.integers(0, 1000),
    st.sampled_from([60, N, 5000]),
    st.lists(st.sampled_from([-1e12, -999, 60, 1e3, 999_999]), min_size=1, max_size=3),
    st.sampled_from([0, 0.05, 0.3]),
)
def test_wild_cells_and_a_code_are_all_that_is_found(seed, n, wild, share):
    values = np.random.default_rng(seed).normal(size=n)
    planted = [*wild, *[-999] * int(share * n)]
    values[: len(planted)] = planted
    assert strays_of(values) == list(range(len(planted)))


@pytest.mark.parametrize(
    ("draw", "code"),
    [
        (lambda rng: rng.normal(500, 100, N), -999),
        (lambda rng: rng.uniform(0, 5000, N), -999),
        (lambda rng: rng.integers(18, 60, N), 99),
        (lambda rng: rng.integers(1, 6, N), 99),
        (lambda rng: rng.integers(0, 2, N), -999),
        (lambda rng: rng.normal(120, 3, N), 0),
    ],
)
def test_codes_near_or_beside_few_values(draw, code):
    values = draw(np.random.default_rng(0)).astype(float)
    values[:120] = code
    assert strays_of(values) == list(range(120))


HONEST = {
    "log-normal": lambda rng: rng.lognormal(0, 1.5, N),
    "Student": lambda rng: rng.standard_t(3, N),
    "rare indicator": lambda rng: 50.0 * (rng.random(N) < 0.01),
    "mostly zero": lambda rng: rng.uniform(1e3, 1e4, N) * (rng.random(N) < 0.04),
    "counts": lambda rng: rng.poisson(0.05, N),
    "two wide modes": lambda rng: rng.normal(size=N) + 1000 * (rng.random(N) < 0.3),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_column_is_left_alone(name):
    found = [len(strays_of(HONEST[name](np.random.default_rng(seed)))) for seed in range(20)]
    assert sum(found) <= 2


def simulated(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(N, 4))
    return X, X[:, 0] + 0.25 * rng.normal(size=N) > 0


FORMS = {
    "frame": pd.DataFrame,
    "array": np.array,
    "sparse": lambda X: sparse.hstack([X, sparse.eye(len(X), 30)], format="csr"),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("rows", "value"), [([7], 999_999), (slice(0, 120), -999)])
def test_strays_do_not_change_the_answers_on_other_rows(form, rows, value):
    (X, y), (new, truth), make = simulated(0), simulated(1), FORMS[form]
    model = EndingIn(SVMClassifier())
    clean = clone(model).fit(make(X), y).score(make(new), truth)
    X[rows, 0] = value
    assert model.fit(make(X), y).score(make(new), truth) > clean - 0.01


@pytest.mark.parametrize("form", FORMS)
def test_new_stray_says_nothing(form):
    (X, y), make = simulated(0), FORMS[form]
    model = EndingIn(SVMClassifier()).fit(make(X), y)
    X[:, 0] = 999_999
    assert np.abs(model.decision_function(make(X))).max() < 1.5


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_far_cluster_that_is_a_class(form, kernel):
    (X, _), (new, _), make = simulated(0), simulated(1), FORMS[form]
    y = np.arange(N) % 30 == 7
    X[y, 1] += 500
    new[y, 1] += 500
    model = EndingIn(SVMClassifier(kernel=kernel, gamma=0.2, C=10)).fit(make(X), y)
    assert model.score(make(new), y) == 1
    assert any(name.endswith("2 is far above") for name in model.feature_names())


def test_late_date_keeps_its_weekday():
    frame = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=28)})
    encoder = ColumnEncoder().fit(frame)
    late = encoder.transform(frame + pd.Timedelta(weeks=100))
    assert not late[:, 0].any()
    np.testing.assert_array_equal(late[:, 1], encoder.transform(frame)[:, 1])
