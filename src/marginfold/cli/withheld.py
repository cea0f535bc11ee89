"""Which answers `predict` keeps to itself, and what it says about them."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from marginfold.estimators.auto.doubts import Assessment
from marginfold.runtime.arrays import Array
from marginfold.tables.dataset import Dataset
from marginfold.tables.text import counted, listing

_REASONS_SHOWN = 10


def reasons_to_withhold(found: Assessment, rate: float | None) -> Array:
    """Return a reason for each row, which is empty if it is answered. A rate of 0 answers all."""
    if found.doubts is None or found.familiarity is None or rate == 0:
        return np.full(len(found.answers), "", object)
    if rate is None:
        return found.doubts
    rare = (found.familiarity <= rate) & (found.familiarity > 0.0)
    return np.where(rare, f"its familiarity is at most {rate:g}", found.doubts)


@dataclass
class Withheld:
    """The rows withheld so far for each reason, and the name of the first."""

    counts: Counter[str] = field(default_factory=Counter)
    firsts: dict[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, block: Dataset, reasons: Array) -> "Withheld":
        """Count the reasons of one block."""
        rows = np.flatnonzero(reasons != "")
        names = rows + 1 if block.row_names is None else np.asarray(block.row_names)[rows]
        return cls(Counter(reasons[rows]), dict(zip(reasons[rows[::-1]], names[::-1], strict=True)))

    def add(self, later: "Withheld") -> None:
        """Take in the next block."""
        self.counts, self.firsts = self.counts + later.counts, later.firsts | self.firsts

    def notes(self) -> list[str]:
        """Say how many answers were withheld, and why."""
        if not self.counts:
            return []
        return [
            f"Withheld {counted(self.counts.total(), 'answer')}; --unknown 0 gives them all.",
            *(
                f"  {counted(count, 'row')}, first {listing([self.firsts[why]])}: {why}."
                for why, count in self.counts.most_common(_REASONS_SHOWN)
            ),
        ]
