"""What differs between classes and a number, when `train` runs on a folder of Parquet files."""

from argparse import Namespace
from dataclasses import replace
from typing import Any

import numpy as np

from marginfold.cli.scoring import scoring_for
from marginfold.distributed.blocks import Blocks, LabelledBlocks
from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.estimators.auto.regressor import AutoRegressor
from marginfold.estimators.blend.regressor import BlendRegressor
from marginfold.estimators.svm.cv import SVMClassifierCV
from marginfold.estimators.svm.on_blocks import tune_on_blocks
from marginfold.estimators.svm.regressor_cv import SVMRegressorCV
from marginfold.evaluation.errors import Errors
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.split_estimate import error_sizes_on, errors_on, estimate_on
from marginfold.models.attributes import with_model
from marginfold.models.classes import Classes
from marginfold.models.link import Link
from marginfold.models.threshold import check_aim
from marginfold.tables.dataset import Dataset


class Classifying:
    """The linear SVM with probabilities. `auto` is the unfitted estimator that will hold it."""

    def __init__(self, args: Namespace, sample: Dataset) -> None:
        self.classes, self.codes = np.unique(sample.y, return_inverse=True)
        check_aim(args.precision, args.recall, len(self.classes))
        scoring = scoring_for(args, sample.y) or "neg_log_loss"
        shared = {"scoring": scoring, "class_weight": args.class_weight}
        self.svm = SVMClassifierCV(
            taus=args.taus or (0.0,), probability=True, n_jobs=args.jobs, **shared
        )
        self.auto = AutoClassifier(
            "linear", taus=args.taus, precision=args.precision, recall=args.recall, **shared
        )

    def tune(self, training: LabelledBlocks, held_out: Blocks, mean: float) -> tuple[Any, Estimate]:
        """Return the tuned SVM, and how it does on the held-out rows."""
        tuned = tune_on_blocks(self.svm, training).aimed(self.auto.precision, self.auto.recall)
        svm = with_model(self.svm, tuned)
        return svm, estimate_on(held_out, svm, self.classes)

    def final_step(self, svm: Any, refit: Any) -> Any:
        """Keep the search, link and threshold. A class that tuning lacked gets no bias."""
        tuned, n_classes = svm.model_, len(self.classes)
        own = {"columns": refit.columns, "decider": refit.decider, "training": refit.training}
        if len(tuned.classes.labels) < n_classes:
            own |= {"link": Link(tuned.link.scale, np.zeros(n_classes)), "tradeoff": None}
        return with_model(svm, replace(tuned, classes=Classes(self.classes), **own))


class Regressing:
    """The linear SVM for a number, with intervals from its errors on the held-out rows."""

    classes = codes = None

    def __init__(self, args: Namespace, sample: Dataset) -> None:
        self.svm, self.auto = SVMRegressorCV(n_jobs=args.jobs), AutoRegressor("linear")

    def tune(self, training: LabelledBlocks, held_out: Blocks, mean: float) -> tuple[Any, Errors]:
        """Return the tuned SVM, and how it and the training `mean` do on the held-out rows."""
        svm = with_model(self.svm, tune_on_blocks(self.svm, training))
        svm = with_model(svm, replace(svm.model_, errors=error_sizes_on(held_out, svm)))
        return svm, errors_on(held_out, self.final_step(svm, svm.model_), mean)

    def final_step(self, svm: Any, refit: Any) -> Any:
        """Keep the search and the errors, in an estimator that gives intervals."""
        kept = replace(refit, search=svm.model_.search, errors=svm.model_.errors)
        return with_model(BlendRegressor("linear"), kept)
