"""Features, labels, limits and parameters."""

import gc
import weakref
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import preprocessing
from scipy import sparse

from streamboost import boosters, learners, save
from streamboost.boosters.catalog import loads
from streamboost.core import container
from streamboost.core.batch import Batch
from streamboost.core.batches import run_batch
from streamboost.core.saved import dumps
from streamboost.core.tables import read_table
from streamboost.features.values import plain_event


def trained(rows, labels, **limits):
    model = learners.GaussianNB(**limits)
    for x, y in zip(rows, labels, strict=True):
        model.learn_one(x, y)
    return model


@pytest.mark.parametrize("missing", [None, np.nan, np.inf, -np.inf, pd.NA, 10**400])
def test_missing_values_equal_absent_features(missing):
    first = {"a": 1, "b": 2}
    absent = trained([first, {"a": 3}], "xy")
    assert dumps(trained([first, {"a": 3, "b": missing}], "xy")) == dumps(absent)
    assert dumps(trained([{**first, "c": missing}, {"a": 3}], "xy")) == dumps(absent)


def test_all_kinds_of_numbers_are_the_same_feature():
    kinds = [1, True, np.float32(1), np.int8(1), np.True_, Decimal(1)]
    expected = dumps(trained([{"a": 1.0, "b": 0.0}] * 2, "xy"))
    assert {dumps(trained([{"a": one, "b": 0.0}] * 2, "xy")) for one in kinds} == {expected}


def test_strings_are_categories_even_if_they_look_like_numbers():
    rows = [{"zip": np.str_("10"), "n": 1}, {"zip": np.str_("20"), "n": 1}]
    model = learners.GaussianNB()
    model.learn_many(rows * 5, list("xy" * 5))
    assert model._export().keys == [("n", None), ("zip", "10"), ("zip", "20")]
    assert [model.predict_one(x) for x in rows] == ["x", "y"]


numbers = st.one_of(st.none(), st.booleans(), st.floats(), st.integers())
strings = st.one_of(st.none(), st.sampled_from(["", "x", "y", "1"]))


fields = {"a": strings, "b": numbers, "c": strings | numbers, 0: numbers}
same_fields, any_fields = st.fixed_dictionaries(fields), st.fixed_dictionaries({}, optional=fields)


@given(st.lists(same_fields, min_size=1) | st.lists(any_fields, min_size=1))
def test_a_batch_teaches_what_its_rows_do_one_by_one(dicts):
    labels, model = ["xy"[i % 2] for i in range(len(dicts))], learners.GaussianNB()
    model.learn_many(dicts, labels)
    assert dumps(model) == dumps(trained(dicts, labels))


def test_long_categories_are_told_apart_but_not_kept():
    rows = [{"body": "\ud800" + "x" * 50_000 + end, "n": 1} for end in "ab"] * 5
    model, many = trained(rows, "xy" * 5), learners.GaussianNB()
    many.learn_many(pd.DataFrame(rows, dtype=object), list("xy" * 5))
    assert dumps(many) == dumps(model)
    assert len(dumps(model)) < 2000
    assert [loads(dumps(model)).predict_one(x) for x in rows[:2]] == ["x", "y"]


def test_a_long_category_that_the_first_release_added_beside_its_short_form_still_loads():
    long = "x" * 500
    version, header, arrays = container.unpack(
        dumps(trained([{"a": long}, {"a": "b"}], "xy")), "model", 99
    )
    header["features"][1] = ["a", long]
    data = container.pack("model", version, header, arrays)
    assert dumps(loads(data)) == data


def test_frames_of_any_column_types_equal_dictionaries():
    frame = pd.DataFrame(
        {
            "count": pd.array([1, None, 3], "Int64"),
            "flag": pd.array([True, False, None], "boolean"),
            "city": pd.Categorical(["Pécs", None, "Győr"]),
            "name": ["a", "b", None],
        },
        index=[7, 8, 9],
    )
    for columns in frame, frame[["count", "flag"]]:
        model = learners.GaussianNB()
        model.learn_many(columns, pd.Series(list("xyx")))
        assert dumps(model) == dumps(trained(columns.to_dict("records"), "xyx"))
        assert list(model.predict_many(columns).index) == [7, 8, 9]


TABLES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("names", ["ab", "abc", "ad", "abcde"])
def test_tables_of_any_library_equal_dictionaries(table, names):
    columns = {
        "a": [0.5, None, 2.0],
        "b": [True, False, True],
        "c": [1, None, 3],
        "d": [Decimal("1.5"), Decimal("2.5"), None],
        "e": ["x", None, "y"],
    }
    model = learners.GaussianNB()
    model.learn_many(table({name: columns[name] for name in names}), list("xyx"))
    rows = [{name: columns[name][i] for name in names} for i in range(3)]
    assert dumps(model) == dumps(trained(rows, "xyx"))


@pytest.mark.parametrize("table", TABLES)
def test_times_in_any_table_reach_a_model_of_raw_events(table):
    at = datetime(2024, 3, 1, 9, 30)
    columns = {"at": [at, None], "day": [at.date(), None], "a": [1.5, 2.5]}
    columns |= {"clock": [time(9, 30), None], "took": [timedelta(minutes=2), None]}
    first = {"at": str(at), "day": "2024-03-01 00:00:00", "a": 1.5, "clock": 9.5, "took": 120}
    events = map(plain_event, read_table(table(columns), lambda name: False))
    assert list(events) == [first, dict.fromkeys(first) | {"a": 2.5}]


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, sparse.coo_array, sparse.lil_array, pd.DataFrame]
)
def test_a_sparse_matrix_equals_its_array(form):
    X = np.array([[0, 1.5], [2, 0], [0, 0]])
    dense, model = learners.GaussianNB(), learners.GaussianNB()
    dense.learn_many(X, list("xyx"))
    model.learn_many(form(X), list("xyx"))
    assert dumps(model) == dumps(dense)


def test_a_wide_sparse_matrix_is_not_filled():
    X = sparse.csr_array(([1.0, 2.0], ([0, 1], [5, 10**6])))
    assert read_table(X, lambda name: False) == [{5: 1.0}, {10**6: 2.0}]


@pytest.mark.parametrize(
    "column",
    [
        *(lambda value, table=table: table({"churn": [value]}) for table in TABLES),
        *(lambda value, kind=kind: kind([value]) for kind in (pa.array, pl.Series)),
        lambda value: np.array([[value]]),
    ],
)
def test_labels_and_weights_may_be_a_table_of_one_column(column):
    model, expected = learners.GaussianNB(), learners.GaussianNB()
    for a, label in (0.5, 0), (2.5, 1):
        model.learn_many(pd.DataFrame({"a": [a]}), column(label), column(2.0))
        expected.learn_one({"a": a}, label, 2.0)
    assert model.classes == (0, 1)
    assert model.predict_proba_one({"a": 1}) == expected.predict_proba_one({"a": 1})


@pytest.mark.parametrize(
    ("table", "categories"),
    [
        (pd.DataFrame({"shop": pd.Categorical([7, None, 12])}), ["7", None, "12"]),
        (pd.DataFrame({"shop": pd.Categorical([7.0, None, 1.5])}), ["7", None, "1.5"]),
        (pd.DataFrame({"shop": pd.cut([1, 99, 7], [0, 5, 10])}), ["(0, 5]", None, "(5, 10]"]),
        (pa.table({"shop": pa.array([7, None, 12]).dictionary_encode()}), ["7", None, "12"]),
    ],
)
def test_a_column_of_categories_holds_categories(table, categories):
    model = learners.GaussianNB()
    model.learn_many(table, list("xyx"))
    assert dumps(model) == dumps(trained([{"shop": value} for value in categories], "xyx"))


def test_a_column_that_was_learned_as_a_number_stays_one():
    rows = [{"shop": 7}, {"shop": 12}]
    model = loads(dumps(trained(rows, "xy")))
    model.learn_many(pd.DataFrame(rows).astype("category"), list("xy"))
    assert dumps(model) == dumps(trained(rows * 2, "xy" * 2))
    with pytest.raises(ValueError, match="'shop' is a date"):
        model.learn_many(pl.DataFrame({"shop": [date(1970, 1, 8)]}), ["x"])


def test_asking_with_no_known_feature_warns():
    X = pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]})
    model = trained(X.to_dict("records"), "xy")
    for table in X.to_numpy(), X.rename(columns=str.upper), X.astype(str) + "!":
        with pytest.warns(RuntimeWarning, match="knows none of these.*'a', 'b'") as caught:
            model.predict_many(table)
        assert caught[0].filename == __file__
    with pytest.warns(RuntimeWarning, match="knows none of these"):
        model.predict_one({"A": 1.0, "b": None})


@pytest.mark.filterwarnings("error")
def test_a_new_category_a_new_feature_or_none_at_all_is_no_cause_to_warn():
    model = trained([{"a": 1, "city": "Pécs"}], "x")
    for x in {"city": "Győr"}, {"a": 2, "new": 1}, {"a": None}:
        assert model.predict_one(x) == model.predict_many([x])[0] == "x"


def test_each_feature_with_too_many_categories_is_warned_of():
    rows = [{"card": f"c{i}", "shop": f"s{i}"} for i in range(9)]
    with pytest.warns(RuntimeWarning, match="max_categories=3") as caught:
        learners.GaussianNB(max_categories=3).learn_many(rows, list("xyz" * 3))
    assert [str(warning.message).split()[1] for warning in caught] == ["'card'", "'shop'"]


def test_a_river_pipeline_is_not_taken_for_its_last_step(tmp_path):
    pipeline = preprocessing.StandardScaler() | learners.GaussianNB()
    booster = boosters.OzaBoost(pipeline, n_models=2, seed=1)
    booster.learn_one({"a": 1.0}, "x")
    assert booster.predict_one({"a": 1.0}) == "x"
    for model in pipeline, booster:
        with pytest.raises(ValueError, match="can only be pickled"):
            save(model, tmp_path / "model")


@pytest.mark.parametrize(
    ("X", "y", "w", "message"),
    [
        (np.ones(3), [1, 2, 3], None, "2-D array"),
        (np.ones((3, 2)), [1, 2], None, "3 rows but 2 labels"),
        (np.ones((1, 2)), pd.DataFrame({"y": [1], "z": [2]}), None, "one column of labels"),
        (np.ones((1, 2)), {"y": [1]}, None, "one column of labels"),
        (pa.table([[1], [2]], names=["a", "a"]), [1], None, "same name"),
        (pl.DataFrame({"at": [date(2020, 1, 1)], "a": [1]}), [1], None, "'at'.*StreamBoost"),
        (np.ones((2, 2)), [1, None], None, "needs a label"),
        (np.ones((2, 2)), [1, 2], [1, 2, 3], "one for each of the 2 rows"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), [1], None, "same name"),
        (pd.DataFrame({"at": pd.to_datetime(["2020-01-01"])}), [1], None, "feature 'at'"),
    ],
)
def test_bad_batches_are_named(X, y, w, message):
    with pytest.raises(ValueError, match=message):
        learners.GaussianNB().learn_many(X, y, w)


def test_empty_batches_and_untrained_models():
    model = learners.GaussianNB()
    assert len(model.predict_then_learn(np.empty((0, 2)), [])) == 0
    assert list(model.predict_many(np.ones((2, 2)))) == [None, None]
    assert model.predict_proba_many(np.ones((2, 2))).shape == (2, 0)


def test_a_later_label_does_not_reach_an_earlier_row_of_the_batch():
    rows = Batch.from_dicts([{"a": 1}, {"a": 2}, {"a": 3, "b": 1}, {"a": 4}])
    p = run_batch(learners.GaussianNB(), rows, ["x", "x", "y", None])
    assert p[:3].tolist() == [[0, 0], [1, 0], [1, 0]]
    assert (p[3] > 0).all()


def test_floods_of_ids_and_names_are_bounded_and_do_not_stop_learning():
    random = np.random.default_rng(0)
    signal = random.normal(size=9000)
    rows = [{"a": a, "id": f"u{i}", f"name{i}": 1.0} for i, a in enumerate(signal)]
    limits = {"max_features": 20, "max_categories": 4}
    with pytest.warns(RuntimeWarning, match="max_features=20|max_categories=4") as caught:
        one = trained(rows, signal > 0, **limits)
    assert len(caught) == 2
    assert len(one._export().keys) == 20
    assert [one.predict_one({"a": a}) for a in (-1, 1)] == [False, True]
    many = learners.GaussianNB(**limits)
    with pytest.warns(RuntimeWarning):
        run_batch(many, Batch.from_dicts(rows), list(signal > 0))
    assert dumps(many) == dumps(one)


def test_a_class_past_the_limit_is_refused():
    model = trained([{}, {}], "xy", max_classes=2)
    with pytest.raises(ValueError, match=r"'z'.*max_classes=2"):
        model.learn_one({"new": 1}, "z")
    assert dumps(model) == dumps(trained([{}, {}], "xy", max_classes=2))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: boosters.OSBoost(learners.Perceptron(), n_models=0), "n_models=0"),
        (lambda: boosters.OSBoost(learners.Perceptron), "the class Perceptron"),
        (lambda: boosters.OGBoost(learners.Perceptron(), loss="l2"), "one of 'exponential'"),
        (lambda: learners.Perceptron(learning_rate=np.nan), "finite"),
        (lambda: learners.MLP(seed="a"), "seed='a'"),
    ],
)
def test_bad_parameters_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_dropped_model_is_freed_without_the_collector():
    model = trained([{"a": 1}], "x")
    gc.disable()
    try:
        reference = weakref.ref(model)
        del model
        assert reference() is None
    finally:
        gc.enable()


def test_a_frames_integer_names_are_saved_as_a_dictionarys_are():
    one, many = learners.Perceptron(), learners.Perceptron()
    one.learn_one({0: "a", 1: 0.5}, "p")
    many.learn_many(pd.DataFrame([{0: "a", 1: 0.5}]), ["p"])
    assert dumps(many) == dumps(one)
