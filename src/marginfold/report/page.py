"""The reports: one HTML file each, which needs no network and runs no script."""

from pathlib import Path

from marginfold.estimators.chain import Chain
from marginfold.evaluation.comparison.result import Comparison
from marginfold.evaluation.estimate import Estimate
from marginfold.io.atomic import atomic_write
from marginfold.report import comparison as compared
from marginfold.report import sections
from marginfold.report.markup import Markup, document, figure, section
from marginfold.report.outcomes import draw_accuracies
from marginfold.report.tuning import has_results
from marginfold.tables.dataset import Dataset


def write_train_report(path: Path, data: Dataset, model: Chain, estimate: Estimate) -> None:
    """Write the report on one model, fitted to `data`, and its nested estimate."""
    split = f"{estimate.n_folds} folds" if estimate.n_folds > 1 else "One split"
    together = "" if estimate.groups is None else " Related and repeated rows stayed together."
    _write(
        path,
        data,
        sections.heading("train", data, len(estimate.classes), data.notes),
        section(
            "Accuracy on new data",
            f"{split}: rows were predicted by a model that was prepared and tuned without "
            f"them.{together}",
            sections.tiles(estimate),
            figure("Accuracy and its interval", draw_accuracies, {"This model": estimate}),
        ),
        sections.confusion(estimate),
        sections.windows(data),
        sections.features(data, model),
        sections.mistakes(data, estimate),
        sections.tuning({"": model}),
        sections.screening(model),
    )


def write_compare_report(path: Path, data: Dataset, comparison: Comparison) -> None:
    """Write the report on every method, with details for the one that scored highest."""
    best, estimate = comparison.best, comparison.estimate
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
        sections.mistakes(data, estimate, whose),
        sections.tuning(models),
        *(sections.screening(models[title], f": {title}") for title in screened[-1:]),
    )


def _write(path: Path, data: Dataset, *content: Markup) -> None:
    page = document(f"{data.name} – marginfold", *content)
    with atomic_write(path) as file:
        file.write(page)
