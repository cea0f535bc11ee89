"""Turn an estimator into JSON and a list of plain arrays, and back. Decoding runs no code."""

import math
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from marginfold.runtime.arrays import Array

# The only classes that a file can name, and their modules under `marginfold`.
CLASSES = {
    "Chain": "estimators.chain",
    "ColumnEncoder": "tables.encoder",
    "FourierDescriptors": "estimators.signals",
    "HoKashyapClassifier": "estimators.ho_kashyap.plain",
    "HoKashyapClassifierCV": "estimators.ho_kashyap.cv",
    "OFRSelector": "estimators.ofr_selector",
    "PerClassClassifier": "estimators.per_class",
    "SVMClassifier": "estimators.svm.plain",
    "SVMClassifierCV": "estimators.svm.cv",
    "Scaler": "tables.scaler",
    "SignalFeatures": "estimators.signals",
}
# Prediction never uses these, so a splitter or a function there is kept only as its description.
_FOR_TUNING = ("cv", "scoring")


class UnknownPart(Exception):
    """The file names a class, a parameter or a type that this release lacks."""


def is_storable(value: Any) -> bool:
    """Whether this is one of our estimators, and not a subclass."""
    kind = type(value)
    return kind.__module__ == f"marginfold.{CLASSES.get(kind.__name__)}"


def fitted_state(estimator: Any) -> dict[str, Any]:
    """Return the attributes that fitting has set."""
    return {name: value for name, value in vars(estimator).items() if _is_fitted_name(name)}


def encode(value: Any, arrays: list[Array], where: str = "the model") -> Any:
    """Return strict JSON for `value`, appending its arrays. Each object has a "type"."""

    def each(values: Any) -> list[Any]:
        return [encode(item, arrays, where) for item in values]

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"type": "float", "value": repr(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | range):
        return each(value)
    if isinstance(value, tuple):
        return {"type": "tuple", "items": each(value)}
    if isinstance(value, dict):
        return {"type": "dict", "keys": each(value), "values": each(value.values())}
    if isinstance(value, np.ma.MaskedArray):
        return {"type": "masked", "parts": each([value.data, np.ma.getmaskarray(value)])}
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"type": "objects", "shape": list(value.shape), "items": each(value.flat)}
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"type": "array", "number": len(arrays) - 1}
    if sparse.issparse(value) and value.format == "csr":
        parts = each([value.data, value.indices, value.indptr])
        kind = "csr_matrix" if sparse.isspmatrix(value) else "csr_array"
        return {"type": kind, "shape": each(value.shape), "parts": parts}
    if is_storable(value):
        return _encode_estimator(value, arrays)
    raise ValueError(
        f"Cannot save {where}: a model file holds marginfold's own estimators and plain data, "
        f"not a {type(value).__name__}."
    )


def decode(node: Any, arrays: list[Array]) -> Any:
    """Reverse `encode`."""

    def each(nodes: Any) -> list[Any]:
        return [decode(item, arrays) for item in nodes]

    if not isinstance(node, dict):
        return each(node) if isinstance(node, list) else node
    match node["type"]:
        case "float":
            return float(node["value"])
        case "tuple":
            return tuple(each(node["items"]))
        case "dict":
            return dict(zip(each(node["keys"]), each(node["values"]), strict=True))
        case "masked":
            return np.ma.MaskedArray(*each(node["parts"]))
        case "objects":
            return np.fromiter(each(node["items"]), object).reshape(node["shape"])
        case "array":
            return arrays[node["number"]]
        case "csr_matrix" | "csr_array":
            matrix = getattr(sparse, node["type"])(tuple(each(node["parts"])), tuple(node["shape"]))
            matrix.check_format(full_check=True)
            return matrix
        case "estimator":
            return _decode_estimator(node, arrays)
    raise UnknownPart(f"the type {node['type']!r}")


def _is_fitted_name(name: str) -> bool:
    return name.endswith("_") and not name.startswith("_")


def _encode_estimator(estimator: Any, arrays: list[Array]) -> dict[str, Any]:
    kind = type(estimator).__name__

    def entry(name: str, value: Any) -> Any:
        try:
            return encode(value, arrays, f"{kind}.{name}")
        except ValueError:
            if name not in _FOR_TUNING:
                raise
            return f"<{type(value).__name__}, not saved>"

    return {
        "type": "estimator",
        "class": kind,
        "parameters": {n: entry(n, v) for n, v in estimator.get_params(deep=False).items()},
        "fitted": {n: entry(n, v) for n, v in fitted_state(estimator).items()},
    }


def _decode_estimator(node: dict[str, Any], arrays: list[Array]) -> Any:
    name = node["class"]
    if name not in CLASSES:
        raise UnknownPart(f"the class {name!r}")
    kind = getattr(import_module(f"marginfold.{CLASSES[name]}"), name)
    parameters = {key: decode(value, arrays) for key, value in node["parameters"].items()}
    try:
        estimator = kind(**parameters)
    except TypeError:
        raise UnknownPart(f"other parameters of {name}") from None
    if not all(map(_is_fitted_name, node["fitted"])):
        raise UnknownPart(f"other attributes of {name}")
    vars(estimator).update({key: decode(value, arrays) for key, value in node["fitted"].items()})
    return estimator
