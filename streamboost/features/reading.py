"""Reads flat events into a batch, with every reading of a value that a model may want.

Nothing here depends on labels or on a model's columns, so one reading serves all models, and an
event that waits for its label need not keep its strings.
"""

import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.batch import (
    HAS_NUMBER,
    HAS_TIME,
    HAS_WORDS,
    IS_NUMBER,
    LOOKS_LIKE_TIME,
    Batch,
    Strings,
    read_cells,
)
from streamboost.core.times import parse_time
from streamboost.core.values import VALUE_LIMIT, Features, as_text
from streamboost.features import text


@dataclass(frozen=True)
class FieldKinds:
    """Fields whose kind is known, and that may so need a reading which others do not get."""

    categories: frozenset[Hashable] = frozenset()
    texts: frozenset[Hashable] = frozenset()
    times: frozenset[Hashable] = frozenset()
    numbers: frozenset[Hashable] = frozenset()

    def __or__(self, other: "FieldKinds") -> "FieldKinds":
        return FieldKinds(*(a | b for a, b in zip(self, other, strict=True)))

    def __iter__(self) -> Iterator[frozenset[Hashable]]:
        return iter((self.categories, self.texts, self.times, self.numbers))


def read_events(events: Sequence[Features], kinds: FieldKinds) -> Batch:
    """The values must be numbers, strings or None, as `values.plain_event` makes them."""
    batch, strings = read_cells(events)
    if strings.cells:
        _read_times(batch, strings, kinds)
        if kinds.numbers:
            _read_quoted_numbers(batch, strings, kinds)
    if kinds.categories or kinds.texts:
        strings = _with_numbers_as_text(batch, strings, kinds)
    if strings.cells:
        is_text = np.array([name in kinds.texts for name in batch.names], bool)
        text.hash_strings(batch, strings, is_text)
    return batch


def fields_with_words(batch: Batch) -> list[Hashable]:
    """The fields in which a string has had several words, in order of appearance."""
    cells = batch.cells.values
    fields = cells["field"][cells["flags"] & HAS_WORDS != 0].tolist()
    return [batch.names[field] for field in dict.fromkeys(fields)]


def _strings_of(batch: Batch, strings: Strings, names: frozenset[Hashable]) -> list[int]:
    """The indices, among `strings`, of those that are in these fields."""
    if names.isdisjoint(batch.names):
        return []
    wanted = np.array([name in names for name in batch.names], bool)
    return np.flatnonzero(wanted[batch.cells.values["field"][strings.cells]]).tolist()


def _read_times(batch: Batch, strings: Strings, kinds: FieldKinds) -> None:
    """Strings that start like 2026-03-01 are tried as times, and in a field of times all are."""
    texts = strings.texts
    likely = [i for i, text in enumerate(texts) if len(text) > 9 and text[4] == "-" == text[7]]
    given = _strings_of(batch, strings, kinds.times)
    others = sorted(set(given).difference(likely))
    for chosen, flags in (likely, HAS_TIME | LOOKS_LIKE_TIME), (others, HAS_TIME):
        times: dict[int, Any] = {
            strings.cells[i]: time for i in chosen if (time := parse_time(texts[i]))
        }
        if times:
            cells, places = batch.cells.values, np.array(list(times))
            cells["number"][places] = [time.timestamp() for time in times.values()]
            cells["utc_offset"][places] = [t.utcoffset().total_seconds() for t in times.values()]
            cells["flags"][places] |= flags


def _read_quoted_numbers(batch: Batch, strings: Strings, kinds: FieldKinds) -> None:
    cells = batch.cells.values
    for i in _strings_of(batch, strings, kinds.numbers):
        try:
            number = float(strings.texts[i])
        except ValueError:
            continue
        place = strings.cells[i]
        if math.isfinite(number) and not cells["flags"][place] & HAS_TIME:
            cells["number"][place] = min(max(number, -VALUE_LIMIT), VALUE_LIMIT)
            cells["flags"][place] |= HAS_NUMBER


def _with_numbers_as_text(batch: Batch, strings: Strings, kinds: FieldKinds) -> Strings:
    """Add the numbers of fields that hold codes or text, from the events, where ids are exact."""
    cells = batch.cells.values
    wanted = [name in kinds.categories or name in kinds.texts for name in batch.names]
    if not any(wanted):
        return strings
    places = np.flatnonzero(np.array(wanted)[cells["field"]] & (cells["flags"] == IS_NUMBER))
    if not len(places):
        return strings
    rows = batch.cells.starts.searchsorted(places, "right") - 1
    events: Any = batch.events
    found = zip(places.tolist(), rows.tolist(), cells["field"][places].tolist(), strict=True)
    codes = [(place, as_text(events[row][batch.names[field]])) for place, row, field in found]
    merged = sorted([*zip(strings.cells, strings.texts, strict=True), *codes])
    return Strings([place for place, _ in merged], [code for _, code in merged])
