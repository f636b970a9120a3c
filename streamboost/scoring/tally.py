"""One model's running counts, updated a batch at a time."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.scoring import drift
from streamboost.scoring.counts import Counts
from streamboost.scoring.predictions import NO_ANSWER, Floats

_SMALLEST_PROBABILITY = 1e-15  # as in River, so that one sure mistake costs 34.5 and not infinity
_ACTUAL, _PREDICTED, _HITS = range(3)
_HIT, _LABEL, _SCORE = range(3)


class Tally:
    """Accuracy, kappa, F1 and recall need only the confusion matrix's margins and diagonal."""

    def __init__(self) -> None:
        self._by_class = np.zeros((3, 0), np.int64)
        self._window = np.zeros((3, 0))
        self._log_loss_sum = 0.0
        self._log_loss_events = 0
        self._drift = drift.DriftAlarms()

    def update(self, labels: NDArray[np.intp], predictions: Floats, window: int) -> None:
        asked = ~np.isnan(predictions[:, 0])
        if not asked.all():
            labels, predictions = labels[asked], predictions[asked]
        n_rows, n_classes = len(labels), predictions.shape[1] - 1
        answers = predictions[:, 0].astype(np.intp)
        hit = answers == labels

        if (missing := n_classes - self._by_class.shape[1]) > 0:
            self._by_class = np.pad(self._by_class, ((0, 0), (0, missing)))
        self._by_class[_ACTUAL] += np.bincount(labels, minlength=n_classes)
        self._by_class[_PREDICTED] += np.bincount(answers - NO_ANSWER, minlength=n_classes + 1)[1:]
        self._by_class[_HITS] += np.bincount(labels[hit], minlength=n_classes)

        # An event of a class that the model had never met has no probability, and no log loss.
        given = predictions[np.arange(n_rows), labels + 1]
        losses = -np.log(np.maximum(given[~np.isnan(given)], _SMALLEST_PROBABILITY))
        if len(losses):
            # Summed strictly in order, so that every split into batches gives the same bits.
            losses[0] += self._log_loss_sum
            self._log_loss_sum = float(losses.cumsum()[-1])
            self._log_loss_events += len(losses)

        recent = np.empty((3, n_rows))
        recent[_HIT], recent[_LABEL] = hit, labels
        recent[_SCORE] = predictions[:, 2] if n_classes > 1 else np.nan
        self._window = np.concatenate((self._window, recent), axis=1)[:, -window:]
        self._drift.update((1.0 - recent[_HIT]).tolist())

    def counts(self, classes: Sequence[Any]) -> Counts:
        actual, predicted, hits = (
            Counter({label: n for label, n in zip(classes, row, strict=False) if n})
            for row in self._by_class.tolist()
        )
        wins, pairs = self._ranked_pairs() if len(classes) == 2 else (0.0, 0)
        return Counts(
            actual=actual,
            predicted=predicted,
            hits=hits,
            log_loss_sum=self._log_loss_sum,
            log_loss_events=self._log_loss_events,
            window_events=self._window.shape[1],
            window_correct=int(self._window[_HIT].sum()),
            window_auc_wins=wins,
            window_auc_pairs=pairs,
            drift_alarms=self._drift.alarms,
        )

    def _ranked_pairs(self) -> tuple[float, int]:
        """Of the window's pairs of events of unlike class: those ranked right (ties half), all."""
        _, labels, scores = self._window[:, ~np.isnan(self._window[_SCORE])]
        negative, positive = np.sort(scores[labels == 0]), scores[labels == 1]
        below = negative.searchsorted(positive, "left") + negative.searchsorted(positive, "right")
        return float(below.sum()) / 2, len(negative) * len(positive)

    def dump(self, n_classes: int) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        header = {
            "log_loss_sum": self._log_loss_sum,
            "log_loss_events": self._log_loss_events,
            "drift_alarms": self._drift.alarms,
            "drift_format": drift.STATE_FORMAT,
        }
        return header, {
            "by_class": np.pad(self._by_class, ((0, 0), (0, n_classes - self._by_class.shape[1]))),
            "window": self._window.copy(),
            "drift": np.frombuffer(self._drift.state(), np.uint8),
        }

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Tally":
        tally = cls()
        tally._by_class = np.array(arrays["by_class"], np.int64)
        tally._window = np.array(arrays["window"], np.float64)
        tally._log_loss_sum = header["log_loss_sum"]
        tally._log_loss_events = header["log_loss_events"]
        readable = header["drift_format"] == drift.STATE_FORMAT
        state = arrays["drift"].tobytes() if readable else None
        tally._drift = drift.DriftAlarms(header["drift_alarms"], state)
        return tally
