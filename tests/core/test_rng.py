import numpy as np
import pytest
from scipy import stats

from streamboost.core import rng


def test_draws_are_those_of_splitmix64():
    state = np.array([1234567], np.uint64)
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [rng.uniform(state) for _ in published] == [(n >> 11) / 2**53 for n in published]


@pytest.mark.parametrize("mean", [0.05, 1.0, 9.9, 10.0, 300.0, 1e6, 1e12])
def test_poisson_draws_follow_the_distribution(mean):
    state = rng.seeded(1)
    draws = np.array([rng.poisson(state, mean) for _ in range(20_000)])
    points = np.floor(mean + np.sqrt(mean) * np.arange(-2, 2.5, 0.5))
    found = (draws[:, None] <= points).mean(axis=0)
    assert found == pytest.approx(stats.poisson.cdf(points, mean), abs=0.012)


def test_poisson_at_the_extremes():
    state = rng.seeded(1)
    assert rng.poisson(state, 1e-300) == rng.poisson(state, 0.0) == 0
    assert rng.poisson(state, 1e30) == 1e30


def test_a_larger_table_extends_a_smaller_one():
    small, large = rng.table(5, 3, 4), rng.table(5, 60, 70)
    assert (large[:3, :4] == small).all()
    assert stats.kstest(large.ravel(), "uniform").pvalue > 0.01
    assert not np.isin(rng.table(6, 3, 4), large).any()
