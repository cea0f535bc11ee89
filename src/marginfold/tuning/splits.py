"""Three ways to deal rows into folds: shuffled, in blocks with gaps, and from past to future."""

from typing import TypeAlias

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

# The positions of a fold's training rows, and those of its held-out rows.
Split: TypeAlias = tuple[Array, Array]

N_FOLDS = 5
# A gap on each side of a block takes at most this share of the rows, so that most remain to train.
_WIDEST_GAP = 0.08
# A class with more than this share of its rows in one place is cut into blocks of its own.
_IN_ONE_PLACE = 0.8


def stratified_splits(
    codes: Array, groups: Array | None = None, n_folds: int = N_FOLDS, seed: int = 0
) -> list[Split]:
    """Deal shuffled rows, or whole numbered groups, into at most `n_folds` folds, class by class.

    A class may have fewer rows than there are folds. A group counts under its rarest class.
    """
    units = np.arange(len(codes)) if groups is None else np.unique(groups, return_inverse=True)[1]
    sizes, counts = np.bincount(units), np.bincount(codes)
    if len(sizes) < 2:
        raise InputError("All rows are in one group, so none can be held out. Give two or more.")
    rarity = np.argsort(np.argsort(counts, kind="stable"))
    strata = np.full(len(sizes), len(counts))
    np.minimum.at(strata, units, rarity[codes])
    shuffled = np.random.default_rng(seed).permutation(len(sizes))
    order = shuffled[np.lexsort((-sizes[shuffled], strata[shuffled]))]
    n_folds = min(n_folds, len(sizes))
    fold_of_unit = np.empty(len(sizes), np.int32)
    fold_of_unit[order] = np.arange(len(sizes)) % n_folds
    fold_of_row = fold_of_unit[units]
    held_out = (fold_of_row == fold for fold in range(n_folds))
    return [((~mask).nonzero()[0], mask.nonzero()[0]) for mask in held_out]


def blocked_splits(codes: Array, places: Array, reach: int, n_folds: int = N_FOLDS) -> list[Split]:
    """Hold out contiguous blocks, and train on no row within `reach` places of the block.

    Rows of one place stay together. The cuts ignore the classes where they can, since a cut that
    follows them gives each block neighbours that are always like it, or never.
    """
    distinct, first, unit_of_row = np.unique(places, return_index=True, return_inverse=True)
    strata = _strata(codes[first], n_folds)
    held_out, barred = np.zeros((2, n_folds, len(distinct)), bool)
    for stratum in np.unique(strata):
        units = np.flatnonzero(strata == stratum)
        gap, own = min(reach, _WIDEST_GAP * len(units)), distinct[units]
        for fold, block in enumerate(np.array_split(units, n_folds)[: len(units)], stratum + 1):
            near = (own >= distinct[block[0]] - gap) & (own <= distinct[block[-1]] + gap)
            held_out[fold % n_folds, block] = barred[fold % n_folds, units[near]] = True
    return [
        (np.flatnonzero(~near[unit_of_row]), np.flatnonzero(block[unit_of_row]))
        for block, near in zip(held_out, barred, strict=True)
        if block.any() and not near.all()
    ]


def _strata(codes: Array, n_folds: int) -> Array:
    """Return the class of each row whose class lies mostly in one run or one block, or else -1."""
    counts = np.bincount(codes)
    most = np.zeros(len(counts))
    runs = np.cumsum(np.diff(codes, prepend=codes[0]) != 0)
    for parts in (runs, np.arange(len(codes)) * n_folds // len(codes)):
        cells, sizes = np.unique(parts * len(counts) + codes, return_counts=True)
        np.maximum.at(most, cells % len(counts), sizes)
    return np.where((most > _IN_ONE_PLACE * counts)[codes], codes, -1)


def forward_splits(
    places: Array, reach: int, groups: Array | None = None, n_folds: int = N_FOLDS
) -> list[Split]:
    """Test on the later half, the latest part first, and train on what came before each part.

    Training ends `reach` places earlier, and has no row of a held-out group.
    """
    units = np.arange(len(places)) if groups is None else groups
    gap = min(reach, _WIDEST_GAP * np.ptp(places))
    future = np.argsort(places, kind="stable")
    future = future[places[future] >= max(np.median(places), places.min() + 1)]
    in_turn = units[future[np.sort(np.unique(units[future], return_index=True)[1])]]
    splits = []
    for part in np.array_split(in_turn, n_folds)[: len(in_turn)][::-1]:
        related = np.isin(units, part)
        test = np.sort(future[related[future]])
        splits.append((np.flatnonzero(~related & (places < places[test].min() - gap)), test))
    return [(train, test) for train, test in splits if len(train)]
