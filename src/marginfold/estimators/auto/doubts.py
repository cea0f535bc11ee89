"""Say how familiar new rows are, and why some should get no answer."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from marginfold.models.channels import FAULTS
from marginfold.models.composite import Steps
from marginfold.models.familiarity import CLIP
from marginfold.runtime.arrays import Array, Matrix
from marginfold.tables.frames import of_kind
from marginfold.tables.kinds import NUMBER


class Prepared(NamedTuple):
    """The rows that the final step takes, the cells that they came from, and any windows."""

    rows: Matrix
    watched: Matrix
    windows: Array | None = None


class Assessment(NamedTuple):
    """`doubts` says why a row has a `familiarity` of 0, and is empty for the others.

    Both are None for a model that an earlier release saved.
    """

    answers: Array
    familiarity: Array | None
    doubts: Array | None


def familiarity_of(steps: Steps, new: Prepared, n_jobs: int | None) -> tuple[Array, Array]:
    """Return each row's familiarity and doubt. The most telling doubt is the one that stays."""
    known = steps.familiarity
    assert known is not None
    rows = new.rows if steps.views is None else new.rows[:, : len(known.centre)]
    nearest = known.prototypes.nearest(rows, n_jobs)
    doubts = np.full(len(nearest), "", object)
    doubts[nearest > known.far] = "it is far from every training row"
    cells = _lost_cells(steps.preparation, new.watched)
    lost = (cells.strays + cells.gaps) / cells.n_cells
    doubts[lost > 0.5] = "most of its values are empty or stray"
    rescaled = (2 * cells.shifted > cells.n_numbers) & (cells.shifted > 1)
    doubts[rescaled] = "most of its numbers are far outside their range, as if in other units"
    if steps.channels is not None and new.windows is not None:
        _name_faults(steps.channels.faults(new.windows), steps.features.channel_names, doubts)
    # Preparation put the mean in the place of a lost cell, which would make the row look usual.
    farthest = 1.0 if sparse.issparse(new.rows) else CLIP
    return known.p_values(nearest + farthest * lost) * (doubts == ""), doubts


class _Cells(NamedTuple):
    """For each row: its stray numbers, all well outside their range, and gaps that are new."""

    strays: Array
    shifted: Array
    n_numbers: Array | int
    gaps: Array | int
    n_cells: Array | int


def _lost_cells(preparation: Any, watched: Matrix) -> _Cells:
    ranges = preparation.ranges_
    strays, learnt = ranges.are_strays(watched), ranges.in_clusters(watched)
    if sparse.issparse(watched):
        counts = np.diff(np.append(0, strays.cumsum())[watched.indptr]) - learnt.sum(axis=1)
        stored = np.maximum(np.diff(watched.indptr), 1)
        return _Cells(counts, counts, stored, 0, stored)
    # Time goes on, so a later date is no stray.
    kinds = getattr(preparation, "kinds_", None)
    width = watched.shape[1] if kinds is None else len(of_kind(kinds, NUMBER))
    n_learnt = learnt[:, ranges.clustered < width].sum(axis=1)
    n_strays, n_shifted = (
        marks[:, :width].sum(axis=1) - n_learnt for marks in (strays, ranges.are_shifted(watched))
    )
    gaps = (np.isnan(watched) & (ranges.gaps == 0)).sum(axis=1)
    return _Cells(
        n_strays, n_shifted, np.isfinite(ranges.ceiling[:width]).sum(), gaps, watched.shape[1]
    )


def _name_faults(faults: Array, names: Any, doubts: Array) -> None:
    """Write down each window's first fault."""
    for fault in np.flatnonzero(faults.any(axis=(0, 2)))[::-1]:
        marks = faults[:, fault]
        for channel in np.flatnonzero(marks.any(axis=0))[::-1]:
            name = channel if names is None else repr(names[channel])
            doubts[marks[:, channel]] = f"channel {name} {FAULTS[fault]}"
        if marks.shape[1] > 1:
            doubts[marks.all(axis=1)] = f"every channel {FAULTS[fault]}"
