"""The candidates of a search, and those to add while the best lie on an edge of them."""

from typing import NamedTuple

import numpy as np

from marginfold.runtime.arrays import Array

# Each parameter's value for every candidate. Ties go to the earlier candidate.
Candidates = dict[str, Array]


class Growth(NamedTuple):
    """An edge moves out by `factor`, in `n_values` even steps, while it is between the limits."""

    factor: float
    n_values: int
    low: float
    high: float


class Grid(NamedTuple):
    """Candidates, and how each axis that the user left to us may grow.

    It does not grow for a gain under the share `negligible` of the range of the scores.
    """

    candidates: Candidates
    growth: dict[str, Growth] | None = None
    negligible: float = 0.0

    def near_best(self, scores: Array) -> Array:
        """Mark the scores that fall short of the best by a negligible amount."""
        known = scores[np.isfinite(scores)]
        if not (self.negligible and len(known)):
            return np.zeros(len(scores), bool)
        return scores > known.max() - self.negligible * np.ptp(known)

    def beyond(self, best: Array) -> Candidates | None:
        """Return the next candidates past an edge that holds all those marked `best`, if any."""
        for name, growth in (self.growth or {}).items():
            values = self.candidates[name]
            low, high = values.min(), values.max()
            if low < high < growth.high and (values[best] == high).all():
                return self._moved(name, high, growth.factor, growth.n_values)
            if growth.low < low < high and (values[best] == low).all():
                return self._moved(name, low, 1.0 / growth.factor, growth.n_values)
        return None

    def joined(self, more: Candidates) -> tuple["Grid", Array]:
        """Return all the candidates in rising order, and where each is among ours and `more`."""
        both = {name: np.append(values, more[name]) for name, values in self.candidates.items()}
        order = np.lexsort(list(both.values())[::-1])
        return self._replace(candidates=some_of(both, order)), order

    def _moved(self, name: str, edge: float, factor: float, n_values: int) -> Candidates:
        at_edge = np.flatnonzero(self.candidates[name] == edge)
        values = [float(f"{edge * factor ** ((k + 1) / n_values):.3g}") for k in range(n_values)]
        moved = some_of(self.candidates, np.tile(at_edge, n_values))
        return moved | {name: np.repeat(values, len(at_edge))}


def some_of(candidates: Candidates, places: Array) -> Candidates:
    """Return the candidates in these places."""
    return {name: values[places] for name, values in candidates.items()}


def settings_of(candidates: Candidates) -> list[dict[str, float]]:
    """Return the parameters of each candidate."""
    columns = (values.tolist() for values in candidates.values())
    return [dict(zip(candidates, row, strict=True)) for row in zip(*columns, strict=True)]


def runs_along(axis: str, settings: list[dict[str, float]]) -> list[Array]:
    """Group the places of the settings that differ only along one axis."""
    runs: dict[tuple[float, ...], list[int]] = {}
    for place, params in enumerate(settings):
        runs.setdefault(tuple(v for name, v in params.items() if name != axis), []).append(place)
    return [np.array(runs[key]) for key in sorted(runs)]
