"""Fit or tune the linear SVM on rows in blocks, with an estimator's parameters."""

import math
from typing import Any

from marginfold.distributed.blocks import LabelledBlocks
from marginfold.distributed.first_pass import IN_MEMORY, first_pass
from marginfold.distributed.folds import FoldScheme, scheme_for
from marginfold.distributed.svm import BlockSVM
from marginfold.distributed.trials import BlockTrials
from marginfold.estimators.svm.grid import check_axes, svm_grid
from marginfold.estimators.svm.options import svm_options, warn_if_short
from marginfold.estimators.tune import tune
from marginfold.estimators.tuned import validation_of
from marginfold.models.classifier import ClassifierModel
from marginfold.runtime.errors import InputError


def check_suited(estimator: Any, largest_C: float) -> None:
    """Refuse, before any block is read, what needs all the rows at once."""
    options = svm_options(estimator)
    unsuited = {
        f"kernel={estimator.kernel!r}": not options.space.function.is_linear,
        "solver='smo'": options.settings.solver == "smo",
        "multi_class='ovo'": options.multi_class == "ovo",
        "The hard margin, C=inf,": largest_C == math.inf,
        "warm_start=True": getattr(estimator, "warm_start", False),
    }
    for what, asked in unsuited.items():
        if asked:
            raise InputError(f"{what} cannot run on a Dask array or data frame. {IN_MEMORY}")


def check_search(estimator: Any, grouped: bool) -> None:
    """Do the same for the grid and the folds of an `SVMClassifierCV`."""
    check_suited(estimator, check_axes(estimator.Cs, estimator.taus, estimator.gammas).largest_C)
    scheme_for(estimator.cv, grouped)


def fit_on_blocks(estimator: Any, data: LabelledBlocks, C: float, tau: float) -> ClassifierModel:
    """Fit one setting to every class."""
    svm = _block_svm(estimator, data, None)
    results = svm.solve(svm.goals(C, tau))
    warn_if_short(max(result.gap for result in results), svm.terms.settings, stacklevel=4)
    return svm.model_of(results)


def tune_on_blocks(estimator: Any, data: LabelledBlocks) -> ClassifierModel:
    """Search the grid of an `SVMClassifierCV`."""
    axes = check_axes(estimator.Cs, estimator.taus, estimator.gammas)
    validation = validation_of(estimator)
    svm = _block_svm(estimator, data, scheme_for(validation.cv, data.grouped))
    trials = BlockTrials(svm, validation)
    model = tune(svm_grid(axes, svm.default_Cs), trials)
    warn_if_short(trials.largest_gap, svm.terms.settings, stacklevel=6)
    return model


def _block_svm(estimator: Any, data: LabelledBlocks, scheme: FoldScheme | None) -> BlockSVM:
    options = svm_options(estimator)
    summary = first_pass(data, estimator.class_weight, options.space.fit_intercept, scheme)
    return BlockSVM(summary, options.space.fit_intercept, options.settings, options.n_jobs)
