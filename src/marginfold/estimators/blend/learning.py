"""Learn a kernel's distance and ridge: on scattered blocks of rows, then on blocks of neighbours.

Scattered blocks show which columns matter. But their rows lie further apart than the training rows
do, and so miss any finer detail, which the blocks of neighbours add.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from marginfold.estimators.blend.candidates import MOST_SPARSE_COLUMNS, Candidate, is_wide
from marginfold.estimators.blend.tasks import Task
from marginfold.rows.build import dense_rows
from marginfold.rows.cells import grow_tree, widest
from marginfold.rows.curves import Curves, rank_curves, straight_curves
from marginfold.rows.kernel.functions import DISTANCE, KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.runtime.progress import portion
from marginfold.runtime.tasks import map_tasks
from marginfold.svm.relevance import Block, Relevance, learn_relevance, warped
from marginfold.svm.working_set import draw_sample
from marginfold.tuning.structure import Structure

LEARNT = ("laplacian", "rbf")
_ROWS_FOR_CURVES, _ROWS_FOR_NEIGHBOURS = 10_000, 120_000
_N_SCATTERED_ROUNDS, _BLOCKS_IN_ROUND, _SMALLEST_BLOCK = 3, 3, 50
_MANY_ROWS = 5000
# Together, the columns that are dropped move a distance by less than this share.
_NEGLIGIBLE = 0.01


class _Effort(NamedTuple):
    """Kernel ridge costs the cube of `block`, in each of the second stage's rounds.

    A kernel is dropped if its error is `hopeless` times the best one's. The others try `steps`
    times the C that their ridge stands for.
    """

    block: int
    n_rounds: int
    hopeless: float
    steps: tuple[float, ...]


# On many rows this is a small part of the time, and blocks tell less of how the SVMs will do.
_LIGHT, _THOROUGH = _Effort(340, 3, 1.3, (1.0,)), _Effort(640, 5, 2.0, (1.0, 3.0))


class _Material(NamedTuple):
    """What every kernel learns from. `evenly` holds dense rows of the varying `columns`.

    `rounds` lists the rows of scattered blocks, and no two rows of `unrelated` share a unit.
    """

    X: Matrix
    task: Task
    effort: _Effort
    columns: Array
    evenly: Array
    rounds: list[list[Array]]
    unrelated: Array

    def block(self, rows: Array, curves: Curves) -> Block:
        """Return some rows through the curves, with their targets against the rest."""
        return Block(curves.apply(self.X[rows]), self.task.columns(rows), self.task.weights[rows])


def learnt_candidates(
    X: Matrix, task: Task, structure: Structure, names: Sequence[str]
) -> list[Candidate]:
    """Learn each kernel's weights and ridge. Return those that may be of use, the best first."""
    material = _gather(X, task, structure)
    if not len(material.columns):
        return []
    found = sorted(map_tasks(_learn, material, names, share=1.0), key=lambda one: one.error)
    return [one for one in found if one.error <= material.effort.hopeless * found[0].error]


def _gather(X: Matrix, task: Task, structure: Structure) -> _Material:
    n_rows, columns = X.shape[0], np.arange(X.shape[1])
    if is_wide(X):
        counts = np.bincount(X.indices, minlength=X.shape[1])
        columns = np.sort(np.argsort(-counts, kind="stable")[:MOST_SPARSE_COLUMNS])
    evenly = dense_rows(X[:: n_rows // _ROWS_FOR_CURVES + 1][:, columns], slice(None))
    varies = evenly.min(axis=0) < evenly.max(axis=0)

    strata = np.zeros(n_rows, int) if task.codes is None else task.codes
    rows, effort = np.arange(n_rows), _THOROUGH if n_rows > _MANY_ROWS else _LIGHT
    if n_rows > _MANY_ROWS:  # A rare class gets extra rows, or most blocks would lack it.
        wanted = effort.block * _BLOCKS_IN_ROUND * (_N_SCATTERED_ROUNDS + effort.n_rounds)
        rows = np.sort(draw_sample(strata, task.weights, wanted, np.unique(strata))[0])
    rounds = _deal_rounds(structure.take(rows), strata[rows], effort)

    units = structure.units()
    alone = np.arange(n_rows) if units is None else np.unique(units.numbers, return_index=True)[1]
    return _Material(
        X,
        task,
        effort,
        columns[varies],
        evenly[:, varies],
        [[rows[block] for block in blocks] for blocks in rounds],
        np.sort(alone)[:: len(alone) // _ROWS_FOR_NEIGHBOURS + 1],
    )


def _deal_rounds(structure: Structure, strata: Array, effort: _Effort) -> list[list[Array]]:
    """Deal the rows into blocks anew for each pass through them, keeping related rows apart.

    Kernel ridge would otherwise learn to recognise a row's relatives. There are rounds enough for
    both stages, as few unrelated rows make no blocks of neighbours.
    """
    n_rows, rng, units = len(strata), np.random.default_rng(0), structure.units()
    numbers = np.unique(np.arange(n_rows) if units is None else units.numbers, False, True)[1]
    unit_size = n_rows // (numbers.max() + 1)
    n_blocks = max(-(-n_rows // effort.block), min(unit_size, n_rows // _SMALLEST_BLOCK))
    in_round, n_rounds = min(n_blocks, _BLOCKS_IN_ROUND), _N_SCATTERED_ROUNDS + effort.n_rounds
    blocks: list[Array] = []
    while len(blocks) < n_rounds * in_round:
        order = np.lexsort((rng.permutation(numbers.max() + 1)[numbers], strata))
        blocks += [order[k::n_blocks] for k in range(n_blocks)]
    return [blocks[k * in_round : (k + 1) * in_round] for k in range(n_rounds)]


def _learn(material: _Material, name: str) -> Candidate:
    function, task = KernelFunction(name), material.task
    ranked = function.formula.measure == DISTANCE
    plain = (rank_curves if ranked else straight_curves)(material.evenly, material.columns)

    def stage(rounds: list[list[Array]], start: Relevance | None) -> tuple[Relevance, Curves]:
        blocks = [[material.block(rows, plain) for rows in one] for one in rounds]
        with portion(0.5):
            found = learn_relevance(function, blocks, task.least_ridge, start)
        levels, owners, slopes = plain.levels, plain.owners, found.slopes
        levels = warped(levels, owners, slopes) if ranked else levels * slopes[owners, 0]
        return found, plain._replace(levels=levels)

    rough, curves = stage(material.rounds[:_N_SCATTERED_ROUNDS], None)
    near = _neighbourhoods(material, curves)
    found, curves = stage(near or material.rounds[_N_SCATTERED_ROUNDS:], rough)
    error = (rough if near else found).error  # On the same rows for every kernel.
    curves, importances = _pruned(material.X, curves, function.formula.measure)
    losses = task.kernel_losses(error)
    Cs = np.array(task.steps_of_C or material.effort.steps) * 0.5 / found.ridge
    return Candidate(function, losses, Cs, curves, False, found.n_learnt, error, importances)


def _neighbourhoods(material: _Material, curves: Curves) -> list[list[Array]]:
    """Return rounds of small cells, taken in proportion to how much their targets vary."""
    X, rows, n_rounds = material.X, material.unrelated, material.effort.n_rounds
    size = int(1.2 * material.effort.block)  # Halving leaves cells of three quarters of this.
    if len(rows) <= 2 * size:
        return []
    _, cells = grow_tree(widest(curves, X).apply(X[rows]), size)
    # A cell of equal rows is not cut, however large.
    cells, targets = [cell[:: -(-len(cell) // size)] for cell in cells], material.task.columns(rows)
    variation = np.cumsum([targets[cell].var(axis=0).sum() for cell in cells])
    count = n_rounds * _BLOCKS_IN_ROUND
    chosen = variation.searchsorted((np.arange(count) + 0.5) / count * variation[-1])
    rounds = [[rows[cells[k]] for k in chosen[first::n_rounds]] for first in range(n_rounds)]
    return rounds if variation[-1] else []


def _pruned(X: Matrix, curves: Curves, power: float) -> tuple[Curves, Array]:
    """Drop the columns that hardly count, and return each column's share of a typical distance."""
    parts = curves.apply(X[:: X.shape[0] // _ROWS_FOR_CURVES + 1]).var(axis=0) ** (0.5 * power)
    order = parts.argsort(kind="stable")
    kept = np.sort(order[parts[order].cumsum() >= _NEGLIGIBLE * parts.sum()])
    importances = np.zeros(X.shape[1])
    importances[curves.columns[kept]] = parts[kept] / (parts[kept].sum() or 1.0)
    return curves.only(kept), importances
