"""The join of events with their labels, and what silence means."""

from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np

from streamboost.core.labels import ClassIndex
from streamboost.pipeline.classes import ClassLimits
from streamboost.pipeline.events import fingerprint
from streamboost.pipeline.join.clock import Clock
from streamboost.pipeline.join.ids import EXPIRED, LABELLED, Ids
from streamboost.pipeline.join.rates import LabelRates
from streamboost.pipeline.join.waiting import (
    GONE,
    UNLABELLED,
    Place,
    Waiting,
    WaitingEvents,
    realign,
)
from streamboost.pipeline.parts import StoredPart, as_array
from streamboost.pipeline.settings import Labels
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.times import NEVER, record_times

# What becomes of a label. `late`: its event had waited too long. `orphan`: its event never came.
LABEL_OUTCOMES = ("matched", "duplicate", "late", "orphan")
# What becomes of an event that no label matches. Those `evicted` are among the `expired`.
EVENT_OUTCOMES = ("expired", "repeated", "evicted", "defaulted")


@dataclass
class Joined:
    """Steps, and the waiting events that some of them stand for."""

    steps: Steps = field(default_factory=Steps)
    predicted: list[tuple[int, Waiting]] = field(default_factory=list)
    labelled: list[tuple[int, Waiting]] = field(default_factory=list)
    counts: Counter[str] = field(default_factory=Counter)  # by outcome


class LabelJoin:
    """Turns events and labels, in their merged order, into steps. It is bounded in number and age.

    With `in_order`, a labelled event keeps its place in the queue and is learned when all before
    it have left. Otherwise the class whose labels come first would be learned too often.

    `names` are the models and baselines that predict. `counts` holds how often each of
    `LABEL_OUTCOMES` and `EVENT_OUTCOMES` has happened.
    """

    version = 2

    def __init__(
        self, settings: Labels, time_field: str | None, names: tuple[str, ...], limits: ClassLimits
    ) -> None:
        self.events = WaitingEvents(names)
        self.early: OrderedDict[int, tuple[float, Any]] = OrderedDict()
        self.counts: Counter[str] = Counter()
        self.clock = Clock(settings.idle_seconds)
        self.rates = (
            LabelRates(settings.max_wait_seconds, time_field) if settings.has_rates else None
        )
        self._settings, self._names, self._limits = settings, names, limits
        self._in_order = settings.in_order or settings.default is not None
        self._ids = Ids(settings.max_waiting)
        self._labels = ClassIndex()  # of the events that wait for their turn
        # False from the start, and after an eviction, until the default class is met: others
        # must not be learned ahead of their time then, or they would be all that is learned.
        self._balanced = settings.default is None
        self._partitions = 0
        self._stranded_before = 0
        self._joined = Joined()
        if settings.default is not None:
            limits.add(settings.default)

    @property
    def stranded(self) -> int:
        """Events that came before partitions were added, and still wait for a label."""
        return self.events.count_unlabelled(self._stranded_before) if self._stranded_before else 0

    @property
    def has_news(self) -> bool:
        return bool(self._joined.steps or self._joined.counts)

    def see_partitions(self, count: int) -> bool:
        """Whether the topics have gained partitions, which sends most keys to other ones."""
        grown = 0 < self._partitions < count
        if grown:
            self._stranded_before = self.events.next_number
        self._partitions = count
        return grown

    def add_event(self, key: int, time: float, event: Waiting, label: Any, settled: bool) -> None:
        """`key` is 0 for an event that has no id, which then carries its label."""
        since = self.clock.see_event(time, settled)
        self._release()
        if self.rates:
            event.features |= self.rates.describe(event.features, count=True)
        steps, number = self._joined.steps, self._ids.get(key) if key else None
        waits = number is not None and number >= 0
        if label is None and waits:  # the first stays, since its prediction was made first
            self._joined.counts["repeated"] += 1
            steps.add(event.number, event.features, None, event.weight, ask=True)
            return
        if (
            number is not None
            and waits
            and (first := self.events.find(number)).status == UNLABELLED
        ):
            self._joined.counts["repeated"] += 1
            self.events.mark(first, GONE)
        if key in self.early:
            _, early = self.early.pop(key)
            usable = label is None and self._limits.fits(early)
            self._joined.counts[
                "matched" if usable else "orphan" if label is None else "duplicate"
            ] += 1
            label = early if usable else label
        if label is not None:
            self._accept(event, label)
        if label is not None and not self._in_order:
            steps.add(event.number, event.features, label, event.weight, ask=True)
            if key:
                self._ids.leave(key, LABELLED)
            return
        self._joined.predicted.append((len(steps), event))
        steps.add(event.number, event.features, None, event.weight, ask=True)
        self.events.append(key, since, self._labels.add(label), event)
        if key:
            self._ids.wait(key, event.number)
        if label is not None or len(self.events) > self._settings.max_waiting:
            self._release()

    def add_label(self, key: int, time: float, label: Any, settled: bool) -> None:
        since, number = self.clock.see_label(time, settled), self._ids.get(key)
        if number is None and key not in self.early:
            self.early[key] = since, label
        elif number is None or number < 0:
            self._joined.counts["late" if number == EXPIRED else "duplicate"] += 1
        elif (place := self.events.find(number)).status != UNLABELLED:
            self._joined.counts["duplicate"] += 1
        elif time - self._settings.max_wait_seconds > place.since > NEVER:
            self._joined.counts["late"] += 1
            if self._settings.default is None:
                self._expire(place)
        else:
            self._joined.counts["matched"] += 1
            self._accept(event := self.events.read(place), label)
            if self._in_order:
                self.events.mark(place, self._labels.add(label))
            else:
                self._teach(place, event, label, LABELLED)
        self._release()

    def tick(self, seconds: float, labels_read: bool, events_read: bool, now: float) -> None:
        self.clock.tick(seconds, labels_read, events_read, now)
        self._release()

    def take(self) -> Joined:
        """The steps since the last call. Once their predictions are in, call `events.pack`."""
        joined, self._joined = self._joined, Joined()
        joined.counts = +joined.counts
        self.counts += joined.counts
        return joined

    def _accept(self, event: Waiting, label: Any) -> None:
        self._limits.add(label, event.weight)
        if label == self._settings.default:
            self._balanced = True
        elif self.rates:
            self.rates.count_label(event.features)

    def _release(self) -> None:
        """Let go of the oldest events and labels, for as long as their turn has come."""
        settings, clock = self._settings, self.clock
        if self.rates:
            self.rates.pass_time(clock.time)
        while self.events:
            oldest = self.events.oldest()
            since, seconds = self.events.credible_since(oldest), settings.max_wait_seconds
            due = clock.has_passed(since, seconds) or clock.silence > seconds
            evicted = not due and len(self.events) - clock.unsettled_events > settings.max_waiting
            stranded = oldest.number < self._stranded_before and settings.default is not None
            if oldest.status != UNLABELLED:
                label = self._labels.labels[oldest.status]
                ahead = not (due or self._balanced or label == settings.default)
                if ahead and not evicted:
                    break
                event = self.events.read(oldest)
                if ahead or stranded or not self._limits.fits(label):
                    event.weight = 0.0  # it is scored, but its silent neighbours were not learned
                self._teach(oldest, event, label, LABELLED)
            elif due and settings.default is not None and not stranded:
                self._joined.counts["defaulted"] += 1
                self._teach(oldest, self.events.read(oldest), settings.default, EXPIRED)
            elif due or evicted:
                self._joined.counts["evicted"] += evicted
                self._balanced = settings.default is None
                self._expire(oldest)
            else:
                break
        while self.early and (
            clock.has_passed(next(iter(self.early.values()))[0], settings.max_early_seconds)
            or len(self.early) - clock.unsettled_labels > settings.max_waiting
        ):
            self.early.popitem(last=False)
            self._joined.counts["orphan"] += 1

    def _teach(self, place: Place, event: Waiting, label: Any, fate: int) -> None:
        self._balanced |= label == self._settings.default
        self._limits.add(label, event.weight)
        self._joined.labelled.append((len(self._joined.steps), event))
        self._joined.steps.add(event.number, event.features, label, event.weight, ask=False)
        self._leave(place, fate)

    def _expire(self, place: Place) -> None:
        self._joined.counts["expired"] += 1
        self._leave(place, EXPIRED)

    def _leave(self, place: Place, fate: int) -> None:
        if place.key and self._ids.get(place.key) == place.number:
            self._ids.leave(place.key, fate)
        self.events.mark(place, GONE)

    def dump(self) -> StoredPart:
        events, event_segments = self.events.dump()
        skipped, departed, id_segments = self._ids.departed.dump()
        header = {
            "waiting": len(self.events),
            "early": len(self.early),
            "counts": dict(self.counts),
            "next_number": self.events.next_number,
            "labels": self._labels.labels[:],
            "balanced": self._balanced,
            "partitions": self._partitions,
            "stranded_before": self._stranded_before,
            "clock": self.clock.dump(),
            "event_segments": len(event_segments),
            "departed_skipped": skipped,
        }
        early = [(key, repr(at), y) for key, (at, y) in self.early.items()]
        blobs = {"events": events, "departed": departed, "early": msgspec.json.encode(early)}
        if self.rates:
            blobs["rates"] = self.rates.dump()
        arrays = {name: as_array(data) for name, data in blobs.items()}
        return StoredPart(self.version, header, arrays, [*event_segments, *id_segments])

    def restore(self, stored: StoredPart) -> None:
        if stored.version == 1:
            self._restore_version_1(stored)
            return
        header, arrays, split = stored.header, stored.arrays, stored.header["event_segments"]
        self.counts.update(header["counts"])
        self.clock.restore(header["clock"])
        self._labels = ClassIndex(header["labels"])
        for label in self._labels.labels:
            self._limits.admit(label)
        self._balanced |= header["balanced"]
        self._partitions, self._stranded_before = header["partitions"], header["stranded_before"]
        self.events.restore(
            header["next_number"], arrays["events"].tobytes(), stored.segments[:split]
        )
        departed = arrays["departed"].tobytes()
        self._ids.departed.restore(header["departed_skipped"], departed, stored.segments[split:])
        self._ids.rebuild(*self.events.numbered_keys())
        for key, since, label in msgspec.json.decode(arrays["early"].tobytes()):
            self.early[key] = float(since), label
        if self.rates and "rates" in arrays:
            self.rates.restore(arrays["rates"].tobytes())

    def _restore_version_1(self, stored: StoredPart) -> None:
        """One JSON document, with ids as text, times in milliseconds and no offsets."""
        old = msgspec.json.decode(stored.arrays["json"].tobytes())
        names = tuple(stored.header["names"])
        self.counts.update(old["counts"])
        for name, labelled in old["gone"]:
            self._ids.leave(fingerprint(name), LABELLED if labelled else EXPIRED)
        for (name, at, x, weight), row in zip(
            old["events"], stored.arrays["predictions"], strict=True
        ):
            event = Waiting(len(self.events), x, weight, realign(np.array(row), names, self._names))
            since, key = self.clock.see_event(record_times([at])[0], False), fingerprint(name)
            self.events.append(key, since, UNLABELLED, event)
            self._ids.wait(key, event.number)
        self.events.pack()
        for name, at, label in old["early"]:
            self.early[fingerprint(name)] = self.clock.see_label(at / 1000, False), label


def summary(stored: StoredPart) -> dict[str, int]:
    """What `inspect` shows of a stored join."""
    found = stored.header
    if stored.version == 1:
        old = msgspec.json.decode(stored.arrays["json"].tobytes())
        found = {"waiting": len(old["events"]), "early": len(old["early"]), "counts": old["counts"]}
    counts = {name: found["counts"].get(name, 0) for name in (*LABEL_OUTCOMES, *EVENT_OUTCOMES)}
    return {"waiting": found["waiting"], "early": found["early"], **counts}
