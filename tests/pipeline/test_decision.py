import numpy as np
import pytest

from streamboost.core.errors import InputError
from streamboost.pipeline.decision import Decider
from streamboost.pipeline.settings import Decision
from streamboost.scoring.predictions import ClassPredictions
from tests.stream.support import MODEL, OTHER, decoded, events, feed, partition, pipeline


def test_a_threshold_decides_the_label_and_what_is_scored():
    part = partition(decision={"positive": "fraud", "threshold": 0.8})
    records = decoded(feed(part, events(500)).predictions)
    for record in records:
        flagged = record["probabilities"].get("fraud", 0) >= 0.8
        assert (record["flagged"], record["label"] == "fraud") == (flagged, flagged)
        assert record["threshold"] == 0.8
    assert any(0.5 < r["probabilities"].get("fraud", 0) < 0.8 for r in records)
    assert (
        part.board.totals().counts["m"].predicted["fraud"] == sum(r["flagged"] for r in records) > 0
    )


def test_the_positive_class_may_be_written_as_text_or_as_a_number():
    part = partition(decision={"positive": "1", "threshold": 0.5})
    items = [item | {"label": int(item["label"] == "fraud")} for item in events(100)]
    assert {r["label"] for r in decoded(feed(part, items).predictions) if r["flagged"]} == {1}


def flags(scores, rate):
    predictions = ClassPredictions.blank(len(scores), 1, 2)
    predictions.known[:], predictions.probabilities[:, 0] = True, np.c_[1 - scores, scores]
    decider = Decider(Decision(positive="b", flag_rate=rate), ["m"])
    decider.decide(predictions, 1, np.ones(len(scores)), follow=True)
    return predictions[:, 0].chose(1)


@pytest.mark.parametrize("seed", range(3))
def test_the_flag_rate_holds_each_day_while_scores_move_and_flags_the_highest(seed):
    rng, days = np.random.default_rng(seed), 20
    level = np.repeat(np.cumsum(rng.normal(0, 0.15, days)), 2500)
    noise = rng.normal(size=days * 2500)
    flagged = flags(1 / (1 + np.exp(5 - level - noise)), 0.01)
    daily = flagged.reshape(days, -1).mean(axis=1)[2:]
    assert daily.min() >= 0.005
    assert daily.max() <= 0.02
    assert flagged.mean() == pytest.approx(0.01, rel=0.03)
    assert np.median(noise[flagged]) > 2.3


def test_equal_scores_are_not_all_flagged():
    assert not flags(np.full(1000, 0.7), 0.01).any()


def test_challengers_probabilities_are_added_if_asked():
    models, items = {"m": MODEL, "n": OTHER}, events(50)
    records = decoded(
        feed(partition(models=models, decision={"challengers": True}), items).predictions
    )
    alone = decoded(feed(partition(models={"n": OTHER}), items).predictions)
    assert [r["challengers"] for r in records] == [{"n": r["probabilities"]} for r in alone]
    assert "challengers" not in alone[0]
    assert "flagged" not in records[0]


@pytest.mark.parametrize(
    "decision",
    [{"positive": "a"}, {"threshold": 0.5}, {"positive": "a", "threshold": 0.5, "flag_rate": 0.1}],
)
def test_a_decision_needs_a_class_and_one_rule(decision):
    with pytest.raises(InputError, match="one of `threshold` and `flag_rate`"):
        pipeline(decision=decision)
