"""A pipeline reads events as producers write them, and says where its settings miss them."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import naive_bayes

from streamboost.boosters import StreamBoost
from streamboost.core.saved import dumps
from streamboost.learners import Perceptron
from tests.features.test_shapes import mixed
from tests.stream.support import decoded, feed, partition, restarted

RAW = {"m": "StreamBoost(seed=1)"}


def test_it_learns_every_shape_as_the_library_does():
    events, labels = mixed(150)
    part, model = partition(models=RAW), StreamBoost(seed=1)
    records = [x | {"label": y} for x, y in zip(events, labels, strict=True)]
    for start in range(0, 150, 40):
        feed(part, records[start : start + 40])
        part = restarted(part, models=RAW)
    model.predict_then_learn(events, labels)
    assert dumps(part.models["m"]) == dumps(model)


def test_settings_reach_into_json_in_a_string_and_keep_whole_what_they_name():
    inner = json.dumps({"amount": 5, "secret": 1, "fraud": True})
    event = {"id": inner, "after": inner, "code": inner, "note": inner}
    events = {"label": "after.fraud", "ignore": ["*.secret"], "categories": ["code"]}
    part = partition(events=events, models={"m": "StreamBoost(texts=['note'])"})
    assert decoded(feed(part, [event]).predictions)[0]["id"] == inner
    model = part.models["m"]
    assert (model.classes, set(model.field_kinds)) == ((True,), {"after.amount", "code", "note"})


def test_what_the_events_table_says_of_a_field_reaches_the_model():
    part = partition(events={"time": "at", "categories": ["zip", "version"]}, models=RAW)
    rows = [{"at": 60 * i, "zip": 10 + i % 2, "version": "1.5", "label": i % 2} for i in range(300)]
    feed(part, rows)
    assert part.models["m"].field_kinds == {"at": "time", "version": "category", "zip": "category"}


def test_a_window_and_a_weight_take_numbers_in_quotes():
    features = {"spend": {"by": "card", "seconds": 60, "sum": "amount"}}
    chosen = {"features": features, "events": {"weight": "w", "keep": ["card"]}}
    models = []
    for write in float, str:
        rows = [{"card": "a", "amount": write(i), "w": write(i), "label": i % 2} for i in range(30)]
        part = partition(**chosen)
        assert not feed(part, rows).dead_letters
        models.append(dumps(part.models["m"]))
    assert models[0] == models[1]


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.booleans()), max_size=40), st.integers(1, 9))
def test_labels_in_quotes_are_learned_as_those_without_in_any_batches(later, size):
    labels = [(i % 2, False) for i in range(1001)] + later
    objects, results = {"river": naive_bayes.GaussianNB()}, []
    for quotes in False, True:
        part = partition(objects=objects, models={"m": "Perceptron()"})
        rows = [{"a": y, "label": str(y) if quoted and quotes else y} for y, quoted in labels]
        feed(part, rows[:1001])
        for start in range(1001, len(rows), size):
            assert not feed(part, [*rows[start : start + size], {"label": "null"}]).dead_letters
        classes = part.models["m"].classes, part.models["river"].class_counts, part.board.classes
        results.append([list(map(str, some)) for some in classes])
        results[-1].append(list(part.models["river"].class_counts.values()))
    assert results[0] == results[1]


def test_the_default_and_the_positive_class_match_labels_in_any_spelling():
    labels = {"topic": "labels", "default": "0"}
    part = partition(labels=labels, decision={"positive": "true", "threshold": 0.5})
    rows = [{"id": i, "a": i % 2, "label": i % 2} for i in range(200)]
    records = decoded(feed(part, rows).predictions)
    assert len(part.models["m"].classes) == 2
    assert [record["flagged"] for record in records[-2:]] == [False, True]


def test_a_stored_model_that_learned_two_spellings_apart_answers_with_their_sum():
    model = Perceptron()
    model._engine.grow([("a", None)], [0, 1, "1"], 1)
    part = partition(objects={"old": model}, models={})
    (record,) = decoded(feed(part, [{"a": 1}]).predictions)
    assert record["probabilities"] == pytest.approx({"0": 1 / 3, "1": 2 / 3}, abs=1e-4)


def remarks(rows, **chosen):
    part = partition(**chosen)
    batches = (rows[start : start + 300] for start in range(0, len(rows), 300))
    return [text for batch in batches for text in feed(part, batch).remarks.values()]


def test_each_setting_that_misses_the_events_is_remarked_on_once():
    rows = [
        {"id": i, "card": "a", "amount": "a lot", "fee": "n/a", "geo": {"lat": 1}, "label": i % 2}
        for i in range(2000)
    ]
    rows[900]["rare"] = 1
    events = {"ignore": ["rare", "geo", "id", "ge0.*"], "categories": ["Card"], "time": "at"}
    features = {
        "spend": {"by": "card", "seconds": 60, "sum": "amount"},
        "fees": {"by": "shop", "seconds": 60, "max": "fee"},
        "tips": {"by": "id", "seconds": 60, "mean": "tip"},
    }
    said = remarks(rows, events=events | {"weight": "w"}, features=features)
    assert [text.partition(",")[0] for text in said] == [
        "features.spend.sum names 'amount'",
        "events.ignore names 'ge0.*'",
        "events.categories names 'Card'",
        "events.time names 'at'",
        "features.fees.by names 'shop'",
        "features.tips.mean names 'tip'",
        "events.weight names 'w'",
    ]
    assert said[2].endswith("Did you mean 'card'?")
