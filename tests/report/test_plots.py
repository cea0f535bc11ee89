import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from marginfold import HoKashyapClassifier, HoKashyapClassifierCV, OFRSelector, SVMClassifierCV
from marginfold.estimators.per_class import PerClassClassifier
from marginfold.report import (
    canvas,
    plot_accuracy,
    plot_confusion,
    plot_features,
    plot_screening,
    plot_spectra,
    plot_tuning,
    plot_windows,
)

rng = np.random.default_rng(0)
y = np.arange(60) % 3
X = rng.normal(size=(60, 5))
X[:, 3] += 4 * (y == 2)
X[:, 1] -= 2 * (y == 0)


@pytest.fixture
def ax():
    return Figure().add_subplot()


def texts(artists):
    return [artist.get_text() for artist in artists]


def curves_and_dots(ax):
    dots = [line for line in ax.lines if line.get_marker() == "o"]
    return [line for line in ax.lines if line not in dots], [dot.get_xydata()[0] for dot in dots]


def test_without_axes_a_plot_makes_its_own_figure():
    matplotlib.use("agg")
    made = plot_accuracy(y, {"right": y, "half": np.where(np.arange(60) < 30, y, 7)})
    assert pyplot.gcf() is made.figure
    pyplot.close(made.figure)
    assert texts(made.texts) == ["100.0%", "50.0%"]
    assert_allclose(made.collections[0].get_segments()[1][:, 0], [0.3773, 0.6227], atol=1e-4)


def test_confusion_has_true_classes_in_rows(ax):
    plot_confusion(list("aaab"), list("abbb"), ax=ax)
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert [cells[column, row] for row in (0, 1) for column in (0, 1)] == ["1", "2", "0", "1"]
    assert {"33%", "100%"} <= set(cells.values())


def test_of_many_classes_the_most_confused_are_shown(ax):
    truth = np.arange(200)
    plot_confusion(truth, np.where(truth == 150, 199, truth), ax=ax)
    shown = texts(ax.get_yticklabels())
    assert (len(shown), shown[-2:]) == (30, ["150", "199"])
    assert "of 200" in ax.get_xlabel()


def test_svm_curves_run_along_c_for_each_tau(ax):
    search = SVMClassifierCV(Cs=[0.01, 0.1, 1], taus=[0, 0.5], cv=3).fit(X, y)
    results = search.cv_results_
    curves, dots = curves_and_dots(plot_tuning(search, ax=ax))
    assert texts(ax.get_legend().get_texts()) == ["τ = 0", "τ = 0.5"]
    assert_array_equal(curves[1].get_xdata(), [0.01, 0.1, 1])
    assert_allclose(curves[1].get_ydata(), 1 - results["mean_test_score"][results["param_tau"] > 0])
    assert_allclose(dots, [[search.C_, 1 - search.best_score_]])
    curves, _ = curves_and_dots(plot_screening(search, ax=Figure().add_subplot()))
    assert_allclose(curves[0].get_ydata(), results["screened"][results["param_tau"] == 0])


@pytest.mark.parametrize(
    "wrap", [OneVsRestClassifier, lambda c: PerClassClassifier(OFRSelector(), c)]
)
def test_each_class_has_its_own_curve(ax, wrap):
    labels = np.array(["_a", "b", "c"])[y]
    model = wrap(HoKashyapClassifierCV(max_iter=20, scoring="f1")).fit(X, labels)
    curves, dots = curves_and_dots(plot_tuning(model, ax=ax))
    assert [len(curve.get_xdata()) for curve in curves] == [20] * 3
    assert (len(dots), ax.get_ylabel()) == (3, "f1")
    assert texts(ax.get_legend().get_texts()) == ["_a", "b", "c"]


def test_a_model_without_a_search_is_refused(ax):
    with pytest.raises(ValueError, match="tuned itself"):
        plot_tuning(HoKashyapClassifier().fit(X, y), ax=ax)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_matrix])
def test_a_linear_effect_does_not_depend_on_units(ax, storage):
    rows = storage(X * [1, 1e-3, 1, 1e3, 1])
    model = HoKashyapClassifier(max_iter=1).fit(rows, y)
    plot_features(model, rows, n_features=2, ax=ax)
    assert texts(ax.get_yticklabels()) == ["x3", "x1"]
    assert texts(ax.texts)[0] == "for 2"
    assert_allclose(ax.patches[0].get_width(), model.coef_[2, 3] * 1e3 * X[:, 3].std())


def test_features_are_named_through_pipelines_and_selection(ax):
    frame = pd.DataFrame(X, columns=list("abcde"))
    classifier = PerClassClassifier(OFRSelector(), HoKashyapClassifier(max_iter=1))
    model = make_pipeline(StandardScaler(), classifier).fit(frame, np.where(y == 2, "bad", "good"))
    plot_features(model, frame, ax=ax)
    assert (texts(ax.get_yticklabels())[0], texts(ax.texts)[0]) == ("d", "for bad")


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array, pd.DataFrame])
def test_a_kernel_finds_features_with_no_linear_effect(ax, storage):
    rows = np.random.default_rng(0).normal(size=(300, 45)) * np.where(np.arange(45) < 43, 0.2, 1)
    ring = np.hypot(rows[:, 43], rows[:, 44]) > 1.2
    plot_features(SVC().fit(storage(rows), ring), storage(rows), n_features=2, ax=ax)
    assert set(texts(ax.get_yticklabels())) == {"x43", "x44"}


def test_long_windows_are_thinned_but_keep_their_spikes(ax):
    windows = np.zeros((4, 1, 100_001))
    windows[3, 0, 54_321] = 1
    plot_windows(windows, list("aabb"), channel_names=["force"], ax=ax)
    lines = ax.collections[0].get_segments()
    assert max(map(len, lines)) <= 1200
    assert [np.ptp(line[:, 1]) > 0.5 for line in lines] == [False, False, False, True]
    assert texts(ax.get_xticklabels() + ax.get_yticklabels()) == ["force", "a", "b"]


def test_a_fast_wave_is_shown_close_up(ax):
    windows = np.sin(np.arange(20_000) * np.pi / 10) * np.ones((2, 1, 1))
    plot_windows(windows, list("ab"), rate=1000, ax=ax)
    heights = ax.collections[0].get_segments()[0][:, 1]
    assert 20 < np.count_nonzero(np.diff(np.sign(np.diff(heights)))) < 60
    assert ax.get_xlabel().startswith("500 of 20,000 samples (0.5 s)")


def test_spectra_peak_at_each_class_s_frequency(ax):
    times = [np.arange(n) / 1000 for n in (400, 500, 300, 500)]
    hertz = [100, 100, 250, 250]
    plot_spectra(
        [np.sin(2 * np.pi * f * t) for f, t in zip(hertz, times, strict=True)], hertz, 1000, ax=ax
    )
    scale = ax.child_axes[0]
    ticks = scale.get_xticks(), [float(label) for label in texts(scale.get_xticklabels())]
    peaks = [line[line[:, 1].argmin(), 0] for line in ax.collections[1].get_segments()]
    assert np.interp(peaks, *ticks) == pytest.approx([100, 250])


def test_names_are_never_mathtext(ax):
    names = np.array([r"$\notacommand$", "$5 to $9", "a\nb"])
    plot_confusion(names[y], names[y], ax=ax).figure.draw_without_rendering()
    assert texts(ax.get_yticklabels()) == ["$5 to $9", r"$\notacommand$", r"a\nb"]


@pytest.mark.filterwarnings("error")
def test_letters_that_the_font_lacks_come_from_another(ax):
    name = "の"  # Matplotlib's own STIX font has it, so this holds on a machine with no fonts.
    assert len(canvas.as_text([name])["fontfamily"]) == 2
    plot_accuracy(y, {name: y}, ax=ax).figure.draw_without_rendering()


def test_long_names_keep_both_ends():
    assert canvas.shortened("a" * 50 + "z", 11) == "aaaaa…aaaaz"
    assert canvas.shortened("日" * 50, 11) == "日日…日日"
