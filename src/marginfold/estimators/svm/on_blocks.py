"""Fit or tune the linear SVM on rows in blocks, with an estimator's parameters."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_regressor

from marginfold.distributed.blocks import LabelledBlocks
from marginfold.distributed.first_pass import IN_MEMORY, first_pass
from marginfold.distributed.folds import FoldScheme, scheme_for
from marginfold.distributed.sampled import sample_targets
from marginfold.distributed.svm import BlockSVM
from marginfold.distributed.trials import BlockTrials
from marginfold.estimators.odds import HeldValues, with_link
from marginfold.estimators.svm.grid import svm_grid, target_spread
from marginfold.estimators.svm.options import warn_if_short
from marginfold.estimators.tune import tune
from marginfold.estimators.tuned import validation_of
from marginfold.runtime.errors import InputError


def check_suited(estimator: Any, largest_C: float) -> None:
    """Refuse, before any block is read, what needs all the rows at once."""
    options = estimator._options()
    unsuited = {
        f"kernel={estimator.kernel!r}": not options.space.function.is_linear,
        "solver='smo'": options.settings.solver == "smo",
        "multi_class='ovo'": options.multi_class == "ovo",
        "loss='squared_hinge'": options.loss == "squared_hinge",
        "The hard margin, C=inf,": largest_C == math.inf,
        "warm_start=True": getattr(estimator, "warm_start", False),
    }
    for what, asked in unsuited.items():
        if asked:
            raise InputError(f"{what} cannot run on a Dask array or data frame. {IN_MEMORY}")


def check_search(estimator: Any, grouped: bool) -> None:
    """Do the same for the grid and the folds of a self-tuning SVM."""
    check_suited(estimator, estimator._axes().largest_C)
    scheme_for(estimator.cv, grouped)


def fit_on_blocks(estimator: Any, data: LabelledBlocks, params: dict[str, float]) -> Any:
    """Fit one setting to every class."""
    svm = _block_svm(estimator, data, None)
    results = svm.solve(svm.goals(params))
    warn_if_short(max(result.gap for result in results), svm.terms.settings, stacklevel=5)
    return svm.model_of(results)


def tune_on_blocks(estimator: Any, data: LabelledBlocks) -> Any:
    """Search the grid of a self-tuning SVM."""
    axes = estimator._axes()
    validation = validation_of(estimator, data.grouped)
    svm = _block_svm(estimator, data, scheme_for(validation.cv, data.grouped))
    trials = BlockTrials(svm, validation)
    spread = target_spread(svm.summary.targets, svm.terms.fit_intercept)
    model = tune(svm_grid(axes, svm.default_Cs, spread), trials)
    warn_if_short(trials.largest_gap, svm.terms.settings, stacklevel=6)
    if not validation.linked:
        return model
    rows, values = trials.held_out(model.search.best_params)
    return with_link(model, HeldValues(values, rows, np.ones(1)), sample_targets(svm.summary))


def _block_svm(estimator: Any, data: LabelledBlocks, scheme: FoldScheme | None) -> BlockSVM:
    options = estimator._options()
    centred, numeric = options.space.fit_intercept, is_regressor(estimator)
    summary = first_pass(
        data, None if numeric else estimator.class_weight, centred, scheme, numeric
    )
    return BlockSVM(summary, options.loss_at, centred, options.settings, options.n_jobs)
