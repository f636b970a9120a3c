"""Some events in memory, with all that the join keeps of each while it waits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from streamboost.core.batch import Batch
from streamboost.core.jit import Floats, Ints
from streamboost.scoring.predictions import Predictions
from streamboost.scoring.segments import concatenate_keys, no_keys


@dataclass(slots=True, eq=False)
class EventRows:
    """Events as the models take them, with the predictions that their labels will be scored by."""

    numbers: Ints
    batch: Batch
    weights: Floats
    predictions: Predictions
    multiples: Ints  # the events that each stands for: 0 if it was stopped, more if let through
    segments: Ints  # the keys of each one's

    @classmethod
    def of(cls, numbers: Ints, batch: Batch, weights: Floats, made: Predictions) -> "EventRows":
        """Events that stand for themselves, and are in no segment."""
        count = len(numbers)
        return cls(numbers, batch, weights, made, np.ones(count, np.int64), no_keys(count))

    def __len__(self) -> int:
        return len(self.numbers)

    @classmethod
    def concatenate(cls, parts: Sequence["EventRows"]) -> "EventRows":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([part.numbers for part in parts]),
            Batch.concatenate([part.batch for part in parts]),
            np.concatenate([part.weights for part in parts]),
            parts[0].predictions.concatenate([part.predictions for part in parts]),
            np.concatenate([part.multiples for part in parts]),
            concatenate_keys([part.segments for part in parts]),
        )

    def cut(self, start: int, stop: int) -> "EventRows":
        part, batch = slice(start, stop), self.batch.cut(start, stop)
        columns = self.weights[part], self.predictions[part], self.multiples[part]
        return EventRows(self.numbers[part], batch, *columns, self.segments[part])

    def take(self, rows: Ints) -> "EventRows":
        columns = self.weights[rows], self.predictions.take(rows), self.multiples[rows]
        return EventRows(self.numbers[rows], self.batch.take(rows), *columns, self.segments[rows])

    def select(self, numbers: Ints) -> "EventRows":
        """Some of the rows. Both their numbers and the rows' own must rise."""
        if len(numbers) == len(self):
            return self
        rows = self.numbers.searchsorted(numbers)
        if len(rows) and rows[-1] - rows[0] == len(rows) - 1:
            return self.cut(int(rows[0]), int(rows[-1]) + 1)
        return self.take(rows)
