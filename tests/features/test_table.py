"""The hash table of fixed size. Its methods run here as plain Python."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from streamboost.core.growth import carry_over
from streamboost.features.table import ABSENT, Table


def keys(n, seed=0):
    return np.random.default_rng(seed).integers(2**64, size=n, dtype=np.uint64)


def contents(table):
    return {int(table.tag[s]): table.values[s, 0] for s in np.flatnonzero(table.tag)}


def test_a_flood_of_new_keys_spares_those_that_return():
    table, regulars = Table.blank(1, 512, 12 * 512), keys(50)
    for strangers in np.split(keys(20_000, seed=1), 100):
        for key in [*regulars, *regulars, *strangers]:
            table.values[table.claim(key, 1.0), 0] += 1
    assert len(table.tag) == table.used[0] == 512
    assert all(table.values[table.find(key), 0] == 200 for key in regulars)
    assert all(table.find(key) == ABSENT for key in keys(1000, seed=2))


@given(st.integers(0, 10**6), st.integers(1, 300))
def test_growing_keeps_every_key_and_widening_keeps_what_fits(seed, n):
    small, larger, wider = (Table.blank(w, s, 40_000) for w, s in ((1, 100), (1, 9999), (16, 9999)))
    for i, key in enumerate(keys(n, seed)):
        small.values[small.claim(key, 1.0), 0] = i
    carry_over(small, larger)
    carry_over(larger, wider)
    assert len(small.tag) < len(larger.tag) > len(wider.tag)
    assert contents(small) == contents(larger)
    assert contents(wider).items() <= contents(larger).items()
    for i, key in enumerate(keys(n, seed)):
        assert wider.find(key) == ABSENT or wider.values[wider.find(key), 0] == i
    assert sum(wider.find(key) != ABSENT for key in keys(n, seed)) == wider.used[0] > 0
