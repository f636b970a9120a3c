"""A change that is meant to leave the answers on raw events alone does so."""

import json

import pytest

from tests.formats import pinned_raw

PINS = json.loads(pinned_raw.PINS.read_text())
# Machines may round the last bit of exp and log differently, and trees add up in float32.
TOLERANCE = 1e-5


@pytest.mark.parametrize("name", pinned_raw.MODELS)
def test_a_seeded_model_learns_raw_events_as_pinned(name):
    for now, then in zip(pinned_raw.model_answers(name), PINS[name], strict=True):
        assert now == pytest.approx(then, abs=TOLERANCE)


def test_the_fraud_backtest_writes_the_pinned_records(tmp_path):
    for now, then in zip(pinned_raw.fraud_records(tmp_path), PINS["fraud"], strict=True):
        inexact = {k: pytest.approx(then[k], abs=TOLERANCE) for k in ("probabilities", "threshold")}
        if then["flagged"]:
            inexact["features"] = pytest.approx(then["features"], abs=TOLERANCE)
            inexact["reasons"] = [pytest.approx(r, abs=TOLERANCE) for r in then["reasons"]]
        assert now == then | inexact
