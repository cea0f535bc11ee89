"""The paper's last step: leave-one-out with the features and settings that all rows chose."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

import marginfold
from marginfold.models.composite import take_columns
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.tasks import map_tasks
from marginfold.tables.dataset import Dataset

MAX_ROWS = 5000


def check_paper_suits(data: Dataset) -> None:
    """Refuse data that would take hours, since one method must be refitted for each row."""
    remedy = "Use the nested protocol, which is the default."
    if len(data.y) > MAX_ROWS:
        raise InputError(
            f"The paper's protocol takes at most {MAX_ROWS:,} rows, not {len(data.y):,}. {remedy}"
        )
    if data.order is not None:
        raise InputError(f"The paper's protocol cannot follow an order in time. {remedy}")


def left_out_values(
    classifier: Any, X: Matrix, y: Array, groups: Array | None, n_jobs: int | None
) -> Array:
    """Return each row's decision values, from a fit without it or its group."""
    if hasattr(classifier, "classifiers_"):
        labels = classifier.classes_[-len(classifier.classifiers_) :]
        parts = zip(classifier.classifiers_, classifier.features_, labels, strict=True)
        jobs = [_Job(one, take_columns(X, kept), (y == c) * 1, groups) for one, kept, c in parts]
    else:
        jobs = [_Job(classifier, X, y, groups)]
    # Constant classifiers tie, and what rounding leaves of the tie depends on the row's class.
    return np.hstack(map_tasks(_values_of, None, jobs, n_jobs, share=1.0, local=True)).round(9)


class _Job(NamedTuple):
    fitted: Any
    X: Matrix
    y: Array
    groups: Array | None


def _values_of(_: None, job: _Job) -> Array:
    if job.fitted is None:
        return np.full((len(job.y), 1), np.nan)
    if job.groups is None and (search := _search_of_one(job.fitted)) is not None:
        return search._left_out_values(job.X, job.y)[-1]
    units = np.arange(len(job.y)) if job.groups is None else job.groups
    held_out = [np.flatnonzero(units == unit) for unit in range(units.max() + 1)]
    values = np.concatenate(map_tasks(_refit_without, job, held_out, share=1.0))
    return values[np.argsort(np.concatenate(held_out))]


def _search_of_one(fitted: Any) -> Any:
    """Return a search whose last candidate is `fitted`, for its leave-one-out without refits."""
    if isinstance(fitted, marginfold.HoKashyapClassifierCV):
        return marginfold.HoKashyapClassifierCV(fitted.n_iter_, alphas=[fitted.alpha_])
    if isinstance(fitted, marginfold.SVMClassifierCV):
        return marginfold.SVMClassifierCV(Cs=[fitted.C_], taus=[fitted.tau_])
    if isinstance(fitted, marginfold.SVMClassifier):
        return marginfold.SVMClassifierCV(Cs=[fitted.C], taus=[fitted.tau])
    return None  # Run to its end, the Ho–Kashyap rule stops at another iteration in each fold.


def _refit_without(job: _Job, test: Array) -> Array:
    fitted, y = job.fitted, job.y
    plain = fitted._plain(fitted.best_params_) if hasattr(fitted, "best_params_") else clone(fitted)
    weights = np.ones(len(y))
    weights[test] = 0
    known = np.isin(fitted.classes_, y[weights > 0])
    # A class that the fold lacks loses to all others.
    scores = np.tile(np.where(known, 1.0, -np.inf), (len(test), 1))
    if known.sum() > 1:
        values = plain.fit(job.X, y, weights).model_.scores(job.X[test])
        scores[:, known] = np.hstack([-values, values]) if known.sum() == 2 else values
    return scores[:, 1:] if len(known) == 2 else scores
