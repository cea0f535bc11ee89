"""Write predictions as CSV: the ID columns, then the answers."""

import codecs
from collections.abc import Sequence
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from marginfold.io.header import column_names
from marginfold.io.safe_text import safe, without_formulas
from marginfold.runtime.arrays import Array
from marginfold.tuning.held_out import winners


def class_columns(
    classes: Array, scores: Array, probabilities: Array | None = None
) -> dict[str, Any]:
    """Return the answers. With two classes there is one score, which is that of the second."""
    scored = classes[1:] if scores.ndim == 1 else classes
    labels = pa.array([str(label) for label in classes]).take(winners(scores))
    names = (f"score_{label}" for label in scored)
    columns = {"prediction": labels}
    columns |= zip(names, scores.reshape(len(scores), -1).T, strict=True)
    if probabilities is not None:
        columns |= zip((f"probability_{label}" for label in classes), probabilities.T, strict=True)
    return columns


def without_answers(columns: dict[str, Any], withheld: Array) -> dict[str, Any]:
    """Empty the prediction of some rows, and its interval if it has one."""
    answers = columns.keys() & {"prediction", "low", "high"} if withheld.any() else ()
    return columns | {name: pc.if_else(withheld, None, columns[name]) for name in answers}


def reason_columns(explained: pd.DataFrame, count: int, answered: Array) -> dict[str, Any]:
    """Spread what `explain` gave over a reason and an effect for each of `count` places."""
    explained = explained[answered[explained["row"]]]
    rows, places = explained["row"].to_numpy(), explained.groupby("row").cumcount().to_numpy()
    texts = np.full((count, len(answered)), None, object)
    effects = np.full(texts.shape, np.nan)
    texts[places, rows] = list(map(_reason, explained["column"], explained["value"]))
    effects[places, rows] = explained["effect"]
    columns = {}
    for place in range(count):
        columns[f"reason_{place + 1}"] = pa.array(texts[place], pa.string())
        columns[f"effect_{place + 1}"] = pa.array(effects[place], from_pandas=True)
    return columns


def _reason(name: str, value: Any) -> str:
    if value is None:
        return name
    if pd.isna(value):
        return f"{name} is missing"
    return f"{name} = {value:.12g}" if isinstance(value, float) else f"{name} = {value}"


def prediction_table(ids: dict[str, Any], results: dict[str, Any]) -> pa.Table:
    """Arrange one block. An ID that is named like a result gets another name."""
    id_names = column_names([*results, *ids], len(results) + len(ids))[len(results) :]
    texts = [v if isinstance(v, pa.ChunkedArray) else list(map(str, v)) for v in ids.values()]
    return pa.table([*texts, *results.values()], [*id_names, *results])


class PredictionWriter:
    """Append blocks of predictions to a binary file.

    Excel reads UTF-8 only after a byte-order mark, so `for_spreadsheets` puts one before a first
    block that is not all ASCII.
    """

    def __init__(self, file: BinaryIO, for_spreadsheets: bool, for_terminal: bool) -> None:
        self._file = file
        self._for_spreadsheets = for_spreadsheets
        self._for_terminal = for_terminal
        self.n_rows = 0

    def write(self, block: pa.Table) -> None:
        """Write the rows, after the header if they are the first."""
        text = self._csv(block.columns)
        if self.n_rows == 0:
            text = self._csv([pa.array([name]) for name in block.column_names]) + text
            if self._for_spreadsheets and not text.isascii():
                text = codecs.BOM_UTF8 + text
        if self._for_terminal:
            text = "\n".join(map(safe, text.decode().split("\n"))).encode()
        self._file.write(text)
        self.n_rows += block.num_rows

    @staticmethod
    def _csv(columns: Sequence[Any]) -> bytes:
        columns = [c if c.type == pa.float64() else without_formulas(c) for c in columns]
        # Some spreadsheets split at semicolons and tabs, which would start a new cell there.
        quoted = any(
            pc.any(pc.match_substring_regex(c, '[,;\t"\r\n]')).as_py()
            for c in columns
            if c.type != pa.float64()
        )
        options = arrow_csv.WriteOptions(
            include_header=False, quoting_style="needed" if quoted else "none"
        )
        sink = pa.BufferOutputStream()
        arrow_csv.write_csv(pa.table(columns, [""] * len(columns)), sink, options)
        return bytes(sink.getvalue().to_pybytes())
