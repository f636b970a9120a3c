"""A seeded GoLF network with one record on each node."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batches import learned
from streamboost.core.classifier import Classifier
from streamboost.core.errors import InputError
from streamboost.gossip.kinds import require_travelling
from streamboost.gossip.simulation.failures import Failures
from streamboost.gossip.simulation.lineage import LineageTrainer, Models, examples_learned
from streamboost.gossip.simulation.records import Records
from streamboost.gossip.simulation.routing import Stretch, Versions, route
from streamboost.gossip.simulation.spreading import Spreading

SAMPLE = 100
# Routes of up to this many visits (8 bytes each) are kept. Longer ones are worked out again.
_KEPT_VERSIONS = 100_000_000


class Report(NamedTuple):
    """The network after one cycle. docs/gossip.md defines each figure."""

    cycle: int
    mean_error: float
    best_error: float
    disagreement: float
    lineages: int
    examples: float
    vote_error: float


def checkpoints(last: int) -> list[int]:
    """Five round numbers in each power of ten, and `last`."""
    steps = (digit * 10**power for power in range(1, 10) for digit in (1, 2, 3, 5, 7))
    return [*(step for step in steps if step < last), last]


@dataclass(frozen=True)
class Simulation:
    """`diverse` chooses Algorithm 3 over Algorithm 1. `spread` turns on best-model spreading.

    `vote` is how many of its latest models a node keeps, to predict with their mean probabilities.
    """

    model: Classifier
    records: Records
    cycles: int
    diverse: bool = True
    spread: bool = False
    failures: Failures = field(default_factory=Failures)
    seed: int = 1
    vote: int = 1

    def __post_init__(self) -> None:
        require_travelling(self.model)

    def run(self, progress: Callable[[float], None] = lambda share: None) -> Iterator[Report]:
        """Report at each checkpoint. `progress` hears the share of the work that is done."""
        trainer = LineageTrainer(self.model, self.records)
        if self.spread:
            return self._train_everyone(trainer, progress)
        return self._train_ancestors(trainer, progress)

    def _train_ancestors(
        self, trainer: LineageTrainer, progress: Callable[[float], None]
    ) -> Iterator[Report]:
        """Routes do not depend on what models learn. So a first pass finds the ancestors of the
        sampled models, and a second pass over the same routes trains those alone."""
        ends, kept, versions = [], [], 0
        for stretch, sample, lineages in self._stretches():
            sampled = np.searchsorted(stretch.live, stretch.latest[sample].ravel())
            ends.append((stretch.visits.root[stretch.live], sampled))
            versions += len(stretch.visits.node)
            kept.append((stretch.for_training(), sample, lineages))
            if versions > _KEPT_VERSIONS:
                kept.clear()
            progress(0.5 * stretch.cycle / self.cycles)
        plan, needed = [], np.zeros(0, np.int32)
        for roots, sampled in reversed(ends):
            plan.append(np.union1d(needed, sampled))
            needed = np.unique(roots[plan[-1]])
        models, held = self._first_models(trainer, needed), needed
        for stretch, sample, lineages in kept or self._stretches():
            rows = np.searchsorted(held, np.arange(stretch.roots)).astype(np.int32)
            held = plan.pop()
            wanted = stretch.live[held]
            models, _ = trainer.train(*stretch.visits[:2], models, rows, wanted)
            progress(0.5 + 0.5 * stretch.cycle / self.cycles)
            if len(sample):
                latest = models[np.searchsorted(wanted, stretch.latest[sample])]
                yield self._report(trainer, stretch.cycle, lineages, latest, None)

    def _train_everyone(
        self, trainer: LineageTrainer, progress: Callable[[float], None]
    ) -> Iterator[Report]:
        nodes = len(self.records.y)
        # At worst each node has its latest models, old and new, and one more in flight.
        _require_memory((1 + 2 * self.vote) * nodes * trainer.width * 8)
        models = champions = self._first_models(trainer, np.arange(nodes, dtype=np.int32))
        spreading = Spreading(nodes)
        for stretch, sample, lineages in self._stretches():
            past = *stretch.visits[:2], models, np.arange(stretch.roots, dtype=np.int32)
            models, scores = trainer.train(*past, stretch.live, everyone=True)
            staying, joining = spreading.advance(stretch, scores)
            champions = np.concatenate([champions[staying], trainer.train(*past, joining)[0]])
            del past
            progress(stretch.cycle / self.cycles)
            if len(sample):
                latest = models[np.searchsorted(stretch.live, stretch.latest[sample])]
                best = champions[spreading.best[sample]]
                yield self._report(trainer, stretch.cycle, lineages, latest, best)

    def _first_models(self, trainer: LineageTrainer, nodes: Versions) -> Models:
        seeds = np.random.default_rng(learned(self.model).entropy % 2**64)
        return trainer.blank_models(seeds.integers(2**62, size=len(self.records.y))[nodes].tolist())

    def _stretches(self) -> Iterator[tuple[Stretch, NDArray[np.int64], int]]:
        """Each stretch, the nodes to test at its end, and how many lineages are left."""
        nodes, stops = len(self.records.y), checkpoints(self.cycles)
        origins = np.arange(nodes)
        for stretch in route(nodes, stops, self.diverse, self.failures, self.seed, self.vote):
            origins = origins[stretch.visits.root[stretch.live]]
            sample = np.zeros(0, np.int64)
            if stretch.cycle in stops:
                generator = np.random.default_rng([self.seed, stretch.cycle])
                online = np.flatnonzero(stretch.online | ~stretch.online.any())
                sample = generator.permutation(online)[:SAMPLE]
            yield stretch, sample, len(np.unique(origins))

    def _report(
        self,
        trainer: LineageTrainer,
        cycle: int,
        lineages: int,
        latest: Models,  # (nodes, vote, words)
        best: Models | None,
    ) -> Report:
        truth, current = self.records.test_y, latest[:, 0]
        answers, votes = np.zeros((2, len(latest), len(truth)), np.int64)
        for node, models in enumerate(latest):
            proba = [trainer.predict_test_proba(model) for model in models]
            answers[node], votes[node] = proba[0].argmax(axis=1), np.sum(proba, 0).argmax(axis=1)
        errors = (answers != truth).mean(axis=1)
        best_error = errors.min()
        if best is not None:
            best_error = np.mean([trainer.predict_test(model) != truth for model in best])
        examples = np.mean([examples_learned(model) for model in current])
        figures = float(errors.mean()), float(best_error), _disagreement(answers)
        return Report(cycle, *figures, lineages, float(examples), float((votes != truth).mean()))


def _disagreement(answers: NDArray[np.int64]) -> float:
    """The chance that two of the models answer a test record differently."""
    models, records = answers.shape
    if models < 2:
        return 0.0
    _, alike = np.unique(answers * records + np.arange(records), return_counts=True)
    return 1.0 - float((alike * (alike - 1)).sum()) / (models * (models - 1) * records)


def _require_memory(size: int) -> None:
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > memory:
        raise InputError(
            f"best-model spreading keeps every node's model, which takes about {size / 2**30:.0f} "
            f"GiB here, and this machine has {memory / 2**30:.0f}. Lower max_models, or turn it off"
        )
