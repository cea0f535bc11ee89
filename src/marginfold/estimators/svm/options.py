"""Check the parameters that say how an SVM is to be solved."""

import math
import warnings
from typing import Any, NamedTuple

from sklearn.exceptions import ConvergenceWarning

from marginfold.estimators.svm.kernels import check_kernel
from marginfold.estimators.svm.spaces import SpaceOptions
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import (
    check_choice,
    check_count,
    check_flag,
    check_n_jobs,
    check_number,
)
from marginfold.svm import losses
from marginfold.svm.problem import Loss, Settings
from marginfold.svm.rounding import ROUNDING_ALONE
from marginfold.svm.units import PLAIN, Units
from marginfold.tuning.targets import Targets

LINEAR_SOLVERS = ("auto", "newton", "dcd")
SOLVERS = (*LINEAR_SOLVERS, "smo")
ADVICE = "Raise max_iter or tol, or scale the features."
CLASS_LOSSES = ("hinge", "squared_hinge")


class SVMOptions(NamedTuple):
    """The checked parameters of an SVM, other than those that a search can choose."""

    space: SpaceOptions
    settings: Settings
    multi_class: str
    n_jobs: int | None
    loss: str = "hinge"
    quantile: float = 0.5

    def loss_at(self, params: dict[str, float]) -> Loss:
        """Return the loss of one setting of C and the loss's own parameter."""
        match self.loss:
            case "hinge":
                return losses.hinge(params["C"], params["tau"])
            case "squared_hinge":
                return losses.squared_hinge(params["C"])
            case "insensitive":
                return losses.insensitive(params["C"], params["epsilon"])
        return losses.quantile(params["C"], self.quantile)

    def units_of(self, targets: Targets) -> Units:
        """Return the units in which to solve. Classes are ±1 already."""
        if not targets.is_numeric:
            return PLAIN
        return Units.of(targets.codes, targets.sample_weight, self.space.fit_intercept)


def svm_options(estimator: Any, loss: str, multi_class: str = "ovr") -> SVMOptions:
    """Check the parameters that classifiers and regressors both have."""
    settings = check_settings(
        estimator.tol, estimator.max_iter, estimator.solver, estimator.screening, SOLVERS
    )
    space = SpaceOptions(
        check_kernel(estimator.kernel, estimator.degree, estimator.coef0),
        check_flag("fit_intercept", estimator.fit_intercept),
        settings.solver,
        check_number("cache_size", estimator.cache_size, 0.0, ends="()"),
    )
    return SVMOptions(space, settings, multi_class, check_n_jobs(estimator.n_jobs), loss)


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


def check_pinball(loss: Any, tau: float) -> None:
    """Refuse the pinball loss with the squared hinge."""
    if loss == "squared_hinge" and tau > 0.0:
        raise InputError(f"loss='squared_hinge' needs tau=0, not tau={tau:g}. Use loss='hinge'.")


def warn_if_short(
    gap: float, settings: Settings, stacklevel: int = 3, advice: str = ADVICE
) -> None:
    """Warn if a solve ended with a relative gap above the tolerance."""
    if not gap <= max(settings.tol, ROUNDING_ALONE):
        warnings.warn(
            f"The solver stopped at a relative duality gap of {gap:.3g}, short of "
            f"tol={settings.tol:g}. {advice}",
            ConvergenceWarning,
            stacklevel=stacklevel,
        )
