"""`StreamBoost`'s compiled reasons, beside their naive twin and in batches."""

import copy
import functools
import random

import numpy as np
import pytest

from streamboost.boosters import StreamBoost
from streamboost.boosters.stream_boost import explain_rows
from streamboost.core.saved import dumps
from streamboost.features.values import plain_event
from tests.models import naive_reasons
from tests.models.raw import payments


def mixed_events(n, seed, classes):
    """Payments with missing fields, a bag of words, and a number in a field of categories."""
    draw = random.Random(seed)
    events, labels = payments(n, seed, classes)
    for x, y in zip(events, labels, strict=True):
        x |= {f"w{draw.randrange(60) + 20 * y}": draw.randint(1, 3) for _ in range(4)}
        if draw.random() < 0.3:
            del x[draw.choice(["shop", "note", "amount", "time"])]
        elif draw.random() < 0.1:
            x["shop"] = 1
    return events, labels


@functools.cache
def trained(classes):
    model = StreamBoost(seed=1)
    model.learn_many(*mixed_events(1500, 0, classes))
    return model


def read(model, x):
    """The reader's row, and the names of its sparse tokens."""
    rows, _, sparse = model._columns.write(model._columns.read([x]))
    return rows[0], sparse.get(0, [])


def stacked(rows):
    width = max(map(len, rows))
    return np.array([np.pad(row, (0, width - len(row)), constant_values=np.nan) for row in rows])


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("label", [None, 1])
def test_reasons_equal_the_naive_twins(classes, label):
    model, with_sparse = trained(classes), 0
    for x in [{}, *mixed_events(40, 1, classes)[0]]:
        found = model.explain_one(x, label)
        p = list(model.predict_proba_one(x).values())
        ranked = np.argsort(np.negative(p), kind="stable").tolist()
        chosen = ranked[0] if label is None else model.classes.index(label)
        ranked.remove(chosen)
        engine, sparse = model._engine, read(model, x)[1]
        naive = naive_reasons.contributions(
            engine.state, engine.columns.keys, sparse, chosen, ranked[0]
        )
        listed = {*plain_event(x), model.BASELINE}
        expected = {name: amount for name, amount in naive.items() if amount or name in listed}
        assert found == pytest.approx(expected, abs=1e-9)
        assert list(found) == list(expected)
        with_sparse += bool(sparse)
    assert with_sparse > 10


@pytest.mark.parametrize("classes", [2, 4])
def test_a_batch_has_the_reasons_of_its_rows_and_leaves_no_trace(classes):
    model, events = trained(classes), mixed_events(30, 2, classes)[0]
    rows, sparse = zip(*(read(model, x) for x in events), strict=True)
    before = dumps(model)
    named = explain_rows(model, stacked(rows), 1, sparse)
    unnamed = explain_rows(model, stacked(rows), 1)
    assert dumps(model) == before
    assert unnamed.fields[-1] == "(words)"
    assert unnamed.amounts[:, -1].any()
    for i, x in enumerate(events):
        p, reasons = list(model.predict_proba_one(x).values()), model.explain_one(x, 1)
        assert named.amounts[i] == pytest.approx([reasons.get(name, 0) for name in named.fields])
        assert named.baseline[i] == pytest.approx(reasons[model.BASELINE])
        for found in named, unnamed:
            assert found.probabilities[i].tolist() == p
            assert model.classes[found.label[i]] == 1
            odds = np.log(p[found.label[i]] / p[found.rival[i]])
            assert found.amounts[i].sum() + found.baseline[i] == pytest.approx(odds, abs=1e-6)


def test_explaining_between_a_prediction_and_its_label_changes_nothing():
    events, labels = mixed_events(20, 3, 2)
    asked, unasked = copy.deepcopy(trained(2)), copy.deepcopy(trained(2))
    for x, y, other in zip(events, labels, reversed(events), strict=True):
        for model in asked, unasked:
            model.predict_one(x)
        asked.explain_one(other)
        for model in asked, unasked:
            model.learn_one(x, y)
    assert dumps(asked) == dumps(unasked)


def test_a_batch_may_be_empty_but_not_narrower_than_the_model():
    model = trained(2)
    columns = len(model._engine.columns.keys)
    assert explain_rows(model, np.zeros((0, columns))).probabilities.shape == (0, 2)
    with pytest.raises(ValueError, match="do not fit the model's columns"):
        explain_rows(model, np.zeros((1, columns - 1)))
