"""The compile cache."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import marginfold.runtime
from marginfold.runtime import cache
from marginfold.runtime.jit import jit


def double(x):
    return 2 * x


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    return tmp_path


def was_cached():
    compiled = jit(double)
    assert compiled(21) == 42
    return bool(compiled.stats.cache_hits)


def files(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def flip_a_bit(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:-100], flip_a_bit])
def test_a_damaged_file_is_replaced(folder, damage):
    assert [was_cached(), was_cached()] == [False, True]
    for path in files(folder):
        path.write_bytes(damage(path.read_bytes()))
    assert [was_cached(), was_cached()] == [False, True]


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def write_some(path, _):
        path.touch()
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_some)
    assert [was_cached(), was_cached(), files(folder)] == [False, False, []]


def test_code_of_other_sources_is_deleted(folder, monkeypatch):
    for digest in "abc":
        monkeypatch.setattr(cache, "sources_digest", lambda digest=digest: digest)
        assert not was_cached()
    assert len(files(folder)) == 1


def test_a_change_in_a_called_function_is_seen(tmp_path):
    package = tmp_path / "marginfold"
    sources = Path(marginfold.runtime.__file__).parent
    shutil.copytree(sources, package / "runtime", ignore=shutil.ignore_patterns("__pycache__"))
    (package / "__init__.py").touch()
    header = "from marginfold.runtime.jit import jit\n"
    (package / "outer.py").write_text(
        f"{header}from marginfold.inner import g\n@jit\ndef f(): return g()\nprint(f())"
    )
    for answer in ("1", "22"):
        (package / "inner.py").write_text(f"{header}@jit\ndef g(): return {answer}")
        command = [sys.executable, "-m", "marginfold.outer"]
        assert subprocess.check_output(command, cwd=tmp_path, text=True).strip() == answer
