"""Model files: a ZIP archive of one JSON document and NumPy arrays, with no pickle."""

import io
import json
import os
import zipfile
from typing import Any, BinaryIO

import numpy as np

from marginfold.io.atomic import atomic_write
from marginfold.io.model_values import UnknownPart, decode, encode, is_storable
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

FORMAT, VERSION = "marginfold model", 2
_DOCUMENT = "model.json"


def save_model(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator to a file. If writing fails, an older file there stays whole.

    Parameters
    ----------
    model : estimator
        One of marginfold's fitted estimators, or a model from `marginfold train`.
    path : str or path
        The file to write.
    """
    if not is_storable(model):
        raise InputError(f"save_model takes marginfold's estimators, not a {type(model).__name__}.")
    if "model_" not in vars(model):
        raise InputError(f"This {type(model).__name__} is not fitted, so there is nothing to save.")
    arrays: list[Array] = []
    root = encode(model, arrays)
    document = {"format": FORMAT, "version": VERSION, "n_arrays": len(arrays), "model": root}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        # A bare ZipInfo has a fixed date, so equal models give equal files.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), json.dumps(document, allow_nan=False))
        for number, array in enumerate(arrays):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def load_model(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save_model` or `marginfold train` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The model file.

    Returns
    -------
    estimator
        Fitted, and ready to predict.

    Raises
    ------
    ValueError
        If the file is not a model, is damaged, or is from a newer release.
    """
    with open(path, "rb") as file:
        start = file.read(30 + len(_DOCUMENT))  # The first member's header, which ends in its name.
        if not start.startswith(b"PK") or not _DOCUMENT.encode().startswith(start[30:]):
            raise InputError(f"{path} is not a marginfold model file.")
        try:
            return _read(file)
        except UnknownPart as part:
            raise InputError(
                f"{path} uses {part}, so it needs a newer release of marginfold."
            ) from None
        except (ImportError, MemoryError):
            raise
        except Exception as error:  # Damage can surface as almost any error of these decoders.
            raise InputError(f"{path} is damaged or cut short; copy or train it again.") from error


def _read(file: BinaryIO) -> Any:
    with zipfile.ZipFile(file) as archive:
        document = json.loads(_member(archive, _DOCUMENT))
        if document["format"] != FORMAT:
            raise zipfile.BadZipFile("another program's archive")
        if document["version"] not in (1, VERSION):
            raise UnknownPart(f"version {int(document['version'])} of the format")
        arrays = [
            np.lib.format.read_array(io.BytesIO(_member(archive, f"{n}.npy")), allow_pickle=False)
            for n in range(document["n_arrays"])
        ]
    model = decode(document["model"], arrays, document["version"])
    if not is_storable(model) or "model_" not in vars(model):
        raise zipfile.BadZipFile("no fitted estimator")
    return model


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    """Return a member after checking its CRC. None is compressed, so none outgrows the file."""
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise zipfile.BadZipFile("a compressed member")
    return archive.read(name)
