"""Features that arrive one by one, and tables that are large."""

import tracemalloc

import numpy as np
import pytest

from streamboost import learners
from streamboost.boosters.catalog import loads, parse_model
from streamboost.core.saved import dumps
from tests.models.support import QUICK

SPECS = [
    *QUICK,
    "Histogram(n_features=3)",
    "HoeffdingTree(grace_period=3, tau=1, max_size=0.01)",
    pytest.param("FilterBoost(Adaline(), c=2)", marks=pytest.mark.slow),
    pytest.param("FilterBoost(HistogramStump(), c=2)", marks=pytest.mark.slow),
]


def widening(events, every):
    """A new feature or category every so often. The label follows the two newest numbers."""
    random = np.random.default_rng(0)
    for i in range(events):
        step = i // every
        values = random.normal(size=1 + step // 2)
        yield {**dict(enumerate(values)), "shop": str((step + 1) // 2)}, int(values[-2:].sum() > 0)


@pytest.mark.parametrize("spec", SPECS)
def test_spare_features_change_neither_predictions_nor_saved_bytes(spec):
    grown, exact = parse_model(spec, 1), parse_model(spec, 1)
    for x, y in widening(320, every=8):
        assert grown.predict_proba_one(x) == exact.predict_proba_one(x)
        # This one is rebuilt for every new feature.
        exact._engine._max_width = 0
        grown.learn_one(x, y)
        exact.learn_one(x, y)
        if len(x) % 5 == 0:
            assert dumps(grown) == dumps(exact)
            exact = loads(dumps(exact))
    assert dumps(grown) == dumps(exact)


@pytest.mark.parametrize("spec", QUICK)
def test_a_thousand_new_features_rebuild_a_model_a_few_dozen_times(spec):
    model, widths = parse_model(spec, 1), set()
    for i in range(1000):
        model.learn_one({i: 1.0}, i % 2)
        widths.add(model._engine._width)
    assert len(widths) < 40


def test_a_wide_table_is_not_copied():
    X = np.random.default_rng(0).normal(size=(2000, 4000))
    model = learners.GaussianNB(max_features=4000)
    model.learn_many(X[:2], [0, 1])
    tracemalloc.start()
    try:
        model.learn_many(X, np.arange(len(X)) % 2)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2
