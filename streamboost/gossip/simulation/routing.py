"""Where models travel in a simulated network, worked out without any model.

A *version* is a model as it stands after one visit. Routing records each version's parent and the
node that taught it, and `lineage.py` trains those that someone wants to see.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core import rng
from streamboost.core.jit import compiled, entry_point
from streamboost.gossip import rules
from streamboost.gossip.simulation.failures import Failures
from streamboost.gossip.simulation.newscast import Newscast, random_views

Versions = NDArray[np.int32]

_STRETCH = 4_000_000  # versions recorded at a time, which bounds memory for any number of cycles
_QUEUED = -1
_ONLINE, _OFFLINE = range(2)  # the columns of `Network.sessions`
_NEVER = np.iinfo(np.int64).max


class Visits(NamedTuple):
    """One entry for each version. The first are roots: versions from before the stretch."""

    parent: Versions
    node: NDArray[np.int32]
    cycle: NDArray[np.int32]
    sender: Versions  # the sending node's current version, which stands for what it knew then
    root: Versions


class Messages(NamedTuple):
    """Every model that is in flight to a node or waits in its queue."""

    node: NDArray[np.int32]
    due: NDArray[np.int32]  # the cycle of arrival, or _QUEUED
    version: Versions
    sender: Versions


@compiled
class Network(NamedTuple):
    diverse: bool
    drop: float
    delay: tuple[float, float]
    sessions: NDArray[np.float64]  # [any, 2], empty without churn
    random: rng.Rng
    newscast: Newscast
    order: NDArray[np.int32]  # [nodes] who acts first; shuffled, or high numbers would win ties
    online: NDArray[np.bool_]
    switch: NDArray[np.int64]  # [nodes] the cycle in which each next leaves or comes back
    idle: NDArray[np.int32]
    queued: NDArray[np.bool_]
    latest: Versions  # [nodes, vote] the versions that each has taught last, its current one first
    messages: Messages
    visits: Visits

    def survives(self) -> bool:
        return self.drop == 0 or rng.uniform(self.random) >= self.drop

    def churn(self, cycle: int) -> None:
        for node in range(len(self.online)):
            if self.switch[node] <= cycle:
                session = self.sessions[rng.below(self.random, len(self.sessions))]
                length = session[_OFFLINE] if self.online[node] else session[_ONLINE]
                self.online[node] = not self.online[node]
                self.switch[node] = cycle + int(min(length, 1e15) + rng.uniform(self.random))

    def swap_views(self) -> None:
        order = self.order
        for i in range(len(order) - 1, 0, -1):
            j = rng.below(self.random, i + 1)
            order[i], order[j] = order[j], order[i]
        for node in order:
            if self.online[node]:
                peer = self.newscast.partner(node, self.random)
                if self.online[peer] and self.survives():
                    self.newscast.exchange(node, peer, self.survives())

    def put(self, row: int, node: int, due: int, version: int, sender: int) -> int:
        messages = self.messages
        messages.node[row] = node
        messages.due[row] = due
        messages.version[row] = version
        messages.sender[row] = sender
        return row + 1

    def send(self, row: int, node: int, version: int, cycle: int) -> int:
        if not self.survives():
            return row
        low, high = self.delay
        due = cycle + int(low + (high - low) * rng.uniform(self.random))
        peer = self.newscast.peer(node, self.random)
        return self.put(row, peer, due, version, self.latest[node, 0])

    def take_turns(self, rows: int, cycle: int) -> int:
        nodes, due, versions, senders = self.messages
        kept = 0
        for row in range(rows):
            if due[row] == _QUEUED and self.online[nodes[row]]:
                kept = self.send(kept, nodes[row], versions[row], cycle)
            else:
                kept = self.put(kept, nodes[row], due[row], versions[row], senders[row])
        for node in self.order:
            if self.online[node]:
                repeat, idle = rules.take_turn(self.diverse, self.queued[node], self.idle[node])
                self.idle[node] = idle
                self.queued[node] = False
                if repeat:
                    kept = self.send(kept, node, self.latest[node, 0], cycle)
        return kept

    def deliver(self, rows: int, version: int, cycle: int) -> tuple[int, int]:
        nodes, due, versions, senders = self.messages
        visits = self.visits
        kept = 0
        for row in range(rows):
            node = nodes[row]
            if due[row] != cycle:
                kept = self.put(kept, node, due[row], versions[row], senders[row])
            elif self.online[node]:
                visits.parent[version] = versions[row]
                visits.node[version] = node
                visits.cycle[version] = cycle
                visits.sender[version] = senders[row]
                visits.root[version] = visits.root[versions[row]]
                for age in range(self.latest.shape[1] - 1, 0, -1):
                    self.latest[node, age] = self.latest[node, age - 1]
                self.latest[node, 0] = version
                if self.diverse:
                    self.queued[node] = True
                    kept = self.put(kept, node, _QUEUED, version, version)
                version += 1
        return kept, version


def _route(
    network: Network, rows: int, versions: int, cycle: int, last: int
) -> tuple[int, int, int]:
    """Run up to cycle `last`, or stop at the first cycle that might not fit the arrays."""
    while cycle < last:
        most = rows + len(network.online)
        if most > len(network.messages.node) or versions + most > len(network.visits.node):
            break
        cycle += 1
        network.churn(cycle)
        network.swap_views()
        rows, versions = network.deliver(network.take_turns(rows, cycle), versions, cycle)
    return rows, versions, cycle


@dataclass(frozen=True)
class Stretch:
    """Some consecutive cycles. Its arrays are valid until the next stretch is routed."""

    cycle: int
    roots: int
    visits: Visits
    before: Versions  # each node's current version at the start
    latest: Versions  # as in `Network`, at the end
    online: NDArray[np.bool_]
    live: Versions  # every version still held or in flight, sorted: the next stretch's roots

    @property
    def current(self) -> Versions:
        return self.latest[:, 0]

    def for_training(self) -> "Stretch":
        """A copy that lasts, with no more of the visits than their parents and nodes."""
        parent, node, *rest = self.visits
        visits = Visits(parent.copy(), node.copy(), *(column[:0].copy() for column in rest))
        return replace(self, visits=visits, latest=self.latest.copy(), online=self.online.copy())


def route(
    nodes: int, stops: list[int], diverse: bool, failures: Failures, seed: int, vote: int = 1
) -> Iterator[Stretch]:
    """Route a network whose node i starts with version i. A stretch ends at every stop."""
    network = _start(nodes, diverse, failures, seed, vote)
    rows, roots, cycle = nodes * diverse, nodes, 0
    for stop in stops:
        while cycle < stop:
            network = _enlarged(network, 2 * (rows + nodes), roots)
            before = network.latest[:, 0].copy()
            network.visits.root[:roots] = np.arange(roots)
            arguments = network, rows, roots, cycle, stop
            rows, versions, cycle = entry_point(_route, *arguments)(*arguments)
            held = network.latest, network.messages.version[:rows], network.messages.sender[:rows]
            live = np.unique(np.concatenate(held, axis=None))
            visits = Visits(*(column[:versions] for column in network.visits))
            yield Stretch(cycle, roots, visits, before, network.latest, network.online, live)
            for references in held:
                references[:] = np.searchsorted(live, references)
            roots = len(live)


def _start(nodes: int, diverse: bool, failures: Failures, seed: int, vote: int = 1) -> Network:
    generator = np.random.default_rng(seed)
    online, switch = np.ones(nodes, np.bool_), np.full(nodes, _NEVER)
    sessions = np.zeros((0, 2))
    if failures.sessions is not None:
        sessions = np.ascontiguousarray(failures.sessions, np.float64)
        # Start in the steady state: a moment falls into a session in proportion to its length.
        lengths = sessions.ravel().clip(max=1e15)
        drawn = generator.choice(len(lengths), nodes, p=lengths / lengths.sum())
        online = drawn % 2 == 0
        switch = np.ceil(lengths[drawn] * generator.random(nodes)).astype(np.int64)
    everyone = np.arange(nodes, dtype=np.int32)
    queued = np.full(nodes, _QUEUED, np.int32)
    return Network(
        diverse=diverse,
        drop=float(failures.drop),
        delay=(float(failures.delay[0]), float(failures.delay[1])),
        sessions=sessions,
        random=rng.seeded(seed),
        newscast=random_views(nodes, generator),
        order=everyone.copy(),
        online=online,
        switch=switch,
        idle=np.zeros(nodes, np.int32),
        queued=np.full(nodes, diverse),
        latest=everyone[:, None].repeat(vote, axis=1),
        messages=Messages(everyone, queued, everyone, everyone),  # copied as it grows
        visits=Visits(*np.zeros((len(Visits._fields), 0), np.int32)),
    )


def _enlarged(network: Network, rows: int, roots: int) -> Network:
    if rows > len(network.messages.node):
        messages = Messages(*(np.resize(column, rows) for column in network.messages))
        network = network._replace(messages=messages)
    if roots + rows > len(network.visits.node):
        size = roots + max(_STRETCH, 2 * rows)
        network = network._replace(visits=Visits(*np.zeros((len(Visits._fields), size), np.int32)))
    return network
