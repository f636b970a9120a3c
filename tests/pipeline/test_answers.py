"""What a request is answered, and the reasons in a record."""

import asyncio
import json
import math
from types import SimpleNamespace

import msgspec
import pytest

from streamboost.core.errors import InputError
from streamboost.pipeline import outputs
from streamboost.pipeline.decoding import Decoder, from_function
from streamboost.stream.runtime.answers import Answerer
from streamboost.stream.runtime.api import PipelineHandle
from tests.stream.support import (
    MODEL,
    Record,
    decoded,
    encode,
    events,
    features,
    feed,
    partition,
    restarted,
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


def ask(part, event, decoder=None):
    owned, deserializer = [SimpleNamespace(shard=part)], decoder and from_function(decoder)
    answerer = Answerer(part.pipeline, owned, lambda: True, deserializer)
    answerer.adopt(part)
    return asyncio.run(PipelineHandle(answerer).predict(event))


def negated(value):
    event = json.loads(value)
    return event | {"a": -event["a"]}


def test_a_request_goes_through_the_decoder_of_the_stream():
    part, item = partition(events={"decoder": f"{__name__}:negated"}), unlabelled(events(301)[-1])
    feed(part, events(300))
    answer = ask(part, item)
    assert answer["probabilities"] == decoded(feed(part, [item]).predictions)[0]["probabilities"]


def test_a_decoder_of_another_format_takes_its_own_bytes_and_refuses_json():
    part, item = partition(), unlabelled(events(301)[-1])
    feed(part, events(300))
    assert ask(part, msgspec.msgpack.encode(item), msgspec.msgpack.decode) == ask(part, item)
    with pytest.raises(ValueError, match="DecodeError"):
        ask(part, item, msgspec.msgpack.decode)


def test_a_request_with_none_of_the_streams_fields_is_refused_also_after_a_restart():
    part = partition()
    feed(part, events(50))
    part = restarted(part)
    with pytest.raises(ValueError, match=r"such as a, b, shop\. It has A, Shop"):
        ask(part, {"id": 1, "A": 0.5, "Shop": "x"})
    assert ask(part, {"a": 0.5, "Shop": "x"})["label"]


def test_an_event_without_a_required_field_is_a_dead_letter_and_a_request_is_refused():
    settings = {"events": {"required": ["a", "device"]}, "labels": {"topic": "labels"}}
    part, whole = partition(**settings), {"id": 1, "a": 0, "device": {"os": "ios"}}
    outcome = feed(part, [whole, whole | {"id": 2, "a": None}, {"id": 3, "b": 1}])
    assert len(outcome.predictions) == 1
    assert [(x["reason"], x["detail"]) for x in decoded(outcome.dead_letters)] == [
        ("missing_field", "it lacks the required 'a'"),
        ("missing_field", "it lacks the required 'a', 'device'"),
    ]
    assert feed(part, [{"id": 1, "label": "fine"}], "labels").waiting == {"matched": 1}
    with pytest.raises(ValueError, match="required 'device'"):
        ask(part, {"a": 1})


def test_the_next_model_answers_until_a_new_champion_can():
    decision = {"positive": "fraud", "flag_rate": 0.3}
    old = partition(decision=decision)
    feed(old, events(300))
    new = restarted(old, models={"new": MODEL, "m": MODEL}, decision=decision)
    fine, fraud = ([x for x in events(340, 300) if x["label"] == y] for y in ("fine", "fraud"))
    items = [*fine[:5], *map(unlabelled, fraud[:10]), *fraud[10:12]]
    records, expected = (decoded(feed(part, items).predictions) for part in (new, old))
    assert records[:-1] == expected[:-1] and any(record["flagged"] for record in records[:-1])
    assert records[-1]["model"] == "new"


@pytest.mark.parametrize("keep", [None, ["*", "b"]])
def test_the_weight_is_a_feature_only_if_it_is_kept(keep):
    part = partition(events={"weight": "b", "keep": keep})
    batch = Decoder(part.pipeline).decode("events", [Record(0, 0, None, b'{"a": 1, "b": 3}')])
    assert (batch.weights, batch.fields) == ([3], [{"a": 1, "b": 3} if keep else {"a": 1}])
