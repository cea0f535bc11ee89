"""Bound the scores of a new w by those of two earlier ones, and read only the rows in doubt.

Along a path, w stays near the plane of its earlier values. Its part in that plane has known scores,
and the rest changes a row's score by at most its length times the row's.
"""

from typing import NamedTuple

import numpy as np

from marginfold.rows.operations import add_multiple, inner, mean_product, project, set_multiple
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.svm.marks import list_marked
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.row_terms import distance

# A direction shorter than this share of w has scores that are mostly rounding.
_SHORTEST = 1e-5
# For the rounding of the known scores, as a share of ‖w‖ and of the margin.
_PADDING = 1e-8


class Landmarks(NamedTuple):
    """Two vectors, which are orthonormal or zero, and their scores. `reach` is each row's length.

    It is infinite for a row that must be read, and 0 for one whose score is not wanted.
    """

    vectors: Array
    scores: Array
    reach: Array


def landmarks_of(last: Solution, before: Solution, reach: Array) -> Landmarks:
    """Return the plane of two solutions whose scores are exact."""
    vectors = np.array([last.weights, before.weights])
    scores, floor = np.array([last.scores, before.scores]), 0.0
    for k in range(2):
        along = k * float(vectors[0] @ vectors[1])
        vectors[k] -= along * vectors[0]
        length = float(np.linalg.norm(vectors[k]))
        factor, floor = 1.0 / length if length > floor else 0.0, _SHORTEST * length
        vectors[k] *= factor
        scores[k] = factor * (scores[k] - along * scores[0])
    return Landmarks(vectors, scores, reach)


@fast_jit
def sided_scores(
    rows: Rows, problem: Problem, known: Landmarks, weights: Array, intercept: float
) -> tuple[Array, int]:
    """Return scores that put each row on its true side of the margins, and the number read."""
    n_rows, rest = len(known.reach), np.empty(len(weights))
    first, second = inner(rows, known.vectors[0], weights), inner(rows, known.vectors[1], weights)
    set_multiple(1.0, weights, rest)
    add_multiple(-first, known.vectors[0], rest)
    add_multiple(-second, known.vectors[1], rest)
    radius = np.sqrt(inner(rows, rest, rest)) + _PADDING * (abs(first) + abs(second)) + 1e-300
    # With an intercept, a row's length is measured from the mean row.
    offset = mean_product(rows, rest) * problem.fit_intercept

    scores, marks, index = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows + 1, np.uint32)
    for i in range(n_rows):
        scores[i] = first * known.scores[0, i] + second * known.scores[1, i] + offset
    for i in range(n_rows):
        clear = distance(problem.loss, problem.targets[i] - scores[i] - intercept)
        marks[i] = (clear - _PADDING < radius * known.reach[i]) & (known.reach[i] > 0.0)
    count = list_marked(marks, index)
    project(rows, index[:count], weights, marks)
    for k in range(count):
        scores[index[k]] = marks[k]
    return scores, count
