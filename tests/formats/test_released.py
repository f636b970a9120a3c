"""Models and snapshots as each format version stored them. Every release must open them all."""

import json
from pathlib import Path

import pytest

import streamboost
from streamboost.boosters.catalog import CLASSIFIERS, loads
from streamboost.core.saved import dumps
from streamboost.stream.state import stored
from streamboost.stream.state.store import Store
from tests.formats import samples
from tests.stream import support

VERSIONS = sorted(Path(__file__).parent.glob("v[0-9]*"))
SNAPSHOTS = [folder for folder in VERSIONS if (folder / "late").exists()]
MODELS = [path for folder in VERSIONS for path in sorted(folder.glob("*.model"))]


def expected(folder, name):
    return json.loads((folder / "expected.json").read_text())[name]


def opened(folder, settings):
    pipeline = support.pipeline(**settings, state=str(folder))
    scores, before = (
        stored.report(stored.latest_snapshots(pipeline)),
        expected(folder, settings["name"]),
    )
    assert (scores["events"], scores["rejected"]) == (before["events"], before["rejected"])
    for kind in "models", "baselines":
        for name, values in before[kind].items():
            del values["classes"]
            assert {key: scores[kind][name][key] for key in values} == pytest.approx(values)
    return Store(pipeline).latest(0)


def test_every_classifier_has_a_sample():
    assert {type(streamboost.load(path)).__name__ for path in MODELS} == set(CLASSIFIERS)


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_stored_model_predicts_as_it_did_and_goes_on_learning(path):
    model = streamboost.load(path)
    for now, then in zip(samples.answers(model), expected(path.parent, path.stem), strict=True):
        assert now == pytest.approx(then, abs=1e-6)
    before = dumps(model)
    for item in support.events(samples.LEARNED + 100, samples.LEARNED):
        model.learn_one(support.features(item), item["label"])
    assert dumps(loads(dumps(model))) == dumps(model) != before


@pytest.mark.parametrize("folder", SNAPSHOTS, ids=lambda folder: folder.name)
def test_a_stored_snapshot_keeps_its_scores_offsets_and_waiting_events(folder):
    part = support.partition(opened(folder, samples.LATE), **samples.LATE)
    total = samples.LEARNED + samples.WAITING
    assert part.offsets == {"events": total + 1, "labels": 0}
    items = support.events(total)
    outcome = support.feed(part, list(map(support.label_of, items[samples.LEARNED :])), "labels")
    assert outcome.learned == outcome.scored["trees"][0] == samples.WAITING
    reference = loads(support.reference(support.MODEL, items))
    for now, then in zip(*map(samples.answers, (part.models["m"], reference)), strict=True):
        assert now == pytest.approx(then, abs=1e-6)


@pytest.mark.parametrize("folder", SNAPSHOTS, ids=lambda folder: folder.name)
def test_a_stored_gossip_site_keeps_its_reservoir(folder):
    site = samples.site_partition(opened(folder, samples.SITE))
    kept = [
        json.loads(event)[0]
        for event in bytes(site.dump()["gossip"].arrays["reservoir"]).splitlines()
    ]
    assert kept == list(map(support.features, support.events(samples.LEARNED)))
