"""The figures of an estimate, for programs and for people. Every command gives the same ones."""

import math
from typing import Any, TypeAlias

import numpy as np

from marginfold.evaluation.alarms import Alarms
from marginfold.evaluation.errors import COVERAGE, Errors
from marginfold.evaluation.estimate import Estimate
from marginfold.models.threshold import rarer
from marginfold.tables.text import counted, rounded, shorten

CLASSES_SHOWN = 30
# How the answers of a classifier, a regressor or a novelty detector compare with the labels.
Tally: TypeAlias = Estimate | Errors | Alarms


def estimate_record(estimate: Tally) -> dict[str, Any]:
    """Return the figures as plain data. One that does not exist, such as a recall, is None."""
    if isinstance(estimate, Errors):
        return _errors_record(estimate)
    if isinstance(estimate, Alarms):
        return _alarms_record(estimate)
    return {
        "accuracy": estimate.accuracy,
        "interval": list(estimate.interval),
        "balanced_accuracy": estimate.balanced_accuracy,
        "majority_accuracy": estimate.majority_accuracy,
        "counts": estimate.counts.tolist(),
        "recalls": [None if math.isnan(r) else r for r in estimate.recalls.tolist()],
        "confusion": estimate.confusion.tolist(),
        **{name: None if math.isnan(x) else x for name, x in _chance_figures(estimate).items()},
    }


def _chance_figures(estimate: Estimate) -> dict[str, float]:
    figures = {} if estimate.chances is None else estimate.chances.figures
    if len(estimate.classes) > 2:
        return figures
    rare = rarer(estimate.counts)
    own = {"precision": estimate.precisions[rare], "recall": estimate.recalls[rare]}
    return figures | {name: float(share) for name, share in own.items()}


def ranking_lines(rows: str, estimate: Estimate) -> list[str]:
    """Say how well the probabilities rank and fit some `rows`, if there are any."""
    if estimate.chances is None or not estimate.chances.ranked:
        return []
    auc, average_precision, log_loss = estimate.chances.figures.values()
    mean = " (means over the classes)" * (len(estimate.classes) > 2)
    return [
        f"AUC{rows}: {auc:.3f}, average precision {average_precision:.3f}{mean}, "
        f"log-loss {log_loss:.3f}"
    ]


def rare_class_line(estimate: Estimate, threshold: float | None = None) -> str:
    """Give the precision and recall of the rarer of two classes."""
    rare = rarer(estimate.counts)
    name, precision = shorten(str(estimate.classes[rare])), estimate.precisions[rare]
    share = estimate.counts[rare] / estimate.counts.sum()
    at = "" if threshold is None else f" at a threshold of {threshold:.3g}"
    found = f"precision {precision:.1%}, recall {estimate.recalls[rare]:.1%}"
    found = "never the answer" if math.isnan(precision) else found
    return f"Class {name!r} ({share:.1%} of rows){at}: {found}"


def _errors_record(errors: Errors) -> dict[str, Any]:
    figures = np.transpose([errors.rmse, errors.mae, errors.r2]).tolist()
    own, of_mean = (
        {
            name: None if math.isnan(value) else value
            for name, value in zip(("rmse", "mae", "r2"), row, strict=True)
        }
        for row in figures
    )
    return {
        **own,
        "interval": list(errors.interval),
        "coverage": errors.coverage,
        "baseline": of_mean,
    }


def _alarms_record(alarms: Alarms) -> dict[str, Any]:
    normal, others = alarms.normal, alarms.others
    return {
        "false_alarms": normal.accuracy if normal.n_rows else None,
        "interval": list(normal.interval) if normal.n_rows else None,
        "caught": others.accuracy if others.n_rows else None,
        "counts": [normal.n_rows, others.n_rows],
    }


def accuracy_line(rows: str, estimate: Estimate) -> str:
    """Give the accuracy on some `rows`, with its interval."""
    return f"Accuracy on {rows}: {share_with_interval(estimate)}"


def error_lines(rows: str, errors: Errors) -> list[str]:
    """Give the errors on some `rows`, beside those of the training mean."""
    (rmse, mean_rmse), (mae, mean_mae) = map(rounded, errors.rmse), map(rounded, errors.mae)
    r2, mean_r2 = ("" if math.isnan(r2) else f", R² {r2:z.3f}" for r2 in errors.r2)
    low, high = map(rounded, errors.interval)
    return [
        f"RMSE on {rows}: {rmse} (95% interval {low} to {high}), MAE {mae}{r2}",
        f"Always answering with the mean: RMSE {mean_rmse}, MAE {mean_mae}{mean_r2}",
        f"The {COVERAGE:.0%} prediction interval held {errors.coverage:.1%} of the true values.",
    ]


def alarm_lines(rows: str, alarms: Alarms) -> list[str]:
    """Give the rate of alarms among the normal `rows`, and among the others if there are any."""
    kinds = {
        "False alarms on": (alarms.normal, "normal row"),
        "Caught in": (alarms.others, "other row"),
    }
    return [
        f"{words} {rows}: {share_with_interval(own)} of {counted(own.n_rows, noun)}"
        for words, (own, noun) in kinds.items()
        if own.n_rows
    ]


def share_with_interval(estimate: Estimate) -> str:
    """Give the share that was right, with its interval."""
    low, high = estimate.shown_interval
    return f"{estimate.accuracy:.1%} (95% interval {low:.1%} to {high:.1%})"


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


def file_lines(estimate: Tally, source: str = "") -> list[str]:
    """Say how a model's answers compare with the labels of a file, if it had any."""
    rows = f"{source}{', ' * bool(source)}{counted(estimate.n_rows, 'labelled row')}"
    if isinstance(estimate, Errors):
        return error_lines(rows, estimate) if estimate.n_rows else []
    if isinstance(estimate, Alarms):
        return alarm_lines(source or "the labelled rows", estimate)
    scored = estimate.counts.any()
    lines = [accuracy_line(rows, estimate), *recall_lines(estimate)] if scored else []
    lines += ranking_lines("", estimate)
    if len(estimate.classes) == 2 and estimate.counts.all() and estimate.uneven:
        lines.append(rare_class_line(estimate))
    if estimate.n_unknown:
        unknown = counted(estimate.n_unknown, "row")
        effect = "they count as wrong" if scored else "there is no score"
        lines.append(f"The labels of {unknown} are not among the model's classes, so {effect}.")
    return lines
