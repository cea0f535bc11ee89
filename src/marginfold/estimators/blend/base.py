"""What the blend's classifier and regressor share."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from marginfold.estimators.blend.candidates import Views
from marginfold.estimators.blend.search import KERNELS, Blend, fit_blend
from marginfold.estimators.blend.tasks import Task
from marginfold.models.attributes import View
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.parameters import check_choice, check_n_jobs
from marginfold.runtime.tasks import at_most
from marginfold.tuning.held_out import reduce_outcomes
from marginfold.tuning.metrics import Scorer
from marginfold.tuning.scorers import make_scorer
from marginfold.tuning.structure import given_structure
from marginfold.tuning.targets import Targets


class Blended:
    """An estimator whose record holds a blend and its search.

    `views` lists the name, kernel, start and stop of runs of columns. If there are any, the
    candidates are a least-squares SVM on each. If a kernel has a share, `feature_importances_` is
    each column's share of the learnt distances.
    """

    kernel: str
    scoring: Any
    views: Views
    n_jobs: int | None

    cv_results_ = View("search.results")
    best_index_ = View("search.best_index")
    best_params_ = View("search.best_params")
    best_score_ = View("search.best_score")
    n_splits_ = View("search.n_splits")
    dual_gap_ = View("training.gaps")
    feature_importances_ = View("importances")

    def _blend(
        self, X: Matrix, targets: Targets, groups: Any, task_of: Callable[[Targets], Task]
    ) -> Blend:
        """Fit to the rows of positive weight. The result numbers rows as the caller does."""
        kernel, n_jobs = check_choice("kernel", self.kernel, KERNELS), check_n_jobs(self.n_jobs)
        structure, rows = given_structure(groups, X.shape[0]), targets.weights().nonzero()[0]
        if len(rows) < X.shape[0]:
            X, targets, structure = X[rows], _only(targets, rows), structure.take(rows)
        task, judge = task_of(targets), None
        if self.scoring is not None:
            judge = partial(_score, make_scorer(self.scoring, targets, None, linked=True), task)
        with at_most(n_jobs):
            blend = fit_blend(X, task, structure, kernel, judge, self.views)
        return blend._replace(held=rows[blend.held])


def _only(targets: Targets, rows: Array) -> Targets:
    weights = None if targets.sample_weight is None else targets.sample_weight[rows]
    labels, codes = targets.labels[rows], targets.codes[rows]
    return targets._replace(labels=labels, codes=codes, sample_weight=weights)


def _score(scorer: Scorer, task: Task, values: Array, rows: Array) -> float:
    outcomes = reduce_outcomes(task.units(values)[None], task.targets.codes[rows], scorer.need)
    return float(scorer.score(outcomes, rows, {"candidate": np.zeros(1)}, None)[0])
