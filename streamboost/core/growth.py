"""Moves what a state has learned into a larger one, and narrows one that has spare features."""

from typing import Any

from numpy.typing import NDArray

from streamboost.core.state import State, learned_arrays, nested_tuples


def carry_over(old: State, new: State) -> None:
    """Copy what `old` has learned into the leading corners of the larger, blank `new`.

    Then each tuple with a method `take_over(old)`, in plain Python, mends what a copy does not get
    right, the inner ones first. Only such a tuple may have arrays that shrink.
    """
    targets = learned_arrays(new)
    for name, array in learned_arrays(old).items():
        shared = tuple(map(min, array.shape, targets[name].shape))
        corner(targets[name], shared)[...] = corner(array, shared)
    pairs = zip(nested_tuples(old, ""), nested_tuples(new, ""), strict=True)
    for (_, before), (_, part) in reversed(list(pairs)):
        if hasattr(part, "take_over"):
            part.take_over(before)


def corner(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """A view of the leading part of `array` that has this shape."""
    return array[tuple(map(slice, shape))]


def narrowed(state: Any, d: int) -> Any:
    """A state that was built for more features, as one for the first `d`, in the same memory.

    It must behave exactly as one built for `d`, and leave the spare features' cells blank. A tuple
    whose loops end with `x` does that as it is. Any other has a method `narrow(d)`, in plain
    Python, that returns it with shorter arrays or other numbers.
    """
    parts = zip(state._fields, state, strict=True)
    state = state._replace(**{name: narrowed(p, d) for name, p in parts if hasattr(p, "_fields")})
    return state.narrow(d) if hasattr(state, "narrow") else state
