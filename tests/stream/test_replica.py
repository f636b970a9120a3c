"""A shared pipeline without a broker: a list stands for the examples topic."""

import random
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamboost.core.batch import Batch
from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.core.saved import dumps
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.inputs.numbering import place_of
from streamboost.pipeline.steps import Steps
from streamboost.stream.runtime.learning import examples
from streamboost.stream.runtime.learning.replica import Replica
from tests.stream.support import (
    MODEL,
    event,
    events,
    features,
    feed,
    label_of,
    partition,
    pipeline,
    reference,
    restarted,
    unlabelled,
)

LATE = {"labels": {"topic": "labels"}}


def replica(**chosen):
    return Replica(ModelDefinitions(pipeline(**chosen)))


def decode(value):
    return examples.decode(value, replica().reader)


def writing(part, number, topic):
    def write(steps):
        steps = replace(steps, offsets=place_of(number, steps.offsets))
        topic.extend(examples.encode_steps(steps, {number: part.numbering.finished[0]}, 0, 0))

    part.predictor.divert = write
    return part


def first_lessons(topic):
    """The events in the order in which each first came with its label."""
    records = [decode(value) for value in topic]
    seen = {
        offset: x | {"label": label}
        for record in records
        for offset, x, label in zip(
            record.steps.offsets, record.steps.rows.events, record.steps.labels, strict=True
        )
        if label is not None
    }
    return list(seen.values())


@settings(max_examples=10)
@given(st.integers(0, 2**32))
def test_each_event_is_learned_once_though_replays_reorder_labels_and_records_repeat(seed):
    rng, topic, count = random.Random(seed), [], 60
    for number in range(2):
        items = events(count * (number + 1), count * number)
        saved = writing(partition(**LATE), number, topic)
        feed(saved, [unlabelled(item) for item in items])
        for share in (0.3, 0.7, 1):  # two crashes, and each time labels come in another order
            part = writing(restarted(saved, **LATE), number, topic)
            labels = [label_of(item) for item in rng.sample(items, int(share * count))]
            for start in range(0, len(labels), 7):
                feed(part, labels[start : start + 7], "labels")
                topic += rng.sample(topic, rng.random() < 0.2)  # a producer's retry
    whole, cut = replica(), replica()
    whole.learn(map(decode, topic))
    for start in range(0, len(topic), 5):
        cut.learn(map(decode, topic[start : start + 5]))
        parts, cut = cut.dump_parts(), replica()
        cut.restore_parts(parts)
    assert whole.examples == cut.examples == 2 * count
    assert (
        dumps(whole.models["m"]) == dumps(cut.models["m"]) == reference(MODEL, first_lessons(topic))
    )


def record(offsets, labels, finished=0, number=0):
    n = len(offsets)
    rows = Batch.from_dicts([features(event(i)) for i in offsets])
    steps = Steps(place_of(number, np.array(offsets)), rows, labels, np.ones(n), np.ones(n, bool))
    return list(examples.encode_steps(steps, {number: finished}, 7, 0))


def test_the_ledger_forgets_what_is_finished_and_still_refuses_it():
    copy = replica()
    for start in range(0, 10**7, 10**5):
        copy.learn(map(decode, record([start], ["fine"], finished=start)))
    copy.learn(map(decode, record([0, 10**5, 10**7 - 10**5], ["fine"] * 3)))
    assert copy.examples == 100
    assert sum(array.nbytes for array in copy.dump().arrays.values()) == 4096


def test_partitions_together_cannot_pass_a_models_classes():
    copy = replica(models={"m": "Perceptron(max_classes=3)"})
    for number in range(3):
        labels = ["fine", *[f"own{number}"] * 3]
        copy.learn(map(decode, record(list(range(4)), labels, number=number)))
    assert (copy.models["m"].classes, copy.examples) == (("fine", "own0", "own1"), 9)


def test_a_large_batch_is_cut_into_records_and_only_the_last_says_what_is_finished():
    values = record(list(range(6000)), ["fine"] * 6000, finished=6000)
    records = list(map(decode, values))
    assert max(map(len, values)) <= 200_000 < sum(map(len, values))
    assert [offset for r in records for offset in r.steps.offsets] == list(range(6000))
    assert [r.finished for r in records] == [{}] * (len(records) - 1) + [{0: 6000}]
    assert records[-1].written == 6000


@pytest.mark.parametrize(
    "value",
    [
        None,
        b"\x80\x04",
        b"[]",
        b'{"kind": "seed", "name": "../../x", "time": 0}',
        record([0], [["a"]])[0],
    ],
)
def test_a_foreign_record_is_told_from_ours(value):
    with pytest.raises(FormatError):
        decode(value)


def test_a_record_of_a_later_release_is_not_skipped():
    with pytest.raises(NewerFormatError, match="upgrade"):
        decode(b'{"kind": "new", "version": 3}')
