"""Rows that Dask holds in blocks, and passes over them. Dask is imported on first use."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from marginfold.models.columns import Columns
from marginfold.runtime.tasks import run_on_worker

_FAN_IN = 8

# Takes a block, its number and what all blocks share.
BlockFunction = Callable[[Any, int, Any], Any]


@dataclass
class PassCount:
    """How often the blocks have been read."""

    n_passes: int = 0


@dataclass(frozen=True)
class Blocks:
    """Delayed blocks, and the steps that each goes through whenever it is read."""

    parts: Sequence[Any]
    steps: tuple[tuple[BlockFunction, Any], ...] = ()
    count: PassCount = field(default_factory=PassCount)

    def then(self, function: BlockFunction, shared: Any = None) -> "Blocks":
        """Return the blocks `function(block, number, shared)`, computing nothing yet."""
        return replace(self, steps=(*self.steps, (function, shared)))

    def delayed(self) -> list[Any]:
        """Return a Dask task for each block."""
        import dask

        # Dask would take tuples and lists apart to look for tasks in them.
        steps = dask.delayed(_Steps(self.steps), traverse=False)
        return [dask.delayed(_apply)(steps, part, k) for k, part in enumerate(self.parts)]

    def reduce(
        self, function: BlockFunction, shared: Any, merge: Callable[[Any], Any]
    ) -> list[Any]:
        """Read every block once, and return a few merged results, in the order of the blocks.

        `merge` joins a list of results. The tree is fixed, so that sums round in the same way
        whichever worker takes a block, and however often.
        """
        import dask

        self.count.n_passes += 1
        level = self.then(function, shared).delayed()
        while len(level) > _FAN_IN:
            step = min(_FAN_IN, -(-len(level) // _FAN_IN))
            level = [dask.delayed(merge)(level[k : k + step]) for k in range(0, len(level), step)]
        return _fetch(level)

    def total(self, function: BlockFunction, shared: Any) -> Any:
        """Read every block once, and return the sum of the results."""
        return sum(self.reduce(function, shared, sum))


class Labelled(NamedTuple):
    """One block of the arguments of `fit`."""

    X: Any
    y: Any
    sample_weight: Any = None
    groups: Any = None


class LabelledBlocks(NamedTuple):
    """`Labelled` blocks, the columns that they must have, and the name of their `user`."""

    blocks: Blocks
    columns: Columns
    grouped: bool
    user: str


@dataclass(frozen=True)
class _Steps:
    steps: tuple[tuple[BlockFunction, Any], ...]

    def __call__(self, block: Any, number: int) -> Any:
        for function, shared in self.steps:
            block = function(block, number, shared)
        return block


def _apply(steps: _Steps, block: Any, number: int) -> Any:
    return run_on_worker(steps, block, number)


def _fetch(tasks: list[Any]) -> list[Any]:
    import dask
    from dask.base import get_scheduler

    client = getattr(get_scheduler(), "__self__", None)
    if not hasattr(client, "submit"):
        return list(dask.compute(*tasks))
    # One at a time, since the scheduler and the client each buffer what is in transit.
    futures = client.compute(tasks)  # type: ignore[union-attr]
    return [future.result() for future in futures]
