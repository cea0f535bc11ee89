"""Time the commands, the readers and model files. Tables with no name are simulated."""

import os
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial, wraps
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
from harness import header, in_turns, row, run_studies, timed
from pyarrow import csv as arrow_csv
from sklearn.datasets import dump_svmlight_file, load_svmlight_file
from sklearn.linear_model import LogisticRegression

from marginfold import AutoClassifier, load_model, save_model
from marginfold.io.options import ReadOptions
from marginfold.io.training_data import read_training_data

MARGINFOLD = ["-m", "marginfold"]
GRID_SEARCH = """
import sys, warnings, numpy as np
from sklearn.datasets import load_svmlight_file
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC
warnings.simplefilter("ignore")
X, y = load_svmlight_file(sys.argv[1])
X.indices, X.indptr = X.indices.astype("i4"), X.indptr.astype("i4")
search = GridSearchCV(LinearSVC(loss="hinge"), {"C": np.logspace(-3, 2, 20)}, n_jobs=-1)
search.fit(X, y)
"""


def simulate(n_rows: int, n_columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns)).round(6)
    is_up = X @ rng.normal(size=n_columns) + rng.normal(0, 2, n_rows) > 0
    return pd.DataFrame(X).add_prefix("x").assign(label=np.where(is_up, "up", "down"))


def write_csv(frame: pd.DataFrame, path: Path, repeats: int = 1) -> Path:
    sink = pa.BufferOutputStream()
    arrow_csv.write_csv(pa.Table.from_pandas(frame), sink)
    names, _, rows = sink.getvalue().to_pybytes().partition(b"\n")
    with open(path, "wb") as file:
        file.writelines([names, b"\n", *[rows] * repeats])
    return path


def process(*line: object, **variables: str) -> tuple[float, float]:
    """Run Python, and return its seconds and its peak memory in MiB."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    child = subprocess.Popen([sys.executable, *map(str, line)], env=os.environ | variables, **quiet)
    peak = 0
    # The kernel's own figure for a child starts from its parent's size.
    while child.poll() is None:
        status = Path(f"/proc/{child.pid}/status").read_text().partition("VmHWM:")[2].split()
        peak = int(status[0]) if status else peak
        time.sleep(0.005)
    assert child.returncode == 0, line
    return time.perf_counter() - start, peak / 1024


def best(*line: object) -> float:
    return min(process(*line)[0] for _ in range(3))


def with_scratch(study: Callable[[Path, Path], None]) -> Callable[[Namespace], None]:
    """Give a study the data folder and an empty one."""

    @wraps(study)
    def run(options: Namespace) -> None:
        with TemporaryDirectory() as name:
            study(options.data, Path(name))

    return run


@with_scratch
def waiting(_: Path, scratch: Path) -> None:
    """Small commands, from start to end."""
    data, model = write_csv(simulate(1000, 20), scratch / "small.csv"), scratch / "model"
    imports = best("-c", "import sklearn, numba")
    header("Command", "Seconds", "Beyond importing scikit-learn and Numba")
    row("`import sklearn, numba`", imports, "")
    row("`--help`", best(*MARGINFOLD, "--help"), "")
    for name, line in [
        ("`train`, 1,000 x 20", ["train", data, "-o", model]),
        ("`predict` on it", ["predict", model, data, "-o", scratch / "out.csv"]),
    ]:
        seconds = best(*MARGINFOLD, *line)
        row(name, seconds, seconds - imports)
    first = process(*MARGINFOLD, "train", data, "-o", model, NUMBA_CACHE_DIR=str(scratch))[0]
    row("The first `train`, with compiling", first, first - imports)


@with_scratch
def a9a(folder: Path, scratch: Path) -> None:
    """`train` on a9a, beside one grid search of `LinearSVC`."""
    data = folder / "tabular" / "a9a.libsvm.gz"
    ours = process(*MARGINFOLD, "train", data, "-o", scratch / "model")[0]
    peer = process("-c", GRID_SEARCH, data)[0]
    header("`train` with its nested estimate, s", "One GridSearchCV, s", "Ratio")
    row(ours, peer, peer / ours)


@with_scratch
def comparing(folder: Path, scratch: Path) -> None:
    """`compare`, as a multiple of the default `train`."""
    header("Data", "`train`, s", "`compare`, s", "Multiple")
    for data in folder / "tabular" / "a9a.libsvm.gz", folder / "sparse" / "sms_spam_counts.libsvm":
        train = best(*MARGINFOLD, "train", data, "-o", scratch / "model")
        compare = process(*MARGINFOLD, "compare", data)[0]
        row(data.name.split(".")[0], train, compare, compare / train)


@with_scratch
def one_row(folder: Path, scratch: Path) -> None:
    """One row with categories through a model from `train`, beside numbers through a bare one."""
    header("Data", "Ours, µs", "`LogisticRegression` on as many numbers, µs", "Ours / peer")
    for name, separator, target in ("bank", ";", "y"), ("mushrooms", ",", "class"):
        data, model = folder / "asfound" / f"{name}.csv", scratch / "model"
        process(*MARGINFOLD, "train", data, "--target", target, "-o", model)
        X = pd.read_csv(data, sep=separator).drop(columns=target)
        numbers = simulate(200, X.shape[1])
        y = numbers.pop("label")
        works = (
            partial(load_model(model).predict, X[:1]),
            partial(LogisticRegression().fit(numbers, y).predict, numbers[:1]),
        )
        (ours, _), (peer, _) = in_turns(*works)
        row(name, ours * 1e6, peer * 1e6, ours / peer)


@with_scratch
def reading(_: Path, scratch: Path) -> None:
    """Reading a training file, beside the format's usual reader."""
    header("Format", "Rows x 50", "Peer", "Peer, s", "Ours, s", "Ours / peer")
    for n_rows in (100, 10_000, 1_000_000):
        frame = simulate(n_rows, 50)
        frame.to_parquet(scratch / "data.parquet")
        cases = [
            ("CSV", write_csv(frame, scratch / "data.csv"), pd.read_csv),
            ("Parquet", scratch / "data.parquet", pd.read_parquet),
        ]
        if n_rows <= 10_000:
            rows = str(scratch / "data.libsvm")
            dump_svmlight_file(frame.iloc[:, :-1].to_numpy(), frame["label"] == "up", rows)
            cases.append(("LIBSVM", Path(rows), load_svmlight_file))
        for name, path, read in cases:
            # In turns, since the first use of fresh memory is slow and would favour the second.
            works = partial(read_training_data, path, ReadOptions()), partial(read, path)
            (ours, _), (peer, _) = in_turns(*works, budget=2.0)
            row(name, f"{n_rows:,}", f"`{read.__name__}`", peer, ours, ours / peer)


@with_scratch
def model_files(_: Path, scratch: Path) -> None:
    """Saving and loading a linear model, beside joblib."""
    header("Trained on", "MiB", "Save, ms", "`joblib.dump`, ms", "Load, ms", "`joblib.load`, ms")
    for n_rows in (100, 10_000, 1_000_000):
        frame, ours, peer = simulate(n_rows, 20), scratch / "model", scratch / "pickle"
        model = AutoClassifier("linear").fit(frame.iloc[:, :-1], frame["label"])
        works = [
            lambda model=model, path=ours: save_model(model, path),
            lambda model=model, path=peer: joblib.dump(model, path),
            lambda path=ours: load_model(path),
            lambda path=peer: joblib.load(path),
        ]
        times = [1e3 * timed(work)[0] for work in works]
        row(f"{n_rows:,} x 20", os.path.getsize(ours) / 2**20, *times)


@with_scratch
def streaming(_: Path, scratch: Path) -> None:
    """`predict` on long files."""
    frame, model = simulate(100_000, 50), scratch / "model"
    process(*MARGINFOLD, "train", write_csv(frame[:500], scratch / "data.csv"), "-o", model)
    header("`predict`, rows x 50", "CSV, MiB", "Seconds", "Peak memory, MiB")
    for repeats in (10, 100):
        data = write_csv(frame, scratch / "data.csv", repeats)
        result = process(*MARGINFOLD, "predict", model, data, "-o", scratch / "out.csv")
        row(f"{repeats * len(frame):,}", data.stat().st_size / 2**20, *result)


if __name__ == "__main__":
    studies = waiting, a9a, comparing, one_row, reading, model_files, streaming
    run_studies(__doc__, *studies, n_threads=None)
