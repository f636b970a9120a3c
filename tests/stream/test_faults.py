"""Two workers and four partitions on Apache Kafka, disturbed while events keep arriving."""

import json
import signal

import pytest

from tests.stream.support import (
    MODEL,
    OTHER,
    pipeline_file,
    reference,
    stored_models,
    streaming,
    wait_stored,
)

pytestmark = [pytest.mark.kafka, pytest.mark.slow]

PARTITIONS = 4


class Group:
    """The workers of one pipeline. Each fault leaves two or more of them working."""

    def __init__(self, kafka, path, start_worker):
        self.kafka, self.path, self.start_worker = kafka, path, start_worker
        self.workers = [start_worker(path), start_worker(path)]
        self.everyone = list(self.workers)
        self.settle()

    def settle(self):
        """Wait until each worker has a share, no series of another's, and is learning."""

        def shared():
            held = [worker.scrape().select("lifetime_events") for worker in self.workers]
            numbers = sorted(int(s.labels["partition"]) for samples in held for s in samples)
            return all(held) and numbers == list(range(PARTITIONS))

        self.workers[-1].wait_until(shared, "a shared assignment", 240, 0.3)
        for worker in self.workers:
            worker.wait_for(
                "events_learned_total", worker.scrape().sum("events_learned_total") + 50
            )

    def join(self):
        self.workers.append(self.start_worker(self.path))
        self.everyone.append(self.workers[-1])

    def sigkill(self):
        self.workers.pop(0).kill()
        self.join()

    def sigterm(self):
        assert self.workers.pop(0).stop() == 0
        self.join()

    def sigstop(self):
        frozen, other = self.workers
        frozen.send_signal(signal.SIGSTOP)
        other.wait_for("partitions", PARTITIONS)
        other.wait_for("snapshots_total", other.scrape().sum("snapshots_total") + PARTITIONS)
        frozen.send_signal(signal.SIGCONT)

    def broker_restart(self):
        self.kafka.restart()


FAULTS = ["sigkill", "sigterm", "sigstop", "broker_restart", "join"]


def check(group, topic, sent):
    scores = wait_stored(group.workers[0], group.path, len(sent))
    assert (scores["events"], scores["rejected"]) == (len(sent), 0)
    for name, spec in (("m", MODEL), ("n", OTHER)):
        expected = {p: reference(spec, sent[p::PARTITIONS]) for p in range(PARTITIONS)}
        assert stored_models(group.path, name) == expected
    answered = {json.loads(m.value())["id"] for m in group.kafka.read(f"p-{topic}-predictions")}
    assert answered == set(range(len(sent)))
    for worker in group.everyone:
        assert "Traceback" not in worker.log, worker.log


@pytest.mark.parametrize("late", [False, True], ids=["labelled", "late labels"])
def test_every_fault_ends_with_the_models_of_an_undisturbed_run(
    kafka, tmp_path, start_worker, late
):
    topic = kafka.topic(PARTITIONS)
    labels = kafka.topic(PARTITIONS) if late else None
    path = pipeline_file(
        tmp_path,
        kafka,
        topic,
        models={"m": MODEL, "n": OTHER},
        labels=labels and {"topic": labels},
        snapshot_seconds=1,
        learning="partition",
    )
    # A lost or repeated event would stay in the models, so one comparison covers all the faults.
    # A partition's labels are in the order of its events, so it holds for late labels too.
    with streaming(kafka, topic, labels, PARTITIONS, rate=250) as sent:
        group = Group(kafka, path, start_worker)
        for fault in FAULTS:
            print("fault:", fault)
            getattr(group, fault)()
            group.settle()
    check(group, topic, sent)
