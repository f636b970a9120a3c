"""Which column of a model's arrays each feature has, and the limits on their number."""

import abc
import itertools
import numbers
import sys
import traceback
import warnings
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from streamboost.core.batch import Batch
from streamboost.core.entries import EntryPoint
from streamboost.core.values import Features, Key


class Encoding(NamedTuple):
    """A batch as a model's state takes it."""

    rows: Any
    # The keys that have no column, each with the row that has it, in the order of the rows.
    unknown: Iterable[tuple[int, Key]]


class Columns(abc.ABC):
    """A model's columns, which are only ever appended. A subclass writes events as rows of them.

    `owner` is the model, as warnings name it.
    """

    # So many rows are encoded at once: few enough to stay in the processor's cache.
    block_rows = 4096
    # The compiled code that encoding needs.
    entry_points: Sequence[EntryPoint] = ()

    def __init__(self, max_features: int, owner: str) -> None:
        self._max_features, self._owner = max_features, owner
        self._index: dict[Key, int] = {}
        self._warned: set[Hashable] = set()

    @abc.abstractmethod
    def encode(self, batch: Batch) -> Encoding: ...

    @abc.abstractmethod
    def encode_one(self, x: Features) -> tuple[Any, Sequence[Key]]:
        """One row, which the next call may overwrite, and its keys that have no column."""

    def last_row(self) -> bytes | None:
        """What `encode_one` last gave, if rows can be compared."""
        return None

    def __len__(self) -> int:
        return len(self._index)

    @property
    def keys(self) -> list[Key]:
        return list(self._index)

    def extend(self, keys: Iterable[Key]) -> None:
        """Append columns that `admit` has chosen."""
        for key in keys:
            self._index[key] = len(self._index)

    def admit(self, unknown: Iterable[Key]) -> list[Key]:
        """Those of one row's new keys that fit the limits, sorted so that no order matters."""
        fitting = sorted(filter(self.fits, unknown), key=lambda key: sort_key(key[0]))
        free = self._max_features - len(self._index)
        if len(fitting) > free:
            self._warn_of_max_features(fitting[free][0])
        return fitting[:free]

    def fits(self, key: Key) -> bool:
        """Whether the limits allow a column for this key. If they do not, it warns."""
        return self._has_space(1, key[0])

    def note_unknown(self, unknown: Sequence[Key]) -> None:  # noqa: B027
        """A row is learned without columns for these keys. That may make them fit later."""

    def is_number(self, name: Hashable) -> bool:
        return (name, None) in self._index

    def is_new(self, key: Key) -> bool:
        """Whether the model knows nothing of the feature that this unknown key belongs to."""
        return True

    def warn_if_all_new(self, names: Iterable[Hashable], unknown: Iterable[Key]) -> None:
        """`names` are the features asked about, and `unknown` their keys with no column."""
        new = {key[0] for key in unknown if self.is_new(key)}
        if new and self._index and all(name in new for name in names):
            known = dict.fromkeys(name for name, _ in itertools.islice(self._index, 3))
            warn_caller(
                "the model knows none of these features, so its answer does not depend on them. "
                "Give the names and types that it learned, such as "
                + ", ".join(f"{name!r:.40}" for name in known)
            )

    def warn_of_null(self, label: str) -> None:
        if "null" not in self._warned:
            self._warned.add("null")
            warn_caller(f"{label!r} counts as no label, so {self._owner} does not learn from it")

    def _has_space(self, count: int, name: Hashable) -> bool:
        if len(self._index) + count <= self._max_features:
            return True
        self._warn_of_max_features(name)
        return False

    def _warn_of_max_features(self, name: Hashable) -> None:
        self._warn_once("max_features", name, f"max_features={self._max_features}")

    def _warn_once(self, subject: Hashable, name: Hashable, limit: str) -> None:
        if subject not in self._warned:
            self._warned.add(subject)
            warn_caller(
                f"feature {name!r:.80} reached the model's {limit}; "
                f"what is new from here on is left out of {self._owner}"
            )


def warn_caller(message: str) -> None:
    """Warn at the line that called into this package."""
    frames = traceback.walk_stack(sys._getframe())
    modules = (frame.f_globals.get("__name__", "") for frame, _ in frames)
    ours = list(itertools.takewhile(lambda module: module.startswith("streamboost."), modules))
    warnings.warn(message, RuntimeWarning, stacklevel=len(ours) + 1)


def sort_key(name: Hashable) -> tuple[bool, Any, str]:
    """Orders names of any types."""
    if isinstance(name, numbers.Real):
        return False, name, ""
    return True, str(name), "" if isinstance(name, str) else type(name).__name__
