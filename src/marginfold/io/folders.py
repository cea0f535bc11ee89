"""List the files under a folder."""

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

_TABLE = re.compile(
    r"\.((csv|tsv|txt|dat|arff)(\.gz|\.bz2|\.zst)?|xls[xm]?|ods|parquet|pq)$", re.IGNORECASE
)
# What systems and programs leave in folders.
_CLUTTER = (".", "~$", "__macosx", "thumbs.db", "desktop.ini")


def tables_under(root: Path) -> tuple[list[str], list[str]]:
    """Return the tables and the other files, from the root with forward slashes, w2 before w10."""
    tables: list[str] = []
    others: list[str] = []
    found = files_under(root, lambda name: name.lower().startswith(_CLUTTER))
    for file in sorted(found, key=natural_key):
        is_table = _TABLE.search(file.name) and not file.name.lower().startswith(
            ("readme", "licen")
        )
        (tables if is_table else others).append(file.relative_to(root).as_posix())
    return tables, others


def bare_name(file: str) -> str:
    """Return a file's name without its extensions. Other dots stay, as in run.2024.csv."""
    bare, count = _TABLE.subn("", file)
    return bare if count else re.sub(r"(\.[A-Za-z]\w*)+$", "", file) or file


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
