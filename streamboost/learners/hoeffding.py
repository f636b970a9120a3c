"""The Hoeffding tree."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import FormatError
from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.params import Count, Fraction, NonNegative, Positive
from streamboost.core.state import require_within
from streamboost.core.vectors import argmax, normalize
from streamboost.learners.base import Bank, Learner, Shape, cast_vote
from streamboost.learners.gaussian import Gaussians
from streamboost.learners.splits import LeafSplitter

# The columns of `nodes`. The right child follows the left one, and a leaf has the child 0.
_LEFT, _FEATURE, _MISSING_SIDE, _SLOT = range(4)
# The columns of `records`: weight since the leaf was made, and since it last tried to split, and
# how much more weight naive Bayes has got right than the majority class.
_SEEN, _UNTRIED, _BAYES_LEAD = range(3)
_SMOOTHING = 0.3


def _affordable_slots(members: int, d: int, k: int, max_leaves: int, max_size: float) -> int:
    leaves = int(max_size * 2**20 / (members * Gaussians.slot_bytes(max(d, 1), max(k, 1))))
    # `size_factor` doubles, so only a power of two keeps the arrays themselves within the budget.
    return members * min(max_leaves, 2 ** max(leaves.bit_length() - 1, 0))


@compiled
class HoeffdingBank(NamedTuple):
    """All members' trees in one pool. Node `m` is the root of member `m`; a leaf owns a slot."""

    models: Gaussians
    splitter: LeafSplitter
    nodes: NDArray[np.int32]  # (2 × slots, 4)
    thresholds: Floats  # (2 × slots,)
    records: Floats  # (slots, 3)
    tree_splits: Ints  # (members,)
    splits: Ints  # (1,): of all trees
    max_leaves: int
    max_size: float
    max_slots: int
    grace_period: float
    log_inverse_delta: float
    tau: float
    tmp_leaf: Ints  # (members,): where the event is
    tmp_bayes_choice: Ints  # (members,)

    def narrow(self, d: int) -> "HoeffdingBank":
        shape = len(self.tmp_leaf), d, len(self.models.tmp_p)
        return self._replace(max_slots=_affordable_slots(*shape, self.max_leaves, self.max_size))

    def has_capacity(self) -> bool:
        slots = len(self.records)
        return slots >= self.max_slots or 2 * len(self.tmp_leaf) + self.splits[0] <= slots

    def poll(self, x: Floats, votes: Floats) -> None:
        self.models.prepare(x)
        for m in range(votes.shape[1]):
            self.tmp_leaf[m] = m
            self.vote(m, x, votes)

    def vote(self, m: int, x: Floats, votes: Floats) -> None:
        nodes, node = self.nodes, self.tmp_leaf[m]
        while nodes[node, _LEFT] > 0:
            value = x[nodes[node, _FEATURE]]
            side = nodes[node, _MISSING_SIDE] if math.isnan(value) else 0
            node = nodes[node, _LEFT] + side + (value > self.thresholds[node])
        self.tmp_leaf[m] = node
        slot, p = nodes[node, _SLOT], self.models.tmp_p
        self.models.posterior(slot)
        self.tmp_bayes_choice[m] = argmax(p)
        if self.records[slot, _BAYES_LEAD] < 0.0:
            for k in range(len(p)):
                p[k] = self.models.counts[slot, k]
            normalize(p)
        cast_vote(p, m, votes)

    def teach(self, m: int, x: Floats, y: int, w: float) -> bool:
        slot = self.nodes[self.tmp_leaf[m], _SLOT]
        record = self.records[slot]
        bayes_right = self.tmp_bayes_choice[m] == y
        majority_right = argmax(self.models.counts[slot]) == y
        record[_BAYES_LEAD] += w * (int(bayes_right) - int(majority_right))
        record[_SEEN] += w
        record[_UNTRIED] += w
        self.models.add(slot, y, w)
        if record[_UNTRIED] >= self.grace_period:
            record[_UNTRIED] = 0.0
            self.try_split(m, slot)
        return True

    def try_split(self, m: int, slot: int) -> None:
        new_slot = len(self.tmp_leaf) + self.splits[0]
        if self.tree_splits[m] + 1 >= self.max_leaves:
            return
        if new_slot >= min(len(self.records), self.max_slots):
            return
        feature, threshold, gain, runner_up = self.splitter.best(self.models, slot)
        gain_range = math.log2(max(self.models.counts.shape[1], 2))
        bound = gain_range * math.sqrt(self.log_inverse_delta / (2.0 * self.records[slot, _SEEN]))
        if gain <= 0.0 or (gain - runner_up <= bound and bound >= self.tau):
            return
        node, left = self.tmp_leaf[m], len(self.tmp_leaf) + 2 * self.splits[0]
        heavier = self.splitter.divide(self.models, slot, new_slot, feature, threshold)
        self.nodes[node, _LEFT], self.nodes[node, _FEATURE] = left, feature
        self.nodes[node, _MISSING_SIDE], self.thresholds[node] = heavier, threshold
        self.nodes[left, _SLOT], self.nodes[left + 1, _SLOT] = slot, new_slot
        self.records[slot, _SEEN] = self.records[slot, _BAYES_LEAD] = 0.0
        self.tree_splits[m] += 1
        self.splits[0] += 1

    def finish(self, x: Floats, y: int, w: float) -> None:
        self.models.finish(x, w)

    def check(self) -> None:
        slots, members, nodes = len(self.records), len(self.tmp_leaf), self.nodes
        require_within("splits", self.splits, 0, slots - members + 1)
        require_within("nodes", nodes[:, _SLOT], 0, slots)
        require_within("nodes", nodes[:, _MISSING_SIDE], 0, 2)
        inner = np.flatnonzero(nodes[:, _LEFT])
        require_within("nodes", nodes[inner, _FEATURE], 0, len(self.models.tmp_x))
        require_within("nodes", nodes[inner, _LEFT], 1, members + 2 * self.splits[0] - 1)
        if (nodes[inner, _LEFT] <= inner).any():
            raise FormatError("a tree of the saved model has a cycle")


@dataclass(eq=False)
class HoeffdingTree(Learner):
    """An incremental decision tree with naive-Bayes-adaptive leaves.

    A leaf splits once the Hoeffding bound says that the feature with the best information gain
    really beats the second, or that the two are too close to matter. It predicts with Gaussian
    naive Bayes or with its majority class, whichever has been right more often there. A missing
    value follows the heavier branch.

    Parameters
    ----------
    grace_period
        The weight that a leaf learns between two attempts to split.
    delta
        The chance, allowed for by the bound, of splitting on the wrong feature.
    tau
        The tie threshold: a bound below it splits even if two features are level.
    max_leaves
        A tree with this many leaves stops splitting. Its leaves go on learning.
    max_size
        Splitting also stops before the leaves of all members together pass this many MiB.

    Examples
    --------
    >>> from river import datasets, evaluate, metrics
    >>> from streamboost import learners
    >>> model = learners.HoeffdingTree()
    >>> evaluate.progressive_val_score(datasets.Phishing(), model, metrics.Accuracy())
    Accuracy: 89.11%

    References
    ----------
    Domingos and Hulten, Mining High-Speed Data Streams, 2000.
    """

    grace_period: Positive = 200.0
    delta: Fraction = 1e-3
    tau: NonNegative = 0.15
    max_leaves: Count = 512
    max_size: Positive = 64.0

    def _bank(self, shape: Shape) -> Bank:
        m, d, k = shape.members, shape.features, shape.classes
        slots = m * min(shape.size_factor, self.max_leaves)
        nodes = np.zeros((2 * slots, 4), np.int32)
        nodes[:m, _SLOT] = np.arange(m)
        return HoeffdingBank(
            models=Gaussians.blank(slots, d, k, _SMOOTHING),
            splitter=LeafSplitter.blank(k),
            nodes=nodes,
            thresholds=np.zeros(2 * slots),
            records=np.zeros((slots, 3)),
            tree_splits=np.zeros(m, np.int64),
            splits=np.zeros(1, np.int64),
            max_leaves=self.max_leaves,
            max_size=self.max_size,
            max_slots=_affordable_slots(m, d, k, self.max_leaves, self.max_size),
            grace_period=self.grace_period,
            log_inverse_delta=-math.log(self.delta),
            tau=self.tau,
            tmp_leaf=np.zeros(m, np.int64),
            tmp_bayes_choice=np.zeros(m, np.int64),
        )
