"""A file or standard input, unpacked and decoded. chardet names the encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

import chardet

from streamboost.readers.records import Options, Unreadable, shown

DAMAGED = (EOFError, zlib.error, lzma.LZMAError, gzip.BadGzipFile, zipfile.BadZipFile)

_HEAD_BYTES, _BLOCK_BYTES = 24, 2**16
# The byte after Parquet's signature opens a Thrift structure, and tells it from a column "PAR1".
_PARQUET = b"PAR1\x15"
# What spreadsheets write. Given all that it knows, chardet takes "café" for Thai or Mac Roman.
_CODE_PAGES = (*(f"cp{page}" for page in (*range(1250, 1258), 932, 949)), "gb18030")
_UNICODE = ("utf-8", *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")))
# Where it has next to nothing to go by, as with "£5", the commonest code page should win.
_HEAD_START = {"cp1252": 0.002}


class Source:
    """`data` is the unpacked file, and `lines()` its text."""

    def __init__(self, path: str) -> None:
        with ExitStack() as stack:
            stream: Any = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            self._raw = stream if hasattr(stream, "peek") else io.BufferedReader(stream)
            self._size = 0 if path == "-" else os.path.getsize(path)
            self.share_read: float | None = None  # for a format that is not read front to back
            self.data = _unpacked(self._raw, stack)
            self.is_parquet = self.data.peek(len(_PARQUET)).startswith(_PARQUET)
            self.close = stack.pop_all().close

    def progress(self) -> float | None:
        if self.share_read is not None or not self._size:
            return self.share_read
        return 1.0 if self._raw.closed else self._raw.tell() / self._size

    def lines(self, options: Options) -> Iterator[str]:
        newlines, count, rest = io.IncrementalNewlineDecoder(None, translate=True), 0, ""
        try:
            for text in self._texts(options):
                *lines, rest = (rest + newlines.decode(text, final=not text)).split("\n")
                count += len(lines)
                yield from [line + "\n" for line in lines]
        except UnicodeError as error:
            before = getattr(error, "object", b"")[: getattr(error, "start", 0)]
            cause = f"this is damaged, in another encoding, or not a text file ({error})"
            raise Unreadable(f"{cause}; pass --encoding", count + before.count(b"\n") + 1) from None
        if rest:
            yield rest

    def _texts(self, options: Options) -> Iterator[str]:
        """The first accent may come deep into a pipe, so ASCII leaves the encoding open."""
        encoding, decoder = options.encoding, None
        read = self.data.read if self._size else self.data.read1  # which does not wait for more
        at_top = True
        while block := read(_BLOCK_BYTES):
            block += b"" if block.endswith(b"\n") else self.data.readline(_BLOCK_BYTES)
            wide, at_top = at_top and _is_wide(block), False
            if decoder is None and (encoding or wide or not block.isascii()):
                decoder = _decoder(encoding or _encoding(block, wide, options))
            yield decoder.decode(block) if decoder else block.decode()
        yield decoder.decode(b"", final=True) if decoder else ""


def _is_wide(block: bytes) -> bool:
    """UTF-16, UTF-32 or no text. A NUL further on is padding, as fixed-width exports leave it."""
    first_line = block[:_HEAD_BYTES].partition(b"\n")[0]
    return block.startswith((codecs.BOM_LE, codecs.BOM_BE)) or b"\0" in first_line


def _encoding(block: bytes, wide: bool, options: Options) -> str:
    # Given the block as it is, chardet loses UTF-16 among many digits, and takes a first column
    # "BMI" for a bitmap, even in UTF-8. charset-normalizer misreads tables of few words.
    sample = block[:_HEAD_BYTES] if wide else b" " + block.replace(b"\0", b"")
    guesses = chardet.detect_all(
        sample, ignore_threshold=True, compat_names=False, include_encodings=_UNICODE + _CODE_PAGES
    )
    best = max(guesses, key=lambda g: g["confidence"] + _HEAD_START.get(g["encoding"] or "", 0))
    if best["encoding"] is None:
        raise Unreadable("this is not a text file: save a workbook as CSV, or pass --encoding")
    if best["encoding"] != "utf-8":
        options.warn(f"the text is read as {best['encoding']}; if that is wrong, pass --encoding")
    return best["encoding"]


def _decoder(encoding: str) -> codecs.IncrementalDecoder:
    try:
        "a".encode(encoding)
    except (LookupError, UnicodeError):
        raise Unreadable(f"--encoding takes a name like cp1250, not {shown(encoding)}") from None
    is_utf8 = codecs.lookup(encoding).name == "utf-8"
    return codecs.getincrementaldecoder("utf-8-sig" if is_utf8 else encoding)()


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


_OPENERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ\0": lzma.open,
    b"PK\3\4": _only_member,
}


def _unpacked(data: Any, stack: ExitStack) -> Any:
    """By signature, since a pipe has no name and a download's name is often wrong."""
    for signature, opener in _OPENERS.items():
        if data.peek(len(signature)).startswith(signature):
            return _unpacked(stack.enter_context(opener(data)), stack)
    return data
