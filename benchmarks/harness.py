"""What the benchmarks share: the data folder, timers and Markdown tables."""

import argparse
import multiprocessing
import statistics
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

_forked = threading.Event()


def arguments(description: str | None, studies: Iterable[str]) -> argparse.Namespace:
    """Parse `DATA [STUDY ...] [--only NAME ...]`."""
    known = list(studies)
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="folder with tabular/, sparse/ and signals/")
    parser.add_argument("studies", nargs="*", default=known, help=f"any of {', '.join(known)}")
    parser.add_argument("--only", nargs="+", default=[], help="names of the data sets to use")
    return parser.parse_args()


def run_studies(
    description: str | None, *studies: Callable[[argparse.Namespace], None], n_threads: int | None
) -> None:
    """Run the studies named on the command line, with BLAS held to `n_threads`."""
    options = arguments(description, [study.__name__ for study in studies])
    for study in studies:
        if study.__name__ in options.studies:
            print(f"\n{study.__doc__}")
            with threadpool_limits(n_threads):
                study(options)


def load(path: Path) -> tuple[Any, np.ndarray]:
    """Read a set: word counts as sparse tf-idf, anything else dense and standardised."""
    if ".csv" in path.suffixes:
        frame = pd.read_csv(path)
        X, y = frame.iloc[:, :-1].to_numpy(float), frame.iloc[:, -1].to_numpy()
    else:
        X, y = load_svmlight_file(path)
    y = np.unique(y, return_inverse=True)[1]
    if "counts" in path.name:
        X = TfidfTransformer().fit_transform(X).tocsr()
        X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
        return X, y
    dense = X if isinstance(X, np.ndarray) else X.toarray()
    return np.ascontiguousarray(StandardScaler().fit_transform(dense)), y


def data_sets(folder: Path, only: Sequence[str] = ()) -> Iterator[tuple[str, Any, np.ndarray]]:
    """Yield the name, rows and labels of each training set in a folder, smallest file first."""
    for path in sorted(folder.iterdir(), key=lambda path: path.stat().st_size):
        name = path.name.split(".")[0]
        if ".t" not in path.suffixes and (not only or name in only):
            yield name, *load(path)


def timed(work: Callable[[], Any], budget: float = 0.1) -> tuple[float, Any]:
    """Return the best time and the result, repeating for `budget` seconds. Compile first."""
    if _forked.is_set():
        # After a fork, OpenBLAS starts new threads, which spin for a while and would share a core.
        _forked.clear()
        with threadpool_limits(1):
            time.sleep(0.15)
    times: list[float] = []
    while sum(times) < budget:
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def within(seconds: float, work: Callable[[], Any]) -> Any:
    """Return `work()` from a forked process, or None if it takes longer than `seconds`."""
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    _forked.clear()
    process = context.Process(target=lambda: sender.send(work()))
    process.start()
    sender.close()
    try:
        return receiver.recv() if receiver.poll(seconds) else None
    finally:
        process.kill()
        process.join()
        _forked.set()


def row(*cells: object) -> None:
    """Print one row of a Markdown table, with numbers to three figures."""
    texts = (f"{float(f'{c:.3g}'):,g}" if isinstance(c, float) else str(c) for c in cells)
    print(f"| {' | '.join(texts)} |", flush=True)


def header(*names: str) -> None:
    """Start a Markdown table."""
    print()
    row(*names)
    row(*["---"] * len(names))


def summary(ratios: dict[str, float]) -> None:
    """Print the geometric mean and the worst cell."""
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    print(f"\nGeometric mean {mean:.3g}x; worst {ratios[worst]:.3g}x ({worst}).", flush=True)
