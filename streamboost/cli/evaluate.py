"""`streamboost evaluate`: models side by side on a file, or a whole pipeline on its history."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.data import data_options, open_replay, progress_bar, replay_options
from streamboost.cli.support.outputs import OUTPUT, check_outputs
from streamboost.cli.support.pipelines import load_pipeline
from streamboost.cli.support.plot import check_plot, plot_curves
from streamboost.cli.support.table_files import open_tables, require_tables, table_option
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
@click.option(
    "--task",
    type=click.Choice(["classification", "regression"]),
    help="Whether the labels are classes or amounts. [default: as the models or the labels show]",
)
@click.option(
    "--segment",
    "segments",
    metavar="COL",
    multiple=True,
    help="Also score each value of this column apart (repeatable).",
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
    "[default: accuracy, or log_loss where one class is over 90%; rmse for amounts]",
)
@json_option
def command(
    file: str,
    specs: tuple[str, ...],
    pipeline_file: str | None,
    task: str | None,
    segments: tuple[str, ...],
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
    if given and task not in (None, given.task):
        raise click.UsageError(f'--task {task} is not the pipeline\'s task = "{given.task}".')
    task = given.task if given else task or _task_of(specs)
    replay = open_replay(file, given, models=specs, task=task, **reading)
    if task is None and replay.has_amounts:
        say("The label looks continuous, so it is taken as an amount: --task regression.")
    tables = open_tables(table_files, given, replay.names.time)
    if given:
        require_tables(given, tables)
    _check_key(key, given, replay)

    from streamboost.boosters.catalog import DEFAULT_MODELS, DEFAULT_REGRESSOR, parse_model
    from streamboost.cli.support import backtest
    from streamboost.cli.support.journal import Journal
    from streamboost.core import saved
    from streamboost.pipeline.decoding import Decoder
    from streamboost.pipeline.definitions import ModelDefinitions
    from streamboost.pipeline.features.selection import withheld_fields
    from streamboost.pipeline.garbage import rare_collections
    from streamboost.scoring.curves import Curves
    from streamboost.stream.state.stored import report

    pipeline = _for_files(given, replay, window, segments, predictions is not None)
    if given:
        say(withheld_fields(pipeline.events))
    specs = specs or ((DEFAULT_REGRESSOR,) if pipeline.predicts_amounts else DEFAULT_MODELS)
    models = None if given else {spec: parse_model(spec, seed) for spec in specs}
    definitions = ModelDefinitions(pipeline, models, trusts_labels=not given)
    run = backtest.Backtest(pipeline, definitions, key)
    decode = (
        backtest.as_a_worker(replay, Decoder(pipeline), key) if given else backtest.as_read(replay)
    )
    processor, curves, journal = run.shards[0], Curves(), Journal(strict=not given)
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
    if not select_by and by == "log_loss" and (save or len(processor.models) > 1):
        say("One class is over 90% of the events, so the best model is chosen by log loss.")
    best = best_model(scores, by)
    if best is None and (save or select_by):
        raise InputError(
            f"no model has a {by} to be chosen by. "
            + (
                "Amounts have rmse, mae and pinball"
                if pipeline.predicts_amounts
                else "The scores of one class need probabilities, and two classes or a [decision]"
            )
        )
    if save and best:
        saved.save(processor.models[best], save)
        say(f"Saved {best} to {save}")
    if plot:
        plot_curves(
            curves, pipeline.predicts_amounts, pipeline.window, Path(replay.data.name).name, plot
        )
        say(f"Drew the learning curves in {plot}")


def _task_of(specs: tuple[str, ...]) -> str | None:
    """That of the first model, if any is given."""
    from streamboost.boosters.catalog import CLASSIFIERS, parse_model

    if not specs:
        return None
    return "classification" if type(parse_model(specs[0])).__name__ in CLASSIFIERS else "regression"


def _check_key(key: str | None, given: "Pipeline | None", replay: "Replay") -> None:
    if key is None:
        if given and (given.shards or 1) > 1:
            say(f"Warning: this runs one shard. To run all {given.shards}, give --key.")
    elif given is None or given.fixed_shards is None:
        raise click.UsageError("--key needs a --pipeline whose number of `shards` is known.")
    elif not any(key in row.features for row in replay.data.sample) and key != given.events.id:
        raise InputError(f"{replay.data.name}: --key names the column {key!r}, which is not there")


def _for_files(
    given: "Pipeline | None",
    replay: "Replay",
    window: int | None,
    segments: tuple[str, ...],
    predictions: bool,
) -> "Pipeline":
    """The pipeline as the options change it. Late labels are waited for, if it does not say."""
    import msgspec

    from streamboost.cli.support.replay import NAME_THE_TIME
    from streamboost.pipeline.settings import Labels, Pipeline

    task = "regression" if replay.has_amounts else "classification"
    pipeline = given or Pipeline.from_dict({"name": "evaluate", "topic": "events", "task": task})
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
    for name in segments:
        if not (pipeline.tables or any(name in row.features for row in replay.data.sample)):
            raise InputError(f"{replay.data.name}: --segment names {name!r}, which is no feature")
    segments = tuple(dict.fromkeys((*pipeline.scores.segments, *segments)))
    scores = msgspec.structs.replace(pipeline.scores, segments=segments)
    return msgspec.structs.replace(pipeline, predictions=predictions, scores=scores, **changes)
