import dataclasses

import pytest
from hypothesis import given
from hypothesis import strategies as st
from river import ensemble, linear_model, naive_bayes, preprocessing

from streamboost import boosters, learners, save
from streamboost.boosters.catalog import parse_model
from streamboost.core.errors import InputError, NewerFormatError, StreamboostError
from streamboost.core.saved import dumps
from streamboost.pipeline.definitions import ModelDefinitions, StoredModel
from streamboost.pipeline.models import store_models
from streamboost.stream.state.snapshot import Snapshot
from tests.stream.support import (
    MODEL,
    OTHER,
    decoded,
    events,
    features,
    feed,
    partition,
    pipeline,
    reference,
    restarted,
    unlabelled,
)


def test_predictions_are_the_champions_before_it_learns():
    items, model = events(200), parse_model(MODEL)
    outcome = feed(partition(models={"m": MODEL, "n": OTHER}), items)
    right = 0
    for item, answer in zip(items, decoded(outcome.predictions), strict=True):
        x = features(item)
        assert (answer["id"], answer["model"]) == (item["id"], "m")
        assert answer["label"] == model.predict_one(x)
        assert answer["probabilities"] == model.predict_proba_one(x)
        right += answer["label"] == item["label"]
        model.learn_one(x, item["label"])
    assert outcome.scored["m"] == (200, right)
    assert {key for key, _ in outcome.predictions} == {b"key"}


@given(st.lists(st.tuples(st.integers(0, 40), st.booleans()), max_size=6))
def test_batches_and_restarts_change_nothing(cuts):
    settings = {"models": {"m": MODEL, "n": OTHER}, "window": 25}
    items = events(sum(size for size, _ in cuts))
    whole, part = partition(**settings), partition(**settings)
    expected, sent = feed(whole, items).predictions, []
    for size, restart in cuts:
        sent += feed(part, items[len(sent) : len(sent) + size]).predictions
        part = restarted(part, **settings) if restart else part
    assert sent == expected
    assert part.snapshot().models == whole.snapshot().models
    assert part.board.totals() == whole.board.totals()
    assert part.offsets == {"events": len(items)}


def test_an_event_without_a_label_is_predicted_only():
    part = partition()
    feed(part, events(50))
    outcome = feed(part, [unlabelled(item) for item in events(60, 50)])
    assert (len(outcome.predictions), outcome.learned) == (10, 0)
    assert dumps(part.models["m"]) == reference(MODEL, events(50))


def test_weights_reach_the_model():
    part, model = partition(events={"weight": "w"}), parse_model(MODEL)
    feed(part, [{**item, "w": item["id"] % 3} for item in events(50)])
    for item in events(50):
        model.learn_one(features(item), item["label"], item["id"] % 3)
    assert dumps(part.models["m"]) == dumps(model)


def test_a_challenger_joins_and_the_champion_keeps_its_state():
    part = partition()
    feed(part, events(100))
    part = restarted(part, models={"m": MODEL, "n": OTHER})
    feed(part, events(150, 100))
    assert dumps(part.models["m"]) == reference(MODEL, events(150))
    assert dumps(part.models["n"]) == reference(OTHER, events(150, 100))
    counts = part.board.totals().counts
    assert (counts["m"].events, counts["n"].events) == (150, 50)


def test_a_changed_definition_is_refused_with_advice():
    with pytest.raises(InputError, match=r"n_models was 10 and is now 11.*give it a new name"):
        restarted(partition(), models={"m": MODEL.replace("10", "11")})
    restarted(partition(), models={"m": "OSBoost( Perceptron, seed=1, n_models=10 )"})


@pytest.mark.parametrize("as_object", [False, True])
def test_a_default_that_has_changed_since_the_snapshot_is_no_reason_to_refuse_it(as_object):
    then = partition(models={"m": "OSBoost(Perceptron(learning_rate=0.123), n_models=7, seed=1)"})
    feed(then, events(30))
    now = {"models": {"m": "OSBoost(Perceptron(), seed=1)"}}
    if as_object:
        now = {"models": {}, "objects": {"m": boosters.OSBoost(learners.Perceptron(), seed=1)}}
    assert dumps(restarted(then, **now).models["m"]) == dumps(then.models["m"])


def test_a_pipeline_that_names_no_model_keeps_the_one_that_it_has():
    then = partition(models={"champion": MODEL})
    feed(then, events(30))
    assert dumps(restarted(then, models={}).models["champion"]) == reference(MODEL, events(30))


def test_a_part_from_a_later_release_is_refused():
    taken = partition().snapshot()
    later = dataclasses.replace(taken.parts["inputs"], version=99)
    with pytest.raises(NewerFormatError, match=r"part 'inputs'.*upgrade"):
        partition(Snapshot(taken.origin, 0, taken.parts | {"inputs": later}))


def test_a_river_classifier_gets_weights_only_if_it_takes_them(caplog):
    def rivers():
        bagged = ensemble.BaggingClassifier(linear_model.LogisticRegression(), 2, seed=1)
        return {"deaf": naive_bayes.GaussianNB(), "bagged": bagged}

    items = [{"a": x["a"], "w": x["id"] % 3, "label": x["a"] > 0} for x in events(40)]
    part, twins = partition(objects=rivers(), events={"weight": "w"}), rivers()
    assert feed(part, items).learned == 26  # the others weigh nothing
    for item in filter(lambda item: item["w"], items):
        twins["deaf"].learn_one({"a": item["a"]}, item["label"])
        twins["bagged"].learn_one({"a": item["a"]}, item["label"], w=item["w"])
    for name, twin in twins.items():
        assert part.models[name].predict_proba_one({"a": 1}) == twin.predict_proba_one({"a": 1})
    assert caplog.text.count("takes no weight") == 1


def test_a_saved_model_starts_new_partitions_and_leaves_old_ones_alone(tmp_path):
    first = partition()
    feed(first, events(100))
    save(first.models["m"], tmp_path / "m.model")
    models = {"m": {"load": str(tmp_path / "m.model")}}
    feed(first, events(120, 100))
    new, old = partition(models=models), restarted(first, models=models)
    assert decoded(feed(new, events(101, 100)).predictions)[0]["label"] is not None
    assert dumps(new.models["m"]) == reference(MODEL, events(101))
    assert dumps(old.models["m"]) == reference(MODEL, events(120))


def test_rivers_classifiers_need_the_pickle_opt_in():
    river = preprocessing.StandardScaler() | linear_model.SoftmaxRegression()
    for model in (river, boosters.OzaBoost(naive_bayes.GaussianNB())):
        with pytest.raises(InputError, match="allow_pickle=True"):
            ModelDefinitions(pipeline(), {"r": model})
    assert ModelDefinitions(pipeline(), {"r": boosters.OzaBoost(learners.GaussianNB())}).names == (
        "m",
        "r",
    )

    settings = {"objects": {"r": river}, "models": {}, "events": {"ignore": ["shop"]}}
    whole, part = partition(**settings), partition(**settings)
    feed(part, events(50))
    resumed = feed(restarted(part, **settings), events(80, 50))
    assert resumed.predictions == feed(whole, events(80)).predictions[50:]


def test_a_river_classifier_that_fails_on_an_event_is_named():
    part = partition(objects={"r": linear_model.SoftmaxRegression()})
    with pytest.raises(StreamboostError, match="the model 'r' failed on an event"):
        feed(part, events(5))


def test_a_pickle_in_a_snapshot_is_not_opened_without_the_opt_in():
    taken = partition().snapshot()
    models = {"m": StoredModel(b"not even a pickle", "GaussianNB()")}
    with pytest.raises(InputError, match="no longer matches"):
        partition(Snapshot(taken.origin, 0, taken.parts | {"models": store_models(models)}))
    with pytest.raises(InputError, match="no longer matches"):
        stored = {"models": store_models({"champion": models["m"]})}
        partition(Snapshot(taken.origin, 0, taken.parts | stored), models={})


def test_a_saved_regressor_needs_its_task(tmp_path):
    save(boosters.StreamBoostRegressor(), tmp_path / "m.model")
    with pytest.raises(InputError, match='task = "regression"'):
        partition(models={"m": {"load": str(tmp_path / "m.model")}})
