"""What the benchmarks share: the data folder, timers, and tables as Markdown and CSV."""

import argparse
import csv
import multiprocessing
import statistics
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

RESULTS = Path(__file__).parent / "results"
_forked = threading.Event()
# The tables of the current study, each a list of rows after its header.
_tables: list[list[tuple[object, ...]]] = []
# Its ratios to peers, each with the title of its summary and the name of its cell.
_ratios: list[tuple[str, str, float]] = []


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
            print(f"\n{study.__doc__ or study.__name__}")
            with threadpool_limits(n_threads), recording(study.__name__, options):
                study(options)


@contextmanager
def recording(study: str, options: argparse.Namespace) -> Iterator[None]:
    """Write a study's tables to results/SCRIPT_STUDY.csv, unless `--only` left some sets out.

    Tables with the same header share a file. One with another header goes to …_2.csv, and so on.
    """
    _tables.clear()
    _ratios.clear()
    yield
    if _ratios and not options.only:
        _keep_ratios(f"{Path(sys.argv[0]).stem} {study}")
    files: dict[tuple[object, ...], list[tuple[object, ...]]] = {}
    for names, *rows in () if options.only else _tables:
        files.setdefault(names, [names]).extend(rows)
    for number, rows in enumerate(files.values(), 1):
        RESULTS.mkdir(exist_ok=True)
        name = f"{Path(sys.argv[0]).stem}_{study}{f'_{number}' * (number > 1)}.csv"
        with (RESULTS / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)


def _keep_ratios(study: str) -> None:
    """Replace a study's rows in results/ratios.csv, which has those of all studies."""
    path, own = RESULTS / "ratios.csv", pd.DataFrame(_ratios, columns=["title", "cell", "ratio"])
    own.insert(0, "study", study)
    if path.exists():
        own = pd.concat([pd.read_csv(path).query("study != @study"), own])
    own.sort_values("study", kind="stable").to_csv(path, index=False, float_format="%.3g")


def load(path: Path) -> tuple[Any, np.ndarray]:
    """Read a set. A LIBSVM file stays CSR with its own values, or their tf-idf if they count words.

    A CSV table is standardised, since the peers crawl on raw columns.
    """
    if ".csv" in path.suffixes:
        frame = pd.read_csv(path)
        X, y = standardised(frame.iloc[:, :-1].to_numpy(float)), frame.iloc[:, -1].to_numpy()
    else:
        X, y = load_svmlight_file(path)
        X = tf_idf(X) if "counts" in path.name else narrow(X)
    return X, np.unique(y, return_inverse=True)[1]


def standardised(X: Any) -> np.ndarray:
    """Return dense columns of mean 0 and variance 1, for studies of accuracy."""
    dense = X if isinstance(X, np.ndarray) else X.toarray()
    return np.ascontiguousarray(StandardScaler().fit_transform(dense))


def tf_idf(counts: Any) -> Any:
    """Return rows of unit length from word counts."""
    return narrow(TfidfTransformer().fit_transform(counts).tocsr())


def narrow(X: Any) -> Any:
    """Give a CSR matrix sorted 32-bit indices, which some peers need."""
    X.sort_indices()
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X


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


def in_turns(*works: Callable[[], Any], budget: float = 0.8) -> list[tuple[float, Any]]:
    """Return `timed` of each, taking at least two turns, so that a slow spell strikes all alike."""
    end, turns = time.perf_counter() + budget, []
    while len(turns) < 2 or time.perf_counter() < end:
        found = [timed(work, 0.02) for work in works]
        turns.append([seconds for seconds, _ in found])
    best = np.min(turns, axis=0).tolist()
    return [(seconds, result) for seconds, (_, result) in zip(best, found, strict=True)]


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
    """Add a row to the table, with numbers to three figures."""
    cells = tuple(float(f"{c:.3g}") if isinstance(c, float) else c for c in cells)
    _print_row(f"{c:,g}" if isinstance(c, float) else str(c) for c in cells)
    if _tables:
        _tables[-1].append(cells)


def header(*names: str) -> None:
    """Start a table, which is printed as Markdown."""
    _tables.append([names])
    print()
    _print_row(names)
    _print_row(["---"] * len(names))


def _print_row(texts: Iterable[str]) -> None:
    print(f"| {' | '.join(texts)} |", flush=True)


def summary(ratios: dict[str, float], title: str = "All") -> None:
    """Keep some ratios, and print their geometric mean and the worst cell."""
    _ratios.extend((title, cell, ratio) for cell, ratio in ratios.items())
    worst = min(ratios, key=ratios.__getitem__)
    mean = statistics.geometric_mean(ratios.values())
    print(
        f"\n{title}: geometric mean {mean:.3g}x; worst {ratios[worst]:.3g}x ({worst}).", flush=True
    )
