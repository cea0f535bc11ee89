"""Numbering is no feature and a measurement is no ID, by one rule in every format."""

import numpy as np
import pandas as pd
import pytest
from people_table import save
from sklearn.datasets import dump_svmlight_file

from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data
from marginfold.tables.groups import group_by_ids
from marginfold.tables.ids import find_ids

N = 600
ROWS = np.arange(N)
BLOCKS, MIXED = ROWS // 300, np.random.default_rng(0).integers(2, size=N)

NUMBERING = {
    "pairs": lambda rng: 1000 + ROWS // 2,
    "shuffled pairs": lambda rng: rng.permutation(1000 + ROWS // 2),
    "tens": lambda rng: ROWS // 10,
    "uneven runs": lambda rng: np.cumsum(rng.random(N) < 0.4),
    "pairs with gaps": lambda rng: np.repeat(np.cumsum(rng.integers(1, 90, N // 2)), 2),
    "a series for each class": lambda rng: np.cumsum(rng.integers(1, 900, N)) + 10**7 * BLOCKS,
    "drawn without replacement": lambda rng: rng.choice(3000, N, replace=False),
    "scaled": lambda rng: np.round(ROWS / 599, 6),
    "codes": lambda rng: [f"P-{i // 10:03}" for i in ROWS],
    "days": lambda rng: pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS // 10, "D"),
}
MEASUREMENTS = {
    "Reynolds number": lambda rng: rng.integers(2_000, 100_000, N),
    "Area": lambda rng: rng.lognormal(11, 0.4, N).round(),
    "age": lambda rng: rng.integers(18, 80, N),
    "height in mm": lambda rng: rng.normal(1700, 60, N).round(),
    "number of visits": lambda rng: rng.poisson(9, N),
    "hour": lambda rng: rng.permutation(ROWS % 24),
    "quality index": lambda rng: rng.normal(5000, 900, N).round(),
    "reaction time": lambda rng: rng.lognormal(6, 0.3, N).round(),
}


@pytest.mark.parametrize("way", NUMBERING)
def test_numbering_is_found_with_no_help_from_its_name(way):
    for seed in range(10):
        frame = pd.DataFrame({"x": NUMBERING[way](np.random.default_rng(seed))})
        assert list(find_ids(frame, BLOCKS)) == ["x"]


@pytest.mark.parametrize("name", MEASUREMENTS)
@pytest.mark.parametrize("by", [[], ["measured"], ["y"], ["y", "measured"]])
def test_measurement_is_kept_however_the_rows_are_sorted(name, by):
    for seed in range(10):
        rng = np.random.default_rng(seed)
        values = MEASUREMENTS[name](rng)
        y = values + rng.normal(0, values.std() / 2, N) > np.median(values)
        frame = pd.DataFrame({"measured": values, "y": y}).sort_values(by, kind="stable")
        assert find_ids({name: frame["measured"]}, frame["y"]) == {}


def write_arff(frame, path):
    head = "@relation r\n@attribute part_no integer\n@attribute x real\n@attribute y {0,1}\n@data\n"
    path.write_text(head + frame.to_csv(index=False, header=False))


WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "arff": write_arff,
    "libsvm": lambda f, path: dump_svmlight_file(f[["part_no", "x"]], f["y"], str(path)),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_repeated_number_is_the_group_in_every_format(tmp_path, suffix):
    x, path = np.random.default_rng(0).normal(size=N), tmp_path / f"data.{suffix}"
    WRITERS[suffix](pd.DataFrame({"part_no": 1000 + ROWS // 2, "x": x, "y": BLOCKS}), path)
    data = read_training_data(path, ReadOptions())
    np.testing.assert_allclose(data.X.sum(axis=1), x)
    np.testing.assert_array_equal(data.groups, ROWS // 2)
    assert data.group_reason == "numbers the rows"
    assert data.group_name in data.notes[-1]
    assert read_training_data(path, ReadOptions(group="none")).groups is None


def grouping(y=MIXED, **columns):
    frame = pd.DataFrame(columns)
    return group_by_ids(frame, find_ids(frame, y), y)


def test_choice_among_ids_that_repeat():
    found = grouping(visit_id=ROWS % 10, sample_id=ROWS // 2, patient_id=ROWS // 10, id=ROWS)
    assert found.name == "patient_id"
    np.testing.assert_array_equal(found.groups, ROWS // 10)


def test_rows_with_no_id_stand_alone():
    groups = grouping(patient_id=np.where(ROWS < 100, np.nan, ROWS // 10)).groups
    assert len(set(groups)) == 100 + 50


def test_no_groups_from_a_count_or_too_few_ids():
    assert grouping(n=ROWS % 300).groups is None
    assert grouping(BLOCKS, site_id=ROWS // 150).groups is None


def test_order_of_a_plain_table(tmp_path):
    days = np.random.default_rng(0).permutation(N)
    when = pd.Timestamp("1970-01-01") + pd.to_timedelta(days, "D")
    frame = pd.DataFrame({"x": np.sin(ROWS), "y": MIXED, "when": when})
    data = read_training_data(save(tmp_path, frame.to_csv(index=False)), ReadOptions(order="when"))
    assert (list(data.X), data.order_name, data.layout.ids) == (["x"], "when", ["when"])
    np.testing.assert_array_equal(data.order, days * 86_400)
    np.testing.assert_array_equal(data.y, MIXED)
