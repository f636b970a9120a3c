"""A model's state, and how its arrays are stored and checked.

A state is a `NamedTuple` of arrays, numbers and further such tuples. Numbers come from the model's
parameters. Arrays whose name starts with `tmp_` are scratch, or follow from the parameters and the
seed; all other arrays are what the model has learned. They are stored under the names that
their fields had when the format was released: `stored_as` gives those that differ today.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import FormatError
from streamboost.core.jit import Floats

Arrays = Mapping[str, NDArray[Any]]
_T = TypeVar("_T")

_stored_names: dict[Any, dict[str, str]] = {}


class State(Protocol):
    """What `loop.py` calls. `x` has one value a feature, NaN if missing; `y` is one of `Labels`.

    More methods are optional. `has_capacity()` says whether one more example fits in the arrays.
    `check()`, in plain Python and on any nested tuple too, raises `FormatError` if loaded arrays
    would make compiled code leave its bounds or never end. For `narrow(d)`, see `growth`.
    A state that keeps examples has `add_category(column)`, to note that none of them had it.
    """

    def forward(self, x: Floats) -> None:
        """Do the forward pass into scratch arrays. Precedes `predict`, `learn` or both."""

    def predict(self, x: Floats, out: Floats) -> None:
        """Write one probability a class, or see `AmountEngine`. `learn` must not depend on it."""

    def learn(self, x: Floats, y: Any, w: float) -> None:
        """Learn an example of positive weight."""


def learned_arrays(state: Any) -> dict[str, NDArray[Any]]:
    """The arrays that are not scratch, by the dotted names of their fields. Not copies."""
    return {
        prefix + name: value
        for prefix, part in nested_tuples(state, "")
        for name, value in zip(part._fields, part, strict=True)
        if isinstance(value, np.ndarray) and not name.startswith("tmp_")
    }


def nested_tuples(state: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    """The state and every tuple within it, each with the prefix of its fields' dotted names."""
    yield prefix, state
    for name, value in zip(state._fields, state, strict=True):
        if hasattr(value, "_fields"):
            yield from nested_tuples(value, f"{prefix}{name}.")


def stored_as(**names: str) -> Callable[[_T], _T]:
    """Give fields of a state other names in the saved format, so that code can be renamed.

    Arrays of shape (1,) may share a name. They are stored as one, in the order of their fields.
    """

    def register(cls: _T) -> _T:
        _stored_names[cls] = names
        return cls

    return register


def stored_arrays(state: Any) -> dict[str, NDArray[Any]]:
    """What is saved, by stored name."""
    return {name: _joined(pieces) for name, pieces in _stored_pieces(state, "").items()}


def _stored_pieces(state: Any, prefix: str) -> dict[str, list[NDArray[Any]]]:
    names = _stored_names.get(type(state), {})
    own: dict[str, list[NDArray[Any]]] = {}
    nested: dict[str, list[NDArray[Any]]] = {}
    for field, value in zip(state._fields, state, strict=True):
        name = prefix + names.get(field, field)
        if hasattr(value, "_fields"):
            nested |= _stored_pieces(value, f"{name}.")
        elif isinstance(value, np.ndarray) and not field.startswith("tmp_"):
            own.setdefault(name, []).append(value)
    return own | nested


def _joined(pieces: list[NDArray[Any]]) -> NDArray[Any]:
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def restore(blank: State, arrays: Arrays) -> None:
    """Fill a blank state with stored arrays, which must fit it exactly."""
    targets = _stored_pieces(blank, "")
    if targets.keys() != arrays.keys():
        odd = ", ".join(sorted(targets.keys() ^ arrays.keys()))
        raise FormatError(f"the saved model has missing or unknown arrays: {odd}")
    for name, pieces in targets.items():
        array, target = arrays[name], _joined(pieces)
        if (array.dtype, array.shape) != (target.dtype, target.shape):
            raise FormatError(
                f"array {name} is {array.dtype}{list(array.shape)} in the saved model, "
                f"but its parameters call for {target.dtype}{list(target.shape)}"
            )
        for piece, values in zip(pieces, np.split(array, len(pieces)), strict=True):
            piece[...] = values
    for _, part in nested_tuples(blank, ""):
        if hasattr(part, "check"):
            part.check()


def require_within(name: str, values: NDArray[Any], low: float, high: float) -> None:
    """For `check` methods: refuse values outside `low <= value < high`, and NaN."""
    if not np.all((values >= low) & (values < high)):
        raise FormatError(f"array {name} of the saved model has values outside [{low}, {high})")


def require_finite(state: Any, exempt: tuple[str, ...] = ()) -> None:
    """For `check` methods: refuse NaN and infinity, but in arrays whose names end in `exempt`."""
    for name, array in learned_arrays(state).items():
        if not name.endswith(exempt) and not np.isfinite(array).all():
            raise FormatError(f"array {name} of the saved model is not finite")
