"""Sites' peers without Kafka: a list stands for the topic."""

import contextlib
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.boosters import FilterBoost
from streamboost.core import container, saved
from streamboost.gossip import messages
from streamboost.gossip.node import Walker
from streamboost.gossip.reservoir import Reservoir, draw
from streamboost.learners import KNN
from streamboost.pipeline.settings import GossipSettings
from streamboost.stream.site.peer import Peer
from tests.models.support import blobs, dicts

X, Y = blobs(3000, classes=3, seed=2)
X[:, 0] += 4 * Y  # well apart, so that few cycles are enough
MODEL = {"c": 10, "max_models": 40, "max_classes": 5}


class Network:
    """Site i has `sizes[i]` events, none of class i."""

    def __init__(self, *sizes, **settings):
        self.now, self.topic, self.peers = 1e9, [], []
        self.settings = GossipSettings(topic="gossip", **settings)
        for i, size in enumerate(sizes):
            reservoir = Reservoir(1000)
            for x, y in zip(dicts(X[i != Y][:size]), Y[i != Y].tolist(), strict=False):
                reservoir.add(({str(j): value for j, value in x.items()}, y, 1.0))
            model = FilterBoost(seed=i, **MODEL)
            self.peers.append(
                Peer(f"site{i}", model, self.settings, lambda r=reservoir: [r], lambda: self.now)
            )

    def run(self, cycles, peers=None):
        for _ in range(cycles):
            self.now += self.settings.cycle_seconds
            letters = [letter for peer in peers or self.peers for letter in peer.take_turn()]
            self.topic += letters
            for letter in letters:
                for peer in peers or self.peers:
                    peer.receive(letter.key, letter.value)
        return self

    def sent(self):
        return [walker for letter in self.topic for walker in messages.decode(letter.value)[1]]


def accuracy(peer):
    rows = [{str(j): value for j, value in x.items()} for x in dicts(X[-300:])]
    answers = map(peer.predictor().predict_proba_one, rows)
    return np.mean([max(proba, key=proba.get) for proba in answers] == Y[-300:])


def test_sites_learn_the_classes_they_lack_even_one_without_events():
    network = Network(500, 500, 500, 0, walkers=1, cycle_seconds=1).run(250)
    assert min(map(accuracy, network.peers)) > 0.8  # a site alone stays below 0.7
    assert {peer.predictor().seed for peer in network.peers} == {0, 1, 2, 3}
    assert not any(peer.dropped["malformed"] for peer in network.peers)


def test_no_model_leaves_or_learns_before_there_are_enough_events():
    assert not Network(99, 99).run(30).sent()
    network = Network(99, 100, examples_per_visit=7).run(10)
    assert {walker.examples for walker in network.sent()} <= set(range(100, 200, 7))
    assert network.peers[0].best.examples >= 100


def test_walks_start_again_after_a_site_has_swallowed_them_all():
    network = Network(200, 200, 200, cycle_seconds=1).run(3)
    survivors = network.peers[1:]
    for _ in range(3):  # every model is lost
        for peer in survivors:
            peer.take_turn()
    network.topic.clear()
    network.run(25, survivors)
    assert [len(peer.peers) for peer in survivors] == [1, 1]
    assert len(network.sent()) >= 10 * network.settings.walkers


def test_a_lone_site_learns_but_earns_no_score():
    (peer,) = Network(500, walkers=1).run(150).peers
    assert accuracy(peer) > 0.5
    assert peer.best.score == 0


def test_models_are_batched_within_the_size_limit():
    network = Network(200, 200, walkers=8, max_message_bytes=12_000).run(5)
    assert 1 < max(letter.models for letter in network.topic) < 8
    assert max(len(letter.value) for letter in network.topic) <= 12_000
    assert not any(peer.dropped.total() for peer in network.peers)
    network = Network(200, 200, max_message_bytes=2000).run(5)
    assert network.peers[0].dropped["oversized"]
    assert not network.sent()


def test_no_value_of_an_event_travels_in_a_models_scaler():
    sent = Network(300, 300).run(20).sent()
    assert len(sent) > 50
    for walker in sent:
        assert not np.isin(
            container.unpack(walker.model, "model", 99).arrays["scaler.guard"], X
        ).any()


def trained(model, labels=Y):
    model.learn_many(X[:300], labels[:300])
    return saved.dumps(model)


def with_array(name, value):
    _, header, arrays = container.unpack(trained(FilterBoost(**MODEL)), "model", 99)
    return container.pack("model", 1, header, {**arrays, name: np.full_like(arrays[name], value)})


def letter_to(peer, *models, score=1.0, kind=None):
    sender = messages.Sender("stranger", 1.0, kind or peer.sender.model)
    return peer.sender.name.encode(), messages.encode(
        sender, [Walker(m, score, 999) for m in models]
    )


BAD = {
    "tombstone": ("malformed", lambda peer: (None, None)),
    "pickle": ("malformed", lambda peer: (b"someone", pickle.dumps(FilterBoost()))),
    "huge": ("oversized", lambda peer: (None, bytes(900_001))),
    "later": ("foreign", lambda peer: (None, container.pack("gossip message", 2, {}, {}))),
    "other network": ("foreign", lambda peer: letter_to(peer, kind={"class": "Perceptron"})),
    "knn": ("malformed", lambda peer: letter_to(peer, saved.dumps(KNN()))),
    "parameters": ("malformed", lambda peer: letter_to(peer, trained(FilterBoost()))),
    "index": ("malformed", lambda peer: letter_to(peer, with_array("members.feature", 99))),
    "nan": ("malformed", lambda peer: letter_to(peer, with_array("intercept", np.nan))),
    "negative": ("malformed", lambda peer: letter_to(peer, with_array("class_weights", -1))),
    "score": ("malformed", lambda peer: letter_to(peer, trained(FilterBoost(**MODEL)), score=2.0)),
    "classes": (
        "foreign",
        lambda peer: letter_to(peer, trained(FilterBoost(**MODEL), np.arange(300) % 5 + 10)),
    ),
}


@pytest.mark.parametrize("case", BAD)
def test_bad_gossip_is_dropped_and_counted(case):
    (peer,) = Network(200).run(3).peers
    reason, make = BAD[case]
    best = peer.best
    peer.receive(*make(peer))
    assert +peer.dropped == {reason: 1}
    assert peer.best is best


@pytest.mark.parametrize("case", BAD)
def test_bad_gossip_for_another_site_never_becomes_the_best(case):
    peer, other = Network(200, 200).run(3).peers
    reason, make = BAD[case]
    best = peer.best
    peer.receive(*make(other))
    assert +peer.dropped == {reason: 1}
    assert peer.best is best


@pytest.mark.parametrize("spread", [True, False])
def test_the_best_model_spreads_to_a_site_that_it_was_not_sent_to(spread):
    peer, other = Network(200, 200, spread_best=spread).run(3).peers
    good, poor, received = trained(FilterBoost(**MODEL)), other.best.model, peer.received
    peer.receive(*letter_to(other, good, score=0.9))
    peer.receive(*letter_to(other, poor, score=0.8))
    assert (peer.best.model == good) == spread
    assert peer.received == received


def test_a_site_can_predict_by_the_vote_of_its_latest_models():
    network = Network(500, 500, 500, walkers=1, cycle_seconds=1, vote=5)
    peer, x = network.peers[0], {"0": X[0, 0]}
    assert peer.predictor().predict_proba_one(x) == {}
    assert min(map(accuracy, network.run(250).peers)) > 0.8
    vote = peer.predictor()
    assert len(set(map(saved.dumps, vote.voters))) == 5
    mean = {k: np.mean([voter.predict_proba_one(x)[k] for voter in vote.voters]) for k in range(3)}
    assert vote.predict_proba_one(x) == pytest.approx(mean)
    assert peer.predictor() == vote
    network.run(10)
    assert peer.predictor() != vote


def test_a_flood_of_models_is_cut_off():
    (peer,) = Network(200, walkers=2).peers
    peer.receive(*letter_to(peer, *[trained(FilterBoost(**MODEL))] * 20))
    assert (peer.received, peer.dropped["overflow"]) == (6, 14)


@given(st.data())
def test_no_value_in_any_array_breaks_a_site(data):
    (peer,) = Network(200, walkers=1).peers
    names = container.unpack(trained(FilterBoost(**MODEL)), "model", 99).arrays
    name = data.draw(st.sampled_from(sorted(names)))
    with contextlib.suppress(OverflowError), np.errstate(invalid="ignore"):
        model = with_array(name, data.draw(st.sampled_from([0, -1, 3, 1e18, -1e100, 1e100])))
        peer.receive(*letter_to(peer, model))
        assert peer.received + peer.dropped.total() == 1
    for _ in range(10):
        peer.take_turn()
    probabilities = peer.predictor().predict_proba_one({0: 1.0, "1": 1.0})
    assert sum(probabilities.values()) == pytest.approx(1)


def test_a_reservoir_is_bounded_recent_and_drawn_without_repeats():
    reservoirs = [Reservoir(50), Reservoir(50)]
    for i in range(5000):
        reservoirs[i % 2].add(({}, i, 1.0))
    labels = {label for _, label, _ in draw(reservoirs, 100)}
    assert len(labels) == 100 == sum(len(reservoir.events) for reservoir in reservoirs)
    assert min(labels) > 2000
