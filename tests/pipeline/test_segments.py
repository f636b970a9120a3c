"""Scores by the values of a field."""

import numpy as np
import pytest

from tests.pipeline import delayed
from tests.stream.support import decoded, events, feed, partition, restarted

BY_SHOP = {"scores": {"segments": ["shop"]}}


def test_a_segments_scores_are_those_of_its_events_even_if_the_models_do_not_get_the_field():
    part, items = partition(**BY_SHOP, events={"ignore": ["shop"]}), events(1500)
    pairs = list(zip(decoded(feed(part, items).predictions), items, strict=True))
    scores = part.board.totals().scores()
    assert scores["segments"]["shop"].keys() == {"x", "y", "z"}
    for shop, segment in scores["segments"]["shop"].items():
        own = [(record["label"], item["label"]) for record, item in pairs if item["shop"] == shop]
        found = [answer == label for answer, label in own if label == scores["positive"]]
        assert (segment["events"], segment["positive"]) == (len(own), scores["positive"])
        assert segment["models"]["m"]["accuracy"] == pytest.approx(
            np.mean([a == b for a, b in own])
        )
        assert segment["models"]["m"]["recall"] == pytest.approx(np.mean(found))
        assert segment["models"]["m"]["pr_auc"] > 0.6


def test_their_number_is_bounded_and_every_event_is_in_one():
    part = partition(scores={"segments": ["code"], "max_segments": 3})
    items = [item | {"code": [7, "7", None, item["id"]][item["id"] % 4]} for item in events(400)]
    feed(part, items)
    segments = part.board.totals().scores()["segments"]["code"]
    expected = {"7": 201, "(missing)": 100, "(other)": 97, "11": 1, "3": 1}
    assert [(value, part["events"]) for value, part in segments.items()] == list(expected.items())


def test_they_add_up_to_the_whole_through_late_labels_corrections_and_restarts():
    stream = delayed.Stream(40, 100, 0.1)
    items = [x | {"shop": "xyz"[x["id"] % 3]} for x in stream.events()]
    labels = stream.labels() + stream.labels(~stream.fraud, "fine")
    labels += stream.labels(np.arange(4000) % 50 == 0, "fraud", stream.delays + 60)
    settings = delayed.settings({"default": None}, **BY_SHOP)
    whole, cut = delayed.Run(settings, items, labels), delayed.Run(settings, items, labels, 97, 5)
    totals = cut.part.board.totals()
    assert (totals, whole.counts["corrected"] > 30) == (whole.part.board.totals(), True)
    parts = [segment.counts["m"] for segment in totals.segments.values()]
    assert (parts[0] + parts[1] + parts[2]).hits == totals.counts["m"].hits


def test_a_field_may_be_added_and_dropped_while_events_wait():
    stream, plain = (
        delayed.Stream(40, 50, 0.1),
        delayed.settings({"max_wait_seconds": 5 * delayed.DAY}),
    )
    items = [x | {"shop": "x"} for x in stream.events()]
    run = delayed.Run(plain, items[:1000], stream.labels())
    run.part = restarted(run.part, **plain, **BY_SHOP)
    run.send(items[1000:], [y for y in stream.labels() if y["at"] >= items[999]["at"]])
    assert run.part.board.totals().segments["shop", "x"].events == run.part.board.events - 1000
    assert "segments" not in restarted(run.part, **plain).board.totals().scores()
