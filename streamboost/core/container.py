"""The checksummed container of every stored format: a JSON header and named arrays.

    magic (8 bytes) | length of the JSON (4) | JSON | the arrays' bytes | CRC-32 of all before (4)

Numbers are little-endian and arrays in C order. The same content always gives the same bytes.
"""

import json
import math
import struct
import zlib
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from streamboost.core.errors import FormatError, NewerFormatError
from streamboost.core.state import Arrays

_MAGIC = b"\x89SBOOST\n"
_WORD = struct.Struct("<I")
_START = len(_MAGIC) + _WORD.size
_DTYPES = {"|b1", "|i1", "|u1", "<i2", "<u2", "<i4", "<u4", "<i8", "<u8", "<f4", "<f8"}


class Contents(NamedTuple):
    """What `unpack` found. The arrays are read-only views of the bytes."""

    version: int
    header: dict[str, Any]
    arrays: dict[str, NDArray[Any]]


class _Tag(msgspec.Struct):
    kind: str
    version: Annotated[int, msgspec.Meta(ge=1)]


class _Body(msgspec.Struct):
    header: dict[str, Any]
    arrays: list[tuple[str, str, list[Annotated[int, msgspec.Meta(ge=0)]]]]


def pack(kind: str, version: int, header: dict[str, Any], arrays: Arrays) -> bytes:
    """Version `version` of the format `kind`."""
    table, blocks = [], []
    for name, array in arrays.items():
        stored = np.asarray(array, array.dtype.newbyteorder("<"), order="C")
        if stored.dtype.str not in _DTYPES:
            raise TypeError(f"array {name} has the type {array.dtype}, which cannot be stored")
        table.append([name, stored.dtype.str, stored.shape])
        blocks.append(stored.reshape(-1).view(np.uint8).data)
    index = {"kind": kind, "version": version, "header": header, "arrays": table}
    text = json.dumps(index, separators=(",", ":")).encode()
    parts: list[Any] = [_MAGIC, _WORD.pack(len(text)), text, *blocks]
    checksum = 0
    for part in parts:
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _WORD.pack(checksum)])


def unpack(data: bytes | memoryview, kind: str, newest: int) -> Contents:
    """Open a container of the format `kind`, in any version up to `newest`."""
    view = memoryview(data)
    if len(view) < _START + _WORD.size or view[: len(_MAGIC)] != _MAGIC:
        raise FormatError(f"this is not a streamboost {kind}")
    content = view[: -_WORD.size]
    if _WORD.unpack(view[-_WORD.size :])[0] != zlib.crc32(content):
        raise FormatError(f"the {kind} is torn or corrupt: its checksum does not match")
    offset = _START + _WORD.unpack_from(content, len(_MAGIC))[0]
    try:
        index = json.loads(bytes(content[_START:offset]))
        tag = msgspec.convert(index, _Tag)
        if tag.kind == kind and tag.version <= newest:
            body = msgspec.convert(index, _Body)
            return Contents(tag.version, body.header, _read_arrays(body, content, offset))
    except (OverflowError, RecursionError, ValueError) as error:
        raise FormatError(f"the {kind} is malformed: {error}") from None
    if tag.kind != kind:
        raise FormatError(f"this is a streamboost {tag.kind:.40}, not a {kind}")
    raise NewerFormatError(
        f"the {kind} has format version {tag.version}, and this release reads up to {newest}: "
        "upgrade streamboost"
    )


def _read_arrays(body: _Body, content: memoryview, offset: int) -> dict[str, NDArray[Any]]:
    arrays = {}
    for name, dtype, shape in body.arrays:
        if dtype not in _DTYPES:
            raise ValueError(f"array {name} has the unknown type {dtype}")
        arrays[name] = np.frombuffer(content, dtype, math.prod(shape), offset).reshape(shape)
        offset += arrays[name].nbytes
    if offset != len(content):
        raise ValueError("its arrays do not add up to its length")
    return arrays
