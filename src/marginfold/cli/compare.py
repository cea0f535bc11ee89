"""`marginfold compare`: every method on the same folds, as one table."""

import json
import math
import textwrap
import time
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from marginfold.cli.figures import estimate_record
from marginfold.cli.inputs import data_parameters, load_data
from marginfold.cli.progress import progress
from marginfold.cli.terminal import noting_warnings, safe, say
from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.evaluation.comparison.result import Comparison, MethodResult
from marginfold.evaluation.comparison.study import compare
from marginfold.io.atomic import check_outputs
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import shorten

_CELL = 14


def run(args: Namespace) -> None:
    """Compare the methods as the options say."""
    start = time.perf_counter()
    check_outputs([args.report], [args.data])
    with noting_warnings() as warned, progress("Comparing"):
        data = load_data(args)
        options = {"select": args.select, "protocol": args.protocol, "n_jobs": args.jobs}
        comparison = compare(AutoClassifier(**data_parameters(data, args)), data, **options)
    present(replace(data, notes=data.notes + warned), comparison, args, time.perf_counter() - start)


def present(data: Dataset, comparison: Comparison, args: Namespace, seconds: float) -> None:
    """Print a comparison as a table or as JSON, and write the report if one is wanted."""
    lines = comparison_lines(comparison, seconds)
    record = comparison_record(comparison, seconds) | {"notes": data.notes}
    say(*([json.dumps(record)] if args.json else lines))
    if args.report is not None:
        from marginfold.report.page import write_compare_report  # matplotlib is slow to load.

        write_compare_report(args.report, data, comparison, lines)


def comparison_record(comparison: Comparison, seconds: float) -> dict[str, Any]:
    """Return the results as plain data. A figure that does not exist is None."""
    estimate = comparison.answers.estimate
    return {
        "protocol": comparison.protocol,
        "optimistic": comparison.protocol == "paper",
        "n_samples": comparison.n_samples,
        "n_features": comparison.n_features,
        "n_folds": comparison.n_folds,
        "folds": comparison.how_estimated,
        "classes": comparison.classes.tolist(),
        "counts": estimate.counts.tolist(),
        "majority_accuracy": estimate.majority_accuracy,
        "selected": comparison.selected,
        "rows": comparison.row_titles,
        "methods": {method.name: _method_record(method) for method in comparison.methods},
        "best": comparison.best.name,
        "within_noise": [method.name for method in comparison.within_noise],
        "verdict": comparison.verdict,
        "seconds": round(seconds, 3),
    }


def _method_record(method: MethodResult) -> dict[str, Any]:
    estimate = method.estimate
    return {
        "title": method.title,
        "accuracy": estimate and estimate.accuracy,
        "interval": estimate and estimate.interval,
        "balanced_accuracy": estimate and estimate.balanced_accuracy,
        "recalls": estimate and estimate_record(estimate)["recalls"],
        "training": [None if math.isnan(share) else share for share in method.training.tolist()],
        "held_out": [None if math.isnan(share) else share for share in method.held_out.tolist()],
        "missing": None if estimate else method.missing,
        "settings": method.settings,
        "seconds": round(method.seconds, 3),
    }


def comparison_lines(comparison: Comparison, seconds: float) -> list[str]:
    """Return the table and its summary for a person."""
    estimate, methods = comparison.answers.estimate, comparison.methods
    table: list[Sequence[str]] = [
        ["", *(method.heading[0] for method in methods)],
        ["", *(method.heading[1] for method in methods)],
        ["Accuracy, %", *["train held-out"] * len(methods)],
    ]
    for row, title in enumerate(comparison.row_titles):
        table.append([title, *(_cell(method, row) for method in methods)])
    table.append(["Seconds", *(f"{method.seconds:.2f}" for method in methods)])
    if estimate.uneven:
        table += [[""], ["Held-out recall, %"]]
        for k, (label, count) in enumerate(zip(comparison.classes, estimate.counts, strict=True)):
            recalls = (
                f"{100 * m.estimate.recalls[k]:.1f}" if m.estimate and count else "-"
                for m in methods
            )
            table.append([f"{shorten(str(label))} ({count:,} rows)", *recalls])
    lines = [
        f"{comparison.n_samples:,} rows, {comparison.n_features:,} features, "
        f"{len(comparison.classes)} classes; compared in {seconds:.1f} s",
        "",
        *_aligned(table),
        "",
        *_choice_lines(comparison),
        "",
        comparison.how_estimated,
    ]
    if any(math.isnan(share) for m in methods for share in m.held_out[m.training >= 0]):
        lines.append("A dash marks a class that is separable on all rows, but not in some fold.")
    if estimate.uneven:
        lines.append(
            f"Always answering with the largest class scores {estimate.majority_accuracy:.1%}."
        )
    return [*lines, comparison.verdict]


def _cell(method: MethodResult, row: int) -> str:
    training, held_out = 100 * method.training[row], 100 * method.held_out[row]
    if math.isnan(training):
        return method.missing
    return f"{training:5.1f} {'-' if math.isnan(held_out) else f'{held_out:.1f}':>8}"


def _aligned(table: list[Sequence[str]]) -> list[str]:
    labels = [safe(row[0]) for row in table]
    width = max(map(len, labels))
    return [
        "  ".join([label.ljust(width), *(cell.rjust(_CELL) for cell in row[1:])]).rstrip()
        for label, row in zip(labels, table, strict=True)
    ]


def _choice_lines(comparison: Comparison) -> list[str]:
    several = len(comparison.classes) > 2
    lines = ["Chosen on all rows" + (", in the order of the classes:" if several else ":")]
    if comparison.selected is not None:
        lines.append(f"  Features: {', '.join(str(len(kept)) for kept in comparison.selected)}")
    lines += [f"  {m.title}: {m.settings_text}" for m in comparison.methods if m.settings]
    return [part for line in lines for part in textwrap.wrap(line, 100, subsequent_indent="    ")]
