"""Show on standard error that long work is going on, and why a first run is slow."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from numba.core import event

from marginfold.cli.terminal import tell

_SECONDS_BETWEEN_LINES = 5.0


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
def progress(description: str, bar: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield `advance(total)`, for any thread to call when one of `total` steps is done.

    `bar` must be false if the work itself prints to the terminal.
    """
    display = _bar if bar and sys.stderr.isatty() else _lines
    with event.install_listener("numba:compile", _CompileNotice()), display(description) as advance:
        yield advance


@contextmanager
def _bar(description: str) -> Iterator[Callable[[int], None]]:
    from rich import console, progress

    columns = description, progress.BarColumn(), progress.TaskProgressColumn()
    with progress.Progress(
        *columns,
        progress.TimeElapsedColumn(),
        console=console.Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda total: bar.update(task, total=total, advance=1)


@contextmanager
def _lines(description: str) -> Iterator[Callable[[int], None]]:
    """A log file gets a line now and then, in place of a bar."""
    lock, done, last = threading.Lock(), 0, time.monotonic()

    def advance(total: int) -> None:
        nonlocal done, last
        with lock:
            done += 1
            if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                tell(f"{description}: {done / total:.0%}")

    yield advance
