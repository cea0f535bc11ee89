"""The linear SVM on rows in blocks. Any number of problems share each pass."""

from collections.abc import Callable, Sequence

import numpy as np

from marginfold.distributed.first_pass import FirstPass
from marginfold.models.classes import Classes
from marginfold.models.classifier import ClassifierModel
from marginfold.models.deciders import Planes
from marginfold.models.fitting import Certificate
from marginfold.models.regressor import RegressorModel
from marginfold.runtime.arrays import Array
from marginfold.svm.grid import covering_Cs, default_Cs
from marginfold.svm.out_of_core.loop import Result
from marginfold.svm.out_of_core.passes import solve_all
from marginfold.svm.out_of_core.records import Goal, Target, Terms
from marginfold.svm.problem import Loss, Settings

NO_FOLD = -1


class BlockSVM:
    """Poses problems on blocks that have had their first pass, and solves them."""

    def __init__(
        self,
        summary: FirstPass,
        loss_at: Callable[[dict[str, float]], Loss],
        fit_intercept: bool,
        settings: Settings,
        n_jobs: int | None,
    ) -> None:
        self.summary, self.loss_at, self.n_jobs = summary, loss_at, n_jobs
        self.terms = Terms(summary.geometry, fit_intercept, settings)

    def goals(
        self, params: dict[str, float], fold: int = NO_FOLD, totals: Array | None = None
    ) -> list[Goal]:
        """Return a goal for each problem, without a fold whose complement has `totals`."""
        loss = self.summary.units.loss(self.loss_at(params))
        return [Goal(target, loss) for target in self._targets(fold, totals)]

    def solve(self, goals: Sequence[Goal]) -> list[Result]:
        """Solve the goals. Those of one target should be together, in runs of rising C."""
        return solve_all(self.summary.blocks, self.summary.sample, goals, self.terms, self.n_jobs)

    def model_of(self, results: Sequence[Result]) -> ClassifierModel | RegressorModel:
        """Make a model of one result for each problem."""
        summary, planes = self.summary, np.array([result.plane for result in results])
        coef, units = planes[:, :-1], summary.units
        intercept = units.values(planes[:, -1] - coef @ summary.geometry.centre)
        decider = Planes(units.scale * coef, intercept)
        gaps, n_iter = np.array([r.gap for r in results]), int(max(r.n_iter for r in results))
        certificate = Certificate(gaps, n_iter, summary.blocks.count.n_passes)
        if summary.targets.is_numeric:
            return RegressorModel(summary.columns, decider, certificate)
        classes = Classes(summary.targets.classes)
        return ClassifierModel(summary.columns, decider, classes, certificate)

    def default_Cs(self, count: int) -> Array:
        """Return the values of C that a search in memory would, as far as the sample tells."""
        sample, centred = self.summary.sample, self.terms.fit_intercept
        weights = self._targets(NO_FOLD, None)[0].targets_and_weights(sample)[1]
        Cs = default_Cs(sample.X, weights, centred, count)
        return covering_Cs(Cs, sample.X, sample.codes, weights, centred)

    def _targets(self, fold: int, totals: Array | None) -> list[Target]:
        """A block's codes number the labels, which are the rows of the first pass's targets."""
        targets = self.summary.targets
        if targets.is_numeric:
            return [Target(None, fold)]
        counted = targets.sample_weights() > 0.0
        own = targets if totals is None else targets._replace(sample_weight=totals * counted)
        weights = own.sample_weights()
        factors = tuple((own.weights() / np.where(weights > 0.0, weights, 1.0)).tolist())
        positives = (targets.positive_rows() & counted[:, None]).argmax(axis=0)
        return [Target(positive, fold, factors) for positive in positives.tolist()]
