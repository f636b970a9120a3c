"""`streamboost history`: the versions that a pipeline can go back to."""

import json

import click

from streamboost.cli.support.operate import pipeline_argument
from streamboost.cli.support.tables import json_option


@click.command()
@pipeline_argument
@json_option
def command(pipeline_file: str, as_json: bool) -> None:
    """List the kept versions of a pipeline's models, oldest first."""
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.history import History, iso_time
    from streamboost.stream.state.store import Store

    pipeline = Pipeline.from_file(pipeline_file)
    history = History(store := Store(pipeline), pipeline.history)
    found = sorted((v, owner) for owner in history.owners() for v in history.versions(owner))
    if as_json:
        rows = [
            {
                "time": iso_time(v.time),
                "owner": owner,
                "version": v.serial,
                "events": v.events,
                "bytes": v.size,
                "replaced": v.replaced,
            }
            for v, owner in found
        ]
        click.echo(json.dumps({"versions": rows}, indent=2))
        return
    for version, owner in found:
        note = "  (replaced by a roll-back)" * version.replaced
        click.echo(
            f"{iso_time(version.time)}  {owner:<13} {version.events:>13,} events "
            f" version {version.serial:<11} {version.size / 1e6:8.1f} MB{note}"
        )
    if not found:
        click.echo(f"There are no versions in {store.location} yet.")
