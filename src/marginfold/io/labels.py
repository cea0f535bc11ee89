"""Read a column as classes, and refuse one that cannot be learnt."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.tables.numbers import are_numbers
from marginfold.tables.text import (
    SPREADSHEET_ERRORS,
    Column,
    listing,
    loose_key,
    merge_spellings,
    tidy,
)

MAX_CLASSES = 1_000
# Fewer than for other columns, since "None", "null" and "-" are common names of classes.
_NO_LABEL = {"", "?", "NA", "N/A", "n/a", "<NA>", "NaN", "nan", "NULL", *SPREADSHEET_ERRORS}


def as_labels(column: Column) -> pd.Categorical:
    """Merge the spellings of each label. Labels are integers if all are written as such."""
    codes, texts = column.distinct()
    texts = [tidy(text) for text in texts]
    missing = _NO_LABEL | set(column.spelling.missing)
    if all(re.fullmatch("[A-Z]{2,4}", text) for text in set(texts) - missing) and any(
        len(text) == 2 and text not in ("NO", "OK") for text in set(texts) - missing
    ):
        missing -= {"NA"} - set(column.spelling.missing)  # Among codes such as EU, it is one.
    labels = merge_spellings(codes, [None if text in missing else text for text in texts])
    whole = [_as_integer(text) for text in labels.categories]
    if None in whole or len(set(whole)) < len(whole):
        return labels
    return labels.rename_categories(whole)


def label_array(labels: pd.Categorical) -> Array:
    """Return labels, none of them missing, as an array of integers or strings."""
    return np.array(labels.categories.tolist())[labels.codes]


def number_labels(y: Array) -> Array:
    """Return floats as integers, or else as text, which classifiers do not take for a quantity."""
    return y.astype(np.int64) if np.all((y == np.round(y)) & (np.abs(y) < 1e15)) else y.astype(str)


def check_classes(y: Array | pd.Categorical, source: str) -> None:
    """Refuse labels that are measurements, too many, or all the same."""
    counts = pd.Series(y).value_counts()
    n_classes, n_alone = len(counts), int((counts == 1).sum())
    if n_classes < 2:
        found = f"only the class {listing(counts.index)}" if n_classes else "no labels"
        raise InputError(f"{source} has {found}, and training needs at least two classes.")
    is_sparse = n_classes > MAX_CLASSES or n_alone > len(y) / 2
    if is_sparse and are_numbers(pa.array(map(str, counts.index[:2000]))).all():
        raise InputError(
            f"{source} looks continuous ({n_classes:,} different numbers), but a classifier needs "
            "classes; choose another column with --target, put the values in bands, or use "
            "train --task regress on one file."
        )
    if n_classes > MAX_CLASSES:
        raise InputError(f"{source} has {n_classes:,} classes, past the limit of {MAX_CLASSES:,}.")
    if n_alone > len(y) / 2:
        raise InputError(
            f"{source} has {n_classes:,} different values in {len(y):,} rows, too few of each to "
            "learn a class; choose another column with --target."
        )


def _as_integer(text: str) -> int | None:
    """Codes such as 007 stay text, so that they are written back as they were."""
    text = text.replace("−", "-")
    if re.fullmatch(r"[-+]?\d\.\d+[eE]\+?\d\d?", text) and float(text).is_integer():
        text = str(int(float(text)))
    key = loose_key(text)
    return int(key) if re.fullmatch(r"-?\d{1,15}", key) and not re.match(r"0\d", text) else None
