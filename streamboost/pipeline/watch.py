"""A watch on the distributions of the features and of the champion's scores. It needs no labels.

The latest hours of event time are compared with the same hours of the day on earlier days, so the
ordinary difference between day and night is no drift.
"""

import math
from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import numpy as np

from streamboost.core.batch import IS_STRING, Batch
from streamboost.pipeline.join.rates import RATE_SUFFIX
from streamboost.pipeline.parts import Gauge, StoredPart
from streamboost.pipeline.times import NEVER
from streamboost.pipeline.watermark import Watermark, follow_times
from streamboost.scoring.predictions import Floats

_HOURS, _HOUR_SECONDS = 24, 3600
_SAMPLE_SECONDS = 7.0  # at least this far apart
_FIRST_DAY_SAMPLES = 8  # an hour, from which the bins are made
_LEAST_SAMPLES = 200  # on either side of a comparison
_DAILY_FADING = 0.8
_WATCHED, _EXPORTED = 32, 5
# A bin for missing values, and eleven for numbers or for categories.
_BINS, _BELOW, _ABOVE, _COMMON = 12, 1, 11, 8
_RARE_BINS = (_BELOW, _ABOVE - 1, _ABOVE)  # shared by all categories but the common ones
_SCORE_BIN = 2.0  # in log-odds
_SCORE_EDGES = [_SCORE_BIN * k for k in range(-5, 5)]
_GOLDEN = 0x9E3779B9  # its multiples are spread evenly over any period that a stream may have


class _Category(int):
    """A string, by its hash."""


def _values(rows: Batch, row: int) -> dict[Any, float | None]:
    """A row's values, by field."""
    cells = rows.cells.values[rows.cells.starts[row] : rows.cells.starts[row + 1]]
    return {
        rows.names[field]: _Category(code) if flags & IS_STRING else number if flags else None
        for number, field, flags, code in cells[["number", "field", "flags", "hash"]].tolist()
    }


def _is_input(name: str) -> bool:
    """Rates of labels are learned, and so are meant to move."""
    return not name.endswith(RATE_SUFFIX)


def _blurred(score: float, number: int) -> float:
    """Log-odds, moved evenly by up to half a bin.

    A model that learns is always shifting its scores a little. Unblurred, a crowd of them that
    crossed a bin's edge would look like a great change.
    """
    log_odds = math.log(max(score, 1e-9) / max(1 - score, 1e-9))
    return log_odds + _SCORE_BIN * (number * math.sqrt(2) % 1 - 0.5)


class _Profile:
    """One value's histograms for each hour of the day: of the latest day, and of those before."""

    def __init__(self) -> None:
        self.hours = 0
        # The first day's numbers, and its categories' hashes. They decide the bins.
        self.numbers: list[float] = []
        self.hashes: list[int] = []
        self._cells = array("H", [0] * (_HOURS * _BINS))  # quicker to count in than NumPy's
        self.latest = np.frombuffer(self._cells, np.uint16).reshape(_HOURS, _BINS)
        self.usual = np.zeros((_HOURS, _BINS), np.float32)

    def add(self, value: float | None, hour: int) -> None:
        """After the first day, `numbers` are the bins' edges and `hashes` the commonest ones."""
        if self.hours < _HOURS:
            self._collect(value)
            return
        if type(value) is _Category:
            common = value in self.hashes
            place = _BELOW + 1 + self.hashes.index(value) if common else _RARE_BINS[value % 3]
        else:
            place = 0 if value is None else _BELOW + bisect_right(self.numbers, value)
        self._cells[hour * _BINS + place] += 1

    def _collect(self, value: float | None) -> None:
        if len(self.numbers) + len(self.hashes) < (self.hours + 1) * _FIRST_DAY_SAMPLES:
            if type(value) is _Category:
                self.hashes.append(int(value))
            elif value is not None:
                self.numbers.append(value)

    def start_hour(self, hour: int) -> None:
        self.hours += 1
        if self.hours == _HOURS:
            self.hashes = [code for code, _ in Counter(self.hashes).most_common(_COMMON)]
            if self.numbers:
                edges = np.quantile(self.numbers, np.linspace(0, 1, 9), method="lower").tolist()
                self.numbers = [*edges, math.nextafter(edges[-1], math.inf)]
        self.usual[hour] = _DAILY_FADING * self.usual[hour] + self.latest[hour]
        self.latest[hour] = 0

    def outgrown(self) -> bool:
        """Whether most numbers now lie beyond the bins, where no further change would show."""
        beyond = self.usual[:, (_BELOW, _ABOVE)].sum()
        return bool(self.numbers) and beyond > max(self.usual.sum() / 2, _LEAST_SAMPLES)

    def drift(self, hour: int) -> float | None:
        """The population stability index of the fewest hours up to `hour` with enough samples.

        What chance alone adds to it, on average, is taken off.
        """
        order = (hour - np.arange(_HOURS)) % _HOURS
        order = order[self.usual[order].sum(axis=1) >= 1]
        latest, usual = self.latest[order].astype(float), self.usual[order].astype(float)
        # Each hour of the earlier days gets the weight that it has among the latest samples.
        weights = latest.sum(axis=1) / usual.sum(axis=1)
        samples = latest.sum(axis=1).cumsum()
        usual_samples = samples**2 / np.maximum((weights * latest.sum(axis=1)).cumsum(), 1e-9)
        enough = np.flatnonzero(np.minimum(samples, usual_samples) >= _LEAST_SAMPLES)
        if not len(enough):
            return None
        last = enough[0]
        counts = np.stack((latest[: last + 1].sum(axis=0), weights[: last + 1] @ usual[: last + 1]))
        counts = counts[:, counts.any(axis=0)] + 0.5
        now, before = counts / counts.sum(axis=1, keepdims=True)
        chance = (len(now) - 1) * (1 / samples[last] + 1 / usual_samples[last])
        return max(float((now - before) @ np.log(now / before) - chance), 0.0)


class DriftWatch:
    """Samples a quarter of the events at most, the same ones in any batches.

    It follows the first 32 fields that it meets. If there are more, the champion's most important
    ones take the place of others as an hour ends. `importances` gives them, the greatest first.
    Scores that are not `probabilities` get their bins from the first day, as a field does.
    """

    version = 1

    def __init__(
        self, importances: Callable[[], Mapping[Hashable, float]], probabilities: bool = True
    ) -> None:
        self._importances, self._probabilities = importances, probabilities
        self._events = 0
        self._watermark = Watermark.restore()
        self._sampled_at = NEVER
        self._profiles: dict[str | None, _Profile] = {}  # None is the score
        self._met: set[str] = set()  # the fields of an event that can add no more profiles

    def observe(self, rows: Batch, times: Floats, scores: Floats) -> None:
        """Takes events that have just been predicted. A score is NaN where there is none."""
        first, self._events = self._events, self._events + len(rows)
        chosen = np.flatnonzero(np.arange(first, self._events) * _GOLDEN & 0xC0000000 == 0)
        reached = np.empty(len(chosen))
        follow_times(self._watermark, times[chosen], float(_HOURS * _HOUR_SECONDS), reached)
        for row, time in zip(chosen.tolist(), reached.tolist(), strict=True):
            self._sampled_at = min(self._sampled_at, time)  # wrong times may have been taken back
            if time > self._sampled_at + _SAMPLE_SECONDS:
                score = None if np.isnan(scores[row]) else scores.item(row)
                if score is not None and self._probabilities:
                    score = _blurred(score, first + row)
                self._sample(time, _values(rows, row), score)

    def gauges(self, champion: str) -> Iterator[Gauge]:
        yield "score_drift", self.score_drift(), {"model": champion}
        for feature, drift in self.feature_drift().items():
            yield "feature_drift", drift, {"feature": feature}

    def score_drift(self) -> float | None:
        return self._drift(None)

    def feature_drift(self) -> dict[str, float]:
        """Of the five most important features, or else of the five that moved most."""
        important = [name for name in self._important() if name in self._profiles][:_EXPORTED]
        found = {name: self._drift(name) for name in important or self._features()}
        drifts = Counter({name: drift for name, drift in found.items() if drift is not None})
        return dict(drifts.most_common(_EXPORTED))

    def dump(self) -> StoredPart:
        header = {
            "events": self._events,
            "profiles": [
                {"name": name, "hours": p.hours, "numbers": [*p.numbers], "hashes": [*p.hashes]}
                for name, p in self._profiles.items()
            ],
        }
        arrays = {
            "times": np.array([self._sampled_at, *self._watermark.dump()]),
            "latest": np.array([profile.latest for profile in self._profiles.values()]),
            "usual": np.array([profile.usual for profile in self._profiles.values()]),
        }
        return StoredPart(self.version, header, arrays)

    def restore(self, stored: StoredPart) -> None:
        self._events = stored.header["events"]
        self._sampled_at, *watermark = stored.arrays["times"].tolist()
        self._watermark = Watermark.restore(watermark)
        self._profiles = {}
        for i, entry in enumerate(stored.header["profiles"]):
            profile = self._profiles[entry["name"]] = _Profile()
            profile.hours = entry["hours"]
            profile.numbers, profile.hashes = [*entry["numbers"]], [*entry["hashes"]]
            profile.latest[:] = stored.arrays["latest"][i]
            profile.usual[:] = stored.arrays["usual"][i]

    def _features(self) -> list[str]:
        return [name for name in self._profiles if name is not None]

    def _important(self) -> list[str]:
        names = [name for name, share in self._importances().items() if share > 0]
        return [name for name in names if isinstance(name, str) and _is_input(name)]

    def _drift(self, name: str | None) -> float | None:
        profile = self._profiles.get(name)
        return profile.drift(int(self._sampled_at // _HOUR_SECONDS)) if profile else None

    def _sample(self, time: float, fields: Mapping[str, Any], score: float | None) -> None:
        hour = int(time // _HOUR_SECONDS)
        if self._profiles and hour > (previous := int(self._sampled_at // _HOUR_SECONDS)):
            self._start_hours(range(max(previous, hour - _HOURS) + 1, hour + 1))
        self._sampled_at = time

        profiles = self._profiles
        if score is not None and None not in profiles:
            profiles[None] = _Profile()
            if self._probabilities:
                profiles[None].hours, profiles[None].numbers = _HOURS, _SCORE_EDGES
        if not fields.keys() <= self._met:
            self._met = set(fields)
            new = [name for name in fields if name not in profiles and _is_input(name)]
            for name in new[: _WATCHED - len(profiles) + (None in profiles)]:
                profiles[name] = _Profile()
        hour %= _HOURS
        for key, profile in profiles.items():
            profile.add(score if key is None else fields.get(key), hour)

    def _start_hours(self, hours: range) -> None:
        for name, profile in self._profiles.items():
            for hour in hours:
                profile.start_hour(hour % _HOURS)
            has_fixed_bins = name is None and self._probabilities
            if not has_fixed_bins and profile.hours % _HOURS < len(hours) and profile.outgrown():
                self._profiles[name] = _Profile()
        if len(self._features()) == _WATCHED:
            important = self._important()[:_EXPORTED]
            spare = [name for name in self._features() if name not in important]
            for name in important:
                if name not in self._profiles:
                    del self._profiles[spare.pop()]
                    self._profiles[name] = _Profile()
