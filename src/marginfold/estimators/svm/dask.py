"""Fit the linear SVM to Dask arrays and data frames."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from marginfold.estimators.first_pass import FirstPass, first_pass
from marginfold.estimators.labels import Targets
from marginfold.estimators.lazy import example_row, labelled_blocks
from marginfold.estimators.parameters import check_choice
from marginfold.estimators.svm.multi_class import MULTI_CLASS
from marginfold.estimators.svm.options import warn_if_short
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.columns import Columns, training_rows
from marginfold.models.deciders import Planes
from marginfold.models.fitting import Certificate
from marginfold.rows.blocks import Blocks
from marginfold.runtime.arrays import Array
from marginfold.svm.losses import hinge
from marginfold.svm.out_of_core.loop import Result
from marginfold.svm.out_of_core.passes import MAX_FEATURES, solve_all
from marginfold.svm.out_of_core.records import Goal, Target, Terms

NO_FOLD = -1
_IN_MEMORY = "If the data fit in memory, call .compute() on them first."


def fit_blocks(
    estimator: Any, X: Any, y: Any, sample_weight: Any, C: float, tau: float
) -> ClassifierModel:
    """Fit an `SVMClassifier` to Dask data."""
    check_suited(estimator, [C])
    columns = columns_like(example_row(X))
    return fit_point(estimator, columns, labelled_blocks(X, y, sample_weight), C, tau)


def fit_point(
    estimator: Any, columns: Columns, labelled: Blocks, C: float, tau: float
) -> ClassifierModel:
    """Fit one setting to every class."""
    summary = first_pass(estimator, columns, labelled)
    goals = [Goal(target, hinge(C, tau)) for target in targets_of(summary.targets, NO_FOLD)]
    return model_of(summary, solve(estimator, summary, goals))


def check_suited(estimator: Any, Cs: Sequence[float] | Array) -> None:
    """Refuse, before any block is read, what needs all the rows at once."""
    estimator._options()
    unsuited = {
        f"kernel={estimator.kernel!r}": estimator.kernel != "linear",
        "solver='smo'": estimator.solver == "smo",
        "multi_class='ovo'": check_choice("multi_class", estimator.multi_class, MULTI_CLASS)
        == "ovo",
        "The hard margin, C=inf,": math.inf in Cs,
        "warm_start=True": getattr(estimator, "warm_start", False),
    }
    for what, asked in unsuited.items():
        if asked:
            raise ValueError(f"{what} cannot run on a Dask array or data frame. {_IN_MEMORY}")


def columns_like(row: Any) -> Columns:
    """Return the columns of an example row."""
    if row.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"X has {row.shape[1]:,} features, past the limit of {MAX_FEATURES:,} for data in "
            f"blocks. {_IN_MEMORY}"
        )
    return training_rows(row, "SVMClassifier")[1]


def targets_of(targets: Targets, held_out: int) -> list[Target]:
    """Return the binary problems of a fit whose classes weigh as in `targets`."""
    totals = np.bincount(targets.codes, targets.sample_weights())
    factors = np.bincount(targets.codes, targets.weights()) / np.where(totals > 0, totals, 1.0)
    return [
        Target(targets.positive_class(k), held_out, tuple(factors.tolist()))
        for k in range(targets.n_problems)
    ]


def solve(estimator: Any, summary: FirstPass, goals: Sequence[Goal]) -> list[Result]:
    """Solve the goals in shared passes, and warn if any fell short."""
    terms = Terms(summary.geometry, estimator.fit_intercept, estimator._options().settings)
    results = solve_all(summary.blocks, summary.sample, goals, terms, estimator.n_jobs)
    warn_if_short(max(result.gap for result in results), terms.settings, stacklevel=6)
    return results


def model_of(summary: FirstPass, results: Sequence[Result]) -> ClassifierModel:
    """Make a model of one result for each binary problem."""
    planes = np.array([result.plane for result in results])
    coef = planes[:, :-1].copy()
    gaps, n_iter = np.array([r.gap for r in results]), int(max(r.n_iter for r in results))
    return ClassifierModel(
        summary.columns,
        Planes(coef, planes[:, -1] - coef @ summary.geometry.centre),
        Classes(summary.targets.classes),
        Certificate(gaps, n_iter, summary.blocks.count.n_passes),
    )
