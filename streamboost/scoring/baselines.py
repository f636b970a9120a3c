"""The answers that ignore the features, and that a model has to beat."""

import numpy as np
from numpy.typing import NDArray

from streamboost.core.labels import NO_LABEL
from streamboost.scoring.predictions import AmountPredictions, ClassPredictions, Floats

CLASS_BASELINES, AMOUNT_BASELINES = ("majority", "last_label"), ("mean", "last_label")


class ClassBaselines:
    """Answers with the most frequent label so far, and with the latest one.

    The majority's probabilities are the shares of the classes. The last label has none.
    """

    def __init__(self, seen: NDArray[np.int64] | None = None, last: int = NO_LABEL) -> None:
        self.seen = np.zeros(0, np.int64) if seen is None else seen
        self.last = last

    def run(self, labels: NDArray[np.intp], n_classes: int) -> ClassPredictions:
        """The predictions made before each label."""
        out = ClassPredictions.blank(len(labels), len(CLASS_BASELINES), n_classes)
        out.asked[:] = True
        if n_classes == 0:
            return out
        labelled = np.flatnonzero(labels != NO_LABEL)
        majority, last_label = out[:, 0], out[:, 1]

        seen = np.zeros((len(labels) + 1, n_classes), np.int64)
        seen[0, : len(self.seen)] = self.seen
        seen[labelled + 1, labels[labelled]] = 1
        np.cumsum(seen, axis=0, out=seen)
        before, earlier = seen[:-1], (labels != NO_LABEL).cumsum() - (labels != NO_LABEL)
        total, self.seen = earlier + self.seen.sum(), seen[-1].copy()
        majority.answered[:], majority.choice[:] = total > 0, before.argmax(axis=1)
        majority.known[:] = before > 0
        majority.probabilities[:] = before / np.maximum(total, 1)[:, None]

        history = np.concatenate(([self.last], labels[labelled]))
        last_label.answered[:] = history[earlier] != NO_LABEL
        last_label.choice[:] = np.maximum(history[earlier], 0)
        self.last = int(history[-1])
        return out


class AmountBaselines:
    """Answers with the mean of the labels so far, and with the latest one."""

    def __init__(self, count: int = 0, total: float = 0.0, last: float = 0.0) -> None:
        self.count, self.total, self.last = count, total, last

    def run(self, labels: Floats, levels: tuple[float, ...]) -> AmountPredictions:
        """The predictions made before each label. NaN stands for none."""
        labelled = ~np.isnan(labels)
        earlier = labelled.cumsum() - labelled
        # Summed strictly in order, so that every split into batches gives the same bits.
        totals, latest = (
            np.r_[self.total, labels[labelled]].cumsum(),
            np.r_[self.last, labels[labelled]],
        )
        counts = self.count + earlier
        values = np.stack([totals[earlier] / np.maximum(counts, 1), latest[earlier]], axis=1)
        values[counts == 0] = np.nan
        self.count += len(totals) - 1
        self.total, self.last = float(totals[-1]), float(latest[-1])
        return AmountPredictions.of(values, levels)
