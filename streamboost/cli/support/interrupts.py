"""Ctrl-C while Numba compiles.

The signal is often handled inside one of LLVM's callbacks, where Python can only print an exception
and go on.
"""

import _thread
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CALLBACK_SECONDS = 0.01


@contextmanager
def no_lost_interrupt() -> Iterator[None]:
    """Raise a swallowed `KeyboardInterrupt` again, once the callback has returned."""
    usual = sys.unraisablehook
    repeats: list[threading.Timer] = []

    def hook(unraisable: "sys.UnraisableHookArgs") -> None:
        if not isinstance(unraisable.exc_value, KeyboardInterrupt):
            usual(unraisable)
            return
        repeats.append(threading.Timer(_CALLBACK_SECONDS, _thread.interrupt_main))
        repeats[-1].start()

    sys.unraisablehook = hook
    try:
        yield
    finally:
        sys.unraisablehook = usual
        if repeats:  # also in place of an error that the unfinished callback has caused
            repeats[-1].cancel()
            raise KeyboardInterrupt
