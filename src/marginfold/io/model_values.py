"""Turn an estimator into JSON and a list of plain arrays, and back. Decoding runs no code."""

import inspect
import math
from importlib import import_module
from typing import Any

import numpy as np
from scipy import sparse

from marginfold.models.attributes import with_model
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError

# The only estimators and records that a file can name, and their modules under `marginfold`.
CLASSES = {
    "AutoClassifier": "estimators.auto.classifier",
    "AutoRegressor": "estimators.auto.regressor",
    "BlendClassifier": "estimators.blend.classifier",
    "BlendRegressor": "estimators.blend.regressor",
    "ColumnEncoder": "tables.encoder",
    "EventDetector": "estimators.events.detector",
    "FourierDescriptors": "estimators.signals",
    "HoKashyapClassifier": "estimators.ho_kashyap.plain",
    "HoKashyapClassifierCV": "estimators.ho_kashyap.cv",
    "NeighbourDetector": "estimators.neighbours",
    "NoveltyDetector": "estimators.auto.novelty",
    "OFRSelector": "estimators.ofr_selector",
    "OneClassSVM": "estimators.svm.one_class",
    "PerClassClassifier": "estimators.per_class",
    "SVMClassifier": "estimators.svm.plain",
    "SVMClassifierCV": "estimators.svm.cv",
    "SVMRegressor": "estimators.svm.regressor",
    "SVMRegressorCV": "estimators.svm.regressor_cv",
    "Scaler": "tables.scaler",
    "SignalFeatures": "estimators.signals",
}
RECORDS = {
    "Average": "models.blend",
    "Axis": "events.axis",
    "Banks": "features.patches",
    "Cells": "models.blend",
    "Certificate": "models.fitting",
    "Channels": "models.channels",
    "Classes": "models.classes",
    "ClassifierModel": "models.classifier",
    "Clock": "tables.layout",
    "CoarseExpansion": "models.blend",
    "ColumnView": "models.blend",
    "Columns": "models.columns",
    "Coupled": "models.blend",
    "Curved": "models.blend",
    "Curves": "rows.curves",
    "DescriptorPlan": "features.fourier",
    "Descriptors": "models.features",
    "Encoding": "tables.encoder",
    "EventModel": "events.model",
    "Expansion": "models.deciders",
    "Familiarity": "models.familiarity",
    "FamilyFeatures": "models.features",
    "FeaturePlan": "features.family",
    "Finder": "events.model",
    "Framing": "events.tape",
    "Health": "events.health",
    "Iterations": "models.fitting",
    "KernelFunction": "rows.kernel.functions",
    "LibsvmLayout": "tables.layout",
    "Link": "models.link",
    "Namer": "events.namer",
    "Neighbourhood": "models.normality",
    "Normality": "models.normality",
    "Path": "events.decoding",
    "Peaks": "events.decoding",
    "PerClass": "models.composite",
    "Plane": "events.model",
    "Planes": "models.deciders",
    "Prototypes": "models.familiarity",
    "Ranges": "tables.ranges",
    "Reference": "events.model",
    "RecordingsLayout": "tables.layout",
    "RegressorModel": "models.regressor",
    "Scaling": "tables.scaler",
    "Search": "models.fitting",
    "Selection": "models.features",
    "Sensor": "events.sensor",
    "Spelling": "tables.text",
    "Steps": "models.composite",
    "Support": "models.deciders",
    "TableLayout": "tables.layout",
    "Tradeoff": "models.threshold",
    "Tree": "rows.cells",
    "ViewPlan": "features.views",
    "Viewed": "models.blend",
    "Views": "models.views",
    "Verifier": "events.model",
    "Vocabulary": "tables.words",
    "WindowShape": "models.features",
    "WindowsLayout": "tables.layout",
}
# Prediction never uses these, so a splitter or a function there is kept only as its description.
_FOR_TUNING = ("cv", "scoring")


class UnknownPart(Exception):
    """The file names a class, a parameter or a type that this release lacks."""


def is_storable(value: Any) -> bool:
    """Whether this is one of our estimators, and not a subclass."""
    return _is_listed(value, CLASSES)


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
    if _is_listed(value, RECORDS):
        kind, names = type(value).__name__, _field_names(type(value))
        fields = {name: encode(getattr(value, name), arrays, f"{kind}.{name}") for name in names}
        return {"type": "record", "class": kind, "fields": fields}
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
    raise InputError(
        f"Cannot save {where}: a model file holds marginfold's own estimators and plain data, "
        f"not a {type(value).__name__}."
    )


def decode(node: Any, arrays: list[Array], version: int) -> Any:
    """Reverse `encode`, or what wrote an earlier `version`. Records check themselves."""

    def each(nodes: Any) -> list[Any]:
        return [decode(item, arrays, version) for item in nodes]

    def named(key: str) -> dict[str, Any]:
        return dict(zip(node[key], each(node[key].values()), strict=True))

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
            return getattr(sparse, node["type"])(tuple(each(node["parts"])), tuple(node["shape"]))
        case "record":
            return _build(node["class"], RECORDS, named("fields"))
        case "estimator" if version == 1:
            from marginfold.io.model_version1 import migrate  # It imports every kind of model.

            return _estimator(*migrate(node["class"], named("parameters"), named("fitted")))
        case "estimator":
            model = decode(node["model"], arrays, version)
            return _estimator(node["class"], named("parameters"), model)
    raise UnknownPart(f"the type {node['type']!r}")


def _is_listed(value: Any, modules: dict[str, str]) -> bool:
    kind = type(value)
    return kind.__module__ == f"marginfold.{modules.get(kind.__name__)}"


def _field_names(kind: type) -> list[str]:
    return list(inspect.signature(kind).parameters)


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
        "model": entry("model_", vars(estimator).get("model_")),
    }


def _estimator(name: str, parameters: dict[str, Any], model: Any) -> Any:
    estimator = _build(name, CLASSES, parameters)
    return estimator if model is None else with_model(estimator, model)


def _build(name: str, modules: dict[str, str], arguments: dict[str, Any]) -> Any:
    if name not in modules:
        raise UnknownPart(f"the class {name!r}")
    kind = getattr(import_module(f"marginfold.{modules[name]}"), name)
    if not set(arguments) <= set(_field_names(kind)):
        raise UnknownPart(f"other parameters of {name}")
    return kind(**arguments)
