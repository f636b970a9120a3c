import contextlib
import json
import os
import pty
import re
import signal
import socket
import subprocess
import time
import urllib.request

import pytest
from click.testing import CliRunner
from river import datasets

from streamboost.cli import demo as demo_command
from streamboost.cli.main import main
from streamboost.cli.support.embedded import demo_worker
from streamboost.cli.support.live import LiveScores
from streamboost.cli.support.precompile import precompiling
from streamboost.stream.http.server import AddressError
from tests.servers.process import HOST, Process
from tests.servers.worker import STREAMBOOST, Scrape

DEMO = [*STREAMBOOST, "demo", "--metrics", f"{HOST}:0"]


def test_the_demo_ends_by_itself_with_the_scores():
    done = subprocess.run([*DEMO, "--events", "500", "--json"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    scores = json.loads(done.stdout)
    assert (scores["events"], scores["rejected"]) == (500, 0)
    best_baseline = max(row["accuracy"] for row in scores["baselines"].values())
    assert len(scores["models"]) == 5
    assert min(row["accuracy"] for row in scores["models"].values()) > 3 * best_baseline


@pytest.mark.slow
def test_ready_models_are_previewed_and_the_result_is_still_of_all_events(monkeypatch):
    pending, scores = {"StreamBoost", "OGBoost"}, LiveScores.scores

    def compiled_once_scores_show(screen, totals):
        scores(screen, totals)
        if totals.events:
            pending.clear()

    monkeypatch.setattr(demo_command, "precompiling", lambda _: contextlib.nullcontext(pending))
    monkeypatch.setattr(demo_command, "_CACHED_SECONDS", 0)
    monkeypatch.setattr(LiveScores, "scores", compiled_once_scores_show)
    options = ["--data", "-", "--rate", "200", "--json", "--metrics", f"{HOST}:0"]
    done = CliRunner().invoke(main, ["demo", *options], "a,label\n" + "1,x\n2,y\n" * 150)
    assert done.exit_code == 0, done.output
    assert "Compiling StreamBoost, OGBoost" in done.stderr
    assert "accuracy: BoostedTrees" in done.stderr
    assert done.stderr.count("Metrics: ") == 1
    result = json.loads(done.stdout)
    assert (result["events"], len(result["models"])) == (300, 5)


def test_a_compiling_process_that_fails_holds_nothing_up():
    with precompiling([{"bad": "NoSuchModel()", "next": "Perceptron()"}]) as pending:
        deadline = time.monotonic() + 120
        while pending and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not pending


@pytest.mark.slow
def test_it_serves_metrics_and_ctrl_c_ends_it(tmp_path):
    with Process([*DEMO, "--rate", "20"], tmp_path / "log") as demo:
        demo.wait_until(lambda: "accuracy:" in demo.log, "the first scores", timeout=400)
        (url,) = re.findall(r"Metrics: (\S+)", demo.log)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            assert Scrape(answer.read().decode()).sum("lifetime_events") > 0
        assert demo.stop(signal.SIGINT) == 130
        assert demo.log.endswith("Interrupted.\n")
        assert "Traceback" not in demo.log


@pytest.mark.slow
def test_a_file_larger_than_the_embedded_broker_loses_nothing_and_shows_a_live_table(tmp_path):
    rows = (f"{x['https']},{'word' * 500},{y}\n" for x, y in list(datasets.Phishing()) * 6)
    (tmp_path / "data.csv").write_text("a,b,label\n" + "".join(rows))
    screen, terminal = pty.openpty()
    command = [*DEMO, "--data", tmp_path / "data.csv", "--rate", "1e9", "--json"]
    env = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=env) as demo:
        os.close(terminal)
        drawn = b""
        with open(screen, "rb", buffering=0) as output, contextlib.suppress(OSError):
            while data := output.read(4096):
                drawn += data
        assert json.load(demo.stdout)["events"] == 7500
    assert b"baseline: majority" in drawn


@pytest.mark.slow
def test_a_fault_far_into_the_file_ends_it_with_the_cause(tmp_path):
    (tmp_path / "data.csv").write_text("a,label\n" + "1,x\n2,y\n" * 750 + "oops,x\n")
    done = subprocess.run([*DEMO, "--data", tmp_path / "data.csv"], capture_output=True, text=True)
    assert done.returncode == 1
    assert "line 1502: 'oops' is not a number" in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


def test_a_taken_port_gives_way_to_the_next_address():
    models = {"m": "Perceptron()"}
    with socket.create_server((HOST, 0)) as reserved:
        taken = f"{HOST}:{reserved.getsockname()[1]}"
        with demo_worker(models, [taken, f"{HOST}:0"]) as worker:
            assert worker.endpoint.url != f"http://{taken}"
        with pytest.raises(AddressError, match=taken), demo_worker(models, [taken]):
            pass
