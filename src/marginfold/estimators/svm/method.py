"""The SVM as a method that a search can tune on rows in memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from marginfold.estimators.svm.fit import SVMModel, fit_svm
from marginfold.estimators.svm.grid import Axes, svm_grid, target_spread
from marginfold.estimators.svm.kernels import gamma_grid
from marginfold.estimators.svm.options import SVMOptions
from marginfold.estimators.svm.search import SVMFamily
from marginfold.estimators.svm.spaces import make_spaces
from marginfold.estimators.training_set import TrainingSet
from marginfold.estimators.trials import Tunable
from marginfold.runtime.arrays import Array
from marginfold.svm.grid import covering_Cs
from marginfold.svm.space import Space
from marginfold.tuning.grid import Candidates, Grid

# What a space is expected to serve for each class, over the folds and the grid.
_SOLVES_IN_SEARCH = 100


def svm_method(
    data: TrainingSet, options: SVMOptions, axes: Axes, plain: Callable[[dict[str, Any]], Any]
) -> Tunable:
    """Return the method. Its folds, candidates and refit share their kernel matrices."""
    shared = _Shared(data, options)
    return Tunable(shared.grid(axes), shared.family, shared.refit, plain)


class _Shared:
    """Holds a space for each gamma of the latest candidates."""

    def __init__(self, data: TrainingSet, options: SVMOptions) -> None:
        self.data, self.options = data, options
        self.spaces: dict[float, Space] = {}

    def grid(self, axes: Axes) -> Grid:
        X, targets, function = self.data.X, self.data.targets, self.options.space.function
        counts = targets.sample_weights()
        gammas = gamma_grid(axes.gammas, function, X, counts) if function.has_gamma else None

        def default_Cs(count: int) -> Array:
            spaces, weights = (
                self._spaces_of([1.0] if gammas is None else gammas),
                targets.weights(),
            )
            Cs = spaces[len(spaces) // 2].default_Cs(weights, count)
            if not function.is_linear:
                return Cs
            return covering_Cs(Cs, X, targets.codes, weights, self.options.space.fit_intercept)

        n_kernel_rows = None if function.is_linear else int(np.count_nonzero(counts))
        spread = target_spread(targets, self.options.space.fit_intercept)
        return svm_grid(axes, default_Cs, spread, gammas, n_kernel_rows)

    def family(self, candidates: Candidates) -> SVMFamily:
        spaces = self._spaces_of(np.unique(candidates.get("gamma", 1.0)))
        return SVMFamily(spaces, self.data.targets, self.options, candidates)

    def refit(self, params: dict[str, Any]) -> SVMModel:
        (space,) = self._spaces_of([params.get("gamma", 1.0)])
        return fit_svm(self.data, space, self.options, params)

    def _spaces_of(self, gammas: Sequence[float] | Array) -> list[Space]:
        if not all(gamma in self.spaces for gamma in gammas):
            self.spaces.clear()  # The new spaces get all of `cache_size`, so the old must go first.
            X, options = self.data.X, self.options
            made = make_spaces(X, options.space, gammas, _SOLVES_IN_SEARCH, options.n_jobs)
            self.spaces.update(zip(gammas, made, strict=True))
        return [self.spaces[gamma] for gamma in gammas]
