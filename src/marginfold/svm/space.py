"""The training rows in the form that a kernel needs, and one fit on them."""

from typing import NamedTuple, Protocol

import numpy as np

from marginfold.runtime.arrays import Array
from marginfold.svm.losses import make_problem
from marginfold.svm.path import MOVE_FOR_NEW_LOSS
from marginfold.svm.problem import Loss, Problem, Settings, Solution, relative_gap
from marginfold.svm.rounding import EPSILON
from marginfold.svm.solve import Solver, solve
from marginfold.svm.units import PLAIN, Units

# Few rows are solved exactly unless the tolerance asks for less than this default.
_USUAL_TOL = Settings().tol
_SMALL_MOVE = 0.01


class Plane(NamedTuple):
    """One problem's model, with a relative gap that is true of these very numbers.

    `coef` is w: on the caller's own columns for a linear space, and on the rows for a kernel.
    """

    coef: Array
    intercept: float
    beta: Array
    gap: float
    n_iter: int
    n_passes: float
    dual: float

    @classmethod
    def of(
        cls, solution: Solution, coef: Array, intercept: float, bound: tuple[float, float, float]
    ) -> "Plane":
        """Apply what `rounding.worst_gap` returned."""
        factor, dual, gap = bound
        coef = coef if factor == 1.0 else factor * coef
        counts = solution.n_iter, solution.n_passes
        return cls(coef, factor * intercept, solution.beta, relative_gap(gap, dual), *counts, dual)

    def charged(self, cost: float) -> "Plane":
        """Allow for an objective that is up to `cost` higher. One of 0 has no share to charge."""
        share = 2.0 * cost / abs(self.dual) if self.dual else 0.0
        return self._replace(gap=min(self.gap + share, 1.0))


class Space(Protocol):
    """Training rows, shared by all classes, folds and grid points."""

    fit_intercept: bool

    def solver(self, settings: Settings) -> Solver:
        """Return a new solver, for one thread."""

    def subset(self, index: Array) -> "Space":
        """Return the space of some of the rows, whose numbers rise."""

    def warm_weights(self, coef: Array, beta: Array) -> Array:
        """Return w, in the solver's form, from a fitted model's coefficients and multipliers."""

    def hyperplane(self, solution: Solution) -> tuple[Array, float]:
        """Return w and b as `Plane` has them, but with no gap."""

    def keep(self, problem: Problem, solution: Solution, settings: Settings) -> Plane:
        """Return a solution as a certified model."""

    def values(self, coef: Array, index: Array, rows: Array) -> Array:
        """Return w·x for any `rows`, where `coef` is from `subset(index)`."""

    def default_Cs(self, row_weights: Array, count: int) -> Array:
        """Return `count` values of C, evenly spaced in their logarithm, to three figures."""

    def is_brief(self, n_problems: int) -> bool:
        """Say whether a fit is too short to be worth a thread."""

    def is_responsive(self) -> bool:
        """Say whether each of the solver's compiled calls ends within about a second."""

    def leave_one_out_is_cheap(self, n_problems: int, n_candidates: int) -> bool:
        """Say whether leave-one-out takes about a second at most."""


def fit_plane(
    space: Space,
    settings: Settings,
    loss: Loss,
    targets: Array,
    row_weights: Array,
    earlier: tuple[Array, Array] | None = None,
    units: Units = PLAIN,
) -> Plane:
    """Solve for a model to keep. A few rows are solved exactly, which costs little more.

    `earlier` holds the w and β of a fit to start from, whose loss and rows may have been different.
    All is in the target's own units; only the solver works in `units`.
    """
    solver = space.solver(settings)
    problem = make_problem(
        units.loss(loss), units.targets(targets), row_weights, space.fit_intercept
    )
    few = len(targets) <= solver.few_rows and settings.tol <= _USUAL_TOL
    start, move, tol = None, 1.0, 0.0 if few else settings.tol
    if earlier is not None:
        beta = np.clip(earlier[1] / units.scale, problem.lower, problem.upper)
        weights = space.warm_weights(*earlier) / units.scale
        start, move = solver.certify(problem, beta, weights, 0.0), _SMALL_MOVE
        if start.relative_gap <= settings.tol:
            tol = settings.tol
        else:
            start, move = solver.adapt(problem, start), MOVE_FOR_NEW_LOSS
    solution = solve(solver, problem, start, move, tol)
    plane = _kept(space, solver, problem, solution)
    return plane if units == PLAIN else _restored(plane, problem, units)


def _kept(space: Space, solver: Solver, problem: Problem, solution: Solution) -> Plane:
    """Return a solution's plane. Solve on if the allowance for rounding tips its gap over `tol`."""
    plane, tol = space.keep(problem, solution, solver.settings), solver.settings.tol
    room = tol - (plane.gap - solution.relative_gap)
    if not (room > 0.0 and solution.relative_gap <= tol < plane.gap):
        return plane
    closer = solve(solver, problem, solution, _SMALL_MOVE, 0.5 * room)
    return min(plane, space.keep(problem, closer, solver.settings), key=lambda one: one.gap)


def _restored(plane: Plane, problem: Problem, units: Units) -> Plane:
    """The centre rounds the targets that it is taken from, and the intercept that it joins."""
    intercept = units.values(plane.intercept)
    if units.centre:
        lost = abs((intercept - units.centre) / units.scale - plane.intercept)
        error = lost + EPSILON * (abs(plane.intercept) + float(np.abs(problem.targets).max()))
        plane = plane.charged(error * problem.capacity)
    coef, beta = units.scale * plane.coef, units.scale * plane.beta
    return plane._replace(
        coef=coef, intercept=intercept, beta=beta, dual=units.scale**2 * plane.dual
    )
