"""What a data file becomes: a table, sparse rows or sensor windows, with labels and groups."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.tables.layout import Layout

CLASSIFY, REGRESS, NOVELTY = "classify", "regress", "novelty"


@dataclass(frozen=True)
class Dataset:
    """Rows to learn from, or to predict.

    Attributes
    ----------
    X : DataFrame, CSR matrix, or array of shape (n_windows, n_channels, n_samples)
        A frame holds only feature columns, typed as numbers, dates or categories.
    y : array or None
        The class or the number of each row. Rows to predict may have no labels, or lack some.
    groups : array or None
        Rows with equal values are related, and stay in one fold.
    group_name, group_reason : str or None
        The column of the groups and, unless the user named it, why it was taken for an ID.
    order : array or None
        Each row's time or position, as floats, from the column `order_name`. The rows themselves
        stay in the file's order.
    in_sequence : bool
        Whether the rows were cut one after another from recordings, so that folds must be blocks.
    name : str
        The name of the file or folder.
    row_names : array or None
        How a person finds each row in the source. None means 1, 2, 3, ...
    ids : dict of str to array
        Columns that identify the rows, to be copied beside their predictions.
    channels : list of str or None
        The names of the windows' channels.
    texts : list of str
        The columns of a frame whose categories are free text.
    layout : Layout or None
        What a model must remember to read later files in the same way.
    notes : list of str
        Sentences for the user on what was left out or assumed.
    task : {"classify", "regress", "novelty"}
        What is to be learnt.
    normal : label or None
        For novelty, the label of the normal rows. None if there are no labels.
    """

    X: Any
    y: Any
    groups: Array | None = None
    group_name: str | None = None
    group_reason: str | None = None
    order: Array | None = None
    order_name: str | None = None
    in_sequence: bool = False
    name: str = ""
    row_names: Array | None = None
    ids: dict[str, Array] = field(default_factory=dict)
    channels: list[str] | None = None
    texts: list[str] = field(default_factory=list)
    layout: Layout | None = None
    notes: list[str] = field(default_factory=list)
    task: str = CLASSIFY
    normal: Any = None

    @property
    def are_normal(self) -> Array:
        """Mark the rows that a novelty detector learns from."""
        return np.ones(len(self.y), bool) if self.normal is None else self.y == self.normal

    @property
    def has_windows(self) -> bool:
        """Whether the rows are sensor windows."""
        return bool(self.X.ndim == 3)


def take_rows(X: Any, rows: Array) -> Any:
    """Select rows by position from a frame, a matrix or windows."""
    return X.iloc[rows] if hasattr(X, "iloc") else X[rows]
