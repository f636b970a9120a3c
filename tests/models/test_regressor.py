"""What StreamBoostRegressor promises, on made-up streams whose truth is known."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import streamboost
from streamboost.boosters import StreamBoostRegressor
from streamboost.boosters._amounts.misses import MissRate
from streamboost.boosters._amounts.scaler import AmountScaler
from streamboost.boosters._amounts.transform import PowerTransform
from streamboost.boosters.catalog import loads, parse_model
from streamboost.boosters.stream_boost import largest_reasons
from streamboost.core import container
from streamboost.core.batches import peek_amounts, read_batch, run_amounts
from streamboost.core.errors import FormatError, InputError
from streamboost.core.saved import dumps
from tests.models.support import check_estimator

LEVELS = [0.05, 0.5, 0.95]
N = 5000
T = np.arange(N)
LATER = np.s_[N // 2 :]
_random = np.random.default_rng(0)
A, B, NOISE = _random.normal(size=(3, N))
UNIFORM, SHOP = _random.random(N), _random.integers(20, size=N)
X = pd.DataFrame({"a": A, "b": B, "shop": [f"s{shop}" for shop in SHOP]})
SIGNAL = 2 * A + (SHOP % 5 - 2)


def run(y, X=X, delay=0, weights=None, levels=LEVELS):
    """The model, and a row of its mean and quantiles for each event. Labels come `delay` later."""
    n, model = len(y), StreamBoostRegressor(seed=1)
    order = np.argsort(np.r_[np.arange(n), np.arange(n) + delay + 0.5])
    rows, ask = order % n, order < n
    labels = np.where(ask, None, y[rows]).tolist()
    w = None if weights is None else weights[rows]
    return model, run_amounts(model, read_batch(model, X).take(rows), labels, w, ask, levels)[ask]


def rms(errors, part):
    return np.sqrt(np.mean(errors[part] ** 2))


def held(y, answers):
    return (answers[:, 1] <= y) & (y <= answers[:, -1])


def test_check_estimator_skips_nothing():
    model = StreamBoostRegressor()
    assert not model._unit_test_skips()
    check_estimator(model)


@pytest.mark.parametrize(("shift", "unit"), [(0, 1), (0, 1e-12), (0, -1e15), (1e9, 0.01)])
def test_the_label_needs_no_scaling(shift, unit):
    y = shift + unit * (SIGNAL + NOISE)
    _, answers = run(y)
    assert rms((answers[:, 0] - shift) / unit - SIGNAL, LATER) < 0.3
    assert held(y, answers)[LATER].mean() == pytest.approx(0.9, abs=0.02)


def test_intervals_depend_on_the_event_and_hold_for_each_kind():
    deviation = np.where(B > 0, 3.0, 0.5)
    y = SIGNAL + deviation * NOISE
    _, answers = run(y)
    for size in 3.0, 0.5:
        chosen = (deviation == size) & (T >= N // 2)
        width = np.median((answers[:, 3] - answers[:, 1])[chosen])
        assert width == pytest.approx(3.29 * size, rel=0.3)
        assert held(y, answers)[chosen].mean() == pytest.approx(0.9, abs=0.04)


def test_every_level_is_calibrated_and_none_cross():
    y, levels = np.exp(0.3 * SIGNAL + 0.7 * NOISE), np.arange(1, 100) / 100
    quantiles = run(y, levels=levels)[1][1:, 1:]
    assert (np.diff(quantiles) >= 0).all()
    assert (y[1:, None] <= quantiles)[LATER].mean(axis=0) == pytest.approx(levels, abs=0.025)


@pytest.mark.parametrize("delay", [0, 200])
@pytest.mark.parametrize(
    "y",
    [
        SIGNAL + np.where(T < 1500, 1, 5) * NOISE,
        np.where(T < 1500, 1, -1) * SIGNAL + NOISE,
        np.where(T < 1500, 1, 1000) * (20 + SIGNAL + NOISE),
        SIGNAL + NOISE + 5 * np.sin(T / 30),
    ],
    ids=["more noise", "other effects", "another unit", "a quick wave"],
)
def test_coverage_holds_through_drift_and_late_labels(y, delay):
    assert held(y, run(y, delay=delay)[1])[LATER].mean() == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("has_clock", [False, True])
def test_it_carries_a_trend_on_past_the_latest_label(has_clock):
    truth, delay = SIGNAL + 0.05 * T, 200
    times = pd.date_range("2026-03-01", periods=N, freq="s").strftime("%Y-%m-%dT%H:%M:%S")
    _, answers = run(truth + NOISE, X.assign(time=times) if has_clock else X, delay)
    assert rms(answers[:, 0] - truth, np.s_[-1500:]) < 0.1 * 0.05 * delay


def test_a_strong_cycle_with_late_labels_does_not_pull_the_transform_to_and_fro():
    truth = A + 10 * np.sin(2 * np.pi * T / 1200)
    times = pd.date_range("2026-03-01", periods=N, freq="72s").strftime("%Y-%m-%dT%H:%M:%S")
    model, answers = run(truth + NOISE, X.assign(time=times), delay=300)
    assert abs(model._engine.state.scaler.transform.centre[0]) < 3
    assert rms(answers[:, 0] - truth, np.s_[-1200:]) < truth.std()


def test_intervals_widen_only_while_misses_persist():
    misses = MissRate.blank()
    for missed in [True] * 30 + [False] * 9:
        misses.learn(missed, 0, 1.0)
    assert misses.widening() == 1
    for i in range(4000):
        misses.learn(i % 5 == 0, 0, 1.0)
    assert misses.widening() > 1.5


def test_with_skew_the_mean_is_not_the_median():
    _, answers = run(np.exp(0.2 * SIGNAL + NOISE))
    ratios = np.median((answers / np.exp(0.2 * SIGNAL)[:, None])[LATER], axis=0)
    assert ratios == pytest.approx(np.exp([0.5, -1.645, 0, 1.645]), rel=0.15)


def test_counts_get_their_rate():
    rate = np.exp(0.3 * SIGNAL)
    _, answers = run(stats.poisson.ppf(UNIFORM, rate))
    assert rms(answers[:, 0] - rate, LATER) < 0.3 * rate.std()
    assert answers[1:].min() == 0


def test_many_zeros_give_quantiles_of_exactly_zero_and_the_whole_mean():
    chance = np.where(SHOP < 10, 0.02, 0.3)
    y = (chance > UNIFORM) * 40 * np.exp(0.5 * NOISE)
    _, answers = run(y)
    assert not answers[LATER, 1:3].any()
    often = (chance > 0.1) & (T >= N // 2)
    assert answers[LATER, 0].mean() == pytest.approx(y[LATER].mean(), rel=0.1)
    assert answers[often, 0].mean() == pytest.approx(y[often].mean(), rel=0.15)
    assert held(y, answers)[often].mean() == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize("at", [[0], [1], [40], [2000, 2001]])
def test_a_wild_label_does_not_throw_it(at):
    y = SIGNAL + NOISE
    y[at] = 1e15
    _, answers = run(y)
    after = np.s_[max(at[-1] + 1, 500) :]
    assert rms(answers[:, 0] - SIGNAL, after) < 0.4
    assert (answers[after, 3] - answers[after, 1]).max() < 8


def test_huge_labels_that_keep_coming_are_learned():
    truth = np.where(SHOP == 0, 1000, 1) * (20 + SIGNAL)
    _, answers = run(truth)
    ratios = (answers[:, 0] / truth)[LATER]
    assert np.median(ratios[SHOP[LATER] == 0]) == pytest.approx(1, abs=0.25)
    assert np.median(ratios[SHOP[LATER] > 0]) == pytest.approx(1, abs=0.02)


def test_weights_count_in_the_mean_and_the_quantiles():
    heavy = UNIFORM < 0.5
    _, answers = run(10 * heavy + NOISE, weights=np.where(heavy, 4.0, 1.0), levels=[0.1, 0.3])
    assert np.median(answers[LATER], axis=0) == pytest.approx([8, 0, 8.85], abs=0.8)


def test_words_and_ids_are_read_and_get_the_credit(tmp_path):
    notes = [f"order {i} {'by express' if b > 0 else 'no hurry'}" for i, b in enumerate(B)]
    events = X[["a", "shop"]].assign(note=notes)
    model, _ = run(50 + 20 * (SHOP == 3) - 10 * (B > 0) + NOISE, events)
    x = {"a": 0.0, "shop": "s3", "note": "one more by express"}
    stored, reasons = dumps(model), model.explain_one(x)
    assert list(reasons) == ["shop", "note", "a", model.BASELINE]
    assert list(reasons.values()) == pytest.approx([19, -5, 0, 46], abs=2.5)
    assert largest_reasons(model, read_batch(model, [x]), None, 2) == [[*reasons.items()][:2]]
    assert "shop = s3" in model.debug_one(x)
    assert dumps(model) == stored
    assert sum(reasons.values()) == pytest.approx(model.predict_one(x))
    assert list(model.feature_importances)[-1] == "a"
    assert sum(model.feature_importances.values()) == pytest.approx(1)
    streamboost.save(model, tmp_path / "model")
    assert streamboost.load(tmp_path / "model").explain_one(x) == reasons


def test_asking_twice_is_as_harmless_as_asking_once():
    model, _ = run(SIGNAL + 0.05 * T + NOISE)
    events = X[:50].assign(b=0.0).set_index(T[:50] + 7)
    before, rows = dumps(model), read_batch(model, events)
    peeked = peek_amounts(model, rows, LEVELS)
    assert dumps(model) == before
    means = model.predict_many(events)
    once, quantiles = dumps(model), model.predict_quantiles_many(events, LEVELS)
    assert means.index.equals(events.index) and quantiles.index.equals(events.index)
    assert peeked[0].tolist() == [means.iloc[0], *quantiles.iloc[0]]
    for i, x in enumerate(events.to_dict("records")):
        assert model.predict_one(x) == means.iloc[i]
        assert model.predict_quantiles_one(x, LEVELS) == quantiles.iloc[i].to_dict()
    assert dumps(model) == once


def test_late_labels_resume_bit_for_bit():
    y = np.exp(0.1 * SIGNAL) * (T + 100 * UNIFORM)
    first = StreamBoostRegressor(seed=1, window=500)
    models, rows = [first], read_batch(first, X)
    for start in range(200, 3000, 100):
        if start == 2000:
            models += loads(dumps(first)), pickle.loads(pickle.dumps(first))
        asked, answers = rows.cut(start, start + 100), []
        for model in models:
            answers.append(run_amounts(model, asked, [None] * 100, levels=LEVELS).tobytes())
            run_amounts(
                model, rows.cut(start - 200, start - 100), y[start - 200 :][:100], ask=False
            )
        assert len(set(answers)) == 1
    assert len(set(map(dumps, models))) == 1


amounts = st.one_of(st.floats(allow_nan=False, allow_infinity=False), st.integers(-2, 2))
events = st.dictionaries(st.sampled_from("abc"), st.one_of(amounts, st.sampled_from(["x", "y z"])))
weights = st.sampled_from([1.0, 1.0, 0.0, 1e-20, 1e20])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@settings(max_examples=12)
@given(st.lists(st.tuples(events, amounts, weights), min_size=1, max_size=20), st.integers(1, 50))
def test_any_stream_gives_finite_ordered_answers_and_one_model_in_any_batches(examples, size):
    examples = 5 * examples
    single, batched = StreamBoostRegressor(seed=1), StreamBoostRegressor(seed=1)
    one_by_one, in_batches = [], []
    for x, y, w in examples:
        one_by_one.append(
            [single.predict_one(x), *single.predict_quantiles_one(x, LEVELS).values()]
        )
        single.learn_one(x, y, w)
    for start in range(0, len(examples), size):
        some, y, w = zip(*examples[start : start + size], strict=True)
        answers = run_amounts(batched, read_batch(batched, list(some)), y, w, levels=LEVELS)
        in_batches += np.nan_to_num(answers).tolist()
    assert one_by_one == in_batches
    assert np.isfinite(one_by_one).all()
    assert (np.diff(one_by_one)[:, 1:] >= 0).all()
    assert dumps(loads(dumps(single))) == dumps(batched)


@given(st.floats(-1e6, 1e6), st.floats(-1.25, 1.25).map(lambda skew: round(skew, 3)))
def test_the_transform_has_an_inverse(u, skew):
    transform = PowerTransform(np.zeros(1), np.ones(1), np.full(1, skew))
    assert transform.reskew(transform.unskew(u)) == pytest.approx(u, rel=1e-9, abs=1e-9)


def test_the_scalers_sample_stays_sorted_through_ties_and_a_restart():
    scaler = AmountScaler.blank()
    for amount in np.r_[NOISE[:600], 500 + NOISE[:400]].round(1):
        scaler.learn(amount)
        size = scaler.sampled[0]
        assert scaler.ordered[:size].tolist() == sorted(scaler.sample[:size])
    assert scaler.sampled[0] <= 400


def test_before_any_label_and_with_equal_ones():
    model, x = StreamBoostRegressor(), {"a": 1}
    assert (model.predict_one(x), model.predict_quantiles_one(x, [0.5])) == (0, {0.5: 0})
    assert (model.explain_one(x), model.debug_one(x)) == ({}, None)
    assert np.isnan(peek_amounts(model, read_batch(model, [x]), LEVELS)).all()
    assert model.predict_then_learn([x] * 4, [7, "7.0", Decimal(7), np.int8(7)]).tolist() == [
        0,
        7,
        7,
        7,
    ]
    assert model.predict_quantiles_one(x, LEVELS) == dict.fromkeys(LEVELS, 7)


@pytest.mark.parametrize("label", ["soon", float("nan"), float("inf"), None, [1], 10**400])
def test_a_label_that_is_no_number_is_refused_and_nothing_changes(label):
    model = StreamBoostRegressor()
    before = dumps(model)
    with pytest.raises(InputError, match="label"):
        model.learn_one({"a": 1}, label)
    with pytest.raises(InputError, match="label"):
        model.learn_many([{"a": 1}, {"a": 2}], [1.0, label])
    with pytest.warns(RuntimeWarning, match="counts as no label"):
        model.learn_one({"a": 1}, "null")
    assert dumps(model) == before


@pytest.mark.parametrize("levels", [[0], [0.5, 95], [float("nan")], ["0.5"], 0.5])
def test_a_bad_level_is_refused(levels):
    with pytest.raises(InputError, match="between 0 and 1"):
        StreamBoostRegressor().predict_quantiles_one({}, levels)


def test_it_is_not_taken_for_a_classifier():
    with pytest.raises(InputError, match="predicts amounts"):
        parse_model("OSBoost(StreamBoostRegressor())")


@pytest.mark.parametrize(
    ("array", "value"),
    [
        ("scaler.sampled", -1),
        ("scaler.transform.scale", 0),
        ("mixer.loss.noise", 0),
        ("errors.below", 0),
        ("long.window.y", np.nan),
        ("spread.trees.forest.feature", 999),
    ],
)
def test_a_damaged_saved_model_is_refused(array, value):
    _, header, arrays = container.unpack(dumps(run(NOISE[:50], X[:50])[0]), "model", 1)
    arrays[array] = np.full_like(arrays[array], value)
    with pytest.raises(FormatError):
        loads(container.pack("model", 1, header, arrays))


def test_a_full_grown_model_stays_within_the_limit_of_two_classes():
    model = StreamBoostRegressor(seed=1)
    model.learn_one(dict.fromkeys(range(50), "text takes most columns"), 1.0)
    model._engine.grow((), (), 2**20)
    assert model._nbytes < 32e6
