"""Small inputs that break other SVM libraries."""

import _thread
import threading
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from linear_reference import clouds, objective, optimum
from sklearn.datasets import dump_svmlight_file, load_breast_cancer, load_iris, load_svmlight_file

from marginfold import NotSeparableError, SVMClassifier, svm_path
from marginfold.svm.linear import LinearSpace
from marginfold.svm.row_solver import RowSolver

every_solver = pytest.mark.parametrize("solver", ["auto", "newton", "dcd"])


def fitted_objective(model, X, signs):
    return objective(X, signs, model.coef_[0], model.intercept_[0], model.C, model.tau)


@every_solver
def test_data_far_from_the_origin(solver):
    model = SVMClassifier(solver=solver).fit([[100], [101], [103], [104]], [0, 0, 1, 1])
    assert (model.coef_[0, 0], model.intercept_[0]) == pytest.approx((1.0, -102.0))


@every_solver
def test_a_full_sparse_column_far_from_the_origin(solver):
    X, signs = clouds(400, 30)
    X = np.c_[X[:, 0], X * (np.abs(X) > 1.8)]
    near = SVMClassifier(solver=solver, tol=1e-10).fit(X, signs).decision_function(X)
    X[:, 0] += 1e7
    far = SVMClassifier(solver=solver, tol=1e-10).fit(sp.csr_array(X), signs)
    np.testing.assert_allclose(far.decision_function(X), near, atol=1e-4)


@every_solver
def test_unscaled_columns(solver):
    X, y = load_breast_cancer(return_X_y=True)
    model = SVMClassifier(solver=solver).fit(X, y)
    assert fitted_objective(model, X, 2.0 * y - 1.0) == pytest.approx(48.8757, rel=1e-4)


@every_solver
@pytest.mark.parametrize("scale", [1e4, 1e7])
def test_huge_values(solver, scale):
    X, signs = clouds(60, 2)
    model = SVMClassifier(solver=solver).fit(X * scale, signs)
    best = objective(X * scale, signs, *optimum(X * scale, signs, 1.0), 1.0)
    assert fitted_objective(model, X * scale, signs) == pytest.approx(best, rel=1e-6)
    assert model.n_iter_ < (100 if solver != "dcd" else 5000)


@every_solver
def test_tiny_values(solver):
    X, signs = clouds(140, 5, shift=3.0)
    w = SVMClassifier(solver=solver).fit(X * 1e-4, signs).coef_[0]
    best = signs @ X  # Every row is inside the margin.
    assert w @ best / np.linalg.norm(w) / np.linalg.norm(best) == pytest.approx(1.0)


@every_solver
def test_not_separable(solver):
    with pytest.raises(NotSeparableError, match="finite C"):
        SVMClassifier(np.inf, solver=solver).fit([[0], [1], [2]], [0, 1, 0])


@pytest.mark.parametrize(("n", "d"), [(1500, 100), (5000, 3)])
def test_overlapping_clouds_are_not_separable(n, d):
    with pytest.raises(NotSeparableError):
        SVMClassifier(np.inf).fit(*clouds(n, d))


@pytest.mark.parametrize("n_rows", [1000, 9000])
def test_ctrl_c_in_fits_on_the_callers_thread_is_a_keyboard_interrupt(n_rows):
    X, signs = clouds(n_rows, 30)
    model = SVMClassifier().fit(X, signs)
    for delay in np.linspace(0.001, 0.01, 20):
        with pytest.raises(KeyboardInterrupt):  # noqa: PT012
            threading.Timer(delay, _thread.interrupt_main).start()
            while True:
                model.fit(X, signs)


@every_solver
def test_ctrl_c_ends_a_compiled_loop(solver, monkeypatch):
    X, signs = clouds(3000, 30)
    monkeypatch.setattr(LinearSpace, "is_responsive", lambda _: False)  # As for a large set.
    improve, ended = RowSolver.improve, threading.Event()

    def endless(self, problem, start, this):
        threading.Timer(0.02, _thread.interrupt_main).start()
        try:
            while True:
                improve(self, problem, start, this._replace(tol=0.0, max_iter=10**9))
                if (step := improve(self, problem, start, this)).n_iter == 0:
                    return step  # The loop saw the flag before its first step.
        finally:
            ended.set()

    SVMClassifier(solver=solver).fit(X, signs)
    monkeypatch.setattr(RowSolver, "improve", endless)
    with pytest.raises(KeyboardInterrupt):
        SVMClassifier(solver=solver).fit(X, signs)
    assert ended.wait(30)


@every_solver
@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("tau", [0.0, 0.5])
def test_weights_equal_repeated_rows(solver, class_weight, tau):
    X, signs = clouds(40, 4, share=0.3)
    weights = np.random.default_rng(0).integers(0, 4, 40)
    model = SVMClassifier(tau=tau, solver=solver, class_weight=class_weight)
    weighted = model.fit(X, signs, weights).decision_function(X)
    repeated = model.fit(X.repeat(weights, axis=0), signs.repeat(weights)).decision_function(X)
    np.testing.assert_allclose(weighted, repeated, atol=1e-7)


@every_solver
def test_labels_follow_scores(solver):
    X, y = load_iris(return_X_y=True)
    names = np.array(["c", "a", "b"])[y]
    model = SVMClassifier(solver=solver).fit(X, names)
    assert (model.predict(X) == model.classes_[model.decision_function(X).argmax(axis=1)]).all()
    for order in (slice(0, 100), slice(99, None, -1)):
        model.fit(X[order], names[order])
        assert ((model.decision_function(X[:100]) > 0) == (names[:100] == "c")).all()


@every_solver
def test_every_storage_gives_the_same_model(solver, tmp_path):
    X, signs = clouds(300, 40)
    X = np.round(X * 64) / 64 * (np.abs(X) > 1.2)
    dump_svmlight_file(X, signs, str(tmp_path / "data"))
    wide_indices = sp.csr_array(load_svmlight_file(str(tmp_path / "data"))[0])
    wide_indices.indices = wide_indices.indices.astype(np.int64)
    wide_indices.indptr = wide_indices.indptr.astype(np.int64)
    model = SVMClassifier(0.1, solver=solver, tol=1e-12)
    expected = model.fit(X, signs).coef_
    single, frame = X.astype(np.float32), pd.DataFrame(X).add_prefix("x")
    for stored in (
        wide_indices,
        sp.csr_matrix(single),
        sp.csc_array(X),
        single,
        X.T.copy().T,
        frame,
    ):
        np.testing.assert_allclose(model.fit(stored, signs).coef_, expected, atol=1e-5)
    assert model.feature_names_in_[0] == "x0"


@every_solver
def test_float32_is_read_in_place(solver):
    X, signs = clouds(100_000, 100, shift=2.0)
    X, model = X.astype(np.float32), SVMClassifier(0.001, solver=solver)
    model.fit(X, signs)
    tracemalloc.start()
    model.fit(X, signs)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 0.75 * X.nbytes
    assert model.coef_.dtype == np.float64


@every_solver
@pytest.mark.parametrize("shape", [(2000, 10), (80, 200)])
def test_a_warm_refit_ends_at_once(solver, shape):
    X, signs = clouds(*shape)
    model = SVMClassifier(solver=solver, warm_start=True).fit(X, signs)
    assert model.n_iter_ > 0
    assert model.fit(X, signs).n_iter_ == 0
    for data, params in (((X, signs), {"C": 0.2, "tau": 0.3}), (clouds(900, shape[1], 1), {})):
        cold = SVMClassifier(0.2, tau=0.3, tol=1e-8).fit(*data)
        warm = model.set_params(**params).fit(*data)
        assert fitted_objective(warm, *data) == pytest.approx(
            fitted_objective(cold, *data), rel=1e-4
        )


@every_solver
@pytest.mark.parametrize(("share", "class_weight"), [(0.5, None), (0.3, "balanced")])
def test_a_tied_intercept_is_the_midpoint(solver, share, class_weight):
    X, signs = clouds(70, 3, shift=3.0, share=share)
    model = SVMClassifier(1e-4, solver=solver, class_weight=class_weight).fit(X, signs)
    scores = X @ model.coef_[0]
    middle = -(scores[signs > 0].max() + scores[signs < 0].min()) / 2
    assert model.intercept_[0] == pytest.approx(middle, abs=1e-9)
    assert model.score(X, signs) > 0.9


@pytest.mark.parametrize(
    ("X", "y", "params", "message"),
    [
        ([[np.nan], [1.0]], [0, 1], {}, "NaN"),
        ([[0.0], [1.0]], [0.2, 0.7], {}, "continuous"),
        ([[1e200], [1.0]], [0, 1], {}, "overflow"),
        ([[0.0], [1.0]], [0, 1], {"C": np.inf, "tau": 0.5}, "needs tau=0"),
        ([[0.0], [1.0]], [0, 1], {"C": 0}, "C must be"),
        ([[0.0], [1.0]], [0, 1], {"tau": -1}, "tau must be"),
        ([[0.0], [1.0]], [0, 1], {"solver": "lbfgs"}, "solver must be"),
    ],
)
def test_bad_input_names_its_cause(X, y, params, message):
    with pytest.raises(ValueError, match=message):
        SVMClassifier(**params).fit(X, y)


def test_a_path_refuses_what_it_cannot_do():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ValueError, match="two classes"):
        svm_path(X, y, Cs=[1.0])
    with pytest.raises(ValueError, match="list of one or more"):
        svm_path(X, y > 0, Cs=5)
    with pytest.raises(NotSeparableError):
        svm_path(X, y > 1, Cs=[1.0, np.inf], fit_intercept=False)


@every_solver
def test_results_repeat_exactly_on_any_number_of_threads(solver):
    X, y = clouds(3000, 20)[0], np.arange(3000) % 3
    X[:, :3] += np.eye(3)[y]
    first, second = (SVMClassifier(0.1, solver=solver, n_jobs=n).fit(X, y) for n in (1, 3))
    np.testing.assert_array_equal(first.coef_, second.coef_)


@pytest.mark.parametrize(
    ("n_noisy", "tau", "slope"),
    [
        (0, 0.0, 1.90),
        (0, 0.5, 2.50),
        (0, 1.0, 2.43),
        (20, 0.0, 1.10),
        (20, 0.5, 2.02),
        (20, 1.0, 2.17),
    ],
)
def test_the_pinball_loss_resists_noise_near_the_boundary(n_noisy, tau, slope):
    """The simulation of Huang, Shi and Suykens (2014). The best boundary has slope 2.5."""
    rng, slopes = np.random.default_rng(0), []
    for _ in range(300):
        signs = np.resize([1.0, -1.0], 200)
        X = signs[:, None] * [0.5, -3.0] + rng.normal(size=(200, 2)) * np.sqrt([0.2, 3.0])
        noise = rng.multivariate_normal([0, 0], [[1, -0.8], [-0.8, 1]], n_noisy)
        labels = np.r_[signs, rng.choice([-1.0, 1.0], n_noisy)]
        w = SVMClassifier(tau=tau).fit(np.r_[X, noise], labels).coef_[0]
        slopes.append(-w[0] / w[1])
    assert np.mean(slopes) == pytest.approx(slope, abs=0.25)
