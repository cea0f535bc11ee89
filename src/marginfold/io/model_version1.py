"""Read format version 1, which stored an estimator's attributes, as today's records.

Each function takes an estimator's parameters and its attributes, named without the last `_`.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from marginfold.features.family import FeaturePlan
from marginfold.features.fourier import DescriptorPlan
from marginfold.features.signal_features import feature_names
from marginfold.models.checks import require
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.columns import Columns
from marginfold.models.composite import PerClass, Steps
from marginfold.models.deciders import Expansion, Planes, Support
from marginfold.models.features import Descriptors, FamilyFeatures, Selection, WindowShape
from marginfold.models.fitting import Certificate, Iterations, Search
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.tables.encoder import Encoding
from marginfold.tables.layout import Layout, LibsvmLayout, TableLayout, WindowsLayout
from marginfold.tables.ranges import Ranges
from marginfold.tables.scaler import Scaling
from marginfold.tables.text import Spelling

Parameters = dict[str, Any]


def migrate(
    name: str, parameters: Parameters, fitted: dict[str, Any]
) -> tuple[str, Parameters, Any]:
    """Return today's class, parameters and model, or None, for an estimator of the class `name`."""
    if parameters.get("spelling"):
        parameters["spelling"] = Spelling(**parameters["spelling"])
    if parameters.get("layout"):
        parameters["layout"] = _layout(**parameters["layout"])
    if "kinds_" in fitted:
        parameters["columns"] = fitted["kinds_"]
    old = SimpleNamespace(**{key.removesuffix("_"): value for key, value in fitted.items()})
    model = _MODEL_OF[name](parameters, old) if fitted else None
    if name == "Chain":
        return "AutoClassifier", _auto_parameters(parameters, old), model
    return name, parameters, model


def _auto_parameters(chain: Parameters, old: Any) -> Parameters:
    """Return the options that `train` was given, from the steps that it made of them."""
    select = hasattr(chain["classifier"], "selector")
    search = chain["classifier"].classifier if select else chain["classifier"]
    is_svm = hasattr(search, "kernel")
    return {
        "kernel": search.kernel if is_svm else "linear",
        # Some scorers were saved only as a description in brackets.
        "scoring": None if str(search.scoring).startswith("<") else search.scoring,
        "class_weight": search.class_weight,
        "columns": getattr(old.preparation, "kinds_", None),
        "features": chain["features"],
        "taus": search.taus if is_svm else None,
        "method": "svm" if is_svm else "ho-kashyap",
        "select": select,
        "layout": chain["layout"],
    }


def _layout(kind: str, **fields: Any) -> Layout:
    if kind == "libsvm":
        return LibsvmLayout(**fields)
    if kind == "windows":
        return WindowsLayout(*fields.pop("shape"), **fields)
    return TableLayout(spelling=Spelling(**fields.pop("spelling")), **fields)


def _columns(old: Any) -> Columns:
    return Columns(old.n_features_in, getattr(old, "feature_names_in", None))


def _search(old: Any) -> Search | None:
    if not hasattr(old, "cv_results"):
        return None
    search = Search(old.cv_results, old.best_index, old.n_splits)
    require(search.best_params == old.best_params, "one chosen candidate")
    return search


def _svm(parameters: Parameters, old: Any) -> ClassifierModel:
    classes = Classes(old.classes, paired=hasattr(old, "pairs"))
    if classes.pairs is not None:
        require(np.array_equal(old.pairs, classes.pairs), "every pair of classes, in order")
    certificate = Certificate(old.dual_gap, old.n_iter, old.n_passes)
    decider = _svm_decider(parameters, old)
    return ClassifierModel(_columns(old), decider, classes, certificate, _search(old))


def _svm_decider(parameters: Parameters, old: Any) -> Planes | Expansion:
    if not hasattr(old, "support"):
        return Planes(old.coef, old.intercept)
    # The number of training rows was not stored, but a precomputed kernel has as many columns.
    n_rows = int(old.support.max(initial=-1)) + 1
    if hasattr(old, "coef"):
        return Planes(old.coef, old.intercept, Support(n_rows, old.support, old.dual_coef))
    vectors = getattr(old, "support_vectors", None)
    support = Support(old.n_features_in if vectors is None else n_rows, old.support, old.dual_coef)
    function = KernelFunction(
        parameters["kernel"], degree=parameters["degree"], coef0=parameters["coef0"]
    )
    if function.has_gamma:
        function = function._replace(gamma=old.gamma)
    return Expansion(function, vectors, support, old.intercept)


def _ho_kashyap(_: Parameters, old: Any) -> ClassifierModel:
    planes, training = Planes(old.coef, old.intercept), Iterations(old.outcomes, old.n_iter)
    return ClassifierModel(_columns(old), planes, Classes(old.classes), training, _search(old))


def _per_class(_: Parameters, old: Any) -> ClassifierModel:
    decider = PerClass(old.n_features_in, old.features, old.classifiers)
    return ClassifierModel(_columns(old), decider, Classes(old.classes))


def _selector(_: Parameters, old: Any) -> Selection:
    return Selection(_columns(old), old.ranking, old.risks)


def _descriptors(parameters: Parameters, old: Any) -> Descriptors:
    paired = parameters["channels"] == "complex"
    plan = DescriptorPlan(parameters["n_descriptors"], paired, parameters["taper"])
    return Descriptors(WindowShape(_columns(old), *old.window_shape), plan)


def _signal_features(parameters: Parameters, old: Any) -> FamilyFeatures:
    windows, paired = WindowShape(_columns(old), *old.window_shape), parameters["channels"]
    plan = FeaturePlan(
        old.families, windows.n_channels, windows.n_times, paired == "complex", old.levels
    )
    no_levels = plan._replace(levels=old.levels[:, :, :0])
    n_outputs = len(feature_names(no_levels, [""] * windows.n_channels))
    if "levels" in old.families:
        # The width was not stored. Levels filled it up to 999, with 3 to 15 for each series.
        n_series = old.levels.shape[0] * old.levels.shape[1]
        n_outputs += n_series * min(max((999 - n_outputs) // n_series, 3), 15)
    return FamilyFeatures(windows, plan, n_outputs)


def _encoder(_: Parameters, old: Any) -> Encoding:
    ranges = Ranges.unbounded(len(old.kinds))
    return Encoding(old.kinds, old.mean, old.factor, old.flagged, old.levels, old.sparse, ranges)


def _scaler(_: Parameters, old: Any) -> Scaling:
    ranges = Ranges.unbounded(len(old.columns))
    return Scaling(_columns(old), old.columns, old.mode, old.mean, old.factor, ranges)


def _chain(_: Parameters, old: Any) -> Steps:
    require(np.array_equal(old.classes, old.classifier.classes_), "one list of classes")
    return Steps(old.features, old.preparation, old.classifier)


_MODEL_OF = {
    "Chain": _chain,
    "ColumnEncoder": _encoder,
    "FourierDescriptors": _descriptors,
    "HoKashyapClassifier": _ho_kashyap,
    "HoKashyapClassifierCV": _ho_kashyap,
    "OFRSelector": _selector,
    "PerClassClassifier": _per_class,
    "SVMClassifier": _svm,
    "SVMClassifierCV": _svm,
    "Scaler": _scaler,
    "SignalFeatures": _signal_features,
}
