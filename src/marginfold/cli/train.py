"""`marginfold train`: tune a model, estimate how it will do on new data, and save it."""

import json
import time
from argparse import Namespace
from contextlib import closing
from dataclasses import replace
from functools import reduce
from operator import add

from marginfold.cli.answers import answers_for
from marginfold.cli.arguments import build_parser
from marginfold.cli.cluster import needs_cluster
from marginfold.cli.figures import Tally
from marginfold.cli.inputs import load_data, read_options
from marginfold.cli.progress import progress
from marginfold.cli.summary import Trained, summary_lines, summary_record
from marginfold.cli.tasks import asked_task, check_event_options, make_model
from marginfold.cli.terminal import noting_warnings, say, tell
from marginfold.evaluation.nested import fit_and_estimate
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.evaluation.sole_column import find_sole_column
from marginfold.io.atomic import check_outputs
from marginfold.io.model_file import save_model
from marginfold.io.windows.reader import holds_windows
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_numbers
from marginfold.tables.dataset import CLASSIFY


def run(args: Namespace) -> None:
    """Train as the options say."""
    _check_options(args)
    if args.events is None:
        _train_on_rows(args)
    else:
        from marginfold.cli.event_train import train_on_events  # No other task needs its modules.

        train_on_events(args)


def _train_on_rows(args: Namespace) -> None:
    start = time.perf_counter()
    args.task = asked_task(args)
    with noting_warnings() as warned, progress("Training"):
        if needs_cluster(args.data, args.scheduler, holds_windows(args.data, read_options(args))):
            from marginfold.cli.folder_train import train_on_folder  # Dask is optional.

            trained = train_on_folder(args)
        else:
            trained = _train_in_memory(args)
    save_model(trained.model, args.output)
    trained.data.notes.extend(warned)
    try:
        if args.test is not None:
            trained = replace(trained, test=_test(trained, args))
    except (InputError, OSError):
        _present(trained, args, time.perf_counter() - start)  # The rest is not lost.
        raise
    _present(trained, args, time.perf_counter() - start)


def _present(trained: Trained, args: Namespace, seconds: float) -> None:
    record = summary_record(trained, args, seconds)
    lines = summary_lines(trained, record)
    say(*([json.dumps(record)] if args.json else lines))
    if args.report is not None and trained.held_out is not None:
        from marginfold.report.page import write_train_report  # matplotlib is slow to load.

        tests = {} if trained.test is None else {args.test.name: trained.test}
        write_train_report(args.report, trained.data, trained.model, trained.held_out, lines, tests)


def _check_options(args: Namespace) -> None:
    check_event_options(args)
    inputs = filter(None, [args.data, args.test, args.events, args.test_events])
    check_outputs([args.output, args.report], inputs)
    if args.test is not None and args.test.samefile(args.data):
        raise InputError(f"--test {args.test} is the training data, so it would show nothing.")
    if args.method != "svm" and args.kernel not in ("auto", "linear"):
        raise InputError(f"--kernel {args.kernel} needs --method svm; Ho-Kashyap is linear.")
    if args.taus:
        check_numbers("--taus", args.taus, 0.0)
        if args.method != "svm":
            raise InputError("--taus needs --method svm; it sets the SVM's loss.")


def _train_in_memory(args: Namespace) -> Trained:
    data = load_data(args)
    model, folds = make_model(data, args), outer_folds(data)
    model, held_out = fit_and_estimate(model, data, folds, args.jobs)
    sole = find_sole_column(data, folds, held_out.estimate) if data.task == CLASSIFY else None
    figures = {
        "n_samples": len(data.y),
        "n_folds": len(folds.splits),
        "folds": folds.describe(),
        "n_groups": folds.structure.n_groups or None,
        "n_copies": folds.structure.n_copies,
        "sole_column": sole and sole._asdict(),
    }
    return Trained(data, model, held_out.estimate, figures, held_out)


def _test(trained: Trained, args: Namespace) -> Tally:
    """Score the separate file as `predict` does. What was said of a like file's form holds."""
    options = build_parser().parse_args(["predict", "--", str(args.output), str(args.test)])
    if args.test.suffixes == args.data.suffixes:
        vars(options).update({name: getattr(args, name) for name in vars(options) if name in args})
        options.data, options.order = args.test, args.order if trained.data.has_windows else None
    notes: list[str] = []
    with closing(answers_for(options, trained.model, notes)) as answers:
        estimate = reduce(add, (block.tally for block in answers))
    for note in notes:
        trained.data.notes.append(f"{args.test.name}: {note}")
        tell(trained.data.notes[-1])
    if estimate.n_rows == getattr(estimate, "n_unknown", 0):
        label = "one of the model's classes" if trained.data.task == CLASSIFY else "its true answer"
        raise InputError(f"--test {args.test} has no row labelled with {label}.")
    return estimate
