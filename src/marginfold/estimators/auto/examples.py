"""Training rows in a form that does not depend on how they were listed.

Then a row of weight k gives the same model as k copies of it, and a sorted table the same as a
shuffled one.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.dataset import take_rows
from marginfold.tuning.structure import Structure, find_structure, number_groups
from marginfold.tuning.targets import Targets


class Examples(NamedTuple):
    """Rows of positive weight. `truth` is y as numbers: itself, or the codes of its classes."""

    X: Any
    y: Array
    truth: Array
    weights: Array | None
    structure: Structure

    @property
    def _are_unrelated(self) -> bool:
        """Whether the structure's only groups are copies of a row, and order means nothing."""
        return self.structure.places is None and not self.structure.n_groups

    def take(self, rows: Array) -> "Examples":
        """Return some of the rows, given by position."""
        weights = None if self.weights is None else self.weights[rows]
        X, structure = take_rows(self.X, rows), self.structure.take(rows)
        return Examples(X, self.y[rows], self.truth[rows], weights, structure)

    def without_copies(self) -> "Examples":
        """Give the first of the copies that agree in y the weight of them all."""
        if not self._are_unrelated or self.structure.groups is None:
            return self
        pairs = self.structure.groups * len(self.y) + pd.factorize(self.truth)[0]
        _, first, kinds = np.unique(pairs, return_index=True, return_inverse=True)
        if len(first) == len(self.y):
            return self
        return self.take(first)._replace(weights=np.bincount(kinds, self.weights).astype(float))

    def in_canonical_order(self) -> "Examples":
        """Sort unrelated rows of a matrix by their place along one fixed direction."""
        if not self._are_unrelated:
            return self
        direction = np.random.default_rng(0).standard_normal(self.X.shape[1])
        # BLAS may round equal rows differently.
        is_dense = isinstance(self.X, np.ndarray)
        places = np.einsum("ij,j->i", self.X, direction) if is_dense else self.X @ direction
        ordered = self.take(np.lexsort((self.truth, places)))
        if ordered.structure.groups is None:
            return ordered
        numbers, distinct = pd.factorize(ordered.structure.groups)
        groups = numbers if len(distinct) < len(numbers) else None
        return ordered._replace(structure=replace(ordered.structure, groups=groups))


def examples_of(X: Any, target: Targets, groups: Any) -> Examples:
    """Leave out the rows of weight zero, and find how the others are related."""
    y, weights, truth = target.labels, target.sample_weight, target.codes
    if weights is not None and not weights.all():
        rows = np.flatnonzero(weights)
        if isinstance(groups, Structure):
            groups = groups.take(rows)
        elif groups is not None:
            groups = number_groups(groups, len(y))[rows]
        X, y, truth, weights = take_rows(X, rows), y[rows], truth[rows], weights[rows]
    if len(y) < 2:
        raise InputError("There is 1 sample to learn from, so none can be held out.")
    structure = find_structure(X, truth, groups, numeric=target.is_numeric)
    return Examples(X, y, truth, weights, structure)
