"""The saved-model format: every parameter, the names learned, and arrays. Never a pickle."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from streamboost.core import container
from streamboost.core.classifier import Classifier, Learned
from streamboost.core.encoding import from_json, to_json
from streamboost.core.errors import FormatError, InputError, NewerFormatError
from streamboost.core.files import write_whole
from streamboost.core.labels import check_label

_KIND = "model"
_VERSION = 1


class _Header(msgspec.Struct):
    model: dict[str, Any]
    entropy: int
    room: Annotated[int, msgspec.Meta(ge=1)]
    features: list[tuple[Any, str | None]]
    classes: list[Any]


def describe(model: Any) -> dict[str, Any]:
    """The model's class and every parameter, as JSON."""
    if not isinstance(model, Classifier):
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
    return {"class": type(model).__name__, "parameters": parameters}


def stored_description(data: bytes | memoryview) -> dict[str, Any]:
    """What `describe` gives for the model in `data`, which is not built."""
    try:
        return msgspec.convert(container.unpack(data, _KIND, _VERSION).header, _Header).model
    except msgspec.ValidationError as error:
        raise FormatError(f"cannot load the model: {error}") from None


def dumps(model: Classifier) -> bytes:
    """The model as bytes. Equal models give equal bytes."""
    description = describe(model)
    with model._engine.lock:
        learned = model._export()
        header = {
            "model": description,
            "entropy": learned.entropy,
            "room": learned.room,
            "features": [[to_json(name), category] for name, category in learned.keys],
            "classes": [to_json(label) for label in learned.classes],
        }
        return container.pack(_KIND, _VERSION, header, learned.arrays)


def save(model: Classifier, path: str | os.PathLike[str]) -> None:
    """Write a model to a file, which is replaced whole or not at all."""
    data, target = dumps(model), Path(path)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        write_whole(target, data, partial)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from None


def loads(
    data: bytes | memoryview, classes: Mapping[str, type[Classifier]], like: Classifier | None
) -> Classifier:
    """The model in `data`, which is one of `classes`.

    Given `like`, a model with other parameters (the seed aside) is refused before it is built.
    """
    _, fields, arrays = container.unpack(data, _KIND, _VERSION)
    try:
        header = msgspec.convert(fields, _Header)
        if like is not None and _unseeded(header.model) != _unseeded(describe(like)):
            raise FormatError(f"it is not a {like!r}")
        model = _build(header.model, classes)
        keys = [(from_json(name), category) for name, category in header.features]
        labels = [from_json(label) for label in header.classes]
        for label in labels:
            check_label(label)
        if not len(set(keys)) == len(keys) <= model.max_features:
            raise FormatError("its features repeat or exceed max_features")
        if not len(set(labels)) == len(labels) <= model.max_classes:
            raise FormatError("its classes repeat or exceed max_classes")
        if header.room > len(data):
            raise FormatError("its arrays are smaller than it says")
        model._import(Learned(header.entropy, header.room, keys, labels, arrays))
    except NewerFormatError:
        raise
    except (AttributeError, KeyError, MemoryError, RecursionError, TypeError, ValueError) as error:
        raise FormatError(f"cannot load the model: {error}") from None
    return model


def _unseeded(description: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    return description["class"], {**description["parameters"], "seed": None}


def _build(description: dict[str, Any], classes: Mapping[str, type[Classifier]]) -> Classifier:
    if description["class"] not in classes:
        raise NewerFormatError(
            f"this release has no classifier {description['class']!r:.80}: upgrade streamboost"
        )
    parameters = dict(description["parameters"])
    if parameters.get("model") is not None:
        parameters["model"] = _build(parameters["model"], classes)
    return classes[description["class"]](**parameters)
