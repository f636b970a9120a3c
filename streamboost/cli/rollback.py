"""`streamboost rollback`: the models as they were at an earlier time."""

import click

from streamboost.cli.support.operate import give, pipeline_argument, wait_option
from streamboost.cli.support.tables import say


@click.command()
@pipeline_argument
@click.option(
    "--to",
    "moment",
    metavar="TIME",
    required=True,
    help="ISO 8601, in UTC unless it says otherwise.",
)
@click.option("--yes", is_flag=True, help="Do not ask, however much would be lost.")
@wait_option
def command(pipeline_file: str, moment: str, yes: bool, wait: float) -> None:
    """Go back to the newest version of the models at or before a time.

    Running workers obey within seconds. Offsets, scores and waiting events stay as they are.
    It asks first if a model would be left empty, or the version is far older than the time.
    """
    from streamboost.core.times import read_time
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.history import iso_time
    from streamboost.stream.state.rollback import surprises
    from streamboost.stream.state.stored import versions_at

    pipeline = Pipeline.from_file(pipeline_file)
    versions = versions_at(pipeline, moment)
    for owner, version in versions.items():
        click.echo(f"{owner}: back to {iso_time(version.time)}, {version.events:,} events")
    if not yes and (found := list(surprises(pipeline, read_time(moment), versions))):
        for surprise in found:
            say(surprise)
        click.confirm("Roll back all the same? (--yes does not ask)", abort=True, err=True)
    given = give(pipeline, "rollback", wait, versions)
    click.echo(f"To undo this, roll back --to {iso_time(given.time)}")
