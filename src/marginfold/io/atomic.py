"""Write a file completely or not at all, and never over an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from marginfold.runtime.errors import InputError

_drafts: set[Path] = set()


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` only if the block succeeds."""
    if _is_stream(Path(path)):
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    draft = target.with_name(f".marginfold-{secrets.token_hex(6)}.part")
    _drafts.add(draft)
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)
        _drafts.discard(draft)


def discard_drafts() -> None:
    """Delete the unfinished files, before the process ends without unwinding."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path]) -> None:
    """Refuse, before any work, outputs that cannot be written or that would destroy something."""
    taken = dict.fromkeys(inputs, "an input")
    for output in outputs:
        if output is None or _is_stream(output):
            continue
        target = output.resolve()
        for other, role in taken.items():
            if _same_file(target, other):
                raise InputError(f"{output} is also {role}; choose another name for the output.")
            if other.is_dir() and other.resolve() in target.parents:
                raise InputError(f"{output} is inside the data folder {other}; write it elsewhere.")
        if target.is_dir():
            raise InputError(f"{output} is a folder; give the name of a file to write.")
        if not target.parent.is_dir():
            raise InputError(f"Cannot write {output}: the folder {output.parent} does not exist.")
        if not all(os.access(p, os.W_OK) for p in (target.parent, target) if p.exists()):
            raise InputError(f"Cannot write {output}: permission denied.")
        taken[output] = "another output"


def _is_stream(path: Path) -> bool:
    """A pipe or a device such as /dev/null must be written to, not replaced."""
    return path.is_fifo() or path.is_char_device()


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.samefile(other)
    return one.resolve() == other.resolve()
