"""A model's right and wrong answers, counted a batch at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.scoring.counts import Counts
from streamboost.scoring.predictions import Flags, Floats

_SMALLEST_PROBABILITY = 1e-15  # as in River, so that one sure mistake costs 34.5 and not infinity
_ACTUAL, _PREDICTED, _HITS = range(3)


class Tally:
    """Accuracy, kappa, F1 and recall need only the confusion matrix's margins and diagonal."""

    def __init__(self) -> None:
        self._by_class = np.zeros((3, 0), np.int64)
        self._window_hits = np.zeros(0, bool)
        self._log_loss_sum = 0.0
        self._log_loss_events = 0

    def update(
        self,
        labels: NDArray[np.intp],
        answers: NDArray[np.intp],
        hit: Flags,
        given: Floats,
        window: int,
        amount: int = 1,
    ) -> None:
        """`answers` are those of the events that got one, and `hit` says which events' were right.

        `given` has the probability of each label whose class the model knew. An event of another
        class has no log loss. An `amount` of -1 takes events back, from all but the window.
        """
        n_classes = max(labels.max(initial=-1), answers.max(initial=-1)) + 1
        if (missing := n_classes - self._by_class.shape[1]) > 0:
            self._by_class = np.pad(self._by_class, ((0, 0), (0, missing)))
        n_classes = self._by_class.shape[1]
        self._by_class[_ACTUAL] += amount * np.bincount(labels, minlength=n_classes)
        self._by_class[_PREDICTED] += amount * np.bincount(answers, minlength=n_classes)
        self._by_class[_HITS] += amount * np.bincount(labels[hit], minlength=n_classes)

        losses = -amount * np.log(np.maximum(given, _SMALLEST_PROBABILITY))
        if len(losses):
            # Summed strictly in order, so that every split into batches gives the same bits.
            losses[0] += self._log_loss_sum
            self._log_loss_sum = float(losses.cumsum()[-1])
            self._log_loss_events += amount * len(losses)
        if amount > 0:
            self._window_hits = np.concatenate((self._window_hits, hit))[-window:]

    def counts(self, classes: Sequence[Any]) -> Counts:
        actual, predicted, hits = (
            Counter({label: n for label, n in zip(classes, row, strict=False) if n})
            for row in self._by_class.tolist()
        )
        return Counts(
            actual=actual,
            predicted=predicted,
            hits=hits,
            log_loss_sum=self._log_loss_sum,
            log_loss_events=self._log_loss_events,
            window_events=len(self._window_hits),
            window_correct=int(self._window_hits.sum()),
        )

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        header = {"log_loss_sum": self._log_loss_sum, "log_loss_events": self._log_loss_events}
        return header, {"by_class": self._by_class.copy(), "hits": self._window_hits.copy()}

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Tally":
        tally = cls()
        tally._by_class = np.array(arrays["by_class"], np.int64)
        tally._window_hits = np.array(arrays["hits"], bool)
        tally._log_loss_sum = header["log_loss_sum"]
        tally._log_loss_events = header["log_loss_events"]
        return tally
