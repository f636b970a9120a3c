"""A pipeline's state as each version of its parts stored it. Every release must go on from it."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from streamboost.boosters.catalog import loads
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.stream.runtime.learning import examples
from streamboost.stream.runtime.learning.replica import Replica
from streamboost.stream.state.commands import Commands
from streamboost.stream.state.history import SHARED, History, unpack_models
from streamboost.stream.state.stored import shared_snapshot
from tests.formats import amount_state_samples, samples
from tests.formats.state_samples import LATER, STORED, play, restored
from tests.stream import support


@pytest.fixture(params=sorted(Path(__file__).parent.glob("state-*")), ids=lambda path: path.name)
def folder(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / "state")


def test_a_snapshot_goes_on_with_its_waiting_events_windows_and_threshold(folder):
    outcome = play(restored(folder)[1], STORED, STORED + LATER)
    found = [
        [r["probabilities"]["fraud"], r["threshold"]] for r in support.decoded(outcome.predictions)
    ]
    assert np.array(found) == pytest.approx(
        np.array(json.loads((folder / "expected.json").read_text())), abs=1e-6
    )
    assert outcome.learned > LATER / 2
    assert set(outcome.waiting) == {"matched", "defaulted"}


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("amounts-state-*")), ids=lambda path: path.name
)
def test_a_bootstrapped_pipeline_of_amounts_goes_on_with_its_segments(stored, tmp_path):
    found = amount_state_samples.go_on(shutil.copytree(stored, tmp_path / "state"))
    assert found == pytest.approx(json.loads((stored / "expected.json").read_text()), rel=1e-5)


def test_versions_and_commands_open(folder):
    worker, _ = restored(folder)
    first = History(worker.store, worker.pipeline.history).versions("partition-0")[0]
    assert unpack_models(worker.store.read(first.file)).header["models"] == [["m", None]]
    commands = Commands(worker.store)
    (command,) = commands.all()
    assert commands.older_models(command, SHARED, worker.definitions)["m"].classes == ()


def test_shared_models_go_on_with_the_examples_topic_and_learn_nothing_twice(folder):
    replica = Replica(ModelDefinitions(support.pipeline()))
    replica.restore_parts(shared_snapshot(restored(folder)[0].pipeline).parts)
    lines = (folder / "examples.jsonl").read_bytes().splitlines()
    start, *records = (examples.decode(line, replica.reader) for line in lines)
    replica.learn(records)
    assert (start.models, replica.examples) == (["m"], 40)
    reference = loads(support.reference(support.MODEL, support.events(40)))
    for now, then in zip(*map(samples.answers, (replica.models["m"], reference)), strict=True):
        assert now == pytest.approx(then, abs=1e-6)
