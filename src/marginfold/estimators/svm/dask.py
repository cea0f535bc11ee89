"""Fit the linear SVM to Dask arrays and data frames."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from marginfold.estimators.first_pass import FirstPass, first_pass
from marginfold.estimators.labels import Targets
from marginfold.estimators.lazy import example_row, labelled_blocks
from marginfold.estimators.svm.base import warn_if_short
from marginfold.estimators.svm.multi_class import MULTI_CLASS
from marginfold.models.validation import check_choice, check_n_jobs, training_rows
from marginfold.rows.blocks import Blocks
from marginfold.runtime.arrays import Array
from marginfold.svm.out_of_core.loop import Result
from marginfold.svm.out_of_core.passes import MAX_FEATURES, solve_all
from marginfold.svm.out_of_core.records import Goal, Target, Terms

NO_FOLD = -1
_IN_MEMORY = "If the data fit in memory, call .compute() on them first."


def fit_blocks(estimator: Any, X: Any, y: Any, sample_weight: Any, C: float, tau: float) -> None:
    """Fit an `SVMClassifier` to Dask data."""
    check_suited(estimator, [C])
    with fitting(estimator, example_row(X)):
        fit_point(estimator, labelled_blocks(X, y, sample_weight), C, tau)


def fit_point(estimator: Any, labelled: Blocks, C: float, tau: float) -> None:
    """Fit one setting to every class, and store the model."""
    summary = first_pass(estimator, labelled)
    goals = [Goal(target, C, tau) for target in targets_of(summary.targets, NO_FOLD)]
    store(estimator, summary, solve(estimator, summary, goals))


def check_suited(estimator: Any, Cs: Sequence[float] | Array) -> None:
    """Refuse, before any block is read, what needs all the rows at once."""
    estimator._settings()
    estimator._space_options()
    check_n_jobs(estimator.n_jobs)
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


@contextmanager
def fitting(estimator: Any, row: Any) -> Iterator[None]:
    """Start a fit on columns like those of `row`. If it fails, the earlier model is put back."""
    if row.shape[1] > MAX_FEATURES:
        raise ValueError(
            f"X has {row.shape[1]:,} features, past the limit of {MAX_FEATURES:,} for data in "
            f"blocks. {_IN_MEMORY}"
        )
    state = vars(estimator)
    earlier = {name: state.pop(name) for name in list(state) if name.endswith("_")}
    try:
        training_rows(estimator, row)
        yield
    except BaseException:
        for name in [name for name in state if name.endswith("_")]:
            del state[name]
        state.update(earlier)
        raise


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
    terms = Terms(summary.geometry, estimator.fit_intercept, estimator._settings())
    results = solve_all(summary.blocks, summary.sample, goals, terms, estimator.n_jobs)
    warn_if_short(max(result.gap for result in results), terms.settings, stacklevel=6)
    return results


def store(estimator: Any, summary: FirstPass, results: Sequence[Result]) -> None:
    """Keep one result for each binary problem as the model."""
    planes = np.array([result.plane for result in results])
    estimator.classes_, estimator.coef_ = summary.targets.classes, planes[:, :-1].copy()
    estimator.intercept_ = planes[:, -1] - estimator.coef_ @ summary.geometry.centre
    estimator.dual_gap_ = np.array([result.gap for result in results])
    estimator.n_iter_ = max(result.n_iter for result in results)
    estimator.n_passes_ = summary.blocks.count.n_passes
