"""One peer of a gossip network, free of I/O."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from streamboost.gossip import rules

Model = TypeVar("Model")


@dataclass(frozen=True)
class Walker(Generic[Model]):
    """A model on its random walk, with the running score that travels with it."""

    model: Model
    score: float = 0.0
    examples: int = 0
    cycle: float = 0.0
    """When it last learned."""

    @property
    def rank(self) -> float:
        return rules.rank(self.score, self.cycle)


class Node(Generic[Model]):
    """Algorithm 3 of the paper, or Algorithm 1 if not `diverse`, with a best model and a vote.

    `teach` returns a walker that has learned from this node's data, and leaves its argument as it
    was: the same walker may be someone's best. A node starts and repeats `copies` walks at a time.
    `latest` has the last `vote` walkers that came, the current one first.
    """

    def __init__(
        self,
        first: Walker[Model],
        teach: Callable[[Walker[Model]], Walker[Model]],
        diverse: bool = True,
        copies: int = 1,
        vote: int = 1,
    ) -> None:
        self.latest = deque([first], vote)
        self.best = first
        self.queue = [first] * copies if diverse else []
        self._teach = teach
        self._diverse = diverse
        self._copies = copies
        self._idle = 0

    @property
    def current(self) -> Walker[Model]:
        return self.latest[0]

    def receive(self, walker: Walker[Model]) -> None:
        self.latest.appendleft(self._teach(walker))
        self.consider(self.current)
        if self._diverse:
            self.queue.append(self.current)

    def consider(self, candidate: Walker[Model]) -> None:
        if candidate.rank > self.best.rank:
            self.best = candidate

    def take_turn(self) -> list[Walker[Model]]:
        """Run one cycle, and return the walkers to send, each to a random peer."""
        repeat, self._idle = rules.take_turn(self._diverse, bool(self.queue), self._idle)
        leaving, self.queue = self.queue, []
        return [self.current] * self._copies if repeat else leaving
