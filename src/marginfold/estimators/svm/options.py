"""Check the parameters that say how an SVM is to be solved."""

import math
import warnings
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from marginfold.estimators.svm.kernels import check_kernel
from marginfold.estimators.svm.multi_class import MULTI_CLASS
from marginfold.estimators.svm.spaces import SpaceOptions
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_n_jobs,
    check_number,
)
from marginfold.svm.problem import Settings
from marginfold.svm.rounding import ROUNDING_ALONE

LINEAR_SOLVERS = ("auto", "newton", "dcd")
SOLVERS = (*LINEAR_SOLVERS, "smo")


class SVMOptions(NamedTuple):
    """The checked parameters of an SVM, other than those that a search can choose."""

    space: SpaceOptions
    settings: Settings
    multi_class: str
    n_jobs: int | None


def svm_options(estimator: Any) -> SVMOptions:
    """Check the parameters that every SVM estimator has."""
    settings = check_settings(
        estimator.tol, estimator.max_iter, estimator.solver, estimator.screening, SOLVERS
    )
    space = SpaceOptions(
        check_kernel(estimator.kernel, estimator.degree, estimator.coef0),
        check_flag("fit_intercept", estimator.fit_intercept),
        settings.solver,
        check_number("cache_size", estimator.cache_size, 0.0, ends="()"),
    )
    multi_class = check_choice("multi_class", estimator.multi_class, MULTI_CLASS)
    return SVMOptions(space, settings, multi_class, check_n_jobs(estimator.n_jobs))


def check_settings(
    tol: Any, max_iter: Any, solver: Any, screening: Any, solvers: tuple[str, ...] = LINEAR_SOLVERS
) -> Settings:
    """Check the parameters that say how to solve."""
    return Settings(
        check_number("tol", tol, 0.0),
        check_count("max_iter", max_iter),
        check_choice("solver", solver, solvers),
        check_flag("screening", screening),
    )


def check_hard_margin(C: float, tau: float) -> None:
    """Refuse the pinball loss with a hard margin."""
    if math.inf == C and tau > 0.0:
        raise InputError(f"C=inf is the hard margin, which needs tau=0, not tau={tau:g}.")


def warn_if_short(gap: float, settings: Settings, stacklevel: int = 3) -> None:
    """Warn if a solve ended with a relative gap above the tolerance."""
    if not gap <= max(settings.tol, ROUNDING_ALONE):
        warnings.warn(
            f"The solver stopped at a relative duality gap of {gap:.3g}, short of "
            f"tol={settings.tol:g}. Raise max_iter or tol, or scale the features.",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
