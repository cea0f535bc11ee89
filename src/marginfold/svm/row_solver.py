"""The solver for rows that compiled code can read: coordinate descent, then Newton's method."""

import operator
from functools import cached_property

import numpy as np

from marginfold.rows.operations import vector_size
from marginfold.rows.records import Rows
from marginfold.runtime.arrays import Array
from marginfold.runtime.tasks import helped
from marginfold.svm.certificate import certify
from marginfold.svm.choice import largest_C, patience_for_descent
from marginfold.svm.coordinate import Patience, descend
from marginfold.svm.newton.solver import Newton
from marginfold.svm.problem import Problem, Round, Settings, Solution, Step
from marginfold.svm.sample_start import is_tall, start_from_sample
from marginfold.svm.screening import count_resting, screen
from marginfold.svm.separability import check_separable
from marginfold.svm.warm_start import extrapolate, follow_margins, origin

# Coordinate descent has stalled after this many sweeps in a round, or this many rounds that do
# not halve the gap.
_MOST_SWEEPS, _MOST_STRIKES = 2000, 4
_MOVE_AFTER_DESCENT = 0.3
# A ball that leaves a typical row's score in doubt by this many margins pins hardly a row.
_HOPELESS_WIDTH = 4.0
# Only rows at rest can be pinned. With fewer, the rule would add 5% to the time and save none.
_SHARE_AT_REST = 1 / 3
# Among fewer rows, all near the margin, the safe rule costs more than it saves.
_ROWS_WORTH_SCREENING = 2000
# A pass over so many takes a few times as long as starting a thread.
_ENTRIES_WORTH_HELP = 1 << 20


class RowSolver:
    """A `Solver` for dense, sparse and Gram rows."""

    least_tol, few_rows = 0.0, 256

    def __init__(self, rows: Rows, settings: Settings) -> None:
        self.rows, self.norms, self.settings = rows, rows.norms, settings
        self._run = helped if rows.data.size >= _ENTRIES_WORTH_HELP else operator.call
        self._newton: Newton | None = None
        # Coordinate descent only gets slower as C grows, so remember where it was too slow.
        self._too_hard = np.inf
        self._patience: Patience | None = None
        self._newton_rounds, self._gap_to_beat, self._n_strikes = 0, np.inf, 0

    @property
    def newton(self) -> Newton:
        """The Newton solver, whose workspace is made on first use."""
        self._newton = self._newton or Newton(self.rows)
        return self._newton

    @cached_property
    def _typical_norm(self) -> float:
        return float(self.norms.mean())

    def on(self, rows: Rows) -> "RowSolver":
        """Return a solver for some of the rows, which knows what this one has learnt of them."""
        screening = self.settings.screening and len(rows.norms) >= _ROWS_WORTH_SCREENING
        other = RowSolver(rows, self.settings._replace(screening=screening))
        other._too_hard = self._too_hard
        return other

    def cold_start(self, problem: Problem, tol: float) -> tuple[Solution, float]:
        """Start tall problems from a sample."""
        settings = self.settings
        if settings.shrinking and settings.solver != "dcd" and is_tall(self.rows, problem):
            inner = settings._replace(screening=False, max_iter=settings.max_iter // 3)
            if inner.max_iter and (
                found := start_from_sample(self.rows, problem, lambda r: RowSolver(r, inner), tol)
            ):
                return found
        return origin(self, problem, vector_size(self.rows)), 1.0

    def improve(self, problem: Problem, start: Solution, this: Round) -> Step:
        """Take coordinate sweeps while they gain quickly, and then Newton steps."""
        if this.number == 0:
            self._patience, self._newton_rounds = self._first_patience(problem, this), 0
            self._gap_to_beat, self._n_strikes = np.inf, 0
        self._n_strikes += start.gap > self._gap_to_beat
        self._gap_to_beat = min(self._gap_to_beat, 0.5 * start.gap)
        if self._patience and self._n_strikes < _MOST_STRIKES:
            brief = this._replace(max_iter=min(this.max_iter, _MOST_SWEEPS))
            step = descend(self.rows, problem, start, brief, self._patience)
            if step.settled or step.n_iter >= this.max_iter:
                # Newton's method gains the last digits far sooner.
                self._patience = Patience(self._patience.passes) if this.tol else None
                return step
            self._patience, self._too_hard = None, largest_C(problem)
            if step.n_iter > 1:  # One sweep that shows a hard problem is a worse start than none.
                return step
        move = this.move if this.number == 0 else min(this.move, _MOVE_AFTER_DESCENT)
        self._newton_rounds += 1
        return self._run(self.newton.improve, problem, start, self._newton_rounds - 1, this, move)

    def _first_patience(self, problem: Problem, this: Round) -> Patience | None:
        if self.settings.solver != "auto":
            return Patience(np.inf) if self.settings.solver == "dcd" else None
        patience = patience_for_descent(self.rows, problem, cold=this.move >= 1.0)
        return patience if patience and largest_C(problem) < self._too_hard else None

    def certify(self, problem: Problem, beta: Array, weights: Array, intercept: float) -> Solution:
        """Read every row once."""
        return self._run(certify, self.rows, problem, beta, weights, intercept)

    def screen(self, problem: Problem, point: Solution) -> tuple[Problem, int]:
        """Read the few rows that can make the rule sharper."""
        is_wide = point.gap * self._typical_norm > _HOPELESS_WIDTH**2
        if is_wide or count_resting(problem, point.beta) < _SHARE_AT_REST * len(self.norms):
            return problem, 0
        return screen(self.rows, problem, point)

    def check_separable(self, problem: Problem, point: Solution, stalled: bool) -> None:
        """Decide by linear programming."""
        check_separable(self.rows, problem, point.beta)

    def extrapolate(
        self, problem: Problem, last: Solution, before: Solution, ratio: float, ahead: float
    ) -> tuple[Solution, float]:
        """Let the free multipliers go on along their path."""
        return extrapolate(self.rows, problem, last, before, ratio, ahead)

    def adapt(self, problem: Problem, earlier: Solution, ratio: float = 1.0) -> Solution:
        """Keep w, and send each row to the bound of its side. This takes a pass."""
        beta, intercept = follow_margins(problem, ratio * earlier.beta, earlier.scores)
        return self.certify(problem, beta, earlier.weights.copy(), intercept)

    def readable_rows(self) -> Rows:
        """Return the rows themselves."""
        return self.rows
