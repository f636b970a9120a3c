"""Uses a label as soon as it comes, for the one thing that cannot bias a model: as a feature.

Models learn most events days after they came. Meanwhile a merchant's latest chargebacks are
already known. So each short text field gets a companion, `FIELD:label_rate`: the logarithm of
how many labels its value has drawn lately, over how many would be usual for so many events. It
is fixed when the event is predicted, so an event's own label never reaches it.
"""

import functools
import itertools
import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import cramjam
import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import CELL, IS_NUMBER, IS_STRING, Batch
from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, Ints, compiled, kernel
from streamboost.core.ragged import Ragged
from streamboost.core.values import int64
from streamboost.features.text import crc_byte, hashed
from streamboost.pipeline.join.matcher import SIGHTING

RATE_SUFFIX = ":label_rate"
_BITS = 15
_WIDTH = 1 << _BITS
_TOTAL = 2 * _WIDTH
_LONGEST = 64  # characters of a value that may be an id or a category
_PRIOR = 1.0  # labels that are taken to have come as usual
_RESCALE_AT = 2.0**32
_FORGOTTEN = 200.0  # half-lives, after which nothing is left and the unit is still finite
_GOLDEN = 0x9E3779B97F4A7C15 - 2**64  # Fibonacci hashing, which mixes a hash into its high bits
_NO_RATE = -1
_EVENTS, _LABELS = range(2)
_TIME, _UNIT = range(2)


class _RateRows(NamedTuple):
    """A batch's cells, and for each of its fields the hash of "NAME=", or `_NO_RATE`."""

    starts: Ints
    cells: NDArray[Any]
    prefixes: Ints


@compiled
class _RateSketches(NamedTuple):
    """Fading counts in two count-min sketches, so any number of values takes the same memory."""

    counts: Floats  # of events and of labels. Each has two rows of cells, and then the total
    # Instead of fading the old counts, new ones weigh more: by a unit that doubles in each
    # half-life. This holds the time that has been reached, and the unit then.
    scale: Floats

    def pass_time(self, time: float, half_life: float) -> None:
        if time > self.scale[_TIME] > -math.inf:
            half_lives = (time - self.scale[_TIME]) / half_life
            self.scale[_UNIT] *= math.pow(2.0, min(half_lives, _FORGOTTEN))
        self.scale[_TIME] = time
        if self.scale[_UNIT] > _RESCALE_AT:
            for kind in range(2):
                for i in range(_TOTAL + 1):
                    self.counts[kind, i] /= self.scale[_UNIT]
            self.scale[_UNIT] = 1.0

    def describe(self, rows: _RateRows, row: int, out: NDArray[Any], end: int) -> int:
        """Write a row's rates as cells, from `out[end]` on, and return the new end."""
        events, labels = self.counts[_EVENTS], self.counts[_LABELS]
        prior = _PRIOR * self.scale[_UNIT]
        usual = labels[_TOTAL] / events[_TOTAL] if events[_TOTAL] else 0.0
        for i in range(rows.starts[row], rows.starts[row + 1]):
            a, b = _slots(rows, i)
            if a != _NO_RATE:
                drawn, expected = min(labels[a], labels[b]), min(events[a], events[b]) * usual
                out[end]["number"] = math.log((drawn + prior) / (expected + prior))
                out[end]["field"], out[end]["flags"] = rows.cells[i]["field"], IS_NUMBER
                end += 1
        return end

    def unit_at(self, time: float, half_life: float) -> float:
        """What a count weighs that was added then."""
        age = self.scale[_TIME] - time if self.scale[_TIME] > time > -math.inf else 0.0
        return self.scale[_UNIT] * math.pow(2.0, -age / half_life)

    def add(self, kind: int, rows: _RateRows, row: int, amount: float) -> None:
        counts = self.counts[kind]
        counts[_TOTAL] = max(counts[_TOTAL] + amount, 0.0)
        for i in range(rows.starts[row], rows.starts[row + 1]):
            a, b = _slots(rows, i)
            if a != _NO_RATE:
                counts[a], counts[b] = max(counts[a] + amount, 0.0), max(counts[b] + amount, 0.0)


@kernel
def _slots(rows: _RateRows, i: int) -> tuple[int, int]:
    """Where a cell is counted, by the CRC-32 of "NAME=VALUE". `_NO_RATE` if it has no rate."""
    cell = rows.cells[i]
    register = rows.prefixes[cell["field"]]
    if register == _NO_RATE or not cell["flags"] & IS_STRING or cell["length"] > _LONGEST:
        return _NO_RATE, _NO_RATE
    # A CRC is linear: that of two texts is the first's, run through zeros, xor the second's.
    for _ in range(cell["utf8_length"]):
        register = crc_byte(register, 0)
    mixed = (register ^ int64(cell["hash"])) * _GOLDEN >> 64 - 2 * _BITS
    return mixed & _WIDTH - 1, _WIDTH + (mixed >> _BITS & _WIDTH - 1)


def _follow(
    sketches: _RateSketches,
    sightings: NDArray[Any],
    events: _RateRows,
    labelled: _RateRows,
    starts: Ints,
    out: NDArray[Any],
    add: bool,
) -> None:
    """Each sighting stands for the next row of `events` or of `labelled`."""
    event = label = 0
    for i in range(len(sightings)):
        half_life = sightings[i]["half_life"]
        if add:
            sketches.pass_time(sightings[i]["time"], half_life)
        if sightings[i]["is_label"]:
            given_at = sightings[i]["given_at"]
            amount = (
                sketches.scale[_UNIT]
                if math.isnan(given_at)
                else -sketches.unit_at(given_at, half_life)
            )
            sketches.add(_LABELS, labelled, label, amount)
            label += 1
        else:
            starts[event + 1] = sketches.describe(events, event, out, starts[event])
            if add and sightings[i]["is_new"]:
                sketches.add(_EVENTS, events, event, sketches.scale[_UNIT])
            event += 1


class LabelRates:
    def __init__(self, time_field: str | None) -> None:
        counts, scale = np.zeros((2, _TOTAL + 1)), np.array([-math.inf, 1.0])
        self._sketches = _RateSketches(counts, scale)
        self._time_field = time_field

    def follow(self, sightings: NDArray[Any], events: Batch, labelled: Batch) -> Batch:
        """Count events and labels in the order of `sightings`.

        Returns the events, each with the rates as they stood when it came.
        """
        return self._run(sightings, events, labelled, True)

    def describe(self, events: Batch) -> Batch:
        """The events with the rates as they stand. Nothing is counted."""
        return self._run(np.zeros(len(events), SIGHTING), events, events, False)

    def _run(self, sightings: NDArray[Any], events: Batch, labelled: Batch, add: bool) -> Batch:
        starts, cells = (
            np.zeros(len(events) + 1, np.int64),
            np.zeros(len(events.cells.values), CELL),
        )
        rows = self._rows(events), self._rows(labelled)
        follow_sightings(self._sketches, sightings, *rows, starts, cells, add)
        cells = cells[: starts[-1]]
        rated = np.bincount(cells["field"], minlength=len(events.names)) > 0
        cells["field"] = (rated.cumsum() - 1)[cells["field"]]
        names = [
            f"{name}{RATE_SUFFIX}" for name in itertools.compress(events.names, rated.tolist())
        ]
        return events.with_numbers(names, Ragged(starts, cells))

    def _rows(self, batch: Batch) -> _RateRows:
        prefixes = _prefixes(batch.names, self._time_field)
        return _RateRows(batch.cells.starts, batch.cells.values, prefixes)

    def dump(self) -> bytes:
        numbers = np.concatenate([self._sketches.counts.ravel(), self._sketches.scale])
        return bytes(cramjam.zstd.compress(numbers.tobytes(), level=1))

    def restore(self, data: bytes) -> None:
        numbers = np.frombuffer(bytes(cramjam.zstd.decompress(data)))
        self._sketches.counts[:], self._sketches.scale[:] = (
            numbers[:-2].reshape(2, -1),
            numbers[-2:],
        )


@functools.lru_cache(16)
def _prefixes(names: tuple[Hashable, ...], time_field: str | None) -> Ints:
    return np.array([_NO_RATE if n == time_field else hashed(f"{n}=") for n in names], np.int64)


def _examples() -> tuple[Any, ...]:
    integers, cells = np.zeros(1, np.int64), np.zeros(1, CELL)
    sketches, rows = (
        _RateSketches(np.zeros((2, 2)), np.zeros(2)),
        _RateRows(integers, cells, integers),
    )
    return sketches, np.zeros(1, SIGHTING), rows, rows, integers, cells, True


follow_sightings = EntryPoint(_follow, _examples)
