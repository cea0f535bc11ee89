"""Margin classifiers that tune themselves."""

from importlib import import_module
from typing import Any

# Names load on first use, so that `marginfold --help` imports neither scikit-learn nor Numba.
_MODULE_OF = {
    "AutoClassifier": "estimators.auto.classifier",
    "AutoRegressor": "estimators.auto.regressor",
    "NoveltyDetector": "estimators.auto.novelty",
    "EventDetector": "estimators.events.detector",
    "SVMClassifier": "estimators.svm.plain",
    "SVMClassifierCV": "estimators.svm.cv",
    "SVMRegressor": "estimators.svm.regressor",
    "SVMRegressorCV": "estimators.svm.regressor_cv",
    "OneClassSVM": "estimators.svm.one_class",
    "svm_path": "estimators.svm.path",
    "NotSeparableError": "svm.separability",
    "HoKashyapClassifier": "estimators.ho_kashyap.plain",
    "HoKashyapClassifierCV": "estimators.ho_kashyap.cv",
    "OFRSelector": "estimators.ofr_selector",
    "FourierDescriptors": "estimators.signals",
    "SignalFeatures": "estimators.signals",
    "save_model": "io.model_file",
    "load_model": "io.model_file",
}

__all__ = list(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return __all__
