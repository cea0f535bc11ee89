"""`marginfold train`: tune a classifier, estimate its accuracy on new data, and save it."""

import json
import time
from argparse import Namespace
from typing import Any

import marginfold
from marginfold.cli.cluster import needs_cluster
from marginfold.cli.inputs import load_data, make_chain
from marginfold.cli.progress import progress
from marginfold.cli.scoring import scoring_for
from marginfold.cli.summary import summary_lines, summary_record
from marginfold.cli.terminal import say
from marginfold.estimators.chain import Chain
from marginfold.estimators.parameters import check_numbers
from marginfold.estimators.per_class import PerClassClassifier
from marginfold.estimators.signals import SIGNAL_SEARCH
from marginfold.evaluation.nested import fit_and_estimate
from marginfold.io.atomic import check_outputs
from marginfold.io.model_file import save_model
from marginfold.tables.dataset import Dataset

_KERNEL_TAUS = (0.0, 0.5)


def run(args: Namespace) -> None:
    """Train as the options say."""
    start = time.perf_counter()
    check_outputs([args.output, args.report], [args.data])
    if args.method != "svm" and args.kernel != "linear":
        raise ValueError(f"--kernel {args.kernel} needs --method svm; Ho-Kashyap is linear.")
    if args.taus:
        check_numbers("--taus", args.taus, 0.0)
        if args.method != "svm":
            raise ValueError("--taus needs --method svm; it sets the SVM's loss.")
    with progress("Training") as advance:
        if needs_cluster(args.data, args.scheduler):
            from marginfold.cli.folder_train import train_on_folder  # Dask is optional.

            data, model, estimate, figures = train_on_folder(args, advance)
        else:
            data, figures = load_data(args), {}
            model, estimate = fit_and_estimate(train_chain(data, args), data, args.jobs, advance)
    save_model(model, args.output)
    record = summary_record(data, model, estimate, args, time.perf_counter() - start) | figures
    say(*([json.dumps(record)] if args.json else summary_lines(record, estimate)))
    if args.report is not None:
        from marginfold.report.page import write_train_report  # matplotlib is slow to load.

        write_train_report(args.report, data, model, estimate)


def train_chain(data: Dataset, args: Namespace) -> Chain:
    """Return the unfitted chain that the options ask for."""
    classifier = make_classifier(args, scoring_for(args, data.y))
    is_default = args.method == "svm" and args.kernel == "linear" and not args.select
    if data.has_windows and is_default and not args.features:
        classifier.set_params(**SIGNAL_SEARCH)
    return make_chain(data, classifier, args)


def make_classifier(args: Namespace, scoring: Any) -> Any:
    """Return the self-tuning classifier that the options ask for."""
    shared = {"class_weight": args.class_weight, "scoring": scoring}
    if args.method == "svm":
        # With coef0 = 0 a polynomial has only its highest degree, and cannot draw a circle.
        coef0 = 1.0 if args.kernel == "poly" else 0.0
        classifier = marginfold.SVMClassifierCV(kernel=args.kernel, coef0=coef0, **shared)
        if args.taus or args.kernel != "linear":
            classifier.set_params(taus=args.taus or _KERNEL_TAUS)
    else:
        classifier = marginfold.HoKashyapClassifierCV(**shared)
    if not args.select:
        return classifier
    return PerClassClassifier(marginfold.OFRSelector(), classifier)
