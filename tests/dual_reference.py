"""An independent judge of every loss: Clarabel on the primal, and the objective by definition."""

import clarabel
import numpy as np
import scipy.sparse as sp

from marginfold.svm import losses

# Each loss with its definition, as a function of the target and the value, for a C of 1.
LOSSES = {
    "hinge": (losses.hinge, lambda t, f: np.maximum(1 - t * f, 0)),
    "pinball": (
        lambda C: losses.hinge(C, 0.4),
        lambda t, f: np.maximum(1 - t * f, 0.4 * (t * f - 1)),
    ),
    "squared hinge": (losses.squared_hinge, lambda t, f: np.maximum(1 - t * f, 0) ** 2),
    "insensitive": (
        lambda C: losses.insensitive(C, 0.3),
        lambda t, f: np.maximum(abs(t - f) - 0.3, 0),
    ),
    "least squares": (losses.least_squares, lambda t, f: (t - f) ** 2),
    "quantile": (
        lambda C: losses.quantile(C, 0.8),
        lambda t, f: np.maximum(0.8 * (t - f), 0.2 * (f - t)),
    ),
}


def targets_for(name, X, signs, seed=0):
    """Classes for a classifier's loss, and otherwise simulated numbers of the order of 1."""
    if LOSSES[name][0](1.0).mirrored:
        return signs
    line = np.asarray(X @ np.random.default_rng(seed).normal(size=X.shape[1])).ravel()
    return (
        (line - line.mean()) / (line.std() or 1.0)
        + 0.5 * signs
        + 0.2 * np.sin(np.arange(len(signs)))
    )


def primal(name, C, targets, weights, values, squared_norm):
    return 0.5 * squared_norm + C * weights @ LOSSES[name][1](targets, values)


def optimal_values(name, C, X, targets, weights, fit_intercept=True):
    """Return the decision values of the optimum on these features, and its objective."""
    X = X.toarray() if sp.issparse(X) else X
    X = X - X.mean(axis=0) * fit_intercept
    size = np.maximum(np.abs(X).max(axis=0), 1.0)
    Z, (n, d) = np.c_[X / size, np.full(len(X), fit_intercept)], X.shape
    # Each loss is the largest of some lines a × f + c.
    t, one = targets, np.ones(n)
    lines = {
        "hinge": [(-t, one), (0 * t, 0 * t)],
        "pinball": [(-t, one), (0.4 * t, -0.4 * one)],
        "squared hinge": [(-t, one)],
        "insensitive": [(-one, t - 0.3), (one, -t - 0.3), (0 * t, 0 * t)],
        "least squares": [(-one, t)],
        "quantile": [(-0.8 * one, 0.8 * t), (0.2 * one, -0.2 * t)],
    }[name]
    kept, squared = weights > 0, LOSSES[name][0](1.0).softness > 0
    costs, m = C * weights[kept], kept.sum()
    P = sp.diags(np.r_[size**-2.0, 1.0 - fit_intercept, 2 * costs * squared])
    A = sp.bmat([[sp.csc_matrix((a[:, None] * Z)[kept]), -sp.eye(m)] for a, _ in lines])
    limits, q = (
        -np.concatenate([c[kept] for _, c in lines]),
        np.r_[np.zeros(d + 1), costs * (not squared)],
    )
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    cone = clarabel.ZeroConeT if name == "least squares" else clarabel.NonnegativeConeT
    cones = [cone(len(limits))]
    found = np.array(
        clarabel.DefaultSolver(P.tocsc(), q, A.tocsc(), limits, cones, settings).solve().x
    )
    values, w = Z @ found[: d + 1], found[:d] / size
    return values, primal(name, C, targets, weights, values, w @ w)


def features_of(K):
    """Return rows whose products are this kernel matrix."""
    eigenvalues, vectors = np.linalg.eigh(K)
    kept = eigenvalues > 1e-13 * eigenvalues[-1]
    return vectors[:, kept] * np.sqrt(eigenvalues[kept])
