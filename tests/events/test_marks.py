import numpy as np
import pandas as pd
import pytest

from marginfold.events.axis import Axis
from marginfold.events.grid import Samples
from marginfold.events.marks import Events, marks_by_recording, place_marks
from marginfold.events.parts import Part, deal, excerpts


def starts(given, names, notes=None):
    return [own["start"].tolist() for own in marks_by_recording(given, names, notes)]


def placed(columns, origin):
    [table] = marks_by_recording(pd.DataFrame(columns), ["a"], [])
    return place_marks(table, Axis("time", "s", origin, step=0.5), 100, "a")


def test_marks_come_in_many_forms():
    assert starts([5, 9], [0]) == starts(np.array([[5, 6], [9, 12]]), [0]) == [[5, 9]]
    assert starts({"b": [1], "a": [5, 9]}, ["a", "b", "c"]) == [[5, 9], [1], []]
    assert starts([[5, 9], []], [0, 1]) == [[5, 9], []]
    table = pd.DataFrame({"File": ["data/007.csv.gz", 8], "Onset": [1, 2]})
    assert starts(table, ["8", "007"]) == [[2], [1]]


@pytest.mark.parametrize(
    "columns",
    [
        {"Start (s)": [11.0], "End (s)": [12.0]},
        {"start_ms": [11_000], "end_ms": [12_000]},
        {"start_sample": [2], "end_sample": [4]},
        {"start_time": [11], "end_time": [12]},
        {"onset": [11], "duration": [1]},
        {"onset": [11], "duration_ms": [1000]},
    ],
)
def test_titles_may_give_units_and_durations(columns):
    marks = placed(columns, 10.0)
    assert [*marks.start, *marks.end] == [2, 4]


def test_a_misspelt_recording_is_named():
    table, notes = pd.DataFrame({"recording": ["a", "bb"], "start": [1, 2]}), []
    with pytest.raises(ValueError, match=r"'bb', which no recording matches.*no marks are 'b'"):
        starts(table, ["a", "b"])
    assert starts(table, ["a"], notes) == [[1]]
    assert "'bb'" in notes[0]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"start": [1.0, 51.0]}, r"row 2, at 51\.0 in 'a', lies outside.* 0\.0 to 50\.0"),
        ({"start": [1.0, 5.0], "end": [2.0, 4.0]}, "row 2.*ends before it starts"),
        ({"start": [np.nan, 5.0]}, "row 1.*has no start"),
        ({"start": [1, 2], "label": ["x", None]}, "row 2 has no label"),
        ({"start": pd.to_datetime(["2024-01-01"])}, "holds dates"),
        ({"start_km": [1]}, "start is in km, but the recordings' positions are no distance"),
        ({"where": [1]}, "need a column 'start'"),
    ],
)
def test_bad_marks_are_named(columns, message):
    with pytest.raises(ValueError, match=message):
        placed(columns, 0.0)


def part(name, n_samples, at):
    at = np.array(at, float)
    marks = Events(at, at + 10, np.arange(len(at)) % 2, at)
    return Part(name, Axis(), Samples(np.arange(n_samples), np.zeros((1, n_samples))), marks)


@pytest.mark.parametrize("counts", [(20,), (2,), (20, 1), (9, 7, 0, 8), (1, 1, 1, 1, 1, 1, 1)])
def test_folds_share_out_every_sample_and_mark(counts):
    parts = [part(k, 3000, 50 + 100 * np.arange(n)) for k, n in enumerate(counts)]
    folds = deal(parts, 5)
    dealt = [own for fold in folds for own in fold]
    assert len(folds) > 1
    assert all(sum(len(own.marks.start) for own in fold) for fold in folds)
    assert sum(len(own.marks.start) for own in dealt) == sum(counts)
    assert len({(own.name, k) for own in dealt for k in own.samples.places}) == 3000 * len(counts)
    assert sum(len(own.samples.places) for own in dealt) == 3000 * len(counts)
    for own in dealt:
        assert np.isin([own.marks.start, own.marks.end], own.samples.places).all()
    assert (len(dealt) == len(parts)) == (len(counts) > 2)


def test_excerpts_keep_rare_marks_and_some_background():
    [kept] = excerpts([part("a", 10**6, [1234, 500_000, 987_654])], 1000, 30)
    assert len(kept.marks.start) == 3
    assert len(kept.samples.places) == 30_000
