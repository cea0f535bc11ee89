from collections import Counter

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from marginfold import FourierDescriptors
from marginfold.features.simulator import CHANNEL_NAMES, simulate_rail_defects, simulate_rail_track


def test_the_study_has_the_papers_form():
    X, y = simulate_rail_defects()
    assert X.shape == (140, len(CHANNEL_NAMES), 100) == (140, 8, 100)
    assert Counter(y) == {"switch": 28, "fishplated joint": 42, "welded joint": 35, "shelling": 35}


def test_the_seed_fixes_the_windows():
    first, again, other = (simulate_rail_defects(10, seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.allclose(first, other)


def test_descriptors_tell_the_defects_apart_where_raw_samples_do_not():
    X, y = simulate_rail_defects()
    classifier = make_pipeline(StandardScaler(), RidgeClassifier(10))
    descriptors = FourierDescriptors(channels="complex").fit_transform(X)
    assert 0.85 < cross_val_score(classifier, descriptors, y).mean() < 1
    assert cross_val_score(classifier, X.reshape(140, -1), y).mean() < 0.6


def test_a_track_shows_its_defects_where_they_are_marked():
    track, marks = simulate_rail_track(200, seed=1, name="up")
    assert list(track) == ["distance_m", *CHANNEL_NAMES]
    assert len(track) == 40_000
    assert list(marks) == ["recording", "start", "end", "label"]
    assert set(marks.recording) == {"up"}
    assert 25 <= len(marks) <= 100
    assert marks.label.nunique() == 4
    swing = track.set_index("distance_m").rolling(9, center=True).mean().diff(9).abs().max(axis=1)
    for mark in marks.itertuples():
        assert swing[mark.start : mark.end].max() > swing[mark.end + 0.3 : mark.end + 0.8].max()


def test_the_seed_fixes_the_track_and_a_short_one_has_no_marks():
    first, again, other = (simulate_rail_track(30, seed) for seed in (1, 1, 2))
    assert first[0].equals(again[0])
    assert first[1].equals(again[1])
    assert not first[0].equals(other[0])
    assert [len(frame) for frame in simulate_rail_track(1)] == [200, 0]
