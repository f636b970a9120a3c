"""`streamboost resume`: learn again after a pause."""

import click

from streamboost.cli.support.operate import give, pipeline_argument, wait_option


@click.command()
@pipeline_argument
@wait_option
def command(pipeline_file: str, wait: float) -> None:
    """Learn again, from the labels that come next."""
    from streamboost.pipeline.settings import Pipeline

    give(Pipeline.from_file(pipeline_file), "resume", wait)
