"""The records of a table's topic, up to where the processor gets them."""

from streamboost.pipeline.decoding import Decoder
from streamboost.pipeline.events import PlainRecord
from streamboost.stream.state.recovery import PartitionLog, recover
from streamboost.stream.state.store import Store
from tests.stream.support import encode, events, fetch, partition, pipeline

TABLES = {"tables": {"customer": {"topic": "customers", "by": "card"}}}


def test_a_row_has_its_key_its_time_and_the_rest_as_fields():
    given = [
        (b"other", {"card": 7, "time": 50, "id": 1, "label": "gold", "home": {"town": "Pecs"}}),
        (b'"c2"', {"tier": "new"}),
        (b"c3", None),
        (None, {"tier": "new"}),
        (b"c5", b"{"),
    ]
    records = [PlainRecord(0, 9000, encode(value), key) for key, value in given]
    rows = Decoder(pipeline(**TABLES, events={"time": "time"})).decode("customers", records)
    assert (rows.ids[:3], rows.times[:3]) == ([7, "c2", "c3"], [50, 9, 9])
    assert rows.fields[:3] == [{"id": 1, "label": "gold", "home.town": "Pecs"}, {"tier": "new"}, {}]
    assert [error and error.reason for error in rows.rejections] == [None] * 3 + [
        "bad_id",
        "undecodable",
    ]


def test_no_event_is_taken_until_the_table_has_been_read_and_a_stuck_one_holds_none_up_later():
    part = partition(ends=False, **TABLES)
    inputs = part.inputs
    fetch(part, events(5))
    fetch(part, [{"card": "a", "tier": 1}], "customers", end=2)
    assert not inputs.wait(60)
    taken = inputs.take(True, None)
    assert (taken.events.size, taken.tables["customer"].ids, inputs.tables_read) == (
        0,
        ["a"],
        False,
    )
    fetch(part, [{"card": "b", "tier": 1}], "customers")
    taken = inputs.take(True, None)
    assert (taken.events.size, taken.tables["customer"].ids, inputs.tables_read) == (5, ["b"], True)

    fetch(part, events(3))
    inputs["customers"].saw_end(3)
    assert inputs.take(True, None).events.size == 0
    assert inputs.wait(3)
    assert inputs.take(True, None).events.size == 3


def test_a_table_is_read_from_its_start_if_it_is_new_or_its_topic_is(tmp_path):
    def start(tables, topic_id="id"):
        chosen = pipeline(state=str(tmp_path), start="latest", tables=tables)
        logs = {("events", 0): PartitionLog("id", 1, 0, 9, None)}
        logs["customers", 0] = PartitionLog(topic_id, 1, 0, 9, None)
        positions = recover(chosen, Store(chosen), 0, logs)[0].positions
        return positions["customers"].offset, sum(at.offset for at in positions.values())

    tables = TABLES["tables"]
    assert start(tables) == (0, 9)
    part = partition(state=str(tmp_path), **TABLES)
    fetch(part, [{"card": "a", "tier": 1}] * 4, "customers")
    part.advance()
    Store(part.pipeline).save(part.snapshot())
    assert start(tables) == (4, 4)
    assert start(tables, "another") == start({"renamed": tables["customer"]}) == (0, 4)
