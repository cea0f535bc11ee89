"""List the files under a folder."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path


def files_under(root: Path, is_clutter: Callable[[str], bool]) -> Iterator[Path]:
    """Yield the files, also through links, but those of no folder twice."""
    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=_raise, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if is_new and not is_clutter(name))
        yield from (Path(folder, name) for name in names if is_new and not is_clutter(name))


def natural_key(path: Path) -> list[list[str | int]]:
    """Sort paths by this to put part.2 before part.10."""
    pieces = (re.split(r"(\d+)", part) for part in path.parts)
    return [[int(text) if k % 2 else text for k, text in enumerate(own)] for own in pieces]


def _raise(error: OSError) -> None:
    raise error
