"""Turn labels and weights into one-against-rest problems."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import check_array, column_or_1d

from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_number
from marginfold.tuning.folds import Truth


class Targets(NamedTuple):
    """The classes and weights of the training rows.

    A row of weight zero counts as absent, so a class that has only such rows is not in `classes`.
    Their code is 0. A numeric target has no classes, and its codes are its values.
    """

    labels: Array
    classes: Array
    codes: Array  # Each row's index into `classes`.
    sample_weight: Array | None
    class_weight: Array | None  # One factor for each class, unless `balanced`.
    balanced: bool

    @property
    def is_numeric(self) -> bool:
        """Whether the target is a number."""
        return not len(self.classes)

    @property
    def n_problems(self) -> int:
        """One problem for two classes or a number; otherwise one for each class."""
        return 1 if len(self.classes) <= 2 else len(self.classes)

    def positive_class(self, problem: int) -> int:
        """Return the code of the class that a problem sets against the rest."""
        return 1 if len(self.classes) == 2 else problem

    def truth(self) -> Truth:
        """Return what folds and scores must know of the rows."""
        return Truth(self.codes, len(self.classes), self.sample_weight)

    def signs(self, problem: int) -> Array:
        """Return +1.0 for the rows of a problem's class and -1.0 for the rest."""
        return np.where(self.codes == self.positive_class(problem), 1.0, -1.0)

    def positive_rows(self) -> Array:
        """Mark the rows of each problem's class, in an array shaped (n_samples, n_problems)."""
        return self.codes[:, None] == list(map(self.positive_class, range(self.n_problems)))

    def sample_weights(self, train: Array | None = None) -> Array:
        """Return a new array of every row's sample weight, zero outside the rows `train`."""
        n_rows = len(self.codes)
        weights = np.ones(n_rows) if train is None else np.bincount(train, minlength=n_rows) * 1.0
        if self.sample_weight is not None:
            weights *= self.sample_weight
        return weights

    def weights(self, train: Array | None = None) -> Array:
        """Return `sample_weights(train)` times the class weights of a fit on those rows."""
        weights = self.sample_weights(train)
        if self.balanced:
            totals = np.bincount(self.codes, weights)
            share = totals.sum() / np.count_nonzero(totals)
            weights *= (share / np.where(totals > 0, totals, 1.0))[self.codes]
        elif self.class_weight is not None:
            weights *= self.class_weight[self.codes]
        return weights


def plain_labels(y: Any) -> Any:
    """Return NumPy's `StringDType` as objects. It searches wrongly, and cannot be saved."""
    return y.astype(object) if isinstance(y, np.ndarray) and y.dtype.kind == "T" else y


def encode_targets(
    y: Any, n_rows: int, sample_weight: Any = None, class_weight: Any = None
) -> Targets:
    """Check the labels and weights of `n_rows` rows, and number the classes in sorted order."""
    labels = label_vector(y, n_rows)
    classes, codes = _number_classes(labels)
    weights = None if sample_weight is None else weight_vector(sample_weight, n_rows)
    balanced = isinstance(class_weight, str) and class_weight == "balanced"
    factors = None if class_weight is None or balanced else _class_factors(class_weight, classes)
    if factors is not None and not factors.all():
        weights = (factors > 0)[codes] * (1.0 if weights is None else weights)
    if weights is not None:
        present = np.bincount(codes, weights) > 0
        if not present.any():
            raise InputError("Every weight is zero. At least two classes need a positive weight.")
        if not present.all():
            classes, codes = classes[present], ((np.cumsum(present) - 1) * present)[codes]
            factors = None if factors is None else factors[present]
    if len(classes) < 2:
        among = "" if weights is None else " among the rows of positive weight"
        raise InputError(
            f"y has only one class{among}, {classes.tolist()[0]!r}. A classifier needs two or more."
        )
    return Targets(labels, classes, codes, weights, factors, balanced)


def label_vector(y: Any, n_rows: int) -> Array:
    """Return y as a vector with an entry for each of `n_rows` rows."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    labels = plain_labels(np.asarray(y))
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    if len(labels) != n_rows:
        raise InputError(
            f"X and y have inconsistent numbers of samples: {n_rows} rows and {len(labels)} labels."
        )
    return labels


def _number_classes(labels: Array) -> tuple[Array, Array]:
    kind = labels.dtype.kind
    if kind == "O":
        return _number_objects(labels.tolist())
    if kind in "biuf":  # For numbers, a sort takes a fraction of the time of `np.unique`.
        ordered = np.sort(labels, stable=labels.itemsize <= 2)  # Then it is a radix sort.
        classes = np.concatenate([ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]])
    else:
        classes = np.unique(labels)
    if kind == "f":
        if not (math.isfinite(classes[0]) and math.isfinite(classes[-1])):
            raise InputError("Input y contains NaN or infinity. Remove the rows with no label.")
        if fraction := next((label for label in classes.tolist() if label % 1.0), 0.0):
            raise InputError(
                f"Unknown label type: y looks continuous, with values such as {fraction:g}. "
                "Class labels must be whole numbers or strings."
            )
    return classes, classes.searchsorted(labels)


def _number_objects(labels: list[Any]) -> tuple[Array, Array]:
    """Hashing is many times faster than sorting Python objects."""
    distinct = set(labels)
    if all(isinstance(label, str) for label in distinct):
        code_of = {label: code for code, label in enumerate(sorted(distinct))}
        codes = np.fromiter(map(code_of.__getitem__, labels), np.intp, len(labels))
        return np.array(list(code_of), dtype=object), codes
    kinds = ", ".join(sorted({type(label).__name__ for label in distinct}))
    raise InputError(
        f"Unknown label type: y holds Python objects ({kinds}). Give it as strings or as an "
        "array of whole numbers, with no missing value (None or NaN)."
    )


def weight_vector(sample_weight: Any, n_rows: int) -> Array:
    """Return a finite float64 weight, not negative, for each of `n_rows` rows."""
    if isinstance(sample_weight, int | float | np.number):
        weights = np.full(n_rows, float(sample_weight))
    elif type(sample_weight) is np.ndarray and sample_weight.dtype.kind in "fiub":
        weights = sample_weight.astype(np.float64, copy=False)
    else:
        weights = check_array(
            sample_weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight"
        )
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    if not math.isfinite(weights.max()):
        raise InputError("sample_weight contains NaN or infinity.")
    if weights.min() < 0:
        raise InputError("Negative values in sample_weight are not allowed.")
    return weights


def _class_factors(class_weight: Any, classes: Array) -> Array:
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    names = classes.tolist()
    unknown = [name for name in class_weight if name not in names]
    # A fold may lack a class, so a spare key is a mistake only if some class has no key.
    if unknown and any(name not in class_weight for name in names):
        raise InputError(f"class_weight names {unknown}, but the classes in y are {names}.")
    return np.array(
        [check_number(f"class_weight[{name!r}]", class_weight.get(name, 1.0), 0) for name in names]
    )
