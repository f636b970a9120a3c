"""What `StreamBoost` learns from ids, and from labels that are late."""

import numpy as np
import pandas as pd
import pytest

from streamboost.boosters import StreamBoost
from streamboost.core.saved import dumps
from tests.models.raw import log_losses


def ids(values):
    return [f"c{value}" for value in values]


@pytest.mark.parametrize(("seed", "slow"), [(0, 8000), (1, 12_000)])
def test_a_quick_class_does_not_mislead_it_once_the_slow_one_has_come(seed, slow):
    n, random = 2 * slow + 3000, np.random.default_rng(seed)
    app, ip = (np.minimum(random.zipf(1.3, n), size) for size in (150, 30_000))
    y = random.random(n) < np.where(app % 17 == 5, 0.06, 0.002)
    time = pd.date_range("2026-03-01", periods=n, freq="10s")
    X = pd.DataFrame({"app": ids(app), "ip": ids(ip), "time": time})
    known = np.arange(n) + np.where(y, 50, slow)
    losses = log_losses(X, y, known)
    for rows in np.array_split(np.arange(slow + 3000, n), 2):
        share = np.array([y[known < start].mean() for start in rows[::100]]).repeat(100)
        by_shares = -np.log(np.where(y[rows], share[: len(rows)], 1 - share[: len(rows)]))
        assert losses[rows].mean() < by_shares.mean()


def test_ids_that_tell_nothing_do_no_harm_to_a_rare_class():
    n, random = 20_000, np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n, 3)), columns=list("abc"))
    y = random.random(n) < 1 / (1 + np.exp(6.5 - 1.5 * X.a - 2 * (abs(X.b) > 1.2)))
    noise = {f"id{size}": ids(random.integers(size, size=n)) for size in (30, 1000, 3000, 8000)}
    model = StreamBoost(seed=1)
    with_ids = log_losses(X.assign(**noise), y, model=model)[n // 4 :].mean()
    assert with_ids < 1.02 * log_losses(X, y)[n // 4 :].mean()
    assert not model._engine.state.encoder.gate.shown.any()


def test_it_believes_the_first_label_of_an_id_where_that_has_paid():
    """Each account comes three times, always with the same label, but for 3% of noise."""
    n, random = 9000, np.random.default_rng(0)
    account = np.arange(n) % 300 + np.arange(n) // 900 * 300
    y = (random.random(n) < 0.3)[account] ^ (random.random(n) < 0.03)
    losses = log_losses(pd.DataFrame({"account": ids(account)}), y)
    # The best that can be done is about 0.19, and the classes' shares give 0.62.
    assert losses[(np.arange(n) > n // 2) & (np.arange(n) % 900 >= 300)].mean() < 0.23


def bursts(n):
    """Fraud comes in bursts on a card that is never seen again."""
    random = np.random.default_rng(0)
    card, y = random.integers(2000, size=n), np.zeros(n, bool)
    for start in range(0, n - 20, 100):
        rows = start + random.choice(20, 5, replace=False)
        card[rows], y[rows] = 2000 + start, True
    time = pd.Timestamp("2026-03-01") + pd.to_timedelta(random.exponential(60, n).cumsum(), "s")
    return pd.DataFrame({"card": ids(card), "time": time}), y


def test_it_sees_a_burst_long_before_its_labels_come():
    X, y = bursts(10_000)
    model = StreamBoost(seed=1)
    losses = log_losses(X, y, np.arange(len(y)) + 1000, model)
    assert losses[6000:].mean() < 0.08  # the classes' shares give 0.2
    assert next(iter(model.feature_importances)) == "card"

    later = X.time.max() + pd.Timedelta(days=1)
    burst = [{"card": "new", "time": later + pd.Timedelta(minutes=3 * i)} for i in range(4)]
    answers = [model.predict_proba_one(x)[True] for x in burst]
    assert answers[-1] > max(0.5, answers[0])
    reasons = model.explain_one(burst[-1], True)
    assert next(iter(reasons)) == "card"
    assert sum(reasons.values()) == pytest.approx(np.log(answers[-1] / (1 - answers[-1])), abs=1e-5)

    # Asking again is no further event.
    before = dumps(model)
    assert [model.predict_proba_one(x)[True] for x in burst] == answers
    assert dumps(model) == before
