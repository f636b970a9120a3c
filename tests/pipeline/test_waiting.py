"""The structures that hold millions of waiting events, beside dictionaries and lists."""

import mmap
import random
import tempfile
import time

import hypothesis
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.core.batch import Batch
from streamboost.core.errors import FormatError, StreamboostError
from streamboost.pipeline.join import queues, rows
from streamboost.pipeline.join.event_rows import EventRows
from streamboost.pipeline.join.rows import WaitingRows
from streamboost.pipeline.store import index as indices
from streamboost.pipeline.store import log, scratch
from streamboost.pipeline.store.index import NOT_FOUND, KeyIndex, reserve_keys
from streamboost.scoring.predictions import ClassPredictions
from streamboost.stream.state import store as stores
from streamboost.stream.state.store import Store
from tests.stream.support import feed, partition, pipeline, restarted

LATE = {"labels": {"topic": "labels", "in_order": True}}
NAMES = ("m", "majority")


@hypothesis.settings(max_examples=6)
@given(st.integers(0, 2**32), st.sampled_from([2**63, 2**28]))
def test_the_index_is_a_dictionary(seed, spread):
    rng, index, twin = random.Random(seed), KeyIndex.blank(1), {}
    # Keys at the table's very end wrap around it.
    keys = [rng.randrange(1, spread) | rng.choice([0, 0, 0xFFF00000]) for _ in range(300)]
    for value in range(1500):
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
    predictions = ClassPredictions.blank(len(numbers), len(NAMES), classes)
    predictions.probabilities[:, :, 0] = 1 / np.array(numbers)[:, None]
    batch = Batch.from_dicts([{"n": n, f"field{n % 5}": 1} for n in numbers])
    numbers = np.array(numbers)
    return EventRows(numbers, batch, 2.0 * numbers, predictions, numbers % 3, numbers[:, None])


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


def test_a_large_index_keeps_its_keys_as_it_grows_in_place(monkeypatch):
    monkeypatch.setattr(indices, "_MOVED_AT_ONCE", 100)
    monkeypatch.setattr(indices, "_LARGE_KEYS", 300)
    keys, index = np.random.default_rng(1).integers(1, 2**63, 3000), KeyIndex.blank(1, 0, np.int32)
    for start in range(0, len(keys), 50):
        index = reserve_keys(index, 50)
        indices.insert_keys(index, keys[start : start + 50], np.arange(start, start + 50))
    assert [index.values[index.find(key), 0] for key in keys] == list(range(len(keys)))
    assert len(index.keys) < 1.6 * len(keys)


def test_blobs_on_disk_read_back_and_reuse_the_space_of_those_that_went(monkeypatch):
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 100_000)
    monkeypatch.setattr(scratch, "_pages", pages := scratch._PageFile())
    rng, kept = random.Random(1), []
    for _ in range(200):
        data = rng.randbytes(rng.randrange(100_000))
        kept = [*rng.sample(kept, min(len(kept), 4)), (scratch.Blob(data), data)]
        blob, data = rng.choice(kept)
        start, stop = sorted(rng.randint(0, len(data)) for _ in range(2))
        assert blob.read(start, stop) == data[start:stop]
    assert pages._file._rolled and pages._size < 1_000_000


def test_a_temporary_folder_that_cannot_be_used_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    with pytest.raises(StreamboostError, match="Set TMPDIR"):
        scratch.zeros_on_disk(10, np.dtype(int))


@pytest.mark.parametrize("default", [None, "fine"])
def test_a_queue_on_disk_ends_as_one_in_memory_through_snapshots(default, monkeypatch):
    """Labels come at random among more than a page of statuses, and some are corrected."""
    settings = {"labels": {"topic": "labels", "default": default, "max_wait_seconds": 30_000}}
    monkeypatch.setattr(queues, "REMEMBERED_IDS", 1000)

    def run(restart_every):
        part, rng, answers = partition(**settings), random.Random(1), []
        for step in range(1, 13):
            new = range(4000 * (step - 1), 4000 * step)
            some = rng.sample(range(new.start), new.start // 30 if default is None else step - 1)
            labels = [{"id": i, "label": rng.choice(["fraud", "fine"])} for i in some]
            feed(part, labels, "labels", [1000 * new.start] * len(labels))
            items = [{"id": i, "a": rng.random()} for i in new]
            answers += feed(part, items, times=[1000 * i for i in new]).predictions
            part.snapshot()
            part = part if step % restart_every else restarted(part, **settings)
        return answers, part.join.counts, part.join._matcher.events.log.rows.base

    *expected, memory = run(restart_every=100)
    monkeypatch.setattr(scratch, "MEMORY_BYTES", 10_000)
    monkeypatch.setattr(log, "_CHUNK_ROWS", 777)
    *found, disk = run(restart_every=5)
    assert found == expected
    assert memory is None and isinstance(disk, mmap.mmap)


def test_a_large_state_is_read_after_its_start_and_then_needs_no_store(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_LOADED_AT_START_BYTES", 0)
    store = Store(pipeline(state=str(tmp_path)))
    store.save(crowded(9000).snapshot())
    unread = partition(store.latest(0), **LATE)
    monkeypatch.setattr(stores, "_LOADING_DELAY_SECONDS", 0)
    snapshot = store.latest(0)
    while not all(isinstance(s._content, scratch.Blob) for s in snapshot.segments.values()):
        time.sleep(0.01)
    for path in segment_files(tmp_path):
        path.write_bytes(path.read_bytes()[:-1])

    labels = [{"id": i, "label": "fine"} for i in range(9000)]
    assert feed(partition(snapshot, **LATE), labels, "labels").learned == 9000
    with pytest.raises(FormatError, match="torn or corrupt"):
        feed(unread, labels, "labels")
    with pytest.raises(FormatError, match="every snapshot"):
        store.latest(0)
