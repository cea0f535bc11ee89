"""Fits that are wide enough for their loops to be cut into pieces."""

import numpy as np
import pytest
from linear_reference import clouds, objective

from marginfold import SVMClassifier
from marginfold.svm import row_solver


@pytest.mark.parametrize(("shape", "C"), [((2100, 530), 1.0), ((300, 400), 100.0)])
def test_newton_in_pieces_matches_coordinate_descent(shape, C):
    X, signs = clouds(*shape, shift=3.0)
    X[:, -9:] = X[:, :9]
    newton, descent = (
        SVMClassifier(C, solver=s, tol=1e-8).fit(X, signs) for s in ("newton", "dcd")
    )
    found = [objective(X, signs, m.coef_[0], m.intercept_[0], C, 0.0) for m in (newton, descent)]
    assert found[0] == pytest.approx(found[1], rel=1e-7)
    assert newton.n_iter_ < 100


def test_spare_threads_change_no_digit():
    X, signs = clouds(2100, 530)
    one, three = (SVMClassifier(n_jobs=n).fit(X, signs) for n in (1, 3))
    assert np.array_equal(one.coef_, three.coef_)
    assert (one.intercept_, one.n_iter_) == (three.intercept_, three.n_iter_)


@pytest.mark.parametrize(("shift", "goes_on"), [(0.5, False), (5.0, True)])
def test_descent_goes_on_only_if_its_first_sweep_makes_few_mistakes(monkeypatch, shift, goes_on):
    def descend(*arguments, real=row_solver.descend):
        steps.append(real(*arguments))
        return steps[-1]

    steps, (X, signs) = [], clouds(2000, 120, shift=shift)
    monkeypatch.setattr(row_solver, "descend", descend)
    model = SVMClassifier().fit(X, signs)
    assert (steps[0].n_iter > 1) == goes_on
    assert model.dual_gap_ <= model.tol
