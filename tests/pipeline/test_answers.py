"""What a request is answered, and the reasons in a record."""

import json
import math

import pytest

from streamboost.core.errors import InputError
from streamboost.pipeline import outputs
from streamboost.pipeline.decoding import Decoder
from tests.stream.support import (
    MODEL,
    Record,
    decoded,
    encode,
    events,
    features,
    feed,
    partition,
    unlabelled,
)

EVERYTHING = {
    "models": {"champion": "StreamBoost(seed=1)", "other": MODEL},
    "features": {"spent": {"by": "shop", "seconds": 20, "sum": "b"}},
    "labels": {"topic": "labels", "default": "fine", "max_wait_seconds": 5},
    "decision": {"positive": "fraud", "flag_rate": 0.3, "challengers": True, "reasons": 2},
}


def state(part):
    snapshot = part.snapshot()
    return {
        name: (p.header, {k: a.tobytes() for k, a in p.arrays.items()})
        for name, p in snapshot.parts.items()
    }


def test_an_answer_is_the_streams_next_record_and_changes_nothing():
    part = partition(**EVERYTHING)
    feed(part, events(300), times=[1000 * i for i in range(300)])
    for item in map(unlabelled, events(310, 300)):
        before = state(part)
        asked = Decoder(part.pipeline).decode("events", [Record(0, 300_000, None, encode(item))])
        (answer,) = part.answer(asked, reasons=2)
        assert state(part) == before
        (record,) = decoded(feed(part, [item], times=[300_000]).predictions)
        assert json.loads(outputs.encode(answer)) == record | {"offset": None}
        assert len(record["reasons"]) == 2


def test_reasons_are_those_of_the_model_that_predicted_and_change_no_prediction():
    models, items = {"m": "StreamBoost(seed=1)"}, events(200)
    decision = {"positive": "fraud", "threshold": 0.5}
    plain = decoded(feed(partition(models=models, decision=decision), items).predictions)
    part = partition(models=models, decision=decision | {"reasons": 100})
    records = decoded(feed(part, items).predictions)
    assert [r["probabilities"] for r in records] == [r["probabilities"] for r in plain]

    earlier = partition(models=models)
    feed(earlier, items[:-1])
    explained = earlier.models["m"].explain_one(features(items[-1]), "fraud")
    baseline, p = explained.pop(earlier.models["m"].BASELINE), records[-1]["probabilities"]
    assert {r["field"]: r["log_odds"] for r in records[-1]["reasons"]} == explained
    assert baseline + sum(explained.values()) == pytest.approx(math.log(p["fraud"] / p["fine"]))


def test_reasons_need_a_model_that_gives_them():
    with pytest.raises(InputError, match="OSBoost does not"):
        partition(decision={"reasons": 3})
