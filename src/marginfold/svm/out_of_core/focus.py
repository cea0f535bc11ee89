"""Choose which rows a survey should prefer. A poor choice costs passes, never correctness."""

import numpy as np

from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.svm.out_of_core.records import REACH, RESIDUAL, Focus, Survey, Terms
from marginfold.svm.problem import Loss, Problem, Solution
from marginfold.svm.working_set import N_GROUPS, band_from, group_of

_MOST_CUTS, _RANDOM_CUTS = 10, 2
# The band's soft edge makes up the rest of the width that a hard one needs.
_CORE = 0.4
_WIDEST = 1.0


def first_focus(rows: Rows, sample: Problem, solution: Solution, terms: Terms) -> Focus:
    """Ask about the optimum of a sample."""
    band, _ = band_from(rows, sample, solution)
    groups = group_of(
        sample.loss, sample.targets, sample.targets - solution.scores - band.intercept
    )
    plane, totals = (
        np.append(band.weights, band.intercept),
        np.bincount(groups, sample.row_weights, N_GROUPS),
    )
    return focus_on(plane, _CORE * band.width, totals, sample.loss, terms)


def focus_on(plane: Array, width: float, totals: Array, loss: Loss, terms: Terms) -> Focus:
    """Ask about a plane whose groups should weigh about `totals`.

    The rows of a light group are favoured, since it may hold all the loss. The band stays wider
    than the noise in rows that tie on the margin, and the margins clear of their own rounding.
    """
    if loss.stretches:
        plane = plane * (1.0 + 4.0 * terms.geometry.rounding(plane))
    spread = min(1.0, float(np.sqrt(terms.geometry.squares @ plane[:-1] ** 2)))
    width = max(min(width, _WIDEST), 0.03 * np.sqrt(terms.settings.tol) * spread, 1e-9)
    group_odds = (np.abs(totals) / totals.sum() + 1.0 / terms.geometry.sizes.sum()) ** -0.5
    return Focus(plane, width, group_odds, np.zeros((0, len(plane))))


def width_after(found: Survey, near: Array, way: Array, loss: Loss, overshot: bool) -> float:
    """Say how far off the margins may be after a move of `way`.

    A step's error comes from sampling the rows that it carries across the margin.
    """
    moves = near @ way[:-1] + way[-1]
    move = float(np.sqrt(np.mean((moves / found.facts[:, REACH]) ** 2)))
    distances = np.abs(np.abs(found.facts[:, RESIDUAL]) - loss.epsilon)
    n_crossing = 0.5 * np.count_nonzero(np.abs(moves) > distances)
    return move * (0.3 if overshot else min(1.0, 2.0 * np.sqrt(len(way) / (n_crossing + 1.0))))


def cuts_for(failures: list[Array], near: Array, terms: Terms, seed: int) -> Array:
    """Return planes that divide the rows near the margin, once merging them has spoilt a bound.

    The optimum of a bound that fell short shows which rows it should have told apart. Random
    planes through the near rows make up the number; they are steep, so both margins coincide.
    """
    squares = terms.geometry.squares
    if not failures:
        return np.zeros((0, len(squares) + 1))
    normals = np.random.default_rng(seed).normal(size=(_MOST_CUTS, len(squares)))
    normals *= 1e6 / np.sqrt(np.where(squares > 0.0, squares, np.inf))
    drawn = np.column_stack([normals, -normals @ near.mean(axis=0)])
    return np.concatenate([failures[: _MOST_CUTS - _RANDOM_CUTS], drawn])[:_MOST_CUTS]
