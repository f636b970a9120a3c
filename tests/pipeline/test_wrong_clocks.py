"""Runs of wrong times, true gaps, and events that are sent again."""

import random
from collections import Counter

import pytest

from streamboost.pipeline.watermark import LONGEST_RUN
from tests.stream.support import feed, partition, restarted, wait

START, DAY, INTERVAL, WAIT = 1_790_000_000, 86_400, 10, 3000
SETTINGS = {
    "events": {"time": "at", "ignore": ["at"]},
    "features": {"n": {"by": "card", "seconds": 500}},
    "labels": {
        "topic": "labels",
        "max_wait_seconds": WAIT,
        "default": "fine",
        "in_order": True,
        "idle_seconds": 0.25,
    },
}


def payments(start, stop, shift=0):
    return [
        {"id": i, "at": START + INTERVAL * i + shift, "card": i % 7} for i in range(start, stop)
    ]


def intruders(count, at, shift):
    return [
        {"id": f"x{i}", "at": START + INTERVAL * at + shift + i, "card": "x"} for i in range(count)
    ]


class Run:
    """Every tenth payment gets its chargeback 250 payments later, just within the wait."""

    def __init__(self, stream, settings=SETTINGS):
        self.windows, self.learned, self.counts, self.remarks = {}, {}, Counter(), {}
        self.part, ids, rng = partition(**settings), [], random.Random(1)
        charged = {x["id"] for x in stream if type(x["id"]) is int and x["id"] % 10 == 0}

        def note(steps):
            for number, x, y, ask in zip(
                steps.offsets, steps.rows.events, steps.labels, steps.ask, strict=True
            ):
                if ask:
                    self.windows.setdefault(ids[number], x["n"])
                if y is not None:
                    self.learned.setdefault(ids[number], []).append(y)

        for start in range(0, len(stream), 25):
            batch = stream[start : start + 25]
            ids += (x["id"] for x in batch)
            self.part.predictor.divert = note
            outcomes = [feed(self.part, batch)]
            due = {x["id"] - 250 for x in batch if type(x["id"]) is int} & charged
            charged -= due
            if due and "labels" in settings:
                labels = [
                    {"id": i, "label": "fraud", "at": START + INTERVAL * (i + 250)} for i in due
                ]
                outcomes.append(feed(self.part, labels, "labels"))
            for outcome in outcomes + wait(self.part, 0.75, START):
                self.counts += outcome.waiting + Counter(predicted=len(outcome.predictions))
                self.remarks |= outcome.remarks
            if rng.random() < 0.03:
                self.part = restarted(self.part, **settings)

    def of_payments(self, found):
        return {i: value for i, value in found.items() if type(i) is int}


@pytest.fixture(scope="module")
def clean():
    run = Run(payments(0, 2000))
    assert Counter(y for (y,) in run.learned.values())["fraud"] > 160
    return run


@pytest.mark.parametrize("shift", [365 * DAY, DAY, -DAY, -START], ids=str)
@pytest.mark.parametrize("count", [5, 40, LONGEST_RUN])
def test_a_run_of_wrong_times_costs_no_other_event_anything(clean, count, shift):
    run = Run([*payments(0, 700), *intruders(count, 700, shift), *payments(700, 2000)])
    assert run.of_payments(run.windows) == clean.windows
    assert run.of_payments(run.learned) == clean.learned
    assert run.part.join.waiting_events == clean.part.join.waiting_events
    assert len(run.part.windows["n"]) == len(clean.part.windows["n"])


def test_times_that_are_all_over_the_future_cost_nothing_either(clean):
    rng = random.Random(2)
    wild = [x | {"at": x["at"] + rng.uniform(1, 900) * DAY} for x in intruders(600, 700, 0)]
    run = Run([*payments(0, 700), *wild, *payments(700, 2000)])
    assert run.of_payments(run.windows) == clean.windows
    assert run.of_payments(run.learned) == clean.learned


@pytest.mark.parametrize("inside", [0, 300], ids=["alone", "with wrong times in it"])
def test_a_true_gap_passes_and_what_follows_it_waits_in_full(inside):
    gap = 200 * DAY
    after = [*payments(700, 1500, gap), *intruders(inside, 0, 3 * gap), *payments(1500, 3000, gap)]
    run = Run([*payments(0, 700), *after])
    assert [run.windows[i] for i in (699, 700, 707, 1400, 2999)] == [7, 0, 1, 7, 7]
    for i in range(2600):
        assert run.learned[i] == ["fine" if i % 10 else "fraud"]


def test_a_stream_of_dates_keeps_moving():
    stream = [x | {"at": START + DAY * (x["id"] // 400)} for x in payments(0, 8000)]
    assert Run(stream).part.join.waiting_events < 2 * LONGEST_RUN + 800


def test_a_stream_that_begins_with_wrong_times_recovers():
    run = Run([*intruders(5, 0, 365 * DAY), *payments(0, 2000)])
    assert run.windows[1999] == 7
    assert all(run.learned[i] == ["fine" if i % 10 else "fraud"] for i in range(5, 1600))


def test_a_longer_run_is_outvoted_in_the_end():
    run = Run([*payments(0, 700), *intruders(1010, 700, 365 * DAY), *payments(700, 12_000)])
    assert run.windows[11_999] == 7
    assert all(run.learned[i] == ["fine" if i % 10 else "fraud"] for i in range(11_000, 11_600))
    assert "stale" in run.remarks


@pytest.mark.parametrize("restamped", [False, True])
def test_a_replay_is_predicted_but_neither_learned_nor_put_in_a_window(clean, restamped):
    again = [x | {"at": START + INTERVAL * 1499} if restamped else x for x in payments(0, 1500)]
    run = Run([*payments(0, 1500), *again, *payments(1500, 2000)])
    assert (run.windows, run.learned) == (clean.windows, clean.learned)
    assert (run.counts["repeated"], run.counts["predicted"]) == (1500, 3500)
    assert "repeated" in run.remarks


def test_events_older_than_their_wait_are_counted_and_left_out(clean):
    old = [x | {"id": f"old{x['id']}"} for x in payments(0, 1100)]
    run = Run([*payments(0, 1500), *old, *payments(1500, 2000)])
    assert (run.of_payments(run.windows), run.learned) == (clean.windows, clean.learned)
    assert run.counts["stale"] == 1100 == len(run.windows) - 2000


def test_without_a_labels_topic_an_event_is_learned_once_too():
    settings = {name: SETTINGS[name] for name in ("events", "features")}
    stream = [x | {"label": x["id"] % 2} for x in payments(0, 900)]
    once = Run(stream, settings)
    late = [*stream[:500], *payments(500, 600), *stream[:600], *stream[600:]]
    run = Run(late, settings)
    assert (run.windows, run.learned) == (once.windows, once.learned)
    assert (run.counts["repeated"], run.part.board.events) == (600, 900)


def test_one_id_at_another_time_is_another_event_if_no_label_needs_it():
    settings = {name: SETTINGS[name] for name in ("events", "features")}
    run = Run([x | {"id": 1, "label": 0} for x in payments(0, 50)], settings)
    assert run.part.board.events == 50


def test_a_label_waits_for_its_event_as_long_as_an_event_would_for_it():
    part = partition(**SETTINGS)
    feed(part, payments(0, 200))
    feed(part, [{"id": 490, "label": "fraud", "at": START + INTERVAL * 200}], "labels")
    for x in payments(200, 500):
        feed(part, [x])
        part.tick(1, START)
    assert (part.join.counts["matched"], part.join.counts["orphan"]) == (1, 0)
