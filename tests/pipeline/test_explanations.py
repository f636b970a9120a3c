"""What a record says of a decision, and the settings that shape it."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost import boosters
from streamboost.boosters._stack import reasons
from streamboost.core.errors import InputError
from streamboost.core.saved import dumps
from streamboost.pipeline.decision import _FlagRate
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.features.selection import withheld_fields
from tests.pipeline import delayed
from tests.stream.support import (
    MODEL,
    Record,
    decoded,
    encode,
    events,
    features,
    feed,
    partition,
    pipeline,
    restarted,
)

BOOSTER = "StreamBoost(seed=1)"
RULES = [{"flag_rate": 0.05}, {"threshold": 0.97}, {"flag_rate": 0.05, "value": "b"}]


def flagging(rule, **others):
    return {"models": {"m": BOOSTER}, "decision": {"positive": "fraud", **rule}, **others}


@pytest.mark.parametrize("rule", RULES)
def test_a_flagged_record_has_the_reasons_of_the_model_as_it_then_was(rule):
    items, model = events(1200), boosters.StreamBoost(seed=1)
    records = decoded(feed(part := partition(**flagging(rule)), items).predictions)
    assert 20 < sum(record["flagged"] for record in records) < 400
    for number, (record, item) in enumerate(zip(records, items, strict=True)):
        model.predict_proba_one(x := features(item))
        assert record["version"] == number
        assert ("reasons" in record) == ("features" in record) == record["flagged"]
        if record["flagged"]:
            expected = list(model.explain_one(x, "fraud").items())[:-1]
            assert [(r["field"], r["log_odds"]) for r in record["reasons"]] == expected
        model.learn_one(x, item["label"])
    assert dumps(part.models["m"]) == dumps(model)


@given(st.integers(0, 2**32), st.sampled_from([0.3, 0.05]), st.integers(1, 120))
def test_the_threshold_never_falls_below_what_was_foreseen(seed, share, ahead):
    rng, rate = np.random.default_rng(seed), _FlagRate(share)
    for _ in range(10):
        lowest, scores = rate.lowest_threshold(ahead), rng.random(ahead) * rng.random()
        assert min(map(rate.follow, scores.round(2).tolist())) >= lowest


def with_everything(**decision):
    return delayed.settings(
        {"rates": True},
        **flagging({"flag_rate": 0.05, **decision}),
        events={"time": "at", "ignore": ["owner.name"]},
        features={"count": {"by": "shop", "seconds": 3600}},
        tables={"owner": {"topic": "owners", "by": "shop"}},
    )


def run_with_everything(settings, **options):
    stream, run = delayed.Stream(12, 200, 0.1), delayed.Run(settings, **options)
    feed(run.part, [{"shop": "s", "at": 0, "tier": "gold", "name": "Ann"}], "owners")
    run.send([x | {"shop": "s"} for x in stream.events()], stream.labels())
    return run


def test_it_has_its_windows_rates_and_tables_in_any_batches_and_in_a_request():
    whole = run_with_everything(with_everything())
    assert run_with_everything(with_everything(), size=61, restart=9).records == whole.records
    found = [record for record in whole.records if record["flagged"]][-1]["features"]
    assert found.keys() == {"count", "shop:label_rate", "owner.tier:label_rate", "owner.tier"}
    assert found["owner.tier"] == "gold"

    event = encode({"id": "new", "at": delayed.START + 12 * delayed.DAY, "x": 4, "shop": "s"})
    request = Decoder(whole.part.pipeline).decode("events", [Record(0, 0, None, event)])
    (answer,) = whole.part.answer(request, None)
    assert (answer.flagged, answer.reasons[0]["field"], answer.features.keys()) == (
        True,
        "x",
        found.keys(),
    )


def test_both_can_be_left_out_and_another_model_gives_no_reasons():
    bare = run_with_everything(with_everything(reasons=0, features=False)).records
    assert not {"reasons", "features"} & set().union(*bare)
    other = run_with_everything(with_everything() | {"models": {"m": MODEL}}).records
    assert {"reasons", "features"} & set().union(*other) == {"features"}


def test_reasons_are_compiled_before_the_first_flag(monkeypatch):
    monkeypatch.setattr(reasons.explain_classes, "_compiled", None)
    ModelDefinitions(pipeline(**flagging(RULES[0]))).compile()
    assert reasons.explain_classes._compiled


def test_a_value_flags_by_expected_loss_and_leaving_it_out_does_not_help():
    rng, items = np.random.default_rng(0), events(1500)
    for item in items[:-100]:
        item["amount"] = str(round(rng.lognormal(3, 1), 2))
    settings = {"decision": {"positive": "fraud", "threshold": 25, "value": "amount"}}
    part = partition(**settings)
    records = decoded(feed(part, items[:700]).predictions)
    records += decoded(feed(restarted(part, **settings), items[700:]).predictions)
    usual = np.mean([float(item["amount"]) for item in items[:-100]])
    for record, item in zip(records, items, strict=True):
        loss = record["probabilities"].get("fraud", 0) * float(item.get("amount", usual))
        assert (record["expected_loss"], record["flagged"]) == (pytest.approx(loss), loss >= 25)
    assert any(record["flagged"] for record in records[-100:])


def test_a_flag_rate_holds_with_a_value():
    part = partition(decision={"positive": "fraud", "flag_rate": 0.1, "value": "b"})
    records = decoded(feed(part, events(2000)).predictions)
    assert np.mean([record["flagged"] for record in records]) == pytest.approx(0.1, abs=0.01)
    assert math.isfinite(records[0]["threshold"])
    assert records[-1]["threshold"] > 1


@pytest.mark.parametrize("model", [BOOSTER, MODEL])
def test_a_window_for_the_challenger_never_reaches_the_champion(model):
    stream = delayed.Stream(10, 200, 0.2)
    items, labels = [x | {"shop": x["id"] % 7} for x in stream.events()], stream.labels()
    window = {"count": {"by": "shop", "seconds": 3600}}
    both = {"models": {"m": model, "n": model}, "decision": {"challengers": True}}
    one = delayed.settings(**both, features={"count": window["count"] | {"models": ["n"]}})
    run = delayed.Run(one, items[:1500], labels)
    assert run.records[-1]["challengers"]["n"] != run.records[-1]["probabilities"]

    # Nor once the challenger has gone, while events still wait with that window.
    alone, rest = (
        delayed.settings(models={"m": model}),
        [y for y in labels if y["at"] >= items[1499]["at"]],
    )
    without = delayed.Run(alone, items, labels)
    run.part = restarted(run.part, **alone)
    run.send(items[1500:], rest)
    assert np.array_equal(run.chances, without.chances, equal_nan=True)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": {"f": {"by": "a", "seconds": 1, "models": ["n"]}}}, "'n', which is no model"),
        ({"decision": {"value": "a"}}, "needs `positive`"),
        ({"decision": {"positive": 1, "threshold": 5}}, "at most 1"),
        ({"decision": {"positive": 1, "threshold": 5, "value": "label"}}, "no feature"),
        ({"scores": {"segments": ["id"]}}, "no feature"),
    ],
)
def test_a_setting_that_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ModelDefinitions(pipeline(**settings))


def test_the_fields_that_models_do_not_get_are_named():
    said = withheld_fields(pipeline(events={"weight": "amount", "ignore": ["email"]}).events)
    assert all(f"'{name}'" in said for name in ("id", "label", "amount", "email"))
    kept = pipeline(events={"weight": "amount", "keep": ["*", "amount"]})
    assert "the weight" not in withheld_fields(kept.events)
