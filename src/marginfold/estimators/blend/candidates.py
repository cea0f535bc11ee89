"""The SVMs worth trying on some rows: linear ones, and kernels whose column weights are learnt."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from marginfold.estimators.blend.tasks import SQUARED, LossFamily, Task
from marginfold.models.blend import ColumnView
from marginfold.rows.curves import Curves
from marginfold.rows.kernel.functions import KernelFunction
from marginfold.runtime.arrays import Array, Matrix
from marginfold.svm.grid import column_spreads, covering_Cs, default_Cs

# Of sparse rows, a learnt kernel sees this many columns: the fullest.
MOST_SPARSE_COLUMNS = 320
_N_LINEAR_CS = 7
# Between two typical rows, a view's kernel falls to about exp(−this).
_FALL = 0.45
_ROWS_FOR_WIDTH = 128
# Many rows bring noise that calls for a larger ridge. A linear view tries these too. For a kernel
# each costs the cube of the rows, so it only takes this many times its usual one.
_MANY_ROWS, _LARGER_RIDGES, _KERNEL_OF_MANY = 1000, (0.1, 1.0), 5.0

# A name, a kernel, and the first column and the one after the last.
Views = Sequence[tuple[str, str, int, int]]


class Candidate(NamedTuple):
    """A kernel on the rows as they are, through `curves` or in a `view`, with losses and Cs.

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
    view: ColumnView | None = None


def linear_candidates(X: Matrix, task: Task, alone: bool) -> list[Candidate]:
    """Return the linear SVM against the rest and, unless the rows are text, in pairs.

    Beside kernels, one loss is enough, and every other C for the many pairs. If it is `alone`, or
    the rows are text, it tries each.
    """
    Cs = default_Cs(X, task.weights, True, _N_LINEAR_CS)
    if task.codes is not None:
        Cs = covering_Cs(Cs, X, task.codes, task.weights, True)
    ways = (False, True) if task.pairs and not is_wide(X) else (False,)
    linear = KernelFunction("linear")
    losses = task.losses if alone or is_wide(X) else task.losses[:1]
    of_pairs = Cs if alone else Cs[::-2][::-1]
    return [Candidate(linear, losses, of_pairs if way else Cs, paired=way) for way in ways]


def view_candidates(X: Array, task: Task, views: Views) -> list[Candidate]:
    """Return a least-squares SVM on each view, with a width and ridges that suit its spread."""
    sample, found = np.random.default_rng(0).permutation(len(X))[:_ROWS_FOR_WIDTH], []
    for name, kernel, start, stop in views:
        view, function = ColumnView(name, start, stop), KernelFunction(kernel)
        steps = np.abs(np.diff(view.apply(X, sample), axis=0))
        power = 2 if function.is_linear else function.formula.measure
        typical = float((steps**power).sum(axis=1, dtype=np.float64).mean()) or 1.0
        variance = typical / 2 if function.is_linear else 1 - np.exp(-_FALL)
        function = function if function.is_linear else function._replace(gamma=_FALL / typical)
        Cs = 0.5 / (_ridges(task, function)[::-1] * variance)
        found.append(Candidate(function, [SQUARED], Cs, view=view))
    return found


def _ridges(task: Task, function: KernelFunction) -> Array:
    usual = np.array(task.ridges_of_views)
    if len(task.weights) <= _MANY_ROWS:
        return usual
    return np.union1d(usual, _LARGER_RIDGES) if function.is_linear else _KERNEL_OF_MANY * usual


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
    return [
        Candidate(function._replace(gamma=float(g)), task.kernel_losses(1.0), Cs) for g in gammas
    ]
