"""Show on standard error how far long work has come, and why a first run is slow."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from numba.core import event

from marginfold.cli.terminal import tell
from marginfold.runtime.clock import work_time
from marginfold.runtime.progress import Work, doing

_SECONDS_BETWEEN_FRAMES, _SECONDS_BETWEEN_LINES = 0.25, 1.5
# Less than this share says too little about the pace.
_LEAST_TO_JUDGE = 0.002


class _CompileNotice(event.Listener):
    """Numba sends this event only when its cache lacks a function."""

    told = False

    def on_start(self, _: event.Event) -> None:
        if not self.told:
            self.told = True
            tell("Compiling for this machine, which can take a minute. Later runs skip this.")

    def on_end(self, _: event.Event) -> None:
        pass


@contextmanager
def progress(description: str, shown: bool = True) -> Iterator[None]:
    """Follow the shares that the block reports to `runtime.progress`, in a bar or a log's lines.

    `shown` must be false if the work itself prints to the terminal.
    """
    work = Work()
    display = _bar if sys.stderr.isatty() else _lines
    with (
        event.install_listener("numba:compile", _CompileNotice()),
        display(description, _Status(work)) if shown else nullcontext(),
        doing(work),
    ):
        yield


class _Status:
    """The time left goes by the pace so far, without the time that compiling took."""

    def __init__(self, work: Work) -> None:
        self.work, self.started, self.work_started = work, time.monotonic(), work_time()

    def __str__(self) -> str:
        done, passed = self.work.done, time.monotonic() - self.started
        if done < _LEAST_TO_JUDGE:
            return f"{_duration(passed)} so far"
        left = (work_time() - self.work_started) * (1 - done) / done
        return f"{min(done, 0.99):.0%} after {_duration(passed)}, about {_duration(left)} left"


def _duration(seconds: float) -> str:
    minutes, seconds = divmod(max(1, round(seconds)), 60)
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


@contextmanager
def _bar(description: str, status: _Status) -> Iterator[None]:
    from rich import console, progress

    with progress.Progress(
        description,
        progress.BarColumn(),
        "{task.description}",
        console=console.Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        bar.console.show_cursor()  # Ctrl-C may end the process before it is put back.
        task = bar.add_task("", total=1)

        def draw() -> None:
            bar.update(task, completed=status.work.done, description=str(status), refresh=True)

        with _every(_SECONDS_BETWEEN_FRAMES, draw):
            yield


@contextmanager
def _lines(description: str, status: _Status) -> Iterator[None]:
    with _every(_SECONDS_BETWEEN_LINES, lambda: tell(f"{description}: {status}")):
        yield


@contextmanager
def _every(seconds: float, show: Callable[[], None]) -> Iterator[None]:
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            show()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
