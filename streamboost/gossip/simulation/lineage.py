"""Trains the versions that routing has named, by walking down their family trees.

Models rest as rows of 64-bit words. One working state, whose arrays are views of such a row, does
all the learning, so a model is copied only where its family forks.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batches import blank_states
from streamboost.core.classifier import Classifier
from streamboost.core.jit import Floats, Ints, compiled, entry_point, kernel
from streamboost.core.state import State
from streamboost.core.vectors import argmax
from streamboost.gossip import rules
from streamboost.gossip.simulation.records import Records
from streamboost.gossip.simulation.routing import Versions

Models = NDArray[np.uint64]  # (models, words)

# A walk enters a smaller branch before the largest, so it is never more than log2(versions) deep.
_MAX_DEPTH = 32
# A resting model's first words hold its running score and its count of examples.
_SCORE, _EXAMPLES, _STATE = range(3)


@kernel
def _copy(source: Models, target: Models) -> None:
    for i in range(len(source)):
        target[i] = source[i]


@compiled
class Family(NamedTuple):
    """The versions to train, as trees. Arrays have one entry a version, and -1 means none."""

    parent: Versions
    size: NDArray[np.int32]  # of the branch; at first, 1 for each version that is wanted
    largest_child: Versions  # the child with the largest branch
    other_child: Versions  # the first of the other children
    sibling: Versions  # the next of those

    def link(self, roots: int) -> None:
        for version in range(len(self.parent) - 1, roots - 1, -1):
            if self.size[version]:
                parent, lesser = self.parent[version], version
                self.size[parent] += self.size[version]
                largest_child = self.largest_child[parent]
                if largest_child < 0 or self.size[version] > self.size[largest_child]:
                    self.largest_child[parent], lesser = version, largest_child
                if lesser >= 0:
                    self.sibling[lesser] = self.other_child[parent]
                    self.other_child[parent] = lesser


@compiled
class WorkingModel(NamedTuple):
    state: State
    score: Floats  # (1,)
    examples: Floats  # (1,)
    words: Models  # the memory behind those three
    X: Floats
    y: Ints
    tmp_p: Floats
    tmp_stack: Models  # the model at each fork that has branches left
    tmp_branch: Versions  # the branch last taken there

    def visit(self, node: int) -> None:
        x, y = self.X[node], self.y[node]
        self.state.forward(x)
        self.state.predict(x, self.tmp_p)
        self.score[0] = rules.next_score(self.score[0], argmax(self.tmp_p) == y)
        self.examples[0] += 1.0
        self.state.learn(x, y, 1.0)


def _predict_all(working: WorkingModel, X: Floats, out: Floats) -> None:
    for i in range(len(X)):
        working.state.forward(X[i])
        working.state.predict(X[i], out[i])


def _descend(
    working: WorkingModel,
    family: Family,
    nodes: NDArray[np.int32],
    models: Models,
    root_rows: NDArray[np.int32],
    out: Models,
    out_rows: NDArray[np.int32],
    scores: Floats,
) -> None:
    roots = len(root_rows)
    family.link(roots)
    for root in range(roots):
        if not family.size[root]:
            continue
        _copy(models[root_rows[root]], working.words)
        version, depth = root, 0
        while True:
            if version >= roots:
                working.visit(nodes[version])
            scores[version] = working.score[0]
            if out_rows[version] >= 0:
                _copy(working.words, out[out_rows[version]])
            if family.other_child[version] >= 0:
                _copy(working.words, working.tmp_stack[depth])
                version = working.tmp_branch[depth] = family.other_child[version]
                depth += 1
            elif family.largest_child[version] >= 0:
                version = family.largest_child[version]
            elif depth:
                _copy(working.tmp_stack[depth - 1], working.words)
                done = working.tmp_branch[depth - 1]
                version = working.tmp_branch[depth - 1] = family.sibling[done]
                if version < 0:
                    version = family.largest_child[family.parent[done]]
                    depth -= 1
            else:
                break


class LineageTrainer:
    """Builds, trains and tests resting models of one kind on the nodes' records."""

    def __init__(self, model: Classifier, records: Records) -> None:
        self._model = model
        self._records = records
        blank = next(self._blanks([0]))
        self.width = _STATE + sum(-(-array.nbytes // 8) for array in _arrays(blank))
        words = np.zeros(self.width, np.uint64)
        self._working = WorkingModel(
            state=_rebuilt(blank, _views(blank, words[_STATE:])),
            score=words[_SCORE:_EXAMPLES].view(np.float64),
            examples=words[_EXAMPLES:_STATE].view(np.float64),
            words=words,
            X=records.X,
            y=records.y,
            tmp_p=np.zeros(records.classes),
            tmp_stack=np.zeros((_MAX_DEPTH, self.width), np.uint64),
            tmp_branch=np.zeros(_MAX_DEPTH, np.int32),
        )

    def _blanks(self, seeds: Sequence[int]) -> Iterator[State]:
        return blank_states(self._model, self._records.X.shape[1], self._records.classes, seeds)

    def blank_models(self, seeds: Sequence[int]) -> Models:
        """A blank model for each seed."""
        models = np.zeros((len(seeds), self.width), np.uint64)
        for row, blank in zip(models, self._blanks(seeds), strict=True):
            for view, array in zip(_views(blank, row[_STATE:]), _arrays(blank), strict=True):
                view[...] = array
        return models

    def train(
        self,
        parent: Versions,
        nodes: NDArray[np.int32],
        models: Models,
        root_rows: NDArray[np.int32],
        wanted: Versions,
        everyone: bool = False,
    ) -> tuple[Models, Floats]:
        """The `wanted` versions, and the running score of each version that was trained for them.

        Root r rests in `models[root_rows[r]]`. With `everyone`, all versions are trained.
        """
        out = np.empty((len(wanted), self.width), np.uint64)
        out_rows, *links = np.full((4, len(parent)), -1, np.int32)
        out_rows[wanted] = np.arange(len(wanted))
        family = Family(parent, ((out_rows >= 0) | everyone).astype(np.int32), *links)
        scores = np.zeros(len(parent))
        arguments = self._working, family, nodes, models, root_rows, out, out_rows, scores
        entry_point(_descend, *arguments)(*arguments)
        return out, scores

    def predict_test(self, model: Models) -> Ints:
        """The class that a resting model gives each test record."""
        return self.predict_test_proba(model).argmax(axis=1)

    def predict_test_proba(self, model: Models) -> Floats:
        self._working.words[:] = model
        out = np.zeros((len(self._records.test_X), self._records.classes))
        arguments = self._working, self._records.test_X, out
        entry_point(_predict_all, *arguments)(*arguments)
        return out


def examples_learned(model: Models) -> float:
    return float(model.view(np.float64)[_EXAMPLES])


def _arrays(state: Any) -> Iterator[NDArray[Any]]:
    for value in state:
        if isinstance(value, np.ndarray):
            yield value
        elif isinstance(value, tuple):
            yield from _arrays(value)


def _views(state: State, words: Models) -> Iterator[NDArray[Any]]:
    """Arrays like those of `state`, laid out in `words`."""
    for array in _arrays(state):
        yield words.view(np.uint8)[: array.nbytes].view(array.dtype).reshape(array.shape)
        words = words[-(-array.nbytes // 8) :]


def _rebuilt(value: Any, arrays: Iterator[NDArray[Any]]) -> Any:
    if isinstance(value, tuple):
        return type(value)(*(_rebuilt(part, arrays) for part in value))
    return next(arrays) if isinstance(value, np.ndarray) else value
