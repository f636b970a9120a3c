"""A wrong time costs no other record anything."""

import math
from collections import Counter

import hypothesis
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.core.saved import dumps
from streamboost.core.times import read_time
from tests.pipeline.history import FETCHES, backlog
from tests.stream.support import (
    MODEL,
    events,
    feed,
    label_of,
    partition,
    reference,
    unlabelled,
    wait,
)

START, COUNT = 1_790_000_000_000, 300
ITEMS = events(COUNT)
EVENTS = [(START + 100 * item["id"], unlabelled(item)) for item in ITEMS]
LABELS = [(START + 100 * item["id"] + 1550, label_of(item)) for item in ITEMS]
SETTINGS = {"labels": {"topic": "labels", "max_waiting": 25, "max_wait_seconds": 3}}
WRONG = {
    "five minutes ahead": lambda time: time + 300_000,
    "years ahead": lambda time: time * 2,
    "microseconds": lambda time: time * 1000,
    "seconds": lambda time: time // 1000,
    "none": lambda time: -1,
}


def spoilt(records, at, wrong):
    return [
        (WRONG[wrong](time) if i == at else time, value) for i, (time, value) in enumerate(records)
    ]


@pytest.mark.parametrize(
    "written",
    ["2026-10-01T02:00:00+02:00", "2026-10-01 00:00:00", "2026-10-01", "2026-10-01T00:00:00.000Z"]
    + [1_790_812_800 * unit for unit in (1, 1.0, 10**3, 10**6, 10**9)],
)
def test_a_time_is_read_however_it_is_written(written):
    assert read_time(written) == 1_790_812_800


@pytest.mark.parametrize("written", ["01/02/2026", "", -1, True, 10**400, None])
def test_what_is_no_time_is_not_guessed_at(written):
    assert math.isnan(read_time(written))


@pytest.mark.parametrize("wrong", WRONG)
@hypothesis.settings(max_examples=8)
@given(st.booleans(), st.integers(20, COUNT - 20), FETCHES)
def test_in_a_backlog_every_label_still_finds_its_event(wrong, of_label, at, fetches):
    topics = (
        (EVENTS, spoilt(LABELS, at, wrong)) if of_label else (spoilt(EVENTS, at, wrong), LABELS)
    )
    run = backlog(SETTINGS, *topics, fetches)
    stale = wrong == "seconds" and not of_label  # it seems to be decades old
    kept = [item for item in ITEMS if not (stale and item["id"] == at)]
    assert run.counts == Counter(
        matched=len(kept), learned=len(kept), odd=1, stale=stale, late=stale
    )
    assert dumps(run.part.models["m"]) == reference(MODEL, kept)
    assert "odd times" in run.remarks


@pytest.mark.parametrize("wrong", WRONG)
@pytest.mark.parametrize("at", [0, 100])
def test_on_a_live_stream_no_other_event_expires_early_or_late(wrong, at):
    def learned_by_then(records):
        part, counts = partition(labels=SETTINGS["labels"] | {"default": "fine"}), []
        for time, value in records[::3]:
            feed(part, [value], times=[time])
            wait(part, 0.25, now=START / 1000)
            counts.append(part.board.events)
        return counts

    found, expected = learned_by_then(spoilt(EVENTS, at * 3 // 2, wrong)), learned_by_then(EVENTS)
    assert expected[-1] > 70
    assert max(abs(a - b) for a, b in zip(found, expected, strict=True)) <= 5


@pytest.mark.parametrize("timeless", ["events", "labels", "both"])
def test_topics_without_timestamps_lose_nothing(timeless):
    topics = [
        [(-1, value) for _, value in records] if timeless in (name, "both") else records
        for name, records in (("events", EVENTS), ("labels", LABELS))
    ]
    run = backlog({"labels": {"topic": "labels", "max_early_seconds": 1}}, *topics)
    assert (run.counts["learned"], run.counts["odd"]) == (COUNT, COUNT * (1 + (timeless == "both")))


def test_a_busy_stream_without_timestamps_goes_by_the_wall_clock():
    part = partition(labels=SETTINGS["labels"] | {"default": "fine"})
    for _, value in EVENTS[:40]:
        feed(part, [value], times=[-1])
        wait(part, 0.25, now=START / 1000)
    assert 10 <= part.board.events <= 28


def test_the_time_field_decides_and_not_the_records_timestamp():
    def stamped(records):
        return [(START, value | {"at": time}) for time, value in records]

    settings = SETTINGS | {"events": {"time": "at", "ignore": ["at"]}}
    run = backlog(settings, stamped(EVENTS), stamped(LABELS))
    assert run.predictions == backlog(SETTINGS, EVENTS, LABELS).predictions
