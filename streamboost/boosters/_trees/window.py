"""The latest examples, with the forest's present scores for each."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.boosters._trees.forest import Bytes, Forest
from streamboost.boosters._trees.lanes import Singles, add, padded, singles
from streamboost.core.errors import FormatError
from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.state import require_within

# Rows for each unit of `size_factor`. A young model is small, and cheap to widen by a feature.
_INITIAL_ROWS = 80


@compiled
class TrainingWindow(NamedTuple):
    """A ring: example number i is in row `i % capacity`. The arrays grow to that capacity."""

    capacity: Any
    k: int
    seen: Ints  # (1,) examples since the start, or since the last drift began
    x: Floats  # (features, rows); float64, or large values such as times would run together
    y: NDArray[Any]
    weight: Floats  # as given, then fading with age
    leaf: Bytes  # (trees, rows)
    score: Singles  # (rows, padded classes), the sum of the values of those leaves
    nodes: int

    @classmethod
    def blank(cls, forest: Forest, d: int, capacity: Any, size_factor: int) -> "TrainingWindow":
        """`d` is 0 if the features are kept elsewhere."""
        rows = min(capacity, _INITIAL_ROWS * size_factor)
        trees, nodes = forest.left.shape
        return cls(
            capacity,
            forest.k,
            seen=np.zeros(1, np.int64),
            x=np.full((d, rows), np.nan),
            y=np.zeros(rows, forest.loss.label_type),
            weight=np.zeros(rows),
            leaf=np.zeros((trees, rows), np.uint8),
            score=singles(rows, padded(forest.k)),
            nodes=nodes,
        )

    def narrow(self, d: int) -> "TrainingWindow":
        return self._replace(x=self.x[:d])

    def check(self) -> None:
        require_within("seen", self.seen, 0, 2**62)
        require_within("leaf", self.leaf, 0, self.nodes)
        require_within("weight", self.weight, 0, math.inf)
        if self.size() > len(self.y):
            raise FormatError("the saved model counts more examples than its window holds")

    def size(self) -> int:
        return min(self.seen[0], self.capacity)

    def has_capacity(self) -> bool:
        return self.seen[0] % self.capacity < len(self.y)

    def append(self, forest: Forest, x: Floats, y: Any, w: float) -> None:
        """Keep the example of the forest's last forward pass, in place of the oldest."""
        row = self.seen[0] % self.capacity
        self.seen[0] += 1
        for j in range(len(x)):
            self.x[j, row] = x[j]
        self.put(row, forest, y, w)

    def put(self, row: int, forest: Forest, y: Any, w: float) -> None:
        self.y[row] = y
        self.weight[row] = w
        for t in range(len(forest.tmp_leaf)):
            self.leaf[t, row] = forest.tmp_leaf[t]
        for c in range(self.k):
            self.score[row, c] = forest.tmp_score[c]

    def value(self, j: Any, row: Any) -> float:
        return self.x[j, row]

    def fade(self, factor: float) -> None:
        for row in range(self.size()):
            self.weight[row] *= factor

    def keep_latest(self, count: int) -> None:
        """Drop all older examples, and move these to the first rows.

        If they wrap around the ring's end, their two pieces change places. That only alters which
        of them is overwritten first, a whole window later.
        """
        size, kept = self.size(), 0
        for row in range(size):
            if (self.seen[0] - 1 - row) % self.capacity < count:
                for j in range(len(self.x)):
                    self.x[j, kept] = self.x[j, row]
                for t in range(len(self.leaf)):
                    self.leaf[t, kept] = self.leaf[t, row]
                for c in range(self.k):
                    self.score[kept, c] = self.score[row, c]
                self.y[kept], self.weight[kept] = self.y[row], self.weight[row]
                kept += 1
        self.seen[0] = kept

    def route(self, forest: Forest, t: int, levels: int, columns: Any) -> None:
        """Find the leaves of the new tree `t`. `columns.value` gives a row's features."""
        leaf = self.leaf[t]
        size = self.size()
        for row in range(size):
            leaf[row] = 0
        for _ in range(levels):
            for row in range(size):
                node = leaf[row]
                leaf[row] = forest.child(t, node, columns.value(forest.feature[t, node], row))

    def add_tree(self, forest: Forest, t: int, sign: float) -> None:
        for row in range(self.size()):
            add(self.score[row], forest.value[t, self.leaf[t, row]], sign)

    def scale(self, factor: float) -> None:
        for row in range(self.size()):
            add(self.score[row], self.score[row], factor - 1.0)
