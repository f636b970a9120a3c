"""`bootstrap`, and the shard that goes on from it, with topics that overlap its files."""

import json

import pytest
from click.testing import CliRunner

from streamboost.cli.main import main
from streamboost.pipeline import overlap
from streamboost.pipeline.settings import Pipeline
from streamboost.stream.state.recovery import PartitionLog, recover
from tests.pipeline.delayed import DAY, Stream, settings
from tests.servers.worker import write_pipeline
from tests.stream import support

STREAM = Stream(20, 150, 0.1)
EVENTS = [x | {"shop": f"s{x['id'] % 9}"} for x in STREAM.events()]
LABELS = sorted(STREAM.labels(), key=lambda label: label["at"])
HISTORY = 2000
PAST_LABELS = [label for label in LABELS if label["at"] <= EVENTS[HISTORY - 1]["at"]]
LATE = settings(
    {"rates": True, "max_wait_seconds": 8 * DAY},
    events={"time": "at"},
    features={"count": {"by": "shop", "seconds": DAY}},
    decision={"positive": "fraud", "flag_rate": 0.05},
)


def lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def invoke(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)))


def bootstrap(folder, chosen, events, labels=None):
    path = write_pipeline(folder / "p.toml", name="p", topic="events", **chosen)
    options = ["--labels", lines(folder / "labels.jsonl", labels)] if labels else []
    return path, invoke("bootstrap", path, lines(folder / "past.jsonl", events), "--json", *options)


def resumed(path, end=0):
    """The shard that a worker builds, when its topics have so many records."""
    worker = support.offline_worker(pipeline := Pipeline.from_file(path))
    logs = {(topic, 0): PartitionLog("id", 1, 0, end, None) for topic in pipeline.inputs}
    return worker.build_shard(*recover(pipeline, worker.store, 0, logs))


def stream(shard, events, labels=()):
    if shard.join:
        support.fetch(shard, list(labels), "labels")
    return support.feed(shard, events, times=[2 * 10**12] * len(events))


def answers(records):
    return [{key: record[key] for key in record.keys() - {"offset"}} for record in records]


@pytest.mark.parametrize(
    ("start", "remembered"), [(HISTORY, 10**6), (1500, 10**6), (0, 10**6), (0, 500)]
)
def test_a_shard_goes_on_with_the_backtests_answers_whatever_its_topics_repeat(
    tmp_path, monkeypatch, start, remembered
):
    monkeypatch.setattr(overlap, "REMEMBERED_IDS", remembered)
    path, result = bootstrap(tmp_path, LATE, EVENTS[100:HISTORY], PAST_LABELS)
    assert json.loads(result.stdout)["events"] > 500
    files = (
        lines(tmp_path / "all.jsonl", EVENTS[100:]),
        "--labels",
        lines(tmp_path / "l.jsonl", LABELS),
    )
    done = invoke(
        "evaluate", *files, "--pipeline", path, "--predictions", out := tmp_path / "out", "--json"
    )
    expected = list(map(json.loads, out.read_text().splitlines()))[HISTORY - 100 :]

    shard = resumed(path)
    assert support.wait(shard, 10) == []
    labels = [label for label in LABELS if label["at"] > EVENTS[start - 1]["at"] or not start]
    assert answers(support.decoded(stream(shard, EVENTS[start:], labels).predictions)) == answers(
        expected
    )
    assert shard.totals().scores()["models"] == json.loads(done.stdout)["models"]


def test_what_the_files_lack_is_not_skipped(tmp_path):
    path, _ = bootstrap(tmp_path, LATE, EVENTS[:1990] + EVENTS[1991:HISTORY], PAST_LABELS)
    wrong_clock, corrected = EVENTS[2010] | {"at": 5}, PAST_LABELS[-1] | {"label": "fine"}
    shard, sent = resumed(path), [*EVENTS[1900:2010], wrong_clock]
    outcome = stream(shard, sent, [*PAST_LABELS, corrected])
    assert [r["id"] for r in support.decoded(outcome.predictions)] == [1990, *range(2000, 2011)]
    assert (outcome.waiting["corrected"], outcome.waiting["duplicate"]) == (1, 0)
    shard = support.restarted(shard, **LATE)
    assert len(stream(shard, [EVENTS[5], EVENTS[2011] | {"at": 5}]).predictions) == 1


@pytest.mark.parametrize("start", [HISTORY, HISTORY + 300])
def test_a_gap_between_the_files_and_the_topic_is_told(tmp_path, start):
    path, _ = bootstrap(tmp_path, LATE, EVENTS[:HISTORY], PAST_LABELS)
    outcome = stream(resumed(path), EVENTS[start:])
    assert ("gap after history" in outcome.remarks) == (start > HISTORY)


@pytest.mark.parametrize("told_by", ["id", "at"])
def test_events_with_their_labels_are_told_by_id_or_by_time(tmp_path, told_by):
    items = [
        {told_by: 1_790_000_000 + x["id"], **support.features(x), "label": x["label"]}
        for x in support.events(300)
    ]
    chosen = {"models": {"m": support.MODEL}, "events": {"time": "at"} if told_by == "at" else {}}
    path, _ = bootstrap(tmp_path, chosen, items[:200])
    outcome = stream(shard := resumed(path), [*items[:50], b"{broken", *items[50:]])
    assert (outcome.learned, len(outcome.predictions), shard.board.events) == (100, 100, 300)


@pytest.mark.parametrize("name", [lambda i: None, lambda i: i % 7])
def test_events_that_cannot_be_told_from_new_ones_need_the_latest_start(tmp_path, name):
    items = [x | {"id": name(x["id"])} for x in support.events(100)]
    path, result = bootstrap(tmp_path, {"models": {"m": support.MODEL}}, items)
    assert 'start = "latest"' in result.stderr
    assert not list(tmp_path.glob("**/*.snapshot"))
    bootstrap(tmp_path, {"models": {"m": support.MODEL}, "start": "latest"}, items)
    shard = resumed(path, end=100)
    assert (shard.offsets, stream(shard, items[:7]).learned) == ({"events": 100}, 7)


def test_it_never_overwrites_a_pipeline_and_refuses_what_would_teach_nothing(tmp_path):
    unlabelled = [{"id": i, "a": i, "label": None} for i in range(10)]
    assert (
        "no state was written"
        in bootstrap(tmp_path, {"models": LATE["models"]}, unlabelled)[1].stderr
    )
    assert "needs [labels]" in bootstrap(tmp_path, {}, EVENTS, LABELS)[1].stderr
    assert bootstrap(tmp_path, LATE, EVENTS[:300], LABELS[:5])[1].exit_code == 0
    assert "has snapshots already" in bootstrap(tmp_path, LATE, EVENTS[:300], LABELS[:5])[1].stderr
