"""References, units, and compiling in subprocesses."""

import os
import shutil
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numba
import numpy as np
import pytest

import streamboost
from streamboost.boosters import BoostedTrees
from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.core import jit, vectors
from streamboost.core.jit import cache, subprocesses, units

# It prints the number of units that it has compiled.
PROGRAM = """
from streamboost import learners
from streamboost.core.jit import units
compiled, compile_unit = [], units.compile_unit
units.compile_unit = lambda *arguments: compiled.append(1) or compile_unit(*arguments)
model = learners.Perceptron()
for i in range(4):
    model.learn_one({"x": i % 2}, i % 2)
print(model.predict_proba_one({"x": 1})[1], len(compiled))
"""
EDIT_AFTER_IMPORT = """
from streamboost.core import scaler
from pathlib import Path
file = Path(scaler.__file__)
file.write_text(file.read_text().replace("Z_LIMIT = 5.0", "Z_LIMIT = 0.5"))
"""


@pytest.fixture
def run(tmp_path):
    """Runs a program on a copy of the package, which has a cache of its own."""
    source = Path(streamboost.__file__).parent
    shutil.copytree(source, tmp_path / "streamboost", ignore=shutil.ignore_patterns("__pycache__"))

    def run(program=PROGRAM):
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True).split()

    return run


@pytest.mark.slow
def test_code_imported_before_an_upgrade_is_not_cached_as_the_new_code(run):
    before, _ = run(EDIT_AFTER_IMPORT + PROGRAM)
    after, compiled = run()
    assert (after != before, compiled) == (True, "1")


@pytest.mark.slow
def test_the_cache_is_used_until_any_reachable_source_changes(run, tmp_path):
    first, compiled = run()
    assert compiled == "1"
    assert run() == [first, "0"]
    scaler = tmp_path / "streamboost" / "core" / "scaler.py"
    scaler.write_text(scaler.read_text().replace("Z_LIMIT = 5.0", "Z_LIMIT = 0.5"))
    changed, compiled = run()
    assert (changed != first, compiled) == (True, "1")


@jit.compiled
class Inner(NamedTuple):
    flag: bool
    small: np.float32
    strided: np.ndarray

    @jit.not_inlined
    def corner(self, row: int) -> tuple[float, int]:
        if row >= len(self.strided):
            raise IndexError("no such row")
        return self.strided[row, -1] * self.small, self.strided.size


class Outer(NamedTuple):
    count: int
    inner: Inner
    pair: tuple[np.ndarray, np.ndarray]
    rates: tuple[float, float]


def outer(rows, flag):
    strided = np.arange(6 * rows, dtype=np.int32).reshape(rows, 6)[:, 1::2]
    pair = np.zeros(1, np.uint8), np.zeros(rows, np.uint8)
    return Outer(-rows, Inner(flag, np.float32(0.5), strided), pair, (0.25, float(rows)))


def read_all(state, row):
    state.pair[row][-1] += 1
    return state.count, state.inner.flag, state.rates[row], state.inner.corner(2 * row)


def test_a_reference_reads_and_writes_as_python_does_and_follows_a_new_state():
    refer = jit.Referrer().refer
    function = jit.entry_point(read_all, refer(outer(3, True)), 0)
    for rows, flag, row in (3, True, 0), (5, False, 1):
        state = outer(rows, flag)
        assert function(refer(state), row) == read_all(outer(rows, flag), row)
        assert state.pair[row][-1] == 1
        assert refer(state) is refer(state)
    with pytest.raises(IndexError, match="no such row"):
        function(refer(outer(2, True)), 1)


def test_a_reference_keeps_its_arrays_until_the_next_state():
    referrer, state = jit.Referrer(), outer(3, True)
    array = weakref.ref(state.pair[0])
    referrer.refer(state)
    del state
    assert array() is not None
    referrer.refer(outer(3, True))
    assert array() is None


LARGE = np.zeros(10**6)


def test_code_that_holds_an_address_is_refused():
    def read(i):
        return LARGE[i]

    with pytest.raises(TypeError, match="uses a global by its address"):
        jit.entry_point(read, 0)


@pytest.fixture
def two_cores(tmp_path, monkeypatch):
    """And an empty cache."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", 2)
    monkeypatch.setattr(numba.config, "reload_config", lambda: None)


def check_two_entry_points(dtype):
    """Each test has its own `dtype`, for which nothing has been compiled yet."""
    values = np.array([1, 7, 3], dtype)
    argmax, rival = jit.entry_points((vectors.argmax, values), (vectors.rival, values, 0))
    assert (argmax(values), rival(values, 1)) == (1, 2)


def hold_back_the_caller(monkeypatch):
    """Lets it compile only once a subprocess has tried a unit. Returns what those have answered."""
    tried, answers = threading.Event(), []
    here, there = units.compile_unit, subprocesses.CompilerProcess.compile

    def compile_there(*arguments):
        try:
            answers.append(there(*arguments))
            return answers[-1]
        finally:
            tried.set()

    monkeypatch.setattr(subprocesses.CompilerProcess, "compile", compile_there)
    monkeypatch.setattr(units, "compile_unit", lambda *given: tried.wait(300) and here(*given))
    return answers


def test_a_subprocess_shares_the_work_even_if_no_cache_can_be_written(two_cores, monkeypatch):
    monkeypatch.setattr(cache, "write", lambda name, data: None)
    answers, threads = hold_back_the_caller(monkeypatch), threading.active_count()
    check_two_entry_points(np.int8)
    assert len(answers) == 1
    assert threading.active_count() == threads


def test_a_subprocess_with_other_settings_gives_its_unit_back(two_cores, monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    answers = hold_back_the_caller(monkeypatch)
    check_two_entry_points(np.int16)
    assert not answers


@pytest.mark.parametrize(
    ("script", "dtype"),
    [(None, np.uint8), ("exit 1", np.uint16), ("echo hello", np.uint32), ("exec sleep 999", "i4")],
)
def test_a_subprocess_that_never_gets_ready_is_not_needed(
    two_cores, tmp_path, monkeypatch, script, dtype
):
    python = tmp_path / "python"
    if script:
        python.write_text(f"#!/bin/sh\n{script}\n")
        python.chmod(0o700)
    monkeypatch.setattr(sys, "executable", str(python))
    check_two_entry_points(dtype)


def test_threads_that_ask_at_once_get_one_compile(two_cores):
    values = np.ones(2, np.uint64)
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: jit.entry_point(vectors.argmax, values), range(4)))
    assert len(set(found)) == 1


def call_corner(inner):
    return inner.corner(0)


def test_an_interrupted_build_is_finished_by_the_next(two_cores, monkeypatch):
    inner, compile_unit = Inner(True, np.float32(2), np.ones((1, 2))), units.compile_unit

    def interrupt_the_callee(unit, on_call):
        if unit.function is Inner.corner:
            raise KeyboardInterrupt
        return compile_unit(unit, on_call)

    monkeypatch.setattr(units, "compile_unit", interrupt_the_callee)
    with pytest.raises(KeyboardInterrupt):
        jit.entry_point(call_corner, inner)
    monkeypatch.setattr(units, "compile_unit", compile_unit)
    assert jit.entry_point(call_corner, inner)(inner) == (2.0, 2)


def test_models_with_the_same_trees_share_their_units():
    def trees_units(model):
        model._compile()
        loaded = jit.build._loaded.values()
        callees = (callee for compiled in loaded for callee in compiled.callees)
        learners = (callee for callee in callees if callee.function is TreeEnsemble.learn)
        # The regressor, which may have been loaded too, has labels of another type.
        return [unit.name for unit in learners if str(unit.argument_types[2]) == "int64"]

    alone = trees_units(BoostedTrees())
    both = trees_units(streamboost.boosters.StreamBoost())
    assert len(both) > 1
    assert len(set(both)) == 1
    assert set(both) == set(alone)
