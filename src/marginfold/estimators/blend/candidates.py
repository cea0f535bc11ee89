"""The SVMs worth trying on some rows: linear ones, and kernels whose column weights are learnt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from marginfold.estimators.blend.tasks import LossFamily, Task
from marginfold.rows.build import dense_rows
from marginfold.rows.curves import Curves, rank_curves, straight_curves
from marginfold.rows.kernel.functions import DISTANCE, KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.grid import column_spreads, covering_Cs, default_Cs
from marginfold.svm.relevance import Block, learn_relevance, warped
from marginfold.svm.working_set import draw_sample
from marginfold.tuning.structure import Structure

LEARNT = ("laplacian", "rbf")
# Of sparse rows, a learnt kernel sees this many columns: the fullest.
MOST_SPARSE_COLUMNS = 320
_ROWS_FOR_CURVES = 10_000
# Kernel ridge costs the cube of a block. With more rows than the third number, larger ones pay.
_BLOCK, _LARGE_BLOCK, _MANY_ROWS, _SMALLEST_BLOCK = 340, 640, 5000, 50
_N_ROUNDS, _BLOCKS_IN_ROUND = 6, 3
# A kernel whose error is this many times the best one's would get no share of an average.
_HOPELESS = 1.3
# Together, the columns that are dropped move a distance by less than this share.
_NEGLIGIBLE = 0.01
_STEPS_OF_C = (0.3, 1.0, 3.0)
_N_LINEAR_CS = 7


class Candidate(NamedTuple):
    """A kernel on the rows as they are or through `curves`, with the losses and Cs to try.

    `n_learnt` is how many numbers the targets have set already. Columns count in the distance in
    proportion to `importances`.
    """

    function: KernelFunction
    losses: Sequence[LossFamily]
    Cs: Array
    curves: Curves | None = None
    paired: bool = False
    n_learnt: float = 0.0
    error: float = 0.0
    importances: Array | None = None


def linear_candidates(X: Matrix, task: Task) -> list[Candidate]:
    """Return each loss against the rest and, unless the rows are text, in pairs."""
    Cs = default_Cs(X, task.weights, True, _N_LINEAR_CS)
    if task.codes is not None:
        Cs = covering_Cs(Cs, X, task.codes, task.weights, True)
    ways = (False, True) if task.pairs and not is_wide(X) else (False,)
    linear = KernelFunction("linear")
    return [
        Candidate(linear, task.linear_losses[: 1 if way else None], Cs, paired=way) for way in ways
    ]


def is_wide(X: Matrix) -> bool:
    """Say whether a learnt kernel would miss some columns."""
    return bool(sparse.issparse(X) and X.shape[1] > MOST_SPARSE_COLUMNS)


def plain_candidates(X: Matrix, task: Task, name: str) -> list[Candidate]:
    """Return a kernel on all the columns as they are, at two widths."""
    # With coef0 = 0 a polynomial has only its highest degree, and cannot draw a circle.
    function = KernelFunction(name, coef0=1.0)
    typical = function.typical_measure(column_spreads(X, task.weights, function.formula.decays))
    Cs = np.array([0.1, 1.0, 10.0]) * (1.0 if function.formula.decays else 0.1)
    gammas = np.array([0.3, 1.0]) / (typical or 1.0)
    return [Candidate(function._replace(gamma=float(g)), task.kernel_losses, Cs) for g in gammas]


class _Sample(NamedTuple):
    """Dense rows of the varying `columns`. `rounds` lists blocks by their places among them."""

    n_features: int
    columns: Array
    values: Array
    evenly: Array  # Rows that were not chosen by class.
    targets: Array
    weights: Array
    rounds: list[list[Array]]


def learnt_candidates(
    X: Matrix, task: Task, structure: Structure, names: Sequence[str]
) -> list[Candidate]:
    """Learn each kernel's weights and ridge. Return those that may be of use, the best first."""
    sample = _sample_of(X, task, structure)
    if not len(sample.columns):
        return []
    found = sorted(map_tasks(_learn, (sample, task), names, share=1.0), key=lambda one: one.error)
    return [one for one in found if one.error <= _HOPELESS * found[0].error]


def _learn(shared: tuple[_Sample, Task], name: str) -> Candidate:
    (sample, task), function = shared, KernelFunction(name)
    ranked = function.formula.measure == DISTANCE
    curves = (rank_curves if ranked else straight_curves)(
        sample.evenly, np.arange(len(sample.columns))
    )
    points = curves.apply(sample.values)
    rounds = [
        [Block(points[rows], sample.targets[rows], sample.weights[rows]) for rows in blocks]
        for blocks in sample.rounds
    ]
    found = learn_relevance(function, rounds, task.least_ridge)
    owners, slopes = curves.owners, found.slopes
    levels = warped(curves.levels, owners, slopes) if ranked else curves.levels * slopes[owners, 0]
    curves = curves._replace(levels=levels)
    parts = curves.apply(sample.evenly[:1000]).var(axis=0) ** (0.5 * function.formula.measure)
    order = parts.argsort(kind="stable")
    kept = np.sort(order[parts[order].cumsum() >= _NEGLIGIBLE * parts.sum()])
    importances = np.zeros(sample.n_features)
    importances[sample.columns[kept]] = parts[kept] / (parts[kept].sum() or 1.0)
    curves, Cs = (
        curves._replace(columns=sample.columns).only(kept),
        np.array(_STEPS_OF_C) * 0.5 / found.ridge,
    )
    return Candidate(
        function, task.kernel_losses, Cs, curves, False, found.n_learnt, found.error, importances
    )


def _sample_of(X: Matrix, task: Task, structure: Structure) -> _Sample:
    n_rows = X.shape[0]
    size = _LARGE_BLOCK if n_rows > _MANY_ROWS else _BLOCK
    strata = np.zeros(n_rows, int) if task.codes is None else task.codes
    # A rare class gets extra rows, or most blocks would say nothing about it.
    rows = (
        np.sort(
            draw_sample(
                strata, task.weights, size * _BLOCKS_IN_ROUND * _N_ROUNDS, np.unique(strata)
            )[0]
        )
        if n_rows > _MANY_ROWS
        else np.arange(n_rows)
    )
    columns = np.arange(X.shape[1])
    if is_wide(X):
        counts = np.bincount(X.indices, minlength=X.shape[1])
        columns = np.sort(np.argsort(-counts, kind="stable")[:MOST_SPARSE_COLUMNS])
    evenly = dense_rows(X[:: n_rows // _ROWS_FOR_CURVES + 1][:, columns], slice(None))
    varies = evenly.min(axis=0) < evenly.max(axis=0)
    columns, values = columns[varies], dense_rows(X[rows][:, columns[varies]], slice(None))
    targets = np.column_stack([own for _, own in task.problems(rows, False)])
    rounds = _deal_rounds(structure.take(rows), strata[rows], size)
    return _Sample(
        X.shape[1], columns, values, evenly[:, varies], targets, task.weights[rows], rounds
    )


def _deal_rounds(structure: Structure, strata: Array, size: int) -> list[list[Array]]:
    """Deal the rows into blocks anew for each pass through them, keeping related rows apart.

    Kernel ridge would otherwise learn to recognise a row's relatives.
    """
    n_rows, rng, units = len(strata), np.random.default_rng(0), structure.units()
    numbers = (
        np.arange(n_rows) if units is None else np.unique(units.numbers, return_inverse=True)[1]
    )
    unit_size = n_rows // (numbers.max() + 1)
    n_blocks = max(-(-n_rows // size), min(unit_size, n_rows // _SMALLEST_BLOCK))
    in_round = min(n_blocks, _BLOCKS_IN_ROUND)
    blocks: list[Array] = []
    while len(blocks) < in_round * _N_ROUNDS:
        order = np.lexsort((rng.permutation(numbers.max() + 1)[numbers], strata))
        blocks += [order[k::n_blocks] for k in range(n_blocks)]
    return [blocks[k * in_round : (k + 1) * in_round] for k in range(_N_ROUNDS)]
