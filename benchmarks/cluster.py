"""Fit simulated Parquet files that are larger than the workers' memory, beside streaming SGD.

python benchmarks/cluster.py FOLDER write    # 20,000,000 x 50 float32, 4 GB
python benchmarks/cluster.py FOLDER fit path folds sgd
"""

import resource
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from harness import arguments, header, recording, row
from sklearn.linear_model import SGDClassifier

from marginfold import SVMClassifier, SVMClassifierCV

N_FILES, ROWS_IN_FILE, N_FEATURES = 100, 200_000, 50
COLUMNS = [f"x{j}" for j in range(N_FEATURES)]
C = 1.0
SGD_PASSES, TARGET_RATIO = 20, 2


def write(folder):
    """Correlated normal features, and labels from a noisy hyperplane."""
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    mixing = (np.eye(N_FEATURES) + 0.1 * rng.normal(size=(N_FEATURES,) * 2)).astype(np.float32)
    truth = rng.normal(size=N_FEATURES) / N_FEATURES**0.5
    for number in range(N_FILES):
        X = rng.standard_normal((ROWS_IN_FILE, N_FEATURES), np.float32) @ mixing
        label = (X @ truth + 0.3 + 0.6 * rng.normal(size=ROWS_IN_FILE) > 0).astype(np.int8)
        frame = pd.DataFrame(X, columns=COLUMNS).assign(label=label)
        frame.to_parquet(folder / f"part-{number:03}.parquet", use_dictionary=False)


def files(folder):
    for path in sorted(folder.glob("*.parquet")):
        frame = pd.read_parquet(path)
        yield frame[COLUMNS].to_numpy(), frame["label"].to_numpy()


def objectives(folder, models):
    """Recompute each model's objective in float64, outside the solvers."""
    coefs = np.array([model.coef_[0] for model in models], np.float64)
    intercepts = np.array([model.intercept_[0] for model in models], np.float64)
    loss = sum(
        np.maximum(1 - (2.0 * y[:, None] - 1) * (X @ coefs.T + intercepts), 0).sum(axis=0)
        for X, y in files(folder)
    )
    return 0.5 * (coefs**2).sum(axis=1) + C * loss


def on_cluster(folder, model):
    """Return the seconds that `fit` takes on two workers of 1.5 GB, which have compiled."""
    options = {"memory_limit": "1.5GB", "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster):
        frame = dd.read_parquet(folder)
        few = frame.partitions[:4].sample(frac=0.05, random_state=0)
        SVMClassifier().fit(few[COLUMNS], few["label"])
        start = time.perf_counter()
        model.fit(frame[COLUMNS], frame["label"])
        return time.perf_counter() - start


def report(folder, name, model):
    seconds = on_cluster(folder, model)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    gaps = [*model.dual_gap_, *getattr(model, "cv_results_", {}).get("dual_gap", [])]
    header("Work", "Passes", "Worst gap", "Seconds", "Driver's peak so far, GB")
    row(name, model.n_passes_, float(max(gaps)), seconds, peak)


def fit(folder):
    report(folder, "one fit", SVMClassifier(C))


def path(folder):
    report(folder, "20 values of C, cv='auto'", SVMClassifierCV(Cs=20, taus=[0]))


def folds(folder):
    report(folder, "20 values of C, cv=5", SVMClassifierCV(Cs=20, taus=[0], cv=5))


def sgd(folder):
    """Stream the files through SGD with default and tuned steps, until it has lost on time."""
    ours = SVMClassifier(C)
    seconds = on_cluster(folder, ours)
    alpha = 1 / (C * N_FILES * ROWS_IN_FILE)
    peers = {
        "SGD": SGDClassifier(alpha=alpha, random_state=0),
        "SGD, averaged, step 0.001": SGDClassifier(
            alpha=alpha, learning_rate="constant", eta0=1e-3, average=True, random_state=0
        ),
    }
    runs = [("marginfold", ours.n_passes_, seconds)]
    for name, peer in peers.items():
        start, n_passes = time.perf_counter(), 0
        while n_passes < SGD_PASSES and time.perf_counter() - start < TARGET_RATIO * seconds:
            for X, y in files(folder):
                peer.partial_fit(X, y, classes=[0, 1])
            n_passes += 1
        runs.append((name, n_passes, time.perf_counter() - start))
    found = objectives(folder, [ours, *peers.values()])
    header("Method", "Passes", "Seconds", "Objective", "Above marginfold's")
    for run, objective in zip(runs, found, strict=True):
        row(*run, f"{objective:,.0f}", f"{objective / found[0] - 1:.1e}")


if __name__ == "__main__":
    args = arguments(__doc__, studies := {f.__name__: f for f in (write, fit, path, folds, sgd)})
    for study in args.studies:
        with recording(study, args):
            studies[study](args.data)
