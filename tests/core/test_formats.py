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


def opened(data):
    return container.unpack(data, "model", 99)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.model")), ids=lambda path: path.stem)
def test_a_kind_that_needs_no_migration_is_written_as_the_first_release_wrote_it(path):
    model = loads(path.read_bytes())
    migrates = any(r.migrate for kind in model._nested() for r in kind._format.revisions)
    assert (dumps(model) == path.read_bytes()) != migrates


def test_an_added_parameter_gets_its_old_value_and_is_written_only_if_it_has_another(monkeypatch):
    # As if `margin` were new, with the default 1, and 0 had been the behaviour before.
    monkeypatch.setattr(learners.Perceptron, "_format", Format(Revision(added={"margin": 0.0})))
    as_before = trained("OSBoost(Perceptron(margin=0), n_models=4)")
    version, header, _ = opened(dumps(as_before))
    assert version == 1
    assert "margin" not in header["model"]["parameters"]["model"]["parameters"]
    assert loads(dumps(as_before), like=as_before).model.margin == 0
    assert pickle.loads(pickle.dumps(as_before)).model.margin == 0
    assert stored_description(dumps(as_before)) == describe(as_before)

    newer = trained("OSBoost(Perceptron(), n_models=4)")
    data, pickled = dumps(newer), pickle.dumps(newer)
    assert opened(data).version == 2
    assert dumps(loads(data)) == data
    monkeypatch.undo()
    with pytest.raises(NewerFormatError, match=r"version 2.*upgrade streamboost"):
        loads(data)
    with pytest.raises(NewerFormatError, match=r"Perceptron has format version 2.*upgrade"):
        pickle.loads(pickled)


def test_a_learner_is_migrated_once_inside_its_booster(monkeypatch):
    def double_weights(learned):
        arrays = {**learned.arrays, "bank.weights": 2 * learned.arrays["bank.weights"]}
        return dataclasses.replace(learned, arrays=arrays)

    old = trained("OSBoost(Perceptron(), n_models=4)")
    data, pickled = dumps(old), pickle.dumps(old)
    monkeypatch.setattr(learners.Perceptron, "_format", Format(Revision(migrate=double_weights)))
    migrated = dumps(loads(data))
    assert opened(migrated).version == 2
    assert (
        opened(migrated).arrays["bank.weights"] == 2 * opened(data).arrays["bank.weights"]
    ).all()
    assert dumps(pickle.loads(pickled)) == migrated
    assert dumps(pickle.loads(pickle.dumps(loads(migrated)))) == migrated


def test_a_later_version_of_one_kind_is_refused_though_another_kind_has_reached_it(monkeypatch):
    monkeypatch.setattr(boosters.FilterBoost, "_format", Format(Revision(), Revision()))
    _, header, arrays = opened(dumps(trained("Perceptron()")))
    with pytest.raises(NewerFormatError, match=r"version 2.*upgrade streamboost"):
        loads(container.pack("model", 2, header, arrays))
