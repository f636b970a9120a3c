"""What every test server needs: a program, a free port, a log and a way to wait."""

import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

HOST = "127.0.0.1"


class MissingProgramError(RuntimeError):
    """A server cannot start, because its program is not installed."""


def program(name, purpose):
    path = shutil.which(name)
    if path is None:
        raise MissingProgramError(f"{purpose} needs `{name}`, which is not on PATH")
    return path


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def wait_until(condition, what, timeout=120.0, interval=0.1):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:.0f} s for {what}")
        time.sleep(interval)
    return value


class Process:
    """A child process whose output goes to a file. As a context manager it is killed at the end."""

    def __init__(self, command, log_path, env=None, cwd=None):
        self.log_path = Path(log_path)
        with self.log_path.open("wb") as log:
            self.popen = subprocess.Popen(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                env=env,
                cwd=cwd,
            )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def wait_until(self, condition, what, timeout=120.0, interval=0.1):
        """Like `wait_until`, but fail at once if the process ends, and show its log."""

        def check():
            if self.popen.poll() is not None:
                raise RuntimeError(
                    f"exit status {self.popen.returncode} before {what}:\n{self.log[-6000:]}"
                )
            return condition()

        try:
            return wait_until(check, what, timeout, interval)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log[-6000:]}") from None

    def send_signal(self, number):
        self.popen.send_signal(number)

    def stop(self, number=signal.SIGTERM, timeout=90):
        """Send a signal and return the exit status."""
        self.send_signal(number)
        return self.popen.wait(timeout)

    def kill(self):
        self.stop(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
