"""The files in pipelines/, run as their comments say."""

import sys
import tomllib
from pathlib import Path

import pytest

from streamboost.pipeline.settings import Pipeline
from streamboost.stream.runtime.app import new_worker
from tests.servers.process import HOST, free_port
from tests.servers.worker import write_pipeline
from tests.stream.support import events, label_of, stored_scores, unlabelled, wait_stored

ROOT = Path(__file__).parents[2]
FILES = ["plain.toml", "late-labels.toml", "challengers.toml"]


@pytest.mark.parametrize("name", [*FILES, "fraud.toml", "delivery-time.toml"])
def test_the_file_makes_a_worker(name, tmp_path):
    settings = tomllib.loads((ROOT / "pipelines" / name).read_text())
    pipeline = Pipeline.from_dict(settings | {"state": str(tmp_path), "serve": False})
    assert new_worker(pipeline).definitions.names == tuple(settings.get("models", ["champion"]))


@pytest.mark.kafka
@pytest.mark.slow
@pytest.mark.parametrize("name", FILES)
def test_the_file_learns(name, kafka, tmp_path, start_worker):
    settings, items = tomllib.loads((ROOT / "pipelines" / name).read_text()), events(2000)
    settings |= {"broker": kafka.address, "topic": kafka.topic()}
    if "labels" in settings:
        labels = kafka.topic(name=settings["labels"]["topic"])
        for chunk in (items[:500], items[500:]):
            kafka.send(settings["topic"], map(unlabelled, chunk))
            kafka.send(labels, map(label_of, chunk))
    else:
        kafka.send(settings["topic"], items)
    path = write_pipeline(tmp_path / name, **settings)
    scores = wait_stored(start_worker(path), path, len(items))
    assert scores["models"]["champion"]["accuracy"] > scores["baselines"]["majority"]["accuracy"]


@pytest.mark.kafka
@pytest.mark.slow
def test_the_faust_app_runs_beside_its_own_agent_and_resumes(kafka, tmp_path, start_worker):
    topic, address = kafka.topic(name="payments"), f"{HOST}:{free_port()}"
    path = write_pipeline(tmp_path / "same.toml", name="payments-app", topic=topic)
    env = {
        "BROKER_URL": f"kafka://{kafka.address}",
        "METRICS_ADDRESS": address,
        "PYTHONPATH": str(ROOT),
    }
    command = [sys.executable, "-m", "faust", "-A", "pipelines.faust_app", "worker"]
    for done in (0, 300):
        kafka.send(topic, events(done + 300, done))
        worker = start_worker(path, env=env, address=address, command=command)
        scrape = worker.wait_for("lifetime_events", done + 300)
        assert scrape.sum("events_learned_total") == 300
        assert scrape.sum("accuracy", model="river_tree") > 0.6
        if not done:
            worker.wait_until(lambda w=worker: "Unsure of payment 0" in w.log, "the app's agent")
        assert worker.stop() == 0
        assert stored_scores(path)["events"] == done + 300
    assert "Unsure of payment 0" not in worker.log  # its agent's offsets were committed as ever
