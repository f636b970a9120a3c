"""Uses a label as soon as it comes, for the one thing that cannot bias a model: as a feature.

Models learn an event only when silence has had its time. Meanwhile a merchant's chargebacks are
already known. So each short text field gets a companion, `FIELD:label_rate`: the logarithm of
how many labels its value has drawn lately, over how many would be usual for so many events. It
is fixed when the event is predicted, so an event's own label never reaches it.
"""

import math
import zlib
from array import array
from typing import Any

import cramjam
import numpy as np

RATE_SUFFIX = ":label_rate"
_BITS = 15
_WIDTH = 1 << _BITS
_LONGEST = 64  # characters of a value that may be an id or a category
_PRIOR = 1.0  # labels that are taken to have come as usual
_HALF_LIFE = 2.0  # in units of max_wait_seconds
_RESCALE_AT = 32.0  # half-lives


class LabelRates:
    """Fading counts in two count-min sketches, so any number of values takes the same memory."""

    def __init__(self, max_wait_seconds: float, time_field: str | None) -> None:
        self._half_life, self._time_field = _HALF_LIFE * max_wait_seconds, time_field
        # Each has two rows of cells, and then the total. Instead of fading the old counts, new
        # ones weigh more: `_unit`, which doubles in each half-life after `_epoch`.
        self._events, self._labels = (array("d", [0.0]) * (2 * _WIDTH + 1) for _ in range(2))
        self._epoch = -math.inf
        self._unit = 1.0

    def pass_time(self, clock: float) -> None:
        if not math.isfinite(self._epoch):
            self._epoch = clock
            return
        half_lives = (clock - self._epoch) / self._half_life
        if half_lives > _RESCALE_AT:
            for counts in (self._events, self._labels):
                np.frombuffer(counts)[:] *= 2.0**-half_lives
            self._epoch, half_lives = clock, 0.0
        self._unit = 2.0**half_lives

    def describe(self, features: dict[str, Any], count: bool = False) -> dict[str, float]:
        """The companions of an event's fields. With `count`, the event is then counted."""
        events, labels, prior = self._events, self._labels, _PRIOR * self._unit
        usual, cells = labels[-1] / events[-1] if events[-1] else 0.0, self._cells(features)
        described = {
            name + RATE_SUFFIX: math.log(
                (min(labels[a], labels[b]) + prior) / (min(events[a], events[b]) * usual + prior)
            )
            for name, a, b in cells
        }
        if count:
            self._count(events, cells)
        return described

    def count_label(self, features: dict[str, Any]) -> None:
        """An event has been given a label other than the default."""
        self._count(self._labels, self._cells(features))

    def _count(self, counts: "array[float]", cells: list[tuple[str, int, int]]) -> None:
        counts[-1] += (unit := self._unit)
        for _, a, b in cells:
            counts[a] += unit
            counts[b] += unit

    def _cells(self, features: dict[str, Any]) -> list[tuple[str, int, int]]:
        cells = []
        for name, value in features.items():
            if type(value) is str and len(value) <= _LONGEST and name != self._time_field:
                mixed = zlib.crc32(f"{name}={value}".encode()) * 0x9E3779B97F4A7C15 >> 34
                cells.append((name, mixed % _WIDTH, _WIDTH + (mixed >> _BITS) % _WIDTH))
        return cells

    def dump(self) -> bytes:
        numbers = np.concatenate([self._events, self._labels, [self._epoch, self._unit]])
        return bytes(cramjam.zstd.compress(numbers.tobytes(), level=1))

    def restore(self, data: bytes) -> None:
        numbers = array("d", bytes(cramjam.zstd.decompress(data)))
        self._events, self._labels = numbers[: len(self._events)], numbers[len(self._events) : -2]
        self._epoch, self._unit = numbers[-2:]
