"""Compiles units in another Python process, since Numba does most of its work under the GIL.

The process is a new interpreter that imports only streamboost. `multiprocessing` would run the
user's script again, or fork a process that has threads.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from streamboost.core.jit import units
from streamboost.core.jit.units import Unit


class CompilerProcess:
    """It is sent a unit, and answers with each callee that it meets and then with the code."""

    def __init__(self) -> None:
        self._process: Any = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__} as module; module.serve()"],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            # A unit that fails there is compiled here, which shows the error.
            stderr=subprocess.DEVNULL,
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )

    def wait_until_ready(self) -> None:
        pickle.load(self._process.stdout)

    def compile(self, unit: Unit, on_call: Callable[[Unit], None]) -> bytes:
        """The unit as `units.dumps` gives it. Raises if the process has failed in any way."""
        _send(self._process.stdin, unit)
        while isinstance(answer := pickle.load(self._process.stdout), Unit):
            on_call(answer)
        return bytes(answer)

    def kill(self) -> None:
        """Also ends a call that another thread is waiting in."""
        self._process.kill()

    def close(self) -> None:
        with suppress(OSError), self._process:  # which closes the pipes and waits
            self._process.kill()


def has_python() -> bool:
    """In a frozen program, or one that embeds Python, the executable is that program."""
    return os.path.basename(sys.executable or "").lower().startswith("python")


def can_compile(unit: Unit) -> bool:
    """Importing any module but ours could run a user's code a second time."""
    return all(module.startswith("streamboost.") for module in unit.modules())


def serve() -> None:
    """The other process. It ends at an error, or when its input is closed."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # so that nothing printed gets among the answers
    units.prepare()
    _send(answers, None)
    while True:
        unit = pickle.load(sys.stdin.buffer)
        if Unit.of(*unit[1:]).name != unit.name:
            sys.exit("the source or the settings differ from those of the process that asks")
        compiled = units.compile_unit(unit, lambda callee: _send(answers, callee))
        _send(answers, units.dumps(compiled))


def _send(pipe: Any, message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()
