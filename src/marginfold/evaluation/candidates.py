"""What a blend tried, in words: each kind of SVM, its best setting, and its share."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_regressor

from marginfold.runtime.arrays import Array

KERNEL_TITLES = {
    "linear": "Linear SVM",
    "rbf": "RBF-kernel SVM",
    "laplacian": "Laplacian-kernel SVM",
    "poly": "Polynomial-kernel SVM",
}
_LOSSES = {"squared_hinge": "squared hinge", "squared": "least squares"}


class Tried(NamedTuple):
    """One kind of SVM. `places` in `cv_results_` are its values of C, and `best` is the one shown.

    That is the one that has a share of the result, or else the one with the highest score.
    """

    title: str
    places: Array
    best: int
    params: dict[str, Any]
    score: float
    share: float


def candidates_of(search: Any) -> list[Tried]:
    """Return what a fitted final step tried, the largest share first. Only a blend has any."""
    results = getattr(search, "cv_results_", {})
    if "share" not in results:
        return []
    places = defaultdict(list)
    for place, params in enumerate(results["params"]):
        places[_title(params)].append(place)
    scores, shares, found = results["mean_test_score"], results["share"], []
    for title, own in places.items():
        best = max(own, key=lambda place: (shares[place], scores[place]))
        figures = float(scores[best]), float(shares[best])
        found.append(Tried(title, np.array(own), best, results["params"][best], *figures))
    return sorted(found, key=lambda one: (-one.share, -one.score))


def measure_of(search: Any) -> tuple[str, float]:
    """Return the name of what a blend chose by, and the sign that makes its scores that figure."""
    if getattr(search, "scoring", None) is None:
        return "1 - R²" if is_regressor(search) else "log-loss", -1.0
    return search.scoring if isinstance(search.scoring, str) else "score", 1.0


def _title(params: dict[str, Any]) -> str:
    parts = [KERNEL_TITLES[params["kernel"]]]
    if params.get("tau"):
        parts.append(f"pinball {params['tau']:g}")
    elif "loss" in params:
        parts.append(_LOSSES.get(params["loss"], params["loss"]))
    if params.get("multi_class") == "ovo":
        parts.append("in pairs")
    if "view" in params:
        return f"{parts[0]} on the {params['view']}"
    if "gamma" in params:
        parts.append(f"gamma {params['gamma']:.2g}")
    return ", ".join(parts)
