"""The default model, which takes raw events."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from streamboost.boosters._stack import reasons
from streamboost.boosters._stack.migration import migrate_stack
from streamboost.boosters._stack.model import StackModel
from streamboost.boosters._stack.state import Stack
from streamboost.boosters._trees.report import framed
from streamboost.core.batch import Batch
from streamboost.core.class_engine import ClassEngine
from streamboost.core.errors import InputError
from streamboost.core.formats import Format, Revision
from streamboost.core.jit import Floats
from streamboost.core.labels import NO_LABEL, ClassIndex
from streamboost.core.state import State
from streamboost.core.values import Features
from streamboost.features.classifier import RawClassifier

__all__ = ["StackModel", "StreamBoost", "compile_reasons", "explain_rows", "largest_reasons"]


@dataclass(eq=False)
class StreamBoost(StackModel[ClassEngine], RawClassifier):
    """Boosted trees for raw events, with ids, text, times, rare classes and late labels.

    It tells the kinds of field apart and encodes them. Two sets of trees learn from that: quick
    ones from the latest examples, and others from a long memory that keeps rare classes. These and
    two regressions are mixed by how each did when it predicted, which for a late label is long
    before it learns. The defaults are meant for any stream.

    Parameters
    ----------
    seed
        Makes the model repeatable.
    window
        Examples in the long memory. They are part of a saved model, at one byte a feature.

    Examples
    --------
    >>> from streamboost import boosters
    >>> model = boosters.StreamBoost(seed=1)
    >>> for i in range(2000):
    ...     event = {"shop": f"s{i % 50}", "time": f"2026-03-01T{i % 23:02}:15:00", "sum": i % 97}
    ...     model.learn_one(event, "fraud" if i % 50 == 7 else "fine")
    >>> event = {"shop": "s7", "time": "2026-03-02T09:30:00", "sum": 12}
    >>> model.predict_one(event)
    'fraud'
    >>> next(iter(model.explain_one(event)))
    'shop'
    >>> model.field_kinds
    {'shop': 'category', 'sum': 'number', 'time': 'time'}
    """

    _format = Format(Revision(migrate=migrate_stack))

    def _fresh(self, d: int, k: int, size_factor: int) -> State:
        return Stack.blank(d, k, size_factor, self.window, self._entropy)

    def explain_one(self, x: Features, label: Any = None) -> dict[Hashable, float]:
        """What each field adds to the log-odds of `label`, against the likeliest other class.

        By default `label` is the one predicted. Fields come largest in size first, under their
        flat names. An absent one is listed if its absence counts. Last comes `BASELINE`, which has
        how common the classes are and have lately been. All add up to the log-odds of
        `predict_proba_one`. The result is empty until two classes have been learned.
        """
        return self._explain(self._columns.plain(x), label)[1]

    @property
    def _has_reasons(self) -> bool:
        return len(self.classes) > 1

    def _explain_rows(
        self, rows: Floats, label: Any, sparse: Sequence[Sequence[Hashable]] | None
    ) -> reasons.Contributions:
        with self._leaving_no_trace():
            engine, classes, index = self._engine, self.classes, reasons.PREDICTED
            if label is not None and len(classes) > 1:
                index = ClassIndex(classes).find(label)
                if index == NO_LABEL:
                    raise InputError(f"the model has not learned the label {label!r:.80}")
            state, keys = engine.lend_state(), engine.columns.keys
            return reasons.contributions(reasons.explain_classes, state, keys, rows, index, sparse)

    def debug_one(self, x: Features) -> str | None:
        """`explain_one` as text, with the probabilities. None before the first example."""
        event = self._columns.plain(x)
        p, found = self._explain(event, None)
        return framed(reasons.report(event, found, "+8.3f"), p, self.classes)


def largest_reasons(
    model: StackModel[Any], batch: Batch, label: Any, count: int
) -> list[list[tuple[Hashable, float]]]:
    """The first `count` fields of `explain_one` for each row of a batch, with their amounts.

    For a regressor, `label` is None.
    """
    if not model._has_reasons:
        return [[] for _ in range(len(batch))]
    return reasons.largest(model._explain_batch(batch, label), batch, count)


def compile_reasons(model: StackModel[Any]) -> None:
    """Now, so that the first event with reasons does not wait for it."""
    model._explain_batch(Batch.from_dicts([]), None)


def explain_rows(
    model: StackModel[Any],
    rows: Floats,
    label: Any = None,
    sparse: Sequence[Sequence[Hashable]] | None = None,
) -> reasons.Contributions:
    """`explain_one` for many of the reader's rows, as arrays. The model stays as it is.

    The rows must fit the model's present columns. `sparse` has the names of each row's sparse
    tokens; without it they count as one field, "(words)".
    """
    return model._explain_rows(rows, label, sparse)
