"""Gossip sites on Apache Kafka."""

import itertools

import pandas as pd
import pytest
from river import datasets

from benchmarks.p2p_sites import count_leaks, run_sites
from streamboost.boosters import FilterBoost
from streamboost.core import saved
from streamboost.gossip import messages
from streamboost.gossip.reservoir import Reservoir
from streamboost.learners import KNN
from streamboost.pipeline.settings import GossipSettings
from streamboost.stream.site.peer import Peer
from tests.servers.worker import write_pipeline


@pytest.fixture(scope="module")
def segments():
    frame = pd.DataFrame([{**x, "label": y} for x, y in datasets.ImageSegments()])
    return frame[:1800], frame[1800:]


@pytest.mark.kafka
@pytest.mark.slow
def test_sites_beat_learning_alone_through_a_kill_and_send_no_record(kafka, tmp_path, segments):
    run = run_sites(kafka, tmp_path, *segments, examples=6000)
    assert min(run.together) > max(run.alone)
    assert run.models > 500
    assert run.leaks == 0


def test_the_search_for_records_finds_those_of_a_knn(segments):
    train, _ = segments
    model = KNN()
    model.learn_many(train[:30].drop(columns="label"), train["label"][:30])
    assert count_leaks(saved.dumps(model), train) >= 25


@pytest.mark.kafka
@pytest.mark.slow
def test_the_best_model_reaches_a_site_that_its_walker_never_visited(
    kafka, start_worker, tmp_path, segments
):
    events, name, topic = segments[0].to_dict("records"), kafka.topic(), kafka.topic()
    gossip = {"topic": topic, "cycle_seconds": 0.05, "examples_per_visit": 100, "walkers": 1}
    file = write_pipeline(
        tmp_path / "site.toml", name=name, topic=name, broker=kafka.address, gossip=gossip
    )
    site = start_worker(file).wait_ready()

    # Two peers that hear only each other, so their walkers go nowhere else.
    reservoir, settings = Reservoir(1000), GossipSettings(**gossip)
    for event in events[:1000]:
        reservoir.add(({k: v for k, v in event.items() if k != "label"}, event["label"], 1.0))
    pair = [Peer(n, FilterBoost(), settings, lambda: [reservoir], lambda: 0.0) for n in "ab"]
    for _ in range(100):
        records = [record for peer in pair for record in peer.take_turn()]
        for peer, record in itertools.product(pair, records):
            peer.receive(record.key, record.value)
    last = next(record for record in records if record.models)
    (walker,), producer = messages.decode(last.value)[1], kafka.producer()

    def overheard():  # the site reads from the topic's end, so it may miss the first ones
        producer.produce(topic, last.value, last.key)
        producer.flush(60)
        return site.scrape().sum("gossip_best_examples") == walker.examples

    site.wait_until(overheard, "the best model", interval=0.3)
    for _ in range(2):  # a whole cycle, in which it takes the model up
        site.wait_for("gossip_sent_bytes_total", site.scrape().sum("gossip_sent_bytes_total") + 1)
    kafka.send(name, events[1000:1050])
    scrape = site.wait_for("events_learned_total", 50)
    assert scrape.sum("correct_total", model="champion") > 25  # chance is 7
    assert scrape.sum("gossip_models_received_total") == 0


@pytest.mark.kafka
@pytest.mark.slow
@pytest.mark.parametrize("vote", [{}, {"vote": 3}])
def test_a_site_drops_bad_gossip_predicts_and_resumes(
    kafka, start_worker, tmp_path, segments, vote
):
    events, name = segments[0].to_dict("records"), kafka.topic(partitions=2)
    gossip = {"topic": f"{name}-gossip", "cycle_seconds": 0.02, "max_message_bytes": 100_000}
    gossip |= {"examples_per_visit": 100, **vote}
    file = write_pipeline(
        tmp_path / "site.toml", name=name, topic=name, broker=kafka.address, gossip=gossip
    )
    kafka.send(name, events[:150], partition=0)
    kafka.send(name, events[150:300], partition=1)
    site = start_worker(file).wait_ready()
    site.wait_for("gossip_best_examples", 6000)

    def dropped():  # the site reads from the topic's end, so it may miss the first ones
        kafka.send(gossip["topic"], [b"\x80\x04not a model", None, bytes(100_001)])
        scrape = site.scrape()
        return all(scrape.sum("gossip_dropped_total", reason=r) for r in ("malformed", "oversized"))

    site.wait_until(dropped, "bad gossip to be counted", interval=0.5)
    kafka.send(name, events[300:400])
    scrape = site.wait_for("events_learned_total", 400)
    assert scrape.sum("correct_total", model="champion") > 45  # of the last 100; chance is 14
    assert scrape.sum("gossip_models_sent_total") == 0  # it has no peer
    assert site.stop() == 0
    assert len(kafka.read(f"{name}-predictions")) == 400

    gossip["cycle_seconds"] = 2.0  # too slow to learn as much again
    write_pipeline(file, name=name, topic=name, broker=kafka.address, gossip=gossip)
    again = start_worker(file).wait_ready().wait_for("gossip_best_examples", 1)
    assert again.sum("gossip_best_examples") >= 6000
    assert again.sum("gossip_reservoir_events") == 400
    greetings = [m.value() for m in kafka.read(gossip["topic"]) if b"SBOOST" in (m.value() or b"")]
    assert messages.decode(greetings[0])[0].name.startswith(name)


@pytest.mark.parametrize(
    ("models", "complaint"),
    [({"a": "KNN()"}, "KNN cannot travel"), ({"a": "Perceptron()", "b": "MLP()"}, "one model")],
)
def test_a_site_refuses_models_that_may_not_travel(tmp_path, models, complaint):
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.site.worker import new_site

    settings = {"name": "n", "topic": "t", "models": models, "gossip": {"topic": "g"}}
    with pytest.raises(ValueError, match=complaint):
        new_site(Pipeline.from_dict(settings, tmp_path))
