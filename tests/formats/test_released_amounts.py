"""The regressor as its first format stored it."""

import json
import lzma
import pickle
from pathlib import Path

import pytest

from streamboost.boosters.catalog import loads
from tests.formats.amount_samples import answers

FOLDER = Path(__file__).with_name("amounts-1")


@pytest.mark.parametrize(("kind", "opened"), [("model", loads), ("pickle", pickle.loads)])
def test_it_answers_and_learns_as_it_did(kind, opened):
    model = opened(lzma.decompress((FOLDER / f"StreamBoostRegressor.{kind}.xz").read_bytes()))
    expected = json.loads((FOLDER / "expected.json").read_text())
    assert answers(model) == pytest.approx(expected, rel=1e-4)
