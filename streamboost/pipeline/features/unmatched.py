"""Finds the settings that the events do not bear out, such as a misspelt field."""

import difflib
import itertools
from collections import Counter
from collections.abc import Container, Iterator

from streamboost.core.amounts import quoted_number, spells_no_number
from streamboost.features.patterns import FieldPatterns
from streamboost.pipeline.events import EventBatch
from streamboost.pipeline.settings import Pipeline

# A field that none of so many events has had is worth a word, and so are this many unread values.
_ENOUGH_EVENTS, _ENOUGH_VALUES = 1000, 10
_MOST_NAMES = 1000  # that are kept, to suggest one of them


class SettingsCheck:
    """It speaks of each setting once. Nothing is stored, so a restart looks again."""

    def __init__(self, pipeline: Pipeline) -> None:
        events = pipeline.events
        # By the setting and its value.
        self._unmatched: dict[tuple[str, str], Container[str]] = {
            (f"events.{setting}", pattern): FieldPatterns([pattern])
            for setting in ("keep", "ignore", "categories")
            for pattern in getattr(events, setting) or ()
        }
        named = [("events.time", events.time)]
        named += [(f"tables.{name}.by", table.by) for name, table in pipeline.tables.items()]
        named += [("scores.segments", name) for name in pipeline.scores.segments]
        self._summed: dict[str, str] = {}  # each field, and the first setting that needs its number
        if pipeline.decision and pipeline.decision.value:
            named.append(("decision.value", pipeline.decision.value))
            self._summed[pipeline.decision.value] = "decision.value"
        for name, window in pipeline.features.items():
            statistic = f"features.{name}.{window.statistic}"
            named += [(f"features.{name}.by", window.by), (statistic, window.of)]
            if window.of and not window.distinct:
                self._summed.setdefault(window.of, statistic)
        self._unmatched |= {(setting, name): (name,) for setting, name in named if name}
        # These are taken out of the events, and a window's own name replaces a field's.
        self._note_names({events.id})
        self._note_names({events.label, events.weight or "", *pipeline.features}, ("events.",))
        self._weight, self._events, self._names = events.weight, 0, set[str]()
        self._unread: Counter[str] = Counter()

    def on(self, events: EventBatch) -> Iterator[tuple[str, str]]:
        """Each remark's kind, and its text."""
        if self._unmatched:
            names = set[str]().union(*events.fields) - self._names
            self._note_names(names)
            self._names.update(itertools.islice(names, _MOST_NAMES - len(self._names)))
        if self._weight and events.weights.count(1.0) < events.size:
            self._weight = None
        yield from self._on_numbers(events)
        self._events += events.size
        if self._events >= _ENOUGH_EVENTS:
            yield from self.conclude()

    def conclude(self) -> Iterator[tuple[str, str]]:
        """What is left to say, when enough events have come or no more will."""
        if not self._events:
            return
        so_far = f"the first {self._events:,} events"
        for setting, name in self._unmatched:
            close = difflib.get_close_matches(name, self._names, 1)
            hint = (
                f"Did you mean {close[0]!r}?" if close else "Nested names are written like 'a.b'."
            )
            yield (
                f"{setting} {name}",
                f"{setting} names {name!r}, which none of {so_far} has. {hint}",
            )
        if name := self._weight or "":
            yield (
                "weight",
                f"events.weight names {name!r}, which is absent or 1 in all of {so_far}.",
            )
        self._unmatched, self._weight = {}, None

    def _note_names(self, names: set[str], settings: tuple[str, ...] = ("",)) -> None:
        for key, pattern in list(self._unmatched.items()):
            if key[0].startswith(settings) and any(name in pattern for name in names):
                del self._unmatched[key]

    def _on_numbers(self, events: EventBatch) -> Iterator[tuple[str, str]]:
        for name, setting in list(self._summed.items()):
            texts = [value for x in events.fields if type(value := x.get(name)) is str]
            self._unread[name] += sum(
                quoted_number(text) is None and not spells_no_number(text) for text in texts
            )
            if self._unread[name] >= _ENOUGH_VALUES:
                del self._summed[name]
                fault = "values of it are not numbers, and count as missing"
                yield f"{setting} values", f"{setting} names {name!r}, but {fault}."
