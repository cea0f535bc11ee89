"""Folds for rows in blocks. A row's fold is a formula in its place, so no index is ever stored."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tuning.splits import N_FOLDS
from marginfold.tuning.targets import plain_labels

# Up to this many groups are listed and dealt out evenly. More even out by chance.
FEW_GROUPS = 1000
# With this many held-out rows of every class, further folds would not change the choice.
_ENOUGH_HELD_OUT = 100_000


class Places(NamedTuple):
    """For some rows: position among all rows, label, position among that label's, group's hash.

    Labels are numbered in the order in which they first appear.
    """

    rows: Array
    labels: Array
    ranks: Array
    groups: Array | None


class FoldScheme(NamedTuple):
    """How to split: in "runs" of rows, in "strata" (runs of each label), "dealt" or by "groups"."""

    kind: str
    n_folds: int
    seed: int = 0
    stops_early: bool = False


def scheme_for(cv: Any, grouped: bool) -> FoldScheme:
    """Translate `cv`, or say why it cannot be used on blocks."""
    if isinstance(cv, str) and cv == "auto":
        return FoldScheme("groups" if grouped else "dealt", N_FOLDS, stops_early=True)
    if isinstance(cv, Integral) and int(cv) >= 2:
        return FoldScheme("groups" if grouped else "strata", int(cv))
    if type(cv) in ((GroupKFold, StratifiedGroupKFold) if grouped else (KFold, StratifiedKFold)):
        if grouped or cv.shuffle:
            seed = int(cv.random_state) if isinstance(cv.random_state, Integral) else 0
            return FoldScheme("groups" if grouped else "dealt", cv.n_splits, seed)
        return FoldScheme("runs" if type(cv) is KFold else "strata", cv.n_splits)
    splitters = "GroupKFold or StratifiedGroupKFold" if grouped else "KFold or StratifiedKFold"
    shown = "a list of splits" if isinstance(cv, list | tuple) else repr(cv)
    raise InputError(
        f"On Dask data, cv must be 'auto', a count of at least 2, {splitters}, not {shown}. "
        "Leave-one-out and other splits need the rows in memory."
    )


class BlockFolds(NamedTuple):
    """A scheme, with the rows of each label and the sorted hashes of the groups if they are few."""

    scheme: FoldScheme
    counts: Array
    groups: Array | None = None

    @property
    def n_scored(self) -> int:
        """The number of folds to hold out, from the first."""
        n_folds = self.scheme.n_folds
        enough = -(-_ENOUGH_HELD_OUT * n_folds // int(self.counts.min()))
        return min(n_folds, enough) if self.scheme.stops_early and self.groups is None else n_folds

    def of(self, places: Places) -> Array:
        """Return the fold of each row. Runs and strata are those of scikit-learn's splitters."""
        kind, n_folds, seed, _ = self.scheme
        if kind == "runs":
            return _run_of(places.rows, 0, self.counts.sum(), n_folds)
        if kind == "strata":
            firsts = self.counts.cumsum() - self.counts
            folds = np.empty(len(places.labels), np.intp)
            for label, (first, count) in enumerate(zip(firsts, self.counts, strict=True)):
                own = places.labels == label
                folds[own] = _run_of(places.ranks[own], first, count, n_folds)
            return folds
        if kind == "dealt":
            # Each hand of a label's rows starts at a random fold, lest folds follow a period.
            hands = places.ranks // n_folds * len(self.counts) + places.labels
            return (places.ranks + _scrambled(hands, seed)) % n_folds
        assert places.groups is not None
        if self.groups is None:
            return _scrambled(places.groups, seed) % n_folds
        turns = _scrambled(self.groups, seed).argsort().argsort()
        return turns[self.groups.searchsorted(places.groups)] % n_folds


def _run_of(positions: Array, first: int, count: int, n_folds: int) -> Array:
    """Cut `count` rows into runs, whose lengths are as if dealt out starting at fold `first`."""
    lengths = count // n_folds + ((np.arange(n_folds) - first) % n_folds < count % n_folds)
    return lengths.cumsum().searchsorted(positions, side="right")


def _scrambled(numbers: Array, seed: int) -> Array:
    salt = np.random.default_rng(seed).integers(1 << 63, dtype=np.uint64)
    return (pd.util.hash_array(numbers.astype(np.uint64) ^ salt) >> np.uint64(2)).astype(np.int64)


def ranks_within(labels: Array) -> Array:
    """Return each row's position among the rows with its label."""
    counts, order = np.bincount(labels), labels.astype(np.int16).argsort(kind="stable")
    ranks = np.empty(len(labels), np.intp)
    ranks[order] = np.arange(len(labels)) - np.repeat(counts.cumsum() - counts, counts)
    return ranks


def hash_groups(groups: Any) -> Array:
    """Return a number for each row's group, the same in every block and process."""
    codes, names = pd.factorize(plain_labels(groups))
    if (codes < 0).any():
        raise InputError("groups has missing values. Give every row a group.")
    # One block may have as integers what another has as floats.
    names = np.asarray(names)
    names = names.astype(float if names.dtype.kind in "iufb" else object)
    return pd.util.hash_array(names, categorize=False)[codes]
