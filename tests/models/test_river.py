"""Every classifier as a citizen of River."""

import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

from streamboost import boosters, learners
from streamboost.boosters.catalog import parse_model
from tests.models.support import PAIRS, QUICK, check_estimator

BATCH_CHECKS = {
    "check_learn_many_matches_learn_one",
    "check_predict_many_matches_predict_one",
    "check_predict_proba_many_matches_predict_proba_one",
}


@pytest.mark.parametrize(
    "spec", [*QUICK, *(pytest.param(p, marks=pytest.mark.slow) for p in PAIRS)]
)
def test_check_estimator_skips_nothing(spec):
    model = parse_model(spec)
    assert not model._unit_test_skips()
    many_classes = {
        check.__name__
        for check in checks.yield_checks(model)
        if len({y for _, y in getattr(check, "keywords", {}).get("dataset", ())}) > 2
    }
    assert many_classes >= {*BATCH_CHECKS, "check_classifier_tracks_seen_labels"}
    check_estimator(model)


def test_a_booster_works_inside_a_pipeline():
    model = preprocessing.StandardScaler() | boosters.OSBoost(learners.Perceptron(), 20, seed=1)
    score = evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
    assert score.get() > 0.8
    assert model.clone().predict_one({}) is None


def test_metrics_on_probabilities_work():
    model = boosters.OSBoost(learners.Perceptron(), 20, seed=1)
    assert evaluate.progressive_val_score(datasets.Phishing(), model, metrics.ROCAUC()).get() > 0.9
