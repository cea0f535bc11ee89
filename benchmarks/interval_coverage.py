"""How often the 95% interval covers the accuracy on fresh simulated data from the same source.

The data folder is not read, and `--only` names sources.
"""

from itertools import product

import numpy as np
from ending import EndingIn
from harness import header, row, run_studies
from numpy.lib.stride_tricks import sliding_window_view
from scipy.signal import lfilter

from marginfold import SignalFeatures, SVMClassifier, SVMClassifierCV
from marginfold.evaluation.nested import fit_and_estimate
from marginfold.evaluation.outer_folds import outer_folds
from marginfold.tables.dataset import Dataset

MODELS = {"linear": SVMClassifierCV(Cs=5), "RBF": SVMClassifier(C=3, kernel="rbf")}


def shifted(X, y, amount, groups=None):
    """The class moves the first three columns."""
    X[:, :3] += amount * y[:, None]
    return Dataset(X, y, groups)


def runs(rng, n_rows, mean_length):
    """Labels that switch at random, with both classes well present."""
    while True:
        y = (rng.integers(2) + np.cumsum(rng.random(n_rows) < 1 / mean_length)) % 2
        if 0.25 < y.mean() < 0.75:
            return y


def correlated(rng, shape, correlation):
    """Columns of unit variance, each correlated with its last value."""
    noise = rng.normal(size=(shape[0] + 300, shape[1])) * np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], noise, axis=0)[300:]


def independent(rng, signal):
    return shifted(rng.normal(size=(200, 10)), rng.integers(2, size=200), signal)


def wide(rng, signal):
    return shifted(rng.normal(size=(100, 200)), rng.integers(2, size=100), 1.7 * signal)


def grouped(rng, signal):
    groups = np.repeat(np.arange(40), 8)
    X = rng.normal(size=(40, 10))[groups] + rng.normal(0, 0.3, (320, 10))
    return shifted(X, rng.permutation(40)[groups] % 2, 1.5 * signal, groups)


def unnamed_groups(rng, signal):
    data = grouped(rng, signal)
    return Dataset(data.X, data.y)


def autocorrelated(rng, signal):
    return shifted(correlated(rng, (500, 10), 0.9), runs(rng, 500, 25), 1.5 * signal)


def random_walk(rng, signal):
    X = rng.normal(0, 0.05, (500, 10)).cumsum(axis=0) + rng.normal(0, 0.2, (500, 10))
    return shifted(X, runs(rng, 500, 50), signal)


def slow_drift(rng, signal):
    """The labels are independent, but a drift makes some stretches harder than others."""
    X = correlated(rng, (500, 10), 0.98) + rng.normal(0, 0.5, (500, 10))
    return shifted(X, rng.integers(2, size=500), 1.5 * signal)


def overlapping(rng, signal):
    """Windows of 32 samples that overlap by three quarters. The class raises the level."""
    states = runs(rng, 1624, 160)
    windows = sliding_window_view(rng.normal(size=1624) + 0.5 * signal * states, 32)[::8]
    return Dataset(windows[:, None].copy(), states[16::8][: len(windows)])


def run_for_each_class(rng, signal):
    y = np.repeat([0, 1], 250)
    return shifted(correlated(rng, (500, 10), 0.8), y, 1.5 * signal)


SOURCES = [
    independent,
    wide,
    grouped,
    unnamed_groups,
    autocorrelated,
    random_walk,
    slow_drift,
    overlapping,
    run_for_each_class,
]


def trial(source, signal, classifier, seed, n_fresh):
    """Return the estimate, the ends of its interval, and the model's accuracy on fresh files."""
    rng = np.random.default_rng(seed)
    data = source(rng, signal)
    features = SignalFeatures(["quantiles", "bands"]) if data.has_windows else None
    chain = EndingIn(classifier, features)
    model, held_out = fit_and_estimate(chain, data, outer_folds(data), n_jobs=1)
    fresh = [source(rng, signal) for _ in range(n_fresh)]
    truth = model.score(np.concatenate([f.X for f in fresh]), np.concatenate([f.y for f in fresh]))
    return held_out.estimate.accuracy, *held_out.estimate.interval, truth


def cell(source, signal, classifier, n_repeats, n_fresh=30):
    """Return the coverage, the mean width, estimate and fresh accuracy, and the width needed."""
    trials = [trial(source, signal, classifier, seed, n_fresh) for seed in range(n_repeats)]
    estimate, low, high, truth = np.transpose(trials)
    means = np.mean([(low <= truth) & (truth <= high), high - low, estimate, truth], axis=1)
    return [*means, 2 * 1.96 * np.sqrt(np.mean((estimate - truth) ** 2))]


def coverage(args):
    """In percent, over 200 repeats."""
    header("Source", "Signal", "Model", "Covered", "Width", "Estimate", "Fresh", "Width needed")
    for source in (source for source in SOURCES if source.__name__ in args.only or not args.only):
        for signal, (name, classifier) in product((False, True), MODELS.items()):
            shares = cell(source, signal, classifier, 200)
            row(source.__name__, signal, name, *(round(100 * share) for share in shares))


if __name__ == "__main__":
    run_studies(__doc__, coverage, n_threads=None)
