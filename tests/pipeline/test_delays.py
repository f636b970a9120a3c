"""Models learn from events that still wait, and their probabilities are of the final label."""

import numpy as np
import pytest
from sklearn.metrics import average_precision_score

from streamboost.core.saved import dumps
from tests.pipeline.delayed import DAY, HOUR, START, Run, Stream, settings
from tests.stream.support import restarted

DECISION = {"positive": "fraud", "flag_rate": 0.05}


def lessons_of(stream, labels, chosen):
    """The class of each example in turn, with the day of the stream on which it was learned."""
    run, found = Run(chosen), []

    def note(steps):
        day = stream.days[len(run.records)]
        found.extend((day, y == "fraud") for y in steps.labels if y is not None)

    run.part.predictor.divert = note
    run.send(stream.events(), labels)
    return np.array(found).T


@pytest.mark.parametrize("nightly", [False, True], ids=["as they come", "nightly"])
@pytest.mark.parametrize(("share", "a_day"), [(0.3, 300), (0.01, 1000)])
def test_answers_come_within_days_and_foretell_the_true_number(share, a_day, nightly):
    stream = Stream(50, a_day, share)
    run = Run(
        settings({"max_wait_seconds": 60 * DAY}), stream.events(), stream.labels(nightly=nightly)
    )
    assert stream.days[np.flatnonzero(run.chances > 0)[0]] < 5
    later = stream.days > 35
    assert run.chances[later].sum() == pytest.approx(stream.fraud[later].sum(), rel=0.15)
    risky = later & (stream.x > 1.5)
    assert run.chances[risky].sum() == pytest.approx(stream.fraud[risky].sum(), rel=0.15)


def test_a_nightly_file_is_no_run_of_one_class():
    stream = Stream(50, 600, 0.3)
    days, frauds = lessons_of(stream, stream.labels(nightly=True), settings())
    later = frauds[days > 30]
    shares = later[: len(later) // 100 * 100].reshape(-1, 100).mean(axis=1)
    assert len(shares) > 100
    assert 0.2 < shares.min() <= shares.max() < 0.4


def test_a_longer_wait_does_not_hurt():
    stream = Stream(45, 300, 0.1)
    month, year = (
        Run(settings({"max_wait_seconds": days * DAY}), stream.events(), stream.labels()).chances
        for days in (30, 365)
    )
    later = stream.days > 35
    assert year[later] == pytest.approx(month[later], abs=0.05)


def test_the_quicker_class_is_held_back_where_both_get_labels():
    stream = Stream(40, 500, 0.3)
    labels = stream.labels() + stream.labels(~stream.fraud, "fine", HOUR)
    days, frauds = lessons_of(stream, labels, settings({"default": None}))
    come = [y["label"] == "fraud" for y in labels if 2 < (y["at"] - START) / DAY < 10]
    assert np.mean(come) < 0.25 < frauds[(days > 2) & (days < 10)].mean() < 0.36
    assert frauds[days > 20].mean() == pytest.approx(0.3, abs=0.02)


def test_classes_with_the_same_delays_are_learned_as_their_labels_come():
    stream = Stream(30, 300, 0.3)
    labels = stream.labels() + stream.labels(~stream.fraud, "fine")
    run = Run(settings({"default": None}), stream.events(), labels)
    assert run.counts["learned"] == run.counts["matched"] > 7000


def test_with_a_default_events_that_all_have_their_labels_are_learned_at_once():
    stream = Stream(2, 100, 0.3)
    labels = stream.labels(delays=1) + stream.labels(~stream.fraud, "fine", 1)
    assert Run(settings(), stream.events(), labels).counts["learned"] == 199


def test_each_event_is_learned_and_scored_once():
    stream = Stream(40, 200, 0.3)
    stream.fraud &= stream.times + stream.delays < stream.times[-1]
    run = Run(settings(), stream.events(), stream.labels())
    for _ in range(5):
        run.note(run.part.tick(20 * DAY, 0) or run.part.advance())
    assert run.counts["learned"] == run.part.board.events == len(stream.times)
    assert run.part.board.totals().actual["fraud"] == stream.fraud.sum()


@pytest.mark.parametrize("decision", [DECISION, DECISION | {"let_through": 0.2}], ids=str)
def test_any_batches_and_restarts_give_the_same(decision):
    stream = Stream(20, 200, 0.2)
    taken_back = stream.labels(stream.fraud & (stream.x < 1), "fine", stream.delays + DAY)
    chosen = settings({"max_wait_seconds": 10 * DAY, "rates": True}, decision=decision)
    whole, pieces = (
        Run(chosen, stream.events(), stream.labels() + taken_back, size, restart)
        for size, restart in ((4000, 0), (37, 7))
    )
    assert whole.counts["corrected"] > 100
    assert (pieces.records, pieces.counts) == (whole.records, whole.counts)
    assert pieces.scores() == whole.scores()
    assert dumps(pieces.part.models["m"]) == dumps(whole.part.models["m"])


def test_the_delays_are_reported():
    stream = Stream(40, 300, 0.3)
    run = Run(settings(), stream.events(), stream.labels())
    median = run.gauge("label_delay_seconds", **{"class": "not fine", "share": "0.5"})
    assert median == pytest.approx(3 * DAY, rel=0.15)


def test_by_default_no_count_limits_waiting():
    stream = Stream(5, 25_000, 0.01)
    run = Run(settings({"max_wait_seconds": 5 * DAY}), stream.events(), stream.labels(), 5000)
    assert run.part.join.waiting_events == 125_000
    assert not np.isnan(run.chances[50_000:]).any()


def test_a_challenger_is_judged_long_before_its_events_settle():
    stream = Stream(50, 1000, 0.1)
    events, chosen = stream.events(), settings({"max_wait_seconds": 60 * DAY}, decision=DECISION)
    joined = int(np.searchsorted(stream.days, 40))
    early, late = (
        [y for y in stream.labels() if (y["at"] < events[joined - 1]["at"]) == side]
        for side in (True, False)
    )
    run = Run(chosen, events[:joined], early)
    run.settings = chosen | {"models": {"m": "GaussianNB()", "new": "GaussianNB()"}}
    run.part = restarted(run.part, **run.settings)
    run.send(events[joined:], late)
    true = average_precision_score(stream.fraud[joined:], stream.x[joined:])
    assert run.part.board.events == 0
    for model in ("m", "new"):
        assert run.scores(model)["early"]["pr_auc"] == pytest.approx(true, abs=0.08)
    assert run.scores()["early"]["events"] == run.scores("new")["early"]["events"] > 1500
