"""However a table is saved, it gives the rows of the clean file or a message with the cause."""

import csv
import gzip
import unicodedata
from datetime import date

import numpy as np
import pandas as pd
import pytest
from people_table import HEADER, as_frame, as_text, changed, people, save

from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data
from marginfold.tables.encoder import ColumnEncoder

ROWS = people()
CLEAN = as_text(ROWS)
LINES = CLEAN.splitlines(keepends=True)


def read(path, **options):
    return read_training_data(path, ReadOptions(**options))


def assert_clean(data):
    frame = as_frame(ROWS)
    assert data.y.tolist() == frame["label"].tolist()
    expected = ColumnEncoder().fit_transform(frame[HEADER[1:-1]])
    np.testing.assert_allclose(ColumnEncoder().fit_transform(data.X), expected, atol=1e-9)


def dated(form):
    return as_text(changed(ROWS, visit=lambda cell: date.fromisoformat(cell).strftime(form)))


def european(cell):
    return f"{float(cell):,.2f}".translate(str.maketrans(",.", ".,"))


SAME = {
    "clean": CLEAN,
    "utf-8 with a mark": CLEAN.encode("utf-8-sig"),
    "utf-16": as_text(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "separate accents": unicodedata.normalize("NFD", CLEAN),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "all quoted": as_text(ROWS, delimiter="|", quoting=csv.QUOTE_ALL),
    "spaces after commas": CLEAN.replace(",", ", "),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the data": LINES[0] + "".join(LINES[1:]).replace("\n", ",\n"),
    "decimal commas": as_text(changed(ROWS, Größe=european, amount=european), delimiter=";"),
    "thousands": as_text(changed(ROWS, amount=lambda cell: f"${float(cell):,.2f}")),
    "title": "Survey, spring\n\n" + CLEAN,
    "padded title": "Survey,2024,,,,,\n,,,,,,\n" + CLEAN,
    "group names": "a,a,a,b,b,b,b\n" + CLEAN,
    "units": LINES[0] + ",cm,EUR,,,,\n" + "".join(LINES[1:]),
    "blank rows": "".join([*LINES[:5], "\n", "  \n", ",,,,,,\n", *LINES[5:], ",,,,,,\n"]),
    "totals": CLEAN + "Total,1,2,,,,\n",
    "footnote": CLEAN + "\nSource: a simulation,,,,,,\n",
    "two files joined": "".join([*LINES[:30], LINES[0], *LINES[30:]]),
    "spaces before quotes": as_text(ROWS, quoting=csv.QUOTE_ALL)
    .replace(",", ", ")
    .replace("New York", "New York, NY"),
    "line breaks in cells": as_text(changed(ROWS, city="{}\na,b,c,d,e,f,g".format)),
    "tabs under a title": "one two three four five six seven\n" + as_text(ROWS, delimiter="\t"),
    "no header": as_text(ROWS, header=None),
    "no header under a title": "Survey\n" + as_text(ROWS, header=None),
    "row names from R": as_text(ROWS, header=HEADER[1:]),
    "text row names from R": as_text(changed(ROWS, id="r{}".format), header=HEADER[1:]),
    "line break in a name": "Title\n\n" + as_text(ROWS, header=["row\nid", *HEADER[1:]]),
    "question marks": CLEAN.replace(",,", ",?,"),
    "spreadsheet errors": CLEAN.replace(",,", ",#DIV/0!,"),
    "letter case": CLEAN.replace("malade", " MALADE", 3).replace("Zürich", "zürich", 2),
    "day first": dated("%d/%m/%Y"),
    "month first": dated("%m/%d/%y"),
    "dotted dates": dated("%d.%m.%Y"),
    "named months": dated("%d %b %Y"),
}


@pytest.fixture(params=["small", "as if large"])
def _either_size(request, monkeypatch):
    if request.param != "small":
        monkeypatch.setattr("marginfold.io.delimited_rows._SMALL_BYTES", 0)
        monkeypatch.setattr("marginfold.io.delimited.HEAD_ROWS", 40)


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("way", SAME)
def test_text_file(tmp_path, way):
    assert_clean(read(save(tmp_path, SAME[way])))


def test_compressed(tmp_path):
    assert_clean(read(save(tmp_path, gzip.compress(CLEAN.encode()), "données.CSV.GZ")))


def test_parquet_with_a_stored_index(tmp_path):
    frame = as_frame(ROWS).astype({"city": "category"})
    frame.set_index(frame.index[::-1].to_numpy() ** 2).to_parquet(tmp_path / "data.parquet")
    assert_clean(read(tmp_path / "data.parquet"))


def test_workbook_with_notes_first_and_an_offset_table(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["Simulated", "rows"]}).to_excel(book, sheet_name="Notes")
        as_frame(ROWS).to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    assert_clean(read(path))
    assert_clean(read(path, sheet="data"))
    with pytest.raises(ValueError, match="no sheet 'x'; it has 'Notes', 'Data'"):
        read(path, sheet="x")


def test_workbook_number_among_decimal_commas(tmp_path):
    frame = pd.DataFrame({"x": [1.234, "2,5", "1.000,5", 7], "y": list("abab")})
    frame.to_excel(tmp_path / "data.xlsx", index=False)
    assert read(tmp_path / "data.xlsx").X["x"].tolist() == [1.234, 2.5, 1000.5, 7]


def test_arff(tmp_path):
    kinds = ["integer", "real", "numeric", "string", "date 'yyyy-MM-dd'", "{true,false}"]
    lines = ["% Simulated", "@relation people"]
    lines += [
        f"@attribute '{n}' {k}" for n, k in zip(HEADER, [*kinds, "{bénin,malade}"], strict=True)
    ]
    lines += ["@data", *(",".join(f"'{c}'" if c else "?" for c in row) for row in ROWS)]
    assert_clean(read(save(tmp_path, "\r\n".join(lines), "data.arff")))
    with pytest.raises(ValueError, match=r"not valid ARFF.*line 71"):
        read(save(tmp_path, "\n".join([*lines, "1,2,3,x,?,50%,bénin"]), "data.arff"))


def test_columns_lined_up_with_spaces(tmp_path):
    data = read(save(tmp_path, "  1.5   20 a\n-12.5    3 b\n  0.5 \t 7 a\n  2.5  1 b\n"))
    assert data.X.to_numpy().tolist() == [[1.5, 20], [-12.5, 3], [0.5, 7], [2.5, 1]]


@pytest.mark.parametrize("header", [["colour", "size", "kind"], None])
def test_header_of_a_table_with_no_numbers(tmp_path, header):
    rows = [["red", "big", "x"], ["blue", "small", "y"], ["red", "small", "x"]] * 5
    assert len(read(save(tmp_path, as_text(rows, header))).y) == 15


@pytest.mark.parametrize("header", [["400", "402.5", "405", "kind"], ["0", "1", "2", "3"]])
def test_header_of_numbers(tmp_path, header):
    rows = [[*np.random.default_rng(i).normal(size=3), "ab"[i % 2]] for i in range(20)]
    assert list(read(save(tmp_path, as_text(rows, header))).X) == header[:3]


def test_letters_beyond_ascii_late_in_a_file(tmp_path):
    text = "x,label\n" + "0.123456789,a\n0.5,b\n" * 60_000 + "0.7,é\n"
    assert read(save(tmp_path, text)).y[-1] == "é"
    with pytest.raises(ValueError, match="--encoding"):
        read(save(tmp_path, text.encode("cp1252")))


def test_missing_value_late_in_a_large_file(tmp_path):
    rows = [[i * 37 % 1000 / 100, "ab"[i % 2]] for i in range(50_000)]
    x = read(save(tmp_path, as_text([*rows, ["?", "a"]], ["x", "y"]))).X["x"]
    np.testing.assert_array_equal(x, [*(row[0] for row in rows), np.nan])


def test_given_encoding(tmp_path):
    path = save(tmp_path, CLEAN.replace("bénin", "да").encode("cp1251", "replace"))
    assert read(path, encoding="cp1251").y[0] == "да"
    assert any("--encoding" in note for note in read(path).notes)


def test_ambiguous_numbers_and_dates_need_an_option(tmp_path):
    path = save(
        tmp_path,
        'x,when,y\n"1,234",01/02/2024,a\n"2,500",03/04/2024,b\n7,01/01/2024,a\n7,01/01/2024,b',
    )
    with pytest.raises(ValueError, match=r"'x' holds '1,234' in data row 1.*two ways"):
        read(path)
    with pytest.raises(ValueError, match=r"'when' holds '01/02/2024' in data row 1.*two ways"):
        read(path, decimal="point")
    one = read(path, decimal="point", dates="day-first").X.iloc[0].tolist()
    other = read(path, decimal="comma", dates="month-first").X.iloc[0].tolist()
    assert one == [1234, pd.Timestamp("2024-02-01")]
    assert other == [1.234, pd.Timestamp("2024-01-02")]


FAULTS = {
    "is empty": "",
    "no rows of data": LINES[0],
    "row of 3 values where the others have 7: '61,1,2'": CLEAN + "61,1,2",
    "quote that is never closed": CLEAN.replace(",malade", ',"malade', 1),
    "7 column names but 9 values": LINES[0] + "".join(LINES[1:]).replace(".", ","),
    "3 column names but 4 values": "x,z,y\n1,5,7,a\n3,5,8,b\n2,5,9,a\n",
    "'amount' holds 'about 5' in data row 61": CLEAN + "61,1,about 5,Rome,,true,malade\n",
    "'amount' holds '.* kg' in data row 1,": as_text(changed(ROWS, amount="{} kg".format)),
    "'visit' holds '2024-02-31'": CLEAN + "61,1,5,Rome,2024-02-31,true,malade\n",
    "past the limit of 1e": CLEAN + "61,1,1e200,Rome,,true,malade\n",
    "not a workbook": b"PK\x03\x04 cut short",
    "damaged or cut short": b"PAR1 cut short",
    "not CSV, Excel": bytes(range(32)) * 50,
}


@pytest.mark.usefixtures("_either_size")
@pytest.mark.parametrize("message", FAULTS)
def test_fault_is_named(tmp_path, message):
    with pytest.raises(ValueError, match=message):
        read(save(tmp_path, FAULTS[message]))


def test_cut_archive(tmp_path):
    with pytest.raises(ValueError, match="cut short"):
        read(save(tmp_path, gzip.compress(CLEAN.encode())[:-40], "data.csv.gz"))
