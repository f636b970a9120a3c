"""Constructor parameters: their types state their ranges, and are checked in one place."""

import dataclasses
import functools
import math
import typing
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from streamboost.core.errors import InputError

Count = Annotated[int, Meta(ge=1, le=2**24)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NonNegative = Annotated[float, Meta(ge=0, le=1e9)]
Fraction = Annotated[float, Meta(gt=0, lt=1)]
Seed = int | None


def validate(owner: Any) -> None:
    """Check a dataclass's fields against their types, and store them as exactly those types.

    A field named `model` holds another model, and is left to its owner.
    """
    for name, kind in _field_types(type(owner)).items():  # type: ignore[arg-type]
        given = getattr(owner, name)
        value = given.item() if isinstance(given, np.generic) else given
        try:
            if isinstance(value, float) and not math.isfinite(value):
                raise msgspec.ValidationError("Expected a finite number")
            setattr(owner, name, msgspec.convert(value, kind))
        except msgspec.ValidationError as error:
            choices = typing.get_args(kind) if typing.get_origin(kind) is typing.Literal else ()
            cause = f"Expected one of {', '.join(map(repr, choices))}" if choices else error
            raise InputError(f"{type(owner).__name__}: bad {name}={given!r}. {cause}") from None


@functools.cache
def _field_types(cls: type) -> dict[str, Any]:
    hints = typing.get_type_hints(cls, include_extras=True)
    return {f.name: hints[f.name] for f in dataclasses.fields(cls) if f.name != "model"}
