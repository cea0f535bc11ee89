"""The parts that the reports of `train`, `compare` and `demo` have in common."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from marginfold.evaluation.candidates import candidates_of, measure_of
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.nested import HeldOut
from marginfold.features.gaps import extents_of
from marginfold.report.canvas import MAX_CLASSES, number, shortened
from marginfold.report.chances import probabilities
from marginfold.report.features import plot_features
from marginfold.report.markup import Markup, figure, section, table, tag, tiles
from marginfold.report.models import last_step, linear_weights, parts_of
from marginfold.report.outcomes import draw_accuracies, draw_confusion
from marginfold.report.spectra import plot_spectra
from marginfold.report.tuning import has_results, plot_screening, plot_tuning
from marginfold.report.windows import plot_windows
from marginfold.tables.dataset import CLASSIFY, REGRESS, Dataset
from marginfold.tables.text import counted

N_MISTAKES = 15
_SETTINGS = {"max_iter": "Iterations", "alpha": "Ridge", "tau": "τ", "gamma": "γ"}
NOTHING = Markup()


def heading(command: str, data: Dataset) -> Markup:
    """Return the title, the size of the data, and what the reader should know first."""
    n_rows, width = data.X.shape[:2]
    if data.has_windows:
        lengths = extents_of(data.X).lengths
        samples = " to ".join(f"{n:,}" for n in sorted({lengths.min(), lengths.max()}))
        rate = getattr(data.layout, "rate", None)
        size = f"{n_rows:,} windows of {counted(width, 'channel')} and {samples} samples"
        size += f" at {rate:,g} Hz" if rate else ""
    else:
        size = f"{n_rows:,} rows of {counted(width, 'column')}"
    groups = "" if data.groups is None else f", {len(np.unique(data.groups)):,} groups"
    classes = f", {len(np.unique(data.y)):,} classes" if data.task == CLASSIFY else ""
    return header(command, data.name, f"{size}{classes}{groups}", data.notes)


def header(command: str, title: str, size: str, notes: Sequence[str]) -> Markup:
    items = (tag("li", note) for note in notes)
    return tag(
        "header",
        tag("div", f"marginfold {command}", class_="brand"),
        tag("h1", title),
        tag("p", size),
        tag("ul", *items, class_="notes") if notes else NOTHING,
    )


def summary(lines: Sequence[str]) -> Markup:
    """Return the very lines that the command printed."""
    printed = tag("pre", *(tag("div", line or " ") for line in lines))
    return tag("section", tag("h2", "Summary"), printed)


def outcome(held_out: HeldOut) -> list[Markup]:
    """Return the nested accuracy, the confusion of the classes, and their probabilities."""
    estimate = held_out.estimate
    accuracy = section(
        "Accuracy on new data",
        "Rows were predicted by a model that was prepared and tuned without them.",
        accuracy_tiles(estimate),
        figure("Accuracy and its interval", draw_accuracies, {"This model": estimate}),
    )
    return [accuracy, confusion(estimate), probabilities(estimate)]


def separate_file(name: str, estimate: Estimate) -> Markup:
    matrix = figure("Confusion matrix", draw_confusion, estimate.confusion, estimate.classes)
    return on_separate_file("Accuracy", name, estimate.n_rows, accuracy_tiles(estimate), matrix)


def on_separate_file(measure: str, name: str, n_rows: int, *content: Markup) -> Markup:
    return section(
        f"{measure} on a separate file: {name}",
        f"The saved model's answers for {counted(n_rows, 'labelled row')}.",
        *content,
    )


def accuracy_tiles(estimate: Estimate) -> Markup:
    low, high = estimate.shown_interval
    figures = {
        "accuracy": f"{estimate.accuracy:.1%}",
        "95% interval": f"{low:.1%} – {high:.1%}",
        "balanced accuracy": f"{estimate.balanced_accuracy:.1%}",
        "largest class": f"{estimate.majority_accuracy:.1%}",
    }
    return tiles(figures)


def confusion(estimate: Estimate, whose: str = "") -> Markup:
    return section(
        f"Which classes are confused{whose}",
        "Counts of held-out rows. Blue is right and orange is wrong. Recall is the share of a "
        "class that was recognised.",
        figure("Confusion matrix", draw_confusion, estimate.confusion, estimate.classes),
    )


def windows(data: Dataset) -> Markup:
    if not data.has_windows:
        return NOTHING
    kinds, noun = data.y, "class"
    if data.task == REGRESS:
        kinds, noun = pd.qcut(data.y, 4, duplicates="drop"), "quarter of the target"
    elif data.task != CLASSIFY and data.normal is None:
        kinds = np.full(len(kinds), "normal")
    rate = getattr(data.layout, "rate", None)
    options = {"rate": rate, "channel_names": data.channels}
    signals = section(
        "The signals",
        f"Three windows of each {noun}. Each channel has one vertical scale.",
        figure(f"Windows of each {noun}", plot_windows, data.X, kinds, **options),
    )
    if rate is None:
        return signals
    spectra = section(
        "Their spectra",
        f"The mean power of each {noun} in decibels, in blue, over the mean of them all, in grey.",
        figure(f"The spectrum of each {noun}", plot_spectra, data.X, kinds, **options),
    )
    return Markup(signals + spectra)


def features(data: Dataset, model: Any, whose: str = "") -> Markup:
    if linear_weights(last_step(model)) is None:
        moved = {CLASSIFY: "a class's score", REGRESS: "the prediction"}.get(data.task, "the score")
        meaning = f"How far {moved} moves when the feature is shuffled."
    else:
        meaning = (
            "How far a class's score moves when the feature rises by one standard deviation, and "
            "which class that speaks for or against."
        )
    return section(
        f"Features that matter{whose}",
        f"{meaning} Related features share their effect.",
        figure("Features with the largest effect", plot_features, model, data.X),
    )


def tuning(models: Mapping[str, Any]) -> Markup:
    """Return the curves and the choice of each named model that tuned itself."""
    content: list[Markup] = []
    for name, model in models.items():
        if has_results(model, "mean_test_score"):
            content += [tag("h3", name)] if name else []
            tried = candidates_of(last_step(model))
            if not tried or any(len(one.places) > 1 for one in tried):  # Else there is no curve.
                content.append(figure("Tuning curves", plot_tuning, model))
            content.append(_settings(model))
    explanation = (
        "The search on all rows; on a curve, a dot marks the choice. Its best figure is "
        "optimistic, because it was picked for being the best."
    )
    return section("Tuning", explanation, *content) if content else NOTHING


def _settings(model: Any) -> Markup:
    if tried := candidates_of(last_step(model)):
        measure, sign = measure_of(last_step(model))
        cells = (
            [one.title, number(one.params["C"]), f"{sign * one.score:#.4g}", f"{one.share:.0%}"]
            for one in tried
        )
        return table(["Candidate", "C", f"Held-out {measure}", "Share"], cells, "figures")
    parts = parts_of(model)[:MAX_CLASSES]
    chosen = [part.classifier.best_params_ for part in parts]
    names = [name for name in chosen[0] if any(setting[name] for setting in chosen)]
    rows = (
        [
            "All" if part.label is None else shortened(part.label, 60),
            f"{part.classifier.n_features_in_:,}",
            *(number(part.classifier.best_params_[name]) for name in names),
        ]
        for part in parts
    )
    return table(["Class", "Features", *(_SETTINGS.get(n, n) for n in names)], rows, "figures")


def screening(model: Any, whose: str = "") -> Markup:
    if not has_results(model, "screened"):
        return NOTHING
    return section(
        f"Rows screened{whose}",
        "Safe screening proves which rows cannot lie on the margin, and solves without them. It "
        "saves time and never changes the result.",
        figure("Share of rows screened", plot_screening, model),
    )


def row_name(data: Dataset, row: int) -> object:
    """Return how a person finds a row in the source."""
    return row + 1 if data.row_names is None else shortened(data.row_names[row], 80)


def row_heading(data: Dataset) -> str:
    return "Window" if data.has_windows else "Data row"


def worst(data: Dataset, held_out: HeldOut, whose: str = "") -> Markup:
    title = f"Most confidently wrong{whose}"
    wrong = np.flatnonzero(held_out.predicted != held_out.truth)
    if not len(wrong):
        return section(title, "No held-out row was predicted wrongly.")
    own = held_out.scores[wrong, held_out.truth[wrong]]
    # With two classes the scores are s and −s, and the lead is |s|.
    leads = (held_out.scores.max(axis=1)[wrong] - own) / (2 if len(held_out.classes) == 2 else 1)
    # A class that its fold never saw has no score, which says nothing about the row.
    worst = np.argsort(np.where(np.isfinite(leads), -leads, np.inf), kind="stable")[:N_MISTAKES]
    rows = (
        [
            row_name(data, row),
            shortened(data.y[row], 60),
            shortened(held_out.classes[held_out.predicted[at]], 60),
            f"{lead:.2f}" if np.isfinite(lead) else "class not in its fold",
        ]
        for at, row, lead in zip(
            wrong[worst], held_out.rows[wrong[worst]], leads[worst], strict=True
        )
    )
    some = f"{len(worst)} of the " if len(worst) < len(wrong) else "The "
    return section(
        title,
        f"{some}{counted(len(wrong), 'held-out error')}, by how far the predicted class's "
        "score led the true one's. Check these for a wrong label or a faulty measurement.",
        table([row_heading(data), "Label", "Predicted", "Lead"], rows),
    )
