"""Free text: tell it from names and codes, and turn it into tf-idf features."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from marginfold.models.checks import require, require_finite
from marginfold.runtime.arrays import Array, Matrix
from marginfold.tables import names

MAX_WORDS = 100_000
# Chinese, Japanese and Thai put no spaces between words, so each of their letters stands alone.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
# Python's \w leaves out the vowel signs of Indian scripts.
_LETTER = r"[^\W%s]|[\u0900-\u0dff]" % _UNSPACED  # noqa: UP031
_TOKEN = rf"[{_UNSPACED}]|(?:{_LETTER})+|[!?$£€%@]"
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|(?<!\S)[^\W\d]\S*")
# A column with no more values than this is a category, unless hardly any of them repeats.
_FEW_VALUES, _LEAST_VALUES = 50, 8
# Words in an average cell. Names and addresses reach four, but start with capitals.
_SENTENCE, _PHRASE = 5.0, 2.5
_CELLS_SAMPLED = 200


def find_texts(columns: Mapping[str, Any]) -> list[str]:
    """Return the names of the categorical columns that hold phrases or sentences."""
    return [
        name
        for name, values in columns.items()
        if isinstance(values, pd.Categorical) and _is_text(name, values)
    ]


def _is_text(name: str, values: pd.Categorical) -> bool:
    cells, n_filled = values.categories, np.count_nonzero(values.codes >= 0)
    are_varied = len(cells) > _FEW_VALUES or len(cells) >= max(_LEAST_VALUES, 0.5 * n_filled)
    if not are_varied or names.is_named_id(name):
        return False
    sample = cells[:: len(cells) // _CELLS_SAMPLED + 1].tolist()
    words = [word for cell in sample for word in _WORD.findall(str(cell))]
    length = len(words) / len(sample)
    if names.names_a_name(name):
        return length >= 2 * _SENTENCE
    if names.names_a_text(name):
        return length > 1.5
    return length >= _SENTENCE or (
        length >= _PHRASE and 2 * sum(map(str.islower, words)) >= len(words)
    )


@dataclass(frozen=True, eq=False)
class Vocabulary:
    """The words of one column, in alphabetical order, and their inverse document frequencies."""

    words: list[str]
    idf: Array

    def __post_init__(self) -> None:
        require_finite("the words' weights", self.idf, (len(self.words),))
        require(len(set(self.words)) == len(self.words), "different words")

    @classmethod
    def of(cls, cells: pd.Categorical) -> "Vocabulary":
        """Learn from the different texts that occur."""
        texts = cells.remove_unused_categories().categories.tolist()
        if not any(re.search(_TOKEN, text) for text in texts):
            return cls([], np.zeros(0))
        vectoriser = _vectoriser(max_features=MAX_WORDS).fit(texts)
        return cls(vectoriser.get_feature_names_out().tolist(), vectoriser.idf_)

    def features(self, cells: pd.Categorical) -> Matrix:
        """Return a CSR row for each cell: of length 1, or empty if it has no known word."""
        if not self.words:
            return sparse.csr_array((len(cells), 0))
        cells = cells.remove_unused_categories()
        distinct = self._fitted.transform(["", *cells.categories.tolist()])
        return sparse.csr_array(distinct)[cells.codes.astype(np.intp) + 1]

    @cached_property
    def _fitted(self) -> Any:
        vectoriser = _vectoriser(vocabulary=self.words)
        vectoriser.idf_ = self.idf
        return vectoriser


def _vectoriser(**options: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfVectorizer  # Slow to import.

    return TfidfVectorizer(token_pattern=_TOKEN, sublinear_tf=True, **options)
