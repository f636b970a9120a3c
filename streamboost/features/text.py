"""Compiled hashing of strings, and of the words of text in any script.

A text's tokens are laid out as

    words | pairs | letter groups | each word's hash | each pair's two hashes | each group's hash

where the first three are counts. Each list has no repeats, and is in order of appearance.
"""

import functools
import unicodedata
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamboost.core.batch import (
    CELL,
    HAS_HASH,
    HAS_TOKENS,
    HAS_WORDS,
    LOOKS_LIKE_TIME,
    TOKEN,
    Batch,
    Strings,
)
from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Flags, Ints, kernel
from streamboost.core.ragged import Ragged, starts_of
from streamboost.core.values import int64

Words = NDArray[np.uint32]  # code points, or hashes

TOKEN_HEADER = 3
# The rest of a longer text is not read, which bounds the time that an event takes.
MOST_CHARACTERS = 4000
_MOST_LETTER_GROUPS = 1000
# Letter groups let misspelt and inflected words share what is learned. Longer words are codes.
_SHORTEST_GROUP, _LONGEST_GROUP, _LONGEST_SPELLED = 3, 5, 24

# What a character is. Not by `\W`, which would cut words at the vowel signs of Indic scripts.
_SPACE, _PUNCTUATION, _UNSPACED, _SEPARATOR = 1, 2, 4, 8
_PUNCTUATION_RANGES = (
    *((0x21, 0x2F), (0x3A, 0x40), (0x5B, 0x60), (0x7B, 0x7E), (0xA1, 0xBF), (0x60C, 0x60C)),
    *((0x61F, 0x61F), (0x964, 0x964), (0x2010, 0x2BFF), (0x3001, 0x3004), (0x3008, 0x303F)),
    (0x1F000, 0x1FAFF),
)
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese, which put no space between words.
_UNSPACED_RANGES = (
    *((0xE00, 0x109F), (0x1780, 0x17FF), (0x3040, 0x30FF), (0x3400, 0x9FFF)),
    (0x20000, 0x3FFFF),
)
_LAST_SPACE = 0x3000
_BLANK, _NEWLINE = ord(" "), ord("\n")

_ALL_BITS = 0xFFFFFFFF
_CRC_TABLE = np.array([zlib.crc32(bytes([i]), _ALL_BITS) ^ _ALL_BITS for i in range(256)])


def hashed(text: str) -> int:
    """What a cell with this text has as its hash."""
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


class CodePoints(NamedTuple):
    """A batch's strings for compiled code: all in one array, where each starts, and its cell."""

    characters: Words
    starts: Ints
    places: Ints

    @classmethod
    def of(cls, strings: Strings) -> "CodePoints":
        return cls(*_code_points(strings.texts), np.array(strings.cells, np.int64))


def hash_strings(batch: Batch, strings: Strings, points: CodePoints, is_text: Flags) -> None:
    """Fill in the strings' cells, and the batch's tokens.

    `is_text` says of each field whether its strings are split into words. A field becomes text at
    its first string that has several, and is marked so there.
    """
    cells, (characters, ends, places) = batch.cells.values, points
    chosen = np.empty(len(places), np.int64)
    count = hash_all(characters, ends, character_classes(), cells, places, is_text, chosen)
    if not count:
        return
    chosen = chosen[:count]
    texts = [folded(strings.texts[i]) for i in chosen.tolist()]
    characters, ends = _code_points(texts)
    tokens, scratch = token_arrays(len(characters), max(map(len, texts)), count)
    starts = batch.tokens.starts
    rows = batch.cells.starts, places[chosen], starts
    tokenize_all(characters, ends, character_classes(), *rows, tokens, scratch)
    batch.tokens = Ragged(starts, tokens[: starts[-1]].copy())


def folded(text: str) -> str:
    """The part of a text that is split into words, with no difference of case or width."""
    return unicodedata.normalize("NFKC", text[:MOST_CHARACTERS]).casefold()


def token_arrays(characters: int, longest: int, texts: int) -> tuple[Words, Ints]:
    """The output and the scratch array of `tokenize_all`, for folded texts of these sizes."""
    # A character is at most a word and both halves of a pair, or starts three letter groups.
    tokens = np.empty(6 * characters + TOKEN_HEADER * texts, TOKEN)
    return tokens, np.empty((2, 4 * max(_MOST_LETTER_GROUPS, longest)), np.int64)


def _code_points(texts: Sequence[str]) -> tuple[Words, Ints]:
    """All texts in one array, and where each starts."""
    joined = bytearray("".join(texts), "utf-32-le", "surrogatepass")
    return np.frombuffer(joined, np.uint32), starts_of(list(map(len, texts)))


@functools.cache
def character_classes() -> NDArray[np.uint8]:
    """By code point. The last entry stands for all higher ones."""
    classes = np.zeros(_UNSPACED_RANGES[-1][1] + 2, np.uint8)
    for ranges, kind in (_PUNCTUATION_RANGES, _PUNCTUATION), (_UNSPACED_RANGES, _UNSPACED):
        for first, last in ranges:
            classes[first : last + 1] = kind
    classes[[code for code in range(_LAST_SPACE + 1) if chr(code).isspace()]] |= _SPACE | _SEPARATOR
    classes[[ord("/"), ord("@")]] |= _SEPARATOR
    return classes


@kernel
def crc_byte(register: int, byte: int) -> int:
    """One step of CRC-32. The register starts with all bits set, and the hash is its complement."""
    return _CRC_TABLE[(register ^ byte) & 0xFF] ^ (register >> 8)


@kernel
def _utf8_length(code: int) -> int:
    return 1 + (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)


@kernel
def _crc_character(register: int, code: int) -> int:
    """`crc_byte` for each byte of a character in UTF-8."""
    if code < 0x80:
        return crc_byte(register, code)
    following = _utf8_length(code) - 1
    register = crc_byte(register, (0xFF80 >> following) | (code >> 6 * following))
    while following:
        following -= 1
        register = crc_byte(register, 0x80 | (code >> 6 * following) & 0x3F)
    return register


@kernel
def _class_of(code: int, classes: Any) -> Any:
    return classes[min(code, len(classes) - 1)]


def _hash_strings(
    characters: Words,
    starts: Ints,
    classes: Any,
    cells: Any,
    places: Ints,
    is_text: Flags,
    chosen: Ints,
) -> int:
    """Write the index of each string that needs tokens to `chosen`, and return their number.

    A string has words if a space, a slash or an @ stands inside it, or it is in an unspaced script.
    """
    count = 0
    for i in range(len(places)):
        cell, start, stop = cells[places[i]], starts[i], starts[i + 1]
        register, size, has_words, begun, separated = _ALL_BITS, 0, False, False, False
        last = min(stop, start + MOST_CHARACTERS) - 1
        for at in range(start, stop):
            code = int64(characters[at])
            register, size = _crc_character(register, code), size + _utf8_length(code)
            if at <= last:
                kind = _class_of(code, classes)
                if kind & _UNSPACED and at < last and characters[at + 1] != _NEWLINE:
                    has_words = True
                visible = not kind & _SPACE
                has_words |= separated and visible
                separated |= begun and kind & _SEPARATOR != 0
                begun |= visible
        cell["hash"], cell["length"], cell["utf8_length"] = register ^ _ALL_BITS, stop - start, size
        cell["flags"] |= HAS_HASH
        if has_words and not cell["flags"] & LOOKS_LIKE_TIME:
            cell["flags"] |= HAS_WORDS
        if cell["flags"] & HAS_WORDS:
            is_text[cell["field"]] = True
        if is_text[cell["field"]]:
            cell["flags"] |= HAS_TOKENS
            chosen[count] = i
            count += 1
    return count


@kernel
def _drop_repeats(values: Ints, count: int, table: Ints) -> int:
    """Keep the first of each among `values[:count]`, and return how many are left."""
    size = 2
    while size < 2 * count:
        size *= 2
    for slot in range(size):
        table[slot] = -1
    kept = 0
    for i in range(count):
        value = values[i]
        slot = (value ^ (value >> 31)) & (size - 1)
        while table[slot] >= 0 and values[table[slot]] != value:
            slot = (slot + 1) & (size - 1)
        if table[slot] < 0:
            table[slot], values[kept] = kept, value
            kept += 1
    return kept


@kernel
def _word_end(characters: Words, at: int, stop: int, classes: Any) -> int:
    """The end of the word that starts at `at`, or `at` itself if a space stands there.

    A punctuation mark is a word by itself, and so is each character of an unspaced script.
    """
    if _class_of(int64(characters[at]), classes) & (_PUNCTUATION | _UNSPACED):
        return at + 1
    while at < stop and not _class_of(int64(characters[at]), classes):
        at += 1
    return at


@kernel
def _hash_between(characters: Words, start: int, stop: int, first: int, end: int) -> int:
    """Of `characters[start:stop]`, with blanks in place of any outside `[first:end]`."""
    register = _ALL_BITS
    for at in range(start, stop):
        code = int64(characters[at]) if first <= at < end else _BLANK
        register = _crc_character(register, code)
    return register ^ _ALL_BITS


_WORDS, _PAIRS, _LETTER_GROUPS = range(TOKEN_HEADER)


@kernel
def _collect(kind: int, characters: Words, at: int, stop: int, classes: Any, found: Ints) -> int:
    """Write one kind of a text's tokens to `found`, and return their number."""
    count, previous = 0, -1
    while at < stop:
        end = _word_end(characters, at, stop, classes)
        if kind != _LETTER_GROUPS and end > at:
            word = _hash_between(characters, at, end, at, end)
            found[count] = word if kind == _WORDS else previous << 32 | word
            count += kind == _WORDS or previous >= 0
            previous = word
        elif _SHORTEST_GROUP <= end - at <= _LONGEST_SPELLED:
            for size in range(_SHORTEST_GROUP, _LONGEST_GROUP + 1):
                for start in range(at - 1, end + 2 - size):
                    if count == _MOST_LETTER_GROUPS:
                        return count
                    found[count] = _hash_between(characters, start, start + size, at, end)
                    count += 1
        at = max(end, at + 1)
    return count


def _tokenize(
    characters: Words,
    starts: Ints,
    classes: Any,
    cell_starts: Ints,
    places: Ints,
    token_starts: Ints,
    tokens: Words,
    scratch: Ints,
) -> None:
    """Text `i` is that of the cell `places[i]`. Fills `tokens`, and `token_starts` by row."""
    i, end, found = 0, 0, scratch[0]
    for row in range(len(cell_starts) - 1):
        while i < len(places) and places[i] < cell_starts[row + 1]:
            header = end
            end += TOKEN_HEADER
            for kind in range(TOKEN_HEADER):
                count = _collect(kind, characters, starts[i], starts[i + 1], classes, found)
                count = tokens[header + kind] = _drop_repeats(found, count, scratch[1])
                for j in range(count):
                    if kind == _PAIRS:
                        tokens[end] = found[j] >> 32 & _ALL_BITS
                        end += 1
                    tokens[end] = found[j] & _ALL_BITS
                    end += 1
            i += 1
        token_starts[row + 1] = end


def _examples(*types: Any) -> list[Any]:
    return [np.zeros(1, kind) for kind in (np.uint32, np.int64, np.uint8, *types)]


hash_all = EntryPoint(_hash_strings, lambda: _examples(CELL, np.int64, bool, np.int64))
tokenize_all = EntryPoint(
    _tokenize, lambda: [*_examples(*[np.int64] * 3, TOKEN), np.zeros((2, 2), np.int64)]
)
ENTRY_POINTS = (hash_all, tokenize_all)
