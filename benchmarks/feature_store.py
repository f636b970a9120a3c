"""What a feature store would know of each event's ids when the event is predicted."""

import itertools

import numpy as np
import pandas as pd

from benchmarks import raw_streams
from benchmarks.raw_streams import Stream

# In labels of the id: all of them, and the spans of two exponential means.
SPANS = np.array([np.inf, 20.0, 3.0])
HOUR = 3600.0


def history(
    stream: Stream, ids: pd.DataFrame, calendar: pd.DataFrame, seconds: np.ndarray
) -> np.ndarray:
    """Features of each id, and fewer of each pair of ids, hour and weekday. For two classes."""
    singles = [_codes(column) for _, column in ids.items()]
    paired = [*singles, *(_codes(column) for _, column in calendar.items())]
    pairs = [_codes(a * (b.max() + 1) + b) for a, b in itertools.combinations(paired, 2)]
    means, count, since_label = _labels_so_far(stream, np.column_stack(singles + pairs), seconds)
    columns = []
    for j, codes in enumerate(singles + pairs):
        since_event = pd.Series(seconds).groupby(codes).diff()
        columns += [means[:, j, 0], means[:, j, 2], count[:, j], since_event]
        if j < len(singles):
            columns += [means[:, j, 1], since_label[:, j], _in_last_hour(codes, seconds)]
    return np.column_stack(columns)


def _codes(values: pd.Series | np.ndarray) -> np.ndarray:
    return pd.factorize(values, use_na_sentinel=False)[0]


def _labels_so_far(
    stream: Stream, codes: np.ndarray, seconds: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each event and key: the known labels' means, their count, and the last one's age."""
    keys = codes + np.r_[0, np.cumsum(codes.max(axis=0) + 1)[:-1]]
    size = keys.max() + 1
    mean, count, last = np.zeros((size, len(SPANS))), np.zeros(size), np.full(size, np.nan)
    means = np.empty((*keys.shape, len(SPANS)), np.float32)
    counts, ages = np.empty((2, *keys.shape), np.float32)
    for asked, taught in raw_streams.blocks(stream):
        block = keys[asked]
        counts[asked], ages[asked] = count[block], seconds[asked, np.newaxis] - last[block]
        means[asked] = np.where(count[block, np.newaxis] > 0, mean[block], np.nan)
        for row in taught:
            own = keys[row]
            count[own] += 1
            mean[own] += (stream.y[row] - mean[own]) / np.minimum(count[own, np.newaxis], SPANS)
            last[own] = seconds[row]
    return means, counts, ages


def _in_last_hour(codes: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """How many earlier events had the same code."""
    order = np.argsort(codes, kind="stable")
    # One line of time, on which the codes follow one another more than an hour apart.
    line = (np.maximum.accumulate(seconds) + codes * (np.ptp(seconds) + 2 * HOUR))[order]
    counts = np.empty(len(codes))
    counts[order] = np.arange(len(line)) - np.searchsorted(line, line - HOUR)
    return counts
