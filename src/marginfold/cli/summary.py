"""What `train` prints: one record, shown as JSON or as a few lines."""

from argparse import Namespace
from dataclasses import dataclass
from typing import Any

from marginfold.cli.chosen import chosen_lines, chosen_record
from marginfold.cli.figures import (
    Tally,
    accuracy_line,
    alarm_lines,
    error_lines,
    estimate_record,
    file_lines,
    ranking_lines,
    rare_class_line,
    recall_lines,
)
from marginfold.evaluation.alarms import Alarms
from marginfold.evaluation.errors import Errors
from marginfold.evaluation.estimate import Estimate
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
    estimate: Tally
    figures: dict[str, Any]
    held_out: Any = None
    test: Tally | None = None


def summary_record(trained: Trained, args: Namespace, seconds: float) -> dict[str, Any]:
    """Return the results as plain data."""
    estimate, test = trained.estimate, trained.test
    record = {
        "task": trained.data.task,
        **estimate_record(estimate),
        "n_features": trained.model.preparation_.model_.n_outputs,
        "n_held_out": estimate.n_rows,
        **trained.figures,
        **({"classes": estimate.classes.tolist()} if isinstance(estimate, Estimate) else {}),
        **chosen_record(trained.model),
        **_threshold_record(trained.model),
        "notes": trained.data.notes,
        "model": str(args.output),
        "seconds": round(seconds, 3),
    }
    if test is not None:
        sizes = {"n_samples": test.n_rows, "n_unknown": getattr(test, "n_unknown", 0)}
        record["test"] = {"file": str(args.test), **sizes, **estimate_record(test)}
    return record


def _threshold_record(model: Any) -> dict[str, Any]:
    if not hasattr(model, "threshold_"):
        return {}
    rare = model.classes_.tolist()[model.classifier_.model_.tradeoff.rare]
    return {"threshold": model.threshold_, "rare_class": rare}


def summary_lines(trained: Trained, record: dict[str, Any]) -> list[str]:
    """Return the summary for a person, which the terminal and the report both show."""
    estimate = trained.estimate
    size = f"{record['n_samples']:,} rows, {counted(record['n_features'], 'feature')}"
    if isinstance(estimate, Errors):
        headline, *details = _regression_lines(estimate)
    elif isinstance(estimate, Alarms):
        headline, *details = alarm_lines("new data", estimate)
    else:
        size += f", {len(estimate.classes)} classes"
        headline, *details = _classification_lines(estimate, record)
    lines = [
        size,
        *chosen_lines(trained.model, record),
        headline,
        f"  from {record['folds']}",
        *details,
    ]
    if trained.test is not None:
        lines += file_lines(trained.test, record["test"]["file"])
    return [*lines, f"Saved {record['model']} after {record['seconds']:.1f} s."]


def _classification_lines(estimate: Estimate, record: dict[str, Any]) -> list[str]:
    accuracy, threshold = accuracy_line("new data", estimate), record.get("threshold")
    lines = [accuracy, *ranking_lines("", estimate)]
    if estimate.uneven or threshold not in (None, 0.5):  # Accuracy alone would mislead.
        rare = [] if threshold is None else [rare_class_line(estimate, threshold)]
        lines = [*ranking_lines(" on new data", estimate), *rare, accuracy]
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
    return lines


def _regression_lines(errors: Errors) -> list[str]:
    lines = error_lines("new data", errors)
    if not errors.beats_the_mean:
        lines.append("This error is not clearly lower than that of always giving the same answer.")
    return lines
