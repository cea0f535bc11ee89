"""A failed write loses nothing, and no output replaces an input."""

import os

import pytest

from marginfold.io.atomic import atomic_write, check_outputs


def write_then_fail(path, error):
    with atomic_write(path) as file:
        file.write(b"half")
        raise error


@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_failure_leaves_the_old_file_and_no_other(tmp_path, error):
    path = tmp_path / "out"
    path.write_bytes(b"old")
    with pytest.raises(error):
        write_then_fail(path, error)
    assert path.read_bytes() == b"old"
    assert list(tmp_path.iterdir()) == [path]


def test_link_and_permissions_survive(tmp_path):
    path, link = tmp_path / "out", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    with atomic_write(link) as file:
        file.write(b"new")
    assert path.read_bytes() == b"new"
    assert path.stat().st_mode & 0o777 == 0o600


def test_outputs_that_would_destroy_something(tmp_path):
    data = tmp_path / "data"
    data.touch()
    (tmp_path / "soft").symlink_to(data)
    os.link(data, tmp_path / "hard")
    for name in ("data", "soft", "hard"):
        with pytest.raises(ValueError, match="also an input"):
            check_outputs([tmp_path / name], [data])
    with pytest.raises(ValueError, match="another output"):
        check_outputs([tmp_path / "out", None, tmp_path / "out"], [data])
    with pytest.raises(ValueError, match="inside the data folder"):
        check_outputs([data], [tmp_path])
    with pytest.raises(ValueError, match="does not exist"):
        check_outputs([tmp_path / "no" / "out"], [data])
