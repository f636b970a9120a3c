"""The structures that hold millions of waiting events, beside dictionaries and lists."""

import random

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.core.errors import FormatError
from streamboost.pipeline.join import waiting
from streamboost.pipeline.join.index import Index
from streamboost.pipeline.join.waiting import GONE, UNLABELLED, Waiting, WaitingEvents
from streamboost.stream.state.store import Store
from tests.stream.support import feed, partition, pipeline

LATE = {"labels": {"topic": "labels"}}
NAMES = ("m", "majority")


@hypothesis.settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([2**64, 2**12]))
def test_the_index_is_a_dictionary(seed, spread):
    rng, index, twin = random.Random(seed), Index(), {}
    # Keys at the table's very end wrap around it.
    keys = [rng.randrange(1, spread) | rng.choice([0, 0, 0xFFF0]) for _ in range(1200)]
    for value in range(4000):
        key = rng.choice(keys)
        if key in twin and rng.random() < 0.3:
            index.remove(key)
            del twin[key]
        else:
            index.set(key, value)
            twin[key] = value
    assert [index.get(key) for key in keys] == [twin.get(key) for key in keys]


@hypothesis.settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([0.02, 0.5, 0.95]))
def test_waiting_events_are_a_queue_with_holes_in_memory_that_follows_their_number(seed, stay):
    rng, twin, number = random.Random(seed), {}, 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(waiting, "_BLOCK_ROWS", 3)
        patch.setattr(waiting, "_CHUNK_ROWS", 12)
        events = WaitingEvents(NAMES)
        for _ in range(40):
            for _ in range(rng.randrange(30)):
                number += rng.randint(1, 3)
                twin[number] = (
                    {"a": rng.random(), "n": number},
                    np.full((2, rng.randint(1, 3)), rng.random()),
                )
                events.append(
                    number, 0.0, UNLABELLED, Waiting(number, twin[number][0], 2.0, twin[number][1])
                )
            for n in [n for n in twin if rng.random() > (stay if n > number - 40 else 0.98)]:
                place, (features, predictions) = events.find(n), twin.pop(n)
                found = events.read(place)
                assert (found.number, found.features, found.weight) == (n, features, 2.0)
                assert np.array_equal(found.predictions, predictions)
                events.mark(place, GONE)
            events.pack()
            stored = events.dump()
            assert len(stored[1]) <= 4 + len(twin) / 2
            if rng.random() < 0.3:
                events = WaitingEvents(NAMES)
                events.restore(number + 1, *stored)
            assert events.numbered_keys()[1].tolist() == list(twin)
            assert len(events) == len(twin)
            assert not twin or events.oldest().number == min(twin)


def crowded(count):
    part, rng = partition(**LATE), random.Random(1)
    feed(part, [{"id": i, "a": rng.random(), "b": rng.random()} for i in range(count)])
    return part


@pytest.fixture(params=["", "memory://"])
def store(request, tmp_path):
    return Store(pipeline(state=f"{request.param}{tmp_path}"))


def test_a_snapshot_writes_only_what_has_changed(store):
    part = crowded(45_500)
    whole = store.save(part.snapshot())
    feed(part, [{"id": f"new{i}", "a": 1} for i in range(100)])
    feed(part, [{"id": i, "label": "fine"} for i in range(0, 45_000, 450)], "labels")
    assert store.save(part.snapshot()) < whole / 10

    part = partition(store.latest(0), **LATE)
    outcome = feed(part, [{"id": i, "label": "fraud"} for i in (0, 1, 30_001, "new99")], "labels")
    assert outcome.waiting == {"duplicate": 1, "matched": 3}


def segment_files(folder):
    return sorted(folder.glob("p/partition-0/segments/*"))


def test_segments_go_once_no_kept_snapshot_needs_them(tmp_path):
    part, store = crowded(9000), Store(pipeline(state=str(tmp_path)))
    store.save(part.snapshot())
    counts = [len(segment_files(tmp_path))]
    feed(part, [{"id": i, "label": "fine"} for i in range(9000)], "labels")
    for _ in range(3):
        feed(part, [b"broken"])
        store.save(part.snapshot())
        counts.append(len(segment_files(tmp_path)))
    assert counts == [2, 2, 2, 0]


def test_a_stale_worker_prunes_no_segment_and_a_lost_one_is_written_again(tmp_path):
    fresh, stale = (Store(pipeline(state=str(tmp_path))) for _ in range(2))
    part, behind = crowded(9000), crowded(4100)
    feed(behind, [{"id": i, "label": "fine"} for i in range(4100)], "labels")
    fresh.save(part.snapshot())
    stale.save(crowded(4200).snapshot())
    for _ in range(4):
        feed(behind, [b"broken"])
        stale.save(behind.snapshot())
    assert len(partition(fresh.latest(0), **LATE).join.events) == 9000

    for path in segment_files(tmp_path):
        path.unlink()
    assert fresh.latest(0).progress == behind.snapshot().progress  # the newest that is whole
    fresh.save(part.snapshot())
    assert fresh.latest(0).progress == 9000


def test_a_corrupt_segment_is_noticed_and_mended(tmp_path):
    part, store = crowded(4200), Store(pipeline(state=str(tmp_path)))
    store.save(part.snapshot())
    (path,) = segment_files(tmp_path)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(FormatError, match="every snapshot"):
        store.latest(0)
    store.save(part.snapshot())
    assert store.latest(0).progress == 4200
