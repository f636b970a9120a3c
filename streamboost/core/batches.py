"""How the other packages drive a model. Functions, so that its public methods stay River's."""

import inspect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from river import base, compose

from streamboost.core.batch import Batch
from streamboost.core.classifier import Classifier
from streamboost.core.formats import Learned
from streamboost.core.jit import Floats
from streamboost.core.labels import read_levels
from streamboost.core.loop import Tripwire
from streamboost.core.model import Model
from streamboost.core.regressor import Regressor
from streamboost.core.state import State
from streamboost.core.tables import Matrix


def read_batch(model: Model[Any], table: Any) -> Batch | Matrix:
    """Anything that `learn_many` takes, as `run_batch` takes it."""
    return model._read_table(table)


def run_batch(
    model: Classifier,
    rows: Batch | Matrix,
    labels: Sequence[Any],
    weights: Any = None,
    ask: Any = None,
    tripwire: Tripwire | None = None,
) -> Floats:
    """Predict each row (if `ask`, one flag or one a row), then learn it if it has a label.

    Returns probabilities of shape (rows, classes), all 0 in a row that was not predicted.
    Bad labels and weights raise `InputError` before anything changes.
    """
    return model._process(rows, labels, weights, ask, tripwire)


def peek_batch(model: Classifier, rows: Batch) -> Floats:
    """What `run_batch` gives for rows without labels, but the model's saved bytes stay the same."""
    with model._leaving_no_trace():
        return model._process(rows, [None] * len(rows))


def run_amounts(
    model: Regressor,
    rows: Batch | Matrix,
    labels: Sequence[Any],
    weights: Any = None,
    ask: Any = None,
    levels: Iterable[float] = (),
) -> Floats:
    """`run_batch` for a regressor. Returns a column of means, and then one for each level.

    A row is NaN if it was not asked for, or came before the model's first label.
    """
    return model._process(rows, labels, weights, ask, read_levels(levels))


def peek_amounts(model: Regressor, rows: Batch, levels: Iterable[float] = ()) -> Floats:
    """`peek_batch` for a regressor."""
    with model._leaving_no_trace():
        return run_amounts(model, rows, [None] * len(rows), levels=levels)


def has_learned(model: Model[Any]) -> bool:
    """Whether it has had a label. A feature gets its column only with one."""
    return bool(model._engine.classes or len(model._engine.columns))


def remembers_predictions(model: Model[Any]) -> bool:
    """Whether `run_batch` changes the model's state by predicting alone."""
    return model._remembers_predictions


def best_labels(model: Classifier, probabilities: Floats) -> NDArray[np.object_]:
    """The most probable label of each row of `run_batch`, or None where it was not predicted."""
    return model._best_labels(probabilities)


def compile_model(model: Model[Any]) -> None:
    """Compile now, so that the first example does not wait for it."""
    model._compile()


def learned(model: Model[Any]) -> Learned:
    """What the model has learned. The arrays are its own, not copies."""
    return model._export()


def blank_states(
    model: Classifier, features: int, classes: int, seeds: Iterable[int], size_factor: int = 1
) -> Iterator[State]:
    """A new state of the model's kind for each seed, for code that runs them without an engine."""
    clone = model.clone()
    for seed in seeds:
        clone._entropy = seed
        yield clone._fresh(features, classes, size_factor)


def is_compiled(model: Any) -> bool:
    """Whether it is one of ours, with no part that lives in Python objects."""
    return isinstance(model, Classifier) and model._is_compiled


def is_multiclass(model: base.Classifier) -> bool:
    """Whether a River classifier takes labels other than True and False."""
    return bool(model._multiclass)


def takes_weight(model: Any) -> bool:
    """Whether a River model, or the last step of a pipeline, learns with a weight `w`."""
    last = model._last_step if isinstance(model, compose.Pipeline) else model
    return "w" in inspect.signature(last.learn_one).parameters
