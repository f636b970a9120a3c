"""The prequential scores of named models, beside the baselines'."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.encoding import from_json, to_json
from streamboost.core.errors import FormatError, InputError, NewerFormatError
from streamboost.core.labels import NO_LABEL, ClassIndex
from streamboost.scoring.baselines import BASELINES, Baselines
from streamboost.scoring.counts import Totals
from streamboost.scoring.predictions import Floats
from streamboost.scoring.tally import Tally

_VERSION = 1


class Scoreboard:
    """The scores of one stream or partition. Any split into batches gives the same bits.

    `predictions` adds the baselines' answers, and `score` counts. They are apart because a label
    may come long after its prediction. Between them go predictions as
    float64[rows, len(names), 1 + classes], laid out as `scoring.predictions` describes.

    Parameters
    ----------
    models
        The models' names.
    window
        The number of latest events that the windowed scores cover.
    """

    def __init__(self, models: Iterable[str], window: int = 1000) -> None:
        self.window = window
        self.events = 0
        self.rejected = 0
        self.index = ClassIndex()
        self._baselines = Baselines()
        self._tallies: dict[str, Tally] = {}
        self.set_models(models)

    @property
    def names(self) -> tuple[str, ...]:
        """The models, then the baselines: the second axis of predictions."""
        return tuple(self._tallies)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The labels in the order of their arrival, which never changes."""
        return tuple(y.item() if isinstance(y, np.generic) else y for y in self.index.labels)

    def set_models(self, models: Iterable[str]) -> None:
        """Adds, drops or reorders models. Those that stay keep their scores."""
        names = list(models)
        for name in set(names) & set(BASELINES):
            raise InputError(f"{name!r} is the name of a baseline; give the model another name")
        self._tallies = {name: self._tallies.get(name) or Tally() for name in (*names, *BASELINES)}

    def predictions(self, results: Sequence[Floats], labels: Sequence[Any], ask: Any) -> Floats:
        """The models' `results` beside the baselines', which learn the labels. Scores nothing."""
        indices = self.index.encode(labels)
        out = self._blank(len(labels))
        for position, result in enumerate(results):
            out[:, position, : result.shape[1]] = result
        self._baselines.run(indices, out[:, len(results) :])
        if not all(ask):
            out[~np.asarray(ask, bool)] = np.nan
        return out

    def score(self, labels: Sequence[Any], predictions: Floats) -> None:
        """Counts each label against the predictions in its row. Rows labelled None are skipped."""
        indices = self.index.encode(labels)
        if (new := 1 + len(self.index) - predictions.shape[2]) > 0:
            predictions = np.pad(predictions, ((0, 0), (0, 0), (0, new)), constant_values=np.nan)
        labelled = indices != NO_LABEL
        if not labelled.all():
            indices, predictions = indices[labelled], predictions[labelled]
        self.events += len(indices)
        for position, tally in enumerate(self._tallies.values()):
            tally.update(indices, predictions[:, position], self.window)

    def totals(self) -> Totals:
        counts = {name: tally.counts(self.classes) for name, tally in self._tallies.items()}
        return Totals(self.events, self.rejected, counts)

    def dump(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        """A JSON-able header and copies of the arrays."""
        tallies, arrays = [], {"seen": self._baselines.seen.copy()}
        for position, (name, tally) in enumerate(self._tallies.items()):
            header, parts = tally.dump(len(self.index))
            tallies.append({"name": name, **header})
            arrays.update({f"{position}.{key}": array for key, array in parts.items()})
        return {
            "version": _VERSION,
            "window": self.window,
            "events": self.events,
            "rejected": self.rejected,
            "classes": [to_json(label) for label in self.classes],
            "last_label": self._baselines.last,
            "tallies": tallies,
        }, arrays

    @classmethod
    def restore(cls, header: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "Scoreboard":
        """The inverse of `dump`."""
        try:
            if header["version"] > _VERSION:
                raise NewerFormatError("these scores were stored by a newer streamboost; upgrade")
            board = cls((), header["window"])
            board.events, board.rejected = header["events"], header["rejected"]
            board.index = ClassIndex(from_json(label) for label in header["classes"])
            board._baselines = Baselines(np.array(arrays["seen"]), header["last_label"])
            board._tallies = {}
            for position, tally in enumerate(header["tallies"]):
                prefix = f"{position}."
                parts = {
                    k.removeprefix(prefix): a for k, a in arrays.items() if k.startswith(prefix)
                }
                board._tallies[tally["name"]] = Tally.restore(tally, parts)
        except (KeyError, TypeError) as error:
            raise FormatError(f"the stored scores are incomplete: {error}") from None
        return board

    def _blank(self, n_rows: int) -> Floats:
        return np.full((n_rows, len(self._tallies), 1 + len(self.index)), np.nan)
