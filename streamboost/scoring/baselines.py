"""The two classifiers that ignore the features, and that a model has to beat."""

import numpy as np
from numpy.typing import NDArray

from streamboost.core.labels import NO_LABEL
from streamboost.scoring.predictions import NO_ANSWER, Floats

BASELINES = ("majority", "last_label")


class Baselines:
    """Answers with the most frequent label so far, and with the latest one.

    The majority's probabilities are the shares of the classes. The last label has none.
    """

    def __init__(self, seen: NDArray[np.int64] | None = None, last: int = NO_ANSWER) -> None:
        self.seen = np.zeros(0, np.int64) if seen is None else seen
        self.last = last

    def run(self, labels: NDArray[np.intp], out: Floats) -> None:
        """Writes the predictions made before each label to out[rows, 2, 1 + classes], all NaN."""
        n_rows, n_classes = len(labels), out.shape[2] - 1
        if n_classes == 0:
            out[:, :, 0] = NO_ANSWER
            return
        labelled = np.flatnonzero(labels != NO_LABEL)

        seen = np.zeros((n_rows + 1, n_classes), np.int64)
        seen[0, : len(self.seen)] = self.seen
        seen[labelled + 1, labels[labelled]] = 1
        np.cumsum(seen, axis=0, out=seen)
        before, self.seen = seen[:-1], seen[-1].copy()
        total = before.sum(axis=1, keepdims=True)
        out[:, 0, 0] = np.where(total[:, 0] > 0, before.argmax(axis=1), NO_ANSWER)
        np.divide(before, total, out=out[:, 0, 1:], where=before > 0)

        history = np.concatenate(([self.last], labels[labelled]))
        out[:, 1, 0] = history[total[:, 0] - total[:1, 0]]
        self.last = int(history[-1])
