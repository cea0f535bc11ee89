"""How a novelty detector fared on rows that it had not seen."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from marginfold.evaluation.estimate import Estimate
from marginfold.runtime.arrays import Array
from marginfold.tuning.structure import Units

VERDICTS = np.array(["normal", "unusual"])


@dataclass(frozen=True)
class Alarms:
    """The alarms among the `normal` rows and among the `others`. Each "accuracy" is their rate."""

    normal: Estimate
    others: Estimate

    @classmethod
    def of(
        cls,
        are_normal: Array,
        scores: Array,
        units: Units | None = None,
        cross_validated: bool = False,
    ) -> "Alarms":
        """Count the scores above 0."""

        def among(rows: Array) -> Estimate:
            own = units and units._replace(numbers=units.numbers[rows])
            return Estimate.of(
                VERDICTS, np.ones(rows.sum()), scores[rows] > 0, own, cross_validated
            )

        return cls(among(are_normal), among(~are_normal))

    def __add__(self, other: "Alarms") -> "Alarms":
        return Alarms(self.normal + other.normal, self.others + other.others)

    @property
    def n_rows(self) -> int:
        """The number of rows that were counted."""
        return self.normal.n_rows + self.others.n_rows


@dataclass(frozen=True)
class HeldOutAlarms:
    """The scores of some `rows`, above 0 if unusual, from detectors that had not seen them."""

    rows: Array
    are_normal: Array
    scores: Array
    units: Units | None = None

    @cached_property
    def estimate(self) -> Alarms:
        """The counts of the alarms."""
        return Alarms.of(self.are_normal, self.scores, self.units, cross_validated=True)
