"""The saved-model format, and models written as text."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streamboost
from streamboost import learners
from streamboost.boosters.catalog import loads, parse_model, spelled_out
from streamboost.core import container
from streamboost.core.errors import FormatError, InputError, NewerFormatError
from streamboost.core.saved import describe, dumps, stored_description
from tests.models.support import blobs


def saved(spec):
    model = parse_model(spec, 1)
    model.learn_many(*blobs(300))
    return dumps(model)


def edited(data, edit, version=1):
    _, header, arrays = container.unpack(data, "model", 99)
    arrays = {name: array.copy() for name, array in arrays.items()}
    edit(header, arrays)
    return container.pack("model", version, header, arrays)


def test_labels_and_names_come_back_as_given(tmp_path):
    labels = ["a", "\ud800", 3, 2.5, True, np.int16(4), np.float32(0.1), np.False_, np.str_("b")]
    model = learners.GaussianNB()
    for label in labels:
        model.learn_one({"x": 1, 2: 2, ("a", 1): "c", np.int64(9): 0}, label)
    streamboost.save(model, tmp_path / "model")
    loaded = streamboost.load(tmp_path / "model")
    assert [(type(c), c) for c in loaded.classes] == [(type(c), c) for c in labels]
    assert loaded._export().keys == model._export().keys
    assert [path.name for path in tmp_path.iterdir()] == ["model"]


def test_an_unseeded_model_continues_alike():
    X, y = blobs(100)
    model = parse_model("OSBoost(Perceptron(), n_models=4)")
    copy = loads(dumps(model))
    model.learn_many(X, y)
    copy.learn_many(X, y)
    assert dumps(copy) == dumps(model)


@given(st.data())
def test_any_damage_is_noticed(data):
    good = saved("GaussianNB()")
    at = data.draw(st.integers(0, len(good) - 1))
    flipped = bytearray(good)
    flipped[at] ^= data.draw(st.integers(1, 255))
    for bad in good[:at], bytes(flipped):
        with pytest.raises(FormatError):
            loads(bad)


def put(name, at, value):
    return lambda header, arrays: arrays[name].__setitem__(at, value)


TREE = "HoeffdingTree(grace_period=5, tau=1)"


@pytest.mark.parametrize(
    ("spec", "edit", "message"),
    [
        (TREE, put("bank.nodes", (0, 1), 4), "outside"),
        (TREE, put("bank.nodes", (0, 0), 10**6), "outside"),
        (TREE, put("bank.nodes", (1, 0), 1), "cycle"),
        (TREE, put("bank.nodes", (1, 3), -1), "outside"),
        (TREE, put("bank.splits", 0, 10**6), "outside"),
        (TREE, lambda header, arrays: header.update(room=2**40), "smaller"),
        ("KNN()", put("bank.labels", 0, 3), "outside"),
        ("KNN()", put("bank.seen", 0, -1), "outside"),
        ("KNN()", lambda header, arrays: header["classes"].append(0), "repeat"),
        ("KNN()", lambda header, arrays: header["features"].pop(), "call for"),
        ("KNN()", lambda header, arrays: arrays.pop("bank.seen"), "bank.seen"),
        ("KNN()", lambda header, arrays: header["model"]["parameters"].update(k=1), "'k'"),
    ],
)
def test_a_well_formed_file_with_wrong_contents_is_refused(spec, edit, message):
    with pytest.raises(FormatError, match=message):
        loads(edited(saved(spec), edit))


def test_later_formats_and_other_kinds_are_refused(tmp_path):
    with pytest.raises(NewerFormatError, match="version 99"):
        loads(edited(saved("KNN()"), lambda header, arrays: None, version=99))
    with pytest.raises(FormatError, match="snapshot, not a model"):
        loads(container.pack("snapshot", 1, {}, {}))
    (tmp_path / "notes.txt").write_text("no model, but long enough to be one")
    with pytest.raises(FormatError, match=r"notes\.txt: this is not a streamboost model"):
        streamboost.load(tmp_path / "notes.txt")


def test_like_admits_other_seeds_but_no_other_parameters():
    data = saved("MLP(n_hidden=2)")
    assert dumps(loads(data, like=learners.MLP(2, seed=9))) == data
    with pytest.raises(FormatError, match="n_hidden=3"):
        loads(data, like=learners.MLP(3))


def test_a_text_spells_out_only_the_parameters_that_it_gives():
    assert spelled_out("OGBoost(KNN(3), 7, seed=None, loss='logit')") == {
        "class": "OGBoost",
        "parameters": {
            "model": {"class": "KNN", "parameters": {"n_neighbors": 3}},
            "n_models": 7,
            "loss": "logit",
        },
    }
    assert spelled_out("FilterBoost(None)") == {"class": "FilterBoost", "parameters": {}}


def test_saved_bytes_describe_their_model():
    model = parse_model("OGBoost(KNN(3), 7)", 1)
    assert stored_description(dumps(model)) == describe(model)


def test_a_written_model_round_trips_through_repr():
    model = parse_model(" OGBoost(KNN(3), 7, loss='hinge', max_classes=5) ", seed=4)
    assert (model.model.n_neighbors, model.n_models, model.loss, model.seed) == (3, 7, "hinge", 4)
    assert dumps(parse_model(repr(model), seed=5)) == dumps(model)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("OSBost(Perceptron())", "Did you mean OSBoost"),
        ("OSBoost(perceptron())", "Did you mean Perceptron"),
        ("OSBoost(Perceptron(), n_model=3)", "Did you mean n_models"),
        ("OSBoost()", "missing a required argument: 'model'"),
        ("OSBoost(Perceptron()", "never closed"),
        ("OGBoost(Perceptron(), loss=hinge)", "quoted string"),
        ("KNN(print(1))", "no model print"),
        ("KNN(2 ** 3)", "not a number"),
        ("", "cannot build"),
    ],
)
def test_a_badly_written_model_is_explained(spec, message):
    with pytest.raises(InputError, match=message):
        parse_model(spec)
