"""`streamboost evaluate`: models side by side on a file, or a whole pipeline on its history."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.data import data_options, open_replay, progress_bar, replay_options
from streamboost.cli.support.outputs import OUTPUT, check_outputs
from streamboost.cli.support.pipelines import load_pipeline
from streamboost.cli.support.plot import check_plot, plot_curves
from streamboost.cli.support.table_files import open_tables, table_option
from streamboost.cli.support.tables import (
    SELECTABLE,
    best_model,
    default_score,
    json_option,
    print_scores,
    say,
)
from streamboost.core.errors import InputError

if TYPE_CHECKING:
    from streamboost.cli.support.replay import Replay
    from streamboost.pipeline.settings import Pipeline

_FOR_EVER, _MOST_WAITING = 1e9, 10_000_000


@click.command()
@click.argument("file")
@click.option(
    "--model",
    "specs",
    metavar="SPEC",
    multiple=True,
    help="A model, like 'OSBoost(Perceptron(), n_models=100)' (repeatable). "
    "`streamboost models` lists them, and names the default.",
)
@click.option(
    "--pipeline",
    "pipeline_file",
    metavar="PIPELINE.toml",
    help="Run this pipeline on the file, as its worker would on a topic.",
)
@data_options
@replay_options
@table_option
@click.option(
    "--key",
    metavar="COL",
    help="The column that keys records, to run the pipeline's `shards`. [default: one shard]",
)
@click.option(
    "--window",
    metavar="N",
    type=click.IntRange(1, 1_000_000),
    help="Events that the recent scores cover. [default: 1000]",
)
@click.option("--seed", default=1, show_default=True, help="For each --model that is given none.")
@click.option("--predictions", type=OUTPUT, help="Write each event's prediction, as JSON Lines.")
@click.option("--plot", type=OUTPUT, help="Draw the learning curves (.png, .svg or .pdf).")
@click.option("--save", type=OUTPUT, help="Save the best model.")
@click.option(
    "--select-by",
    metavar="SCORE",
    type=click.Choice(SELECTABLE),
    help=f"What makes a model the best: {', '.join(SELECTABLE)}. "
    "[default: accuracy, or log_loss where one class is over 90%]",
)
@json_option
def command(
    file: str,
    specs: tuple[str, ...],
    pipeline_file: str | None,
    table_files: tuple[str, ...],
    key: str | None,
    window: int | None,
    seed: int,
    predictions: Path | None,
    plot: Path | None,
    save: Path | None,
    select_by: str | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Compare models on a data file, predicting each row before learning it.

    FILE is CSV, TSV, JSON Lines, Parquet, LIBSVM or ARFF, or - for standard input.
    """
    if specs and pipeline_file:
        raise click.UsageError("--pipeline names its own models, so leave out --model.")
    if plot:
        check_plot(plot)
    inputs = [name for name in (file, pipeline_file, reading["labels"]) if name]
    inputs += [text.partition("=")[2] for text in table_files]
    check_outputs(inputs, predictions, plot, save, called="the data file")
    given = load_pipeline(pipeline_file) if pipeline_file else None
    replay = open_replay(file, given, models=specs, **reading)
    tables = open_tables(table_files, given, replay.names.time)
    for name, table in given.tables.items() if given else ():
        if table.topic not in tables:
            raise click.UsageError(f"[tables.{name}] needs its rows: give --table {name}=FILE.")
    _check_key(key, given, replay)

    from streamboost.boosters.catalog import DEFAULT_MODELS, parse_model
    from streamboost.cli.support import backtest
    from streamboost.core import saved
    from streamboost.pipeline.decoding import Decoder
    from streamboost.pipeline.definitions import ModelDefinitions
    from streamboost.pipeline.garbage import rare_collections
    from streamboost.scoring.curves import Curves
    from streamboost.stream.state.stored import report

    pipeline = _for_files(given, replay, window, predictions is not None)
    models = None if given else {spec: parse_model(spec, seed) for spec in specs or DEFAULT_MODELS}
    definitions = ModelDefinitions(pipeline, models, trusts_labels=not given)
    run = backtest.Backtest(pipeline, definitions, key)
    decode = (
        backtest.as_a_worker(replay, Decoder(pipeline), key) if given else backtest.as_read(replay)
    )
    processor, curves, journal = run.shards[0], Curves(), backtest.Journal(strict=not given)
    definitions.compile()
    with (
        rare_collections(),
        progress_bar(replay.data) as show,
        open(predictions or os.devnull, "wb") as out,
    ):
        for outcome in run.run(replay, decode, tables.values()):
            journal.note(outcome)
            out.writelines(value + b"\n" for _, value in outcome.predictions)
            show(run.events_taken)
            if plot and outcome.labelled:
                curves.add(run.totals())
    if not run.totals().events and (plot or save or not given):
        raise (
            replay.data.no_labels()
            if not replay.labels
            else InputError("no label matched an event's id")
        )
    journal.conclude(run.shards)

    scores = report(run.snapshots()) if given else run.totals().scores()
    by = select_by or default_score(scores)
    print_scores(scores, as_json, journal.speeds(), by)
    if not select_by and by != "accuracy" and (save or len(processor.models) > 1):
        say("One class is over 90% of the events, so the best model is chosen by log loss.")
    best = best_model(scores, by)
    if best is None and (save or select_by):
        raise InputError(
            f"no model has a {by} to be chosen by. The scores of one class need probabilities, "
            "and two classes or a [decision]"
        )
    if save and best:
        saved.save(processor.models[best], save)
        say(f"Saved {best} to {save}")
    if plot:
        plot_curves(curves, pipeline.window, Path(replay.data.name).name, plot)
        say(f"Drew the learning curves in {plot}")


def _check_key(key: str | None, given: "Pipeline | None", replay: "Replay") -> None:
    if key is None:
        if given and (given.shards or 1) > 1:
            say(f"Warning: this runs one shard. To run all {given.shards}, give --key.")
    elif given is None or given.fixed_shards is None:
        raise click.UsageError("--key needs a --pipeline whose number of `shards` is known.")
    elif not any(key in row.features for row in replay.data.sample) and key != given.events.id:
        raise InputError(f"{replay.data.name}: --key names the column {key!r}, which is not there")


def _for_files(
    given: "Pipeline | None", replay: "Replay", window: int | None, predictions: bool
) -> "Pipeline":
    """The pipeline as the options change it. Late labels are waited for, if it does not say."""
    import msgspec

    from streamboost.cli.support.replay import NAME_THE_TIME
    from streamboost.pipeline.settings import Labels, Pipeline

    pipeline = given or Pipeline(name="evaluate", topic="events")
    if pipeline.gossip:
        raise InputError("a site learns from its peers: try `streamboost gossip simulate`")
    if (pipeline.features or pipeline.tables) and not replay.names.time:
        needy = "features" if pipeline.features else "tables"
        raise InputError(f"[{needy}] needs the events' times: {NAME_THE_TIME}")
    labels = pipeline.labels
    if replay.late and not labels:
        most = _MOST_WAITING if replay.delay is None else replay.delay + 1
        labels = Labels(topic="late-labels", max_waiting=most, max_wait_seconds=_FOR_EVER)
    changes = {"events": replay.names, "labels": labels, "window": window or pipeline.window}
    return msgspec.structs.replace(pipeline, predictions=predictions, **changes)
