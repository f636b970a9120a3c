"""Reads flat events into a batch, with every reading of a value that a model may want.

Nothing here depends on labels or on a model's columns, so one reading serves all models, and an
event that waits for its label need not keep its strings.
"""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamboost.core.amounts import quoted_number
from streamboost.core.batch import (
    HAS_BASE64,
    HAS_NUMBER,
    HAS_TIME,
    HAS_WORDS,
    IS_CLOCK,
    IS_NUMBER,
    IS_STRING,
    LOOKS_LIKE_TIME,
    Batch,
    Strings,
    read_cells,
)
from streamboost.core.jit import Flags
from streamboost.core.times import is_unix_time, parse_time
from streamboost.core.values import LONG_ID, Features, as_text
from streamboost.features import text
from streamboost.features.shapes import lists
from streamboost.features.shapes.derived import TAGS, DerivedValues
from streamboost.features.shapes.strings import find_shapes, read_shapes

ENTRY_POINTS = (*text.ENTRY_POINTS, find_shapes)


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


def read_events(
    events: Sequence[Features],
    kinds: FieldKinds,
    is_code: Callable[[Any], bool] | None = None,
    clock: Hashable = None,
) -> Batch:
    """The values must be numbers, strings or None, as `values.plain_event` makes them.

    `kinds` is what any of the models says of its fields. The rest holds for all of them: `is_code`
    says whether a field's strings are codes, whatever they spell, and `clock` is a field of times.
    """
    batch, strings = read_cells(events)
    derived = DerivedValues(len(events))
    if lists.has_lists(batch.names):
        lists.read_lists(batch, derived, is_code)
    _read_values(batch, strings, kinds, derived, is_code, clock)
    if derived.keyed:
        keyed, strings = read_cells(derived.as_events(derived.keyed))
        _read_values(keyed, strings, kinds, derived)
        batch = batch.with_cells(_as_derived(keyed))
    if derived.plain:
        batch = batch.with_cells(_as_derived(_read_plain(derived)))
    return batch.with_cells(derived.vector_cells()) if derived.vectors else batch


def fields_with_words(batch: Batch) -> list[Hashable]:
    """The fields in which a string has had several words, in order of appearance."""
    cells = batch.cells.values
    both = HAS_WORDS | IS_STRING
    fields = cells["field"][cells["flags"] & both == both].tolist()
    return [batch.names[field] for field in dict.fromkeys(fields)]


def _read_values(
    batch: Batch,
    strings: Strings,
    kinds: FieldKinds,
    derived: DerivedValues,
    is_code: Callable[[Any], bool] | None = None,
    clock: Hashable = None,
) -> None:
    points = None
    if strings.cells:
        _read_times(batch, strings, kinds, clock)
        points = text.CodePoints.of(strings)
        read_shapes(batch, strings, points, _marked(batch, is_code), derived)
        if kinds.numbers or kinds.times:
            _read_quoted_numbers(batch, strings, kinds.numbers | kinds.times)
    if clock is not None and clock in batch.names:
        _mark_clock(batch, batch.names.index(clock))
    coded = _with_numbers_as_text(batch, strings, kinds)
    if coded.cells:
        points = points if points and coded is strings else text.CodePoints.of(coded)
        text.hash_strings(batch, coded, points, _marked(batch, kinds.texts.__contains__))


def _read_plain(derived: DerivedValues) -> Batch:
    batch, strings = read_cells(derived.as_events(derived.plain))
    if strings.cells:
        cells, is_tags = batch.cells.values, _marked(batch, lambda name: name.endswith(TAGS))
        cells["flags"][is_tags[cells["field"]]] |= HAS_WORDS
        text.hash_strings(batch, strings, text.CodePoints.of(strings), is_tags)
    return batch


def _as_derived(batch: Batch) -> Batch:
    flags = batch.cells.values["flags"]
    flags[flags & IS_NUMBER != 0] |= HAS_NUMBER
    flags &= ~np.uint32(IS_NUMBER | IS_STRING)
    return batch


def _marked(batch: Batch, test: Callable[[Any], bool] | None) -> Flags:
    """Whether each of the batch's fields passes the test."""
    if test is None:
        return np.zeros(len(batch.names), bool)
    return np.fromiter(map(test, batch.names), bool, len(batch.names))


def _strings_of(batch: Batch, strings: Strings, names: frozenset[Hashable]) -> list[int]:
    """The indices, among `strings`, of those that are in these fields."""
    if names.isdisjoint(batch.names):
        return []
    wanted = _marked(batch, names.__contains__)
    return np.flatnonzero(wanted[batch.cells.values["field"][strings.cells]]).tolist()


def _read_times(batch: Batch, strings: Strings, kinds: FieldKinds, clock: Hashable) -> None:
    """Strings that start like 2026-03-01 are tried as times, and in a field of times all are."""
    texts = strings.texts
    likely = [i for i, text in enumerate(texts) if len(text) > 9 and text[4] == "-" == text[7]]
    _add_times(batch, strings, likely, HAS_TIME | LOOKS_LIKE_TIME)
    for names, flags in (_only(clock), HAS_TIME | LOOKS_LIKE_TIME), (kinds.times, HAS_TIME):
        if given := _strings_of(batch, strings, names):
            others = sorted(set(given).difference(likely))
            _add_times(batch, strings, [i for i in others if not is_unix_time(texts[i])], flags)


@functools.lru_cache(16)
def _only(name: Hashable) -> frozenset[Hashable]:
    return frozenset(() if name is None else (name,))


def _add_times(batch: Batch, strings: Strings, chosen: list[int], flags: int) -> None:
    times: dict[int, Any] = {
        strings.cells[i]: time for i in chosen if (time := parse_time(strings.texts[i]))
    }
    if times:
        cells, places = batch.cells.values, np.array(list(times))
        cells["number"][places] = [time.timestamp() for time in times.values()]
        cells["utc_offset"][places] = [t.utcoffset().total_seconds() for t in times.values()]
        cells["flags"][places] |= flags


def _mark_clock(batch: Batch, field: int) -> None:
    """A negative number is no time there, as for the pipeline itself."""
    cells = batch.cells.values
    is_number = (cells["flags"] & (IS_NUMBER | HAS_NUMBER) != 0) & (cells["number"] >= 0)
    cells["flags"][is_number & (cells["field"] == field)] |= IS_CLOCK


def _read_quoted_numbers(batch: Batch, strings: Strings, names: frozenset[Hashable]) -> None:
    """In these fields they keep all their digits."""
    cells = batch.cells.values
    for i in _strings_of(batch, strings, names):
        place = strings.cells[i]
        flags = int(cells["flags"][place])
        if not flags & HAS_TIME and (number := quoted_number(strings.texts[i])) is not None:
            cells["number"][place] = number
            cells["flags"][place] = flags & ~HAS_BASE64 | HAS_NUMBER


def _with_numbers_as_text(batch: Batch, strings: Strings, kinds: FieldKinds) -> Strings:
    """Add long ids, and the numbers of fields that hold codes or text.

    They are taken from the events, where ids are exact.
    """
    cells = batch.cells.values
    chosen = abs(cells["number"]) >= LONG_ID
    if kinds.categories or kinds.texts:
        wanted = _marked(batch, lambda name: name in kinds.categories or name in kinds.texts)
        chosen |= wanted[cells["field"]]
    places = np.flatnonzero(chosen & (cells["flags"] & IS_NUMBER != 0))
    if not len(places):
        return strings
    rows = batch.cells.starts.searchsorted(places, "right") - 1
    events: Any = batch.events
    found = zip(places.tolist(), rows.tolist(), cells["field"][places].tolist(), strict=True)
    codes = [(place, as_text(events[row][batch.names[field]])) for place, row, field in found]
    merged = sorted([*zip(strings.cells, strings.texts, strict=True), *codes])
    return Strings([place for place, _ in merged], [code for _, code in merged])
