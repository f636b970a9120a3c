"""The compiled hashing of strings, beside regular expressions and zlib."""

import itertools
import re
import unicodedata
import zlib

from hypothesis import example, given, settings
from hypothesis import strategies as st

from streamboost.core.batch import HAS_WORDS
from streamboost.features.reading import FieldKinds, read_events

PUNCTUATION = r"!-/:-@\[-`{-~\xa1-\xbf\u060c\u061f\u0964\u2010-\u2bff\u3001-\u3004\u3008-\u303f"
PUNCTUATION += r"\U0001f000-\U0001faff"
UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
WORDS = re.compile(rf"[{UNSPACED}{PUNCTUATION}]|[^\s{UNSPACED}{PUNCTUATION}]+")
SEVERAL_WORDS = re.compile(rf"\S[\s/@]+\S|[{UNSPACED}].")
JOINERS = re.compile("[,|;&]")


def crc(text):
    return zlib.crc32(text.encode("utf-8", "surrogatepass"))


def naive_tokens(text):
    words = WORDS.findall(unicodedata.normalize("NFKC", text[:4000]).casefold())
    marked = [f" {word} " for word in words if 2 < len(word) <= 24]
    groups = [w[i : i + n] for w in marked for n in (3, 4, 5) for i in range(len(w) - n + 1)]
    hashes = list(map(crc, words))
    lists = hashes, itertools.pairwise(hashes), map(crc, groups[:1000])
    words, pairs, letters = (list(dict.fromkeys(found)) for found in lists)
    return [len(words), len(pairs), len(letters), *words, *itertools.chain(*pairs), *letters]


characters = (
    st.sampled_from("ab aB/@.\n\t,éßﬁ礼品ก\u2028\u3000😀\ud800\U0010ffff") | st.characters()
)


@settings(max_examples=200)
@given(st.lists(st.text(characters, max_size=30), max_size=6))
@example([" ".join(f"word{i}" for i in range(900)), "x" * 3999 + " y", "ﷺ" * 4000, "礼\n"])
def test_hashes_and_tokens_are_those_of_plain_python(texts):
    batch = read_events([{"n": 1, "t": text} for text in texts], FieldKinds(texts=frozenset("t")))
    for row, text in enumerate(texts):
        cell = batch.cells.cut(row, row + 1).values[1]
        size = len(text.encode("utf-8", "surrogatepass"))
        assert (cell["hash"], cell["length"], cell["utf8_length"]) == (crc(text), len(text), size)
        if not JOINERS.search(text):
            assert bool(cell["flags"] & HAS_WORDS) == bool(SEVERAL_WORDS.search(text, 0, 4000))
        assert batch.tokens.cut(row, row + 1).values.tolist() == naive_tokens(text)


def test_a_field_gets_tokens_from_its_first_string_of_several_words_on():
    events = [{"note": note, "card": "c123"} for note in ("gift", "gift card", "gift")]
    lengths = read_events(events, FieldKinds()).tokens.lengths.tolist()
    assert lengths == [0, len(naive_tokens("gift card")), len(naive_tokens("gift"))]
