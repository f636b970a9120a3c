"""The saved-model format: every parameter, the names learned, and arrays. Never a pickle."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from streamboost.core import container
from streamboost.core.encoding import from_json, to_json
from streamboost.core.errors import FormatError, InputError, NewerFormatError
from streamboost.core.files import write_whole
from streamboost.core.formats import Learned
from streamboost.core.labels import check_label
from streamboost.core.model import Model
from streamboost.core.params import Count
from streamboost.core.state import Arrays

_KIND = "model"
_M = TypeVar("_M", bound=Model[Any])


class _ModelHeader(msgspec.Struct):
    model: dict[str, Any]
    entropy: int
    room: Annotated[int, msgspec.Meta(ge=1)]
    features: list[tuple[Any, str | None]]
    classes: list[Any]


class _Opened(NamedTuple):
    description: dict[str, Any]  # as of this release
    versions: list[int]  # of the model, then of its learner
    header: _ModelHeader
    arrays: Arrays


def describe(model: Any) -> dict[str, Any]:
    """The model's class and every parameter, as JSON."""
    if not isinstance(model, Model):
        raise InputError(
            f"{type(model).__name__} is not a streamboost classifier, so it can only be pickled"
        )
    if not model._is_compiled:
        raise InputError(
            f"this {type(model).__name__} has members that are not from streamboost.learners, "
            "so it can only be pickled"
        )
    parameters = {
        name: describe(value) if name == "model" and value is not None else value
        for name, value in model._parameters().items()
    }
    lists = {name: list(value) for name, value in parameters.items() if type(value) is tuple}
    return {"class": type(model).__name__, "parameters": parameters | lists}


def stored_description(data: bytes | memoryview) -> dict[str, Any]:
    """What `describe` gives for the model in `data`, which is not built."""
    with _naming_the_cause():
        return _open(data).description


def dumps(model: Model[Any]) -> bytes:
    """The model as bytes. Equal models give equal bytes."""
    description, version = _versioned(describe(model))
    with model._engine.lock:
        learned = model._export()
        header = {
            "model": description,
            "entropy": learned.entropy,
            "room": learned.room,
            "features": [[to_json(name), category] for name, category in learned.keys],
            "classes": [to_json(label) for label in learned.classes],
        }
        return container.pack(_KIND, version, header, learned.arrays)


def save(model: Model[Any], path: str | os.PathLike[str]) -> None:
    """Write a model to a file, which is replaced whole or not at all."""
    data, target = dumps(model), Path(path)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        write_whole(target, data, partial)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def loads(data: bytes | memoryview, classes: Mapping[str, type[_M]], like: _M | None) -> _M:
    """The model in `data`, which is one of `classes`.

    Given `like`, a model with other parameters (the seed aside) is refused before it is built.
    """
    with _naming_the_cause():
        description, versions, header, arrays = _open(data)
        if like is not None and _unseeded(description) != _unseeded(describe(like)):
            raise FormatError(f"it is not a {like!r}")
        model = _build(description, classes)
        keys = [(from_json(name), category) for name, category in header.features]
        labels = [from_json(label) for label in header.classes]
        for label in labels:
            check_label(label)
        if not len(set(keys)) == len(keys) <= model.max_features:
            raise FormatError("its features repeat or exceed max_features")
        if not len(set(labels)) == len(labels) <= getattr(model, "max_classes", 0):
            raise FormatError("its classes repeat or exceed max_classes")
        if header.room > len(data):
            raise FormatError("its arrays are smaller than it says")
        learned = Learned(header.entropy, header.room, keys, labels, arrays)
        model._import(model._migrated(learned, versions))
    return model


@contextlib.contextmanager
def _naming_the_cause() -> Iterator[None]:
    try:
        yield
    except (FormatError, NewerFormatError):
        raise
    except (
        AttributeError,
        LookupError,
        MemoryError,
        RecursionError,
        TypeError,
        ValueError,
    ) as error:
        raise FormatError(f"cannot load the model: {error}") from None


def _open(data: bytes | memoryview) -> _Opened:
    newest = max((kind._format.version for kind in Model._kinds.values()), default=1)
    version, fields, arrays = container.unpack(data, _KIND, newest)
    header = msgspec.convert(fields, _ModelHeader)
    description, versions = _upgraded(header.model)
    if version > max(versions):
        raise NewerFormatError(
            f"the {_KIND} has format version {version}, which this release does not know for a "
            f"{description['class']}: upgrade streamboost"
        )
    return _Opened(description, versions, header, arrays)


def _versioned(description: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """A description as it is stored, and the highest format version in it."""
    version = _kind(description, Model._kinds)._format.version
    parameters, nested = dict(description["parameters"]), 1
    if parameters.get("model") is not None:
        parameters["model"], nested = _versioned(parameters["model"])
    stored = {**description, "parameters": parameters}
    if version > 1:
        stored["version"] = version
    return stored, max(version, nested)


def _upgraded(stored: dict[str, Any]) -> tuple[dict[str, Any], list[int]]:
    """A stored description as `describe` would give it today, and the format versions in it."""
    kind = _kind(stored, Model._kinds)
    version, nested = msgspec.convert(stored.get("version", 1), Count), list[int]()
    parameters = kind._format.upgrade(kind.__name__, version, stored["parameters"])
    if parameters.get("model") is not None:
        parameters["model"], nested = _upgraded(parameters["model"])
    return {"class": kind.__name__, "parameters": parameters}, [version, *nested]


def _kind(description: dict[str, Any], classes: Mapping[str, type[_M]]) -> type[_M]:
    if description["class"] not in classes:
        raise NewerFormatError(
            f"this release has no classifier {description['class']!r:.80}: upgrade streamboost"
        )
    return classes[description["class"]]


def _unseeded(description: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return description["class"], {**description["parameters"], "seed": None}


def _build(description: dict[str, Any], classes: Mapping[str, type[_M]]) -> _M:
    parameters = dict(description["parameters"])
    if parameters.get("model") is not None:
        parameters["model"] = _build(parameters["model"], classes)
    return _kind(description, classes)(**parameters)
