"""Find rows that are copies of each other, so that none is tested on its own twin.

Rows of a few coarse columns also repeat by chance. New data will repeat them too, so those stay
independent: holding them all out together would understate the accuracy.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from marginfold.runtime.arrays import Array
from marginfold.tuning.plain_columns import plain_columns

# A repeat is a copy if independent columns would make it in under this share of such tables.
_CHANCE = 0.05


def find_copies(X: Any) -> Array:
    """Return for each row the position of the first row that it is a copy of, or its own."""
    X = X.reshape(len(X), -1) if X.ndim == 3 else X
    own = np.arange(X.shape[0])
    _, first, codes = np.unique(_fingerprints(X), return_index=True, return_inverse=True)
    repeats = np.flatnonzero(first[codes] != own)
    if len(repeats):
        copies = repeats[_log_chance(X, repeats) < np.log(_CHANCE / len(own))]
        own[copies] = first[codes[copies]]
    return own


def join_copies(groups: Array | None, originals: Array) -> Array | None:
    """Return group numbers that keep each group together, and each row with its original."""
    if np.array_equal(originals, np.arange(len(originals))):
        return None if groups is None else pd.factorize(groups)[0]
    if groups is None:
        return originals
    codes, names = pd.factorize(groups)
    links = sparse.coo_array((np.ones(len(codes)), (codes, codes[originals])), (len(names),) * 2)
    n_joined, joined = connected_components(links, directed=False)
    # A row that turns up in most groups, such as a dead sensor's, is not a leak between them.
    return joined[codes] if n_joined >= max(2, len(names) / 2) else codes


def _fingerprints(X: Any) -> Array:
    if sparse.issparse(X):
        cells = pd.util.hash_array(pd.util.hash_array(X.indices) ^ pd.util.hash_array(X.data))
        return np.diff(np.concatenate([np.zeros(1, np.uint64), np.cumsum(cells)])[X.indptr])
    fingerprints = np.zeros(len(X), np.uint64)
    for j, column in enumerate(_columns(X), 1):
        fingerprints = pd.util.hash_array(fingerprints ^ pd.util.hash_array(column))
        if j.bit_count() == 1 and len(pd.unique(fingerprints)) == len(X):
            break
    return fingerprints


def _log_chance(X: Any, rows: Array) -> Array:
    """Return the log probability that another row equals each, were the columns independent."""
    n = X.shape[0]
    if not sparse.issparse(X):
        codes = (pd.factorize(column, use_na_sentinel=False)[0] for column in _columns(X))
        return sum((np.log((np.bincount(c)[c[rows]] - 1) / n) for c in codes), np.zeros(len(rows)))
    columns, used = pd.factorize(X.indices)
    log_zero = np.log(np.maximum(n - np.bincount(columns), 1) / n)
    cells = pd.factorize(pd.factorize(X.data)[0] * len(used) + columns)[0]
    gains = np.log(np.maximum(np.bincount(cells)[cells] - 1, 1) / n) - log_zero[columns]
    by_cell = sparse.csr_array((gains, columns, X.indptr), (n, len(used)))
    return log_zero.sum() + by_cell[rows].sum(axis=1)


def _columns(X: Any) -> Any:
    if not isinstance(X, pd.DataFrame):
        return X.T
    return [c.codes if isinstance(c, pd.Categorical) else np.asarray(c) for c in plain_columns(X)]
