"""The linear SVM on rows in blocks. Any number of problems share each pass."""

from collections.abc import Sequence

import numpy as np

from marginfold.distributed.first_pass import FirstPass
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.deciders import Planes
from marginfold.models.fitting import Certificate
from marginfold.runtime.arrays import Array
from marginfold.svm.grid import covering_Cs, default_Cs
from marginfold.svm.losses import hinge
from marginfold.svm.out_of_core.loop import Result
from marginfold.svm.out_of_core.passes import solve_all
from marginfold.svm.out_of_core.records import Goal, Target, Terms
from marginfold.svm.problem import Settings

NO_FOLD = -1


class BlockSVM:
    """Poses binary problems on blocks that have had their first pass, and solves them."""

    def __init__(
        self, summary: FirstPass, fit_intercept: bool, settings: Settings, n_jobs: int | None
    ) -> None:
        self.summary, self.n_jobs = summary, n_jobs
        self.terms = Terms(summary.geometry, fit_intercept, settings)

    def goals(
        self, C: float, tau: float, fold: int = NO_FOLD, totals: Array | None = None
    ) -> list[Goal]:
        """Return a goal for each binary problem, without a fold whose complement has `totals`."""
        return [Goal(target, hinge(C, tau)) for target in self._targets(fold, totals)]

    def solve(self, goals: Sequence[Goal]) -> list[Result]:
        """Solve the goals. Those of one target should be together, with C rising within each τ."""
        return solve_all(self.summary.blocks, self.summary.sample, goals, self.terms, self.n_jobs)

    def model_of(self, results: Sequence[Result]) -> ClassifierModel:
        """Make a model of one result for each binary problem."""
        summary, planes = self.summary, np.array([result.plane for result in results])
        coef = planes[:, :-1].copy()
        gaps, n_iter = np.array([r.gap for r in results]), int(max(r.n_iter for r in results))
        return ClassifierModel(
            summary.columns,
            Planes(coef, planes[:, -1] - coef @ summary.geometry.centre),
            Classes(summary.targets.classes),
            Certificate(gaps, n_iter, summary.blocks.count.n_passes),
        )

    def default_Cs(self, count: int) -> Array:
        """Return the values of C that a search in memory would, as far as the sample tells."""
        sample, centred = self.summary.sample, self.terms.fit_intercept
        weights = self._targets(NO_FOLD, None)[0].targets_and_weights(sample)[1]
        Cs = default_Cs(sample.X, weights, centred, count)
        return covering_Cs(Cs, sample.X, sample.codes, weights, centred)

    def _targets(self, fold: int, totals: Array | None) -> list[Target]:
        """A block's codes number the labels, which are the rows of the first pass's targets."""
        targets = self.summary.targets
        counted = targets.sample_weights() > 0.0
        own = targets if totals is None else targets._replace(sample_weight=totals * counted)
        weights = own.sample_weights()
        factors = tuple((own.weights() / np.where(weights > 0.0, weights, 1.0)).tolist())
        positives = (targets.positive_rows() & counted[:, None]).argmax(axis=0)
        return [Target(positive, fold, factors) for positive in positives.tolist()]
