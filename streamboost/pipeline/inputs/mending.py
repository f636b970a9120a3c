"""The times by which a partition's records are merged, of which some may be wrong.

A time that is too late would hold up all the records behind it, and one that is too early must not
bring forward those before it.
"""

import numpy as np

from streamboost.core.jit import Floats
from streamboost.pipeline.times import DISORDER_SECONDS, NEVER

_LONGEST_RUN = 1000  # of wrong times in a row that are seen through
_NEIGHBOURS = 16  # records behind one that are asked whether its time can be true; a power of 2
LOOKAHEAD = _LONGEST_RUN + 2 * _NEIGHBOURS


def mended_times(given: list[float], last: float) -> Floats:
    """Times that never fall, for consecutive records. `last` is that of the one before them."""
    times = np.array(given, float)
    if not given or (last <= given[0] and (times[1:] >= times[:-1]).all()):
        return times
    known = np.flatnonzero(~np.isnan(times))
    valid = times[known]
    _pull_back_runs(valid, last)
    if len(valid) and valid[: _NEIGHBOURS + 1].max() < last:  # it is `last` that was wrong
        last = valid[0]
    # What is older than the records well before it is late, and says nothing about them.
    reached = np.maximum.accumulate(np.concatenate([[last], _earliest_ahead(valid)]))
    late = valid < reached[np.maximum(np.arange(len(valid)) - _NEIGHBOURS, 0)]
    valid[late] = np.inf
    times[:] = last
    times[known[~late]] = _earliest_ahead(valid)[~late]
    return np.maximum.accumulate(times)


def _earliest_ahead(times: Floats) -> Floats:
    """For each record, the earliest time among it and its neighbours behind."""
    earliest, step = times.copy(), 1
    while step < _NEIGHBOURS:
        earliest[:-step] = np.minimum(earliest[:-step], earliest[step:])
        step *= 2
    earliest[:-1] = np.minimum(times[:-1], earliest[1:])
    return earliest


def _pull_back_runs(times: Floats, last: float) -> None:
    """Give each run of times that are far ahead the time with which the partition goes on."""
    highest_ahead = -_earliest_ahead(-times)
    for stop in np.flatnonzero(highest_ahead[1:] < times[:-1] - DISORDER_SECONDS) + 1:
        resumed, first = times[stop], max(0, int(stop) - _LONGEST_RUN - 1)
        before = np.flatnonzero(times[first:stop] <= resumed + DISORDER_SECONDS)
        start = first + before[-1] + 1 if len(before) else first
        if not 0 < stop - start <= _LONGEST_RUN:
            continue
        if not start and resumed < last - DISORDER_SECONDS and last <= times[0]:
            continue  # it goes on from what was taken, and the step back is to an older time
        run, after = times[start:stop], times[stop : stop + LOOKAHEAD]
        # A replay of old records also steps back, but it soon returns to where it left off.
        returns = np.flatnonzero(after >= run.min())
        outnumbered = (returns[0] if len(returns) else len(after)) > len(run)
        preceding = times[start - 1] if start else last if last <= times[0] else resumed
        jumped = run.min() - max(resumed, preceding) > _NEIGHBOURS * np.ptp(run) / len(run)
        if jumped and (start or last > NEVER or outnumbered or not len(returns)):
            run[:] = resumed
