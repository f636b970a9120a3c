"""Any number of partitions are merged by time, in bounded memory and despite wrong times."""

import random

import numpy as np
import pytest

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.events import PlainRecord
from streamboost.pipeline.inputs import Inputs, input_name
from tests.stream.support import pipeline

PIPELINE = pipeline(labels={"topic": "labels"})
START, YEAR = 1_790_000_000_000, 31_536_000_000


def spread(count, events, labels, seed=0):
    """By input, records a second apart whose ids are their true order."""
    names = [input_name("events", p, 0) for p in range(events)]
    names += [input_name("labels", p, 0) for p in range(labels)]
    logs, rng = {name: [] for name in names}, random.Random(seed)
    for i in range(count):
        log = logs[rng.choice(names)]
        log.append(PlainRecord(len(log), START + 1000 * i, b'{"id": %d, "label": 1}' % i))
    return logs


def give(source, log, count):
    records = log[source.position :][:count]
    batch = Decoder(PIPELINE).decode(source.topic, records)
    source.extend(batch, source.position + len(records), len(log))


def merged(logs, seed=0):
    """The ids in the order taken, and the most records that were held."""
    inputs, rng = Inputs(PIPELINE, dict.fromkeys(logs, 0)), random.Random(seed)
    ids, most = [], 0
    while not (inputs.events_read and inputs.labels_read):
        for name, source in inputs.items():
            give(source, logs[name], rng.choice([source.space, source.space // 2, 0]))
        most = max(most, sum(source.pending.size for source in inputs.values()))
        taken = inputs.take(timed=True, most=rng.choice([None, 700]))
        sides = iter(taken.events.ids), iter(taken.labels.ids)
        ids += [next(sides[is_label]) for is_label in taken.order]
        assert taken.settled == len(taken.order)
    return ids, most


@pytest.mark.parametrize(
    ("events", "labels"), [(1, 1), (8, 3), pytest.param(256, 2, marks=pytest.mark.slow)]
)
def test_a_backlog_is_taken_in_order_with_few_records_in_memory(events, labels):
    ids, most = merged(spread(60_000, events, labels))
    assert ids == list(range(60_000))
    assert most < 16_000


@pytest.mark.parametrize("shift", [YEAR, -YEAR, None])
@pytest.mark.parametrize(("partitions", "run"), [(2, 1), (2, 40), (2, 1000), (40, 1000)])
def test_a_run_of_wrong_times_moves_no_other_record(partitions, run, shift):
    logs = spread(max(12_000, 2400 * partitions), partitions, 1)
    spoilt = logs["events"][1100 : 1100 + run]
    wrong = {(record.timestamp - START) // 1000 for record in spoilt}
    for record in spoilt:
        record.timestamp = -1 if shift is None else record.timestamp + shift
    ids = [i for i in merged(logs)[0] if i not in wrong]
    assert len(ids) == sum(map(len, logs.values())) - run
    assert ids == sorted(ids)


def test_a_true_gap_passes_and_so_do_late_records_and_a_replay():
    logs = spread(12_000, 2, 1)
    for record in (record for log in logs.values() for record in log):
        record.timestamp += YEAR * (record.timestamp >= START + 6_000_000)
    log, late = logs["events"], [*range(500, 800), 1500, 2100, 3000]
    wrong = {(log[i].timestamp - START) % YEAR // 1000 for i in late}
    for i, time in zip(late, [log[i - 300].timestamp for i in late], strict=True):
        log[i].timestamp = time
    ids = [i for i in merged(logs)[0] if i not in wrong]
    assert np.all(np.diff(ids) > 0)


def test_a_slow_partition_holds_up_a_backlog_but_not_a_live_stream():
    logs = spread(300, 2, 1)
    inputs = Inputs(PIPELINE, dict.fromkeys(logs, 0))
    inputs["events/1"].saw_end(len(logs["events/1"]))
    for name in ("events", "labels"):
        give(inputs[name], logs[name], 300)
    assert not inputs.wait(60)
    assert not inputs.take(True, None).order
    give(inputs["events/1"], logs["events/1"], 300)
    assert len(inputs.take(True, None).order) == 300

    logs = spread(400, 2, 1)
    give(inputs["events"], logs["events"], 5)
    inputs["events"].end = inputs["events"].position
    assert inputs.take(True, None).events.size == 5  # the others are idle
    inputs["events/1"].saw_end(len(logs["events/1"]))
    give(inputs["events"], logs["events"], 100)
    assert not inputs.take(True, None).order
    assert [inputs.wait(1.5), inputs.wait(1.5)] == [False, True]
    taken = inputs.take(True, None)
    assert (inputs["events"].exhausted, taken.settled) == (True, 0)


@pytest.mark.parametrize("rising", [True, False])
def test_events_of_one_time_go_by_their_ids_in_any_batches_and_no_partition_is_reordered(rising):
    timed, rng = pipeline(events={"time": "time"}), random.Random(0)
    logs = {input_name("events", p, 0): [] for p in range(5)}
    ids = list(range(600)) if rising else rng.sample(range(600), 600)
    for i, identity in enumerate(ids):
        log = rng.choice(list(logs.values()))
        log.append(PlainRecord(len(log), 0, b'{"id": %d, "time": %d}' % (identity, i // 20)))

    def taken(most):
        inputs, found = Inputs(timed, dict.fromkeys(logs, 0)), []
        for name, log in logs.items():
            inputs[name].extend(Decoder(timed).decode("events", log), len(log), len(log))
        while not inputs.events_read:
            events = inputs.take(True, most).events
            found += zip(events.ids, events.partitions, events.records, strict=True)
        return found

    whole = taken(None)
    assert whole == taken(7)
    assert [[r for _, p, r in whole if p == number] for number in range(5)] == list(logs.values())
    assert ([identity for identity, *_ in whole] == ids) == rising
