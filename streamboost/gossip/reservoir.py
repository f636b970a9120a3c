"""A bounded sample of a site's own events, for passing models to learn from."""

import random
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

Example = tuple[dict[str, Any], Any, float]  # features, label, weight


class Reservoir:
    """Once it is full, each new event replaces a random one.

    So an event stays for `capacity` arrivals on average, and the sample follows drift, which a
    uniform sample of all history would not. Events rest as JSON, which makes snapshots cheap.
    """

    def __init__(self, capacity: int, stored: Iterable[bytes] = ()) -> None:
        self.events = list(stored)[:capacity]
        self._capacity = capacity

    def add(self, example: Example) -> None:
        event = msgspec.json.encode(example)
        if len(self.events) < self._capacity:
            self.events.append(event)
        else:
            self.events[random.randrange(self._capacity)] = event


def draw(reservoirs: Sequence[Reservoir], count: int) -> list[Example]:
    """`count` different events, at random from all the reservoirs together."""
    examples = []
    for place in random.sample(range(size(reservoirs)), count):
        for reservoir in reservoirs:
            if place < len(reservoir.events):
                examples.append(msgspec.json.decode(reservoir.events[place]))
                break
            place -= len(reservoir.events)
    return examples


def size(reservoirs: Sequence[Reservoir]) -> int:
    return sum(len(reservoir.events) for reservoir in reservoirs)
