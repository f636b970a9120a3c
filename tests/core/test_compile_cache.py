"""No state of the disk cache is an error, and `streamboost compile` fills it."""

import errno
import os
import subprocess
import sys

import numba
import pytest
from numba.core import caching

from streamboost.core.jit import cache as compile_cache


def double(x):
    return 2 * x


def hits():
    """Compile as a new process would. Returns 1 if the cache had the code."""
    dispatcher = numba.njit(double)
    dispatcher._cache = compile_cache.CompileCache(double)
    assert dispatcher(21) == 42
    return len(dispatcher.stats.cache_hits)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(compile_cache, "unsaved", [])
    return tmp_path


def flip_a_bit(data):
    middle = len(data) // 2
    return data[:middle] + bytes([data[middle] ^ 1]) + data[middle + 1 :]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda data: b""),
        ("nbi", lambda data: data[:-20]),
        ("nbc", lambda data: b""),
        ("nbc", lambda data: bytes(len(data))),
        ("nbc", flip_a_bit),
    ],
)
def test_a_damaged_file_is_compiled_again_and_replaced(cache, suffix, damage):
    assert hits() == 0
    (file,) = cache.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert (hits(), hits()) == (0, 1)


def test_a_full_disk_is_no_error(cache, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", full)
    assert hits() == 0
    assert "No space left" in compile_cache.unsaved[0]


def test_a_folder_that_cannot_be_written_is_still_read(cache, monkeypatch):
    assert hits() == 0
    monkeypatch.setattr(compile_cache, "_writable", lambda path: False)  # root may write anywhere
    assert hits() == 1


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
