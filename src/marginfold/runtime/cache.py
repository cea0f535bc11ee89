"""Keep compiled code between runs, under one key for all the package's sources.

Numba's own key covers only the file that defines a function, so a change in a called function
would go unseen. Its index files also stop a run when they are damaged or cannot be written.
"""

import hashlib
import os
import pickle
import secrets
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

_PREFIX = "marginfold-"
_CHECKSUM_BYTES = hashlib.sha256().digest_size


@cache
def sources_digest() -> str:
    """Return a key that changes with any source file of the package."""
    paths = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"\0".join(path.read_bytes() for path in paths)).hexdigest()[:16]


class CompileCache(FunctionCache):
    """One function's compiled code, in the folder that Numba chooses for it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        folder = Path(self.cache_path, _PREFIX + sources_digest())
        self._cache_file: Any = _Entries(folder, self._impl.filename_base)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Load compiled code. Numba would first set up its whole compiler, which takes 0.3 s."""
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        """Store compiled code if there is room. If not, the next run compiles it again."""
        with suppress(OSError):
            super().save_overload(sig, data)


class _Entries:
    """A checksummed file for each signature and processor. With no index, writers cannot clash."""

    def __init__(self, folder: Path, function_name: str) -> None:
        self.folder, self.function_name = folder, function_name

    def load(self, key: Any) -> Any:
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        checksum, pickled = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(pickled).digest() != checksum:
            return None
        stored_key, code = pickle.loads(pickled)
        return code if stored_key == key else None  # Different types may print alike.

    def save(self, key: Any, code: Any) -> None:
        for folder in self.folder.parent.glob(f"{_PREFIX}*"):
            if folder != self.folder:
                shutil.rmtree(folder, ignore_errors=True)
        self.folder.mkdir(exist_ok=True)
        pickled, draft = dumps((key, code)), self.folder / secrets.token_hex(8)
        try:
            draft.write_bytes(hashlib.sha256(pickled).digest() + pickled)
            os.replace(draft, self._path(key))
        finally:
            draft.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        name = hashlib.sha256(f"{numba.__version__} {key}".encode()).hexdigest()[:16]
        return self.folder / f"{self.function_name}.{name}.nbc"
