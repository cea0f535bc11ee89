"""What surrounds a table is left out, and `predict` answers each of its rows exactly once."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from people_table import as_text, save

from marginfold import load_model
from marginfold.io.options import ReadOptions
from marginfold.io.tables import read_table
from marginfold.io.training_data import read_training_data
from marginfold.tables.layout import LibsvmLayout, TableLayout, WindowsLayout

NAMES = ["colour", "size", "shape", "kind"]
RNG = np.random.default_rng(0)
ROWS = [
    [colour, RNG.choice(["big", "average", "total"]), RNG.choice(["d", "flat"]), kind]
    for colour, kind in RNG.choice([["red", "x"], ["sky blue", "y"]], 60)
]


@pytest.fixture
def answers(command):
    def run(training, new):
        Path("data.csv").write_text(training)
        Path("new.csv").write_text(new)
        command("train data.csv -o m --method ho-kashyap")
        return pd.read_csv(io.StringIO(command("predict m new.csv").out))

    return run


@pytest.mark.parametrize("header", [None, NAMES])
@pytest.mark.parametrize(
    "rows",
    [
        [row[:3] for row in ROWS[:3]],
        ROWS[:1],
        [["green", "huge", "round"], *(row[:3] for row in ROWS)],
        [["red", "", ""], ["", "", ""], ["-", "-", "-"], ["", "total", ""]],
        [["?", "?", "?"], *(row[:3] for row in ROWS[:12]), ["sky blue", "", ""]],
    ],
)
def test_one_answer_for_each_row(answers, header, rows):
    found = answers(as_text(ROWS, header), as_text(rows, header and header[: len(rows[0])]))
    frame = pd.DataFrame([row[:3] for row in rows], columns=header and header[:3])
    np.testing.assert_allclose(found["score_y"], load_model("m").decision_function(frame))


def test_title_and_last_separator_in_a_file_with_no_names(answers):
    clean = as_text(ROWS, None)
    for new in ("Fruit,,,\n,,,\n" + clean, clean.replace("\n", ",\n")):
        assert answers(clean, new)["prediction"].tolist() == [row[3] for row in ROWS]


def test_single_column_with_spaces_and_gaps(answers):
    training = as_text([[row[0], row[3]] for row in ROWS], None)
    assert answers(training, "sky blue\nsky blue\n\nred\n\n")["score_y"].size == 4


@pytest.mark.parametrize(
    "below",
    [
        ["-,-,-,-"],
        ["string,string,string,nominal"],
        ["d,d,d,d", ",,,class"],
        ["red sky,big average total,d flat,x y", "feature,feature,feature,class"],
        ["[-],[size],[-],[-]", "discrete,discrete,discrete,discrete", ",,meta,class"],
    ],
)
def test_units_types_and_roles_under_the_names(answers, below):
    header, _, body = as_text(ROWS, NAMES).partition("\n")
    described = "\n".join([header, *below, body])
    for new in (described, as_text(ROWS, NAMES)):
        assert answers(described, new)["prediction"].tolist() == [row[3] for row in ROWS]
    assert load_model("m").classes_.tolist() == ["x", "y"]


@pytest.mark.parametrize("start", [0, 1, 5])
@pytest.mark.parametrize("suffix", [".csv", ".xlsx"])
def test_legend_beside_the_table(tmp_path, start, suffix):
    grid = pd.DataFrame([[*row, None, None, None] for row in [NAMES, *ROWS]])
    grid.iloc[start : start + 3, -1] = ["Key", "x means ripe", "y means green"]
    path = tmp_path / f"data{suffix}"
    (grid.to_csv if suffix == ".csv" else grid.to_excel)(path, index=False, header=False)
    data = read_training_data(path, ReadOptions())
    assert (data.layout.columns, data.layout.target, len(data.y)) == (NAMES, "kind", 60)
    assert "notes beside the table" in data.notes[0]


@pytest.mark.parametrize("start", [0, 58])
def test_legend_typed_after_some_rows(answers, start):
    lines = as_text(ROWS, NAMES).splitlines()
    lines[start : start + 3] = [f"{line},,,see note" for line in lines[start : start + 3]]
    text = "\n".join(lines)
    assert answers(text, text)["prediction"].tolist() == [row[3] for row in ROWS]


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("quoting", [csv.QUOTE_NONNUMERIC, csv.QUOTE_MINIMAL])
def test_shuffled_row_names_from_r(tmp_path, separator, quoting):
    numbers = np.random.default_rng(0).choice(10_000, 60, replace=False)
    rows = [[str(n), n % 7 / 4, *row] for n, row in zip(numbers, ROWS, strict=True)]
    text = as_text(rows, ["x", *NAMES], delimiter=separator, quoting=quoting)
    data = read_training_data(save(tmp_path, text), ReadOptions())
    assert (list(data.X), data.layout.ids) == (["x", *NAMES[:3]], ["column 1"])
    assert data.X["colour"].tolist() == [row[0] for row in ROWS]


@given(
    st.lists(st.text('ab,;" \n', max_size=12).map("<{}>".format), min_size=2, max_size=2),
    st.integers(0, 59),
    st.sampled_from([",", ";", " "]),
)
def test_any_quoted_cells_are_read_as_written(tmp_path_factory, cells, row, separator):
    rows = [[str(i), "note", "x"] for i in range(60)]
    rows[row][1:] = cells
    text = as_text(rows, ["n", "note", "kind"], delimiter=separator)
    table = read_table(save(tmp_path_factory.mktemp("quoted"), text), ReadOptions())
    assert [list(found.values()) for found in table.cells.to_pylist()] == rows


def test_id_under_another_spelling_is_kept(answers):
    rows = [[f"p{i}", *row] for i, row in enumerate(ROWS)]
    new = as_text(rows[:2], ["Part Id", *map(str.upper, NAMES)])
    assert answers(as_text(rows, ["part_id", *NAMES]), new)["Part Id"].tolist() == ["p0", "p1"]


@pytest.mark.parametrize(
    "make",
    [
        lambda: TableLayout(["x", "x", "y"], "y"),
        lambda: TableLayout(["x", "y"], "z"),
        lambda: LibsvmLayout(2),
        lambda: WindowsLayout(2, 10, ["left"]),
        lambda: WindowsLayout(1, 10, n_columns=2, positions=[2]),
    ],
)
def test_layout_is_checked_when_made(make):
    with pytest.raises(ValueError, match=r"layout|numbered"):
        make()
