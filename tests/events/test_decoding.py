import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marginfold.events.decoding import Peaks, Scores, best_path
from marginfold.events.marks import Events
from marginfold.events.matching import match

seeded = settings(max_examples=40, deadline=None, derandomize=True)


def events(start, end=None, probability=None):
    start = np.array(start, float)
    end = start if end is None else np.array(end, float)
    return Events(start, end, start, np.ones(len(start)) if probability is None else probability)


@seeded
@given(st.integers(0, 10**6), st.integers(2, 3), st.floats(0, 3))
def test_the_best_path_is_the_best_of_all(seed, n_states, cost):
    rng = np.random.default_rng(seed)
    gains, initial = rng.normal(size=(6, n_states)), -rng.uniform(0, cost, n_states)

    def total(path):
        return (
            initial[path[0]] + gains[range(6), path].sum() - cost * np.count_nonzero(np.diff(path))
        )

    best = max(map(total, itertools.product(range(n_states), repeat=6)))
    assert total(best_path(gains, cost, initial)[0]) == pytest.approx(best)


@seeded
@given(st.integers(0, 10**6))
def test_a_path_can_be_cut_where_it_is_settled(seed):
    gains, initial = np.random.default_rng(seed).normal(size=(80, 2)), np.array([0.0, -1.5])
    head, settled = best_path(gains[:50], 1.5, initial)
    tail = best_path(gains[settled:], 1.5, initial)[0]
    assert [*head[:settled], *tail] == best_path(gains, 1.5, initial)[0].tolist()


@seeded
@given(st.integers(0, 10**6), st.floats(0, 60))
def test_peaks_are_those_with_no_higher_one_near(seed, gap):
    scores = Scores(np.arange(200) * 4, np.random.default_rng(seed).normal(size=200))
    every, kept = Peaks(0.0).decode(scores, 4), Peaks(gap).decode(scores, 4)
    apart, heights = np.abs(every.start[:, None] - every.start), every.evidence[0]

    def alone(reach):
        return set(every.start[~((apart < reach) & (heights > heights[:, None])).any(axis=1)])

    assert alone(gap + 1) <= set(kept.start) <= alone(gap - 1)  # Places are rounded afterwards.


def test_a_peak_lies_between_frames():
    places = np.arange(20) * 10
    found = Peaks(30.0).decode(Scores(places, 1 - ((places - 93) / 50) ** 2), 10)
    assert found.start.tolist() == [93]


def test_points_match_within_the_tolerance_and_only_once():
    found = events([89, 110, 195, 203, 290], probability=np.array([0.9, 0.5, 0.6, 0.7, 0.5]))
    assert match(found, events([100, 200, 300]), 10).tolist() == [-1, 0, -1, 1, 2]
    assert match(events([104, 106]), events([100, 105]), 10).tolist() == [1, 0]
    assert match(found, events([]), 10).tolist() == [-1] * 5


def test_intervals_match_if_they_overlap_by_half():
    found, marks = events([0, 200, 400], [49, 248, 599]), events([0, 200, 450], [99, 299, 549])
    assert match(found, marks, 0).tolist() == [0, -1, 2]
