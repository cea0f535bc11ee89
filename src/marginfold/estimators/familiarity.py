"""Learn what the training rows look like, so as to know a row that is unlike them."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from marginfold.models.channels import PATTERN, SWING, Channels, gauges
from marginfold.models.familiarity import CLIP, Familiarity, Prototypes, weighted
from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.working_set import draw_sample
from marginfold.tables.strays import find_ranges
from marginfold.tuning.structure import Structure

# These bound the time that a prediction takes, and what a model file holds.
_MOST_PROTOTYPES, _LEAST_PROTOTYPES = 256, 96
_DENSE_VALUES, _SPARSE_VALUES = 1 << 15, 1 << 14
# Enough held-out rows for rates of false alarms down to about 0.1%, if they are not too wide.
_MOST_HELD_OUT, _LEAST_HELD_OUT, _VALUES_HELD_OUT = 4000, 500, 1 << 21
# Added to deviations of about 1, so that a column that never varies within a class has a limit.
_LEAST_DEVIATION = 0.05
# A prototype's reach follows the distances to this many of its neighbours.
_NEIGHBOURS = 3
# A row is far at this many times the distance that holds all but 0.1% of held-out rows.
_FAR = 1.6
# With so few rows that is doubled, since their largest distance says little of those to come.
_FEW = 30


def fit_familiarity(X: Matrix, structure: Structure, codes: Array | None = None) -> Familiarity:
    """Fit to prepared rows, with the codes of their classes if they have any."""
    n_rows, is_sparse = X.shape[0], sparse.issparse(X)
    per_row, one_class = X.size // n_rows + 1, np.zeros(n_rows, int)
    held = _sample(one_class, np.clip(_VALUES_HELD_OUT // per_row, _LEAST_HELD_OUT, _MOST_HELD_OUT))
    codes = one_class if codes is None else codes
    count = (_SPARSE_VALUES if is_sparse else _DENSE_VALUES) // per_row
    chosen = _sample(codes, np.clip(count, _LEAST_PROTOTYPES, _MOST_PROTOTYPES))

    sample = X[held]
    weights = np.ones(X.shape[1]) if is_sparse else _weights(sample, codes[held])
    by_column = weighted(X[chosen], weights).T
    by_column = sparse.csr_array(by_column) if is_sparse else np.ascontiguousarray(by_column)
    prototypes = Prototypes(by_column, weights, np.ones(len(chosen)))
    among = _unrelated(prototypes.distances(X[chosen]), structure, chosen, chosen)
    prototypes = replace(prototypes, reach=_reach(among))

    nearest = _unrelated(prototypes.distances(sample), structure, held, chosen).min(axis=1)
    levels, counts = np.unique(np.append(nearest[np.isfinite(nearest)], 0.0), return_counts=True)
    shares = counts[::-1].cumsum()[::-1] / counts.sum()
    far = levels[shares >= 1e-3][-1] * _FAR * (1.0 + _FEW / counts.sum())
    centre = np.zeros(X.shape[1]) if is_sparse else sample.mean(axis=0, dtype=np.float64)
    return Familiarity(prototypes, levels.astype(np.float64), shares, float(far) or np.inf, centre)


def _sample(codes: Array, size: int) -> Array:
    if len(codes) <= size:
        return np.arange(len(codes))
    return np.sort(draw_sample(codes, np.ones(len(codes)), size, range(codes.max() + 1))[0])


def _weights(X: Array, codes: Array) -> Array:
    """Weigh each column by its variance over that within classes: a new class differs there."""
    X, (_, codes, counts) = np.clip(X, -CLIP, CLIP), np.unique(codes, False, True, True)
    members = sparse.csr_array((1.0 / counts[codes], (codes, np.arange(len(X)))))
    within = (X - (members @ X)[codes]).std(axis=0)
    weights = np.square((X.std(axis=0) + _LEAST_DEVIATION) / (within + _LEAST_DEVIATION))
    return weights.astype(np.float64) / weights.sum()


def _unrelated(distances: Array, structure: Structure, rows: Array, chosen: Array) -> Array:
    """Put at infinity the prototypes that a fold would hold out with a row."""
    groups = np.arange(structure.n_rows) if structure.groups is None else structure.groups
    related = groups[rows, None] == groups[chosen]
    if (places := structure.places) is not None:
        related |= np.abs(places[rows, None] - places[chosen]) <= structure.reach
    return np.where(related, np.inf, distances)


def _reach(among: Array) -> Array:
    """Let a spread-out class reach further, but only a little: a few distances are noisy."""
    nearest = np.sort(among, axis=1)[:, :_NEIGHBOURS].astype(np.float64)
    radii = np.where(np.isfinite(nearest), nearest, 0.0).mean(axis=1)
    return np.sqrt(0.5 + 0.5 * radii / radii.mean()) if radii.any() else np.ones(len(radii))


def fit_channels(windows: Array) -> Channels:
    """Measure the channels. A wild window sets no limit, unless such windows recur."""
    found = gauges(windows)
    low, high = found.min(axis=0), found.max(axis=0)
    ranges = find_ranges(found[:, :, :2].reshape(len(found), -1))
    for j, (first, last) in zip(ranges.clustered, ranges.clusters, strict=True):
        ranges.low[j], ranges.high[j] = min(ranges.low[j], first), max(ranges.high[j], last)
    low[:, :2], high[:, :2] = ranges.low.reshape(-1, 2), ranges.high.reshape(-1, 2)
    patterns, swings = found[:, :, PATTERN:].sum(axis=(1, 2)), found[:, :, SWING].max(axis=1)
    return Channels(low, high, float(patterns.min()), float(swings.min()))
