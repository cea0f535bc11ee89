"""Sensor windows from an .npz or .ts file, a folder, or a table with a row for each sample."""

from pathlib import Path

from marginfold.io.options import ReadOptions
from marginfold.io.parquet_folder import is_parquet_folder
from marginfold.io.windows.folder import read_folder
from marginfold.io.windows.long import read_long
from marginfold.io.windows.new import new_windows
from marginfold.io.windows.npz import read_npz
from marginfold.io.windows.training import training_windows
from marginfold.io.windows.ts import is_ts, read_ts
from marginfold.tables.dataset import Dataset
from marginfold.tables.layout import WindowsLayout


def holds_windows(path: Path, options: ReadOptions) -> bool:
    """Whether the data are sensor windows. Unasked, a folder of Parquet files is one table."""
    if options.window_column or options.rate:
        return True
    return not is_parquet_folder(path) if path.is_dir() else _is_npz(path) or is_ts(path)


def _is_npz(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def read_windows(path: Path, options: ReadOptions, layout: WindowsLayout | None = None) -> Dataset:
    """Read windows to train on or, given the `layout` of those that were, windows to predict."""
    options.refuse("sensor windows", "category", "text")
    of_file = read_npz if _is_npz(path) else read_ts if is_ts(path) else read_long
    found = (read_folder if path.is_dir() else of_file)(path, options, layout)
    if layout is None:
        return training_windows(found, path, options)
    return new_windows(found, path, options, layout)
