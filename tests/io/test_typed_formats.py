"""Parquet as pandas reads it, ARFF as Weka does, and workbooks as a spreadsheet shows them."""

import zipfile
from base64 import b64encode
from datetime import datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from people_table import save
from pyarrow import parquet

from marginfold.io.options import ReadOptions
from marginfold.io.parquet_folder import is_parquet_folder, open_folder
from marginfold.io.tables import read_table
from marginfold.io.training_data import read_training_data
from marginfold.tables.text import Spelling

N = 12
FRAME = pd.DataFrame({"x": np.random.default_rng(0).normal(size=N), "y": list("ab") * (N // 2)})


def read(path, **options):
    return read_training_data(path, ReadOptions(**options))


def test_parquet_categories_of_numbers(tmp_path):
    FRAME.assign(x=pd.Categorical([101, 205, 205] * 4)).to_parquet(tmp_path / "data")
    assert read(tmp_path / "data").X["x"].cat.categories.tolist() == ["101", "205"]


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(np.arange(N) % 3, name="shelf"),
        pd.RangeIndex(100, 100 + N, name="shelf"),
        pd.Index(np.sin(np.arange(N)), name="shelf"),
        pd.MultiIndex.from_product([["u", "v"], range(6)], names=["shelf", "bin"]),
    ],
)
def test_parquet_index_is_neither_class_nor_feature(tmp_path, index):
    FRAME.set_index(index).to_parquet(tmp_path / "data")
    data = read(tmp_path / "data")
    assert (data.layout.target, list(data.X), data.layout.ids) == ("y", ["x"], index.names)


def test_parquet_string_views_and_old_times(tmp_path):
    times = [datetime(9999, 12, 31), datetime(2024, 1, 1), datetime(1500, 6, 1)] * 4
    table = pa.table({"until": times, "y": list(FRAME["y"])})
    # Only the stored schema marks views, and our lowest pyarrow cannot write them itself.
    views = table.schema.set(1, pa.field("y", pa.string_view()))
    with parquet.ParquetWriter(
        tmp_path / "data", table.schema, use_deprecated_int96_timestamps=True, store_schema=False
    ) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({"ARROW:schema": b64encode(views.serialize())})
    data = read(tmp_path / "data")
    assert (data.X["until"].tolist(), data.y.tolist()) == (times, FRAME["y"].tolist())


def test_parquet_folder_with_links_bare_names_and_its_own_categories(tmp_path):
    root, elsewhere = tmp_path / "data", tmp_path / "elsewhere"
    root.mkdir()
    elsewhere.mkdir()
    (root / "rest").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(root)
    (root / "notes.txt").write_text("Simulated")
    for k in range(13):
        kinds = pd.Categorical([f"k{k}"], [f"k{j}" for j in range(20 * k + 1)], ordered=k == 3)
        path = root / f"part.{k}" if k < 12 else elsewhere / "part.0"
        pd.DataFrame({"n": [k], "kind": kinds}).to_parquet(path)
    assert is_parquet_folder(root)
    folder = open_folder(root, ReadOptions(), Spelling())
    tables = [table for piece in folder.pieces() for table in folder.reader.tables(piece)]
    found = [(table.numbers("n")[0], table.values("kind")[0]) for table in tables]
    assert found == [(k, f"k{k}") for k in range(13)]


@pytest.mark.parametrize("given", ["", "table", "table/day=1"])
@pytest.mark.parametrize(
    ("log", "name"), [("_delta_log/0.json", "Delta"), ("metadata/v1.metadata.json", "Iceberg")]
)
def test_table_with_a_log_is_refused(tmp_path, given, log, name):
    for file in (log, "day=1/part.parquet"):
        (path := tmp_path / "table" / file).parent.mkdir(parents=True)
        path.touch()
    with pytest.raises(ValueError, match=name):
        open_folder(tmp_path / given, ReadOptions(), Spelling())


def arff(tmp_path, attribute, *rows):
    text = "\n".join(
        ["@RELATION r", f"@attribute{attribute}", "@attribute y {a, b}", "@data", *rows]
    )
    table = read_table(save(tmp_path, text, "data.arff"), ReadOptions())
    return table.names[0], list(table.values(table.names[0]))


@pytest.mark.parametrize(
    ("attribute", "row", "name", "value"),
    [
        (" x integer", "0.64,a", "x", 0.64),
        ("\tx\tREAL [0,5] % A comment", "2 a % Another", "x", 2),
        (" x numeric", "{1 b}", "x", 0),
        (" x numeric", "{0 3, 1 b}, {1}", "x", 3),
        (" x{u,v}", "{1 b}", "x", "u"),
        (" 'due date passed' {1,2}", "2,a", "due date passed", "2"),
        (r' "a \"b\"" string', r"'it\'s 5%, {so}',a", 'a "b"', "it's 5%, {so}"),
        (" x date yy-MM-dd", "24-12-02,a", "x", np.datetime64("2024-12-02")),
        (
            " x date 'M/d/yyyy h:mm a'",
            "'1/2/2024 3:04 PM',a",
            "x",
            np.datetime64("2024-01-02T15:04"),
        ),
        (" x DATE", "2024-01-02T03:04:05,a", "x", np.datetime64("2024-01-02T03:04:05")),
    ],
)
def test_arff_value(tmp_path, attribute, row, name, value):
    assert arff(tmp_path, attribute, row) == (name, [value])


@pytest.mark.parametrize(
    ("attribute", "row", "message"),
    [
        (" x relational", "1,a", "'relational' of 'x' is not supported, in line 2"),
        (" x real", "1,a,{3}", "weights of instances are not supported, in line 5"),
        (" x real", "one,a", "'one' does not fit the declaration of 'x', in line 5"),
        (" x real", "1,c", "'c' does not fit the declaration of 'y'"),
        (" x real", "{2 1}", "'2' is not the index"),
        (" x date yyyy-ww", "2024-07,a", "'ww' in the date format"),
        (" x string", "'open,a", "never closed"),
    ],
)
def test_arff_fault(tmp_path, attribute, row, message):
    with pytest.raises(ValueError, match=message):
        arff(tmp_path, attribute, row)


def workbook(values):
    book = openpyxl.Workbook()
    for row in [["v", "x", "y"], *zip(values, FRAME["x"], FRAME["y"], strict=True)]:
        book.active.append(row)
    return book


def saved(book, tmp_path):
    book.save(tmp_path / "data.xlsx")
    return tmp_path / "data.xlsx"


def test_cells_merged_down_a_column(tmp_path):
    book = workbook(["north"] * 5 + ["south"] * 7)
    book.active.move_range("A1:C13", rows=1, cols=1)
    book.active.merge_cells("B3:B7")
    book.active.merge_cells("B8:B14")
    assert read(saved(book, tmp_path)).X["v"].tolist() == ["north"] * 5 + ["south"] * 7


def test_cells_merged_in_open_document(tmp_path):
    def cell(text, more=""):
        start = f'<table:table-cell office:value-type="string"{more}>'
        return f"{start}<text:p>{text}</text:p></table:table-cell>"

    merged = cell("north", ' table:number-rows-spanned="2"')
    rows = [cell("v") + cell("y"), merged + cell("a"), "<table:covered-table-cell/>" + cell("b")]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    spaces = (
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"'
        for n in ("office", "table", "text")
    )
    with zipfile.ZipFile(path := tmp_path / "data.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f'<office:document-content {" ".join(spaces)}><table:table table:name="S">{body}'
            "</table:table></office:document-content>",
        )
    assert list(read_table(path, ReadOptions()).values("v")) == ["north", "north"]


def test_hidden_sheet_is_read_only_by_name(tmp_path):
    book = workbook(["old", "older"] * 6)
    shown = book.copy_worksheet(book.active)
    shown["A1"], book.active.sheet_state, book.active = "new", "hidden", shown
    assert list(read(saved(book, tmp_path)).X) == ["new", "x"]
    assert list(read(saved(book, tmp_path), sheet="Sheet").X) == ["v", "x"]


def test_durations_are_seconds_in_every_format(tmp_path):
    seconds = (np.abs(FRAME["x"]) * 1e5).round().tolist()
    durations = [timedelta(seconds=value) for value in seconds]
    frame = FRAME.assign(v=durations)[["v", "y"]]
    frame.to_parquet(tmp_path / "data")
    clock = [f"{s // 3600:.0f}:{s // 60 % 60:02.0f}:{s % 60:02.0f}" for s in seconds]
    for path in (
        saved(workbook(durations), tmp_path),
        tmp_path / "data",
        save(tmp_path, frame.to_csv(index=False)),
        save(tmp_path, frame.assign(v=clock).to_csv(index=False), "clock.csv"),
    ):
        np.testing.assert_allclose(read(path).X["v"], seconds)


def test_formula_with_no_stored_value(tmp_path):
    book = workbook([f"=B{row}*2" for row in range(2, N + 2)])
    with pytest.raises(ValueError, match=r"Cell A2 of the sheet 'Sheet'.* formula with no stored"):
        read(saved(book, tmp_path))
