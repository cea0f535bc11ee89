import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marginfold.events.axis import find_axis, on_grid_of, unit_of
from marginfold.events.grid import PATIENCE, Placer, Samples, joined, resample
from marginfold.events.sensor import position_columns


def axis_of(values, name="time", rate=None):
    return find_axis(pd.DataFrame({name: values}), name, rate, "'a'")


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.integers(1, 120), st.booleans())
def test_resampling_in_chunks_is_plain_interpolation(seed, size, even):
    rng = np.random.default_rng(seed)
    steps = np.where(rng.random(300) < 0.03, rng.integers(2, 30, 300), 1.0)
    places = np.append(0, np.cumsum(steps if even else steps * rng.uniform(0.4, 1.6, 300)))
    values, patience = rng.normal(size=(2, 301)), np.array([PATIENCE, 2 * PATIENCE])
    for start in rng.integers(0, 300, 4):
        values[rng.integers(2), start : start + rng.integers(15)] = np.nan
    rows = Samples(places, values)
    found = joined(
        list(resample([rows.take(slice(a, a + size)) for a in range(0, 301, size)], patience))
    )

    def is_near(known, place, longest):
        before, after = known[known <= place], known[known >= place]
        return len(before) and len(after) and after[0] - before[-1] <= longest

    grid = [k for k in range(int(places[-1]) + 1) if is_near(places, k, PATIENCE)]
    assert found.places.tolist() == grid
    for channel, own, longest in zip(values, found.values, patience, strict=True):
        known = places[~np.isnan(channel)]
        line = np.interp(grid, known, channel[~np.isnan(channel)])
        near = np.array([bool(is_near(known, k, longest)) for k in grid])
        np.testing.assert_allclose(own, np.where(near, line, np.nan), atol=1e-12)


@pytest.mark.parametrize("rate", [5, 50, 128, 360, 44_100, 1 / 60])
@pytest.mark.parametrize("origin", [0.0, 1.7e9])
def test_rounded_times_keep_their_samples(rate, origin):
    times = (origin + np.arange(20_000) / rate).round(3 if rate < 1000 else 6)
    frame = pd.DataFrame({"time": times})
    placed = Placer(axis_of(times), "'a'")(frame, times[None])
    assert placed.places.tolist() == list(range(20_000))


def test_a_clock_that_stamps_whole_seconds_is_spread():
    frame = pd.DataFrame(
        {"time": pd.Timestamp("2024-03-01") + pd.to_timedelta(np.arange(500) // 25, "s")}
    )
    place = Placer(find_axis(frame, "time", None, "'a'"), "'a'")
    parts = [
        place(frame[a : a + 40], np.zeros((1, len(frame[a : a + 40])))) for a in range(0, 500, 40)
    ]
    assert joined(parts).places.tolist() == list(range(500))


def test_a_stop_is_passed_over_and_going_back_is_named():
    metres = np.r_[np.arange(50), [49] * 30, np.arange(50, 99), 10] / 10
    place = Placer(axis_of(metres, "distance"), "'a'")
    kept = place(pd.DataFrame({"distance": metres[:-1]}), metres[None, :-1])
    assert kept.places.tolist() == list(range(99))
    with pytest.raises(ValueError, match="'distance' of recording 'a' goes back in data row 130"):
        place(pd.DataFrame({"distance": metres[-1:]}), metres[None, -1:])


@pytest.mark.parametrize(
    ("name", "first", "unit"),
    [
        ("Time (ms)", 0, "ms"),
        ("elapsedSeconds", 0, "s"),
        ("timestamp", 1.7e12, "ms"),
        ("Distance [km]", 3, "km"),
        ("sample", 0, "samples"),
        ("x", 0, ""),
    ],
)
def test_units_come_from_names(name, first, unit):
    assert unit_of(name, first) == unit


def test_other_rates_are_thinned_or_refused():
    trained = axis_of(np.arange(99) / 50)
    assert on_grid_of(trained, axis_of(np.arange(99) * 5, "time_ms"), "'b'").step == pytest.approx(
        20
    )
    with pytest.raises(ValueError, match="'b' has 25 samples a second, but the model needs 50"):
        on_grid_of(trained, axis_of(np.arange(99) / 25), "'b'")
    with pytest.raises(ValueError, match=r"a sample every 0\.02 m, but the model needs 50"):
        on_grid_of(trained, axis_of(np.arange(99) / 50, "distance"), "'b'")
    with pytest.raises(ValueError, match="rate is given as 100, but column 'time'"):
        axis_of(np.arange(99) / 50, rate=100)


def test_signals_are_not_taken_for_positions():
    rng, rows = np.random.default_rng(0), np.arange(300)
    frame = pd.DataFrame(
        {
            "chainage": rng.uniform(1, 2, 300).cumsum(),
            "distance": rng.normal(size=300),
            "temperature": rng.uniform(0, 1, 300).cumsum(),
            "counter": rows,
            "when": (pd.Timestamp("2024-03-01") + pd.to_timedelta(rows, "s")).astype(str),
            "note": "fine",
        }
    )
    assert position_columns(frame) == ["chainage", "counter", "when"]
