"""The compiled simulator: against a network of plain `Node`s, and against the paper's claims."""

from collections import defaultdict

import numpy as np
import pytest
from scipy.sparse import coo_matrix, csgraph

from benchmarks.p2p_experiments import sequential
from streamboost.boosters import FilterBoost
from streamboost.core import rng
from streamboost.core.jit import entry_point
from streamboost.gossip import rules
from streamboost.gossip.node import Node, Walker
from streamboost.gossip.simulation import routing, simulator
from streamboost.gossip.simulation.failures import Failures, all_failures
from streamboost.gossip.simulation.lineage import LineageTrainer
from streamboost.gossip.simulation.newscast import MAX_NODES
from streamboost.gossip.simulation.records import Records
from streamboost.gossip.simulation.simulator import Simulation
from streamboost.gossip.simulation.spreading import Spreading
from tests.models.support import blobs, dicts

SHORT_SESSIONS = Failures(0.3, (1, 4), np.array([[20.0, 3.0], [5.0, 30.0]]))


def records_of(nodes):
    X, y = blobs(nodes + 500, classes=5, features=5, seed=2)
    examples = list(zip(dicts(X), y.tolist(), strict=True))
    return Records.encode(examples[:nodes], examples[nodes:], FilterBoost())


def last(records, cycles, **options):
    return list(Simulation(FilterBoost(seed=1), records, cycles, **options).run())[-1]


def luck(path):
    """Stands in for a running score: any fixed function of where a model has been."""
    return rng.table(hash(path), 1)[0]


def plain_network(nodes, cycles, diverse, failures, seed):
    """`Node`s whose models are the paths that they took. Chance comes from the simulator's own
    churn and NEWSCAST, drawn in the same order; every decision is the nodes'."""
    world, now, mail = routing._start(nodes, diverse, failures, seed), 0, []

    def teacher(node):
        return lambda w: Walker((*w.model, node), luck((*w.model, node)), w.examples + 1, now)

    peers = [Node(Walker((-1 - i,)), teacher(i), diverse, vote=3) for i in range(nodes)]
    mail = [(i, None, None, None) for i in range(nodes) if diverse]  # due None: in i's queue

    def send(node, walker):
        if not world.survives():
            return []
        due = now + int(np.interp(rng.uniform(world.random), (0, 1), failures.delay))
        return [(world.newscast.peer(node, world.random), due, walker, peers[node].best)]

    for now in range(1, cycles + 1):
        world.churn(now)
        world.swap_views()
        leaving = defaultdict(list, {i: peers[i].take_turn() for i in np.flatnonzero(world.online)})
        sent = []
        for node, due, *rest in mail:
            waits = due is not None or not world.online[node]
            sent += [(node, due, *rest)] if waits else send(node, leaving[node].pop(0))
        sent += [letter for i in world.order for w in leaving[i] for letter in send(i, w)]
        mail = []
        for node, due, walker, best in sent:
            if due != now:
                mail.append((node, due, walker, best))
            elif world.online[node]:
                peers[node].consider(best)
                peers[node].receive(walker)
                mail += [(node, None, None, None)] * diverse
    return peers


@pytest.mark.parametrize("diverse", [True, False])
@pytest.mark.parametrize("failures", [Failures(), SHORT_SESSIONS])
def test_routing_and_spreading_follow_the_nodes_rules(diverse, failures, monkeypatch):
    monkeypatch.setattr(routing, "_STRETCH", 1)
    nodes = 25
    paths = champions = [(-1 - i,) for i in range(nodes)]
    spreading = Spreading(nodes)
    for stretch in routing.route(nodes, [7, 150], diverse, failures, seed=4, vote=3):
        paths = list(paths)
        for parent, node in zip(*(a[stretch.roots :] for a in stretch.visits[:2]), strict=True):
            paths.append((*paths[parent], int(node)))
        staying, joining = spreading.advance(stretch, np.array([luck(path) for path in paths]))
        champions = [champions[i] for i in staying] + [paths[v] for v in joining]
        current = [paths[v] for v in stretch.current]
        latest = [[paths[v] for v in versions] for versions in stretch.latest]
        paths = [paths[v] for v in stretch.live]
    peers = plain_network(nodes, 150, diverse, failures, seed=4)
    assert max(map(len, current)) > 5
    assert current == [peer.current.model for peer in peers]
    for voters, peer in zip(latest, peers, strict=True):  # a first model fills the empty places
        assert list(dict.fromkeys(voters)) == list(dict.fromkeys(w.model for w in peer.latest))
    assert [champions[i] for i in spreading.best] == [peer.best.model for peer in peers]


def test_a_silent_node_repeats_its_model_after_ten_idle_cycles():
    node = Node(Walker("model"), lambda walker: walker)
    sent = [len(node.take_turn()) for _ in range(23)]
    assert sent == [1, *[0] * 10, 1, *[0] * 10, 1]


@pytest.mark.slow
def test_a_family_tree_is_trained_as_each_of_its_paths_would_be():
    records, random = records_of(50), np.random.default_rng(0)
    parent = np.maximum(np.arange(3000) - random.integers(1, 6, 3000), 0).astype(np.int32)
    nodes, wanted = random.integers(50, size=3000, dtype=np.int32), np.arange(2990, 3000)
    trainer = LineageTrainer(FilterBoost(c=3), records)
    first = trainer.blank_models([7]), np.zeros(1, np.int32)
    models, scores = trainer.train(parent, nodes, *first, wanted, everyone=True)
    for version, resting in zip(wanted, models, strict=True):
        path = [version]
        while parent[path[0]]:
            path.insert(0, parent[path[0]])
        model, score = FilterBoost(c=3, seed=7), 0.0
        model._engine.grow([(j, None) for j in range(5)], range(5), 1)
        X, y = records.X[nodes[path]], records.y[nodes[path]]
        for correct in model.predict_then_learn(X, y) == y:
            score = rules.next_score(score, correct)
        assert scores[version] == score
        assert trainer.predict_test(resting).tolist() == model.predict_many(records.test_X).tolist()


@pytest.mark.parametrize("diverse", [True, False])
@pytest.mark.parametrize("failures", [Failures(), SHORT_SESSIONS])
def test_training_ancestors_only_changes_no_figure(diverse, failures, monkeypatch):
    def run(spread):
        model, records = FilterBoost(c=2, seed=1), records_of(150)
        reports = Simulation(model, records, 700, diverse, spread, failures, vote=2).run()
        return [report._replace(best_error=0) for report in reports]

    everyone = run(spread=True)
    assert run(spread=False) == everyone
    monkeypatch.setattr(simulator, "_KEPT_VERSIONS", 500)
    monkeypatch.setattr(routing, "_STRETCH", 5000)
    assert run(spread=False) == everyone


def test_the_network_matches_sequential_learning_and_failures_only_delay_it():
    records = records_of(400)
    alone = sequential(records, "FilterBoost()", 2000, runs=40)["mean_error"][-1]
    assert last(records, 2000).mean_error == pytest.approx(alone, abs=0.02)
    assert last(records, 2000, failures=all_failures()).mean_error > alone + 0.1
    assert last(records, 100_000, failures=all_failures()).mean_error < alone + 0.02


def test_algorithm_3_stays_diverse_and_its_best_model_beats_the_average():
    records = records_of(200)
    diverse, original = (last(records, 2000, diverse=d, spread=True) for d in (True, False))
    assert diverse.lineages == 200
    assert original.lineages == 1
    assert diverse.disagreement > 2 * original.disagreement
    assert diverse.best_error < diverse.mean_error


def test_a_nodes_vote_beats_its_model_and_changes_no_other_figure():
    records = records_of(200)
    alone, voted = (last(records, 1000, vote=vote) for vote in (1, 10))
    assert alone.vote_error == pytest.approx(alone.mean_error)
    assert voted.vote_error < voted.mean_error - 0.03
    assert voted._replace(vote_error=0) == alone._replace(vote_error=0)


def test_newscast_keeps_views_clean_the_network_whole_and_visits_even():
    network = routing._enlarged(routing._start(150, False, Failures(), 1), 300, 150)
    arguments = network, 0, 150, 0, 25_000
    _, versions, _ = entry_point(routing._route, *arguments)(*arguments)
    views = network.newscast.views % MAX_NODES
    assert all(len({node, *view}) == 1 + len(view) for node, view in enumerate(views.tolist()))
    links = np.ones(views.size), (np.arange(150).repeat(views.shape[1]), views.ravel())
    assert csgraph.connected_components(coo_matrix(links))[0] == 1
    visits = np.bincount(network.visits.node[150:versions])
    assert visits.max() < 1.1 * visits.min()


def test_all_failures_lose_delay_and_churn_as_stated():
    delivered = 0
    for stretch in routing.route(1000, [500], False, all_failures(), 1):
        delivered += len(stretch.visits.node) - stretch.roots
        assert stretch.online.mean() == pytest.approx(0.9, abs=0.04)
    sent = 1000 * 500 * 0.9
    assert delivered / sent == pytest.approx(0.5 * 0.9, abs=0.05)
    stretch = next(routing.route(1000, [600], True, Failures(delay=(1, 10)), 1))
    parent, _, cycle, *_ = stretch.visits
    hops = cycle[1000:] - cycle[parent[1000:]]
    assert np.bincount(hops)[2:11].min() > 0.09 * len(hops)
