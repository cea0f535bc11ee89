"""A recording as a stream of data frames, from whatever users pass."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from marginfold.events.axis import HEAD_ROWS
from marginfold.runtime.errors import InputError
from marginfold.runtime.lazy import refuse_lazy
from marginfold.runtime.progress import advance
from marginfold.tables.frames import column_names

_ROWS_IN_CHUNK = 1 << 17


class Recording(NamedTuple):
    """`chunks` gives the rows in order, as frames with the same columns, each time it is called.

    Unless the columns are `named`, they are matched by position. Whoever makes the chunks tells
    `runtime.progress` what share of the recording each one is.
    """

    name: Any
    chunks: Callable[[], Iterable[pd.DataFrame]]
    named: bool = True

    def frames(self) -> Iterator[pd.DataFrame]:
        """Yield the chunks, joined until the first has enough rows to show the sample rate."""
        chunks, head = (chunk for chunk in self.chunks() if len(chunk)), []
        for chunk in chunks:
            head.append(chunk)
            if sum(map(len, head)) >= HEAD_ROWS:
                break
        if not head:
            raise InputError(f"Recording {self.name!r} has no samples.")
        yield head[0] if len(head) == 1 else pd.concat(head, ignore_index=True)
        yield from chunks


def as_recordings(given: Any) -> list[Recording]:
    """Take one recording, a list or dict of them, or a frame with a column that names them."""
    if isinstance(given, Recording):
        return [given]
    if isinstance(given, pd.DataFrame) and "recording" in given:
        groups = given.groupby("recording", sort=False, observed=True, dropna=False)
        given = {name: rows.drop(columns="recording") for name, rows in groups}
    is_list = isinstance(given, list | tuple) and not (len(given) and np.isscalar(given[0]))
    if isinstance(given, Mapping):
        named = list(given.items())
    else:
        named = list(enumerate(given if is_list or getattr(given, "ndim", 0) == 3 else [given]))
    if not named:
        raise InputError("There are no recordings.")
    return [one if isinstance(one, Recording) else _in_memory(name, one) for name, one in named]


def _in_memory(name: Any, given: Any) -> Recording:
    refuse_lazy("EventDetector", given)
    given = given.to_pandas() if hasattr(given, "to_pandas") else given
    if isinstance(given, pd.Series):
        given = given.to_frame()
    if not isinstance(given, pd.DataFrame):
        values = np.asarray(given)
        if values.ndim not in (1, 2) or values.dtype.kind not in "fiub":
            raise InputError(
                f"Recording {name!r} must be a data frame, or an array of real numbers with one or "
                f"two axes, not a {type(given).__name__} of shape {values.shape}."
            )
        lies_flat = values.ndim == 2 and len(values) < values.shape[1]
        given = pd.DataFrame(values.T if lies_flat else values, copy=False)
    named = not isinstance(given.columns, pd.RangeIndex)
    frame = given.set_axis(column_names(given), axis=1)

    def chunks() -> Iterator[pd.DataFrame]:
        for at in range(0, len(frame), _ROWS_IN_CHUNK):
            yield _with_index(frame.iloc[at : at + _ROWS_IN_CHUNK])
            advance(_ROWS_IN_CHUNK / len(frame))

    return Recording(name, chunks, named)


def _with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Make a column of an index of times or positions. Mere row numbers count for nothing."""
    index = frame.index
    if index.nlevels > 1 or (index.name is None and index.dtype.kind not in "fmM"):
        return frame
    name = "time" if index.name is None else str(index.name)
    return frame if name in frame else frame.reset_index(names=name)
