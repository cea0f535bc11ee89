"""From the options of `train` to its task, and to the estimator for that task."""

from argparse import Namespace

import marginfold
from marginfold.cli.arguments import build_parser
from marginfold.cli.inputs import data_parameters
from marginfold.cli.scoring import scoring_for
from marginfold.estimators.auto.base import AutoEstimator
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_number
from marginfold.tables.dataset import CLASSIFY, NOVELTY, REGRESS, Dataset

_FALSE_ALARMS = 0.01
_ONLY_EVENTS = ("threshold", "gap", "tolerance", "test_events")
_NOT_EVENTS = (
    *("target", "group", "keep", "category", "text", "features", "channels", "scheduler"),
    *("task", "normal", "false_alarms", "method", "kernel", "taus", "select"),
    *("class_weight", "scoring", "precision", "recall"),
)


def check_event_options(args: Namespace) -> None:
    """Refuse the options that mean nothing with --events, or nothing without it."""
    defaults = build_parser().parse_args(["train", "-", "-o", "-"])
    for name in _NOT_EVENTS if args.events else _ONLY_EVENTS:
        if getattr(args, name) != getattr(defaults, name):
            fault = "does not apply with" if args.events else "needs"
            raise InputError(f"--{name.replace('_', '-')} {fault} --events.")
    if args.test_events and not args.test:
        raise InputError("--test-events needs --test, the recordings that it marks.")


def asked_task(args: Namespace) -> str | None:
    """Return the task that was named, or that an option implies. None leaves it to the target."""
    needs = {
        "--method ho-kashyap": (args.method != "svm", CLASSIFY),
        "--select": (args.select, CLASSIFY),
        "--taus": (args.taus, CLASSIFY),
        "--class-weight": (args.class_weight, CLASSIFY),
        "--scoring": (args.scoring, CLASSIFY),
        "--precision": (args.precision is not None, CLASSIFY),
        "--recall": (args.recall is not None, CLASSIFY),
        "--normal": (args.normal is not None, NOVELTY),
        "--false-alarms": (args.false_alarms is not None, NOVELTY),
    }
    task = args.task
    for option, (given, needed) in needs.items():
        if given and (task := task or needed) != needed:
            raise InputError(f"{option} belongs to --task {needed}, not to {task}.")
    if args.false_alarms is not None:
        check_number("--false-alarms", args.false_alarms, 0, 1, "()")
    return task


def make_model(data: Dataset, args: Namespace) -> AutoEstimator:
    """Return the unfitted estimator that the data and the options ask for."""
    shared = data_parameters(data, args)
    if data.task == REGRESS:
        return marginfold.AutoRegressor(args.kernel, **shared)
    if data.task == NOVELTY:
        if args.kernel != "auto":
            raise InputError(f"--kernel {args.kernel} does not apply to learning what is normal.")
        rate = args.false_alarms or _FALSE_ALARMS
        return marginfold.NoveltyDetector(rate, normal=data.normal, **shared)
    return marginfold.AutoClassifier(
        args.kernel,
        scoring=scoring_for(args, data.y),
        class_weight=args.class_weight,
        precision=args.precision,
        recall=args.recall,
        taus=args.taus,
        method=args.method,
        select=args.select,
        **shared,
    )
