"""Events as producers write them teach as much as the same facts written tidily."""

import functools
import json
import random

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from streamboost.boosters import StreamBoost
from streamboost.boosters.catalog import loads
from streamboost.core.amounts import quoted_number
from streamboost.core.saved import dumps
from streamboost.core.times import read_time
from streamboost.features.reading import FieldKinds, read_events
from streamboost.learners import Perceptron
from tests.features.shapes import SHAPES, log_loss, stream

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@functools.cache
def tidy_loss(facts):
    tidy, _, labels = stream(next(shape for shape in SHAPES if SHAPES[shape][0] is facts))
    loss, share = log_loss(tidy, labels), np.mean(labels)
    assert loss < -0.75 * (share * np.log(share) + (1 - share) * np.log(1 - share))
    return loss


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_is_learned_nearly_as_well_as_its_tidy_form(shape):
    _, events, labels = stream(shape)
    assert log_loss(events, labels) < 1.1 * tidy_loss(SHAPES[shape][0])


def mixed(count):
    """Events that have many shapes at once, and their labels."""
    shapes = (
        *("quoted from mid-stream", "json", "keys and values", "64-bit ids", "microseconds"),
        *("list of objects", "map of flags", "IPv6", "lat,lon", "beside changing keys", "base64"),
    )
    columns = [stream(shape)[1][:: 3000 // count] for shape in shapes]
    events = [{f"f{i}": x for i, x in enumerate(row)} for row in zip(*columns, strict=True)]
    random_state = random.Random(0)
    for x in events:
        x["vector"] = [random_state.random() for _ in range(70)]
    return events, stream(shapes[0])[2][:: 3000 // count]


def test_batches_restarts_and_the_order_of_fields_change_nothing():
    events, labels = mixed(150)
    whole, single, resumed = (StreamBoost(seed=1) for _ in range(3))
    whole.learn_many(events, labels)
    for x, y in zip(events, labels, strict=True):
        single.learn_one(dict(reversed(x.items())), y)
    for start in range(0, 150, 7):
        resumed.learn_many(events[start : start + 7], labels[start : start + 7])
        resumed = loads(dumps(resumed))
    assert dumps(whole) == dumps(single) == dumps(resumed)


def test_a_huge_number_in_a_field_of_text_is_read_alike_alone_and_in_a_batch():
    events, labels = [{"a": "two words"}, {"a": 1e31}] * 2, [0, 1] * 2
    whole, single = StreamBoost(seed=1), StreamBoost(seed=1)
    whole.learn_many(events, labels)
    for x, y in zip(events, labels, strict=True):
        single.learn_one(x, y)
    assert dumps(whole) == dumps(single)


def test_reasons_name_the_fields_of_the_event_and_add_up():
    events, labels = mixed(150)
    model = StreamBoost(seed=1)
    model.learn_many(events, labels)
    reasons, p = model.explain_one(events[-1], 1), model.predict_proba_one(events[-1])
    assert sum(reasons.values()) == pytest.approx(np.log(p[1] / p[0]), abs=1e-3)
    names = *reasons, *model.feature_importances, *model.field_kinds
    assert all(str(name).isprintable() for name in names)
    kinds = model.field_kinds
    assert kinds["f0.amount"].startswith("number") and kinds["f1.after.amount"] == "number"
    assert "time" in kinds["f4.at"] and kinds["f5.tags.*.sku"] == "tags"
    assert "address" in kinds["f7.ip"] and "coordinates" in kinds["f8.at"]


def test_a_batch_without_its_events_has_no_card_number_or_string_left():
    event = {"card": "4111111111111234", "cards": ["4111111111111234"], "ip": "10.9.8.7"}
    batch = read_events([StreamBoost()._columns.plain(event)], FieldKinds()).without_events()
    assert set(batch.cells.values["number"]) <= {0, 1, 4111e12}
    assert not any("10.9" in name or "4111" in name for name in batch.names)


@pytest.mark.parametrize(
    ("text", "number"),
    [
        *(("12.50", 12.5), (" -3 ", -3), ("1e3", 1000), ("1,234", 1234), ("12,50", 12.5)),
        *(("$1,234.50", 1234.5), ("1.234,50 €", 1234.5), ("($5.00)", -5), ("12%", 0.12)),
        *(("120ms", 120), ("36 months", 36), ("1e99", 1e30)),
        *((text, None) for text in ("", "nan", "inf", "1_000", "12ab", "1.2.3", "11th", "1-2")),
    ],
)
def test_the_number_in_a_string(text, number):
    assert quoted_number(text) == number


@pytest.mark.parametrize(
    "value",
    [
        *(1_750_000_000 * 1000**unit for unit in range(4)),
        *(str(1_750_000_000 * 1000**unit) for unit in range(4)),
        "2025-06-15 15:06:40 UTC",
        "2025-06-15 17:06:40 +0200 CEST",
        "2025-06-15T17:06:40+02:00[Europe/Paris]",
        "15.06.2025 15:06:40",
        "Sun, 15 Jun 2025 15:06:40 GMT",
        "Sun Jun 15 2025 17:06:40 GMT+0200 (Central European Summer Time)",
        "15/Jun/2025:08:06:40 -0700",
        "Jun 15, 2025 3:06:40 PM",
        "/Date(1750000000000)/",
    ],
)
def test_one_time_in_many_forms(value):
    assert read_time(value) == 1_750_000_000


def test_a_string_that_only_starts_like_json_or_is_named_as_text_stays_whole():
    event = {"a": '{"cut": 1', "b": "[urgent] call [now]", "c": '{"k": 1}', "d": '{"k": 1}'}
    model = StreamBoost(texts=["c"])
    model.learn_one(event, 1)
    assert set(model.field_kinds) == {"a", "b", "c", "d.k"}


@pytest.mark.parametrize("table", [pa.table, pd.DataFrame])
@pytest.mark.parametrize("categories", [None, ["user"]])
def test_long_ids_in_a_table_of_numbers_stay_apart(table, categories):
    y = [0, 1, 1, 0] * 50
    rows = table({"user": [1234567890123456789 + c for c in y], "amount": [9.5] * len(y)})
    labels = [c ^ (i % 13 == 0) for i, c in enumerate(y)]  # or the id would give them away
    predicted = StreamBoost(seed=1, categories=categories).predict_then_learn(rows, labels)
    assert list(predicted[100:]) == y[100:]


def test_a_kind_that_the_events_do_not_bear_out_is_warned_of_once():
    model = StreamBoost(seed=1, times=["at"], numbers=["fee", "Tax"], categories=["tags"])
    events = [{"at": f"day {i}", "fee": "n/a", "tax": i, "tags": [i % 3]} for i in range(1100)]
    with pytest.warns(RuntimeWarning) as said:
        for _ in range(2):
            model.learn_many(events, [0, 1] * 550)
    assert [str(warning.message).split(",")[0] for warning in said] == [
        "StreamBoost: `times` names the field 'at'",
        "StreamBoost: `numbers` names the field 'Tax'",
    ]


def test_a_model_of_numbers_goes_on_when_they_turn_into_strings():
    tidy, events, labels = stream("quoted from mid-stream")
    many, single, expected = Perceptron(), Perceptron(), Perceptron()
    expected.learn_many(tidy, labels)
    many.learn_many(events, labels)
    for x, y in zip(events, labels, strict=True):
        single.learn_one(x, y)
    assert dumps(many) == dumps(single) == dumps(expected)
    with pytest.warns(RuntimeWarning, match="'amount' reached .* numbers in quotes"):
        Perceptron().learn_many([{"amount": json.dumps(x["amount"])} for x in tidy], labels)
