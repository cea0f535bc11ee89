"""The parts of their docstrings that the Auto estimators share."""

import inspect
from string import Template
from typing import TypeVar

Estimator = TypeVar("Estimator", bound=type)

_SHARED = {
    "data_parameters": """
        columns : list of str or dict, default=None
            The columns of a frame to use, or for each its kind: "number", "date", "category" or
            "text". The default is all but those that only name or number the rows.
        drop : list of str, default=None
            Columns to leave out.
        text : list of str, default=None
            Columns to read as free text, besides those that are recognised as such.
        features : transformer, default=None
            Turns each window into a row. The default is `SignalFeatures()` if X has three axes.
        rate : float, default=None
            The windows' samples a second, with which features are named in hertz and seconds.""",
    "last_parameters": """
        layout : Layout, default=None
            How the training file was laid out. `marginfold train` sets it for `marginfold predict`.
        n_jobs : int, default=None
            The number of threads. None uses every core. The result does not depend on it.""",
    "search_attributes": """
        cv_results_ : dict
            Each candidate's `params`, `mean_test_score`, and `share` of the result.
        best_params_, best_score_
            The candidate with the largest share.
        dual_gap_ : ndarray
            The largest relative duality gap of any SVM in the result.""",
    "data_attributes": """
        left_out_ : dict of str to str
            The columns that were taken for IDs, and why.
        features_, preparation_ : estimator
            The fitted steps before the last. `features_` is None unless the rows are windows.""",
}


def described(estimator: Estimator) -> Estimator:
    """Replace each `$name` in the docstring of a class by the shared part of that name."""
    parts = {name: inspect.cleandoc(text) for name, text in _SHARED.items()}
    estimator.__doc__ = Template(inspect.cleandoc(estimator.__doc__ or "")).substitute(parts)
    return estimator
