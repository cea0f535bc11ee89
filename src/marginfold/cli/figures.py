"""The figures of an estimate, for programs and for people. Every command gives the same ones."""

import math
from typing import Any

import numpy as np

from marginfold.evaluation.estimate import Estimate
from marginfold.tables.text import counted, shorten

CLASSES_SHOWN = 30


def estimate_record(estimate: Estimate) -> dict[str, Any]:
    """Return the figures as plain data. A class with no rows has no recall."""
    return {
        "accuracy": estimate.accuracy,
        "interval": list(estimate.interval),
        "balanced_accuracy": estimate.balanced_accuracy,
        "majority_accuracy": estimate.majority_accuracy,
        "counts": estimate.counts.tolist(),
        "recalls": [None if math.isnan(r) else r for r in estimate.recalls.tolist()],
        "confusion": estimate.confusion.tolist(),
    }


def accuracy_line(rows: str, estimate: Estimate) -> str:
    """Give the accuracy on some `rows`, with its interval."""
    low, high = estimate.shown_interval
    return f"Accuracy on {rows}: {estimate.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"


def recall_lines(estimate: Estimate) -> list[str]:
    """Give each class's recall. With very many classes, show those that are recognised least."""
    recalls, counts = estimate.recalls, estimate.counts
    shown = [k for k in sorted(np.argsort(recalls, kind="stable")[:CLASSES_SHOWN]) if counts[k]]
    names = [shorten(str(estimate.classes[k])) for k in shown]
    width = max(map(len, ["class", *names]))
    return [
        f"Balanced accuracy: {estimate.balanced_accuracy:.1%}",
        f"  {'class':<{width}} {'rows':>9} {'recall':>7}",
        *(
            f"  {name:<{width}} {counts[k]:>9,} {recalls[k]:>7.1%}"
            for name, k in zip(names, shown, strict=True)
        ),
    ]


def file_lines(estimate: Estimate, source: str = "") -> list[str]:
    """Say how a model's answers compare with the labels of a file, if it had any."""
    lines, scored = [], estimate.counts.any()
    if scored:
        rows = counted(estimate.n_rows, "labelled row")
        lines += [accuracy_line(f"{source}, {rows}" if source else rows, estimate)]
        lines += recall_lines(estimate)
    if estimate.n_unknown:
        unknown = counted(estimate.n_unknown, "row")
        effect = "they count as wrong" if scored else "there is no score"
        lines.append(f"The labels of {unknown} are not among the model's classes, so {effect}.")
    return lines
