"""From a model's own scores to log-odds, and so to probabilities."""

import math
from dataclasses import dataclass

from marginfold.models.checks import require, require_finite
from marginfold.runtime.arrays import Array


@dataclass(frozen=True, eq=False)
class Link:
    """scale × score + bias, with one temperature for all classes and a bias for each."""

    scale: float
    bias: Array

    def __post_init__(self) -> None:
        require(0.0 <= self.scale < math.inf, "a link whose scale is finite and not negative")
        require_finite("the link's bias", self.bias, (None,))

    def __call__(self, scores: Array) -> Array:
        """Return log-odds, shaped like the scores: (n_rows, n_classes), or one column for two."""
        return self.scale * scores + self.bias
