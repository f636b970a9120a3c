"""Labels that are taken back, never known, held up or undone by a roll-back."""

import time

import numpy as np
import pytest

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.events import PlainRecord
from streamboost.stream.state.commands import Command
from tests.pipeline.delayed import DAY, HOUR, START, Run, Stream, settings
from tests.stream.support import encode, feed, partition

DECISION = {"positive": "fraud", "flag_rate": 0.1}
SHORT = {"max_wait_seconds": 5 * DAY}


def quick(days, a_day, share):
    stream = Stream(days, a_day, share)
    stream.delays /= 6
    return stream


@pytest.mark.parametrize("default", ["fine", None])
def test_the_last_label_wins_in_the_scores_and_a_repeat_is_a_duplicate(default):
    stream = quick(20, 200, 0.2)
    wrong = ~stream.fraud & (stream.rng.random(4000) < 0.1) & (stream.days < 15)
    right = stream.labels() + stream.labels(~stream.fraud, "fine", stream.delays + HOUR)
    extra = stream.labels(wrong) + stream.labels(wrong, "fine", stream.delays + 2 * HOUR)
    chosen = settings(SHORT | {"default": default})
    clean, run = (Run(chosen, stream.events(), labels) for labels in (right, right + extra))
    assert run.counts["corrected"] == run.counts["duplicate"] == wrong.sum() > 200
    assert run.part.board.totals().actual == clean.part.board.totals().actual
    assert run.part.board.events == clean.part.board.events == run.scores()["events"]
    later = stream.days > 10
    assert run.chances[later].sum() == pytest.approx(clean.chances[later].sum(), rel=0.05)


def test_a_label_that_is_early_can_be_corrected_too():
    part = partition(**settings({"default": None}))
    feed(part, [{"id": 1, "label": y, "at": START} for y in ("fraud", "fine")], "labels")
    feed(part, [{"id": 1, "x": 0, "at": START}])
    assert part.board.totals().actual == {"fine": 1}


def test_a_corrected_label_leaves_the_label_rates():
    def rate_after(*verdicts):
        part = partition(**settings({"rates": True}, events={"time": "at"}))
        feed(part, [{"id": i, "shop": f"s{i % 9}", "at": START + i} for i in range(90)])
        labels = [(1, "fraud"), *((0, verdict) for verdict in verdicts)]
        feed(part, [{"id": i, "label": y, "at": START + 90} for i, y in labels], "labels")
        found = []
        part.predictor.divert = lambda steps: found.extend(steps.asked_rows().events)
        feed(part, [{"id": 90, "shop": "s0", "at": START + 91}])
        return found[0]["shop:label_rate"]

    assert rate_after("fraud") > 0 > rate_after()
    assert rate_after("fraud", "fine") == pytest.approx(rate_after(), abs=1e-3)


@pytest.mark.parametrize("delay", [60, 2 * DAY], ids=["at once", "after it was learned"])
def test_an_unknown_outcome_is_neither_learned_nor_scored(delay):
    stream = quick(30, 400, 0.2)
    declined = stream.rng.random(len(stream.x)) < 0.4
    labels = stream.labels(stream.fraud & ~declined) + stream.labels(declined, "declined", delay)
    run = Run(settings(SHORT | {"unknown": "declined"}), stream.events(), labels)
    settled = run.counts["unknown"] + run.part.board.events
    assert run.counts["unknown"] == declined[:settled].sum()
    assert set(run.part.board.classes) == set(run.part.models["m"].classes) == {"fine", "fraud"}
    later = stream.days > 20
    assert run.chances[later].sum() == pytest.approx(stream.fraud[later].sum(), rel=0.1)


@pytest.mark.slow
def test_in_a_closed_loop_what_is_let_through_keeps_learning_and_scores_unbiased():
    stream = quick(40, 1000, 0.1)
    blind, run = (
        Run(
            settings(SHORT, decision=DECISION | more),
            stream.events(),
            stream.labels(),
            100,
            0,
            True,
        )
        for more in ({}, {"let_through": 0.15})
    )
    flagged, fraud = run.flagged[stream.days < 35], stream.fraud[stream.days < 35]
    assert 1 - len(run.stopped) / run.flagged.sum() == pytest.approx(0.15, abs=0.02)
    assert run.scores()["precision"] == pytest.approx(fraud[flagged].mean(), abs=0.06)
    assert run.scores()["recall"] == pytest.approx(flagged[fraud].mean(), abs=0.05)
    later = stream.days > 25
    assert run.chances[later].sum() == pytest.approx(stream.fraud[later].sum(), rel=0.1)
    assert blind.scores()["precision"] < 0.05


def test_a_request_is_let_through_if_its_event_would_be():
    stream = quick(10, 300, 0.2)
    decision = {"positive": "fraud", "threshold": 0.5, "let_through": 0.3}
    run = Run(settings(SHORT, decision=decision), stream.events(), stream.labels())
    events = [{"id": f"n{i}", "x": 5, "at": stream.times[-1]} for i in range(100)]
    records = [PlainRecord(0, 0, encode(event)) for event in events]
    asked = run.part.answer(Decoder(run.part.pipeline).decode("events", records), 0)
    run.send(events, [])
    passed = [record["let_through"] for record in run.records[-100:]]
    assert [answer.let_through for answer in asked] == passed
    assert 15 < sum(passed) < 45


def outage(stream):
    """The labels from before, during and after a feed's outage from day 15 to day 23."""
    spans = (0, 15), (15, 23), (23, 99)
    return [[y for y in stream.labels() if a <= (y["at"] - START) / DAY < b] for a, b in spans]


@pytest.mark.parametrize("restamped", [False, True])
def test_while_labels_fail_to_come_silence_is_no_label_and_then_it_catches_up(restamped):
    stream = quick(35, 400, 0.1)
    (before, held, after), events = outage(stream), stream.events()
    resumed = int(np.searchsorted(stream.days, 23))
    run = Run(settings(SHORT), events[:resumed], before)
    assert run.gauge("labels_stopped")
    assert "labels stopped" in run.remarks
    assert run.part.join.waiting_events > 12 * 400
    held = [y | {"at": START + 23 * DAY} if restamped else y for y in held]
    run.send(events[resumed:], held + after)
    assert not run.gauge("labels_stopped")
    assert run.part.board.totals().actual["fraud"] == stream.fraud[: run.part.board.events].sum()
    assert (run.counts["late"], run.part.board.events > 29 * 400) == (0, True)
    later = stream.days > 20
    assert run.chances[later].sum() == pytest.approx(stream.fraud[later].sum(), rel=0.15)


def test_events_whose_labels_were_lost_in_an_outage_are_left_out():
    stream = quick(50, 400, 0.1)
    before, _, after = outage(stream)
    run = Run(settings(SHORT), stream.events(), before + after)
    actual = run.part.board.totals().actual
    assert run.counts["unknown"] > 8 * 400
    assert actual["fraud"] / actual.total() == pytest.approx(stream.fraud.mean(), rel=0.07)


def test_a_nightly_file_is_no_outage():
    stream = quick(20, 400, 0.2)
    run = Run(settings(SHORT), stream.events(), stream.labels(nightly=True), 50)
    assert "labels stopped" not in run.remarks
    assert run.counts["unknown"] == 0


def test_a_roll_back_sets_aside_the_labels_that_came_after_its_time():
    stream, now = quick(30, 400, 0.05), time.time()
    events, cut = stream.events(), int(np.searchsorted(stream.days, 15))
    before, *later = outage(stream)
    wrong = stream.labels(
        (stream.days > 11) & (stream.days < 15) & (stream.x < 0) & ~stream.fraud, delays=0
    )

    def after_the_cure(bad):
        run = Run(settings(SHORT | {"rates": True}))
        run.send(events[:cut], before, now)
        models = run.part.models
        for i, kind in enumerate(["pause", "rollback", "resume"], 1):
            older = dict(models) if kind == "rollback" else {}
            Command(int(1000 * (now + 10 * i)), kind, now + 1).apply(models, older)
            some = [y | {"at": events[cut - 1]["at"]} for y in bad[i - 1 :: 2]] if i < 3 else []
            fresh = events[cut + i - 1 : cut + i]
            run.send(fresh, some, now + 10 * i + 5)
        run.send(events[cut + 3 :], later[0] + later[1], now + 60)
        return run

    clean, run = after_the_cure([]), after_the_cure(wrong)
    assert run.counts["unknown"] == len(wrong) > 500
    assert run.chances[cut:].sum() == pytest.approx(clean.chances[cut:].sum(), rel=0.1)
