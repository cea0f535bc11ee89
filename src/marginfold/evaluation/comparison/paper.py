"""The paper's last step: leave-one-out with the features and settings that all rows chose."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

import marginfold
from marginfold.evaluation.comparison.clock import work_time
from marginfold.evaluation.comparison.methods import METHODS, Panel, Part
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks

MAX_ROWS = 5000


def check_paper_size(n_rows: int) -> None:
    """Refuse data that would take hours, since one method must be refitted for each row."""
    if n_rows > MAX_ROWS:
        raise ValueError(
            f"The paper's protocol takes at most {MAX_ROWS:,} rows, not {n_rows:,}. "
            "Use the nested protocol, which is the default."
        )


def left_out_scores(
    panel: Panel, X: Matrix, groups: Array | None, n_jobs: int | None
) -> tuple[Array, Array]:
    """Return scores arranged as by `Panel.scores`, and each method's time."""
    seconds = np.zeros(len(METHODS))

    def values_of(method: int, part: Part, columns: Matrix) -> Array:
        start = work_time()
        [values] = map_tasks(_left_out_values, _Job(part, columns, groups), [None], n_jobs)
        seconds[method] += work_time() - start
        return values

    # Constant classifiers tie, and what rounding leaves of the tie depends on the row's class.
    return panel.gather(X, values_of).round(9), seconds


class _Job(NamedTuple):
    part: Part
    X: Matrix
    groups: Array | None


def _left_out_values(job: _Job, _: None) -> Array:
    fitted, y = job.part.classifier, job.part.y
    if job.groups is None and (search := _search_of_one(fitted)) is not None:
        return search._left_out_values(job.X, y)[-1]
    units = np.arange(len(y)) if job.groups is None else job.groups
    held_out = [np.flatnonzero(units == unit) for unit in range(units.max() + 1)]
    values = np.concatenate(map_tasks(_refit_without, job, held_out))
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
    fitted, y = job.part.classifier, job.part.y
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
