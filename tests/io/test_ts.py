import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal

from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data
from marginfold.io.windows.reader import read_windows

CLASSES = "# Two walks\n% @data\n\n@problemName Walks\n@timeStamps false\n@classLabel true Up b\n"
BODY = "1,2,3:4,5,6:Up\n7, ?, 9,10:-1e-2,NaN,0:b\n" * 2
X = [[[1, 2, 3, nan], [4, 5, 6, nan]], [[7, nan, 9, 10], [-0.01, nan, 0, nan]]] * 2


@pytest.fixture
def read(tmp_path):
    def read(head, body, layout=None):
        path = tmp_path / "data.ts"
        path.write_text(f"{head}@data\n{body}", "utf-8-sig", newline="\r\n")
        if layout is None:
            return read_training_data(path, ReadOptions())
        return read_windows(path, ReadOptions(), layout)

    return read


def test_channels_unequal_lengths_and_missing_values(read):
    data = read(CLASSES, BODY)
    assert_array_equal(data.X, X)
    assert (list(data.y), data.task) == (["Up", "b"] * 2, "classify")


@pytest.mark.parametrize(
    ("head", "end"), [("@classLabel false\n", ""), ("@targetlabel false\n", ":")]
)
def test_a_file_without_labels_is_predicted_but_not_learnt(read, head, end):
    body = BODY.replace(":Up", end).replace(":b", end)
    data = read(head, body, read(CLASSES, BODY).layout)
    assert_array_equal(data.X, X)
    assert data.y is None
    with pytest.raises(ValueError, match=r"No window .* has a label"):
        read(head, body)


def test_the_head_says_whether_numbers_are_classes(read):
    body = "".join(f"1,2,{k}:{k % 3 / 2}\n" for k in range(9))
    assert read("@targetLabel true\n", body.replace(".", "")).task == "regress"
    assert read("@classLabel true 0.0 0.5 1.0\n", body).task == "classify"


@pytest.mark.parametrize(("stamp", "rate"), [("{}", None), ("2008-09-09 20:56:{:02}", 1)])
def test_time_stamps_place_the_samples(read, stamp, rate):
    def channel(times):
        return ",".join(f"({stamp.format(t)},{-t})" for t in times)

    times = np.delete(np.arange(12), 5)
    body = "".join(f"{channel(times)}:{channel(times[1:])}:{label}\n" for label in "abab")
    data = read("@timeStamps True\n@classLabel true a b\n", body)
    expected = -np.array([range(12)] * 2, float)
    expected[:, 5] = expected[1, 0] = nan
    assert_array_equal(data.X, [expected] * 4)
    assert data.layout.rate == rate


@pytest.mark.parametrize(
    ("head", "body", "message"),
    [
        (CLASSES, BODY[:-4], "Line 11 of .* has 1 channel before its label, but needs 2"),
        (CLASSES, BODY.replace("5", "x"), "Line 8 of .* cannot be read: .*'x'"),
        (CLASSES, "", "no windows after @data"),
        (CLASSES + "x", BODY, "has no line @data"),
        (CLASSES + "@timestamps true\n", BODY, r"'1,2,3' is not of the form \(time,value\)"),
    ],
)
def test_a_faulty_file_is_explained(read, head, body, message):
    with pytest.raises(ValueError, match=message):
        read(head, body)
