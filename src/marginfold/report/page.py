"""The reports: one HTML file each, which needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from marginfold.estimators.auto.classifier import AutoClassifier
from marginfold.evaluation.comparison.result import Comparison
from marginfold.evaluation.estimate import Estimate
from marginfold.evaluation.nested import HeldOut
from marginfold.io.atomic import atomic_write
from marginfold.report import comparison as compared
from marginfold.report import sections
from marginfold.report.markup import Markup, document, figure, section
from marginfold.report.outcomes import draw_accuracies
from marginfold.report.tuning import has_results
from marginfold.tables.dataset import Dataset


def write_train_report(
    path: Path,
    data: Dataset,
    model: AutoClassifier,
    held_out: HeldOut,
    summary: Sequence[str],
    tests: Mapping[str, Estimate],
) -> None:
    """Write the report on a model of `data`: its nested estimate, and those on named files."""
    estimate = held_out.estimate
    _write(
        path,
        data,
        sections.heading("train", data, len(estimate.classes), data.notes),
        sections.summary(summary),
        section(
            "Accuracy on new data",
            "Rows were predicted by a model that was prepared and tuned without them.",
            sections.tiles(estimate),
            figure("Accuracy and its interval", draw_accuracies, {"This model": estimate}),
        ),
        *(sections.separate_file(name, test) for name, test in tests.items()),
        sections.confusion(estimate),
        sections.windows(data),
        sections.features(data, model),
        sections.mistakes(data, held_out),
        sections.tuning({"": model}),
        sections.screening(model),
    )


def write_compare_report(
    path: Path, data: Dataset, comparison: Comparison, summary: Sequence[str]
) -> None:
    """Write the report on every method, with details for the one that scored highest."""
    best, estimate = comparison.best, comparison.answers.estimate
    models = {method.title: method.model for method in comparison.methods if method.model}
    screened = [title for title, model in models.items() if has_results(model, "screened")]
    whose = f": {best.title}"
    _write(
        path,
        data,
        sections.heading("compare", data, len(comparison.classes), data.notes),
        compared.verdict(comparison),
        compared.accuracies(comparison),
        sections.confusion(estimate, whose),
        sections.windows(data),
        sections.NOTHING if best.model is None else sections.features(data, best.model, whose),
        compared.selection(comparison),
        sections.mistakes(data, comparison.answers, whose),
        sections.tuning(models),
        *(sections.screening(models[title], f": {title}") for title in screened[-1:]),
        sections.summary(summary),
    )


def _write(path: Path, data: Dataset, *content: Markup) -> None:
    page = document(f"{data.name} – marginfold", *content)
    with atomic_write(path) as file:
        file.write(page)
