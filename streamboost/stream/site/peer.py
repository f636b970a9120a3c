"""What a site does with gossip: hear peers, teach passing models, pass them on. It does no I/O."""

import logging
import random
import secrets
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from streamboost.core import saved
from streamboost.core.batch import Batch
from streamboost.core.batches import best_labels, learned, run_batch
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError, NewerFormatError
from streamboost.core.scaler import forget_single_values
from streamboost.gossip import messages, reservoir, rules
from streamboost.gossip.node import Node, Walker
from streamboost.gossip.reservoir import Reservoir
from streamboost.gossip.vote import Vote
from streamboost.pipeline.settings import GossipSettings

log = logging.getLogger(__name__)

DROP_REASONS = ("oversized", "malformed", "foreign", "overflow", "unsent")
_LEASE_CYCLES, _MIN_LEASE_SECONDS = 5, 3.0
_MAX_PEERS = 1000
_QUEUE_FACTOR = 4  # a site queues this many times its `walkers`, which bounds the population


class GossipRecord(NamedTuple):
    """A record for the gossip topic. Its key names the peer that the models are for."""

    key: bytes | None
    value: bytes
    models: int


class _ForeignError(InputError):
    """Intact, but from a network that this site is no part of."""


class Peer:
    """A `Node` whose data is a site's reservoirs, and whose models rest as saved bytes.

    Every site reads the whole topic, so a greeting in each cycle does the job of NEWSCAST, and
    the best model spreads with no message of its own: each site sees the others' walkers go by.
    """

    def __init__(
        self,
        site: str,
        start: Classifier,
        settings: GossipSettings,
        reservoirs: Callable[[], Sequence[Reservoir]],
        clock: Callable[[], float] = time.time,
    ) -> None:
        kind = saved.describe(start)
        kind["parameters"].pop("seed", None)
        lease = max(_LEASE_CYCLES * settings.cycle_seconds, _MIN_LEASE_SECONDS)
        self.sender = messages.Sender(f"{site}/{secrets.token_hex(4)}", lease, kind)
        self.received = 0
        self.dropped = Counter(dict.fromkeys(DROP_REASONS, 0))
        self.peers: dict[bytes, float] = {}  # when each one's lease ends
        self._start, self._settings = start, settings
        self._reservoirs, self._clock = reservoirs, clock
        self._classes: set[Any] = set()
        first = Walker(saved.dumps(start))
        self._node = Node(first, self._teach, copies=settings.walkers, vote=settings.vote or 1)
        self._opened = {first.model: start}

    @property
    def best(self) -> Walker[bytes]:
        return self._node.best

    def predictor(self) -> Classifier | Vote:
        """The best model, or the latest ones' vote. It stays equal for as long as they do."""
        voters = list(self._node.latest) if self._settings.vote else []
        wanted, opened = [walker.model for walker in (self.best, *voters)], self._opened
        self._opened = {
            data: opened.get(data) or messages.open_model(data, self._start) for data in wanted
        }
        best, *others = (self._opened[data] for data in wanted)
        return Vote(others, best) if others else best

    def resume(self, walker: Walker[bytes], saved_at: float) -> None:
        """Take up a snapshot's model. Walks that have not begun begin from it."""
        walker = replace(walker, cycle=self._cycle(min(saved_at, self._clock())))
        self._node.consider(walker)
        self._node.latest.appendleft(walker)
        self._node.queue = [queued if queued.examples else walker for queued in self._node.queue]

    def receive(self, key: bytes | None, value: bytes | None) -> None:
        """Take any record of the gossip topic. A bad one is dropped and counted."""
        if key in self.peers and not self._settings.spread_best:
            return
        if value and len(value) > self._settings.max_message_bytes:
            self.drop("oversized", f"a message has {len(value):,} bytes")
            return
        try:
            sender, walkers = messages.decode(value or b"")
            self._hear(sender)
        except InputError as error:
            self._refuse(error)
            return
        if key == self.sender.name.encode():
            self.received += sum(map(self._admit, walkers))
        elif self._settings.spread_best and sender.name != self.sender.name:
            for walker in walkers:
                self._overhear(walker)

    def take_turn(self) -> list[GossipRecord]:
        """Run one cycle, and return the greeting and the models to send."""
        now = self._clock()
        self.peers = {name: end for name, end in self.peers.items() if end > now}
        routes = defaultdict(list)
        for walker in self._node.take_turn():
            if self.peers and walker.examples >= self._settings.min_examples:
                routes[random.choice(list(self.peers))].append(walker)
            elif self._can_teach():
                self._admit(walker)
            else:
                self._node.queue.append(walker)
        records, limit = (
            [GossipRecord(None, messages.encode(self.sender), 0)],
            self._settings.max_message_bytes,
        )
        for name, walkers in routes.items():
            for batch in messages.batches(self.sender, walkers, limit):
                value = messages.encode(self.sender, batch)
                if len(value) > limit:
                    self.drop("oversized", f"this site's own message has {len(value):,} bytes")
                else:
                    records.append(GossipRecord(name, value, len(batch)))
        return records

    def drop(self, reason: str, cause: str, count: int = 1) -> None:
        if count and not self.dropped[reason]:
            log.warning("Dropped gossip as %s, and will only count more: %.300r", reason, cause)
        self.dropped[reason] += count

    def _refuse(self, error: InputError) -> None:
        foreign = isinstance(error, _ForeignError | NewerFormatError)
        self.drop("foreign" if foreign else "malformed", str(error))

    def _hear(self, sender: messages.Sender) -> None:
        if sender.model != self.sender.model:
            raise _ForeignError(f"{sender.name} runs another model, or other parameters")
        name = sender.name.encode(errors="replace")
        if sender.name != self.sender.name and (name in self.peers or len(self.peers) < _MAX_PEERS):
            self.peers[name] = self._clock() + sender.lease_seconds

    def _admit(self, walker: Walker[bytes]) -> bool:
        if len(self._node.queue) >= _QUEUE_FACTOR * self._settings.walkers:
            self.drop("overflow", "too many models came in one cycle")
            return False
        try:
            self._node.receive(walker)
        except InputError as error:
            self._refuse(error)
            return False
        return True

    def _overhear(self, walker: Walker[bytes]) -> None:
        """Only a model that would become the best is worth opening."""
        walker = replace(walker, cycle=self._cycle(self._clock()))
        if walker.rank > self.best.rank:
            try:
                self._open(walker)
            except InputError as error:
                self._refuse(error)
            else:
                self._node.consider(walker)

    def _can_teach(self) -> bool:
        return reservoir.size(self._reservoirs()) >= self._settings.min_examples

    def _cycle(self, seconds: float) -> float:
        """Time in the protocol's unit, in which a model learns one example."""
        return seconds * self._settings.examples_per_visit / self._settings.cycle_seconds

    def _open(self, walker: Walker[bytes]) -> Classifier:
        model = messages.open_model(walker.model, self._start)
        classes = self._classes.union(model.classes)
        if len(classes) > model.max_classes:  # the site's scores have a row for each
            raise _ForeignError("a model would bring the site's classes past max_classes")
        self._classes = classes
        return model

    def _teach(self, walker: Walker[bytes]) -> Walker[bytes]:
        model = self._open(walker)
        walker = replace(walker, cycle=self._cycle(self._clock()))
        if not self._can_teach():
            return walker
        settings = self._settings
        new = walker.examples < settings.min_examples
        count = settings.min_examples if new else settings.examples_per_visit
        features, labels, weights = zip(*reservoir.draw(self._reservoirs(), count), strict=True)
        answers = best_labels(model, run_batch(model, Batch.from_dicts(features), labels, weights))
        messages.require_finite(model)
        forget_single_values(learned(model).arrays)
        score = walker.score
        for answer, label in zip(answers, labels, strict=True):
            # A lone site's models earn nothing, or fitting that one site would make them the best.
            score = rules.next_score(score, bool(self.peers) and bool(answer == label))
        examples = min(walker.examples + count, 2**62)
        return replace(walker, model=saved.dumps(model), score=score, examples=examples)
