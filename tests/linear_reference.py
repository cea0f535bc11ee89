"""An independent judge of linear SVM optima, and small problems to try it on."""

import clarabel
import numpy as np
import scipy.sparse as sp


def objective(X, signs, w, b, C, tau=0.0, weights=1.0):
    u = 1.0 - signs * (X @ w + b)
    if np.inf == C:
        return 0.5 * w @ w if np.max(u * weights) < 1e-7 else np.inf
    return 0.5 * w @ w + C * np.sum(weights * np.maximum(u, -tau * u))


def optimum(X, signs, C, tau=0.0, weights=None, fit_intercept=True):
    """Solve the primal with Clarabel. Return w and b, or None if it is infeasible."""
    X = X.toarray() if sp.issparse(X) else np.asarray(X, float)
    weights = np.ones(len(X)) if weights is None else weights
    X, signs, weights = X[weights > 0], signs[weights > 0], weights[weights > 0]
    n, d = X.shape
    centre = X.mean(axis=0) * fit_intercept
    size = np.maximum(np.abs(X - centre).max(axis=0), 1.0)
    Z = sp.csc_matrix(signs[:, None] * np.c_[(X - centre) / size, np.full(n, fit_intercept)])
    curvature = np.r_[size**-2.0, 1.0 - fit_intercept]
    if np.inf == C:
        P, q, A, limits = sp.diags(curvature), np.zeros(d + 1), -Z, -np.ones(n)
    else:
        P, q = sp.diags(np.r_[curvature, np.zeros(n)]), np.r_[np.zeros(d + 1), C * weights]
        A = sp.bmat([[-Z, -sp.eye(n)], [tau * Z, -sp.eye(n)]])
        limits = np.r_[-np.ones(n), np.full(n, tau)]
    settings = clarabel.DefaultSettings()
    settings.verbose = False
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-12
    cones = [clarabel.NonnegativeConeT(len(limits))]
    result = clarabel.DefaultSolver(P.tocsc(), q, A.tocsc(), limits, cones, settings).solve()
    if "Infeasible" in str(result.status):
        return None
    w = np.array(result.x[:d]) / size
    return w, result.x[d] * fit_intercept - w @ centre


def clouds(n, d, seed=0, shift=1.0, share=0.5):
    """Two simulated normal clouds, and their signs."""
    rng = np.random.default_rng(seed)
    signs = np.where(rng.permutation(n) < max(1, round(share * n)), 1.0, -1.0)
    return rng.normal(size=(n, d)) + signs[:, None] * shift / np.sqrt(d), signs


def awkward(kind, seed=0):
    """A simulated problem of the named kind."""
    rng = np.random.default_rng(seed)
    shapes = {"wide": (60, 150), "sparse": (300, 40), "sparse wide": (120, 1500)}
    X, signs = clouds(*shapes.get(kind, (300, 6)), seed, share=0.05 if kind == "rare" else 0.5)
    if kind == "duplicated":
        X = np.round(X[:, :3])
    elif kind == "constant column":
        X = np.c_[X, np.full(len(X), 7.0), np.zeros(len(X)), X[:, 0]]
    elif kind == "badly scaled":
        X = X * np.logspace(-2, 5, 6) + [0, 1e3, 0, 0, 1e6, 0]
    elif kind.startswith("sparse"):
        X = sp.csr_array(np.abs(X) * (rng.random(X.shape) < (0.15 if kind == "sparse" else 0.02)))
    return X, signs


KINDS = [
    "tall",
    "wide",
    "duplicated",
    "constant column",
    "badly scaled",
    "rare",
    "sparse",
    "sparse wide",
]
