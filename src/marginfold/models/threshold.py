"""What a threshold on the log-odds of the rarer of two classes gains and loses."""

from dataclasses import dataclass

import numpy as np

from marginfold.models.checks import require, require_finite
from marginfold.runtime.arrays import Array
from marginfold.runtime.errors import InputError
from marginfold.runtime.parameters import check_number

# A precision from fewer hits than this is mostly luck.
_LEAST_HITS = 10
# Steps of recall finer than this are below its error on any held-out sample.
_MOST_CUTS = 500


class OutOfReach(InputError):
    """No threshold gives the precision that was asked for. `best` can be had."""

    best: float


@dataclass(frozen=True, eq=False)
class Tradeoff:
    """The held-out precision and recall of the class `rare`, above each of some falling `cuts`.

    The cuts before `first_sure` have too few hits to show their precision.
    """

    rare: int
    cuts: Array
    precisions: Array
    recalls: Array
    first_sure: int

    def __post_init__(self) -> None:
        require(self.rare in (0, 1), "one of two classes to be the rarer")
        for values in (self.cuts, self.precisions, self.recalls):
            require_finite("the thresholds", values, (len(self.cuts),))
        require(0 <= self.first_sure < len(self.cuts), "a threshold to choose")

    @classmethod
    def of(cls, log_odds: Array, codes: Array, weights: Array, totals: Array) -> "Tradeoff | None":
        """Measure held-out rows, if they allow it. `totals` are the classes' sizes in all rows."""
        rare = rarer(totals)
        if len(totals) > 2 or not np.any(hits := codes == rare):
            return None
        levels, places = np.unique(log_odds[:, 0] * (1 - 2 * rare), return_inverse=True)
        found, called = (np.bincount(places, w).cumsum() for w in (weights * hits, weights))
        cuts = -(levels + np.append(levels[1:], levels[-1] + 1.0)) / 2
        recalls, n_hits = found / found[-1], np.bincount(places, hits).cumsum()
        kept = np.unique(recalls.searchsorted(np.arange(1, _MOST_CUTS + 1) / _MOST_CUTS))
        first_sure = int(n_hits[kept].searchsorted(min(_LEAST_HITS, n_hits[-1] / 2)))
        return cls(rare, cuts[kept], (found / called)[kept], recalls[kept], first_sure)

    def cut_for_recall(self, recall: float) -> float:
        """Return the most precise cut that finds this share of the class."""
        first = self.recalls.searchsorted(recall)
        return float(self.cuts[first + self.precisions[first:].argmax()])

    def cut_for_precision(self, precision: float) -> float:
        """Return the cut that finds most of the class at this precision."""
        sure = np.arange(self.first_sure, len(self.cuts))
        if len(reached := sure[self.precisions[sure] >= precision]):
            return float(self.cuts[reached[-1]])
        at = sure[self.precisions[sure].argmax()]
        error = OutOfReach(
            f"A precision of {precision:g} is out of reach. On held-out rows the best is "
            f"{np.floor(self.precisions[at] * 1e3) / 1e3:g}, at a recall of {self.recalls[at]:.3f}."
        )
        error.best = float(self.precisions[at])
        raise error


def rarer(totals: Array) -> int:
    """Return the code of the smaller of two classes, or the second if they are equal."""
    return int(totals[1] <= totals[0])


def check_aim(precision: float | None, recall: float | None, n_classes: int) -> None:
    """Refuse, before any fit, a precision or a recall that could not set a threshold."""
    if precision is not None and recall is not None:
        raise InputError("One threshold serves a precision or a recall, so give only one of them.")
    for name, share in (("precision", precision), ("recall", recall)):
        if share is not None:
            check_number(name, share, 0, 1, "(]")
            if n_classes != 2:
                raise InputError(f"A threshold for {name} needs two classes, not {n_classes}.")
