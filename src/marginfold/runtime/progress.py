"""Count how much of a long job is done, from code that knows only its own part of it.

Every share is a fraction of the enclosing work: the innermost `portion`, or task of `map_tasks`.
Shares need not add up, since work counts as done when it ends, and never for more than it was
given. When nobody is watching, none of this does anything.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext


class Work:
    """A part of a job. `done` runs from 0 to 1."""

    _lock = threading.RLock()

    def __init__(self, whole: "Work | None" = None, share: float = 1.0) -> None:
        self.whole, self.share, self.done = whole, share, 0.0

    def add(self, share: float) -> None:
        """Count a share of this work as done."""
        with self._lock:
            gain = min(share, 1.0 - self.done)
            self.done += gain
            if self.whole is not None:
                self.whole.add(gain * self.share)


class _Current(threading.local):
    work: Work | None = None


_current = _Current()


@contextmanager
def doing(work: Work) -> Iterator[None]:
    """Make `work` the enclosing work of a block, on whichever thread runs it."""
    before, _current.work = _current.work, work
    try:
        yield
        work.add(1.0)
    finally:
        _current.work = before


def portion(share: float) -> AbstractContextManager[None]:
    """Mark a block as a share of the enclosing work."""
    return nullcontext() if _current.work is None else doing(Work(_current.work, share))


def advance(share: float) -> None:
    """Count a share of the enclosing work as done, such as one turn of a loop."""
    if _current.work is not None:
        _current.work.add(share)


def divide(share: float | Sequence[float], n_parts: int) -> list[AbstractContextManager[None]]:
    """Return a portion for each part, from their joint share or from each one's."""
    shares = [share / max(1, n_parts)] * n_parts if isinstance(share, int | float) else share
    return [portion(each) for each in shares]
