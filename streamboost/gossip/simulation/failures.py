"""What can go wrong in a simulated network: message drop, message delay and churn."""

import csv
import math
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import InputError

_MEAN_SESSION = (900.0, 100.0)  # cycles online and offline: nine nodes in ten are up
_SESSION_SIGMA = 1.5
_QUANTILES = 4096


@dataclass(frozen=True)
class Failures:
    """`delay` is a uniform range in cycles. `sessions` has rows of (online, offline) lengths."""

    drop: float = 0.0
    delay: tuple[float, float] = (0.0, 0.0)
    sessions: NDArray[np.float64] | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.drop <= 1:
            raise InputError(f"drop must be a probability, not {self.drop}")
        if not 0 <= self.delay[0] <= self.delay[1] <= 1000:
            raise InputError(f"delay must be a rising range within 0 to 1000, not {self.delay}")


def all_failures() -> Failures:
    """The paper's scenario, with heavy-tailed sessions in place of its BitTorrent trace."""
    return Failures(drop=0.5, delay=(1.0, 10.0), sessions=heavy_tailed_sessions())


def heavy_tailed_sessions() -> NDArray[np.float64]:
    """Evenly spaced quantiles of log-normal session lengths."""
    normal = NormalDist(sigma=_SESSION_SIGMA)
    lengths = np.exp([normal.inv_cdf((i + 0.5) / _QUANTILES) for i in range(_QUANTILES)])
    return np.outer(lengths / lengths.mean(), _MEAN_SESSION)


def read_sessions(path: Path) -> NDArray[np.float64]:
    """Read a churn trace: a CSV file whose `online` and `offline` columns are lengths in cycles."""
    sessions = []
    with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
        rows = csv.DictReader(file)
        try:
            for row in rows:
                lengths = float(row["online"]), float(row["offline"])
                if not all(0 < length < math.inf for length in lengths):
                    raise ValueError(lengths)
                sessions.append(lengths)
        except (KeyError, TypeError, ValueError, csv.Error):
            raise InputError(
                f"{path}, line {rows.line_num}: a churn trace needs a positive number of cycles "
                "in the columns 'online' and 'offline'"
            ) from None
    if not sessions:
        raise InputError(f"{path}: the churn trace has no sessions")
    return np.array(sessions)
