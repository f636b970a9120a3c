"""A stray label costs nothing but itself."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn import metrics

from streamboost.scoring import ClassScoreboard, ClassTotals, class_names
from streamboost.stream.http.rankings import ranking_samples
from tests.scoring.made_up import predicted, score

JUNK = {row: f"junk {row}" for row in range(8)}
STRAYS = {
    "one misspelling": {4000: "Fraud"},
    "junk before any real label": JUNK,
    "a misspelling that recurs": dict.fromkeys(range(500, 8500, 1000), "Fraud"),
}
# What scores_v2.npz holds, as version 2 of the scores stored it: the decision, and the strays.
STORED = {
    "clean": (None, {}),
    "stray": (None, {300: "Fraud"}),
    "junk first": (None, JUNK),
    "decided": ("fraud", JUNK),
}


def events(size, strays, share=0.02, seed=0):
    """Labels, and a model's probability of fraud."""
    rng = np.random.default_rng(seed)
    fraud = rng.random(size) < share
    chance = 1 / (1 + np.exp(4 - 4 * fraud - 1.5 * rng.normal(size=size)))
    labels = [strays.get(row, "fraud" if fraud[row] else "fine") for row in range(size)]
    return np.array(labels), chance


def feed(board, labels, chance):
    labels = labels.tolist()
    board.index.encode([*labels, "fine", "fraud"])
    fine, fraud = board.index.encode(["fine", "fraud"])
    answers = np.full((len(labels), 1 + len(board.classes)), np.nan)
    answers[:, 0] = np.where(chance > 0.5, fraud, fine)
    answers[:, 1 + fine], answers[:, 1 + fraud] = 1 - chance, chance
    predictions = predicted(board, answers, labels)
    board.observe(predictions)
    score(board, labels, predictions)
    return board


def board_of(labels, chance, positive=None, window=1000):
    board = ClassScoreboard(["m"], window)
    board.positive = positive
    return feed(board, labels, chance)


def check_areas(totals, labels, chance):
    scores, fraud = totals.scores(), labels == "fraud"
    model = scores["models"]["m"]
    assert scores["positive"] == "fraud"
    expected = metrics.average_precision_score(fraud, chance)
    assert model["pr_auc"] == pytest.approx(expected, abs=0.005)
    assert model["roc_auc"] == pytest.approx(metrics.roc_auc_score(fraud, chance), abs=0.001)
    return model


@pytest.mark.parametrize("positive", [None, "fraud"])
@pytest.mark.parametrize("strays", STRAYS)
def test_the_scores_of_the_real_classes_stay(strays, positive):
    labels, chance = events(8500, STRAYS[strays])
    model = check_areas(board_of(labels, chance, positive).totals(), labels, chance)
    clean = board_of(*events(8500, {}), positive).totals().scores()["models"]["m"]
    for key in ("precision", "recall", "calibration", "flag_rate", "macro_f1", "window_roc_auc"):
        assert model[key] == pytest.approx(clean[key], rel=0.02), key
    for part in ("recent", "fair"):
        assert model[part]["pr_auc"] == pytest.approx(clean[part]["pr_auc"], abs=0.02)


@pytest.mark.parametrize("positive", [None, "fraud"])
@pytest.mark.parametrize("strays", STRAYS)
def test_the_series_of_the_real_class_stay_and_a_stray_gets_none(strays, positive):
    def series(strays):
        board = board_of(*events(8500, strays), positive)
        samples = ranking_samples(board.totals(), class_names(board.classes))
        return [(name, labels) for name, value, labels in samples if value is not None]

    assert ("pr_auc", {"model": "m", "class": "fraud"}) in series({})
    assert series(STRAYS[strays]) == series({})


@pytest.mark.parametrize("positive", [None, "fraud"])
def test_partitions_add_up_whatever_strays_each_has_met(positive):
    labels, chance = events(6000, JUNK | {2500: "Fraud", 4000: "?", 4001: "?"})
    labels[4002:] = "fine"
    parts = [board_of(labels[r], chance[r], positive) for r in np.split(np.arange(6000), 3)]
    for order in (parts, parts[::-1]):
        check_areas(sum((part.totals() for part in order), ClassTotals()), labels, chance)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.sets(st.integers(21, 1499), max_size=6), st.sets(st.integers(20, 1499), max_size=4))
def test_batches_and_restarts_change_no_bit(cuts, strays):
    labels, chance = events(1500, {row: f"junk {row}" for row in strays}, share=0.3)
    labels[:2] = "fine", "fraud"
    board = ClassScoreboard(["m"], 50)
    for rows in np.split(np.arange(1500), sorted(cuts)):
        header, arrays = feed(board, labels[rows], chance[rows]).dump()
        board = ClassScoreboard.restore(json.loads(json.dumps(header)), arrays)
    np.testing.assert_equal(board.dump(), board_of(labels, chance, window=50).dump())


@pytest.mark.parametrize("name", STORED)
def test_scores_of_version_2_go_on_past_strays(name):
    with np.load(Path(__file__).with_name("scores_v2.npz")) as file:
        arrays = {key.split("/")[1]: file[key] for key in file if key.startswith(f"{name}/")}
    board = ClassScoreboard.restore(json.loads(arrays.pop("header").item()), arrays)
    positive, strays = STORED[name]
    before, after = events(600, strays, share=0.2), events(2000, {9: "FRAUD"}, 0.2, seed=1)
    feed(board, *after)
    # Without a decision, version 2 had dropped its histograms at the first stray.
    counted = (
        after if strays and not positive else map(np.concatenate, zip(before, after, strict=True))
    )
    model = check_areas(ClassScoreboard.restore(*board.dump()).totals(), *counted)
    assert model["events"] == 2600
    assert model["window_roc_auc"] > 0.9


def test_a_real_third_class_is_no_stray():
    labels, chance = events(8500, dict.fromkeys(range(0, 8500, 85), "review"))
    scores = board_of(labels, chance).totals().scores()
    answers = np.where(chance > 0.5, "fraud", "fine")
    assert scores["positive"] is None
    assert scores["models"]["m"]["macro_f1"] == pytest.approx(
        metrics.f1_score(labels, answers, average="macro")
    )
