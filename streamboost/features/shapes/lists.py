"""Lists as wholes: sets of tags, sums, vectors, and values that are named by keys beside them.

Events come here flat, from files and topics too, so a list is known by its members' names: `tags.0`
and `tags.1`, or `items.0.sku`. All members in the same place of their items, such as those of
`items.*.sku`, are read together.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamboost.core.amounts import quoted_number
from streamboost.core.batch import IN_LIST, IS_NUMBER, IS_SUMMARISED, Batch
from streamboost.core.values import as_text
from streamboost.features.shapes.derived import DerivedValues
from streamboost.features.shapes.digits import masked

_INDEX = re.compile(r"\.(0|[1-9]\d{0,6})(?=\.|$)", re.ASCII)
# Up to these lengths a list may be a tuple, whose places mean something and get columns too.
_LONGEST_NUMBER_TUPLE, _LONGEST_TUPLE = 256, 4
_SHORTEST_VECTOR = 65
# An item with more values than this is a record, and no pair of a key and its value.
_WIDEST_PAIR = 4
_MOST_PAIRS = 100


@dataclass
class _Layout:
    """The lists of the events that have the same fields. It counts in those fields."""

    lengths: dict[str, int] = field(default_factory=dict)
    # By a name such as `items.*.sku`:
    members: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    indices: defaultdict[str, list[int]] = field(default_factory=lambda: defaultdict(list))
    # The items that may be pairs. Each has the group of each of its values, and its place.
    pairs: list[list[tuple[str, int]]] = field(default_factory=list)
    # Of the members that are in an object, all but those of a list's first item.
    later: list[int] = field(default_factory=list)


def has_lists(names: Sequence[Hashable]) -> bool:
    return _has_lists(tuple(names))


@functools.lru_cache(16)
def _has_lists(names: tuple[Hashable, ...]) -> bool:
    return any(type(name) is str and (name.endswith(".0") or ".0." in name) for name in names)


def read_lists(batch: Batch, derived: DerivedValues, is_code: Callable[[Any], bool] | None) -> None:
    """Add each list's readings to `derived`, and mark its members' cells."""
    cells, starts = batch.cells.values, batch.cells.starts.tolist()
    events: Any = batch.events
    flags = cells["flags"].tolist()
    pairs = zip(cells["number"].tolist(), flags, strict=True)
    numbers = [number if flag & IS_NUMBER else None for number, flag in pairs]
    members: list[int] = []
    summarised: list[int] = []
    for row, event in enumerate(events):
        start, stop = starts[row], starts[row + 1]
        names, values = tuple(event), list(event.values())
        if not all(flags[start:stop]):
            names = tuple(n if f else None for n, f in zip(names, flags[start:stop], strict=True))
        layout, own_numbers = _layout(names), numbers[start:stop]
        for name, length in layout.lengths.items():
            derived.add(row, name, "count", length)
        for group, places in layout.members.items():
            own = [values[at] for at in places]
            members += [start + at for at in places]
            found = _with_quoted(own, [own_numbers[at] for at in places])
            if is_code and is_code(names[places[0]]):
                found = [None] * len(places)
            if not _read_group(derived, row, group, own, found, layout.indices[group]):
                summarised += [start + at for at in places]
        summarised += [start + at for at in layout.later]
        _read_pairs(derived, row, layout, values)
    cells["flags"][members] |= IN_LIST
    cells["flags"][summarised] |= IS_SUMMARISED


def _read_group(
    derived: DerivedValues,
    row: int,
    group: str,
    values: list[Any],
    numbers: list[float | None],
    indices: list[int],
) -> bool:
    """Returns whether the members' places may still mean something."""
    name, count = group.removesuffix(".*"), len(values)
    present = [number for number in numbers if number is not None]
    if present:
        derived.add_summary(row, name, present)
    # A whole number may be an id.
    if len(present) < count or all(number % 1 == 0 for number in present):
        derived.add_tags(row, name, list(map(as_text, values)))
    if name == group:  # of objects
        return True
    if len(present) < count:
        return count <= _LONGEST_TUPLE
    if count >= _SHORTEST_VECTOR:
        if indices and indices[-1] < 2 * count:  # each in its place, with 0 for a null
            by_index = dict(zip(indices, present, strict=True))
            present = [by_index.get(i, 0.0) for i in range(indices[-1] + 1)]
        derived.add_vector(row, name, present)
    return count <= (_LONGEST_TUPLE if type(values[0]) is str else _LONGEST_NUMBER_TUPLE)


def _with_quoted(values: list[Any], numbers: list[float | None]) -> list[float | None]:
    if None not in numbers:
        return numbers
    return [_quoted(x) if n is None else n for x, n in zip(values, numbers, strict=True)]


def _quoted(text: str) -> float | None:
    number = quoted_number(text) if text[:1].isdigit() or text[:1] in "-$€£" else None
    return None if number is None else masked(number)


def _read_pairs(derived: DerivedValues, row: int, layout: _Layout, values: list[Any]) -> None:
    """Any string of a small item may be its key, if no other item has the same.

    No name, such as "key", is looked for. A model gives columns only to the keys that recur.
    """
    if not layout.pairs:
        return
    keys = {
        group
        for group, places in layout.members.items()
        if len({values[at] for at in places if type(values[at]) is str}) == len(places)
    }
    for item in layout.pairs:
        for key_group, key_at in item:
            for group, at in item if key_group in keys else ():
                if at != key_at:
                    derived.add_keyed(row, group, key_group, values[key_at], values[at])


@functools.lru_cache(256)
def _layout(names: tuple[Hashable, ...]) -> _Layout:
    """A field that is missing has the name None. A list must have its member 0: `pm2.5` is none."""
    split = [
        (at, pieces)
        for at, name in enumerate(names)
        if type(name) is str and len(pieces := _INDEX.split(name)) > 1
    ]
    _name_places_in_tuples([pieces for _, pieces in split])
    lists = {pieces[0] for _, pieces in split if pieces[1] == "0"}
    # By index, so that the order of an event's fields does not matter.
    split.sort(key=lambda member: (list(map(int, member[1][1::2])), member[1]))
    layout = _Layout()
    items: defaultdict[tuple[str, str], list[tuple[str, int]]] = defaultdict(list)
    for at, pieces in split:
        if pieces[0] in lists:
            group, index = ".*".join(pieces[::2]), int(pieces[1])
            layout.lengths[pieces[0]] = index + 1
            layout.members[group].append(at)
            if len(pieces) == 3:  # in no further list
                layout.indices[group].append(index)
            if pieces[-1]:
                items[".".join(pieces[:-1]), ".*".join(pieces[:-1:2])].append((group, at))
                if any(index != "0" for index in pieces[1::2]):
                    layout.later.append(at)
    layout.pairs = [item for item in items.values() if 1 < len(item) <= _WIDEST_PAIR][:_MOST_PAIRS]
    return layout


def _name_places_in_tuples(split_names: list[list[str]]) -> None:
    """In items such as ["fee", 2] or [40.7, -74.0], an index is like the name of a field."""
    inner = [pieces for pieces in split_names if len(pieces) == 5 and pieces[2] == pieces[4] == ""]
    long = {pieces[0] for pieces in inner if int(pieces[3]) >= _LONGEST_TUPLE}
    for pieces in inner:
        if pieces[0] not in long:
            pieces[2:] = [f".{pieces[3]}"]
