"""No state of the disk cache is an error, and `streamboost compile` fills it."""

import errno
import os
import subprocess
import sys

import numba
import pytest

from streamboost.core.jit import cache

CODE = bytes(range(200))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(cache, "unsaved", [])
    return tmp_path


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-20], lambda data: bytes(len(data)), flip_a_bit]
)
def test_a_damaged_file_counts_as_missing_and_is_replaced(folder, damage):
    cache.write("unit", CODE)
    (file,) = folder.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    assert cache.read("unit") is None
    cache.write("unit", CODE)
    assert cache.read("unit") == CODE


def test_a_full_disk_is_no_error_and_leaves_no_file(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    cache.write("unit", CODE)
    assert "No space left" in cache.unsaved[0]
    assert not list(folder.rglob("unit*"))


def test_other_users_can_read_the_cache_as_far_as_the_umask_allows(folder):
    umask = os.umask(0o022)
    try:
        cache.write("unit", CODE)
    finally:
        os.umask(umask)
    assert sorted(path.stat().st_mode & 0o777 for path in folder.rglob("*")) == [0o644, 0o755]


def test_a_folder_that_cannot_be_written_is_still_read(folder, monkeypatch):
    cache.write("unit", CODE)
    monkeypatch.setattr(cache, "_writable", lambda path: False)  # root may write anywhere
    assert cache.read("unit") == CODE


@pytest.mark.slow
def test_the_command_leaves_nothing_to_compile(tmp_path):
    (tmp_path / "p.toml").write_text('name = "p"\ntopic = "t"\nmodels = { m = "Perceptron()" }')
    (tmp_path / "d.csv").write_text("a,label\n1,x\n2,y\n")
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def run(*arguments):
        command = [sys.executable, "-m", "streamboost", *arguments, tmp_path / "p.toml"]
        subprocess.run(command, env=environment, check=True, capture_output=True)
        return {file: file.stat().st_mtime_ns for file in tmp_path.rglob("*.nb?")}

    compiled = run("compile")
    assert compiled
    assert run("evaluate", tmp_path / "d.csv", "--pipeline") == compiled
