"""The scaler, run as plain Python."""

import numpy as np
import pytest

from streamboost.core.scaler import Scaler, forget_single_values

N = 3000


def scaled(values):
    scaler = Scaler.blank(1)
    for value in np.asarray(values, float):
        scaler.update(np.array([value]), 1.0)
    return scaler


def plain_moments(values):
    """Welford's, with no value counted as more than 100 deviations."""
    n = mean = squares = 0.0
    for value in map(float, values):
        if n >= 10 and squares > 0:
            reach = 100 * np.sqrt(squares / n)
            value = min(max(value, mean - reach), mean + reach)
        gap, share = value - mean, 1 / (n + 1)
        n, mean, squares = n + 1, mean + share * gap, squares + n * share * gap * gap
    return n, mean, squares


ORDINARY = {
    "normal": lambda r: r.normal(20, 5, N),
    "amounts": lambda r: r.lognormal(3, 1.5, N),
    "mostly zero": lambda r: r.lognormal(3, 1, N) * (r.random(N) < 0.02),
    "rare category": lambda r: r.random(N) < 0.003,
    "constant": lambda r: np.full(N, 7),
    "clock": lambda r: 1.7e9 + r.exponential(size=N).cumsum(),
    "walk": lambda r: r.normal(size=N).cumsum(),
    "slow wave": lambda r: np.sin(np.arange(N) / 300) + r.normal(0, 1e-4, N),
    "stairs": lambda r: 977 * (np.arange(N) // 31) + np.arange(N),
    "two states": lambda r: 50 * (np.arange(N) // 700 % 2) + r.normal(size=N),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_has_exactly_its_plain_moments(kind, seed):
    values = ORDINARY[kind](np.random.default_rng(seed))
    scaler = scaled(values)
    assert (scaler.weight[0], scaler.mean[0], scaler.squares[0]) == plain_moments(values)


@pytest.mark.parametrize("kind", ["normal", "amounts"])
@pytest.mark.parametrize("wild", [1e30, -1e9])
@pytest.mark.parametrize(
    "rows",
    [[0], [3], range(20), [1000], range(1000, 1020), range(1000, 1300), range(0, N, 100)],
    ids=str,
)
def test_wild_values_leave_the_moments_of_the_others(kind, wild, rows):
    values = ORDINARY[kind](np.random.default_rng(0))
    mean, deviation = values.mean(), values.std()
    values[list(rows)] = wild
    scaler = scaled(values)
    assert scaler.mean[0] == pytest.approx(mean, abs=0.1 * deviation)
    assert scaler.deviation[0] == pytest.approx(deviation, rel=0.3)


@pytest.mark.parametrize("rows", [range(1000, 1100), range(1000, N, 50)], ids=str)
@pytest.mark.parametrize(("kind", "code"), [("normal", -999), ("amounts", 999_999)])
def test_an_error_code_of_a_few_digits_counts_once(kind, code, rows):
    values = ORDINARY[kind](np.random.default_rng(0))
    values[rows] = code
    assert scaled(values).squares[0] == plain_moments(np.delete(values, rows[1:]))[2]


@pytest.mark.parametrize("share", [1, 0.2])
@pytest.mark.parametrize("factor", [1e3, 1e9])
def test_a_lasting_rise_of_scale_is_followed(factor, share):
    random = np.random.default_rng(0)
    values = random.normal(size=N) * (random.random(N) < share)
    values[1000:] *= factor
    assert scaled(values).deviation[0] == pytest.approx(values.std(), rel=0.25)


@pytest.mark.parametrize(("mean", "deviation"), [(0, 1e-3), (2e-5, 5e-6), (1e9, 5)])
def test_a_lasting_fall_of_scale_or_a_jump_is_followed(mean, deviation):
    random = np.random.default_rng(0)
    before = random.normal(20 if mean else 0, 5, 1000)
    scaler = scaled([*before, *random.normal(mean, deviation, 2000)])
    assert scaler.mean[0] == pytest.approx(mean, abs=0.1 * deviation)
    assert scaler.deviation[0] == pytest.approx(deviation, rel=0.1)


def test_single_values_are_forgotten_and_long_runs_kept():
    values = np.random.default_rng(0).normal(size=30)
    short = scaled([*values, 777])
    long = scaled([1e9, *np.zeros(30), 1e9, *values])
    assert 777 in short.guard
    kept = long.guard.copy()
    forget_single_values({"a.scaler.guard": short.guard, "b.scaler.guard": long.guard})
    assert 777 not in short.guard
    assert (long.guard == kept).all()
    assert kept[0, -4:].all()
