import json

import numpy as np
import pytest

from streamboost.features.reading import FieldKinds, read_events
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.watch import DriftWatch

HOUR, START, LARGE = 3600, 1_790_812_800, 0.25


def hour_of_events(hour, size=400, change=None):
    """Nights have a third of the traffic, and other amounts, countries and scores."""
    rng, night = np.random.default_rng(hour), hour % 24 < 6
    size //= 3 if night else 1
    times = START + HOUR * (hour + np.sort(rng.random(size)))
    columns = {
        "time": times,
        "hour": np.full(size, hour % 24),
        "amount": rng.lognormal(3 + 2 * night, 1, size),
        "country": rng.choice(
            ["US", "DE", "BR"], size, p=[0.1, 0.1, 0.8] if night else [0.6, 0.3, 0.1]
        ),
        "card": np.char.add("c", rng.integers(0, 10**6, size).astype(str)),
        "score": rng.beta(1, 20 if night else 200, size),
    }
    if change:
        columns |= change(columns)
    scores, rows = columns.pop("score"), zip(*(c.tolist() for c in columns.values()), strict=True)
    events = [dict(zip(columns, row, strict=True)) for row in rows]
    return read_events(events, FieldKinds()), times, scores


def watched(hours, importances=dict, **how):
    watch = DriftWatch(importances)
    for hour in range(hours):
        watch.observe(*hour_of_events(hour, **how))
    return watch


def moved(watch):
    drifts = {**watch.feature_drift(), "score": watch.score_drift()}
    return {
        name for name, drift in drifts.items() if drift > (2 * LARGE if name == "score" else LARGE)
    }


@pytest.mark.parametrize("size", [100, 2000], ids=["slow", "fast"])
def test_day_and_night_are_no_drift(size):
    watch = watched(47, size=size)
    assert watch.feature_drift() == {}
    for hour in range(47, 100):
        fields, times, scores = hour_of_events(hour, size)
        for start, stop in ((0, size // 20), (size // 20, size)):  # also just after the hour
            watch.observe(fields.cut(start, stop), times[start:stop], scores[start:stop])
            assert hour < 66 or not moved(watch)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("amount", lambda values: values * 3),
        ("amount", lambda values: np.where(np.arange(len(values)) % 2, values, None)),
        ("country", lambda values: np.where(values == "US", "USA", values)),
        ("score", lambda values: values**0.5),
    ],
    ids=["scale", "missing", "category", "score"],
)
def test_a_change_shows_within_hours_and_only_where_it_is(name, change):
    watch = watched(82)
    for hour in range(82, 85):
        watch.observe(*hour_of_events(hour, change=lambda c: {name: change(c[name])}))
    assert moved(watch) == {name}


def test_a_model_that_learns_may_shift_its_crowded_scores_and_its_label_rates():
    watch = DriftWatch(lambda: {"country:label_rate": 0.9, "country": 0.1})
    for hour in range(96):
        fields, times, scores = hour_of_events(
            hour, change=lambda c: {"country:label_rate": c["time"] // 86_400 % 2}
        )
        # To and fro across the edge of a bin, at log-odds of -6.
        watch.observe(fields, times, np.full(len(scores), (0.0023, 0.0027)[hour // 24 % 2]))
    assert (set(watch.feature_drift()), moved(watch)) == ({"country"}, set())


def test_a_lasting_change_becomes_usual_and_the_next_one_shows():
    watch, seen = watched(72, size=150), []
    for hour in range(72, 24 * 12):
        unit = 100 if hour < 24 * 11 else 10_000
        watch.observe(*hour_of_events(hour, 150, lambda c, u=unit: {"amount": c["amount"] * u}))
        if hour % 24 == 23:
            seen.append("amount" in moved(watch))
    assert (seen[0], seen[-2], seen[-1]) == (True, False, True)


def test_important_features_are_watched_among_any_number():
    def wide(columns, factor=1):
        return {f"x{i}": columns["amount"] * factor for i in range(50)}

    importances = {"x49": 0.7, "country": 0.3, "x0": 0.0}
    watch = watched(72, lambda: importances, size=150, change=wide)
    for hour in range(72, 90):
        watch.observe(*hour_of_events(hour, 150, lambda c: wide(c, 10)))
    assert (set(watch.feature_drift()), moved(watch)) == ({"x49", "country"}, {"x49"})
    assert len(watch.dump().arrays["usual"]) == 33


def test_batches_and_restarts_change_no_bit():
    whole, watch = watched(52, size=100), DriftWatch(dict)
    for hour in range(52):
        fields, times, scores = hour_of_events(hour, 100)
        for start in range(0, len(times), 7):
            part = slice(start, start + 7)
            watch.observe(fields.cut(start, start + 7), times[part], scores[part])
        stored, watch = watch.dump(), DriftWatch(dict)
        watch.restore(
            StoredPart(stored.version, json.loads(json.dumps(stored.header)), stored.arrays)
        )
    assert watch.dump().header == whole.dump().header
    np.testing.assert_equal(watch.dump().arrays, whole.dump().arrays)


def test_odd_timestamps_do_not_stop_the_watch():
    watch = DriftWatch(dict)
    for hour in range(85):
        fields, times, scores = hour_of_events(hour)
        times[10], times[20], times[30] = 9e10, float("nan"), 0.0
        watch.observe(fields, times, scores ** (0.5 if hour >= 82 else 1))
    assert moved(watch) == {"score"}
