"""Disk space for state that is too large for memory, in the temporary folder.

The files have no names, so they vanish with the process however it ends, and no other user can open
them. They are never the only copy: the snapshot is the truth.
"""

import mmap
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import StreamboostError

# Up to this size, an array or all blobs together stay in memory. Most pipelines so need no disk.
MEMORY_BYTES = 32 * 2**20
# Half a page is wasted for each blob, and each page costs some 40 bytes of memory.
_PAGE_BYTES = 32 * 2**10
_ZEROS_AT_ONCE = 2**20


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StreamboostError(
            f"cannot keep waiting events in the temporary folder: {error.strerror}. "
            "Set TMPDIR to a folder on a disk with more room"
        ) from None


def zeros_on_disk(count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """An array whose pages the system loads as they are used."""
    size = count * dtype.itemsize
    with _explained(), tempfile.TemporaryFile() as file:
        # Written out, because a sparse file would meet a full disk later, with a bus error.
        for start in range(0, size, _ZEROS_AT_ONCE):
            file.write(bytes(min(_ZEROS_AT_ONCE, size - start)))
        file.flush()
        return np.ndarray(count, dtype, mmap.mmap(file.fileno(), size))


def unload(array: NDArray[Any]) -> None:
    """Give back the memory of an array from `zeros_on_disk`. Any other is left alone."""
    if isinstance(array.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):  # not on Windows
        array.base.madvise(mmap.MADV_DONTNEED)


class _PageFile:
    """One file for all blobs, whose pages are used again. Any thread may call it."""

    def __init__(self) -> None:
        self.free: list[int] = []
        self._file = tempfile.SpooledTemporaryFile(MEMORY_BYTES, buffering=0)  # noqa: SIM115
        self._size, self._lock = 0, threading.Lock()
        weakref.finalize(self, self._file.close)

    def write(self, data: memoryview) -> int:
        """Returns where the page starts."""
        with self._lock:
            if not self.free:
                self.free.append(self._size)
                self._size += _PAGE_BYTES
            self._file.seek(page := self.free.pop())
            while data:
                data = data[self._file.write(data) :]
            return page

    def read(self, start: int, size: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(size)


_pages = _PageFile()


class Blob:
    """Bytes that are kept out of memory for as long as this object lives."""

    def __init__(self, data: bytes) -> None:
        self._file, self._pages = _pages, list[int]()
        weakref.finalize(self, self._file.free.extend, self._pages)
        view = memoryview(data)
        with _explained():
            for start in range(0, len(data), _PAGE_BYTES):
                self._pages.append(self._file.write(view[start : start + _PAGE_BYTES]))

    def read(self, start: int, stop: int) -> bytes:
        pieces = []
        while start < stop:
            page, within = divmod(start, _PAGE_BYTES)
            size = min(stop - start, _PAGE_BYTES - within)
            pieces.append(self._file.read(self._pages[page] + within, size))
            start += size
        return b"".join(pieces)
