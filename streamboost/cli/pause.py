"""`streamboost pause`: stop learning."""

import click

from streamboost.cli.support.operate import give, pipeline_argument, wait_option


@click.command()
@pipeline_argument
@wait_option
def command(pipeline_file: str, wait: float) -> None:
    """Stop learning. Predicting and scoring go on.

    Labels that come during the pause are scored, and never learned.
    """
    from streamboost.pipeline.settings import Pipeline

    give(Pipeline.from_file(pipeline_file), "pause", wait)
