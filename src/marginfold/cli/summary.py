"""What `train` prints: one record, shown as JSON or as a few lines."""

import math
from argparse import Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np

from marginfold.cli.figures import (
    CLASSES_SHOWN,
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
        "n_features": len(trained.model.preparation_.get_feature_names_out()),
        "n_held_out": trained.estimate.n_rows,
        **trained.figures,
        "classes": trained.estimate.classes.tolist(),
        "method": args.method,
        "kernel": args.kernel,
        "settings": _settings(trained.model.classifier_),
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
        *_method_lines(record),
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


def _settings(classifier: Any) -> list[dict[str, Any]]:
    """Return the chosen settings: once, or under --select for each class's classifier."""
    if not hasattr(classifier, "classifiers_"):
        return [_finite(classifier.best_params_)]
    labels = classifier.classes_[-len(classifier.classifiers_) :].tolist()
    return [
        {"class": label, "n_features": len(features), **_finite(tuned.best_params_)}
        for label, features, tuned in zip(
            labels, classifier.features_, classifier.classifiers_, strict=True
        )
    ]


def _finite(parameters: dict[str, Any]) -> dict[str, Any]:
    plain = {name: np.asarray(value).item() for name, value in parameters.items()}
    return {name: value if math.isfinite(value) else str(value) for name, value in plain.items()}


def _method_lines(record: dict[str, Any]) -> list[str]:
    kernels = {"linear": "Linear SVM", "rbf": "RBF-kernel SVM", "poly": "Polynomial-kernel SVM"}
    method = kernels[record["kernel"]] if record["method"] == "svm" else "Ho-Kashyap rule"
    texts = [
        ", ".join(
            f"{name} = {value:.3g}" if isinstance(value, float) else f"{name} = {value}"
            for name, value in chosen.items()
        )
        for chosen in record["settings"]
    ]
    if "class" not in record["settings"][0]:
        return [f"{method} with {texts[0]}"]
    return [f"{method}, with features selected", *(f"  {t}" for t in texts[:CLASSES_SHOWN])]
