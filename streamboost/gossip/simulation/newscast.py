"""NEWSCAST peer sampling: each node knows a few peers, and swaps the freshest news of them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core import rng
from streamboost.core.jit import compiled

VIEW_SIZE = 20
# Given enough cycles, some nodes come to know only each other, and plain NEWSCAST never mends that.
# So this share of exchanges goes to any node, as when a peer asks a bootstrap server again.
_REJOIN = 0.002
_NODE_BITS = 24
MAX_NODES = 1 << _NODE_BITS
_NODE_MASK = MAX_NODES - 1


@compiled
class Newscast(NamedTuple):
    """The views of all nodes. An entry is a time above a node's number, and the newest is first."""

    views: NDArray[np.int64]  # [nodes, view size]
    clock: NDArray[np.int64]  # [1]
    tmp_merged: NDArray[np.int64]  # [view size]
    tmp_seen: NDArray[np.int64]  # [nodes] the last exchange that came across each node

    def peer(self, node: int, random: rng.Rng) -> int:
        return self.views[node, rng.below(random, self.views.shape[1])] & _NODE_MASK

    def partner(self, node: int, random: rng.Rng) -> int:
        """Whom to swap views with."""
        if rng.uniform(random) >= _REJOIN:
            return self.peer(node, random)
        return (node + 1 + rng.below(random, len(self.views) - 1)) % len(self.views)

    def exchange(self, caller: int, callee: int, answered: bool) -> None:
        """Give the callee, and the caller if `answered`, the freshest entries of both views."""
        views, merged, seen = self.views, self.tmp_merged, self.tmp_seen
        self.clock[0] += 2
        now = self.clock[0]
        seen[caller] = seen[callee] = now
        mine, theirs = views[caller], views[callee]
        # Either view alone names enough other nodes, so neither index runs off its end.
        # Unsigned indices spare the checks for negative ones, in the simulator's hottest loop.
        i = j = count = np.uint64(0)
        while count < np.uint64(len(mine) - 1):
            left, right = mine[i], theirs[j]
            entry = max(left, right)
            i += np.uint64(left >= right)
            j += np.uint64(right >= left)
            merged[count] = entry
            node = np.uint64(entry & _NODE_MASK)
            count += np.uint64(seen[node] != now)
            seen[node] = now
        self.renew(callee, now << _NODE_BITS | caller)
        if answered:
            self.renew(caller, (now + 1) << _NODE_BITS | callee)

    def renew(self, node: int, newest: int) -> None:
        view = self.views[node]
        view[0] = newest
        for i in range(len(view) - 1):
            view[i + 1] = self.tmp_merged[i]


def random_views(nodes: int, generator: np.random.Generator) -> Newscast:
    size = min(VIEW_SIZE, nodes - 1)
    steps = np.array([generator.choice(nodes - 1, size, replace=False) + 1 for _ in range(nodes)])
    peers = (np.arange(nodes)[:, None] + steps) % nodes
    views = np.arange(size, 0, -1) << _NODE_BITS | peers
    return Newscast(
        views.astype(np.int64),
        np.array([size], np.int64),
        np.zeros(size, np.int64),
        np.zeros(nodes, np.int64),
    )
