"""Only frauds get a label, and an event that has waited long enough is fine. Most go `in_order`."""

import random

import hypothesis
import pytest
from hypothesis import given

from streamboost.core.saved import dumps
from tests.pipeline.history import FETCHES, backlog
from tests.stream.support import (
    MODEL,
    events,
    feed,
    label_of,
    partition,
    reference,
    restarted,
    unlabelled,
    wait,
)

ITEMS = events(400)  # one a second
PAYMENTS = [(1000 * item["id"], unlabelled(item)) for item in ITEMS]
FRAUDS = [item for item in ITEMS if item["label"] == "fraud"]


def silent(**labels):
    chosen = {"default": "fine", "max_wait_seconds": 50, "rates": False, "in_order": True}
    return {"labels": {"topic": "labels", **chosen, **labels}}


def reported(items, when):
    return sorted(((when(1000 * item["id"]), label_of(item)) for item in items), key=lambda r: r[0])


def at_random(time):
    return time + random.Random(time).randrange(50_000)


def in_batches(time):
    return (time // 40_000 + 1) * 40_000


@pytest.mark.parametrize("when", [lambda time: time, at_random, in_batches])
@hypothesis.settings(max_examples=8)
@given(FETCHES)
def test_events_are_learned_in_their_own_order_whenever_labels_come(when, fetches):
    run = backlog(silent(), PAYMENTS, reported(FRAUDS, when), fetches)
    learned = run.part.board.events
    assert 300 <= learned < 400
    assert dumps(run.part.models["m"]) == reference(MODEL, ITEMS[:learned])
    wait(run.part, 60)
    assert dumps(run.part.models["m"]) == reference(MODEL, ITEMS)
    assert run.part.join.counts == {"matched": len(FRAUDS), "defaulted": 400 - len(FRAUDS)}


@pytest.mark.parametrize("in_order", [True, False])
@hypothesis.settings(max_examples=8)
@given(FETCHES)
def test_any_fetches_and_restarts_give_the_same_predictions_and_scores(in_order, fetches):
    settings = silent(rates=True, in_order=in_order) | {
        "features": {
            "n": {"by": "shop", "seconds": 9},
            "s": {"by": "shop", "seconds": 30, "sum": "a"},
        },
        "decision": {"positive": "fraud", "flag_rate": 0.3},
    }
    whole, cut = (
        backlog(settings, PAYMENTS, reported(FRAUDS, at_random), f) for f in ((), fetches)
    )
    assert cut.predictions == whole.predictions
    assert cut.part.snapshot().models == whole.part.snapshot().models
    assert cut.part.board.totals().scores() == whole.part.board.totals().scores()


def test_with_both_kinds_of_label_in_order_keeps_the_quick_kind_from_being_learned_first():
    labels = reported(FRAUDS, lambda time: time + 1)
    labels += reported([item for item in ITEMS if item not in FRAUDS], lambda time: time + 40_000)
    labels.sort(key=lambda record: record[0])
    for in_order in (True, False):
        settings = {"labels": {"topic": "labels", "in_order": in_order}}
        run = backlog(settings, PAYMENTS, labels)
        assert run.counts["learned"] + sum(o.learned for o in wait(run.part, 120)) == 400
        assert (dumps(run.part.models["m"]) == reference(MODEL, ITEMS)) == in_order


def test_time_passes_on_a_quiet_topic_through_a_restart_and_not_before_its_time():
    part = partition(**silent(max_wait_seconds=3600))
    feed(part, [unlabelled(ITEMS[0])], times=[5000])
    revision = part.revision
    assert not any(outcome.learned for outcome in wait(part, 3000))
    assert part.revision > revision  # or a restart would begin the wait again
    part = restarted(part, **silent(max_wait_seconds=3600))
    assert not any(outcome.learned for outcome in wait(part, 600))
    assert sum(outcome.learned for outcome in wait(part, 10)) == 1
    assert part.board.classes == ("fine",)


def test_time_stands_still_while_labels_are_unread():
    part = partition(**silent(max_wait_seconds=1))
    feed(part, [unlabelled(FRAUDS[0])])
    part.inputs["labels"].saw_end(1)
    assert not wait(part, 30)
    feed(part, [label_of(FRAUDS[0])], "labels")
    wait(part, 5)
    assert part.board.classes == ("fraud",)


def test_a_live_label_that_is_a_moment_behind_is_not_taken_for_silence():
    part = partition(**silent())
    feed(part, [value for _, value in PAYMENTS], times=[time for time, _ in PAYMENTS])
    wait(part, 1)
    times, values = zip(*reported(FRAUDS, at_random), strict=True)
    feed(part, values, "labels", times)
    wait(part, 60)
    assert dumps(part.models["m"]) == reference(MODEL, ITEMS)


def test_an_event_that_is_pushed_out_gets_no_default_and_frauds_alone_teach_nothing():
    run = backlog(silent(max_waiting=20), PAYMENTS, reported(FRAUDS, lambda time: time + 1))
    assert run.counts["defaulted"] == 0
    assert run.counts["learned"] == 0
    assert run.counts["evicted"] + run.part.board.events == 380
    assert run.counts["evicted"] == run.counts["expired"] > 100
    assert run.part.models["m"].classes == ()
    assert "max_waiting = 20" in run.remarks["evicted"]


def test_a_pipeline_that_hears_of_one_class_only_says_so():
    rare = FRAUDS[::5]
    run = backlog({"labels": {"topic": "labels"}}, PAYMENTS, reported(rare, at_random))
    assert "`default` under [labels]" in run.remarks["one class"]
    assert not backlog(silent(), PAYMENTS, reported(rare, at_random)).remarks


def test_a_label_after_the_wait_is_late_and_its_event_is_learned_once():
    run = backlog(silent(), PAYMENTS, reported(FRAUDS[:3], lambda time: time + 50_001))
    wait(run.part, 60)
    assert run.part.join.counts == {"late": 3, "defaulted": 400}


def test_an_early_label_raises_its_shops_rate_for_later_events_and_never_for_its_own():
    taught = []
    part = partition(**silent(rates=True))
    part.predictor.divert = lambda steps: taught.extend(
        zip(steps.rows.events, steps.labels, strict=True)
    )
    shops = [{"id": i, "shop": f"s{i % 10}"} for i in range(120)]
    feed(part, shops[:100])
    feed(part, [{"id": i, "label": "fraud"} for i in range(3, 100, 10)], "labels")
    feed(part, shops[100:])
    wait(part, 60)
    learned = [(x["shop"], x["shop:label_rate"], y) for x, y in taught if y]
    assert {rate for _, rate, _ in learned[:100]} == {0.0}
    assert sum(y == "fraud" for *_, y in learned) == 10
    assert all(rate > 1 if shop == "s3" else rate < 0 for shop, rate, _ in learned[100:])


def test_a_prediction_is_scored_as_it_was_made():
    run = backlog(silent(), PAYMENTS, reported(FRAUDS, at_random))
    wait(run.part, 60)
    right = sum(p["label"] == item["label"] for p, item in zip(run.predictions, ITEMS, strict=True))
    assert run.part.board.totals().counts["m"].correct == right
    assert right > 0.6 * 400 > sum(p["label"] is None for p in run.predictions) > 40
