import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from marginfold.events.envelope import Envelope
from marginfold.events.grid import Samples
from marginfold.io.marks import read_marks
from marginfold.io.options import ReadOptions
from marginfold.io.recordings import read_recordings, recording_files
from marginfold.tables.layout import RecordingsLayout
from marginfold.tables.text import Spelling


@pytest.fixture
def marks(tmp_path):
    def read(text, **spelling):
        (tmp_path / "marks.csv").write_text(text)
        layout = RecordingsLayout(Spelling(**spelling))
        return read_marks(tmp_path / "marks.csv", ReadOptions(), layout).to_dict("list")

    return read


@pytest.mark.parametrize(
    "text",
    [
        "recording,start,end,label\n007,1.5,2,N\n8,3,4.25,V\n",
        "recording,start,end,label\n,-,-,\n007,1.5,2,N\n8,3,4.25,V\n",
        "Marks\n\nLabel;Start;End;Recording;Note\nN;1,5;2;007;sure\nV;3;4,25; 8;\n\n",
        "file\tonset\tstop\ttype\n007\t00:00:01.5\t00:00:02\tN\n8\t00:00:03\t00:00:04.25\tV\n",
    ],
)
def test_marks_as_people_save_them(marks, text):
    expected = {"recording": ["007", "8"], "start": [1.5, 3], "end": [2, 4.25], "label": ["N", "V"]}
    assert marks(text) == expected


def test_marks_need_only_a_start(marks):
    assert marks("start\n4\n9\n") == marks("4\n9\n") == {"start": [4, 9]}
    assert marks("recording,start,end,label\n")["start"] == []


def test_marks_are_spelt_like_the_recordings_where_they_leave_it_open(marks):
    assert marks("start\n01/02/2024 10:00\n", dates="day-first")["start"][0].month == 2
    assert marks("start\n-100\n", missing=["-100"])["start"] == [-100]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("where,what\n1,a\n", "has the columns 'where', 'what', but marks need 'start'"),
        ("1,2,3\n4,5,6\n", "has no column names"),
        ("start,label\n1,a\nsoon,b\n", "marks.csv: Column 'start' holds 'soon' in data row 2"),
    ],
)
def test_faulty_marks_are_explained(marks, text, message):
    with pytest.raises(ValueError, match=message):
        marks(text)


def test_recordings_are_named_after_their_files(tmp_path):
    for name in ("10.csv.gz", "9.xlsx", "up/run.2024.parquet", "marks.csv", "map.png", ".DS_Store"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    notes, marked = [], [tmp_path / "marks.csv"]
    assert list(recording_files(tmp_path, marked, notes)) == ["9", "10", "run.2024"]
    assert notes == ["Skipped files that are not recordings: 'map.png'."]
    (tmp_path / "up" / "9.csv").touch()
    assert list(recording_files(tmp_path, marked, [])) == ["9", "10", "up/9", "up/run.2024"]
    (tmp_path / "9.csv").touch()
    with pytest.raises(ValueError, match=r"'9\.csv', '9\.xlsx' .* would be one recording"):
        recording_files(tmp_path, marked, [])


def frame_in(path, text):
    path.write_text(text)
    return next(read_recordings({"run": path}, ReadOptions(), []).recordings[0].frames())


def test_a_row_of_empty_cells_keeps_its_sample_number(tmp_path):
    frame = frame_in(tmp_path / "run.csv", "a,b\n1,2\n,\n3,4\n,\n")
    assert_array_equal(frame, [[1, 2], [np.nan, np.nan], [3, 4]])


def test_dates_keep_their_zone(tmp_path):
    frame = frame_in(tmp_path / "run.csv", "time,a\n2024-06-01T10:00:00.5+02:00,1\n")
    assert frame.time[0].isoformat() == pd.Timestamp("2024-06-01 10:00:00.5+02:00").isoformat()


@given(st.sets(st.integers(0, 999), min_size=1), st.integers(1, 50))
def test_an_envelope_holds_the_extremes_of_each_bin_however_it_is_fed(places, size):
    places = np.array(sorted(places))
    samples, envelope = Samples(places, np.sin(places)[None]), Envelope(16)
    for start in range(0, len(places), size):
        envelope.add(samples.take(slice(start, start + size)))
    bins = pd.Series(samples.values[0]).groupby((places - places[0]) // envelope.width)
    assert_array_equal(envelope.low[0], bins.min().reindex(range(16)))
    assert_array_equal(envelope.high[0], bins.max().reindex(range(16)))
