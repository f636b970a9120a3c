"""`streamboost bootstrap`: a new pipeline's state, from history in files."""

import time
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.data import data_options, label_options, open_replay, progress_bar
from streamboost.cli.support.operate import pipeline_argument
from streamboost.cli.support.pipelines import load_pipeline
from streamboost.cli.support.table_files import open_tables, require_tables, table_option
from streamboost.cli.support.tables import json_option, print_scores, say
from streamboost.core.errors import InputError

if TYPE_CHECKING:
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.store import Store

# No topic has so many, so these events are never taken for records of one.
_HISTORY_PARTITION = 131_071


@click.command()
@pipeline_argument
@click.argument("file", metavar="EVENTS")
@data_options
@label_options
@table_option
@json_option
def command(
    pipeline_file: str, file: str, table_files: tuple[str, ...], as_json: bool, **reading: Any
) -> None:
    """Build a new pipeline's whole state from history, without a broker.

    The files are read as `evaluate` reads them. A worker then goes on from there, and skips those
    records of its topics that the files had.
    """
    import msgspec

    from streamboost.cli.support.backtest import Backtest, as_a_worker
    from streamboost.cli.support.journal import Journal
    from streamboost.pipeline.decoding import Decoder
    from streamboost.pipeline.definitions import ModelDefinitions
    from streamboost.pipeline.features.selection import withheld_fields
    from streamboost.pipeline.garbage import rare_collections
    from streamboost.pipeline.overlap import OVERLAP, HistoryOverlap
    from streamboost.stream.state.snapshot import Origin, Snapshot
    from streamboost.stream.state.store import Store

    pipeline = load_pipeline(pipeline_file)
    _check_settings(pipeline, late=bool(reading["labels"] or reading["known_at"]))
    _require_empty(store := Store(pipeline))
    store.check_writable()
    store.make_private()
    replay = open_replay(file, pipeline, delay=None, time=None, **reading)
    tables = open_tables(table_files, pipeline, pipeline.events.time)
    require_tables(pipeline, tables)
    has_ids = any(row.id is not None for row in replay.data.sample) or bool(pipeline.events.decoder)
    if not (has_ids or pipeline.events.time):
        _require_latest(pipeline)
    say(withheld_fields(pipeline.events))

    # One shard. If the file names more, the first worker splits it.
    quiet = msgspec.structs.replace(pipeline, predictions=False)
    definitions, overlap = ModelDefinitions(quiet), HistoryOverlap(pipeline)
    run, journal = Backtest(quiet, definitions, partition=_HISTORY_PARTITION), Journal(strict=False)
    decode = as_a_worker(replay, Decoder(quiet), id_prefix="history-")

    def decode_and_note(topic: str, offset: int, entries: list[Any]) -> Any:
        batch = decode(topic, offset, entries)
        overlap.note(topic, batch if has_ids else batch._replace(ids=[None] * batch.size))
        return batch

    definitions.compile()
    with rare_collections(), progress_bar(replay.data) as show:
        for outcome in run.run(replay, decode_and_note, tables.values()):
            journal.note(outcome)
            show(run.events_taken)
    journal.conclude(run.shards)
    (shard,) = run.shards
    if not (shard.models.serial or (shard.join and shard.join.kept_events)):
        raise InputError(f"nothing in {replay.data.name} could be learned, so no state was written")
    if not overlap.close():
        _require_latest(pipeline)
    shard.add_part(OVERLAP, overlap)
    _require_empty(store)
    store.save(Snapshot(Origin(pipeline.topic, 0, 1, {}, 1), time.time(), shard.dump()))
    print_scores(run.totals().scores(), as_json)
    say(
        f"Stored the state after {run.events_taken:,} events in {store.location}. "
        f"`streamboost run {pipeline_file}` goes on from there."
    )


def _check_settings(pipeline: "Pipeline", late: bool) -> None:
    if pipeline.gossip:
        raise InputError("a gossip site's model belongs to its network, so it has no bootstrap")
    if late and not pipeline.labels:
        raise InputError("the labels come later than their events, so the pipeline needs [labels]")
    if (pipeline.labels or pipeline.features or pipeline.tables) and not pipeline.events.time:
        raise InputError(
            "a file has no timestamps, so name the field with the events' times as `time` under "
            "[events]"
        )


def _require_empty(store: "Store") -> None:
    if any(store.progress(shard) is not None for shard in store.shards()):
        raise InputError(
            f"{store.location} has snapshots already, and bootstrap is for a new pipeline. "
            "Give the pipeline a new name."
        )


def _require_latest(pipeline: "Pipeline") -> None:
    if pipeline.start != "latest":
        raise InputError(
            "these events have neither times nor ids of their own, so a worker could not tell them "
            'from new ones. Name `time` under [events], or set start = "latest" to skip all that '
            "the topic holds."
        )
