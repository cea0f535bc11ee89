"""The linear SVM peers, each timed at its loosest tolerance that reaches the optimum."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
from harness import narrow, timed, within
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from marginfold import SVMClassifier

ACCURACY = 1e-4
PATIENCE = 5.0
MANY = 10**8
warnings.simplefilter("ignore", ConvergenceWarning)


def two_classes(y: np.ndarray) -> np.ndarray:
    """Return signs: the largest class against the rest, or half of 20 classes against half."""
    n_classes = y.max() + 1
    return np.where(y < 10 if n_classes == 20 else y == np.bincount(y).argmax(), 1.0, -1.0)


def with_constant(X: Any) -> Any:
    """Append a column of ones, since the peers cannot leave the intercept free."""
    ones = np.ones((X.shape[0], 1))
    return narrow(sp.hstack([X, ones], format="csr")) if sp.issparse(X) else np.hstack([X, ones])


def objective(model: Any, X: Any, y: np.ndarray, C: float, tau: float) -> float:
    """Compute a fitted model's objective, outside any solver. That of many classes is a sum."""
    w = np.reshape(model.coef_, (-1, X.shape[1]))
    signs = y[:, None] if len(w) == 1 else np.where(y[:, None] == np.unique(y), 1.0, -1.0)
    u = 1.0 - signs * (X @ w.T + getattr(model, "intercept_", 0.0))
    return 0.5 * np.square(w).sum() + C * np.maximum(u, -tau * u).sum()


def ours(signs: np.ndarray, C: float, tau: float, tol: float, **options: Any) -> Any:
    """Return our estimator, on one thread like the peers."""
    return SVMClassifier(C, tau=tau, tol=tol, n_jobs=1, **{"fit_intercept": False, **options})


def liblinear(signs: np.ndarray, C: float, tau: float, tol: float) -> Any:
    """Return LIBLINEAR's dual coordinate descent."""
    return LinearSVC(C=C, loss="hinge", tol=tol, fit_intercept=False, max_iter=MANY, random_state=0)


def rehline(signs: np.ndarray, C: float, tau: float, tol: float) -> Any:
    """Return ReHLine through its raw interface, with one ReLU for each side of the loss."""
    from rehline import ReHLine

    slopes = np.array([[C], [-tau * C]] if tau else [[C]])
    return ReHLine(U=-slopes * signs, V=slopes * signs**2, tol=tol, max_iter=MANY)


def snap_ml(signs: np.ndarray, C: float, tau: float, tol: float) -> Any:
    """Return Snap ML's SVM."""
    from snapml import SupportVectorMachine

    return SupportVectorMachine(regularizer=1 / C, tol=tol, max_iter=MANY)


TOLERANCES = {
    ours: (1.0, 0.1, 1e-2, 1e-3, 3e-4, 1e-4),
    liblinear: (1.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-6),
    rehline: (1.0, 0.3, 0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-6),
    snap_ml: (0.1, 0.03, 0.01, 1e-3, 1e-4, 1e-5, 1e-7),
}


def time_to_optimum(
    make: Callable[..., Any],
    X: Any,
    signs: np.ndarray,
    C: float,
    tau: float,
    best: float,
    limit: float,
    **options: Any,
) -> float:
    """Return the time of the first fit that comes within `ACCURACY` of `best`, or inf."""

    def prepare(tol: float) -> Callable[[], Any]:
        model = make(signs, C, tau, tol, **options)
        fit = partial(model.fit, X) if make is rehline else partial(model.fit, X, signs)
        return lambda: (fit(), model)[1]

    def is_accurate(model: Any) -> bool:
        return objective(model, X, signs, C, tau) <= best * (1 + ACCURACY)

    return first_accurate(prepare, is_accurate, TOLERANCES[make], limit, forked=make is not ours)


def first_accurate(
    prepare: Callable[[float], Callable[[], Any]],
    is_accurate: Callable[[Any], bool],
    tolerances: Sequence[float],
    limit: float,
    forked: bool,
) -> float:
    """Return the time of the first tolerance whose fit is accurate, or inf past `limit` seconds.

    `prepare(tol)` returns a function that fits and returns a model.
    """

    def attempt(tol: float) -> tuple[float, bool]:
        fit = prepare(tol)
        seconds, model = timed(fit, 1e-9)
        if not is_accurate(model):
            return seconds, False
        return (min(seconds, timed(fit, 0.03)[0]) if seconds < 0.2 else seconds), True

    prepare(0.1)  # Import outside the clock.
    for tol in tolerances:
        result = within(limit + 0.15, partial(attempt, tol)) if forked else attempt(tol)
        if result is None or (result[0] > 2 * limit + 0.01):
            break
        if result[1]:
            return result[0]
    return np.inf
