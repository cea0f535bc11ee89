"""Learn how much each column counts in a kernel's distance, from kernel ridge on small blocks.

The kernel is exp(−Σ |Δzⱼ|ᵖ), with zⱼ a rising function of column j. Its slopes and the ridge climb
the marginal likelihood by MacKay's fixed point. The derivative in log θ is half of

    fit − cost = βᵀ(∂K)β / σ² − trace((K + ridge)⁻¹ ∂K),

so each step multiplies θ by fit / cost. A count added to both holds the slopes together unless the
rows speak clearly. For p = 1 the columns are ranks, and each stretch of ranks has its own slope.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marginfold.rows.kernel.cache import training_kernels
from marginfold.rows.kernel.functions import DISTANCE, KernelFunction
from marginfold.runtime.arrays import Array
from marginfold.runtime.jit import fast_jit
from marginfold.runtime.progress import advance
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.newton.cholesky import invert

# Simulated steps and real tables gained nothing from more stretches.
_N_STRETCHES = 8
# The counts that hold a column to the others, and a stretch to its column.
_COLUMN_PRIOR, _STRETCH_PRIOR = 2.0, 1.0
# The plain fixed point creeps, so its steps are lengthened, within these factors.
_BOLDNESS, _MOST_CHANGE = 1.3, 5.0
_FIRST_RIDGE, _MOST_RIDGE = 0.2, 10.0


class Block(NamedTuple):
    """Rows, with targets shaped (n_rows, n_problems), and weights of about 1."""

    points: Array
    targets: Array
    weights: Array


class Relevance(NamedTuple):
    """`slopes` is shaped (n_columns, n_stretches), for a gamma of 1.

    `error` is the mean squared leave-one-out error on the last blocks. `n_learnt` is about how many
    numbers the targets have set, which is how far they flatter any later score on the same rows.
    """

    slopes: Array
    ridge: float
    error: float
    n_learnt: float


class _Evidence(NamedTuple):
    """The fit and the cost of each slope, and of the ridge."""

    slopes: Array
    ridge: Array
    error: float


def learn_relevance(
    function: KernelFunction,
    rounds: Sequence[Sequence[Block]],
    least_ridge: float,
    start: Relevance | None = None,
) -> Relevance:
    """Take one step on each round of blocks, from equal slopes or from `start`."""
    power, first = function.formula.measure, rounds[0][0].points
    typical = function.typical_measure(first.var(axis=0)) * power or 1.0
    factors = np.full((first.shape[1], _N_STRETCHES if power == DISTANCE else 1), 1.0 / typical)
    ridge = _FIRST_RIDGE
    if start is not None:
        factors, ridge = start.slopes**power, start.ridge
    for blocks in rounds:
        parts = map_tasks(_evidence, (function, factors ** (1.0 / power), ridge), blocks)
        # Classes against the rest share their rows, so they are not independent evidence.
        terms = np.sum([part.slopes for part in parts], axis=0) / len(blocks[0].targets.T) ** 0.5
        fit, cost = _positive(terms)
        factors = _stepped(factors, fit, cost)
        change = np.divide(*np.sum([part.ridge for part in parts], axis=0))
        ridge = float(np.clip(ridge * _step(change) ** 2, least_ridge, _MOST_RIDGE))
        advance(1.0 / len(rounds))
    costs, error = cost.sum(axis=1), float(np.mean([part.error for part in parts]))
    return Relevance(
        factors ** (1.0 / power), ridge, error, float((costs / (costs + _COLUMN_PRIOR)).sum())
    )


def _positive(terms: Array) -> Array:
    """Move a negative fit or cost to the other side, which keeps their difference."""
    return np.maximum(terms, 0.0) + np.maximum(-terms[::-1], 0.0)


def _step(ratio: Array) -> Array:
    return np.clip(ratio, 1.0 / _MOST_CHANGE, _MOST_CHANGE) ** _BOLDNESS


def _stepped(factors: Array, fit: Array, cost: Array) -> Array:
    """Move the overall scale, each column within it, and each stretch within its column."""
    columns, fits, costs = factors.mean(axis=1), fit.sum(axis=1), cost.sum(axis=1)
    overall = np.clip((fits.sum() + 1.0) / (costs.sum() + 1.0), 0.5, 2.0)
    own = (fits + _COLUMN_PRIOR) / (costs * overall + _COLUMN_PRIOR * columns / columns.mean())
    shapes, usual = factors / columns[:, None], (fits + _STRETCH_PRIOR) / (costs + _STRETCH_PRIOR)
    shapes *= _step((fit + _STRETCH_PRIOR) / (cost * usual[:, None] + _STRETCH_PRIOR * shapes))
    return shapes * (columns * _step(own) * _step(overall) / shapes.mean(axis=1))[:, None]


def _evidence(shared: tuple[KernelFunction, Array, float], block: Block) -> _Evidence:
    function, slopes, ridge = shared
    n_rows, n_problems = block.targets.shape
    ranked = function.formula.measure == DISTANCE
    Z = warped(block.points, np.arange(len(slopes)), slopes) if ranked else block.points * slopes.T
    [kernel] = training_kernels([function], Z, 0, 1)
    K, ridges = kernel.square(kernel.every_row), ridge / block.weights
    inverse = np.empty((n_rows, n_rows))
    _invert(K, ridges, inverse)
    beta = inverse @ block.targets
    error = float(
        np.average(np.square(beta.T / inverse.diagonal()).mean(axis=0), weights=block.weights)
    )
    beta /= np.sqrt(np.vdot(beta, block.targets) / beta.size + 1e-300)
    of_ridge = np.array([np.square(beta).sum(axis=1), n_problems * inverse.diagonal()]) @ ridges

    # ∂K is −K times a term of the distance. Sums over all pairs come from these sums over one row.
    pairs = np.empty((2, n_rows, n_rows), np.float32)
    _weigh_pairs(K, beta @ beta.T, inverse, float(n_problems), pairs)
    of_slopes, Z32 = (
        np.zeros((2, *slopes.shape)),
        np.ascontiguousarray(Z.T - Z.mean(axis=0)[:, None], np.float32),
    )
    if ranked:
        _add_stretches(pairs, Z32, block.points, of_slopes)
        of_slopes *= slopes
    else:
        of_slopes[..., 0] = pairs.sum(axis=2) @ np.square(Z32.T) - ((Z32 @ pairs) * Z32).sum(axis=2)
    return _Evidence(-2.0 * of_slopes, of_ridge + 1e-300, error)


def warped(ranks: Array, columns: Array, slopes: Array) -> Array:
    """Integrate the slopes up to ranks in [0, 1]. On the last axis, they are of `columns`."""
    n_stretches = slopes.shape[1]
    stretches = np.minimum((ranks * n_stretches).astype(np.intp), n_stretches - 1)
    places, ends = columns * n_stretches + stretches, slopes.cumsum(axis=1) / n_stretches
    return ends.take(places) - slopes.take(places) * ((stretches + 1.0) / n_stretches - ranks)


@fast_jit
def _invert(K: Array, ridges: Array, out: Array) -> None:
    """Invert K + 1 + diag(ridges). The constant stands in for an intercept."""
    for a in range(len(out)):
        for b in range(len(out)):
            out[a, b] = K[a, b] + 1.0
        out[a, a] += ridges[a]
    invert(out)


@fast_jit
def _weigh_pairs(K: Array, outer: Array, inverse: Array, n_problems: float, out: Array) -> None:
    for a in range(len(outer)):
        for b in range(len(outer)):
            value = K[a, b] if K[a, b] > 1e-20 else 0.0  # Subnormal floats are slow.
            out[0, a, b], out[1, a, b] = value * outer[a, b], value * n_problems * inverse[a, b]


@fast_jit
def _add_stretches(pairs: Array, columns: Array, ranks: Array, out: Array) -> None:
    """Add up, over half the pairs of rows, their weight × each stretch's length between them."""
    n_stretches, zero = out.shape[2], np.float32(0.0)
    for a in range(len(ranks)):
        fits, costs = pairs[0, a], pairs[1, a]
        for j in range(len(columns)):
            others, own, fit, cost = columns[j], columns[j, a], zero, zero
            for b in range(len(others)):
                side = np.float32(own > others[b]) - np.float32(own < others[b])
                fit += fits[b] * side
                cost += costs[b] * side
            for k in range(n_stretches):
                below = min(max(ranks[a, j] - k / n_stretches, 0.0), 1.0 / n_stretches)
                out[0, j, k] += fit * below
                out[1, j, k] += cost * below
