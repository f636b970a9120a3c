"""Ctrl-C ends a command even where Python swallows exceptions, as in LLVM's callbacks."""

import ctypes
import signal
import time

import pytest
from click.testing import CliRunner

from streamboost.cli import models
from streamboost.cli.main import main


@ctypes.CFUNCTYPE(None)
def interrupted_callback():
    raise KeyboardInterrupt


@pytest.mark.parametrize("fails", [False, True])
def test_an_interrupt_in_a_callback_ends_the_command(fails, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    finished = []

    def compile_slowly(**_):
        interrupted_callback()
        if fails:
            raise RuntimeError("no compiled object yet")
        for _ in range(1000):
            time.sleep(0.02)
        finished.append(True)

    monkeypatch.setattr(models.command, "callback", compile_slowly)
    result = CliRunner().invoke(main, ["models"])
    assert (result.exit_code, result.stderr, finished) == (130, "Interrupted.\n", [])
