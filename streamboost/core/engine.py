"""Runs examples through a state, and grows it when they bring new features or classes."""

import abc
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamboost.core import jit
from streamboost.core.batch import Batch
from streamboost.core.columns import Columns
from streamboost.core.errors import InputError
from streamboost.core.growth import carry_over, corner, narrowed
from streamboost.core.jit import Flags, Floats
from streamboost.core.labels import (
    MAX_WEIGHT,
    MIN_WEIGHT,
    read_weights,
)
from streamboost.core.loop import Labels, is_labelled, prequential
from streamboost.core.state import Arrays, State, stored_arrays
from streamboost.core.tables import Matrix
from streamboost.core.values import Features, Key, is_missing

# Encoded at once: few enough to stay in the processor's cache, and for Ctrl-C to be prompt.
_BLOCK_CELLS = 2**16
# A block ends at a row that brings a new name. The next is short, in case such rows keep coming.
_SHORT_BLOCK = 16
# Arguments of the loop for a single example, which it only reads.
_ASKED, _NOT_ASKED = np.ones(1, bool), np.zeros(1, bool)


class Stops(NamedTuple):
    """A `Tripwire` for the rows from `start` on, with its label as a column of the answers."""

    column: int
    limits: Floats
    call: Callable[[int], None]
    start: int = 0

    def after(self, rows: int) -> "Stops":
        return self._replace(limits=self.limits[rows:], start=self.start + rows)


NO_STOPS = Stops(0, np.zeros(0), lambda row: None)


class Engine(abc.ABC):
    """Everything that a model has learned. A subclass reads the labels, and shapes the answers.

    `fresh(features, classes, size_factor)` makes a blank state. The state always behaves as one of
    exactly the sizes that the examples so far call for, so a later row of a batch cannot affect an
    earlier one. Its arrays may have spare features, up to `max_width` in all: they widen by a
    quarter at a time, so features that come one by one do not each cost a copy of the model.
    """

    # The loop's label for a row that has none. It has the type of all labels.
    _unlabelled: Labels

    def __init__(
        self, fresh: Callable[[int, int, int], State], columns: Columns, max_width: int = 0
    ) -> None:
        self.columns = columns
        self.classes: tuple[Hashable, ...] = ()
        self.size_factor = 1
        self.state = self._wide_state = fresh(0, 0, self.size_factor)
        self._width, self._max_width = 0, max_width
        self._exact_shapes: dict[str, tuple[int, ...]] = {}
        # Scratch arrays are shared and the loop releases the GIL, so threads must take turns.
        self.lock = threading.RLock()
        # A method of the engine's owner. Held weakly, so that a dropped model is freed at once.
        self._fresh: Callable[[], Any] = weakref.WeakMethod(fresh)
        self._loop: Callable[..., int] | None = None
        self._referrer = jit.Referrer()
        # A single example's label and weight. Views are quicker to write through than arrays.
        self._y, self._w = np.zeros_like(self._unlabelled), np.zeros(1)
        self._y_view: Any = self._y.data
        self._w_view: Any = self._w.data
        self._out = np.zeros((1, 0))
        # The row that `predict_one` left in the scratch arrays. Learning it next is half the work.
        self._forwarded_row: bytes | None = None

    @abc.abstractmethod
    def _read_label(self, label: Any, w: float) -> tuple[float | None, Sequence[Hashable]]:
        """The label as the loop takes it, or None, and the classes that it would add."""

    @abc.abstractmethod
    def _answer_width(self, out: Floats) -> int:
        """The columns of `out` that the state answers in. With 0 it cannot run yet."""

    def compile(self) -> Callable[..., int]:
        """The loop for this kind of state. What the columns need is compiled beside it."""
        if self._loop is None:
            rows = np.zeros((1, 1)), self._y, self._w, _ASKED, self._out
            examples = *rows, 0, False, NO_STOPS.column, NO_STOPS.limits
            refer = self._referrer.refer
            reading = (entry.example_call for entry in self.columns.entry_points)
            loop, *_ = jit.entry_points((prequential, refer(self.state), *examples), *reading)
            self._loop = lambda state, *arguments: loop(refer(state), *arguments)
        return self._loop

    def lend_state(self) -> Any:
        """A reference to the state, for compiled code that overwrites its scratch arrays."""
        self._forwarded_row = None
        return self._referrer.refer(self.state)

    def grow(self, keys: Sequence[Key], classes: Sequence[Hashable], size_factor: int) -> None:
        """Add columns, classes or capacity. If memory runs out, nothing has changed."""
        d, every_class = len(self.columns) + len(keys), (*self.classes, *classes)
        wide, width = self._wide_state, self._width
        if d > width:
            width = max(d, min(width + width // 4, self._max_width))
        if width != self._width or classes or size_factor != self.size_factor:
            wide = self._fresh()(width, len(every_class), size_factor)
            carry_over(self.state, wide)
        state = narrowed(wide, d) if width > d else wide
        self._forwarded_row = None
        self.state, self.classes, self.size_factor = state, every_class, size_factor
        self._wide_state, self._width, self._exact_shapes = wide, width, {}
        self.columns.extend(keys)
        for column, (_, category) in enumerate(keys, d - len(keys)):
            if category is not None and hasattr(state, "add_category"):
                state.add_category(column)

    def arrays(self) -> Arrays:
        """What is saved of the state: its own arrays, without their spare features."""
        with self.lock:
            arrays, d = stored_arrays(self.state), len(self.columns)
            if d == self._width:
                return arrays
            if not self._exact_shapes:
                exact = stored_arrays(self._fresh()(d, len(self.classes), self.size_factor))
                self._exact_shapes = {name: array.shape for name, array in exact.items()}
            return {name: corner(array, self._exact_shapes[name]) for name, array in arrays.items()}

    def _predict_one(self, x: Features, out: Floats) -> list[float]:
        """The caller holds the lock."""
        X, unknown = self.columns.encode_one(x)
        if unknown:
            names = (name for name, value in x.items() if not is_missing(value))
            self.columns.warn_if_all_new(names, unknown)
        row = self.columns.last_row()
        self._run(X, self._unlabelled, self._w, _ASKED, out, row)
        self._forwarded_row = row
        answer: list[float] = out.tolist()[0]
        return answer

    def learn_one(self, x: Features, label: Any, w: float) -> None:
        if type(w) is not float or not MIN_WEIGHT <= w <= MAX_WEIGHT:
            w = read_weights(w, 1)[0]
        with self.lock:
            X, unknown = self.columns.encode_one(x)
            y, new = self._read_label(label, w)
            if w == 0.0 or y is None:
                return
            while (unknown or new) and self._register(unknown, new):
                (X, unknown), new = self.columns.encode_one(x), ()
            if unknown:
                self.columns.note_unknown(unknown)
            self._y_view[0], self._w_view[0] = y, w
            self._run(X, self._y, self._w, _NOT_ASKED, self._out, self.columns.last_row())

    def _read_steps(
        self, n: int, labels: Sequence[Any], weights: Any, ask: Any
    ) -> tuple[Sequence[Any], Floats, Flags]:
        """The labels, with None where the weight is 0, and a weight and a flag for each row."""
        if len(labels) != n:
            raise InputError(f"got {n} rows but {len(labels)} labels")
        w = read_weights(weights, n)
        if not w.all():
            labels = [label if weight else None for label, weight in zip(labels, w, strict=True)]
        return labels, w, np.full(n, True if ask is None else ask, bool)

    def _run_blocks(
        self,
        rows: Batch | Matrix,
        y: Labels,
        w: Floats,
        ask: Flags,
        out: Floats,
        classes: Sequence[Hashable],
        stops: Stops = NO_STOPS,
    ) -> None:
        """`classes` are all that there will be afterwards."""
        start, size = 0, len(rows)
        while start < len(rows):
            affordable = 1 + _BLOCK_CELLS // max(rows.width, self._width, 1)
            block = rows.cut(start, start + min(size, self.columns.block_rows, affordable))
            part = slice(start, start + len(block))
            columns = y[part], w[part], ask[part], out[part]
            done = self._advance(block, *columns, classes, stops.after(start))
            start, size = start + done, _SHORT_BLOCK + 4 * done

    def _advance(
        self,
        rows: Batch,
        y: Labels,
        w: Floats,
        ask: Flags,
        out: Floats,
        classes: Sequence[Hashable],
        stops: Stops,
    ) -> int:
        """Run up to the first row that teaches a new name, and return how many rows are done.

        That row is predicted by the model as it was; then the model grows, ready to learn it.
        """
        k, (X, unknown) = len(self.classes), self.columns.encode(rows)
        of_new_class = np.flatnonzero(y >= k)[:1].tolist() if len(classes) > k else []
        stop, keys = min([len(rows), *of_new_class]), list[Key]()
        for row, group in itertools.groupby(unknown, key=lambda pair: pair[0]):
            if row > stop:
                break
            if is_labelled(y[row]):
                lacking = [key for _, key in group]
                if keys := list(filter(self.columns.fits, lacking)):
                    stop = row
                    break
                if row < stop:
                    self.columns.note_unknown(lacking)
        end = min(stop + 1, len(rows))
        taught = y[:end].copy()
        taught[stop:] = self._unlabelled
        self._run(X[:end], taught, w, ask, out, stops=stops)
        if stop < end:
            ask[stop] = False
            self._register(keys, classes[k : y[stop] + 1] if of_new_class else ())
        return stop

    def _register(self, unknown: Sequence[Key], classes: Sequence[Hashable]) -> bool:
        keys = self.columns.admit(unknown)
        if keys or classes:
            self.grow(keys, classes, self.size_factor)
        return bool(keys)

    def _run(
        self,
        X: Floats,
        y: Labels,
        w: Floats,
        ask: Flags,
        out: Floats,
        row: bytes | None = None,
        stops: Stops = NO_STOPS,
    ) -> None:
        """`row` is the columns' `last_row`, if `X` is a single example."""
        forward_done = row is not None and row == self._forwarded_row
        self._forwarded_row = None
        if not (k := self._answer_width(out)):
            return
        loop = self._loop or self.compile()
        while (
            done := loop(self.state, X, y, w, ask, out, k, forward_done, stops.column, stops.limits)
        ) < len(y):
            forward_done = False
            if done < 0:  # that row has been predicted, and is yet to be learned
                done = ~done
                ask[done] = False
                stops.call(stops.start + done)
            else:
                self.grow((), (), 2 * self.size_factor)
            X, y, w, ask, out = X[done:], y[done:], w[done:], ask[done:], out[done:]
            stops = stops.after(done)
