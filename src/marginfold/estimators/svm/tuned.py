"""The search that the self-tuning SVMs share, in memory or on blocks."""

from typing import Any, ClassVar

import numpy as np

from marginfold.estimators.svm.grid import Axes
from marginfold.estimators.svm.method import svm_method
from marginfold.estimators.svm.options import SVMOptions, warn_if_short
from marginfold.estimators.training_set import TrainingSet
from marginfold.estimators.trials import FitArguments, Tunable
from marginfold.estimators.tuned import Tuned
from marginfold.models.attributes import View
from marginfold.runtime.errors import InputError
from marginfold.runtime.lazy import is_lazy


class TunedSVM(Tuned):
    """An SVM that chooses among the candidates on its `_axes`."""

    # The estimator that fits one candidate.
    _PLAIN: ClassVar[type]

    C_ = View("search.best_params", key="C")

    def _axes(self) -> Axes:
        raise NotImplementedError

    def _options(self) -> SVMOptions:
        raise NotImplementedError

    def _tune(self, given: FitArguments) -> Any:
        if is_lazy(given.X):
            return self._tune_lazy(given)
        model = super()._tune(given)
        if "dual_gap" not in model.search.results:
            raise InputError("Every fold trains on one class only, so none can choose C.")
        gap = np.nanmax(model.search.results["dual_gap"])
        warn_if_short(gap, self._options().settings, stacklevel=4)
        return model

    def _tune_lazy(self, given: FitArguments) -> Any:
        from marginfold.distributed.collections import labelled_blocks  # Dask is optional.
        from marginfold.estimators.svm.on_blocks import check_search, tune_on_blocks

        check_search(self, given.groups is not None)
        return tune_on_blocks(self, labelled_blocks(type(self).__name__, *given))

    def _method(self, data: TrainingSet) -> Tunable:
        return svm_method(data, self._options(), self._axes(), self._plain)

    def _plain(self, params: dict[str, Any]) -> Any:
        shared = self._PLAIN().get_params().keys() & self.get_params().keys()
        return self._PLAIN(**{name: getattr(self, name) for name in shared} | params)
