"""What StreamBoost promises. How it reads raw values is tested in `tests/features`."""

import math
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamboost.boosters import StreamBoost
from streamboost.boosters._stack.scores import CORRECTION
from streamboost.boosters.catalog import loads, parse_model
from streamboost.core import container
from streamboost.core.batches import peek_batch, read_batch, remembers_predictions, run_batch
from streamboost.core.errors import FormatError, InputError
from streamboost.core.saved import dumps
from streamboost.features.nested import flatten
from tests.models import test_properties as properties
from tests.models.raw import accuracy, payments
from tests.models.support import blobs, check_estimator

SPECS = ["StreamBoost()", "Encoded(OSBoost(GaussianNB(), n_models=3))"]
values = st.one_of(
    properties.values,
    st.text(max_size=8),
    st.sampled_from(["two words", "2026-03-01T10:00:00Z", [1, "a"], {"x": 2.5}]),
    st.datetimes(),
)
examples = st.tuples(
    st.dictionaries(st.sampled_from(["a", "b", "c", 0]), values, min_size=1),
    st.sampled_from(["p", "q", 7, False]),
    st.sampled_from([1.0, 1.0, 1.0, 0.3, 40.0, 5e-324, 1e300]),
)


def late(n, delay):
    """The row and whether it is asked for, of each step when labels are `delay` events late."""
    steps = [(j, ask) for i in range(n) for j, ask in ((i, True), (i - delay, False)) if j >= 0]
    return map(np.array, zip(*steps, strict=True))


def run_late(model, X, y, delay):
    rows, ask = late(len(y), delay)
    labels = [None if asked else int(y[row]) for row, asked in zip(rows, ask, strict=True)]
    return run_batch(model, read_batch(model, X[rows]), labels, ask=ask)[ask]


@pytest.mark.parametrize("spec", SPECS)
def test_rivers_checks_pass(spec):
    model = parse_model(spec)
    assert not model._unit_test_skips()
    check_estimator(model)


@pytest.mark.parametrize("spec", SPECS)
@settings(max_examples=25)
@given(stream=st.lists(examples, min_size=5, max_size=30), data=st.data())
def test_batches_and_reloads_equal_row_by_row(spec, stream, data):
    one, expected = parse_model(spec, 1), []
    for x, y, w in stream:
        properties.assert_distribution(one.predict_proba_one(x), one.classes)
        expected.append(one.predict_one(x))
        one.learn_one(x, y, w)

    many, found = parse_model(spec, 1), []
    cuts = sorted(data.draw(st.sets(st.integers(1, len(stream) - 1), max_size=3)))
    for start, stop in zip([0, *cuts], [*cuts, len(stream)], strict=True):
        X, y, w = zip(*stream[start:stop], strict=True)
        found += list(many.predict_then_learn(list(X), y, w))
        many = pickle.loads(pickle.dumps(loads(dumps(many))))
    assert found == expected
    assert dumps(many) == dumps(one)


@pytest.mark.parametrize("spec", SPECS)
def test_it_learns_raw_events_alike_from_frames_and_dictionaries(spec):
    events, labels = payments(3000)
    asked, unasked = parse_model(spec, 1), parse_model(spec, 1)
    assert accuracy(asked, pd.DataFrame(events), labels) > 0.8
    for x, y in zip(events, labels, strict=True):
        unasked.learn_one(x, y)
    assert dumps(asked) == dumps(unasked)


def test_an_array_of_numbers_gives_the_model_of_its_rows():
    X, y = blobs(600, missing=0.1)
    many, one = StreamBoost(seed=1), StreamBoost(seed=1)
    many.learn_many(X, y)
    for row, label in zip(X.tolist(), y, strict=True):
        one.learn_one(dict(enumerate(row)), label)
    assert dumps(many) == dumps(one)


def test_it_resumes_bit_for_bit_while_labels_are_late_and_its_window_is_full():
    events, labels = payments(1500, classes=3)
    rows, ask = late(len(events), 200)

    def feed(model, part):
        taught = [None if ask[i] else labels[rows[i]] for i in part]
        batch = read_batch(model, [events[rows[i]] for i in part])
        return run_batch(model, batch, taught, ask=ask[part])

    whole, pieces = StreamBoost(seed=1, window=300), StreamBoost(seed=1, window=300)
    expected = feed(whole, np.arange(len(rows)))
    for part in np.array_split(np.arange(len(rows)), 7):
        found = feed(pieces, part)
        assert found.tolist() == expected[part, : found.shape[1]].tolist()
        pieces = loads(dumps(pieces))
    assert dumps(pieces) == dumps(whole)


def test_predicting_changes_no_answer_where_activity_tells_nothing():
    events, labels = payments(4000)
    model = StreamBoost(seed=1)
    model.learn_many(events[:3000], labels[:3000])
    before = loads(dumps(model)).predict_proba_one(events[-1])
    model.predict_proba_many(events[:-1])
    assert model.predict_proba_one(events[-1]) == before


@pytest.mark.parametrize("spec", SPECS)
def test_a_peek_gives_the_same_answers_and_leaves_no_trace(spec):
    events, labels = payments(300)
    model = parse_model(spec, 1)
    rows = read_batch(model, [{"new": "x"}, *events])
    model.learn_many(events[:200], labels[:200])
    before, peeked = dumps(model), peek_batch(model, rows)
    assert dumps(model) == before
    assert peeked.tolist() == run_batch(model, rows, [None] * len(rows)).tolist()
    assert (dumps(model) != before) == remembers_predictions(model)


def runs(n):
    """Labels in runs of about 20, of which the features tell a little."""
    random = np.random.default_rng(0)
    y = np.cumsum(random.random(n) < 0.05) % 2
    return random.normal(size=(n, 3)) + [0.5, 0, 0] * y[:, None], y


def test_it_follows_runs_of_labels_only_if_they_come_in_time():
    X, y = runs(8000)
    losses = []
    for delay in 0, 200:
        model = StreamBoost(seed=1)
        p = run_late(model, X, y, delay)
        columns = np.argsort(model.classes)[y]
        losses.append(-np.log(p[np.arange(len(y)), columns][4000:]).mean())
    assert losses[0] < 0.5
    assert losses[1] < 0.75


def test_labels_that_outlast_most_of_the_kept_predictions_do_not_mislead_it():
    X, y = runs(8000)
    waited, prompt = StreamBoost(seed=1), StreamBoost(seed=1)
    for model in waited, prompt:
        model.learn_many(X[:20], [0, 1] * 10)
    size, random = waited._nbytes, np.random.default_rng(1)
    waited.predict_proba_many(np.r_[X, random.normal(size=(20_000, 3))])
    assert waited._nbytes == size
    for model in waited, prompt:
        model.learn_many(X, y)
    trust = [model._engine.state.mixer.weight[CORRECTION] for model in (waited, prompt)]
    assert trust[0] < 0.5 * trust[1]


def test_a_class_rarer_than_its_window_is_long_is_kept_and_found():
    X = np.random.default_rng(1).normal(size=(30_000, 4))
    y = np.zeros(len(X), int)
    y[1500::2500] = 1
    X[y == 1, 0] += 7
    model = StreamBoost(seed=1, window=2000)
    said = model.predict_then_learn(X, y)
    assert (said[y == 1] == 1).sum() >= 8
    assert (said[y == 0] == 1).sum() <= 2
    window = model._engine.state.long.window
    assert window.y.sum() == y.sum()
    assert window.weight.sum() == pytest.approx(len(y), rel=0.25)


def test_a_run_of_chargebacks_does_not_flag_everything():
    random = np.random.default_rng(1)
    X = random.normal(size=(30_000, 5))
    y = random.random(len(X)) < 1 / (1 + np.exp(7 - 2 * X[:, 0]))
    model = StreamBoost(seed=1)
    model.learn_many(X[:20_000], y[:20_000])
    model.learn_many(X[20_000:][y[20_000:]][:15], [True] * 15)
    assert model.predict_many(X[-3000:]).mean() < 0.02


def test_it_recovers_from_drift():
    X = np.random.default_rng(0).uniform(-1, 1, (12_000, 4))
    y = np.r_[X[:10_000, 0] * X[:10_000, 1], X[10_000:, 2] * X[10_000:, 3]] > 0
    assert accuracy(StreamBoost(seed=1), X, y) > 0.92


@pytest.mark.parametrize("scale", [1e-6, 1e6])
def test_weights_set_the_odds_whatever_their_scale(scale):
    random = np.random.default_rng(0)
    X, y = random.normal(size=(4000, 2)), random.random(4000) < 0.5
    model = StreamBoost(seed=1)
    model.learn_many(X, y, scale * np.where(y, 4.0, 1.0))
    assert model.predict_proba_many(X)[True].mean() == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("classes", [2, 4])
def test_reasons_are_the_fields_and_add_up_to_the_answer(classes):
    events, labels = payments(3000, classes=classes)
    model = StreamBoost(seed=1)
    model.learn_many(events, labels)
    model.predict_one(events[0])
    before, baselines = dumps(model), []
    probes = payments(40, seed=1)[0]
    model.explain_one(probes[0])
    model.debug_one(probes[0])
    assert dumps(model) == before
    for x in probes:
        reasons, for_one = model.explain_one(x), model.explain_one(x, 1)
        p = model.predict_proba_one(x)
        best, second = sorted(p.values(), reverse=True)[:2]
        assert set(reasons) == {*flatten(x), model.BASELINE}
        assert sum(reasons.values()) == pytest.approx(math.log(best / second), abs=1e-6)
        rival = max(p.keys() - {1}, key=p.get)
        assert sum(for_one.values()) == pytest.approx(math.log(p[1] / p[rival]), abs=1e-6)
        if rival == 0:
            baselines.append(for_one[model.BASELINE])
    # Nothing that depends on the event is left over in the baseline.
    assert len(baselines) > 5
    assert np.ptp(baselines) < 1e-3


def test_reasons_and_importances_name_the_fields_that_matter():
    model = StreamBoost(seed=1)
    assert (model.explain_one({}), model.debug_one({}), model.feature_importances) == ({}, None, {})
    events, labels = payments(4000)
    model.learn_many(events, labels)
    shares = model.feature_importances
    assert set(list(shares)[:4]) == {"shop", "time", "note", "amount"}
    assert shares["id"] < 0.01
    assert sum(shares.values()) == pytest.approx(1)

    usual = {**events[0], "shop": "s1", "time": "2026-04-01T12:00", "note": "taxi fuel #1"}
    for name, value in ("shop", "s4"), ("time", "2026-04-01T03:00"), ("note", "gift fuel #1"):
        reasons = model.explain_one({**usual, "amount": 20.0, name: value}, 1)
        del reasons[model.BASELINE]
        assert max(reasons, key=reasons.get) == name
    assert model.explain_one(usual, "1") == model.explain_one(usual, 1)
    with pytest.raises(InputError, match="has not learned the label 'x'"):
        model.explain_one(usual, "x")

    text = model.debug_one(usual)
    *parts, total = map(float, re.findall(r"^ *([+-]\d+\.\d+) ", text, re.MULTILINE))
    assert sum(parts) == pytest.approx(total, abs=0.01)
    assert "shop = s1" in text


@pytest.mark.parametrize(
    ("array", "value"),
    [
        ("encoder.position", 99),
        ("encoder.regression.gain", np.nan),
        ("encoder.gaps.clock", 5),
        ("encoder.giveaways.rounds", 64),
        ("activity.evidence", np.nan),
        ("long.bins.top", 256),
        ("long.bins.code", 255),
        ("long.cursor", 10**6),
        ("long.progress", 1e18),
        ("long.forest.feature", 99),
        ("long.window.seen", 10**6),
        ("quick.window.y", 3),
    ],
)
def test_a_saved_model_that_would_leave_its_arrays_is_refused(array, value):
    model = StreamBoost(seed=1)
    model.learn_many(*blobs(100))
    _, header, arrays = container.unpack(dumps(model), "model", 99)
    arrays[array] = np.full_like(arrays[array], value)
    with pytest.raises(FormatError):
        loads(container.pack("model", 1, header, arrays))


@pytest.mark.parametrize(("classes", "fields", "limit"), [(2, 50, 32e6), (10, 100, 64e6)])
def test_a_full_grown_model_stays_within_its_limit(classes, fields, limit):
    model = StreamBoost(seed=1)
    events = [dict.fromkeys(range(fields), f"text takes most columns {i}") for i in range(classes)]
    model.learn_many(events, range(classes))
    model._engine.grow((), (), 2**20)
    assert model._nbytes < limit


def test_only_a_compiled_model_of_numbers_can_be_encoded():
    with pytest.raises(InputError, match="does not take raw events itself"):
        parse_model("Encoded(StreamBoost())")
