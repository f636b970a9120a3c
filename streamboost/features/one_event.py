"""Reads a single event into the cells that `read_events` would give, without calling NumPy.

A call of NumPy costs about a microsecond however short its array, and `read_events` makes dozens:
more time than the model takes to predict and learn. Here Python packs the values into arrays that
are used again and again, and the same compiled code and parsers read the strings.
"""

import codecs
import itertools
import struct
from collections.abc import Hashable
from typing import Any

import numpy as np

from streamboost.core.batch import (
    CELL,
    HAS_NUMBER,
    HAS_TIME,
    IS_NUMBER,
    IS_STRING,
    LOOKS_LIKE_TIME,
    Batch,
)
from streamboost.core.ragged import Ragged
from streamboost.core.times import parse_time
from streamboost.core.values import LONG_ID, Features, as_text, read_value
from streamboost.features import text
from streamboost.features.reading import FieldKinds
from streamboost.features.shapes.derived import DerivedValues
from streamboost.features.shapes.lists import has_lists
from streamboost.features.shapes.strings import find_shapes, read_shape

# A larger event is left to `read_events`, whose fixed cost then matters little.
MOST_CELLS = 256
# Writes a `CELL`'s number, field, flags and offset from UTC, and clears the rest.
_pack_cell = struct.Struct("<diI12xi").pack_into
_CELL_BYTES = CELL.itemsize
_ISO_TIME = IS_STRING | HAS_TIME | LOOKS_LIKE_TIME


class UncommonEventError(Exception):
    """The event is large, or needs a reading that only `read_events` has, such as a list's."""


class SingleEventReader:
    """Holds the event that it read last.

    `arrays` are a batch's `starts` and `values`, of its cells and then of its tokens. The values
    go on past the event's own.
    """

    def __init__(self, kinds: FieldKinds) -> None:
        self.kinds = kinds
        self.names: tuple[Hashable, ...] = ()
        self._coded, self._parsed = kinds.categories | kinds.texts, kinds.times | kinds.numbers
        self._cells, self._strings = np.zeros(MOST_CELLS, CELL), _StringBuffer()
        cell_starts, token_starts = np.zeros((2, 2), np.int64)
        most = text.MOST_CHARACTERS
        self._tokens, self._scratch = text.token_arrays(most, most, MOST_CELLS)
        self.arrays = cell_starts, self._cells, token_starts, self._tokens
        self._is_code, self._is_text = np.zeros((2, MOST_CELLS), bool)
        self._shapes, self._chosen = np.zeros(MOST_CELLS, np.uint8), np.zeros(MOST_CELLS, np.int64)
        # Python reads and writes through these views, much faster than through the arrays.
        self._cell_bytes = self._cells.view(np.uint8).data
        self._cell_starts, self._token_starts = cell_starts.data, token_starts.data
        self._is_code_bytes = self._is_code.view(np.uint8).data
        self._is_text_bytes = self._is_text.view(np.uint8).data
        self._chosen_items = self._chosen.data

    def read(self, event: Features) -> int:
        """Read an event that `values.plain_event` has made. Returns how many tokens it has."""
        self.names = names = tuple(event)
        if len(names) > MOST_CELLS or has_lists(names):
            raise UncommonEventError
        places, texts = self._pack_values(event)
        self._cell_starts[1], self._token_starts[1] = len(names), 0
        if not texts:
            return 0
        points = self._strings.hold(places, texts)
        has_shapes = find_shapes(*points, self._cells, self._is_code, self._shapes)
        if has_shapes and (derived := self._read_shapes(places, texts)):
            self._pack_derived(derived, places, texts)
            points = self._strings.hold(places, texts)
        self._hash(points, places, texts)
        return self._token_starts[1]

    def as_batch(self, event: Features) -> Batch:
        """A copy of what was read of `event`."""
        cell_starts, cells, token_starts, tokens = self.arrays
        rows = Ragged(cell_starts.copy(), cells[: cell_starts[1]].copy())
        words = Ragged(token_starts.copy(), tokens[: token_starts[1]].copy())
        return Batch(self.names, rows, words, [event])

    def _pack_values(self, event: Features) -> tuple[list[int], list[str]]:
        """Write a cell for each value. Returns the cells that have a text to hash, and those."""
        cells, is_code, places, texts = self._cell_bytes, self._is_code_bytes, [], []
        for field, (name, value) in enumerate(event.items()):
            at = field * _CELL_BYTES
            if type(value) is str:
                time: Any = len(value) > 9 and value[4] == "-" == value[7] and parse_time(value)
                if time:
                    offset = int(time.utcoffset().total_seconds())
                    _pack_cell(cells, at, time.timestamp(), field, _ISO_TIME, offset)
                elif name in self._parsed:
                    raise UncommonEventError
                else:
                    _pack_cell(cells, at, 0.0, field, IS_STRING, 0)
                is_code[field] = 0
            elif value is None or value != value:
                _pack_cell(cells, at, 0.0, field, 0, 0)
                continue
            elif -LONG_ID < value < LONG_ID:
                _pack_cell(cells, at, value, field, IS_NUMBER, 0)
                if name not in self._coded:
                    continue
                value, is_code[field] = as_text(value), 1
            else:
                raise UncommonEventError
            places.append(field)
            texts.append(value)
        return places, texts

    def _read_shapes(self, places: list[int], texts: list[str]) -> dict[str, Any]:
        """Fill in the cells of the strings that have a shape. Returns the values derived."""
        derived = DerivedValues(1)
        for field, string, shape in zip(places, texts, self._shapes.data, strict=False):
            if shape:
                flags, number, offset = read_shape(string, shape, derived, 0, self.names[field])
                cell = number, field, IS_STRING | flags, int(offset)
                _pack_cell(self._cell_bytes, field * _CELL_BYTES, *cell)
        if derived.vectors:
            raise UncommonEventError
        return derived.plain[0]

    def _pack_derived(self, derived: dict[str, Any], places: list[int], texts: list[str]) -> None:
        """Append their cells, and add the strings among them to `places` and `texts`."""
        own, self.names = self.names, (*self.names, *derived)
        if len(self.names) > MOST_CELLS or not derived.keys().isdisjoint(own):
            raise UncommonEventError
        self._cell_starts[1] = len(self.names)
        for field, (name, given) in enumerate(derived.items(), len(own)):
            value, number, flags = read_value(name, given), 0.0, 0
            if isinstance(value, str):
                places.append(field)
                texts.append(value)
            elif value is not None:
                number, flags = value, HAS_NUMBER
            _pack_cell(self._cell_bytes, field * _CELL_BYTES, number, field, flags, 0)

    def _hash(self, points: text.CodePoints, places: list[int], texts: list[str]) -> None:
        """As `text.hash_strings` does."""
        is_text = bytes(map(self.kinds.texts.__contains__, self.names))
        self._is_text_bytes[: len(is_text)] = is_text
        characters, starts, held = points
        classes, cells = text.character_classes(), self._cells
        if count := text.hash_all(
            characters, starts, classes, cells, held, self._is_text, self._chosen
        ):
            chosen = self._chosen_items[:count]
            folded = [text.folded(texts[i]) for i in chosen]
            characters, starts, held = self._strings.hold(map(places.__getitem__, chosen), folded)
            rows = self.arrays[0], held, self.arrays[2]
            text.tokenize_all(characters, starts, classes, *rows, self._tokens, self._scratch)


class _StringBuffer:
    """`CodePoints` in arrays that are used again."""

    def __init__(self) -> None:
        self._characters = np.zeros(text.MOST_CHARACTERS, np.uint32)
        self._numbers = np.zeros(2 * MOST_CELLS + 1, np.int64)  # the starts, then the places
        self._bytes, self._number_bytes = self._characters.view(np.uint8).data, self._numbers.data
        self._by_count: dict[int, tuple[Any, text.CodePoints]] = {}

    def hold(self, places: Any, texts: list[str]) -> text.CodePoints:
        """The result is valid until the next call."""
        data, length = codecs.utf_32_le_encode("".join(texts), "surrogatepass")
        if length > text.MOST_CHARACTERS:
            raise UncommonEventError
        self._bytes[: len(data)] = data
        pack, points = self._by_count.get(len(texts)) or self._add_count(len(texts))
        pack(self._number_bytes, 0, 0, *itertools.accumulate(map(len, texts)), *places)
        return points

    def _add_count(self, count: int) -> tuple[Any, text.CodePoints]:
        starts, places = np.split(self._numbers[: 2 * count + 1], [count + 1])
        points = text.CodePoints(self._characters, starts, places)
        self._by_count[count] = struct.Struct(f"{2 * count + 1}q").pack_into, points
        return self._by_count[count]
