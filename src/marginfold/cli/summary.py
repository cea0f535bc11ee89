"""What `train` prints: one record, shown as JSON or as a few lines."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

from marginfold.cli.chosen import chosen_lines, chosen_record
from marginfold.cli.figures import (
    accuracy_line,
    estimate_record,
    file_lines,
    recall_lines,
)
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.nested import HeldOut
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import counted

# Above this balanced accuracy a model is of use, even if a class is so rare that accuracy hides it.
_USEFUL = 0.75


@dataclass(frozen=True)
class Trained:
    """A model and what is known of it.

    `figures` join the JSON, with at least `n_samples` and `folds`. Data that were never in memory
    are only sampled in `data`, and have no `held_out` scores. `test` is from a separate file.
    """

    data: Dataset
    model: Any
    estimate: Estimate
    figures: dict[str, Any]
    held_out: HeldOut | None = None
    test: Estimate | None = None


def summary_record(trained: Trained, args: Namespace, seconds: float) -> dict[str, Any]:
    """Return the results as plain data."""
    record = {
        **estimate_record(trained.estimate),
        "n_features": trained.model.preparation_.model_.n_outputs,
        "n_held_out": trained.estimate.n_rows,
        **trained.figures,
        "classes": trained.estimate.classes.tolist(),
        "method": args.method,
        **chosen_record(trained.model),
        "notes": trained.data.notes,
        "model": str(args.output),
        "seconds": round(seconds, 3),
    }
    if trained.test is not None:
        sizes = {"n_samples": trained.test.n_rows, "n_unknown": trained.test.n_unknown}
        record["test"] = {"file": str(args.test), **sizes, **estimate_record(trained.test)}
    return record


def summary_lines(trained: Trained, record: dict[str, Any]) -> list[str]:
    """Return the summary for a person, which the terminal and the report both show."""
    estimate = trained.estimate
    lines = [
        f"{record['n_samples']:,} rows, {counted(record['n_features'], 'feature')}, "
        f"{len(record['classes'])} classes",
        *chosen_lines(trained.model, record),
        accuracy_line("new data", estimate),
        f"  from {record['folds']}",
    ]
    if estimate.uneven:
        lines += [
            f"Always answering with the largest class scores {estimate.majority_accuracy:.1%}.",
            *recall_lines(estimate),
        ]
    may_be_no_better = estimate.shown_interval[0] <= estimate.majority_accuracy
    if may_be_no_better and estimate.balanced_accuracy < _USEFUL:
        lines.append("This accuracy is not clearly better than always giving the same answer.")
    if sole := record.get("sole_column"):
        lines.append(
            f"Column {sole['name']!r} alone gives {sole['accuracy']:.1%}. Check that it is known "
            "before the class is."
        )
    if trained.test is not None:
        lines += file_lines(trained.test, record["test"]["file"])
    return [*lines, f"Saved {record['model']} after {record['seconds']:.1f} s."]
