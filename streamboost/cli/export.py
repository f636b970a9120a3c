"""`streamboost export`: one model out of a snapshot."""

import click

from streamboost.cli.tables import say


@click.command()
@click.argument("pipeline_file", metavar="PIPELINE.toml")
@click.argument("out")
@click.option("--model", "name", metavar="NAME", help="By default, the first model.")
@click.option("--partition", type=int, metavar="P", help="By default, the one with most events.")
def command(pipeline_file: str, out: str, name: str | None, partition: int | None) -> None:
    """Save a model from a pipeline's latest snapshot.

    `streamboost.load` reads the file OUT, and a pipeline can start from it.
    """
    from streamboost.core.saved import save
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.stored import stored_model

    model, source = stored_model(Pipeline.from_file(pipeline_file), name, partition)
    save(model, out)
    say(f"Wrote {out}: {source}.")
