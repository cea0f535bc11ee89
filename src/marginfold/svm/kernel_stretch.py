"""Pin the rows of a kernel for a stretch of a path, and prove the pins for all of it at once.

The solves see only the rows near the margin, in a matrix that is stored once, and the sum of the
rest. No bound on a pinned row's score is tight enough with a kernel. But one pass over the rows
that moved gives the scores at every point of the stretch, for little more than those at one.
"""

import numpy as np

from marginfold.rows.kernel.matrix import Kernel, KernelSubset, StoredKernel
from marginfold.rows.lanes import padded
from marginfold.runtime.arrays import Array
from marginfold.svm.forecast import Course, check_pins, solves_at_rest
from marginfold.svm.kernel_solver import KernelSolver
from marginfold.svm.problem import Problem, Solution
from marginfold.svm.warm_start import scaled

# A row is pinned if it should rest for this many times the stretch. At 1, most stretches fail.
_CAUTION = 1.6
# With more rows near, their matrix costs more than it saves.
_LARGEST_SHARE_NEAR = 0.65
# A solve on all rows reads each free row of the matrix at least this many times.
_PASSES_FOR_FREE_ROW = 2.0
# Of the memory, beside a stored matrix.
_SHARE_FOR_SETS = 1 / 16
# A coefficient that is within this share of its scaled value has not moved, but for rounding.
_ROUNDING = 1e-14
# The pinned rows' sum, and the origin, which takes the β that makes up their total.
_N_EXTRA = 2


class KernelStretch:
    """The rows that are near a margin and the sum of the rest, with a `solver` of their own."""

    def __init__(self, whole: KernelSolver, course: Course, near: Array) -> None:
        self._whole, self._first, self._base = whole, course.problem, course.last.dual_weights
        self._near, self._n_rows = near, len(whole.norms)
        pinned = course.last.beta.copy()
        pinned[near] = 0.0
        mass = float(np.abs(pinned).sum())
        self._unit = 1.0 / mass if mass else 0.0
        self._direction = self._unit * pinned
        self._extra_beta = np.array([mass, pinned.sum() - mass])
        # With these targets, the two rows add to the dual just what the pinned ones do.
        extra = [float(self._direction @ self._first.targets), -self._first.loss.epsilon]
        self._targets = np.append(self._first.targets[near], extra)
        self.solver = self._reduced_solver()

    @classmethod
    def along(cls, solver: KernelSolver, course: Course, n_solves: int) -> "KernelStretch | None":
        """Return a stretch for `n_solves` more solves, if one would pay."""
        counts = solves_at_rest(course, solver.norms)
        near = (counts <= _CAUTION * n_solves).nonzero()[0]
        problem, beta, n_rows = course.problem, course.last.beta, len(counts)
        n_free = np.count_nonzero((problem.lower < beta) & (beta < problem.upper) & (beta != 0.0))
        pays = len(near) ** 2 <= _PASSES_FOR_FREE_ROW * n_solves * n_free * n_rows
        is_few = 0 < len(near) <= _LARGEST_SHARE_NEAR * n_rows
        return cls(solver, course, near) if pays and is_few else None

    def _reduced_solver(self) -> KernelSolver:
        """Store the matrix if that leaves room for working sets."""
        whole, size, n_columns = self._whole, len(self._near), len(self._targets)
        own = KernelSubset(whole.kernel, self._near)
        n_spare = whole.n_values - padded(n_columns) ** 2
        if n_spare < _SHARE_FOR_SETS * whole.n_values:
            whole.lend(0)
            return whole.on(_Bordered(own, self._border(own)), whole.n_values)
        matrix = whole.lend(whole.n_values - n_spare)[: n_columns * padded(n_columns)]
        matrix = matrix.reshape(n_columns, -1)
        matrix[size:] = matrix[:, size:] = 0.0
        border = self._border(StoredKernel(own.square(own.every_row, matrix)[:size]))
        matrix[size:, :n_columns], matrix[:, size:n_columns] = border, border.T
        return whole.on(StoredKernel(matrix, None, own.error), n_spare)

    def _border(self, own: Kernel) -> Array:
        """The products with the pinned rows' sum are those with v, less the near rows' part."""
        beta, products = self._base[self._near], self._base[self._n_rows :]
        border, size = np.zeros((_N_EXTRA, len(self._targets))), len(beta)
        border[0, :size] = self._unit * (products[self._near] - own.times(beta))
        border[0, size] = self._unit * (self._direction @ products - border[0, :size] @ beta)
        return border

    def problem(self, whole: Problem) -> Problem:
        """Return the reduced problem, in which the last two rows are pinned."""
        near, pins = self._near, whole.loss.C / self._first.loss.C * self._extra_beta
        return whole._replace(
            targets=self._targets,
            lower=np.append(whole.lower[near], pins),
            upper=np.append(whole.upper[near], pins),
            diagonal=np.zeros(len(self._targets)),
            row_weights=np.append(whole.row_weights[near], np.ones(_N_EXTRA)),
            # Stretching w would not remove the loss of pinned rows.
            loss=whole.loss._replace(stretches=whole.loss.stretches and not self._unit),
        )

    def start(self) -> Solution:
        """Return the solution before the stretch, on the reduced rows."""
        beta = np.append(self._base[self._near], self._extra_beta)
        products = self._base[self._n_rows :]
        vector = np.concatenate([beta, products[self._near], [self._direction @ products, 0.0]])
        return self.solver.measure(self.problem(self._first), vector, vector, 0.0)

    def expand(self, problems: list[Problem], found: list[Solution]) -> list[Solution]:
        """Return the reduced solutions of these problems, certified on all rows."""
        apart = [one.weights for one in found if one.weights is not one.dual_weights]
        vectors = self._on_all_rows([one.dual_weights for one in found] + apart)
        points, other_weights = [], iter(vectors[len(found) :])
        for problem, one, v in zip(problems, found, vectors, strict=False):
            v[: self._n_rows] = scaled(problem, v[: self._n_rows], 1.0)
            w = v if one.weights is one.dual_weights else next(other_weights)
            point = self._whole.measure(problem, w, v, one.intercept)
            pinned = problem.lower < problem.upper
            pinned[self._near] = False
            n_held = int(np.count_nonzero(pinned)) - check_pins(problem, point, point, pinned)[1]
            share = (len(one.beta) / self._n_rows) ** 2
            points.append(
                point._replace(
                    n_iter=one.n_iter,
                    n_passes=share * one.n_passes,
                    n_screened=one.n_screened + n_held,
                )
            )
        return points

    def _on_all_rows(self, reduced: list[Array]) -> Array:
        """Each vector is a multiple of the v before the stretch, plus a change in the near rows."""
        near, kernel = self._near, self._whole.kernel
        coefs = np.array([vector[: len(near) + 1] for vector in reduced])
        vectors = np.outer(self._unit * coefs[:, -1], self._base)
        changes = coefs[:, :-1] - vectors[:, near]
        moved = (np.abs(changes) > _ROUNDING * np.abs(coefs[:, :-1])).any(axis=0)
        others = np.delete(kernel.every_row, near)
        products = vectors[:, self._n_rows :]
        products[:, others] += kernel.many_sums(near[moved], changes[:, moved], others)
        products[:, near] = [vector[len(near) + _N_EXTRA : -_N_EXTRA] for vector in reduced]
        vectors[:, near] = coefs[:, :-1]
        return vectors


class _Bordered(Kernel):
    """A matrix with a few more rows and columns, whose values are the rows of `border`."""

    def __init__(self, inner: Kernel, border: Array) -> None:
        self._inner, self._border, self._size = inner, border, len(inner.norms)
        self.norms = np.append(inner.norms, border.diagonal(self._size))
        self.cost, self.error = inner.cost, inner.error
        if inner.originals is not None:
            self.originals = np.append(inner.originals, self.every_row[self._size :])

    def prepare(self, sources: Array) -> None:
        self._inner.prepare(sources[sources < self._size])

    def fill(self, sources: Array, targets: Array, out: Array, first_column: int) -> None:
        size, block = self._size, out[: len(sources), first_column : first_column + len(targets)]
        self._inner.fill(sources % size, targets % size, out, first_column)
        block[sources >= size] = self._border[sources[sources >= size] - size][:, targets]
        block[:, targets >= size] = self._border[targets[targets >= size] - size][:, sources].T

    def add(self, sources: Array, weights: Array, targets: Array, out: Array, first: int) -> None:
        is_inner = max(sources.max(), targets[-1]) < self._size
        (self._inner.add if is_inner else super().add)(sources, weights, targets, out, first)
