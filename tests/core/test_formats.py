"""Format versions and migrations, tried on what a later release might do to two kinds."""

import dataclasses
import pickle
from pathlib import Path

import pytest

from streamboost import boosters, learners
from streamboost.boosters.catalog import loads, parse_model
from streamboost.core import container
from streamboost.core.errors import NewerFormatError
from streamboost.core.formats import Format, Revision
from streamboost.core.saved import describe, dumps, stored_description
from tests.models.support import blobs

RELEASED = Path(__file__).parent.parent / "formats" / "v1"


def trained(spec):
    model = parse_model(spec, 1)
    model.learn_many(*blobs(50))
    return model


def revise(monkeypatch, kind, *revisions):
    """As a later release might. Returns the new version."""
    monkeypatch.setattr(kind, "_format", Format(*kind._format.revisions, *revisions))
    return kind._format.version


def opened(data):
    return container.unpack(data, "model", 99)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.model")), ids=lambda path: path.stem)
def test_a_released_model_is_written_again_in_the_present_version(path):
    model = loads(path.read_bytes())
    data = dumps(model)
    assert opened(data).version == max(kind._format.version for kind in model._nested())
    assert dumps(loads(data)) == data


def test_an_added_parameter_gets_its_old_value_and_is_written_from_then_on(monkeypatch):
    # As if `margin` were new, with the default 1, and 0 had been the behaviour before.
    as_before = trained("OSBoost(Perceptron(margin=0), n_models=4)")
    version, header, arrays = opened(dumps(as_before))
    del header["model"]["parameters"]["model"]["parameters"]["margin"]
    old = container.pack("model", version, header, arrays)
    state = as_before.model.__getstate__()
    del state["parameters"]["margin"]

    later = revise(monkeypatch, learners.Perceptron, Revision(added={"margin": 0.0}))
    assert stored_description(old) == describe(as_before)
    unpickled = learners.Perceptron()
    unpickled.__setstate__(state)
    assert unpickled.margin == 0
    data, pickled = dumps(loads(old, like=as_before)), pickle.dumps(as_before)
    learner = opened(data).header["model"]["parameters"]["model"]
    assert (learner["version"], learner["parameters"]["margin"]) == (later, 0)

    monkeypatch.undo()
    for load, stored in (loads, data), (pickle.loads, pickled):
        with pytest.raises(NewerFormatError, match=rf"format version {later}\b.*upgrade"):
            load(stored)


def test_a_learner_is_migrated_once_inside_its_booster(monkeypatch):
    def double_weights(learned):
        arrays = {**learned.arrays, "bank.weights": 2 * learned.arrays["bank.weights"]}
        return dataclasses.replace(learned, arrays=arrays)

    old = trained("OSBoost(Perceptron(), n_models=4)")
    data, pickled = dumps(old), pickle.dumps(old)
    later = revise(monkeypatch, learners.Perceptron, Revision(migrate=double_weights))
    migrated = dumps(loads(data))
    assert opened(migrated).version == later
    assert (
        opened(migrated).arrays["bank.weights"] == 2 * opened(data).arrays["bank.weights"]
    ).all()
    assert dumps(pickle.loads(pickled)) == migrated
    assert dumps(pickle.loads(pickle.dumps(loads(migrated)))) == migrated


def test_a_later_version_of_one_kind_is_refused_though_another_kind_has_reached_it(monkeypatch):
    revise(monkeypatch, boosters.FilterBoost, Revision(), Revision())
    version, header, arrays = opened(dumps(trained("Perceptron()")))
    with pytest.raises(NewerFormatError, match=r"does not know for a Perceptron: upgrade"):
        loads(container.pack("model", version + 1, header, arrays))
