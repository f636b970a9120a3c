"""Makes entry points ready to call: loads their units, and compiles missing ones side by side."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba

from streamboost.core.jit import cache, subprocesses, units
from streamboost.core.jit.references import fingerprint
from streamboost.core.jit.units import Compiled, Unit

_F = TypeVar("_F", bound=Callable[..., Any])

# Each takes a second or two to start and about 200 MB, and the largest model has work for no more.
_MAX_SUBPROCESSES = 2

_lock = threading.Lock()  # one build at a time
_loaded: dict[str, Compiled] = {}
_entry_points: dict[tuple[Any, ...], Callable[..., Any]] = {}


def entry_point(function: _F, *examples: Any) -> _F:
    """Compile `function` for arguments like `examples`, or load it from the disk cache.

    The result releases the GIL and skips Numba's dispatch, so it must be given arguments of
    exactly the examples' types, arrays C-contiguous if the examples are.
    """
    return cast(_F, entry_points((function, *examples))[0])


def entry_points(*calls: Sequence[Any]) -> list[Callable[..., Any]]:
    """`entry_point` of each `(function, *examples)`, compiled side by side."""
    keys = [(function, *map(fingerprint, examples)) for function, *examples in calls]
    if missing := {k: call for k, call in zip(keys, calls, strict=True) if k not in _entry_points}:
        with _lock:
            wanted = {
                key: Unit.of(function, tuple(map(numba.typeof, examples)))
                for key, (function, *examples) in missing.items()
            }
            _Build().run(list(wanted.values()))
            for key, unit in wanted.items():
                _entry_points[key] = _loaded[unit.name].result.entry_point
    return [_entry_points[key] for key in keys]


class _Build:
    """The calling thread and the subprocesses take units from one queue.

    A subprocess takes its first only when it has started, and gives back one that it fails on. So
    the build does not depend on them: where none can run, the calling thread does all.
    """

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._requested: set[str] = set()
        self._to_compile: deque[Unit] = deque()
        self._to_load: deque[tuple[Unit, bytes]] = deque()
        self._compiling = 0  # units, here and in subprocesses
        self._finished = False
        self._subprocesses: list[tuple[subprocesses.CompilerProcess, threading.Thread]] = []
        # NUMBA_NUM_THREADS is by default the number of cores that this process may use.
        cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self._spare_cores = min(cores - 1, _MAX_SUBPROCESSES) if subprocesses.has_python() else 0

    def run(self, wanted: list[Unit]) -> None:
        try:
            for unit in wanted:
                self._request(unit)
            while task := self._next_task():
                unit, data = task
                _loaded[unit.name] = self._compile(unit) if data is None else units.loads(*task)
                for callee in _loaded[unit.name].callees:
                    self._request(callee)
        finally:
            with self._changed:
                self._finished = True
                self._changed.notify_all()
            for process, thread in self._subprocesses:
                process.kill()
                thread.join()

    def _request(self, unit: Unit) -> None:
        with self._changed:
            if unit.name in self._requested or self._finished:
                return
            self._requested.add(unit.name)
            if unit.name in _loaded:  # but its callees may not be, if a build was interrupted
                for callee in _loaded[unit.name].callees:
                    self._request(callee)
            elif data := cache.read(unit.name):
                self._to_load.append((unit, data))
            else:
                self._to_compile.append(unit)
                has_work = len(self._to_compile) + self._compiling > 1 + len(self._subprocesses)
                if has_work and self._spare_cores and subprocesses.can_compile(unit):
                    self._start_subprocess()
            self._changed.notify_all()

    def _next_task(self) -> tuple[Unit, Any] | None:
        """A unit with its code to load, or with None to compile. None when all are loaded."""
        with self._changed:
            self._changed.wait_for(lambda: self._to_load or self._to_compile or not self._compiling)
            if self._to_load:
                return self._to_load.popleft()
            if self._to_compile:
                self._compiling += 1
                return self._to_compile.popleft(), None
            return None

    def _compile(self, unit: Unit) -> Compiled:
        compiled = units.compile_unit(unit, self._request)
        cache.write(unit.name, units.dumps(compiled))
        with self._changed:
            self._compiling -= 1
        return compiled

    def _start_subprocess(self) -> None:
        self._spare_cores -= 1
        with suppress(OSError, RuntimeError):  # no more processes, or no more threads
            process = subprocesses.CompilerProcess()
            thread = threading.Thread(target=self._feed, args=(process,), daemon=True)
            thread.start()
            self._subprocesses.append((process, thread))

    def _feed(self, process: subprocesses.CompilerProcess) -> None:
        """Keep a subprocess busy until the build is finished, or the subprocess fails."""
        with suppress(Exception):  # unpickling a broken answer may raise anything
            process.wait_until_ready()
            while unit := self._next_for_subprocess():
                self._compile_in(process, unit)
        process.close()

    def _next_for_subprocess(self) -> Unit | None:
        with self._changed:
            while not self._finished:
                for unit in filter(subprocesses.can_compile, self._to_compile):
                    self._to_compile.remove(unit)
                    self._compiling += 1
                    return unit
                self._changed.wait()
            return None

    def _compile_in(self, process: subprocesses.CompilerProcess, unit: Unit) -> None:
        data = None
        try:
            data = process.compile(unit, self._request)
            cache.write(unit.name, data)
        finally:
            with self._changed:
                if data is None:
                    self._to_compile.appendleft(unit)
                else:
                    self._to_load.append((unit, data))
                self._compiling -= 1
                self._changed.notify_all()
