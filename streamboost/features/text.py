"""Text in any script as hashes: of its words, of pairs of them, and of letters in a row."""

import functools
import itertools
import re
import unicodedata
import zlib

_LETTERS_IN_A_ROW = (3, 4, 5)
# The rest of a longer text is not read.
_MOST_CHARACTERS = 4000
_MOST_LETTER_GROUPS = 1000
_LONGEST_SPELLED = 24
# Not `\W`, which would cut words at the vowel signs of Indic scripts.
_PUNCTUATION = r"!-/:-@\[-`{-~\xa1-\xbf\u060c\u061f\u0964\u2010-\u2bff\u3001-\u3004\u3008-\u303f"
_PUNCTUATION += r"\U0001f000-\U0001faff"
# Thai, Lao, Tibetan, Burmese, Khmer, Japanese and Chinese, which put no space between words.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
_WORDS = re.compile(rf"[{_UNSPACED}{_PUNCTUATION}]|[^\s{_UNSPACED}{_PUNCTUATION}]+")
_has_words = re.compile(rf"\S[\s/@]+\S|[{_UNSPACED}].").search


def has_words(text: str) -> bool:
    """Whether a string looks like text, a path or an address, and not like a code."""
    return not (text.isalnum() and text.isascii()) and bool(_has_words(text, 0, _MOST_CHARACTERS))


def hashed(text: str) -> int:
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def tokenize(text: str) -> tuple[list[int], list[int], list[int]]:
    """The distinct hashes of the words, of neighbouring words, and of the words' letter groups.

    In a script without spaces, each character counts as a word.
    """
    words = _WORDS.findall(unicodedata.normalize("NFKC", text[:_MOST_CHARACTERS]).casefold())
    hashes = list(map(hashed, words))
    pairs = [(3 * a + 1) * 65_599 + b for a, b in itertools.pairwise(hashes)]
    spelled = (word for word in words if 2 < len(word) <= _LONGEST_SPELLED)
    groups = itertools.chain.from_iterable(map(_letter_groups, spelled))
    letters = itertools.islice(groups, _MOST_LETTER_GROUPS)
    return list(dict.fromkeys(hashes)), list(dict.fromkeys(pairs)), list(dict.fromkeys(letters))


@functools.lru_cache(maxsize=8192)
def _letter_groups(word: str) -> tuple[int, ...]:
    marked = f" {word} "
    groups = (marked[i : i + n] for n in _LETTERS_IN_A_ROW for i in range(len(marked) - n + 1))
    # Past the range of the words' own hashes.
    return tuple(hashed(group) + 2**32 for group in groups)
