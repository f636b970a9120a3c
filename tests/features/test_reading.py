"""How raw values are told apart, and what a model can learn from each kind."""

from collections import Counter
from datetime import UTC, date, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from river import feature_extraction

from streamboost.boosters import StreamBoost
from streamboost.boosters.catalog import loads, parse_model
from streamboost.core.errors import InputError
from streamboost.core.saved import dumps
from tests.models.raw import accuracy, payments


def learned(events, **parameters):
    model = StreamBoost(seed=1, **parameters)
    model.learn_many(events, np.arange(len(events)) % 2)
    return model


def test_it_says_how_it_reads_each_field():
    events, _ = payments(1000)
    for i, x in enumerate(events):
        x.update(hotel="City Hotel", mixed="none" if i % 2 else 3, tags=["a"])
    assert learned(events).field_kinds == {
        "id": "unique id",
        "time": "time",
        "shop": "category",
        "note": "text",
        "amount": "number",
        "device.os": "category",
        "device.age": "number",
        "hotel": "category",
        "mixed": "number or category",
        "tags": "tags",
        "tags.0": "category",
    }


def test_parameters_overrule_it_and_are_saved():
    spec = "StreamBoost(categories=['zip', 'day'], texts=['url'], times=['at'], numbers=['sum'])"
    x = {"zip": 1011, "day": "2026-03-01", "url": "a.b", "at": 1.79e9, "sum": "2.5"}
    model = parse_model(spec, 1)
    for i in range(40):
        model.learn_one(x, i % 2)
    copy = loads(dumps(model), like=parse_model(spec))
    kinds = {"zip": "category", "day": "category", "url": "text", "at": "time", "sum": "number"}
    assert copy.field_kinds == kinds
    same = {**x, "zip": "1011", "at": 1.79e12, "sum": 2.5}
    assert copy.predict_proba_one(same) == model.predict_proba_one(x)
    with pytest.raises(InputError, match="'zip' is given two kinds"):
        StreamBoost(categories=["zip"], numbers=["zip"])


def test_every_form_of_a_time_gives_the_same_model():
    times = [datetime(2026, 3, 1) + timedelta(hours=5 * i) for i in range(50)]
    forms = [
        pd.DataFrame({"at": times}),
        pd.DataFrame({"at": [time.isoformat() for time in times]}),
        [{"at": f"{time}Z"} for time in times],
        [{"at": time.replace(tzinfo=UTC)} for time in times],
        [{"at": np.datetime64(time, "ns")} for time in times],
    ]
    assert len({dumps(learned(form)) for form in forms}) == 1
    missing = pd.DataFrame({"at": [pd.NaT, date(2026, 3, 1)]})
    assert learned(missing).field_kinds == {"at": "time"}


def test_it_learns_the_gap_between_two_times():
    random = np.random.default_rng(0)
    now = pd.Timestamp("2026-01-01") + pd.to_timedelta(np.arange(1500), "D")
    age = random.integers(400, size=1500)
    X = pd.DataFrame({"at": now, "opened": now - pd.to_timedelta(age, "D")})
    assert accuracy(StreamBoost(seed=1), X, age < 150) > 0.95


def test_nested_values_equal_their_flat_form():
    nested = [{"a": {"b": [i, "x"]}, "c": (i % 3,), "w": Counter(up=1), 5: i} for i in range(30)]
    flat = [{"a.b.0": i, "a.b.1": "x", "c.0": i % 3, "w.up": 1, 5: i} for i in range(30)]
    assert dumps(learned(nested)) == dumps(learned(flat))


def test_a_bad_value_anywhere_in_a_batch_is_named_and_changes_nothing():
    model = learned([{"a": 1}, {"a": 2}])
    before = dumps(model)
    for bad, cause in ({"a": {1, 2}}, "feature 'a' is a set"), ({"a.0": 1, "a": [2]}, "two values"):
        with pytest.raises(InputError, match=cause):
            model.learn_many([{"a": 1}] * 999 + [bad], [0] * 1000)
    assert dumps(model) == before


@pytest.mark.parametrize("form", ["parameter", "pandas"])
def test_numbers_can_be_codes(form):
    random = np.random.default_rng(0)
    code = random.integers(200, size=2500) + 0.5
    y = random.permutation(200)[code.astype(int)] % 2
    model = StreamBoost(seed=1, categories=["shop"] if form == "parameter" else None)
    X = pd.DataFrame({"shop": code if form == "parameter" else pd.Categorical(code)})
    assert accuracy(model, X, y) > 0.97
    assert model.field_kinds == {"shop": "category"}


def messages(letters, joint, n=1200):
    """Random words of three letters. The label says whether one of five is among them."""
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list(letters), 3)) for _ in range(400)]
    y = random.random(n) < 0.5
    chosen = random.integers(5, 400, size=(n, 6))
    chosen[y, 2] = random.integers(5, size=y.sum())
    return [joint.join(words[i] for i in row) for row in chosen], y


@pytest.mark.parametrize(
    ("letters", "joint"),
    [
        ("abcdefghijklmnopqrstuvwxyz", " "),
        ("абвгдежзиклмнопрстуфхцчшэюя", ", "),
        ("कखगघचछजटडतथदधनपबभमयरािीुूे", " "),
        ("".join(map(chr, range(0x4E00, 0x4E60))), ""),
        ("".join(map(chr, range(0x0E01, 0x0E2F))), ""),
    ],
    ids=["latin", "cyrillic", "devanagari", "chinese", "thai"],
)
def test_it_learns_text_in_any_script(letters, joint):
    texts, y = messages(letters, joint)
    model = StreamBoost(seed=1)
    assert accuracy(model, [{"text": text} for text in texts], y) > 0.9
    assert model.field_kinds == {"text": "text"}


@pytest.mark.parametrize("extractor", [feature_extraction.BagOfWords, feature_extraction.TFIDF])
def test_a_bag_of_words_is_learned_without_a_column_for_each(extractor):
    texts, y = messages("abcdefghijklmnopqrstuvwxyz", " ")
    model = StreamBoost(seed=1)
    pipeline, hits = extractor(ngram_range=(1, 2)) | model, []
    for text, label in zip(texts, y.tolist(), strict=True):
        hits.append(pipeline.predict_one(text) == label)
        pipeline.learn_one(text, label)
    assert np.mean(hits[-500:]) > 0.9
    assert len(model.field_kinds) < 64
    assert "(words)" in model.feature_importances
    text = texts[np.flatnonzero(y)[-1]]
    bag = pipeline.transform_one(text)
    assert next(iter(model.explain_one(bag, True))) == text.split()[2]


def test_no_example_sees_its_own_label_so_unique_ids_do_no_harm():
    random = np.random.default_rng(0)
    a = random.normal(size=4000)
    y = a + random.logistic(size=4000) > 0
    losses = []
    for X in pd.DataFrame({"a": a}), pd.DataFrame({"a": a, "id": [f"u{i}" for i in range(4000)]}):
        model = StreamBoost(seed=1)
        model.learn_many(X[:3000], y[:3000])
        p = model.predict_proba_many(X[3000:])[True].to_numpy()
        losses.append(-np.log(np.where(y[3000:], p, 1 - p)).mean())
    assert losses[1] < 1.01 * losses[0]


def test_huge_texts_and_too_many_fields_stay_within_bounds():
    text = " ".join(f"word{i}" for i in range(50_000)) + "\ud800"
    model = learned([dict.fromkeys("abcdef", text)] * 3)
    assert sum(model.explain_one(dict.fromkeys("abcdef", text)).values()) > 0
    with pytest.warns(RuntimeWarning, match="max_features=7"):
        model = learned([{f"f{i}": "x"} for i in range(10) for _ in range(10)], max_features=7)
    assert list(model.field_kinds) == ["f0", "f1"]


def test_fields_that_fit_alone_but_not_together_are_warned_of():
    model = StreamBoost(seed=1, max_features=7)
    with pytest.warns(RuntimeWarning, match="'c' reached .* left out of StreamBoost"):
        model.learn_one(dict.fromkeys("abc", "x"), 1)
    assert list(model.field_kinds) == ["a", "b"]
