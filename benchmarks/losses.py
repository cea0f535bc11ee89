"""Time the squared hinge, regression and the one-class SVM beside their peers.

Columns and numeric targets are standardised. ">" marks a peer that had not arrived when it was
stopped, and so a lower bound on the ratio.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import sklearn.svm
from harness import header, row, run_studies, summary, timed, within
from kernels import PEERS, START_UP
from linear import sets_of
from linear_peers import (
    ACCURACY,
    MANY,
    PATIENCE,
    TOLERANCES,
    first_accurate,
    liblinear,
    ours,
    with_constant,
)
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import scale

from marginfold import OneClassSVM, SVMClassifier, SVMRegressor

EPSILON, QUANTILE = 0.1, 0.9
# The kernel peers need minutes on more rows than this.
MOST_KERNEL_ROWS = 12_000


def tables(folder: Path, only: list[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Yield each set's name, its rows with text as indicators, and its target."""
    for path in sorted(folder.iterdir(), key=lambda path: path.stat().st_size):
        if (name := path.name.split(".")[0]) in only or not only:
            frame = pd.read_csv(path)
            y, X = frame.pop("target"), pd.get_dummies(frame).to_numpy(float)
            yield name, np.ascontiguousarray(scale(X)), scale(y.to_numpy(float))


def squared_objective(model: Any, X: Any, signs: np.ndarray) -> float:
    """Compute the objective outside any solver. It spares `LinearSVC` its penalty on b."""
    w = model.coef_[0]
    return 0.5 * w @ w + np.square(np.maximum(1 - signs * model.decision_function(X), 0)).sum()


def squared(options: argparse.Namespace) -> None:
    """The squared hinge beside LinearSVC(). Our tol is the default, or tighter until as good."""
    for folder in ("tabular", "sparse"):
        header("Data", "Shape", "tol", "Ours, ms", "LinearSVC, ms", "Ratio")
        ratios = {}
        for name, X, signs in sets_of(options, folder):
            theirs, peer = timed(partial(sklearn.svm.LinearSVC(random_state=0).fit, X, signs))
            for tol in (1e-4, 1e-6, 1e-8):
                fit = partial(SVMClassifier(loss="squared_hinge", tol=tol).fit, X, signs)
                if squared_objective(fit(), X, signs) <= squared_objective(peer, X, signs):
                    break
            seconds = timed(fit)[0]
            ratios[name] = theirs / seconds
            row(name, X.shape, f"{tol:g}", 1e3 * seconds, 1e3 * theirs, ratios[name])
        if ratios:
            summary(ratios, folder)


def linear_fit(
    who: str, X: Any, y: Any, C: float, q: float | None, tol: float
) -> Callable[[], Any]:
    """Return one side's fit. ReHLine takes its raw interface, with a ReLU for each side."""
    if who == "ReHLine":
        from rehline import ReHLine

        slopes = C * np.array([[-1.0], [1.0]] if q is None else [[-q], [1.0 - q]])
        U, V = slopes * np.ones(len(y)), -slopes * y - C * EPSILON * (q is None)
        model = ReHLine(U=U, V=V, tol=tol, max_iter=MANY)
        return lambda: (model.fit(X), model)[1]
    shared = {"C": C, "epsilon": EPSILON, "tol": tol, "fit_intercept": False, "max_iter": MANY}
    if who == "LinearSVR":
        return partial(sklearn.svm.LinearSVR(random_state=0, **shared).fit, X, y)
    return partial(SVMRegressor(quantile=q, n_jobs=1, **shared).fit, X, y)


def linear_objective(X: Any, y: Any, C: float, q: float | None, model: Any) -> float:
    r = y - X @ model.coef_
    losses = np.maximum(np.abs(r) - EPSILON, 0) if q is None else np.maximum(q * r, (q - 1) * r)
    return 0.5 * model.coef_ @ model.coef_ + C * losses.sum()


def linear_cell(X: Any, y: Any, C: float, q: float | None) -> tuple[float, str, float]:
    """Return our time, the faster peer and its time, each to within `ACCURACY` of the optimum."""
    objective = partial(linear_objective, X, y, C, q)
    bound = objective(linear_fit("ours", X, y, C, q, 1e-10)()) * (1 + ACCURACY)

    def time_of(who: str, limit: float) -> float:
        prepare, peer = partial(linear_fit, who, X, y, C, q), who != "ours"
        tolerances = TOLERANCES[liblinear if peer else ours]
        return first_accurate(prepare, lambda m: objective(m) <= bound, tolerances, limit, peer)

    who, theirs = ">", PATIENCE
    for peer in ("LinearSVR", "ReHLine") if q is None else ("ReHLine",):
        if (seconds := time_of(peer, theirs)) < theirs:
            who, theirs = peer, seconds
    return time_of("ours", PATIENCE), who, theirs


def linear(options: argparse.Namespace) -> None:
    """Linear regression on one thread, with a constant column in place of the intercept."""
    for q in (None, QUANTILE):
        header("Data", "Loss", "C", "Ours, ms", "Faster peer", "Its ms", "Ratio")
        ratios = {}
        for name, X, y in tables(options.data / "regression", options.only):
            for C in (0.01, 1.0):
                seconds, who, theirs = linear_cell(with_constant(X), y, C, q)
                ratios[f"{name}, C={C:g}"] = theirs / seconds
                loss = "insensitive" if q is None else "quantile"
                row(name, loss, C, 1e3 * seconds, who, 1e3 * theirs, theirs / seconds)
        summary(ratios, loss)


def dual_objective(X: Any, y: Any, support: np.ndarray, beta: np.ndarray) -> float:
    """Compute the dual objective of a regressor or, with no y, of a one-class SVM."""
    vectors, gamma = X[support], 1.0 / (X.shape[1] * X.var())
    total = 0.0 if y is None else beta @ y[support] - EPSILON * np.abs(beta).sum()
    for at in range(0, len(beta), 500):
        part = slice(at, at + 500)
        total -= 0.5 * beta[part] @ rbf_kernel(vectors[part], vectors, gamma) @ beta
    return total


def peer_fit(X: Any, y: Any, params: dict[str, float], name: str) -> tuple[float, Any, Any]:
    import sklearnex.svm  # Its thread pool must start in the child process.

    module = sklearnex.svm if name == "intelex" else sklearn.svm
    kind = module.SVR if y is not None else getattr(module, "OneClassSVM", None)
    if kind is None:
        return np.inf, None, None
    kind().fit(X[:4], np.arange(4.0))
    seconds, model = timed(lambda: kind(**params).fit(X, y), 0.3)
    return seconds, model.support_, model.dual_coef_[0]


def kernel_cell(X: Any, y: Any, params: dict[str, float]) -> tuple[float, float, str, float]:
    """Return our tolerance and time, the faster peer and its time."""
    who, theirs, wanted = ">", PATIENCE, -np.inf
    for name in PEERS:
        result = within(theirs + START_UP, partial(peer_fit, X, y, params, name))
        if result is not None and result[0] < theirs:
            who, theirs, wanted = name, result[0], dual_objective(X, y, *result[1:])
    model = OneClassSVM(**params) if y is None else SVMRegressor(kernel="rbf", **params)
    while True:
        model.fit(X, y)
        found = dual_objective(X, y, model.support_, model.dual_coef_[0])
        if found >= wanted - 1e-6 * abs(wanted) or model.tol < 1e-8:
            return model.tol, timed(partial(model.fit, X, y), 0.3)[0], who, theirs
        model.tol /= 10


def rbf(options: argparse.Namespace) -> None:
    """RBF models on two threads. Our tol is the default, or tighter until our dual is as good."""
    numbers = tables(options.data / "regression", options.only)
    normal = tables(options.data / "outliers", options.only)
    cells = chain(
        ((name, X, y, {"C": C}) for name, X, y in numbers for C in (1.0, 10.0)),
        ((name, X[y < 0], None, {"nu": nu}) for name, X, y in normal for nu in (0.05, 0.5)),
    )
    header("Data", "Shape", "Setting", "tol", "Ours, ms", "Faster peer", "Its ms", "Ratio")
    ratios: dict[str, dict[str, float]] = {}
    for name, X, y, params in cells:
        step = len(X) // MOST_KERNEL_ROWS + 1
        X, y = X[::step], None if y is None else y[::step]
        tol, seconds, who, theirs = kernel_cell(np.ascontiguousarray(X), y, params)
        [(key, value)] = params.items()
        ratios.setdefault(key, {})[f"{name}, {key}={value:g}"] = theirs / seconds
        shown, peer = f"{key}={value:g}", "scikit-learn" if who == "SVC" else who
        row(name, X.shape, shown, f"{tol:g}", 1e3 * seconds, peer, 1e3 * theirs, theirs / seconds)
    for key, own in ratios.items():
        summary(own, key)


if __name__ == "__main__":
    run_studies(__doc__, squared, linear, rbf, n_threads=1)
