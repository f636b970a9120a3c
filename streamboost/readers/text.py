"""A file or standard input as lines of text, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from streamboost.readers.records import Unreadable

DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile, UnicodeError)

_HEAD = 4096
_COMPRESSED: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh9": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_NOT_TEXT = {b"PAR1": "a Parquet file", b"\xd0\xcf\x11\xe0": "an Excel workbook", b"%PDF": "a PDF"}
_FALLBACK = "streamboost-windows-1252"


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return bytes(error.object[error.start : error.end]).decode("cp1252"), error.end


# Byte by byte, because the first accent may come millions of lines into a pipe.
codecs.register_error(_FALLBACK, _as_windows_1252)


class _Peeked(io.RawIOBase):
    """A stream whose first bytes are known. A pipe's own `peek` may give just one."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        self.head: bytes = stream.read(_HEAD)
        self._unread = io.BytesIO(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._unread.readinto(buffer) or self._stream.readinto1(buffer)


class TextFile:
    """`lines` are the file's lines, and `progress()` is the share of it that has been read."""

    def __init__(self, path: str) -> None:
        with ExitStack() as stack:
            self._raw = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            self._size = _size(self._raw)
            data = _Peeked(self._raw)
            if data.head.startswith(b"PK\x03\x04"):
                data = _Peeked(stack.enter_context(_only_member(self._raw)))
            for magic, decompress in _COMPRESSED.items():
                if data.head.startswith(magic):
                    data = _Peeked(decompress(io.BufferedReader(data)))
            encoding = _encoding(data.head)
            errors = _FALLBACK if encoding == "utf-8-sig" else "strict"
            self.lines = io.TextIOWrapper(io.BufferedReader(data), encoding, errors)
            self.close = stack.pop_all().close

    def progress(self) -> float | None:
        if not self._size:
            return None
        return 1.0 if self._raw.closed else self._raw.tell() / self._size


def _size(stream: Any) -> int | None:
    try:
        status = os.fstat(stream.fileno())
    except OSError:
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) else None


def _only_member(raw: Any) -> Any:
    if not raw.seekable():
        raise Unreadable("a zip archive cannot be read from a pipe; unpack it first")
    archive = zipfile.ZipFile(raw)
    names = [n for n in archive.namelist() if not n.endswith("/") and not n.startswith("__MACOSX")]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise Unreadable("this is a workbook or a document; save it as CSV")
    if len(names) != 1:
        raise Unreadable(f"the archive holds {len(names)} files; unpack the one to read")
    return archive.open(names[0])


def _encoding(head: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    for magic, kind in _NOT_TEXT.items():
        if head.startswith(magic):
            raise Unreadable(f"this is {kind}; save it as CSV")
    even, odd = head[::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 20:
        return "utf-16-le" if odd > even else "utf-16-be"
    if sum(byte < 9 for byte in head) > max(4, len(head) / 100):
        raise Unreadable("this is not a text file")
    return "utf-8-sig"
