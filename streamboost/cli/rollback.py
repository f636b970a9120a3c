"""`streamboost rollback`: the models as they were at an earlier time."""

import click

from streamboost.cli.support.operate import give, pipeline_argument, wait_option


@click.command()
@pipeline_argument
@click.option(
    "--to",
    "moment",
    metavar="TIME",
    required=True,
    help="ISO 8601, in UTC unless it says otherwise.",
)
@wait_option
def command(pipeline_file: str, moment: str, wait: float) -> None:
    """Go back to the newest version of the models at or before a time.

    Running workers obey within seconds. Offsets, scores and waiting events stay as they are.
    """
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.history import iso_time
    from streamboost.stream.state.stored import versions_at

    pipeline = Pipeline.from_file(pipeline_file)
    versions = versions_at(pipeline, moment)
    for owner, version in versions.items():
        click.echo(f"{owner}: back to {iso_time(version.time)}, {version.events:,} events")
    given = give(pipeline, "rollback", wait, versions)
    click.echo(f"To undo this, roll back --to {iso_time(given.time)}")
