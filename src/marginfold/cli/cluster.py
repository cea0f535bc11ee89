"""Tell whether a command's data need a Dask cluster."""

from importlib.util import find_spec
from pathlib import Path

from marginfold.io.parquet_folder import is_parquet_folder
from marginfold.runtime.errors import InputError


def needs_cluster(data: Path, scheduler: str | None, are_signals: bool) -> bool:
    """Say whether the data are to be read by Dask, which must then be installed."""
    if are_signals or not is_parquet_folder(data):
        if scheduler is not None:
            raise InputError(f"--scheduler needs a folder of Parquet files, which {data} is not.")
        return False
    if not (find_spec("dask") and find_spec("distributed")):
        raise InputError("A folder of Parquet files needs Dask: pip install 'marginfold[dask]'.")
    return True
