"""`streamboost inspect`: what a pipeline's latest snapshots hold."""

import click

from streamboost.cli.support.tables import json_option, print_scores


@click.command()
@click.argument("pipeline_file", metavar="PIPELINE.toml")
@json_option
def command(pipeline_file: str, as_json: bool) -> None:
    """Show the scores in a pipeline's latest snapshots.

    All partitions are added up. It needs neither the broker nor a running worker.
    """
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.state.stored import latest_snapshots, report, shared_report

    pipeline = Pipeline.from_file(pipeline_file)
    found = report(latest_snapshots(pipeline))
    if shared := shared_report(pipeline):
        found["shared"] = shared
    print_scores(found, as_json)
    for part in [] if as_json else found["partitions"]:
        offsets = ", ".join(f"{topic} at {offset:,}" for topic, offset in part["offsets"].items())
        click.echo(
            f"partition {part['partition']}: {part['events']:,} events; {offsets}; {part['time']}"
            + "; paused" * part["paused"]
        )
        if part["labels"]:
            click.echo("  " + ", ".join(f"{n:,} {name}" for name, n in part["labels"].items()))
    if shared and not as_json:
        click.echo(
            f"shared models: {shared['events']:,} events; {shared['time']}"
            + "; paused" * shared["paused"]
        )
