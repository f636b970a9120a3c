"""What `StreamBoost` and `StreamBoostRegressor` have in common: parameters, records and reasons."""

import abc
import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Annotated, Any, TypeVar

from msgspec import Meta

from streamboost.boosters._stack import reasons
from streamboost.core.batch import Batch
from streamboost.core.engine import Engine
from streamboost.core.jit import Floats
from streamboost.core.params import Seed
from streamboost.core.values import Features, is_missing
from streamboost.features.raw_model import RawModel

_E = TypeVar("_E", bound=Engine)


@dataclass(eq=False)
class StackModel(RawModel[_E]):
    seed: Seed = None
    _: KW_ONLY
    window: Annotated[int, Meta(ge=16, le=2**20)] = 25_000

    # The key of `explain_one` that is no field.
    BASELINE = reasons.BASELINE
    _remembers_predictions = True

    @contextlib.contextmanager
    def _leaving_no_trace(self) -> Iterator[Any]:
        with self._engine.lock:
            state: Any = self._engine.state
            state.pending.tmp_paused[0] = True
            try:
                yield state
            finally:
                state.pending.tmp_paused[0] = False

    @abc.abstractmethod
    def _explain_rows(
        self, rows: Floats, label: Any, sparse: Sequence[Sequence[Hashable]] | None
    ) -> reasons.Contributions: ...

    @property
    @abc.abstractmethod
    def _has_reasons(self) -> bool: ...

    def _explain(self, x: Features, label: Any) -> tuple[list[float], dict[Hashable, float]]:
        """The answer for a plain event, and its reasons."""
        with self._engine.lock:
            columns = self._columns
            row, unknown, sparse = columns.write_one(x)
            if unknown:
                names = (name for name, value in x.items() if not is_missing(value))
                columns.warn_if_all_new(names, [key for _, key in unknown])
            found = self._explain_rows(row, label, [sparse.get(0, [])])
            explained = reasons.by_size(found, 0, x) if self._has_reasons else {}
        return found.probabilities[0].tolist(), explained

    def _explain_batch(self, batch: Batch, label: Any) -> reasons.Contributions:
        with self._engine.lock:
            rows, _, sparse = self._columns.write(batch)
            return self._explain_rows(rows, label, [sparse.get(i, []) for i in range(len(batch))])

    @property
    def feature_importances(self) -> dict[Hashable, float]:
        """How much each field has lately moved the scores, largest first.

        The shares sum to 1, or are all 0 at first. The words of a bag share the name "(words)".
        """
        with self._engine.lock:
            return reasons.importances(self._engine.state, self._engine.columns.keys)
