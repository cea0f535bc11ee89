"""What `train` prints: one record, shown as JSON or as a few lines."""

import math
from argparse import Namespace
from typing import Any

import numpy as np

from marginfold.estimators.chain import Chain
from marginfold.evaluation.estimate import Estimate
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import counted, shorten

_CLASSES_SHOWN = 30


def summary_record(
    data: Dataset, model: Chain, estimate: Estimate, args: Namespace, seconds: float
) -> dict[str, Any]:
    """Return the results as plain data."""
    return {
        "accuracy": estimate.accuracy,
        "interval": list(estimate.interval),
        "balanced_accuracy": estimate.balanced_accuracy,
        "majority_accuracy": estimate.majority_accuracy,
        "n_samples": len(data.y),
        "n_features": len(model.preparation_.get_feature_names_out()),
        "n_folds": estimate.n_folds,
        "n_groups": None if data.groups is None else len(np.unique(data.groups)),
        "n_copies": estimate.n_copies,
        "classes": estimate.classes.tolist(),
        "counts": estimate.counts.tolist(),
        "recalls": [None if math.isnan(r) else r for r in estimate.recalls.tolist()],
        "confusion": estimate.confusion.tolist(),
        "method": args.method,
        "kernel": args.kernel,
        "settings": _settings(model.classifier_),
        "notes": data.notes,
        "model": str(args.output),
        "seconds": round(seconds, 3),
    }


def summary_lines(record: dict[str, Any], estimate: Estimate) -> list[str]:
    """Return the summary for a person."""
    low, high = estimate.shown_interval
    lines = [
        f"{record['n_samples']:,} rows, {counted(record['n_features'], 'feature')}, "
        f"{len(record['classes'])} classes",
        *_method_lines(record),
        f"Accuracy on new data: {record['accuracy']:.1%} (95% interval {low:.1%} to {high:.1%})",
        f"  {_how_estimated(record)}",
    ]
    if estimate.uneven:
        lines += [
            f"Always answering with the largest class scores {record['majority_accuracy']:.1%}.",
            f"Balanced accuracy: {record['balanced_accuracy']:.1%}",
            *_recall_lines(record, estimate),
        ]
    if low <= record["majority_accuracy"] and record["balanced_accuracy"] < 0.75:
        lines.append("This accuracy is not clearly better than always giving the same answer.")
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
    return [f"{method}, with features selected", *(f"  {t}" for t in texts[:_CLASSES_SHOWN])]


def _how_estimated(record: dict[str, Any]) -> str:
    if "n_held_out" in record:
        whole = "; groups kept whole" * record["grouped"]
        return f"from one held-out split of {counted(record['n_held_out'], 'row')}{whole}"
    together = []
    if record["n_groups"]:
        together.append(f"each of {record['n_groups']:,} groups kept whole")
    if record["n_copies"]:
        together.append(f"{counted(record['n_copies'], 'repeated row')} kept with the original")
    return "; ".join([f"from {record['n_folds']} folds, each prepared and tuned anew", *together])


def _recall_lines(record: dict[str, Any], estimate: Estimate) -> list[str]:
    """With very many classes, show those that are recognised least."""
    shown = sorted(np.argsort(estimate.recalls, kind="stable")[:_CLASSES_SHOWN])
    names = [shorten(str(record["classes"][k])) for k in shown]
    width = max(map(len, ["class", *names]))
    return [f"  {'class':<{width}} {'rows':>9} {'recall':>7}"] + [
        f"  {name:<{width}} {record['counts'][k]:>9,} {estimate.recalls[k]:>7.1%}"
        for name, k in zip(names, shown, strict=True)
    ]
