"""Spare the slowest methods some work on text, where they would take minutes, and say so."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import clone

from marginfold.ho_kashyap.basis import MAX_RANK, used_columns
from marginfold.runtime.arrays import Matrix
from marginfold.svm.grid import default_Cs

# Sparse rows count as text past this rank. Ho–Kashyap's time grows with its cube.
_LEAST_RANK, _COMMON_COLUMNS = 1000, 500
# In the grid's last decade the pinball loss nearly interpolates text, which is slow and overfits.
_SHARE_OF_LARGEST_C = 0.11


class Attempt(NamedTuple):
    """An unfitted classifier, its rows, and a sentence on anything that was left out."""

    classifier: Any
    X: Matrix
    note: str = ""


def common_columns(whole: Attempt) -> Attempt:
    """Empty all but the commonest columns, unless the rule refuses so many anyway."""
    if not _LEAST_RANK < _sparse_rank(whole.X) <= MAX_RANK:
        return whole
    counts, X = np.bincount(whole.X.indices), whole.X.copy()
    X.data *= np.isin(X.indices, np.argsort(-counts, kind="stable")[:_COMMON_COLUMNS])
    X.eliminate_zeros()
    note = f"To save time, Ho-Kashyap saw only the {_COMMON_COLUMNS} commonest features."
    return Attempt(whole.classifier, X, note)


def smaller_Cs(whole: Attempt) -> Attempt:
    """End a search's grid a decade early."""
    if _sparse_rank(whole.X) <= _LEAST_RANK:
        return whole
    Cs = default_Cs(whole.X, np.ones(whole.X.shape[0]), True, whole.classifier.Cs)
    Cs = Cs[Cs <= _SHARE_OF_LARGEST_C * Cs[-1]]
    note = f"The pinball loss was tried only up to C = {Cs[-1]:g}."
    return Attempt(clone(whole.classifier).set_params(Cs=Cs), whole.X, note)


def _sparse_rank(X: Matrix) -> int:
    return min(X.shape[0], len(used_columns(X))) if sparse.issparse(X) else 0
