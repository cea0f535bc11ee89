"""Spellings of values, and the preparation of tables and matrices against plain equivalents."""

from operator import add

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people_table import HEADER, as_frame, people
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from marginfold.rows.moments import Moments
from marginfold.tables.dates import as_dates
from marginfold.tables.encoder import ColumnEncoder, summarise
from marginfold.tables.numbers import as_numbers
from marginfold.tables.scaler import Scaler
from marginfold.tables.text import Column, Spelling, match_names

FRAME = as_frame(people())[HEADER[1:-1]]


def column(*cells, **spelling):
    return Column("x", pa.chunked_array([cells]), range(1, len(cells) + 1), Spelling(**spelling))


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=8),
    st.sampled_from([",.", ".,", " ,", "\xa0,", "'."]),
    st.sampled_from(["-{}", "−{}", "({})", "{}-"]),
    st.sampled_from(["{}", " {} ", "€{}"]),
)
def test_every_spelling_gives_the_number(cents, marks, negative, dress):
    def spell(value):
        digits = dress.format(f"{abs(value) / 100:,.2f}".translate(str.maketrans(",.", marks)))
        return negative.format(digits.strip()) if value < 0 else digits

    assert as_numbers(column(*map(spell, cents))).tolist() == [value / 100 for value in cents]


def test_cells_that_depend_on_their_neighbours():
    assert as_numbers(column("1,234", "0,5")).tolist() == [1.234, 0.5]
    assert as_numbers(column("1,234", "0.5", "45%")).tolist() == [1234, 0.5, 0.45]
    assert as_numbers(column("1.234", "539", decimal="comma")).tolist() == [1234, 539]
    with pytest.raises(ValueError, match="two ways"):
        as_numbers(column("1.234", "539", decimal="unclear"))


def test_dates():
    cells = "2024-03-01", "2024-03-01T01:00+01:00", "Mar 1, 2024", "45352", "01.03.2024"
    assert set(as_dates(column(*cells))) == {np.datetime64("2024-03-01", "us")}
    with pytest.raises(ValueError, match="'01/13/2024' in data row 3, which is not day-first"):
        as_dates(column("13/01/2024", "14/01/2024", "01/13/2024"))


def test_names_match_loosely_but_never_twice():
    assert match_names(["Größe", "a", "A", "B"], ["A", " GRÖSSE", "b"]).tolist() == [1, -1, 0, 2]


def test_encoder_equals_plain_pandas():
    encoder = ColumnEncoder().fit(FRAME)
    out = pd.DataFrame(encoder.transform(FRAME), columns=encoder.get_feature_names_out())
    size = FRAME["Größe"]
    np.testing.assert_allclose(out["Größe"], ((size - size.mean()) / size.std(ddof=0)).fillna(0))
    np.testing.assert_array_equal(out["Größe is missing"], size.isna())
    np.testing.assert_array_equal(out["city = Zürich"], FRAME["city"] == "Zürich")
    np.testing.assert_array_equal(out["visit (weekend)"] > 0, FRAME["visit"].dt.day_of_week >= 5)


def test_frame_of_text_in_another_order_with_new_values():
    encoder = ColumnEncoder().fit(FRAME)
    raw = pd.DataFrame(people(), columns=[name.upper() for name in HEADER]).iloc[:, ::-1]
    np.testing.assert_allclose(encoder.transform(raw), encoder.transform(FRAME))
    cities = [name.startswith("city") for name in encoder.get_feature_names_out()]
    assert not encoder.transform(FRAME.assign(city="Rome"))[:, cities].any()
    assert np.isfinite(encoder.transform(FRAME.assign(amount=None, visit=None, city=None))).all()
    with pytest.raises(ValueError, match="lacks the column 'city'"):
        encoder.transform(FRAME.drop(columns="city"))


@given(st.integers(0, len(FRAME)))
def test_summaries_of_blocks_add_up(cut):
    whole = ColumnEncoder().fit(FRAME)
    total = add(
        *(summarise(f, whole.kinds_, ranges=whole.ranges_) for f in (FRAME[:cut], FRAME[cut:]))
    )
    blockwise = ColumnEncoder().fit_summary(total)
    np.testing.assert_allclose(blockwise.transform(FRAME), whole.transform(FRAME), atol=1e-9)


def test_many_categories_give_sparse_rows():
    frame = pd.DataFrame({"x": np.arange(600.0), "shop": [f"s{i % 300}" for i in range(600)]})
    out = ColumnEncoder().fit_transform(frame)
    assert (out.format, out.shape, out.nnz) == ("csr", (600, 301), 1200)


def test_moments_far_from_zero_and_of_constants():
    X = np.random.default_rng(0).normal(size=(70_000, 3)) * [1, 1, 0] + [0, 1e9, 0.1]
    factor = Moments.of(X).for_scaling()[1]
    np.testing.assert_allclose(factor, [*(1 / X.std(axis=0)[:2]), 0], rtol=1e-6)


def test_scaler_equals_scikit_learn():
    rng = np.random.default_rng(0)
    dense = rng.normal(5, 3, (30, 4))
    for X in (dense, sparse.csr_array(dense)):
        np.testing.assert_allclose(
            Scaler().fit_transform(X), StandardScaler().fit_transform(X=dense)
        )
    counts = sparse.csr_array(rng.poisson(0.03, (500, 1200)).astype(float))
    tf_idf = TfidfTransformer().fit_transform(counts.log1p())
    for X, expected in [
        (counts, tf_idf),
        (tf_idf, tf_idf),
        (counts * -0.5, MaxAbsScaler().fit_transform(counts * -0.5)),
    ]:
        np.testing.assert_allclose(Scaler().fit_transform(X).toarray(), expected.toarray())


def test_huge_indices_cost_nothing():
    X = sparse.csr_array(([2.0, 4.0, 1.0], [5, 2**31 - 3, 9], [0, 1, 2, 2, 2, 3]), (5, 2**31 - 2))
    scaler = Scaler().fit(X[:4])
    assert scaler.transform(X).toarray().tolist() == [[1, 0], [0, 1], [0, 0], [0, 0], [0, 0]]
    assert scaler.get_feature_names_out()[0] == "feature 6"


@pytest.mark.parametrize("dtype", [object, "string", "category"])
@pytest.mark.parametrize("missing", [(), ("9", "blue")])
def test_a_row_alone_is_read_as_it_is_among_others(dtype, missing):
    colours = ["red", " RED ", "blue", None, "n/a", "", '"red"', "unseen"]
    frame = pd.DataFrame(
        {
            "colour": pd.Series(colours, dtype=dtype),
            "code": [7, 7, 9, 1, 1, 7, 2, 3],
            "code with gaps": [7.0, np.nan, 9, 1, 1.5, 7, 2, 3],
            "flag": [True, False] * 4,
            "size": [1.5, np.nan, 9, 2, np.inf, 3, 1, 2],
            "count": pd.array([1, 2, None, 9, 4, 1, 2, 3], "Int64"),
        }
    )
    kinds = dict(zip(frame, ["category"] * 4 + ["number"] * 2, strict=True))
    encoder = ColumnEncoder(kinds, Spelling(missing=missing)).fit(frame[:6])
    alone = [encoder.transform(frame.iloc[[i], ::-1])[0] for i in range(len(frame))]
    np.testing.assert_array_equal(alone, encoder.transform(frame))
