"""A prequential run over a finite stream, in batches."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from streamboost.scoring.predictions import Floats
from streamboost.scoring.scoreboard import Scoreboard

# The features, the label to learn or None, and whether to predict first.
Step = tuple[Mapping[str, Any], Any, bool]

_SMALLEST_BATCH, _LARGEST_BATCH = 8, 1024


def replay(board: Scoreboard, models: Mapping[str, Any], steps: Iterable[Step]) -> Iterator[None]:
    """Runs and scores the steps, and pauses after each batch.

    Labels come in the order of their events, in the same step or later. Batches start small, so
    that the learning curve of a short stream has detail.
    """
    steps = iter(steps)
    waiting: deque[Floats] = deque()
    size = _SMALLEST_BATCH
    while batch := list(itertools.islice(steps, size)):
        features, labels, ask = zip(*batch, strict=True)
        predictions = board.run(models, features, labels, ask=ask)
        if waiting or None in labels:
            waiting.extend(itertools.compress(predictions, ask))
            labels = tuple(label for label in labels if label is not None)
            predictions = board.stack([waiting.popleft() for _ in labels])
        board.score(labels, predictions)
        size = min(max(board.events // 50, _SMALLEST_BATCH), _LARGEST_BATCH)
        yield
