"""Events that wait for their labels, and labels that wait for their events."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from streamboost.pipeline.settings import Labels
from streamboost.scoring.predictions import Floats

# What becomes of a label. `late`: its event had expired. `orphan`: its event never came.
LABEL_OUTCOMES = ("matched", "duplicate", "late", "orphan")
# What becomes of an event that is never learned.
EVENT_OUTCOMES = ("expired", "repeated")


@dataclass(slots=True)
class Waiting:
    time: int
    features: bytes  # JSON, which takes a fraction of a dictionary's memory
    weight: float
    predictions: Any = None  # one row of `Scoreboard.run`, set when its batch has run


class _Stored(msgspec.Struct):
    events: list[tuple[str, int, msgspec.Raw, float]]
    early: list[tuple[str, int, Any]]
    gone: list[tuple[str, bool]]
    counts: dict[str, int]


class WaitingRoom:
    """Bounded in number and in age. Times are record timestamps, in milliseconds.

    `counts` holds how often each of `LABEL_OUTCOMES` and `EVENT_OUTCOMES` has happened.
    """

    def __init__(self, settings: Labels) -> None:
        self.events: OrderedDict[str, Waiting] = OrderedDict()
        self.early: OrderedDict[str, tuple[int, Any]] = OrderedDict()
        self.counts: Counter[str] = Counter()
        self._gone: OrderedDict[str, bool] = OrderedDict()  # recent ids: True if labelled
        self._limit = settings.max_waiting
        self._max_wait = settings.max_wait_seconds * 1000
        self._max_early = settings.max_early_seconds * 1000

    @property
    def full_of_events(self) -> bool:
        return len(self.events) >= self._limit

    @property
    def full_of_labels(self) -> bool:
        return len(self.early) >= self._limit

    def add_event(self, key: str, event: Waiting) -> None:
        """Of two events with one id the first stays, since its prediction was made first."""
        if key in self.events:
            self.counts["repeated"] += 1
            return
        self._gone.pop(key, None)
        self.events[key] = event
        while len(self.events) > self._limit:
            self._expire_event(next(iter(self.events)))

    def add_label(self, key: str, time: int, label: Any) -> Waiting | None:
        """The event that waited for this label, if one did."""
        event = self.events.get(key)
        if event is not None:
            if time - event.time <= self._max_wait:
                del self.events[key]
                self._leave(key, labelled=True)
                self.counts["matched"] += 1
                return event
            self._expire_event(key)
        if key in self._gone:
            self.counts["duplicate" if self._gone[key] else "late"] += 1
        elif key in self.early:
            self.counts["duplicate"] += 1
        else:
            self.early[key] = time, label
            while len(self.early) > self._limit:
                self._drop_orphan()
        return None

    def claim_label(self, key: str, usable: Callable[[Any], bool]) -> Any:
        """The label that has overtaken this event, or None."""
        if key not in self.early:
            return None
        _, label = self.early.pop(key)
        if not usable(label):
            self.counts["orphan"] += 1
            return None
        self._leave(key, labelled=True)
        self.counts["matched"] += 1
        return label

    def settle(self, key: str) -> None:
        """Note an event that came with its label, so that no other label teaches it again."""
        if self.events.pop(key, None) is not None:
            self.counts["repeated"] += 1
        if self.early.pop(key, None) is not None:
            self.counts["duplicate"] += 1
        self._leave(key, labelled=True)

    def expire(self, clock: float) -> None:
        while self.events and next(iter(self.events.values())).time < clock - self._max_wait:
            self._expire_event(next(iter(self.events)))
        while self.early and next(iter(self.early.values()))[0] < clock - self._max_early:
            self._drop_orphan()

    def dump(self) -> tuple[bytes, list[Floats]]:
        """JSON, and each waiting event's predictions."""
        stored = _Stored(
            [(key, e.time, msgspec.Raw(e.features), e.weight) for key, e in self.events.items()],
            [(key, *label) for key, label in self.early.items()],
            list(self._gone.items()),
            dict(self.counts),
        )
        return msgspec.json.encode(stored), [event.predictions for event in self.events.values()]

    def restore(self, data: bytes, predictions: Sequence[Floats] | Floats) -> None:
        stored = msgspec.json.decode(data, type=_Stored)
        for (key, time, features, weight), row in zip(stored.events, predictions, strict=True):
            self.events[key] = Waiting(time, bytes(features), weight, row.copy())
        self.early.update((key, (time, label)) for key, time, label in stored.early)
        self._gone.update(stored.gone)
        self.counts.update(stored.counts)

    def _expire_event(self, key: str) -> None:
        del self.events[key]
        self._leave(key, labelled=False)
        self.counts["expired"] += 1

    def _drop_orphan(self) -> None:
        self.early.popitem(last=False)
        self.counts["orphan"] += 1

    def _leave(self, key: str, labelled: bool) -> None:
        self._gone[key] = labelled
        while len(self._gone) > self._limit:
            self._gone.popitem(last=False)


def summary(data: bytes) -> dict[str, int]:
    """What `inspect` shows of a stored waiting room."""
    stored = msgspec.json.decode(data, type=_Stored)
    counts = {name: stored.counts.get(name, 0) for name in (*LABEL_OUTCOMES, *EVENT_OUTCOMES)}
    return {"waiting": len(stored.events), "early": len(stored.early), **counts}
