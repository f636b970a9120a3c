"""Rankings and the fair comparison, on predictions that are made up here."""

import hashlib
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from streamboost.scoring import ClassScoreboard, ClassTotals
from streamboost.scoring.histogram import ProbabilityHistogram, bins_of
from tests.scoring.made_up import predicted, score


def stream(size, share=0.005, sharpness=1.0, seed=0):
    """Which events are frauds, and a probability that is calibrated if `sharpness` is 1."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(size) < share
    log_odds = 2.5 * (rng.normal(size=size) + 2.5 * fraud - 1.25) + np.log(share / (1 - share))
    return fraud, 0.5 + np.tanh(sharpness * log_odds / 2) / 2


def feed(board, fraud, chance, threshold=0.5, silent=0):
    """Each model gives `chance`, except that it has no answer for the first `silent` events."""
    labels = np.where(fraud, "fraud", "fine").tolist()
    board.index.encode(labels)
    chances = {"fraud": chance, "fine": 1 - chance}
    flagged = np.where(chance >= threshold, "fraud", "fine").tolist()
    answers = np.c_[board.index.encode(flagged), *(chances[label] for label in board.classes)]
    answers[:silent] = np.nan
    predictions = predicted(board, answers, labels)
    board.observe(predictions)
    score(board, labels, predictions)
    return board


def new_board(positive=None, window=1000):
    board = ClassScoreboard(["m"], window)
    board.positive = positive
    return board


def scores_of(*boards):
    return sum((board.totals() for board in boards), ClassTotals()).scores()["models"]["m"]


@pytest.mark.parametrize("positive", [None, "fraud"])
@pytest.mark.parametrize(("share", "sharpness"), [(0.001, 1), (0.005, 1), (0.005, 0.5), (0.005, 4)])
def test_scores_are_those_of_scikit_learn(positive, share, sharpness):
    fraud, chance = stream(100_000, share, sharpness)
    scores = scores_of(feed(new_board(positive), fraud, chance, threshold=0.1))
    assert scores["pr_auc"] == pytest.approx(
        metrics.average_precision_score(fraud, chance), abs=0.005
    )
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(fraud, chance), abs=0.001)
    assert scores["calibration"] == pytest.approx(chance.sum() / fraud.sum(), rel=0.005)
    assert scores["precision"] == pytest.approx(metrics.precision_score(fraud, chance >= 0.1))
    assert scores["recall"] == pytest.approx(metrics.recall_score(fraud, chance >= 0.1))
    assert scores["flag_rate"] == pytest.approx(np.mean(chance >= 0.1))
    band = next(band for band in scores["bands"] if band["from"] == 0.02)
    inside = (chance >= 0.02) & (chance < 0.03)
    assert band["predicted"] == band["events"] == inside.sum()
    assert band["positives"] == fraud[inside].sum()
    assert band["mean_probability"] == pytest.approx(chance[inside].mean(), rel=0.005)


def test_tied_scores_give_exactly_scikit_learns_areas():
    fraud, chance = stream(20_000, 0.02)
    chance = chance.round(1)
    scores = scores_of(feed(new_board(), fraud, chance))
    assert scores["pr_auc"] == pytest.approx(metrics.average_precision_score(fraud, chance))
    assert scores["roc_auc"] == pytest.approx(metrics.roc_auc_score(fraud, chance))


@pytest.mark.parametrize("positive", [None, "fraud"])
def test_partitions_add_up_whatever_classes_they_have_met(positive):
    fraud, chance = stream(6000, 0.02)
    fraud[0], fraud[2000], fraud[4000:], chance[4000:] = False, True, False, 0
    parts = [
        feed(new_board(positive), fraud[rows], chance[rows])
        for rows in np.split(np.arange(6000), 3)
    ]
    assert [part.classes for part in parts] == [("fine", "fraud"), ("fraud", "fine"), ("fine",)]
    whole = scores_of(feed(new_board(positive), fraud, chance))
    for order in (parts, parts[::-1]):
        for key in ("pr_auc", "roc_auc", "precision", "recall", "flag_rate", "bands"):
            assert scores_of(*order)[key] == whole[key]


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3000), max_size=8), st.sampled_from([None, "fraud"]))
def test_batches_and_restarts_change_no_bit(cuts, positive):
    fraud, chance = stream(3000, 0.3)
    fraud[:2] = False, True
    whole, board = feed(new_board(positive, 50), fraud, chance), new_board(positive, 50)
    for number, rows in enumerate(np.split(np.arange(3000), sorted({2, *cuts} - {0, 1, 3000}))):
        feed(board, fraud[rows], chance[rows])
        if number % 2:
            header, arrays = board.dump()
            board = ClassScoreboard.restore(json.loads(json.dumps(header)), arrays)
    assert board.dump()[0] == whole.dump()[0]
    np.testing.assert_equal(board.dump()[1], whole.dump()[1])


def test_recent_scores_cover_enough_positives_and_forget_the_past():
    board = feed(new_board(), *stream(100_000))
    assert scores_of(board)["recent"]["roc_auc"] > 0.9
    scores = scores_of(feed(board, stream(100_000, seed=1)[0], stream(100_000, seed=2)[1]))
    assert 200 <= scores["recent"]["positives"] <= 400
    assert scores["recent"]["roc_auc"] == pytest.approx(0.5, abs=0.06)
    assert scores["roc_auc"] > 0.7


def test_the_flag_rate_and_the_distribution_need_no_label():
    board = new_board("fraud")
    board.index.encode(["fine", "fraud"])
    answers = np.array([[0, 0.97, 0.03]] * 3 + [[1, 0.7, 0.3]])
    board.observe(predicted(board, answers, [None] * 4))
    scores = scores_of(board)
    assert (scores["flag_rate"], scores["events"], scores["pr_auc"]) == (0.25, 0, None)
    assert {band["from"]: band["predicted"] for band in scores["bands"]} == {0.03: 3, 0.3: 1}


@pytest.mark.parametrize("positive", [None, "fraud"])
def test_events_may_come_long_before_any_class(positive):
    board = new_board(positive)
    predictions = predicted(board, np.full((600, 1), np.nan), [None] * 600)
    board.observe(predictions)
    assert scores_of(board)["events"] == 0
    score(board, ["fine"] * 599 + ["fraud"], predictions)
    scores = scores_of(board)
    assert (scores["recall"], scores["flag_rate"], scores["fair"]["events"]) == (0, 0, 0)


def test_the_fair_comparison_leaves_out_unanswered_events_and_the_decision():
    fraud, chance = stream(20_000)
    all_scores = feed(new_board("fraud"), fraud, chance, 0.01, silent=4000).totals().scores()
    model, majority = all_scores["models"]["m"], all_scores["baselines"]["majority"]
    assert model["accuracy"] < 0.8 < majority["accuracy"]
    assert model["fair"]["events"] == majority["fair"]["events"] == 16_000
    fraud, chance = fraud[4000:], chance[4000:]
    assert model["fair"]["accuracy"] == np.mean((chance > 0.5) == fraud)
    assert majority["fair"]["accuracy"] == np.mean(~fraud)
    assert model["fair"]["recall"] == metrics.recall_score(fraud, chance >= 0.01)
    assert model["fair"]["roc_auc"] == pytest.approx(
        metrics.roc_auc_score(fraud, chance), abs=0.001
    )


def test_the_fair_comparison_waits_for_a_second_class_and_restarts_when_a_model_joins():
    fraud, chance = stream(1000, 0.3)
    fraud[:101] = [True] * 100 + [False]
    board = feed(new_board(), fraud, chance)
    board.set_models(["m"])
    assert scores_of(board)["fair"]["events"] == 899
    board.set_models(["m", "new"])
    models = feed(board, *stream(300, 0.3)).totals().scores()["models"]
    assert models["m"]["fair"] == models["new"]["fair"]
    assert (models["m"]["events"], models["m"]["fair"]["events"]) == (1300, 300)


def test_of_three_classes_only_a_decisions_class_is_ranked():
    labels = list("abcabc")
    answers = np.array([[0, 0.8, 0.1, 0.1], [2, 0.1, 0.4, 0.5], [2, 0.3, 0.3, 0.4]] * 2)
    found = {}
    for positive in (None, "c"):
        board = new_board(positive)
        board.index.encode(labels)
        score(board, labels, predicted(board, answers, labels))
        restored = ClassScoreboard.restore(*board.dump())
        found[restored.totals().scores()["positive"]] = scores_of(restored)["roc_auc"]
    assert found == {None: None, "c": 0.5}


def test_another_decision_does_not_inherit_the_histograms():
    board = feed(new_board("fraud"), *stream(2000, 0.1))
    board.positive = "fraud"
    assert scores_of(board)["bands"]
    board.positive = "fine"
    assert not scores_of(board)["bands"]


def test_a_model_without_probabilities_has_no_ranking():
    histogram, fraud = ProbabilityHistogram(), np.array([True, False, False])
    histogram.add(fraud, bins_of(np.full(3, np.nan)), fraud)
    assert (histogram.scores()["pr_auc"], histogram.scores()["precision"]) == (None, 1)


def test_the_bins_are_those_that_stored_scores_were_counted_in():
    bins = bins_of(np.r_[np.geomspace(1e-320, 0.4, 5000), 1 - np.geomspace(1e-12, 0.6, 5000), 0, 1])
    assert hashlib.sha256(bins.astype("<i8")).hexdigest()[:12] == "0458f6b9c392"
