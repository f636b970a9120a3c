"""Runs examples through a state, and grows it when they bring new features or classes."""

import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from streamboost.core import jit
from streamboost.core.columns import Columns
from streamboost.core.errors import InputError
from streamboost.core.jit import Flags, Floats, Ints
from streamboost.core.labels import (
    MAX_WEIGHT,
    MIN_WEIGHT,
    NO_LABEL,
    ClassIndex,
    check_label,
    read_weights,
)
from streamboost.core.rows import Features, Key, Rows
from streamboost.core.state import State, carry_over, prequential

# Rows encoded at once: few enough to stay in the processor's cache, and for Ctrl-C to be prompt.
_BLOCK = 4096


class Engine:
    """Everything that a classifier has learned.

    `fresh(features, classes, room)` makes a blank state. Arrays always have exactly the sizes that
    the examples so far call for, so a later row of a batch cannot affect an earlier one.
    """

    def __init__(
        self, fresh: Callable[[int, int, int], State], columns: Columns, max_classes: int
    ) -> None:
        self.columns = columns
        self.classes: tuple[Hashable, ...] = ()
        self.room = 1
        self.state = fresh(0, 0, self.room)
        # Scratch arrays are shared and the loop releases the GIL, so threads must take turns.
        self.lock = threading.RLock()
        # A method of the engine's owner. Held weakly, so that a dropped model is freed at once.
        self._fresh: Callable[[], Any] = weakref.WeakMethod(fresh)
        self._max_classes = max_classes
        self._index = ClassIndex(limit=max_classes)
        self._loop: Callable[..., int] | None = None
        self._y, self._w, self._ask = np.zeros(1, np.int64), np.zeros(1), np.zeros(1, bool)
        self._out = np.zeros((1, 0))
        # The row that `predict_one` left in the scratch arrays. Learning it next is half the work.
        self._looked: bytes | None = None

    def compile(self) -> Callable[..., int]:
        """The loop for this kind of state."""
        if self._loop is None:
            examples = np.zeros((1, 1)), self._y, self._w, self._ask, self._out, 0, False
            self._loop = jit.entry_point(prequential, self.state, *examples)
        return self._loop

    def grow(self, keys: Sequence[Key], classes: Sequence[Hashable], room: int) -> None:
        """Add columns, classes or room. If memory runs out, nothing has changed."""
        every_class = (*self.classes, *classes)
        state = self._fresh()(len(self.columns.keys) + len(keys), len(every_class), room)
        carry_over(self.state, state)
        index = ClassIndex(every_class, self._max_classes)
        out = np.zeros((1, len(every_class)))
        self._looked = None
        self.state, self.classes, self.room = state, every_class, room
        self._index, self._out = index, out
        self.columns.extend(keys)

    def predict_one(self, x: Features) -> list[float]:
        """One probability for each of `classes`."""
        with self.lock:
            X, _ = self.columns.encode_one(x)
            self._y[0], self._ask[0] = NO_LABEL, True
            self._run_one(X)
            self._looked = self.columns.last_row()
            probabilities: list[float] = self._out.tolist()[0]
        return probabilities

    def learn_one(self, x: Features, label: Any, w: float) -> None:
        if type(w) is not float or not MIN_WEIGHT <= w <= MAX_WEIGHT:
            w = read_weights(w, 1)[0]
        with self.lock:
            X, unknown = self.columns.encode_one(x)
            new: list[Any] = []
            try:
                y = self._index.numbers[label]
            except (KeyError, TypeError):
                check_label(label)
                (y,), _ = self._index.preview([label if w else None])
                new = [label]
            if w == 0.0:
                return
            if (unknown or new) and self._register(unknown, new):
                X, _ = self.columns.encode_one(x)
            self._y[0], self._w[0], self._ask[0] = y, w, False
            self._run_one(X)

    def process(self, rows: Rows, labels: Sequence[Any], weights: Any, ask: Any) -> Floats:
        """See `batches.run_batch`."""
        n = len(rows)
        if len(labels) != n:
            raise InputError(f"got {n} rows but {len(labels)} labels")
        w = read_weights(weights, n)
        asked = np.full(n, True if ask is None else ask, bool)
        if not w.all():
            labels = [label if weight else None for label, weight in zip(labels, w, strict=True)]
        with self.lock:
            y, classes = self._index.preview(labels)
            out = np.zeros((n, len(classes)))
            start = 0
            while start < n:
                block = rows.cut(start, start + _BLOCK)
                part = slice(start, start + len(block))
                start += self._advance(block, y[part], w[part], asked[part], out[part], classes)
        return out

    def _advance(
        self, rows: Rows, y: Ints, w: Floats, ask: Flags, out: Floats, classes: Sequence[Hashable]
    ) -> int:
        """Run up to the first row that teaches a new name, and return how many rows are done.

        That row is predicted by the model as it was; then the model grows, ready to learn it.
        """
        k = len(self.classes)
        stop = int(min([self.columns.first_new(rows, y >= 0), *np.flatnonzero(y >= k)[:1]]))
        end = min(stop + 1, len(rows))
        taught = y[:end].copy()
        taught[stop:] = NO_LABEL
        self._run(self.columns.encode(rows.cut(0, end)), taught, w, ask, out)
        if stop < end:
            ask[stop] = False
            self._register(self.columns.unknown(rows.cut(stop, end)), classes[k : y[stop] + 1])
        return stop

    def _register(self, unknown: Sequence[Key], classes: Sequence[Hashable]) -> bool:
        keys = self.columns.admit(unknown)
        if keys or classes:
            self.grow(keys, classes, self.room)
        return bool(keys)

    def _run_one(self, X: Floats) -> None:
        looked = self._looked is not None and self._looked == self.columns.last_row()
        self._run(X, self._y, self._w, self._ask, self._out, looked)

    def _run(
        self, X: Floats, y: Ints, w: Floats, ask: Flags, out: Floats, looked: bool = False
    ) -> None:
        self._looked = None
        if not self.classes:
            return
        loop = self._loop or self.compile()
        while (done := loop(self.state, X, y, w, ask, out, len(self.classes), looked)) < len(y):
            looked = False
            self.grow((), (), 2 * self.room)
            X, y, w, ask, out = X[done:], y[done:], w[done:], ask[done:], out[done:]
