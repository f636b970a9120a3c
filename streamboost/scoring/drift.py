"""River's ADWIN over a model's errors, with a state that can be stored without pickle."""

from collections.abc import Iterable
from typing import Any

import river
from river._river_rust.drift import AdaptiveWindowing

# The detector's bytes are River's private format. Another release starts with an empty window.
STATE_FORMAT = f"river {river.__version__}"


def _detector() -> Any:
    # The compiled core of `drift.ADWIN()`. It has the state, it is three times as fast as its
    # wrapper, and it does not import SciPy's statistics.
    return AdaptiveWindowing(
        delta=0.002, clock=32, max_buckets=5, min_window_length=5, grace_period=10
    )


class DriftAlarms:
    """Counts the times that the error rate has changed, for better or worse."""

    def __init__(self, alarms: int = 0, state: bytes | None = None) -> None:
        self.alarms = alarms
        self._detector = _detector()
        if state is not None:
            self._detector.__setstate__(state)

    def update(self, errors: Iterable[float]) -> None:
        remaining = iter(errors)
        while any(map(self._detector.update, remaining)):
            self.alarms += 1
            self._detector = _detector()

    def state(self) -> bytes:
        return bytes(self._detector.__getstate__())
