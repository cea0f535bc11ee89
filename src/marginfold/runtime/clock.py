"""A clock that stands still while Numba compiles, so that a first run times the methods fairly."""

import threading
import time

from numba.core import event


class _WorkClock(event.Listener):
    """Follows the threads that hold the compiler's lock or wait for it."""

    def __init__(self) -> None:
        self._lock, self._depth = threading.Lock(), 0
        self._paused_at = self._lost = 0.0

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if self._depth == 0:
                self._paused_at = time.perf_counter()
            self._depth += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._depth == 1:
                self._lost += time.perf_counter() - self._paused_at
            self._depth = max(0, self._depth - 1)

    def now(self) -> float:
        with self._lock:
            return (self._paused_at if self._depth else time.perf_counter()) - self._lost


_clock = _WorkClock()
event.register("numba:compiler_lock", _clock)
work_time = _clock.now
