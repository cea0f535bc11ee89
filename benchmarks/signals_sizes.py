"""Time the signal transformers, the window readers and the report, on simulated inputs.

The data folder is not read.
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from harness import header, row, run_studies, timed

from marginfold import AutoClassifier, FourierDescriptors, SignalFeatures
from marginfold.evaluation.nested import HeldOut
from marginfold.io.options import ReadOptions
from marginfold.io.windows.reader import read_windows
from marginfold.report.page import write_train_report
from marginfold.tables.dataset import Dataset

SHAPES = (
    (100, 3, 128, "float64"),
    (100, 2, 30_000, "float64"),
    (10_000, 3, 128, "float32"),
    (1_000, 32, 250, "float32"),
    (1_000_000, 1, 24, "float32"),
)


def noise(*shape, dtype="float64"):
    return np.random.default_rng(0).standard_normal(shape, dtype)


def transforms(_):
    header("Windows", "Type", "Transformer", "One thread, ms", "Two, ms", "One read, ms")
    for *shape, dtype in SHAPES:
        X = noise(*shape, dtype=dtype)
        read = timed(X.sum)[0]
        for model in (FourierDescriptors().fit(X), SignalFeatures().fit(X)):
            model.transform(X[:1])
            times = [
                timed(lambda X=X, m=model, n=n: m.set_params(n_jobs=n).transform(X).shape)[0]
                for n in (1, 2)
            ]
            name = " x ".join(f"{n:,}" for n in shape)
            row(name, dtype, type(model).__name__, *(1e3 * t for t in (*times, read)))


def readers(_):
    header("Source", "Seconds", "pandas.read_csv alone")
    X = noise(2000 * 200, 3).round(4)
    frame = pd.DataFrame(X, columns=list("xyz")).assign(time=np.arange(len(X)) / 100)
    with tempfile.TemporaryDirectory() as name:
        long, folder = Path(name) / "long.csv", Path(name) / "classes"
        numbers = np.arange(len(X)) // 200
        frame.assign(window=numbers, label=numbers % 2).to_csv(long, index=False)
        for number, rows in frame.groupby(numbers):
            (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
            rows.to_csv(folder / str(number % 2) / f"{number}.csv", index=False)
        ours = timed(lambda: read_windows(long, ReadOptions(window="window", order="time")), 0.5)[0]
        row("Long CSV, 2,000 windows of 3 x 200", ours, timed(lambda: pd.read_csv(long), 0.5)[0])
        ours = timed(lambda: read_windows(folder, ReadOptions()), 0.5)[0]
        peer = timed(lambda: [pd.read_csv(path) for path in folder.rglob("*.csv")])[0]
        row("The same as 2,000 files", ours, peer)


def report_inputs(n_rows, n_classes, shape):
    """Fit on a sample, since only the report is timed."""
    y = np.char.add("class ", (np.arange(n_rows) % n_classes).astype(str))
    X = noise(n_rows, *shape, dtype="float32")
    X[..., : shape[-1] // 2].T[...] += np.arange(n_rows) % n_classes
    model = AutoClassifier("linear").fit(X[:130], y[:130])
    scores = noise(n_rows, n_classes) + 2 * (y[:, None] == model.classes_)
    held_out = HeldOut(model.classes_, np.arange(n_rows), model.classes_.searchsorted(y), scores)
    return Dataset(X, y, name="simulated"), model, held_out, [], {}


def reports(_):
    header("Rows", "Classes", "Each row", "Seconds", "kB")
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "report.html"
        write_train_report(path, *report_inputs(100, 2, (2, 24)))  # Load the fonts.
        for n_rows, shape in ((100, (20,)), (10_000, (6, 500)), (1_000_000, (20,))):
            for n_classes in (2, 26):
                inputs = report_inputs(n_rows, n_classes, shape)
                seconds = timed(lambda inputs=inputs: write_train_report(path, *inputs))[0]
                size = " x ".join(map(str, shape))
                row(f"{n_rows:,}", n_classes, size, seconds, path.stat().st_size / 1e3)


if __name__ == "__main__":
    run_studies(__doc__, transforms, readers, reports, n_threads=None)
