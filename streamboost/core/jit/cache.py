"""The disk cache of compiled code, made so that no state of it is an error.

Numba's own raises on a file that a crash has left empty or a disk that is full, and passes over a
folder that it cannot write, even if that holds all it needs.
"""

import hashlib
import os
import pickle
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from numba.core import caching, serialize

unsaved: list[str] = []  # why compiled code could not be kept, each time that happened

_LOCATORS = (
    caching.UserProvidedCacheLocator,  # NUMBA_CACHE_DIR
    caching.InTreeCacheLocator,  # __pycache__
    caching.UserWideCacheLocator,
)


class CompileCache(caching.NullCache):
    """Reads Numba's folders in order, as far as the first that can be written, and writes there."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._folders: list[Any] = []
        for locator in _LOCATORS:
            with suppress(RuntimeError):  # NUMBA_CACHE_DIR is not set, or there is no source file
                self._folders.append(_folder(locator)(function))
                if _writable(self._folders[-1].cache_path):
                    break

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        for folder in self._folders:
            with suppress(Exception):  # a damaged pickle may raise anything
                if found := folder.load_overload(sig, target_context):
                    return found
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        for folder in self._folders[-1:]:
            try:
                try:
                    folder.save_overload(sig, cres)
                except Exception:  # it reads the index first, which may be the damaged file
                    folder.flush()
                    folder.save_overload(sig, cres)
            except OSError as error:
                unsaved.append(f"{folder.cache_path}: {error.strerror}")


class _Checked(caching.CompileResultCacheImpl):
    """Damaged machine code might load, and then crash the process or compute nonsense."""

    def reduce(self, cres: Any) -> tuple[bytes, bytes]:
        data = serialize.dumps(super().reduce(cres))
        return hashlib.sha256(data).digest(), data

    def rebuild(self, target_context: Any, payload: tuple[bytes, bytes]) -> Any:
        digest, data = payload
        whole = hashlib.sha256(data).digest() == digest
        return super().rebuild(target_context, pickle.loads(data)) if whole else None


def _folder(locator: type) -> type:
    """Numba's cache in one place, whether or not that can be written."""
    unchecked = type("Locator", (locator,), {"ensure_cache_path": lambda self: None})
    files = type("Files", (_Checked,), {"_locator_classes": [unchecked]})
    return type("Folder", (caching.FunctionCache,), {"_impl_class": files})


def _writable(path: str) -> bool:
    with suppress(OSError):
        os.makedirs(path, exist_ok=True)
    return os.access(path, os.W_OK)
