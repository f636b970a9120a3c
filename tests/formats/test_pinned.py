"""Seeded models predict what they did when they were released, and their pickles still open."""

import json
import pickle
from pathlib import Path

import pytest

from streamboost.boosters.catalog import parse_model
from tests.formats import pinned

CASES = [
    pytest.param(path.parent, name, answers, id=f"{path.parent.name}-{name}")
    for path in sorted(Path(__file__).parent.glob("v*/pinned.json"))
    for name, answers in json.loads(path.read_text()).items()
]


@pytest.mark.parametrize(("folder", "name", "answers"), CASES)
def test_a_seeded_or_unpickled_model_predicts_and_learns_as_released(folder, name, answers):
    if name.endswith(".pickle"):
        model = pickle.loads((folder / name).read_bytes())
        events = pinned.pickled_stream(name.removesuffix(".pickle"))[pinned.PICKLED_AT :]
    else:
        model, events = parse_model(name, 1), pinned.stream(name)
    # Machines may round the last bit of exp and log differently, and trees add up in float32.
    tolerance = 1e-5 if name.startswith("BoostedTrees") else 1e-8
    for now, then in zip(pinned.run(model, events), answers, strict=True):
        assert now == pytest.approx(then, abs=tolerance)
