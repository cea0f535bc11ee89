"""Orthogonal forward regression, stopped by a random probe (Oukhellou et al., 1998).

Each step takes the column with the largest squared cosine to the target, once the constant and
the columns already taken are projected out of both. The columns are never deflated: their
lengths and their products with the target are updated from one matrix-vector product a step.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import betainc

from marginfold.rows.scatter import scatter
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.errors import InputError
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.tasks import check_stop

MAX_BASIS_VALUES = 1 << 28

# The share of a squared length that must be left for it to be more than rounding.
_NEGLIGIBLE = 1e-11
_CONSTANT = 1e-26
_MOSTLY_CANCELLED = 0.1
_TIE = 1e-9
_MAX_COLUMNS_TO_COMPRESS = 2000


class Design(NamedTuple):
    """Vectors with the same inner products as the centred, weighted columns and targets."""

    columns: Matrix  # (n_features, length), dense or CSR.
    squares: Array  # Their squared lengths once centred; 0 for a constant column.
    constant: Array  # The unit vector that centring removes; zeros once rows are compressed.
    targets: Array  # (n_targets, length)
    n_rows: float  # A row of weight k counts k times, and every row at least once on average.


class Ranking(NamedTuple):
    """Columns in the order taken, and the chance by then that a random column would have won."""

    features: Array
    risks: Array


def centred_design(X: Matrix, positive: Array, weights: Array) -> Design:
    """Prepare X, and the targets that the columns of `positive` mark, for ranking."""
    n_rows = max(float(weights.sum()), int(np.count_nonzero(weights)))
    shares = weights / weights.sum()
    if X.shape[1] <= min(_MAX_COLUMNS_TO_COMPRESS, X.shape[0] // 4):
        return _compressed(X, positive, shares, n_rows)
    roots = np.sqrt(shares)
    targets = (positive - shares @ positive).T * roots
    if isinstance(X, np.ndarray):
        # Cosines do not depend on a factor that all rows share.
        rows = X.astype(float, copy=False) if np.ptp(weights) == 0 else X * roots[:, None]
        raw, levels = np.einsum("ij,ij->j", rows, rows), roots @ rows
        squares = raw - levels**2
        if np.any(squares < _MOSTLY_CANCELLED * raw):  # Only then is a centred copy worth its time.
            rows = rows - np.outer(roots, levels)
            squares = np.einsum("ij,ij->j", rows, rows)
        return Design(
            rows.T, np.where(squares > _CONSTANT * raw, squares, 0), roots, targets, n_rows
        )
    columns = sparse.csr_array((sparse.diags_array(roots) @ X).T)
    raw = columns.power(2).sum(axis=1)
    squares = raw - (columns @ roots) ** 2
    return Design(
        columns, np.where(squares > _NEGLIGIBLE * raw, squares, 0), roots, targets, n_rows
    )


def _compressed(X: Matrix, positive: Array, shares: Array, n_rows: float) -> Design:
    """Replace many rows by a square root of their covariance, so no step reads them again."""
    n_features = X.shape[1]
    _, covariance, raw = scatter(X, shares, positive)
    squares = np.where(covariance.diagonal() > _NEGLIGIBLE * raw, covariance.diagonal(), 0)
    lengths = np.sqrt(np.where(squares > 0, squares, np.inf))
    variances, axes = np.linalg.eigh(covariance / lengths / lengths[:, None])
    vectors = axes * np.sqrt(np.maximum(variances, 0))
    unit = (squares[:n_features] > 0) * 1.0
    return Design(vectors[:n_features], unit, np.zeros(len(raw)), vectors[n_features:], n_rows)


def rank_features(design: Design, target: int, max_risk: float, max_features: int) -> Ranking:
    """Take columns while the risk is at most `max_risk`, and always one."""
    columns, residual = design.columns, design.targets[target].copy()
    squares, products = design.squares.copy(), columns @ residual
    floors, least_error = _NEGLIGIBLE * squares, _NEGLIGIBLE * (residual @ residual)
    n_candidates = int(np.count_nonzero(squares))
    wide = n_candidates > design.n_rows
    basis = design.constant[None]
    gains = np.empty(len(squares))
    _project_out(np.zeros(len(squares)), 0.0, products, squares, floors, gains)
    features: list[int] = []
    risks = [0.0]
    last_step = min(max_features, n_candidates, max(1, int(design.n_rows) - 2))
    for step in range(1, last_step + 1):
        check_stop()
        best = int((gains >= (1 - _TIE) * gains.max()).argmax())
        error = residual @ residual
        if squares[best] == np.inf or error <= least_error:
            break
        n_probes = n_candidates - step + 1 if wide else 1
        chance = probe_chance(gains[best] / error, design.n_rows, step, n_probes)
        risk = risks[-1] + chance * (1 - risks[-1])
        if risk > max_risk and features:
            break
        features.append(best)
        risks.append(risk)
        if step == last_step:
            break

        basis = _with_room(basis, step + 1)
        basis[step] = direction = _unit_remainder(columns, best, basis[:step])
        overlaps, share = columns @ direction, direction @ residual
        residual -= share * direction
        squares[best] = np.inf
        _project_out(overlaps, share, products, squares, floors, gains)
    if not features:  # No column explains anything.
        return Ranking(np.zeros(1, np.intp), np.ones(1))
    return Ranking(np.array(features), np.array(risks[1:]))


@fast_jit
def _project_out(
    overlaps: Array, share: float, products: Array, squares: Array, floors: Array, gains: Array
) -> None:
    """Remove a unit direction, and write how far each column would now lower the squared error.

    `overlaps` and `share` are the direction's products with the columns and with the target. A
    column with nothing left gets an infinite length, and so no gain.
    """
    for j in range(len(gains)):
        product, square = products[j] - share * overlaps[j], squares[j] - overlaps[j] ** 2
        square = square if square > floors[j] else np.inf
        products[j], squares[j], gains[j] = product, square, product * product / square


def probe_chance(squared_cosine: float, n_rows: float, step: int, n_probes: int = 1) -> float:
    """Return the chance that any of `n_probes` random columns beats a column at a step, from 1."""
    freedom = n_rows - step - 1
    chance = float(betainc(freedom / 2, 0.5, max(0.0, 1 - squared_cosine))) if freedom > 0 else 1.0
    return float(-np.expm1(n_probes * np.log1p(-chance))) if chance < 1 else 1.0


def _unit_remainder(columns: Matrix, index: int, basis: Array) -> Array:
    if isinstance(columns, np.ndarray):
        vector = columns[index].copy()
        overlaps = basis @ vector
    else:
        stored = slice(*columns.indptr[index : index + 2])
        rows, values = columns.indices[stored], columns.data[stored]
        vector, overlaps = np.bincount(rows, values, columns.shape[1]), basis[:, rows] @ values
    vector -= overlaps @ basis
    # Where most of the column has cancelled, rounding has left a part that must go as well.
    if vector @ vector < _MOSTLY_CANCELLED * (overlaps @ overlaps):
        vector -= basis @ vector @ basis
    return vector / np.sqrt(vector @ vector)


def _with_room(basis: Array, n_vectors: int) -> Array:
    if n_vectors <= len(basis):
        return basis
    limit = MAX_BASIS_VALUES // basis.shape[1]
    if n_vectors > limit:
        raise InputError(
            f"At most {limit - 1:,} features can be selected from data of this size. "
            "Lower risk, or set n_features_to_select."
        )
    larger = np.empty((min(limit, max(32, 2 * n_vectors)), basis.shape[1]))
    larger[: len(basis)] = basis
    return larger
