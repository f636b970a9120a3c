import json
import math
import random
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from river import datasets, drift, dummy, evaluate, metrics, naive_bayes, neighbors, utils
from sklearn.metrics import roc_auc_score

from streamboost import learners
from streamboost.core.batch import Batch
from streamboost.core.errors import FormatError, InputError, NewerFormatError
from streamboost.pipeline.models import Models
from streamboost.pipeline.steps import Steps
from streamboost.pipeline.tasks import ClassTask
from streamboost.scoring import ClassScoreboard, ClassTotals, class_names
from streamboost.scoring.curves import Curves
from streamboost.scoring.predictions import ClassPredictions
from tests.scoring.made_up import score

PHISHING = list(datasets.Phishing())
SEGMENTS = list(datasets.ImageSegments().take(600))


def run(board, models, features, labels, weights=None, ask=None):
    """Predict and learn as a processor does."""
    definitions = SimpleNamespace(
        restore=lambda _: models, class_register=lambda _: None, audiences={}
    )
    n, rows = len(labels), Batch.from_dicts(features)
    columns = np.array(weights or [1] * n, float), np.array(ask or [True] * n)
    steps = Steps(np.arange(n), rows, list(labels), *columns)
    results = (
        Models(definitions).run(steps, ClassTask(board.index))
        if models
        else ClassPredictions.blank(n, 0, 0)
    )
    return board.with_baselines(results, board.index.encode(labels), steps.ask)


def feed(board, models, data, size=97):
    for start in range(0, len(data), size):
        features, labels = zip(*data[start : start + size], strict=True)
        score(board, labels, run(board, models, features, labels))
    return board


def scored(data, window=1000, size=97, **models):
    return feed(ClassScoreboard(models, window), models, data, size)


def one_by_one(model, data):
    for x, y in data:
        yield y, model.predict_one(x), model.predict_proba_one(x)
        model.learn_one(x, y)


def same_state(a, b):
    (header_a, arrays_a), (header_b, arrays_b) = a.dump(), b.dump()
    assert header_a == header_b
    assert {k: v.tobytes() for k, v in arrays_a.items()} == {
        k: v.tobytes() for k, v in arrays_b.items()
    }


@pytest.mark.parametrize("data", [PHISHING, SEGMENTS], ids=["two classes", "seven classes"])
@pytest.mark.parametrize("make", [learners.Perceptron, naive_bayes.GaussianNB])
def test_scores_equal_rivers_metrics(data, make):
    scores = scored(data, window=200, model=make()).totals().scores()["models"]["model"]

    theirs = {
        "accuracy": metrics.Accuracy(),
        "kappa": metrics.CohenKappa(),
        "macro_f1": metrics.MacroF1(),
        "window_accuracy": utils.Rolling(metrics.Accuracy, window_size=200),
    }
    log_loss = metrics.CrossEntropy()
    for y, answer, proba in one_by_one(make(), data):
        for metric in theirs.values():
            metric.update(y, "no answer" if answer is None else answer)
        if y in proba:
            log_loss.update(y, proba)
    expected = {name: metric.get() for name, metric in theirs.items()}
    classes = {y for _, y in data}
    # River has counted "no answer" as a class, with an F1 of 0.
    expected["macro_f1"] *= (len(classes) + 1) / len(classes)
    expected["log_loss"] = log_loss.get()
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-9)
    matrix = theirs["accuracy"].cm
    for label in classes:
        assert scores["classes"][str(label)] == pytest.approx(
            {
                "recall": matrix[label][label] / matrix.sum_row[label],
                "share": matrix.sum_row[label] / len(data),
            }
        )


def test_windowed_auc_is_exact_and_only_for_two_classes():
    scores = scored(PHISHING, window=300, m=learners.Perceptron()).totals().scores()
    last = list(one_by_one(learners.Perceptron(), PHISHING))[-300:]
    expected = roc_auc_score([y for y, _, _ in last], [proba[True] for _, _, proba in last])
    assert scores["models"]["m"]["window_roc_auc"] == pytest.approx(expected)
    assert scored(SEGMENTS).totals().scores()["baselines"]["majority"]["window_roc_auc"] is None


@pytest.mark.parametrize("delay", [0, 1, 40])
def test_late_labels_score_the_prediction_made_at_the_time(delay):
    def make():
        return {"ours": learners.Perceptron(), "river": naive_bayes.GaussianNB()}

    steps = []
    for i in range(len(SEGMENTS) + delay):
        if i < len(SEGMENTS):
            steps.append((SEGMENTS[i][0], None, True))
        if i >= delay:
            steps.append((*SEGMENTS[i - delay], False))
    models = make()
    board = ClassScoreboard(models)
    features, labels, ask = zip(*steps, strict=True)
    predictions = run(board, models, features, labels, ask=ask)
    score(board, [y for _, y in SEGMENTS], predictions)

    counts = board.totals().counts
    rivals = {
        **make(),
        "majority": dummy.PriorClassifier(),
        "last_label": dummy.NoChangeClassifier(),
    }
    for name, model in rivals.items():
        # River's delay counts the event itself, and it leaves out events that had no answer.
        theirs = evaluate.progressive_val_score(
            SEGMENTS, model, metrics.Accuracy(), delay=delay + 1
        )
        assert counts[name].events == len(SEGMENTS)
        assert counts[name].correct == theirs.cm.total_true_positives


def test_drift_alarms_are_those_of_rivers_adwin():
    rng = random.Random(1)
    labels = [rng.random() < (0.05, 0.5)[i // 1500 % 2] for i in range(9000)]
    board = scored([({}, y) for y in labels], size=700)
    detector, alarms = drift.ADWIN(), 0
    for previous, label in zip([None, *labels], labels, strict=False):
        detector.update(float(previous != label))
        alarms += detector.drift_detected
    assert board.totals().counts["last_label"].drift_alarms == alarms >= 5


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    st.lists(st.tuples(st.floats(-3, 3), st.sampled_from(["a", "b", 3, 2.5, None])), max_size=80),
    st.integers(1, 30),
)
def test_batches_and_storage_change_nothing(rows, size):
    data = [({"x": x}, y) for x, y in rows]
    whole = scored(data, window=7, size=1000, m=learners.Perceptron())
    models, board = {"m": learners.Perceptron()}, ClassScoreboard(["m"], 7)
    for start in range(0, len(data), size):
        header, arrays = feed(board, models, data[start : start + size]).dump()
        board = ClassScoreboard.restore(json.loads(json.dumps(header, allow_nan=False)), arrays)
    same_state(board, whole)
    assert board.events == sum(y is not None for _, y in data)


def test_partitions_add_up_whatever_the_order_of_their_classes():
    first = scored([({}, y) for y in "aab"])
    second = scored([({}, y) for y in "bbbcc"])
    second.rejected = 2
    scores = sum([first.totals(), second.totals()], ClassTotals()).scores()
    assert (scores["events"], scores["rejected"]) == (8, 2)
    last_label = scores["baselines"]["last_label"]
    assert last_label["accuracy"] == 4 / 8
    assert last_label["classes"]["b"] == {"share": 4 / 8, "recall": 2 / 4}


def test_a_model_that_joins_is_not_scored_on_earlier_predictions():
    models = {"old": learners.Perceptron()}
    board = scored(PHISHING[:100], **models)
    features, labels = zip(*PHISHING[100:110], strict=True)
    waiting = run(board, models, features, [None] * 10)
    models = {"new": learners.Perceptron(), **models}
    board.set_models(models)
    score(board, labels, waiting.realigned(board.names[1:], board.names))
    counts = feed(board, models, PHISHING[110:200]).totals().counts
    assert (counts["old"].events, counts["new"].events) == (200, 90)


def test_a_model_trained_elsewhere_keeps_its_own_classes():
    trained, twin = learners.Perceptron(), learners.Perceptron()
    for x, y in SEGMENTS[:300]:
        trained.learn_one(x, y)
        twin.learn_one(x, y)
    counts = scored(SEGMENTS[:299:-1], fresh=learners.Perceptron(), m=trained).totals().counts["m"]
    assert counts.correct == sum(
        y == answer for y, answer, _ in one_by_one(twin, SEGMENTS[:299:-1])
    )
    assert counts.log_loss_events == 300


def test_a_class_is_unknown_until_a_row_with_weight_teaches_it():
    board = ClassScoreboard(["m"])
    rows = run(board, {"m": learners.Perceptron()}, [{"x": 1.0}] * 4, "aabb", [0, 1, 1, 1])[:, 0]
    assert rows.answered.tolist() == [False, False, True, True]
    assert rows.known.tolist() == [[0, 0], [0, 0], [1, 0], [1, 1]]


def test_river_models_get_no_none_and_need_no_probabilities():
    class LabelsOnly(dummy.NoChangeClassifier):
        def predict_proba_one(self, x):
            raise NotImplementedError

    data = [({"a": 1.0, "b": None}, "u"), ({"a": 2.0, "b": 1.0}, "u"), ({"a": None, "b": 2}, "u")]
    scores = scored(data, knn=neighbors.KNNClassifier(), plain=LabelsOnly()).totals().scores()
    assert scores["models"]["knn"]["accuracy"] == scores["models"]["plain"]["accuracy"] == 2 / 3
    assert scores["models"]["plain"]["log_loss"] is None


def test_an_empty_board_has_no_ratios():
    scores = ClassScoreboard(["m"]).totals().scores()
    assert scores["events"] == 0
    assert scores["models"]["m"]["accuracy"] is None


def test_bad_names_and_stored_scores_are_refused():
    with pytest.raises(InputError, match="baseline"):
        ClassScoreboard(["majority"])
    header, arrays = scored(PHISHING[:50]).dump()
    with pytest.raises(NewerFormatError):
        ClassScoreboard.restore(header | {"version": 4}, arrays)
    with pytest.raises(FormatError):
        ClassScoreboard.restore(header, {})


def test_another_rivers_detector_state_is_dropped_not_read():
    header, arrays = scored(PHISHING[:50]).dump()
    header["tallies"][0] |= {"drift_format": "river 0.1", "drift_alarms": 3}
    arrays["0.drift"] = np.zeros(3, np.uint8)
    assert ClassScoreboard.restore(header, arrays).totals().counts["majority"].drift_alarms == 3


def test_classes_that_print_alike_get_distinct_names():
    assert class_names(["1", 1, "a"]) == {"1": '"1"', 1: "1", "a": "a"}


def test_curves_stay_bounded_and_end_at_the_final_score():
    board, curves = ClassScoreboard([]), Curves()
    for i in range(2501):
        curves.add(feed(board, {}, [({}, math.sin(i) > 0)]).totals())
    assert 400 < len(curves.points) <= 1000
    events, scores = curves.points[-1]
    assert events == 2501
    assert scores["majority"][0] == board.totals().scores()["baselines"]["majority"]["accuracy"]
