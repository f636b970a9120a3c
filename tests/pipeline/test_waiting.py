"""The structures that hold millions of waiting events, beside dictionaries and lists."""

import random

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.core.batch import Batch
from streamboost.core.errors import FormatError
from streamboost.pipeline.join import rows
from streamboost.pipeline.join.event_rows import EventRows
from streamboost.pipeline.join.rows import WaitingRows
from streamboost.pipeline.store.index import NOT_FOUND, KeyIndex, reserve_keys
from streamboost.scoring.predictions import Predictions
from streamboost.stream.state.store import Store
from tests.stream.support import feed, partition, pipeline

LATE = {"labels": {"topic": "labels", "in_order": True}}
NAMES = ("m", "majority")


@hypothesis.settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([2**63, 2**28]))
def test_the_index_is_a_dictionary(seed, spread):
    rng, index, twin = random.Random(seed), KeyIndex.blank(1), {}
    # Keys at the table's very end wrap around it.
    keys = [rng.randrange(1, spread) | rng.choice([0, 0, 0xFFF00000]) for _ in range(1200)]
    for value in range(4000):
        key, index = rng.choice(keys), reserve_keys(index, 1)
        if key in twin and rng.random() < 0.3:
            index.remove(index.find(key))
            del twin[key]
        else:
            index.values[index.claim(key), 0] = twin[key] = value
    found = [None if (s := index.find(key)) == NOT_FOUND else index.values[s, 0] for key in keys]
    assert found == [twin.get(key) for key in keys]


def numbered_rows(numbers, classes):
    """Rows in which everything follows from the number."""
    predictions = Predictions.blank(len(numbers), len(NAMES), classes)
    predictions.probabilities[:, :, 0] = 1 / np.array(numbers)[:, None]
    batch = Batch.from_dicts([{"n": n, f"field{n % 5}": 1} for n in numbers])
    return EventRows(
        np.array(numbers), batch, 2.0 * np.array(numbers), predictions, np.array(numbers) % 3
    )


@hypothesis.settings(max_examples=12)
@given(st.integers(0, 2**32), st.sampled_from([0.02, 0.5, 0.95]))
def test_waiting_rows_are_found_again_in_memory_that_follows_their_number(seed, stay):
    rng, waiting, number = random.Random(seed), [], 0
    with pytest.MonkeyPatch.context() as patch:
        for name, size in {"_BLOCK_ROWS": 3, "_SEGMENT_BLOCKS": 4, "_HALF_SEGMENT": 6}.items():
            patch.setattr(rows, name, size)
        store = WaitingRows(NAMES)
        for _ in range(40):
            new = [number := number + rng.randint(1, 3) for _ in range(rng.randint(1, 30))]
            store.append(numbered_rows(new, rng.randint(1, 3)))
            waiting += new
            if due := [n for n in waiting if rng.random() > (stay if n > number - 40 else 0.98)]:
                found = EventRows.concatenate(store.read(np.array(due)))
                assert found.batch.events == [{"n": n, f"field{n % 5}": 1} for n in due]
                assert found.weights.tolist() == [2 * n for n in due]
                assert found.multiples.tolist() == [n % 3 for n in due]
                assert found.predictions.probabilities[:, 1, 0].tolist() == [1 / n for n in due]
            waiting = [n for n in waiting if n not in due]
            store.discard(min(waiting, default=None), len(waiting), np.array(waiting).copy)
            stored = store.dump()
            assert len(stored[1]) <= 6 + len(waiting) / 2
            if rng.random() < 0.3:
                store = WaitingRows(NAMES)
                store.restore(*stored)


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
    assert partition(fresh.latest(0), **LATE).join.waiting_events == 9000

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
