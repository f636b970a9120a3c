"""A single event's quick reading, beside that of a batch."""

import itertools
import math
import random

import pytest

from streamboost.boosters import StreamBoost
from streamboost.core.saved import dumps
from streamboost.features.one_event import MOST_CELLS, SingleEventReader, UncommonEventError
from streamboost.features.reading import FieldKinds, read_events
from streamboost.features.values import plain_event
from tests.features import shapes

VALUES = [
    *(None, True, False, 0, -0.0, 7, 7.0, 2.5, 1e-320, 1.7e9, 1e15, 2**63 + 1, 1e31, 10**400),
    *(math.nan, math.inf, -math.inf, "", " ", "a", "7", "7.50", "$1,200.50", "true", "AQI="),
    *("two words", "ＷＩＤＥ Straße", "日本語の文", "\ud800", "word " * 1000, "a,b,c", "PT2H30M"),
    *("2026-03-01", "2026-03-01T09:30:00-05:30", "2026-03-01T09:30:00+01:00:00.5", "2026-13-41"),
    *("01.03.2026 09:30", "Sun, 01 Mar 2026 09:30:00 +0100", "14:30", "20260301", "1772357400"),
    *("10.1.2.3", "2001:db8::1", "ann@mail.example", "https://例え.example/a", "52.5, 13.4"),
    *("1e99;2.5;3", "1.5 " * 7 + "2", "1.5 " * 20 + "2", [1, 2], ["a", "b"], {"a": "b c"}),
]
NAMES = ["a", "b", "c", "d", "e", "f", 0, 1.5]


def is_read_alike(reader, event):
    """False if the reader leaves the event to `read_events`."""
    try:
        reader.read(event)
    except UncommonEventError:
        return False
    quick, general = reader.as_batch(event), read_events([event], reader.kinds)
    assert quick.names == general.names, event
    for ours, theirs in (quick.cells, general.cells), (quick.tokens, general.tokens):
        assert ours.starts.tolist() == theirs.starts.tolist(), event
        assert ours.values.dtype == theirs.values.dtype
        assert ours.values.tobytes() == theirs.values.tobytes(), event
    return True


def random_events(count, seed):
    draw = random.Random(seed)
    for _ in range(count):
        yield {name: draw.choice(VALUES) for name in draw.sample(NAMES, draw.randrange(6))}


@pytest.mark.parametrize("given", [[], ["a"], ["a", "b", "c", 0]])
def test_any_values_in_fields_of_any_kind(given):
    reader = SingleEventReader(FieldKinds(*(frozenset([name]) for name in given)))
    assert sum(is_read_alike(reader, plain_event(x)) for x in random_events(1000, 1)) > 400


def test_what_producers_write():
    reader, r, alike = SingleEventReader(FieldKinds()), random.Random(1), 0
    for facts, write in shapes.SHAPES.values():
        for i, (x, _) in enumerate(itertools.islice(facts(r), 10)):
            alike += is_read_alike(reader, plain_event(write(x, i, r)))
    assert alike > 5 * len(shapes.SHAPES)


def test_events_at_the_limits():
    reader = SingleEventReader(FieldKinds())
    assert is_read_alike(reader, {f"f{i}": "a,b c" for i in range(MOST_CELLS)})
    assert is_read_alike(reader, {"note": "".join(map(chr, range(0x4E00, 0x4E00 + 4000)))})
    assert not is_read_alike(reader, {f"f{i}": i for i in range(MOST_CELLS + 1)})
    assert not is_read_alike(reader, {f"f{i}": "10.1.2.3" for i in range(100)})
    assert not is_read_alike(reader, {"note": "\ufdfa " * 1000})  # 18 letters each, when folded


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_model_learns_the_same_from_single_events_as_from_a_batch():
    events = list(random_events(400, 2))
    labels = [len(x) % 2 for x in events]
    singly, at_once = (StreamBoost(seed=1, categories=("a",)) for _ in range(2))
    for x, y in zip(events, labels, strict=True):
        singly.predict_one(x)
        singly.learn_one(x, y)
    at_once.predict_then_learn(events, labels)
    assert dumps(singly) == dumps(at_once)
