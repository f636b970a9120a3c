"""Best-model spreading in a simulated network, replayed over a stretch once scores are known."""

import numpy as np
from numpy.typing import NDArray

from streamboost.core.jit import entry_point
from streamboost.gossip import rules
from streamboost.gossip.simulation.routing import Stretch, Versions, Visits


class Spreading:
    """Tracks the best model that each node has heard of. Such a model is a champion."""

    def __init__(self, nodes: int) -> None:
        self._ranks = np.full(nodes, rules.rank(0.0, 0))  # of each champion
        self._known = np.arange(nodes, dtype=np.int32)  # the champion behind each live version
        self.best = self._known  # the champion of each node

    def advance(
        self, stretch: Stretch, scores: NDArray[np.float64]
    ) -> tuple[NDArray[np.int32], Versions]:
        """Return the champions that remain and the versions that join, numbered in that order."""
        old = len(self._ranks)
        ranks = np.concatenate([self._ranks, scores])
        known = np.resize(self._known, len(scores))
        arguments = stretch.visits, stretch.roots, old, stretch.before.copy(), ranks, known
        entry_point(_replay, *arguments)(*arguments)
        champions, renumbered = np.unique(known[stretch.live], return_inverse=True)
        self._ranks, self._known = ranks[champions], renumbered.astype(np.int32)
        self.best = self._known[np.searchsorted(stretch.live, stretch.current)]
        return champions[champions < old], champions[champions >= old] - old


def _replay(
    visits: Visits,
    roots: int,
    old: int,
    current: Versions,
    ranks: NDArray[np.float64],
    known: NDArray[np.int32],
) -> None:
    """Version v competes as champion `old + v`, and `ranks` holds its score until then."""
    for version in range(roots, len(known)):
        node, own = visits.node[version], old + version
        ranks[own] = rules.rank(ranks[own], visits.cycle[version])
        best, heard = known[current[node]], known[visits.sender[version]]
        if ranks[heard] > ranks[best]:
            best = heard
        known[version] = own if ranks[own] > ranks[best] else best
        current[node] = version
