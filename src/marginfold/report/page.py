"""The reports: one HTML file each, which needs no network and runs no script."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from marginfold.estimators.auto.base import AutoEstimator
from marginfold.evaluation.comparison.result import Comparison
from marginfold.io.atomic import atomic_write
from marginfold.report import alarms, numbers, sections
from marginfold.report import comparison as compared
from marginfold.report.markup import Markup, document
from marginfold.report.tuning import has_results
from marginfold.tables.dataset import CLASSIFY, NOVELTY, REGRESS, Dataset


def write_train_report(
    path: Path,
    data: Dataset,
    model: AutoEstimator,
    held_out: Any,
    summary: Sequence[str],
    tests: Mapping[str, Any],
) -> None:
    """Write the report on a model of `data`: its nested estimate, and those on named files."""
    own: Any = {CLASSIFY: sections, REGRESS: numbers, NOVELTY: alarms}[data.task]
    figures, *details = own.outcome(held_out)
    write_page(
        path,
        data.name,
        sections.heading("train", data),
        sections.summary(summary),
        figures,
        *(own.separate_file(name, test) for name, test in tests.items()),
        *details,
        sections.windows(data),
        sections.features(data, model),
        own.worst(data, held_out),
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
    write_page(
        path,
        data.name,
        sections.heading("compare", data),
        compared.verdict(comparison),
        compared.accuracies(comparison),
        sections.confusion(estimate, whose),
        sections.windows(data),
        sections.NOTHING if best.model is None else sections.features(data, best.model, whose),
        compared.selection(comparison),
        sections.worst(data, comparison.answers, whose),
        sections.tuning(models),
        *(sections.screening(models[title], f": {title}") for title in screened[-1:]),
        sections.summary(summary),
    )


def write_page(path: Path, title: str, *content: Markup) -> None:
    """Write a whole report."""
    page = document(f"{title} – marginfold", *content)
    with atomic_write(path) as file:
        file.write(page)
