"""`run` and `demo` in a Python that lacks what Windows's lacks."""

import json
import signal
import subprocess
import sys

import pytest

from tests.servers.process import HOST, free_port
from tests.stream.support import events, pipeline_file, stored_scores

# The standard library chooses its code by `sys.platform`, so its own parts are imported first.
AS_ON_WINDOWS = """
import asyncio, getpass, multiprocessing.util, os, shutil, signal, subprocess, sys
subprocess.Popen.kill = subprocess.Popen.terminate
loop = asyncio.SelectorEventLoop
del loop.add_signal_handler, loop.remove_signal_handler
for name in ("fcntl", "grp", "pwd", "resource", "termios"):
    sys.modules[name] = None
for name in ("chown", "fchmod", "fchown", "fork", "geteuid", "killpg", "sched_getaffinity",
             "setsid", "sysconf", "O_DIRECTORY", "O_NOFOLLOW"):
    delattr(os, name)
for name in ("SIGALRM", "SIGHUP", "SIGKILL", "SIGPIPE", "SIGUSR1", "SIGUSR2", "pthread_sigmask"):
    delattr(signal, name)
from streamboost.cli.main import main
main()
"""
STREAMBOOST = [sys.executable, "-c", AS_ON_WINDOWS]


@pytest.mark.kafka
def test_a_worker_runs_and_ctrl_c_saves_it(kafka, tmp_path, start_worker):
    topic, address = kafka.topic(1), f"{HOST}:{free_port()}"
    kafka.send(topic, events(50), 0)
    path = pipeline_file(
        tmp_path, kafka, topic, metrics=address, serve=f"{HOST}:0", snapshot_seconds=600
    )
    worker = start_worker(path, address=address, command=[*STREAMBOOST, "run", path])
    worker.wait_for("lifetime_events", 50)
    assert worker.stop(signal.SIGINT) == 0, worker.log
    assert stored_scores(path)["events"] == 50


@pytest.mark.slow
def test_the_demo_runs():
    options = ["--events", "20", "--json", "--metrics", f"{HOST}:0"]
    done = subprocess.run([*STREAMBOOST, "demo", *options], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["events"] == 20
