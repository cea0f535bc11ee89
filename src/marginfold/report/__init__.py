"""Figures for notebooks, and the HTML reports that hold them."""

from marginfold.report.features import plot_features
from marginfold.report.outcomes import plot_accuracy, plot_confusion
from marginfold.report.spectra import plot_spectra
from marginfold.report.tuning import plot_screening, plot_tuning
from marginfold.report.windows import plot_windows

__all__ = [
    "plot_accuracy",
    "plot_confusion",
    "plot_features",
    "plot_screening",
    "plot_spectra",
    "plot_tuning",
    "plot_windows",
]
