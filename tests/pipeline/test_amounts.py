"""Pipelines with task = "regression"."""

import math
import time

import numpy as np
import pytest
from river import compose, dummy, linear_model, preprocessing, stats

from streamboost import boosters
from streamboost.core.errors import InputError
from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.stream.runtime.shard import Shard
from streamboost.stream.state.history import iso_time
from streamboost.stream.state.recovery import PartitionLog, recover
from streamboost.stream.state.resharding import reshard
from streamboost.stream.state.store import Store
from tests.pipeline.delayed import DAY, HOUR, START, Run
from tests.stream.operated import Operated
from tests.stream.support import Record, decoded, encode, feed, partition, pipeline, restarted

REGRESSOR = "StreamBoostRegressor(seed=1)"
AMOUNTS = {"task": "regression", "models": {"m": REGRESSOR}}


def trips(count, seed=0, every=10.0):
    """Events, and the seconds that each takes: an hour on average."""
    rng = np.random.default_rng(seed)
    km = rng.lognormal(0, 0.5, count)
    seconds = km * rng.lognormal(0, 0.5, count) * HOUR / math.exp(0.25)
    events = [{"id": i, "at": START + every * i, "km": x} for i, x in enumerate(km.tolist())]
    return events, seconds.round(1).tolist()


def labelled(count):
    return [x | {"label": y} for x, y in zip(*trips(count), strict=True)]


def labels_of(events, amounts, delays):
    columns = zip(events, amounts, delays, strict=True)
    return [{"id": x["id"], "at": x["at"] + delay, "label": y} for x, y, delay in columns]


def late(labels=(), **others):
    table = {"topic": "labels", "max_wait_seconds": DAY, **dict(labels)}
    return AMOUNTS | {"events": {"time": "at", "keep": ["km"]}, "labels": table, **others}


def of_the_mean(settings):
    """With a model that answers the mean of what it has been taught."""
    return settings | {"models": {}, "objects": {"m": dummy.StatisticRegressor(stats.Mean())}}


def test_records_and_scores_are_those_of_the_model_alone():
    items, model, levels = labelled(400), boosters.StreamBoostRegressor(seed=1), [0.1, 0.5, 0.8]
    part = partition(**AMOUNTS, quantiles=levels[::-1], window=50)
    first, *records = decoded(feed(part, items).predictions)
    assert (first["value"], first["quantiles"], first["version"]) == (None, {}, 0)
    for record, item in zip([None, *records], items, strict=True):
        x = {"at": item["at"], "km": item["km"]}
        expected = model.predict_one(x), model.predict_quantiles_one(x, levels)
        if record:
            assert record["value"] == expected[0]
            assert record["quantiles"] == {str(level): q for level, q in expected[1].items()}
        model.learn_one(x, item["label"])

    y = np.array([item["label"] for item in items])
    errors = np.array([record["value"] for record in records]) - y[1:]
    short = y[1:, None] - [list(record["quantiles"].values()) for record in records]
    scores = part.board.totals().scores()
    expected = {
        "events": 399,
        "rmse": np.sqrt(np.mean(errors**2)),
        "window_rmse": np.sqrt(np.mean(errors[-50:] ** 2)),
        "mae": np.mean(abs(errors)),
        "bias": np.mean(errors),
        "pinball": np.mean(short * (np.array(levels) - (short < 0))),
        "coverage": np.mean((short[:, 0] >= 0) & (short[:, -1] <= 0)),
    }
    assert {key: scores["models"]["m"][key] for key in expected} == pytest.approx(expected)
    means = y.cumsum()[:-1] / np.arange(1, 400)
    assert scores["baselines"]["mean"]["mae"] == pytest.approx(np.mean(abs(means - y[1:])))
    assert scores["baselines"]["last_label"]["mae"] == pytest.approx(np.mean(abs(np.diff(y))))
    assert (scores["target_coverage"], scores["baselines"]["mean"]["coverage"]) == (0.7, None)


@pytest.mark.parametrize("labels", [{}, {"default": 0}, {"in_order": True}])
def test_any_batches_and_restarts_give_the_same(labels):
    events, seconds = trips(2500)
    sent = labels_of(events, seconds, seconds)[:: 3 if "default" in labels else 1]
    sent += labels_of(events[::30], [5.0] * 84, [s + 600 for s in seconds[::30]])
    settings = late(labels | {"max_wait_seconds": 3 * HOUR}, scores={"segments": ["odd"]})
    events = [x | {"odd": x["id"] % 2} for x in events]
    whole, cut = Run(settings, events, sent, 2500), Run(settings, events, sent, 173, restart=4)
    assert whole.counts["corrected"] > 10
    assert cut.records == whole.records
    assert cut.part.board.totals() == whole.part.board.totals()


@pytest.mark.parametrize("seed", range(3))
def test_short_trips_that_report_first_do_not_bias_the_model(seed):
    events, seconds = trips(12_000, seed, every=2.5)
    sent = labels_of(events, seconds, seconds)
    as_they_come = [label["label"] for label in sent if label["at"] < events[-1]["at"]]
    assert np.mean(as_they_come) / np.mean(seconds) < 0.94
    run = Run(of_the_mean(late()), events, sent)
    assert run.records[-1]["value"] / np.mean(seconds) == pytest.approx(1, abs=0.04)


def test_labels_whose_delays_do_not_depend_on_them_are_learned_as_they_come():
    events, seconds = trips(5000)
    delays = np.random.default_rng(1).permutation(seconds).tolist()
    run = Run(of_the_mean(late()), events, labels_of(events, seconds, delays))
    assert run.counts["learned"] > 0.99 * run.counts["matched"] > 4000


def test_with_a_default_the_mean_is_that_of_the_final_labels_before_the_wait_is_over():
    events, seconds = trips(12_000, every=5)
    bought = np.random.default_rng(1).random(len(events)) < 0.2
    sent = [y for y, b in zip(labels_of(events, [50] * 12_000, seconds), bought, strict=True) if b]
    run = Run(late({"default": 0}), events, sent)
    assert run.counts["defaulted"] == 0
    assert np.mean([record["value"] for record in run.records[-3000:]]) == pytest.approx(
        10, rel=0.15
    )


@pytest.mark.parametrize("wrong", [1e25, 1.001])
def test_a_corrected_amount_is_learned_and_leaves_no_trace_in_the_scores(wrong):
    events, seconds = trips(300)
    sent = labels_of(events, seconds, [1] * 300)
    slip = sent[100] | {"label": sent[100]["label"] * wrong}
    mended = [*sent[:100], slip, *sent[101:], *[sent[100] | {"at": slip["at"] + 500}] * 2]
    run = Run(late(), events, mended)
    assert (run.counts["corrected"], run.counts["duplicate"]) == (1, 1)
    errors = [r["value"] - y for r, y in zip(run.records[1:-1], seconds[1:], strict=False)]
    for key in ("rmse", "window_rmse"):
        assert run.scores()[key] == pytest.approx(math.sqrt(np.mean(np.square(errors))))
    versions = [record["version"] for record in run.records]
    assert versions[151] - versions[150] == 2  # that event's label, and the correction


@pytest.mark.parametrize("label", ["soon", True, [1], "1e999"])
def test_a_label_that_is_no_number_is_a_dead_letter_and_its_event_is_predicted(label):
    items = labelled(5)
    items[1]["label"], items[2]["label"] = "12.5", label
    outcome = feed(part := partition(**AMOUNTS), items)
    (letter,) = decoded(outcome.dead_letters)
    assert (letter["offset"], letter["reason"] in ("bad_label", "bad_nesting")) == (2, True)
    assert (len(outcome.predictions), outcome.learned, part.board.events) == (5, 4, 4)


def test_an_outcome_that_is_unknown_is_neither_learned_nor_scored():
    events, seconds = trips(100)
    sent = labels_of(events, ["cancelled", *seconds[1:]], [1] * 100)
    run = Run(late({"unknown": "cancelled"}), events, sent)
    assert (run.part.board.events, run.part.board.rejected, run.counts["learned"]) == (98, 0, 98)


def test_rivers_regressors_challenge_ours_and_reasons_are_amounts():
    river = compose.Select("km") | preprocessing.StandardScaler() | linear_model.LinearRegression()
    part = partition(
        **AMOUNTS, objects={"river": river}, decision={"challengers": True, "reasons": 1}
    )
    last = decoded(feed(part, labelled(1500)).predictions)[-1]
    assert last["challengers"]["river"]["quantiles"] == {}
    assert last["reasons"][0].keys() == {"field", "amount"}
    scores = part.board.totals().scores()
    assert scores["models"]["river"]["rmse"] < scores["baselines"]["mean"]["rmse"]


def test_a_request_gets_the_streams_answer():
    part, (*items, last) = partition(**AMOUNTS), labelled(300)
    feed(part, items)
    request = Decoder(part.pipeline).decode("events", [Record(0, 0, None, encode(last))])
    (answer,), (record,) = part.answer(request, None), decoded(feed(part, [last]).predictions)
    assert (answer.value, answer.quantiles) == (record["value"], record["quantiles"])


def test_other_levels_restart_only_the_scores_of_quantiles():
    events, seconds = trips(600)
    sent = labels_of(events, seconds, [500] * 600)
    run = Run(late(), events[:400], sent[:349])
    run.part = restarted(run.part, **late(quantiles=[0.25, 0.75]))
    run.send(events[400:], sent[349:])
    sums = run.part.board.totals().counts["m"].total
    assert (sums.events > 450, sums.intervals, sums.pinball_events) == (True, 149, 149)


def test_learn_share_thins_amounts_and_keeps_their_mean():
    part, items = partition(**AMOUNTS, learn_share=0.2), labelled(6000)
    outcome = feed(part, items)
    assert outcome.learned == pytest.approx(1200, rel=0.1)
    assert abs(part.board.totals().scores()["models"]["m"]["window_bias"]) < 0.1 * HOUR


def test_a_classifying_pipeline_that_meets_amounts_names_the_task():
    outcome = feed(partition(), labelled(600))
    assert 'task = "regression"' in decoded(outcome.dead_letters)[0]["detail"]
    assert 'task = "regression"' in outcome.remarks["amounts"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"models": {"m": REGRESSOR}}, 'needs task = "regression"'),
        ({"quantiles": [0.5]}, 'add task = "regression"'),
        ({"task": "regression"}, "needs a regressor"),
        (AMOUNTS | {"quantiles": [95]}, "quantiles"),
        (AMOUNTS | {"labels": {"topic": "l", "default": "none"}}, "must be a number"),
        (AMOUNTS | {"decision": {"positive": 1, "threshold": 0.5}}, "is for classes"),
        (AMOUNTS | {"models": {"mean": REGRESSOR}}, "name of a baseline"),
    ],
)
def test_settings_of_the_other_task_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        ModelDefinitions(pipeline(**settings))


def test_a_stored_pipeline_cannot_change_its_task():
    with pytest.raises(InputError, match="give the pipeline a new name"):
        restarted(partition(), task="regression", models={"other": REGRESSOR})


def test_a_regressor_is_rolled_back(tmp_path):
    site, items = Operated(tmp_path, **AMOUNTS), labelled(400)
    site.learn(items[:200])
    site.look()
    site.look()  # nothing has come since, so this state is kept
    good, moment = site.model(), iso_time(time.time() + 0.001)
    time.sleep(0.01)
    site.learn([item | {"label": -1} for item in items[200:]])
    site.cli("rollback", "--to", moment)
    site.look()
    assert site.model() == good
    assert "RMSE" in site.cli("inspect")


def test_waiting_events_keep_their_amounts_and_segments_in_other_shards(tmp_path):
    events, seconds = trips(1500)
    events = [event | {"odd": event["id"] % 2} for event in events]
    labels = sorted(labels_of(events, seconds, seconds), key=lambda label: label["at"])
    settings = late(scores={"segments": ["odd"]}, state=str(tmp_path))
    run = Run(settings, events, labels)
    scored, store = run.part.board.events, Store(run.part.pipeline)
    store.save(snapshot := run.part.snapshot())
    chosen = pipeline(**settings, learning="partition")
    logs = {
        (topic, p): PartitionLog("id", 2, 0, 1500, None) for topic in chosen.inputs for p in (0, 1)
    }
    reshard(chosen, definitions := ModelDefinitions(chosen), store, snapshot.origin, logs)
    shard = Shard(chosen, definitions, *recover(chosen, store, 0, logs))
    for source in shard.inputs.values():
        source.saw_end(source.offset)
    feed(shard, labels[scored:], "labels")
    totals, unanswered = shard.totals(), [r["value"] for r in run.records].count(None)
    assert (totals.events, totals.segments["odd", "1"].events) == (1500, 750)
    errors = [
        r["value"] - y for r, y in zip(run.records[unanswered:], seconds[unanswered:], strict=True)
    ]
    assert totals.counts["m"].total.error == pytest.approx(sum(errors))
