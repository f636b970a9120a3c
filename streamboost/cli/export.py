"""`streamboost export`: one model out of a snapshot."""

import click

from streamboost.cli.support.tables import say


@click.command()
@click.argument("pipeline_file", metavar="PIPELINE.toml")
@click.argument("out")
@click.option("--model", "name", metavar="NAME", help="By default, the first model.")
@click.option("--partition", type=int, metavar="P", help="By default, the one with most events.")
@click.option("--at", metavar="TIME", help="The newest version at or before this ISO 8601 time.")
@click.option(
    "--version",
    type=click.IntRange(0),
    metavar="N",
    help="The kept version that is nearest to a prediction record's `version`.",
)
def command(
    pipeline_file: str,
    out: str,
    name: str | None,
    partition: int | None,
    at: str | None,
    version: int | None,
) -> None:
    """Save a model from a pipeline's latest snapshot, or from its history.

    `streamboost.load` reads the file OUT, and a pipeline can start from it.
    """
    from streamboost.core.saved import save
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.stored import stored_model

    if at is not None and version is not None:
        raise click.UsageError("Give one of --at and --version.")
    model, source = stored_model(Pipeline.from_file(pipeline_file), name, partition, at, version)
    save(model, out)
    say(f"Wrote {out}: {source}.")
