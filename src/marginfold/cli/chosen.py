"""What a model tried and chose, for programs and for people."""

import math
from typing import Any

import numpy as np
from sklearn.base import is_outlier_detector

from marginfold.cli.figures import CLASSES_SHOWN
from marginfold.estimators.auto.base import AutoEstimator
from marginfold.evaluation.candidates import KERNEL_TITLES, Tried, candidates_of, measure_of


def chosen_record(model: AutoEstimator) -> dict[str, Any]:
    """Return the method, the main kernel, the settings in use, and each kind of SVM tried."""
    if is_outlier_detector(model):
        own = {"false_alarms": model.false_alarms, "normal": model.normal}
        return {"method": "neighbours", "kernel": None, "settings": [own], "candidates": []}
    final = model.model_.final
    tried, method = candidates_of(final), getattr(model, "method", "svm")
    if not tried:
        searches = getattr(final, "classifiers_", [final])
        kernel = getattr(searches[0], "kernel", "linear")
        return {"method": method, "kernel": kernel, "settings": _settings(final), "candidates": []}
    candidates = [
        {"title": one.title, **_finite(one.params), "score": one.score, "share": one.share}
        for one in tried
    ]
    settings = [_finite(one.params) for one in tried if one.share]
    return {
        "method": method,
        "kernel": tried[0].params["kernel"],
        "settings": settings,
        "candidates": candidates,
    }


def chosen_lines(model: AutoEstimator, record: dict[str, Any]) -> list[str]:
    """Say what was chosen, and list the candidates of a blend."""
    if is_outlier_detector(model):
        rate = f"{100 * model.false_alarms:g}%"
        return [f"Distance from the normal rows, with a threshold for {rate} false alarms"]
    if tried := candidates_of(model.model_.final):
        return _candidate_lines(tried, *measure_of(model.model_.final))
    method = KERNEL_TITLES[record["kernel"]] if record["method"] == "svm" else "Ho-Kashyap rule"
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


def _candidate_lines(tried: list[Tried], measure: str, sign: float) -> list[str]:
    n_members, best = sum(one.share > 0 for one in tried), tried[0].params
    chosen = f"{KERNEL_TITLES[best['kernel']]} with C = {best['C']:.3g}"
    chosen = chosen if n_members == 1 else f"An average of {n_members} SVMs"
    width, digits = max(len(one.title) for one in tried), max(9, len(measure))
    return [
        f"{chosen}, chosen on held-out rows:",
        f"  {'tried':<{width}} {'C':>8} {measure:>{digits}} {'share':>6}",
        *(
            f"  {one.title:<{width}} {one.params['C']:>8.3g} {sign * one.score:>#{digits}.4g} "
            f"{f'{one.share:.0%}' if one.share else '-':>6}"
            for one in tried
        ),
    ]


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
    return {name: str(value) if value == math.inf else value for name, value in plain.items()}
