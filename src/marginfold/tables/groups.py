"""Rows that share an ID belong together, and must stay in one fold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from marginfold.runtime.arrays import Array
from marginfold.tables.ids import COUNTER, INDEX, TIMES

# Folds within folds need this many groups of a class.
_LEAST_GROUPS = 3
# A count that starts again, or a time, can be the same in rows that have nothing in common.
UNRELATED = (COUNTER, INDEX, TIMES)


class Grouping(NamedTuple):
    """A number for each row's group, the column that gave it, and why that is an ID."""

    groups: Array | None = None
    name: str | None = None
    reason: str | None = None


def group_by_ids(
    columns: Mapping[str, Any] | pd.DataFrame, ids: Mapping[str, str], y: Any
) -> Grouping:
    """Group the rows by the IDs that repeat, from `find_ids`, where that leaves enough groups.

    Several are joined, as samples are by their patient, unless that makes one group of most rows.
    """
    codes = {name: number_values(columns[name]) for name in ids if ids[name] not in UNRELATED}
    found = Grouping()
    for name in sorted(codes, key=lambda name: -codes[name].max()):
        groups = codes[name] if found.groups is None else _joined(found.groups, codes[name])
        sizes = np.bincount(groups)
        if sizes.max() == 1 or (found.groups is not None and sizes.max() > len(groups) / 2):
            continue
        if _are_enough(groups, y):
            found = Grouping(groups, name, ids[name])
    return found


def number_values(values: Any) -> Array:
    """Number the values from 0. A row with none is a group of its own."""
    codes, known = pd.factorize(values)
    return np.where(codes < 0, len(known) + np.cumsum(codes < 0) - 1, codes)


def _joined(first: Array, second: Array) -> Array:
    from scipy.sparse.csgraph import connected_components  # Slow to import, and seldom needed.

    n_rows = len(first)
    links = sparse.coo_array((np.ones(n_rows), (first, n_rows + second)), (2 * n_rows, 2 * n_rows))
    return pd.factorize(connected_components(links, directed=False)[1][first])[0]


def _are_enough(groups: Array, y: Any) -> bool:
    """Whether the classes that can be learnt from so few groups are two, and hold most rows."""
    by_class = pd.Series(groups).groupby(np.asarray(y))
    learnt = by_class.size()[by_class.nunique() >= _LEAST_GROUPS]
    return len(learnt) >= min(2, by_class.ngroups) and learnt.sum() > len(groups) / 2
