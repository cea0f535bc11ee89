"""Recognise Dask collections without importing Dask."""

from typing import Any

from marginfold.runtime.errors import InputError


def is_lazy(data: Any) -> bool:
    """Say whether this is a Dask collection, which may be larger than memory."""
    return hasattr(type(data), "__dask_graph__")


def refuse_lazy(what: str, data: Any) -> None:
    """Raise for a Dask collection, which NumPy would otherwise load without a word."""
    if is_lazy(data):
        raise InputError(
            f"{what} cannot run on a Dask array or data frame; only the linear SVM can. If the "
            "data fit in memory, call .compute() on them first."
        )
