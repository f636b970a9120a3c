from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from streamboost.boosters.catalog import parse_model
from streamboost.core.saved import dumps
from tests.stream.support import (
    MODEL,
    OTHER,
    decoded,
    event,
    events,
    features,
    feed,
    fetch,
    label_of,
    partition,
    reference,
    restarted,
    unlabelled,
    wait,
)


def late(**labels):
    return {"labels": {"topic": "labels", **labels}}


def send_event(part, i, time=0):
    return feed(part, [unlabelled(event(i))], "events", [time])


def send_label(part, i, time=0):
    return feed(part, [label_of(event(i))], "labels", [time])


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 150), st.booleans()), max_size=10))
def test_a_backlog_ten_times_the_bound_is_merged_by_time_however_it_is_fetched(fetches):
    count, delay, settings = 200, 15, late(max_waiting=20)
    items = events(count)
    topics = {
        "events": ([unlabelled(item) for item in items], [10 * i for i in range(count)]),
        "labels": (
            [label_of(item) for item in items],
            [10 * (i + delay) + 5 for i in range(count)],
        ),
    }
    part, answers = partition(**settings), []
    for is_labels, size, restart in [*fetches, (False, count, False), (True, count, False)]:
        for source in part.inputs.values():
            source.saw_end(count)
        topic = "labels" if is_labels else "events"
        cut = slice(part.inputs[topic].position, part.inputs[topic].position + size)
        fetch(part, topics[topic][0][cut], topic, topics[topic][1][cut], end=count)
        answers += decoded(part.advance().predictions)
        part = restarted(part, **settings) if restart else part

    model, expected = parse_model(MODEL), []
    for i, item in enumerate(items):
        expected.append(model.predict_one(features(item)))
        if i >= delay:
            model.learn_one(features(items[i - delay]), items[i - delay]["label"])
    assert [answer["label"] for answer in answers] == expected
    assert dumps(part.models["m"]) == reference(MODEL, items)
    right = sum(guess == item["label"] for guess, item in zip(expected, items, strict=True))
    assert part.board.totals().counts["m"].correct == right
    assert part.join.counts == {"matched": count}


def test_a_full_room_holds_no_live_event_back_and_spares_those_whose_label_is_on_its_way():
    part = partition(**late(max_waiting=3))
    assert [len(send_event(part, i).predictions) for i in range(6)] == [1] * 6
    assert send_label(part, 1).waiting == {"matched": 1}
    (outcome,) = wait(part, 3)
    assert (outcome.waiting, part.join.waiting_events) == ({"expired": 2, "evicted": 2}, 3)
    assert "max_waiting = 3" in outcome.remarks["evicted"]
    assert send_label(part, 0).waiting == {"late": 1}
    assert send_label(part, 3).waiting == {"matched": 1}


def test_events_expire_by_record_time():
    part = partition(**late(max_wait_seconds=10))
    for i, time in enumerate((0, 5_000, 6_000, *[60_000] * 5)):
        send_event(part, i, time)
    assert part.join.waiting_events == 8  # their labels may be on the way, stamped earlier
    assert send_label(part, 0, 10_000).waiting == {"matched": 1}
    assert send_label(part, 1, 15_001).waiting == {"late": 1}
    assert [outcome.waiting for outcome in wait(part, 3)] == [{"expired": 2}]


def test_a_label_that_overtakes_its_event_waits_for_it_and_does_not_leak():
    part = partition(**late())
    assert send_label(part, 0).learned == 0
    part = restarted(part, **late())
    outcome = send_event(part, 0)
    assert (outcome.learned, outcome.waiting) == (1, {"matched": 1})
    assert decoded(outcome.predictions)[0]["label"] is None
    assert dumps(part.models["m"]) == reference(MODEL, events(1))


def test_a_label_can_overtake_its_event_after_an_hour_of_silence_too():
    part = partition(**late())
    send_event(part, 0)
    wait(part, 3600)
    send_label(part, 1, 3_600_000)
    wait(part, 5)
    assert send_event(part, 1, 3_600_000).learned == 1


def test_duplicates_are_counted_and_learned_once():
    part = partition(**late())
    outcomes = [send_event(part, 0), send_event(part, 0), send_label(part, 0)]
    part = restarted(part, **late())
    outcomes += [send_label(part, 0), send_label(part, 1), send_label(part, 1), send_event(part, 1)]
    outcomes += [feed(part, [event(2)]), send_label(part, 2)]
    total = sum((outcome.waiting for outcome in outcomes), Counter())
    assert total == part.join.counts == {"matched": 2, "duplicate": 3, "repeated": 1}
    assert sum(len(outcome.predictions) for outcome in outcomes) == 4
    assert dumps(part.models["m"]) == reference(MODEL, events(3))


def test_orphans_are_bounded_in_age_and_number():
    part = partition(**late(max_waiting=5, max_early_seconds=1))
    send_label(part, 100, 0)
    send_event(part, 0, 2_000)
    assert send_label(part, 0, 2_000).waiting == {"matched": 1}
    assert [outcome.waiting for outcome in wait(part, 4)] == [{"orphan": 1}]

    part = restarted(part, **late(max_waiting=5))
    feed(part, [{"id": f"x{i}", "label": i % 9} for i in range(500)], "labels", [2_000] * 500)
    wait(part, 3)
    assert (part.join.waiting_labels, part.join.counts["orphan"]) == (5, 496)
    assert len(part.board.classes) == 1


def test_records_that_cannot_be_matched_are_dead_letters():
    part = partition(**late())
    letters = feed(part, [{"a": 1}]).dead_letters
    letters += feed(part, [{"label": 1}, {"id": 1}, b"{"], "labels").dead_letters
    assert [(letter["topic"], letter["reason"]) for letter in decoded(letters)] == [
        ("events", "bad_id"),
        ("labels", "bad_id"),
        ("labels", "bad_label"),
        ("labels", "undecodable"),
    ]


def test_an_id_matches_as_a_number_or_as_text():
    part = partition(**late())
    send_event(part, 7)
    assert feed(part, [{"id": "7", "label": "fine"}], "labels").learned == 1


def test_a_challenger_learns_waiting_events_but_is_not_scored_on_them():
    part = partition(**late())
    feed(part, [unlabelled(item) for item in events(30)])
    part = restarted(part, models={"n": OTHER, "m": MODEL}, **late())
    outcome = feed(part, [label_of(item) for item in events(30)], "labels")
    assert (outcome.scored["m"][0], outcome.scored["n"][0]) == (30, 0)
    assert dumps(part.models["n"]) == reference(OTHER, events(30))


def test_dropping_the_labels_topic_does_not_lower_the_snapshots_rank():
    part = partition(**late())
    send_event(part, 0)
    send_label(part, 0)
    assert restarted(part).snapshot().progress == part.snapshot().progress == 2
