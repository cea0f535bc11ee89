"""Run one command, and turn whatever stops it into one sentence and an exit status."""

import gc
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module
from types import ModuleType

from marginfold.cli.arguments import build_parser
from marginfold.cli.interrupt import interrupted, watch_for_interrupt
from marginfold.cli.terminal import tell
from marginfold.runtime.errors import InputError

BAD_INPUT, OUR_FAULT, PIPE_CLOSED = 1, 70, 141
_OUR_FAULT = (
    "internal error. This is a bug in marginfold, not a fault in your data; please report it with "
    "the traceback above."
)


def main(argv: Sequence[str] | None = None) -> int:
    """Run `marginfold` with these arguments, and return its exit status."""
    args = build_parser().parse_args(argv)
    if argv is None:
        watch_for_interrupt()
    try:
        with warnings.catch_warnings():
            _show_each_warning_once()
            _load(args.command, own_process=argv is None).run(args)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return interrupted(own_process=argv is None)
    except BrokenPipeError:
        # Python flushes once more on exit, which would fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except Exception as error:
        is_bad_input = isinstance(error, InputError | OSError | MemoryError)
        if not is_bad_input or os.environ.get("MARGINFOLD_TRACEBACK"):
            tell(*"".join(traceback.format_exception(error)).splitlines())
        tell(f"marginfold: {_sentence(error) if is_bad_input else _OUR_FAULT}")
        return BAD_INPUT if is_bad_input else OUR_FAULT
    return 0


def _load(command: str, own_process: bool) -> ModuleType:
    """Import a command only now, so that help and usage errors load nothing heavy."""
    if not own_process:
        return import_module(f"marginfold.cli.{command}")
    # Modules live until the exit, and searching them for garbage takes a fifth of a short run.
    gc.disable()
    module = _load(command, own_process=False)
    gc.freeze()
    gc.enable()
    return module


def _sentence(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "There is not enough memory for this data."
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    sentence = " ".join(str(error).split())
    if isinstance(error, InputError) and error.remedies:
        *others, last = (f"--{remedy}" for remedy in error.remedies)
        sentence += f" Correct it, or use {', '.join(others)}{' or ' * bool(others)}{last}."
    return sentence


def _show_each_warning_once() -> None:
    shown: set[str] = set()

    def show(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in shown:
            shown.add(str(message))
            tell(f"marginfold: warning: {message}")

    warnings.showwarning = show
