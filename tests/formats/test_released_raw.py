"""Models of raw events as the first release stored them."""

import json
import lzma
import pickle
from pathlib import Path

import numpy as np
import pytest

from streamboost.boosters._stack.scores import LONG, PARTS
from streamboost.boosters.catalog import loads
from streamboost.core import container
from streamboost.core.saved import dumps
from tests.formats.raw_samples import FILES, LEARNED, PROBES, WAITING, events, waiting

FOLDER = Path(__file__).with_name("raw-1")


def stored(name):
    return lzma.decompress((FOLDER / f"{name}.xz").read_bytes())


def opened(name):
    return (loads if name.endswith(".model") else pickle.loads)(stored(name))


@pytest.mark.parametrize("name", FILES)
def test_it_answers_as_it_did(name):
    model, (X, _) = opened(name), events(LEARNED + WAITING + PROBES, FILES[name])
    expected = json.loads((FOLDER / "expected.json").read_text())[name]
    for x, then in zip(X[-PROBES:], expected, strict=True):
        assert model.predict_proba_one(x) == pytest.approx(then, abs=1e-5)


@pytest.mark.parametrize("name", FILES)
def test_it_goes_on_learning_without_a_dip(name):
    model, (X, y) = opened(name), events(LEARNED + 2000, FILES[name])
    X, y = X[LEARNED:], np.array(y[LEARNED:])
    frozen = opened(name).predict_many(X).to_numpy() == y
    right = model.predict_then_learn(X, y) == y
    assert right[:300].mean() > frozen[:300].mean() - 0.03
    assert right.mean() > frozen.mean()
    assert dumps(loads(dumps(model))) == dumps(model)


def test_its_waiting_predictions_are_found_again():
    name, k = "StreamBoost.model", 3
    model, (X, _) = opened(name), events(LEARNED + WAITING, k)
    _, _, old = container.unpack(stored(name), "model", 1)
    kept = old["pending.table.values"][old["pending.table.tag"] > 0].reshape(-1, 8, k)
    pending = model._engine.state.pending
    records = pending.table.values[pending.table.tag > 0]
    assert len(records) == len(kept) == WAITING - 1
    leads = records[:, pending.cell(LONG, 2)]
    assert sorted(leads) == sorted(kept[:, LONG, 2] - kept[:, LONG, 0])
    assert len(model._engine.state.mixer.weight) == PARTS

    model.learn_many(waiting(X), ["x"] * WAITING)
    assert model._engine.state.pending.table.used[0] == 0
