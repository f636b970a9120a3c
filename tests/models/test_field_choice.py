"""No result depends on what fields are called, on idle fields, or on the first events."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamboost.boosters import StreamBoost
from streamboost.boosters.catalog import parse_model
from tests.models.raw import log_losses

N = 4000
START = pd.Timestamp("2026-03-01")


def noisy(signal, random):
    return random.random(len(signal)) < np.where(signal, 0.9, 0.05)


def days(values):
    return pd.to_timedelta(np.round(86_400 * values), "s")


def loss(X, y):
    return log_losses(X, y)[len(y) // 2 :].mean()


def pairs(random, n=N):
    """The label follows a pair of categories, and hardly either alone."""
    a, b = random.integers(12, size=(2, n))
    X = pd.DataFrame({"origin": [f"o{v}" for v in a], "product": [f"p{v}" for v in b]})
    return X, noisy((random.random((12, 12)) < 0.35)[a, b], random)


def ages(random):
    """The label follows the days between two times."""
    time, age = START + days(np.sort(random.uniform(0, 60, N))), random.exponential(60, N)
    return pd.DataFrame({"time": time, "signup": time - days(age)}), noisy(age < 15, random)


IDLE = {
    "constant": lambda random: "same",
    "category": lambda random: [f"v{v}" for v in random.integers(5, size=N)],
    "id": lambda random: [f"v{v}" for v in random.integers(10**9, size=N)],
    "number": lambda random: random.normal(size=N),
    "birthday": lambda random: START - days(random.uniform(7000, 30_000, N)),
    "seldom": lambda random: pd.Series(START + days(random.random(N))).where(
        random.random(N) < 0.1
    ),
}


@settings(max_examples=8, deadline=None, derandomize=True)
@given(
    make=st.sampled_from([pairs, ages]),
    idle=st.lists(st.sampled_from(list(IDLE)), max_size=4),
    envelope=st.integers(0, 14),
    seed=st.integers(0, 1000),
)
@pytest.mark.slow
def test_renaming_and_idle_fields_change_little(make, idle, envelope, seed):
    random = np.random.default_rng(seed)
    X, y = make(random)
    wide = X.assign(**{f"{kind}{i}": IDLE[kind](random) for i, kind in enumerate(idle)})
    wide.columns = [f"f{i}" for i in random.permutation(wide.shape[1])]
    context = {f"setting{i}": "same" for i in range(envelope)}
    events = [{"context": context, "payload": x} for x in wide.to_dict("records")]
    assert loss(events, y) < 1.15 * loss(X, y)


def test_a_pair_is_found_among_many_fields_that_sort_before_it():
    random = np.random.default_rng(0)
    X, y = pairs(random, 2 * N)
    idle = {f"a{i}": [f"v{v}" for v in random.integers(4, size=len(y))] for i in range(16)}
    assert loss(X.assign(**idle), y) < 1.15 * loss(X, y)


def test_it_finds_a_pair_that_begins_to_matter_late():
    random = np.random.default_rng(0)
    X, y = pairs(random, 4 * N)
    codes = random.integers(4, size=(16, len(y)))
    X = X.assign(**{f"a{i}": [f"v{v}" for v in column] for i, column in enumerate(codes)})
    y[:N] = noisy(codes[:12, :N].sum(axis=0) > 18, random)
    assert log_losses(X, y)[-N:].mean() < 0.36  # 0.25 at best, and 0.6 without the pair


def test_a_lone_date_counts_as_its_year_does():
    random = np.random.default_rng(0)
    born = IDLE["birthday"](random)
    y = noisy(born.year >= 1990, random)
    assert loss(pd.DataFrame({"born": born}), y) < 1.1 * loss(pd.DataFrame({"born": born.year}), y)


def test_days_are_counted_between_the_two_times_that_matter():
    random = np.random.default_rng(0)
    X, _ = ages(random)
    wait = random.exponential(2, N)
    X["verified"], y = X.signup + days(wait), noisy(wait < 0.5, random)
    assert loss(X, y) < 1.15 * loss(pd.DataFrame({"wait": wait}), y)


LEAKS = {
    "a copy": lambda y, random: y.astype(int),
    "a status": lambda y, random: np.where(y, "refunded", random.choice(["new", "paid"], len(y))),
    "an amount": lambda y, random: y * random.uniform(5, 50, len(y)),
    "an id for one class": lambda y, random: np.where(y, [f"r{i}" for i in range(len(y))], None),
}


def warnings_of(model, X, y):
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        model.learn_many(X[: len(y) // 2], y[: len(y) // 2])
        for x, label in zip(X[len(y) // 2 :].to_dict("records"), y[len(y) // 2 :], strict=True):
            model.learn_one(x, label)
    return [str(warning.message) for warning in said]


@pytest.mark.parametrize("spec", ["StreamBoost()", "Encoded(OSBoost(GaussianNB(), n_models=3))"])
@pytest.mark.parametrize("leak", LEAKS)
def test_a_field_that_gives_the_label_away_is_named_once(spec, leak):
    random = np.random.default_rng(0)
    y = random.random(N) < 0.1
    X = pd.DataFrame({"amount": random.normal(size=N) + y, "outcome": LEAKS[leak](y, random)})
    (message,) = warnings_of(parse_model(spec, 1), X, y)
    assert "'outcome' alone gives the label away" in message


def test_neither_a_strong_field_nor_labels_in_runs_are_taken_for_a_leak():
    random = np.random.default_rng(0)
    y = np.cumsum(random.random(N) < 0.05) % 2 == 1
    X = pd.DataFrame({"constant": "same", "strong": y ^ (random.random(N) < 0.02)})
    assert warnings_of(StreamBoost(seed=1), X, y) == []
