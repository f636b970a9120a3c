import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.core.errors import InputError
from streamboost.pipeline.store import log
from tests.stream.support import feed, partition, pipeline, restarted

SECONDS = 10
WINDOW = {"by": "card", "seconds": SECONDS}
FEATURES = {
    "count": WINDOW,
    "since_last": WINDOW | {"since_last": True},
    **{name: WINDOW | {name: "amount"} for name in ("sum", "mean", "max", "distinct")},
}


def naive(history, time, event):
    card = event.get("card")
    if card is None:
        return dict.fromkeys(FEATURES)
    earlier = [(t, x) for t, x in history if str(x.get("card")) == str(card) and t > time - SECONDS]
    values = [x["amount"] for _, x in earlier if x.get("amount") is not None]
    numbers = [value for value in values if not isinstance(value, str)]
    return {
        "count": len(earlier),
        "since_last": time - earlier[-1][0] if earlier else None,
        "sum": math.fsum(numbers),
        "mean": math.fsum(numbers) / len(numbers) if numbers else None,
        "max": max(numbers, default=None),
        "distinct": len(set(values)),
    }


def described(batches, features=FEATURES, **settings):
    """The features of each event. A restart follows each batch of (seconds, event)."""
    found, settings = [], {"features": features, **settings}
    part = partition(**settings)
    for batch in batches:
        part.predictor.divert = lambda steps: found.extend(steps.rows.events)
        feed(part, [x for _, x in batch], times=[round(1000 * time) for time, _ in batch])
        part = restarted(part, **settings)
    return found, part


_events = st.fixed_dictionaries(
    {},
    optional={
        "card": st.sampled_from([7, "7", "b", "c", None]),
        "amount": st.sampled_from([0.1, 0.2, 3, -4.5, 1e15, None, "n/a"]),
    },
)


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from([0, 0.5, 1, 4, 10, 50]), _events), max_size=40),
        max_size=5,
    )
)
def test_every_statistic_is_that_of_the_earlier_events_through_restarts(batches):
    clock, history, expected = 0, [], []
    for batch in batches:
        for i, (gap, event) in enumerate(batch):
            clock += gap
            expected.append(event | naive(history, clock, event))
            history.append((clock, event))
            batch[i] = clock, event
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(log, "_SEGMENT_ROWS", 7)
        assert described(batches)[0] == expected


@pytest.mark.parametrize("wrong", [1e9, 0])
def test_one_wrong_time_changes_no_other_keys_window_and_leaves_in_time(wrong):
    stream = [(1000 + i, {"card": "ab"[i % 2], "amount": i}) for i in range(100)]
    expected, _ = described([stream])
    found, part = described([[*stream[:50], (wrong, {"card": "c", "amount": 1}), *stream[50:]]])
    assert found[:50] + found[51:] == expected
    assert len(part.windows["count"]) <= SECONDS + 5


def test_events_older_than_a_window_do_not_enter_it():
    stream = [(i, {"card": "a"}) for i in range(3000)]
    found, _ = described([stream, stream[:2500], [(3000, {"card": "a"})]], {"n": WINDOW})
    assert found[-1]["n"] == found[2999]["n"] == SECONDS - 1


def test_a_window_is_bounded_and_says_when_it_is_full():
    part = partition(features={"n": WINDOW | {"max_events": 50}})
    outcome = feed(part, [{"card": i} for i in range(400)])
    assert (outcome.window_drops, len(part.windows["n"])) == (350, 50)
    assert "The window of n holds max_events" in outcome.remarks["window"]


def test_a_field_that_is_no_feature_can_still_key_a_window():
    stream = [(0, {"id": 1, "card": "a"})] * 2
    features = {"n": WINDOW, "again": WINDOW | {"by": "id"}}
    found, _ = described([stream], features, events={"keep": ["amount"]})
    assert found == [{"n": 0, "again": 0}, {"n": 1, "again": 1}]


def test_a_changed_definition_starts_empty_and_the_others_go_on():
    _, part = described([[(0, {"card": "a", "amount": 2})] * 3], {"n": WINDOW, "s": WINDOW})
    part = restarted(part, features={"n": WINDOW, "s": WINDOW | {"sum": "amount"}})
    assert [len(window) for window in part.windows.values()] == [3, 0]


@pytest.mark.parametrize(
    ("card", "shards", "warned"), [("a", 4, True), ("key", 4, False), ("a", 1, False)]
)
def test_a_window_by_another_field_than_the_key_is_warned_of(card, shards, warned):
    part = partition(features={"n": WINDOW}, shards=shards)
    part.topic_partitions = 8
    assert ("window key card" in feed(part, [{"card": card}]).remarks) == warned


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        (WINDOW | {"sum": "a", "max": "a"}, "one statistic, but this has sum and max"),
        (WINDOW | {"mean": "label"}, "cannot use 'label'"),
        (WINDOW | {"summ": "a"}, "did you mean `sum`"),
        ({"by": "card"}, "missing setting `seconds`"),
    ],
)
def test_a_wrong_feature_is_named(feature, message):
    with pytest.raises(InputError, match=message):
        pipeline(features={"f": feature})
