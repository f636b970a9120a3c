"""`[tables]`, against a search through all rows."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.events import PlainRecord
from streamboost.pipeline.features import tables
from tests.stream.support import decoded, encode, fetch, partition, restarted

DAY = 86_400
SETTINGS = {
    "events": {"time": "time"},
    "tables": {"payer": {"topic": "rows", "by": "card"}, "payee": {"topic": "rows", "by": "to"}},
}


def give_rows(part, rows):
    """Each is a time, a key and a tier, or None for a tombstone."""
    source = part.inputs["rows"]
    records = [
        PlainRecord(i, 1000 * time, tier and encode({"tier": tier}), key.encode())
        for i, (time, key, tier) in enumerate(rows, source.position)
    ]
    stop = source.position + len(records)
    source.extend(Decoder(part.pipeline).decode("rows", records), stop, stop)


def joined(part, items):
    """The events' fields, once the shard has taken them."""
    fetch(part, items)
    fields = part.inputs["events"].pending.fields[:]
    part.advance()
    return fields


@given(st.integers(0, 2**32))
def test_an_event_gets_the_row_of_its_time_through_restarts_and_compactions(seed):
    rng, rows, part = random.Random(seed), [], partition(**SETTINGS)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_SEGMENT_ROWS", 8)
        for day in range(10, 30):
            new = [
                (
                    day * DAY + rng.randrange(3) * 30_000,
                    rng.choice("abcd"),
                    rng.choice([None, 1, 2]),
                )
                for _ in range(rng.randrange(12))
            ]
            give_rows(part, new)
            rows += new
            times = sorted(day * DAY + rng.randrange(8) * 10_000 for _ in range(10))
            items = [{"time": t, "card": rng.choice("abcde"), "to": "a"} for t in times]
            for item, fields in zip(items, joined(part, items), strict=True):
                for name, key in ("payer", item["card"]), ("payee", "a"):
                    earlier = [row for row in rows if row[1] == key and row[0] <= item["time"]]
                    latest = max(reversed(earlier), key=lambda row: row[0], default=[None] * 3)
                    assert fields.get(f"{name}.tier") == latest[2]
            if rng.random() < 0.2:
                part = restarted(part, **SETTINGS)


def test_replaced_and_deleted_rows_leave_the_snapshot():
    part = partition(**SETTINGS)
    for day in range(1, 30):
        give_rows(part, [(day * DAY, f"{day}-{i}", 1) for i in range(1000)])
        give_rows(part, [(day * DAY, f"{day - 1}-{i}", None) for i in range(1000)])
        joined(part, [{"time": day * DAY + 1440 * i} for i in range(60)])
    assert len(part.tables["payer"]) < 10_000
    assert len(part.dump()["tables"].segments) < 10


def test_a_request_and_a_window_see_the_table_and_a_bad_row_is_a_dead_letter():
    part = partition(**SETTINGS, features={"n": {"by": "payer.tier", "seconds": 99}})
    give_rows(part, [(1, "a", "gold"), (1, "b", "new")])
    fetch(part, [b"{", {"tier": "gold"}], "rows")
    items = [{"time": 5, "card": card, "label": card} for card in "ab" * 20]
    fetch(part, items)
    letters = decoded(part.advance().dead_letters)
    assert [(x["topic"], x["reason"]) for x in letters] == [("rows", "undecodable")]
    assert "gold" in part.windows["n"]
    give_rows(part, [(6, "c", "gold"), (6, "d", "new")])
    part.advance()
    asked = [PlainRecord(0, 0, encode({"time": 7, "card": card})) for card in "cd"]
    answers = part.answer(Decoder(part.pipeline).decode("events", asked), 0)
    assert [answer.label for answer in answers] == ["a", "b"]
