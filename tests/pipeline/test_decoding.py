import base64
import datetime
import decimal
import json
from collections import namedtuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.core.errors import InputError
from streamboost.core.saved import dumps
from streamboost.pipeline.decoding import Decoder, TryAgain, from_function
from streamboost.pipeline.events import RejectedError
from streamboost.pipeline.features.selection import Selection
from tests.stream.support import (
    MODEL,
    OTHER,
    Record,
    decoded,
    encode,
    events,
    feed,
    partition,
    pipeline,
    reference,
    restarted,
)

Event = namedtuple("Event", "id features label weight")


def read(value, decode=None, **settings):
    chosen = pipeline(events=settings)
    decoder = Decoder(chosen, decode and from_function(decode))
    batch = decoder.decode("events", [Record(0, 0, None, encode(value))])
    if batch.rejections[0]:
        raise batch.rejections[0]
    (features,) = Selection(chosen.events).features(batch.fields)
    return Event(batch.ids[0], features, batch.labels[0], batch.weights[0])


def test_id_and_label_are_never_features_and_objects_flatten():
    found = read({"id": "a1", "label": 0, "card": {"kind": "visa", "age": [2]}})
    assert found == ("a1", {"card.kind": "visa", "card.age.0": 2}, 0, 1.0)


def test_fields_of_ones_own():
    value = {"n": 7, "y": {"v": True}, "w": 2, "a": 1, "u": {"x": 1, "ip": 2}, "f1": 3, "z": 4}
    found = read(value, id="n", label="y.v", weight="w", keep=("a", "u", "f*"), ignore=("u.ip",))
    assert found == (7, {"a": 1, "u.x": 1, "f1": 3}, True, 2.0)


def test_numbers_that_are_codes_become_text_however_they_were_written():
    value = {"trade": 5411.0, "zip": {"home": 1011, "work": None}, "amount": 5411, "shop": "a"}
    assert read(value, categories=["trade", "zip", "shop"]).features == {
        "trade": "5411",
        "zip.home": "1011",
        "zip.work": None,
        "amount": 5411,
        "shop": "a",
    }


def test_a_deserialiser_is_told_topic_and_headers_and_may_ask_to_try_again():
    def deserializer(value, topic, headers):
        if not headers:
            raise TryAgain("the registry is away")
        return {"topic": topic, "schema": dict(headers)["schema"].decode()}

    decoder = Decoder(pipeline(), deserializer)
    good = Record(0, 0, None, b"", (("schema", b"7"),))
    assert decoder.decode("events", [good]).fields == [{"topic": "events", "schema": "7"}]
    with pytest.raises(TryAgain):
        decoder.decode("events", [good, Record(1, 0, None, b"")])


def test_pythons_nan_is_a_missing_value():
    found = read(b'{"a": NaN, "b": -Infinity, "c": 1, "label": NaN}')
    assert (found.features, found.label) == ({"a": None, "b": None, "c": 1}, None)


def test_a_decoder_may_return_the_types_of_avro_and_numpy():
    fields = {"a": decimal.Decimal("1.5"), "b": np.float32(2), "c": datetime.date(2020, 1, 2)}
    assert read(b"", lambda _: fields).features == {"a": 1.5, "b": 2.0, "c": "2020-01-02"}
    with pytest.raises(RejectedError, match="ZeroDivisionError"):
        read(b"", lambda _: 1 / 0)
    assert read(b'{"a": 1}', decoder="json:loads").features == {"a": 1}
    with pytest.raises(InputError, match="cannot import json:nothing"):
        read(b"", decoder="json:nothing")


BAD = [
    (b'{"a": 1', "undecodable"),
    (b"", "undecodable"),
    (b'{"a": "\xff\xfe"}', "undecodable"),
    (b'{"a": "\\ud800", "b": NaN}', "undecodable"),
    (b'{"a": 1e999, "label": "fine"}', "undecodable"),
    (b'{"a": ' + b"9" * 5000 + b"}", "undecodable"),
    (b"[1, 2]", "not_an_object"),
    (b"null", "not_an_object"),
    (None, "tombstone"),
    (b'{"a":' * 20 + b"1" + b"}" * 20, "bad_nesting"),
    (b"[" * 200_000, "bad_nesting"),
    ({"a": 1, "label": {"b": 1}}, "bad_nesting"),
    ({"x" * 100_000: [0] * 9000, "label": "fine"}, "bad_nesting"),
    ({"a": "x" * 300_000, "label": "fine"}, "oversized"),
    ({"a": [0] * 20_000, "label": "fine"}, "oversized"),
    ({"a": 1, "label": "x" * 300}, "bad_label"),
    ({"a": 1, "label": 10**400}, "bad_label"),
    ({"id": "x" * 300, "a": 1, "label": "fine"}, "bad_id"),
    ({"a": 1, "w": -1, "label": "fine"}, "bad_weight"),
    ({"a": 1, "w": "heavy", "label": "fine"}, "bad_weight"),
]


def test_bad_records_become_dead_letters_and_change_no_model():
    good = events(len(BAD))
    mixed = [
        value for pair in zip(good, (value for value, _ in BAD), strict=True) for value in pair
    ]
    part = partition(models={"m": MODEL, "n": OTHER}, events={"weight": "w"})
    letters = decoded(feed(part, mixed).dead_letters)
    assert [letter["reason"] for letter in letters] == [reason for _, reason in BAD]
    assert [letter["offset"] for letter in letters] == list(range(1, len(mixed), 2))
    assert letters[0]["value"] == '{"a": 1'
    assert base64.b64decode(letters[2]["value_base64"]) == BAD[2][0]
    assert all(len(json.dumps(letter)) < 500_000 for letter in letters)
    assert dumps(part.models["m"]) == reference(MODEL, good)
    assert dumps(part.models["n"]) == reference(OTHER, good)
    assert (part.board.events, part.board.rejected) == (len(good), len(BAD))


def test_a_class_past_one_models_limit_is_learned_by_none():
    narrow = "OSBoost(Perceptron(), n_models=10, seed=1, max_classes=3)"
    models = {"m": MODEL, "narrow": narrow}
    good, flood = events(20), [{"a": 1.0, "label": f"c{i // 5}"} for i in range(500)]
    part = partition(models=models)
    feed(part, good + flood[:250])
    part = restarted(part, models=models)
    outcome = feed(part, flood[250:] + good)
    assert (outcome.rejected, len(outcome.predictions)) == ({"too_many_classes": 250}, 270)
    assert dumps(part.models["m"]) == reference(MODEL, [*good, *flood[:5], *good])


def test_classes_of_weight_zero_are_bounded_too():
    part = partition(events={"weight": "w"})
    feed(part, [{"a": 1, "w": 0, "label": i // 3} for i in range(500)])
    assert len(part.board.classes) == part.models["m"].max_classes


@pytest.mark.filterwarnings("ignore:feature .* reached")
def test_floods_of_names_and_huge_numbers_do_not_stop_learning():
    part = partition(models={"m": "OSBoost(Perceptron(), n_models=10, max_features=20)"})
    huge = [{"a": value, "label": "fine"} for value in (1e308, -1e308, 10**400)]
    feed(part, [{**item, f"new{item['id']}": 1} for item in events(100)] + huge)
    size = len(dumps(part.models["m"]))
    outcome = feed(part, [{**item, f"new{item['id']}": 1} for item in events(2000, 100)])
    assert (outcome.learned, len(dumps(part.models["m"]))) == (1900, size)
    assert sum(decoded(outcome.predictions)[-1]["probabilities"].values()) == pytest.approx(1)


_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["id", "label", "w", "a", "b"]), inner)
    ),
    max_leaves=6,
)


@given(st.lists(_values | st.binary(max_size=8), max_size=30))
def test_a_record_decodes_alone_as_it_does_in_a_batch(values):
    decoder = Decoder(pipeline(events={"weight": "w"}, labels={"topic": "labels"}))
    records = [Record(i, 0, None, encode(value)) for i, value in enumerate(values)]

    def rows(batch):
        return [row[1].reason if row[1] else row for row in zip(*batch, strict=True)]

    alone = [row for record in records for row in rows(decoder.decode("events", [record]))]
    assert rows(decoder.decode("events", records)) == alone


@given(st.lists(_values | st.binary(max_size=8), max_size=30))
def test_any_record_is_predicted_or_rejected_and_the_state_can_be_stored(values):
    part = partition(events={"weight": "w"})
    outcome = feed(part, values)
    answered = decoded(outcome.predictions + outcome.dead_letters)
    assert {record["offset"] for record in answered} == set(range(len(values)))
    assert restarted(part).board.totals() == part.board.totals()
