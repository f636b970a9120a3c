"""Writes what a format version stores: `python -m tests.formats.samples FOLDER`.

Run it once for each new version, into a new folder. The files of a released version never change.
"""

import json
import sys
from pathlib import Path

import streamboost
from streamboost.boosters.catalog import parse_model
from streamboost.stream.site.worker import GossipLearning, new_site
from streamboost.stream.state.snapshot import Origin, Position
from streamboost.stream.state.store import Store
from tests.models.support import BOOSTERS, LEARNERS
from tests.stream import support

SMALL = {
    "KNN": "KNN(window_size=20)",
    "HoeffdingTree": "HoeffdingTree(grace_period=5, tau=1, max_leaves=8)",
    "HistogramStump": "HistogramStump(n_bins=4)",
    "MLP": "MLP(n_hidden=3)",
}
TREES = "BoostedTrees(n_trees=4, max_leaves=4, window=32)"
MODELS = {
    **{name: SMALL.get(name, f"{name}()") for name in LEARNERS},
    **{name: f"{name}(GaussianNB(), n_models=3)" for name in BOOSTERS},
    **{
        f"FilterBoost-{name}": f"FilterBoost({SMALL.get(name, name)}, c=2, max_models=5)"
        for name in ("SigmoidStump", "HistogramStump", "Adaline")
    },
    "OSBoost-drift": "OSBoost(GaussianNB(), n_models=3, drift=True)",
    "BoostedTrees": TREES,
    "StreamBoost": "StreamBoost()",
    "Encoded": "Encoded(OSBoost(GaussianNB(), n_models=3))",
}
LATE = {
    "name": "late",
    "labels": {"topic": "labels", "idle_seconds": 0.001},
    "window": 20,
    "models": {"trees": TREES, "m": support.MODEL},
}
SITE = {
    "name": "site",
    "gossip": {"topic": "gossip"},
    "window": 20,
    "models": {"m": "FilterBoost(max_models=5)"},
}
LEARNED, WAITING = 200, 10
PROBES = [support.features(item) for item in support.events(1005, 1000)]


def answers(model):
    return [model.predict_proba_one(x) for x in PROBES]


def site_partition(snapshot=None):
    pipeline = support.pipeline(**SITE)
    origin = snapshot.origin if snapshot else Origin("events", 0, 1, {"events": Position(0, "id")})
    return GossipLearning(new_site(pipeline)).build(origin, snapshot)


def write(folder):
    folder.mkdir()
    items, expected = support.events(LEARNED), {}
    for name, spec in MODELS.items():
        model = parse_model(spec, 1)
        for item in items:
            model.learn_one(support.features(item), item["label"])
        streamboost.save(model, folder / f"{name}.model")
        expected[name] = answers(model)

    late, site = support.partition(**LATE), site_partition()
    waiting = map(support.unlabelled, support.events(LEARNED + WAITING, LEARNED))
    support.feed(late, [*items, b"broken", *waiting])
    support.feed(site, items)
    for part, settings in (late, LATE), (site, SITE):
        Store(support.pipeline(**settings, state=str(folder))).save(part.snapshot())
        expected[settings["name"]] = part.board.totals().scores()
    (folder / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    write(Path(sys.argv[1]).resolve())
