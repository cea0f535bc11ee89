"""How long coordinate descent is worth trying before Newton's method, from rough costs.

A sweep is cheap, but their number grows with C‖x‖² and with poor scaling. Newton's steps hardly
depend on either, but each costs the cube of the size of its system.
"""

from marginfold.rows.records import DenseRows, GramRows, Rows
from marginfold.svm.coordinate import Patience
from marginfold.svm.newton.solver import factorises
from marginfold.svm.problem import Problem

_MOST_PASSES = 1000.0
_SMALL_SYSTEM, _MANY_ROWS, _FEW_PASSES = 100, 2000, 7.0
# Newton's usual count of factorisations, and its operations in the time a sweep reads one entry.
_FACTORISATIONS, _OPERATIONS_PER_READ = 40, 20
# If a first sweep moves no more of the rows, the classes are nearly apart and sweeps stay short.
_FEW_MISTAKES = 0.2


def patience_for_descent(rows: Rows, problem: Problem, cold: bool) -> Patience | None:
    """Return when coordinate descent should give up, or None if it should not start."""
    if not factorises(rows):
        return Patience(_MOST_PASSES)
    # About a third of Gram rows are free, and only those enter the system.
    size = len(rows.norms) // 3 if isinstance(rows, GramRows) else len(rows.centre)
    if size < _SMALL_SYSTEM:
        # From nothing, Newton's first steps add up the outer products of nearly all rows.
        # Few rows for each feature are nearly orthogonal, and so bear a larger C.
        n_rows = len(rows.norms)
        limit = 0.5 if n_rows >= _MANY_ROWS else min(8.0 * size / n_rows, 1.5)
        return Patience(_FEW_PASSES) if cold and _stiffness(rows, problem) < limit else None
    operations = _FACTORISATIONS * size**3 / 3.0
    if isinstance(rows, DenseRows):
        operations += 2.0 * len(rows.norms) * size**2
    reads = (1.0 if isinstance(rows, DenseRows) else 2.5) * (rows.data.size + 10 * len(rows.norms))
    passes = min(4.0 + 0.4 * operations / (_OPERATIONS_PER_READ * reads), _MOST_PASSES)
    easy = _stiffness(rows, problem) < size / 20.0
    if easy or passes > 100.0 or isinstance(rows, GramRows):
        return Patience(passes)
    worth_a_sweep = cold and problem.loss.stretches and len(rows.norms) >= _MANY_ROWS
    return Patience(passes, _FEW_MISTAKES) if worth_a_sweep else None


def largest_C(problem: Problem) -> float:
    """Return the C of the heaviest row."""
    return problem.loss.C * problem.row_weights.item(problem.row_weights.argmax())


def _stiffness(rows: Rows, problem: Problem) -> float:
    return min(largest_C(problem), 1e300) * float(rows.norms.sum()) / len(rows.norms)
