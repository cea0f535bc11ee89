"""How an estimator holds its record, `model_`, and shows it as scikit-learn's attributes."""

import copy
from operator import attrgetter
from typing import Any, Generic, TypeVar

from sklearn.exceptions import NotFittedError

from marginfold.models.checks import require

Record = TypeVar("Record")


class Fitted(Generic[Record]):
    """Declares `model_` and its class. Reading it raises `NotFittedError` until `fit` sets it."""

    def __init__(self, kind: type[Record]) -> None:
        self.kind = kind

    def __get__(self, estimator: Any, owner: type) -> Record:
        if estimator is None:
            return self  # type: ignore[return-value]
        raise NotFittedError(f"This {owner.__name__} is not fitted yet. Call 'fit' first.")


class View:
    """A read-only attribute, found at a dotted path in `model_`, and there under any `key`.

    It is absent where the model has no such part, and where the value is None unless `or_none`.
    """

    def __init__(self, path: str, *, key: Any = None, or_none: bool = False) -> None:
        self.read, self.key, self.or_none = attrgetter(path), key, or_none

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        model = estimator.model_
        try:
            value = self.read(model)
            value = value if self.key is None else value[self.key]
        except (AttributeError, KeyError):
            value = None
        if value is None and not self.or_none:
            raise AttributeError(f"This {owner.__name__} has no {self.name}, as it was fitted.")
        return value

    def __set__(self, estimator: Any, value: Any) -> None:
        raise AttributeError(f"{self.name} is part of the fitted model, and cannot be set.")


def with_model(estimator: Any, model: Any) -> Any:
    """Return a copy of an estimator that holds a model from elsewhere, such as a file."""
    kind = type(estimator).model_.kind
    require(isinstance(model, kind), f"to be a {kind.__name__}, not a {type(model).__name__}")
    holder = copy.copy(estimator)
    holder.model_ = model
    return holder
