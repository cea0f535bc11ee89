"""What passes between the driver and the blocks.

A row is used as z = (x − centre, 1), so a plane is (w, b). A weighted sum of rows ends with their
total weight and then the sum of their targets, as in a `WorkingSet`.
"""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.problem import Loss, Settings
from marginfold.svm.rounding import sum_error

# The columns of `Survey.facts`.
GROUP, TARGET, WEIGHT, STANDS_FOR, RESIDUAL, REACH = range(6)


class Block(NamedTuple):
    """Rows, with the class number or else the numeric target, weight and fold of each."""

    X: Matrix
    codes: Array
    weights: Array
    folds: Array


class Geometry(NamedTuple):
    """The rows in each block, and the columns' centre and mean squares about it.

    `offset` is the size of what was taken from the targets, and will be added to the intercept.
    """

    sizes: Array
    centre: Array
    squares: Array
    itemsize: int
    offset: float = 0.0

    def rounding(self, plane: Array) -> float:
        """Bound the error of this plane's value on a typical row, before or after centring."""
        sizes = np.abs(self.centre) + np.sqrt(self.squares)
        if not plane.any():  # Its values are exact, and it may fit a constant target.
            return 0.0
        size = float(1.0 + abs(plane[-1]) + sizes @ np.abs(plane[:-1]))
        return sum_error(len(plane)) * size + sum_error(0) * self.offset


class Target(NamedTuple):
    """One class against the rest, without the rows of one fold. `factors` weigh the classes.

    With no `positive` class, the blocks' numbers are the targets.
    """

    positive: int | None
    held_out: int
    factors: tuple[float, ...] = ()

    def targets_and_weights(
        self, block: Block, rows: slice | Array = slice(None)
    ) -> tuple[Array, Array]:
        """Return each row's target, and its weight, which is zero if it is held out."""
        codes, weights = (
            block.codes[rows],
            block.weights[rows] * (block.folds[rows] != self.held_out),
        )
        if self.positive is None:
            return np.array(codes, np.float64), weights
        return 2.0 * (codes == self.positive) - 1.0, weights * np.array(self.factors)[codes]


class Goal(NamedTuple):
    """One problem to solve."""

    target: Target
    loss: Loss


class Terms(NamedTuple):
    """What all the problems of a fit share."""

    geometry: Geometry
    fit_intercept: bool
    settings: Settings


class Focus(NamedTuple):
    """Asks for a survey about `plane`, whose margins may be off by about `width`.

    `group_odds` raise the chance that a row of each group is kept. `cuts` are planes that divide
    the rows near the margin into buckets, the most useful first. `n_doublings` counts the passes
    that fell short, each of which doubles the rows wanted.
    """

    plane: Array
    width: float
    group_odds: Array
    cuts: Array
    n_doublings: int = 0


class Request(NamedTuple):
    """A focus as it is granted: block k may send `quotas[k]` rows."""

    goal: Goal
    focus: Focus
    quotas: Array


class Survey(NamedTuple):
    """A bound on the loss of all rows, their sums by group, and some of the rows themselves.

    A row's group is 4 × bucket + its `group_of`. Bucket 0 holds every row
    that no other does. The sums include the rows that were kept. `crowding` says, for each block,
    how many rows it would have liked to send, up to a common factor.
    """

    loss: float
    sums: Array
    kept: Array
    facts: Array
    crowding: Array


def merge(surveys: list[Survey]) -> Survey:
    """Join the surveys of several blocks."""
    losses, sums, *rest = zip(*surveys, strict=True)
    return Survey(sum(losses), sum(sums), *map(np.concatenate, rest))  # type: ignore[arg-type]


def merge_each(answers: list[list[Survey]]) -> list[Survey]:
    """Join several blocks' answers to the same requests."""
    return [merge(list(surveys)) for surveys in zip(*answers, strict=True)]
