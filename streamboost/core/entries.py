"""Compiled functions that Python calls, which are compiled when they are first needed."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from streamboost.core import jit


class EntryPoint:
    """`function`, compiled for arguments of exactly the types of those that `examples()` gives.

    Without `examples`, the arguments of its first call set the types.
    """

    def __init__(
        self, function: Callable[..., Any], examples: Callable[[], Sequence[Any]] = tuple
    ) -> None:
        self._function, self._examples = function, examples
        self._compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            self._compiled = jit.entry_point(self._function, *(self._examples() or arguments))
        return self._compiled(*arguments)

    @property
    def example_call(self) -> tuple[Any, ...]:
        return self._function, *self._examples()


def compile_together(entries: Iterable[EntryPoint]) -> None:
    """Compile now, so that the first call of none of them has to wait."""
    jit.entry_points(*(entry.example_call for entry in entries))
