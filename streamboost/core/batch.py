"""A batch of events, read once into typed columns, for every model and every part of a pipeline.

Events need not have the same fields, so the layout is that of a sparse matrix: one *cell* for each
value, in the order of the rows. The columns are those of `CELL`. After a row's own cells come those
that are derived from them: see `features.shapes`.
"""

import functools
import itertools
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import FormatError, InputError
from streamboost.core.jit import Flags, Floats, Ints
from streamboost.core.ragged import Ragged, starts_of
from streamboost.core.values import VALUE_LIMIT, Features, read_value

CELL = np.dtype(
    [
        ("number", "<f8"),  # or a time, in Unix seconds
        ("field", "<i4"),  # an index into the batch's names
        ("flags", "<u4"),
        ("hash", "<u4"),  # the CRC-32 of the value's text in UTF-8
        ("length", "<i4"),  # of that text, in characters
        ("utf8_length", "<i4"),
        ("utc_offset", "<i4"),  # of a time, in seconds
    ]
)
TOKEN = np.dtype("<u4")

# A cell's flags, which are stored. The first two say what the value was; a missing one has none,
# and a derived one neither of them.
IS_NUMBER, IS_STRING = 1, 2
# The others say how else it can be read. `features.reading` sets them.
HAS_HASH = 4  # `hash` and both lengths are filled in
HAS_WORDS = 8  # it looks like text, and not like a code
HAS_TOKENS = 16  # the row's tokens include this cell's
HAS_NUMBER = 32  # a string that spells `number`
HAS_TIME = 64  # a string that spells the time `number`
LOOKS_LIKE_TIME = 128  # in a form that cannot be mistaken for a code
LOOKS_LIKE_NUMBER = 256  # a string with a decimal mark or a currency, which few codes have
HAS_BASE64 = 512  # a string whose bytes in Base64 are the integer `number`
LOOKS_LIKE_BASE64 = 1024  # with padding, unlike a word of four letters
IS_CLOCK = 2048  # `number` is Unix time, because a pipeline says so
IN_LIST = 4096
IS_SUMMARISED = 8192  # a member of a list whose place in it means nothing
IS_VECTOR = 16384  # its tokens are the components of a long list of numbers

_PLAIN_TYPES = frozenset((float, int, bool, str, type(None), np.float64, np.int64))
# A few rows of a batch keep all its names, unless there are more than this.
_FEW_NAMES = 64


class Strings(NamedTuple):
    """The strings among a batch's values, and the index of each one's cell."""

    cells: list[int]
    texts: list[str]


@dataclass(slots=True, eq=False)
class Batch:
    """It is not changed once it has been read, so batches may share their arrays.

    `tokens` has the hashed words of each row's texts: see `features.text`. `events` has the rows
    as dictionaries, for the models that need the strings themselves, or None for a row whose
    strings were not kept.
    """

    names: tuple[Hashable, ...]
    cells: Ragged
    tokens: Ragged
    events: Sequence[Features | None]

    def __len__(self) -> int:
        return len(self.events)

    @property
    def width(self) -> int:
        """About how many cells a row has."""
        return len(self.cells.values) // max(len(self), 1)

    @classmethod
    def from_dicts(cls, events: Sequence[Features]) -> "Batch":
        """Flat events, for models that take numbers and categories. Strings are not hashed."""
        return read_cells(events)[0]

    @classmethod
    def from_numbers(cls, names: Sequence[Hashable], matrix: Any) -> "Batch":
        """A matrix with a column for each name, in which NaN is missing."""
        count, width = matrix.shape
        cells = number_cells(np.asarray(matrix, np.float64).ravel())
        cells["field"].reshape(count, width)[:] = np.arange(width)
        starts, no_tokens = np.arange(count + 1) * width, Ragged.empty_rows(count, TOKEN)
        return cls(tuple(names), Ragged(starts, cells), no_tokens, [None] * count)

    @classmethod
    def concatenate(cls, parts: Sequence["Batch"]) -> "Batch":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        cells, names = Ragged.concatenate([part.cells for part in parts]), parts[0].names
        if any(part.names != names for part in parts):
            names, fields = _number_names([name for part in parts for name in part.names])
            first_fields = starts_of([len(part.names) for part in parts])[:-1]
            shifts = first_fields.repeat([len(part.cells.values) for part in parts])
            cells.values["field"] = fields[cells.values["field"] + shifts]
        events = list(itertools.chain.from_iterable(part.events for part in parts))
        return cls(names, cells, Ragged.concatenate([part.tokens for part in parts]), events)

    def cut(self, start: int, stop: int) -> "Batch":
        """The rows from `start` up to `stop`."""
        stop = min(stop, len(self))
        if (start, stop) == (0, len(self)):
            return self
        cells, tokens = self.cells.cut(start, stop), self.tokens.cut(start, stop)
        return Batch(self.names, cells, tokens, self.events[start:stop])._without_unused_names()

    def take(self, rows: Ints) -> "Batch":
        """These rows, in this order."""
        numbers = rows.tolist()
        if numbers and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
            return self.cut(numbers[0], numbers[-1] + 1)
        events = list(map(self.events.__getitem__, numbers))
        taken = Batch(self.names, self.cells.take(rows), self.tokens.take(rows), events)
        return taken._without_unused_names()

    def with_numbers(self, names: Sequence[Hashable], extra: Ragged) -> "Batch":
        """The same rows with more cells, whose `field` counts in `names`."""
        events = list(self.events)
        if any(event is not None for event in events):
            pairs = iter(zip(_names_of(extra, names), _numbers_of(extra), strict=True))
            more = (dict(itertools.islice(pairs, count)) for count in extra.lengths.tolist())
            events = [x if x is None else {**x, **y} for x, y in zip(events, more, strict=True)]
        return Batch(*self._extended(names, extra), self.tokens, events)

    def with_cells(self, other: "Batch") -> "Batch":
        """The same rows and events, each followed by the cells and tokens of a row of `other`."""
        tokens = self.tokens.extend_rows(other.tokens) if len(other.tokens.values) else self.tokens
        return Batch(*self._extended(other.names, other.cells), tokens, self.events)

    def without_numbers(self, names: Collection[Hashable]) -> "Batch":
        """The same rows without these fields, which `with_numbers` has added."""
        kept = np.array([name not in names for name in self.names], bool)
        if kept.all():
            return self
        chosen = kept[self.cells.values["field"]]
        cells = Ragged(starts_of(chosen)[self.cells.starts], self.cells.values.compress(chosen))
        cells.values["field"] = (kept.cumsum() - 1)[cells.values["field"]]
        events = [x and {k: v for k, v in x.items() if k not in names} for x in self.events]
        return Batch(tuple(itertools.compress(self.names, kept)), cells, self.tokens, events)

    def numbers_of(self, row: int) -> dict[Hashable, float | None]:
        """One row's cells as numbers, by field. A missing one is None."""
        cells = self.cells.cut(row, row + 1)
        return dict(zip(_names_of(cells, self.names), _numbers_of(cells), strict=True))

    def without_events(self) -> "Batch":
        """The same rows with no string left in them."""
        return Batch(self.names, self.cells, self.tokens, [None] * len(self))

    def has_events(self) -> Flags:
        return np.array([event is not None for event in self.events], bool)

    def present_names(self) -> set[Hashable]:
        """The events' own fields that have a value in any row."""
        cells = self.cells.values
        present = cells["flags"] & (IS_NUMBER | IS_STRING) != 0
        return {self.names[j] for j in np.unique(cells["field"][present]).tolist()}

    def dump(self) -> "StoredBatch":
        """The names must be strings, and the events JSON."""
        arrays = self.cells.starts, self.cells.values, self.tokens.starts, self.tokens.values
        events = msgspec.json.encode(self.events) if self.has_events().any() else b""
        fields: list[Any] = [self.names, *(array.tobytes() for array in arrays), events]
        return StoredBatch(*fields)

    @classmethod
    def restore(cls, *parts: "StoredBatch") -> "Batch":
        """The rows of stored batches that have the same names."""
        cells = Ragged.from_bytes([(part.cell_starts, part.cells) for part in parts], CELL)
        tokens = Ragged.from_bytes([(part.token_starts, part.tokens) for part in parts], TOKEN)
        events: list[Features | None] = []
        for part in parts:
            rows = len(part.cell_starts) // cells.starts.itemsize - 1
            events += _decode_events(part.events) if part.events else [None] * rows
        return cls(parts[0].names, cells, tokens, events)

    def check(self) -> None:
        """Refuse a batch from elsewhere that would make compiled code leave its bounds."""
        cells = self.cells.values
        if not (
            self.cells.is_consistent()
            and self.tokens.is_consistent()
            and len(self.cells.starts) == len(self.tokens.starts) == len(self) + 1
            and ((cells["field"] >= 0) & (cells["field"] < len(self.names))).all()
            and (abs(cells["number"]) <= VALUE_LIMIT).all()
        ):
            raise FormatError("its rows are malformed")

    def _extended(
        self, names: Sequence[Hashable], extra: Ragged
    ) -> tuple[tuple[Hashable, ...], Ragged]:
        every_name, fields = _number_names([*self.names, *names])
        renumbered = Ragged(extra.starts, extra.values.copy())
        renumbered.values["field"] = fields[len(self.names) :][extra.values["field"]]
        return every_name, self.cells.extend_rows(renumbered)

    def _without_unused_names(self) -> "Batch":
        """Where names keep changing, as in a bag of words, most of them belong to other rows."""
        if len(self.names) <= max(_FEW_NAMES, self.width):
            return self
        cells = self.cells.values.copy()
        used, cells["field"] = np.unique(cells["field"], return_inverse=True)
        names = tuple(map(self.names.__getitem__, used.tolist()))
        return Batch(names, Ragged(self.cells.starts, cells), self.tokens, self.events)


class StoredBatch(msgspec.Struct, array_like=True):
    """A batch's arrays as little-endian bytes. `events` is JSON, or empty if none was kept."""

    names: tuple[str, ...]
    cell_starts: bytes
    cells: bytes
    token_starts: bytes
    tokens: bytes
    events: bytes


_decode_events = msgspec.json.Decoder(
    list[dict[str, str | int | float | bool | None] | None]
).decode


def read_cells(events: Sequence[Features]) -> tuple[Batch, Strings]:
    """A batch whose numbers are filled in, and the strings that are left to read."""
    try:
        values = list(itertools.chain.from_iterable([event.values() for event in events]))
    except AttributeError:
        kind = next(type(event) for event in events if not hasattr(event, "values"))
        raise InputError(f"features must be a dictionary, not a {kind.__name__}") from None
    keys = list(itertools.chain.from_iterable(events))
    types = set(map(type, values))
    if not types <= _PLAIN_TYPES:
        values, types = list(map(read_value, keys, values)), {str}
    strings = Strings([], [])
    if str in types:
        strings.cells.extend([i for i, value in enumerate(values) if type(value) is str])
        strings.texts.extend(map(values.__getitem__, strings.cells))
        for i in strings.cells:
            values[i] = None
    try:
        cells = number_cells(np.array(values, np.float64))
    except OverflowError:  # an integer too large for a float
        cells = number_cells(np.array(list(map(read_value, keys, values)), np.float64))
    if strings.cells:
        cells["flags"][strings.cells] = IS_STRING
    names, cells["field"] = _number_fields(keys, len(events))
    rows = Ragged(starts_of(list(map(len, events))), cells)
    return Batch(names, rows, Ragged.empty_rows(len(events), TOKEN), events), strings


def number_cells(numbers: Floats) -> NDArray[Any]:
    """Cells of the field 0. NaN and infinity are missing."""
    cells, present = np.zeros(len(numbers), CELL), np.isfinite(numbers)
    cells["flags"] = present  # IS_NUMBER
    np.minimum(np.maximum(numbers, -VALUE_LIMIT), VALUE_LIMIT, out=cells["number"], where=present)
    return cells


def _number_fields(keys: list[Hashable], rows: int) -> tuple[tuple[Hashable, ...], Ints]:
    """`_number_names`, which is quicker if all rows have the same fields in the same order."""
    period = keys[: len(keys) // max(rows, 1)]
    if keys != period * rows:
        return _number_names(keys)
    names, fields = _number_repeated_names(tuple(period), tuple(map(type, period)))
    return names, fields if rows == 1 else np.tile(fields, rows)


@functools.lru_cache(16)
def _number_repeated_names(
    keys: tuple[Hashable, ...], types: tuple[type, ...]
) -> tuple[tuple[Hashable, ...], Ints]:
    """`types` keeps the name 1 apart from 1.0 and True, which equal it."""
    return _number_names(keys)


def _number_names(keys: Sequence[Hashable]) -> tuple[tuple[Hashable, ...], Ints]:
    """The distinct names in order of appearance, and the index of each key among them."""
    numbers = dict(zip(dict.fromkeys(keys), itertools.count(), strict=False))
    return tuple(numbers), np.fromiter(map(numbers.__getitem__, keys), np.int64, len(keys))


def _names_of(cells: Ragged, names: Sequence[Hashable]) -> Iterable[Hashable]:
    return map(names.__getitem__, cells.values["field"].tolist())


def _numbers_of(cells: Ragged) -> list[float | None]:
    numbers, flags = cells.values["number"].tolist(), cells.values["flags"].tolist()
    return [number if present else None for number, present in zip(numbers, flags, strict=True)]
