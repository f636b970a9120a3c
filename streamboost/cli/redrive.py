"""`streamboost redrive`: dead letters back to their topics."""

import click

from streamboost.cli.support.pipelines import load_pipeline
from streamboost.cli.support.tables import say


@click.command()
@click.argument("pipeline_file", metavar="PIPELINE.toml")
@click.option("--reason", "reasons", multiple=True, help="Only those with this reason; repeatable.")
@click.option("--dry-run", is_flag=True, help="Say what would be sent, and send nothing.")
def command(pipeline_file: str, reasons: tuple[str, ...], dry_run: bool) -> None:
    """Send dead letters back once their cause is mended.

    Each goes to its topic once, however often this is run. Those that the pipeline file still
    rejects are listed, and left for a later run. Restart the workers on the mended file first.
    """
    import logging

    from streamboost.pipeline.events import REASONS
    from streamboost.stream.kafka.redrive import Redrive

    if unknown := [reason for reason in reasons if reason not in REASONS]:
        raise click.BadParameter(
            f"{unknown[0]!r} is none of {', '.join(REASONS)}", param_hint="--reason"
        )
    logging.getLogger("aiokafka").setLevel(logging.CRITICAL)  # it logs every retry
    counts = Redrive(
        load_pipeline(pipeline_file),
        reasons,
        dry_run,
        lambda place, why: say(f"Left {place}: {why}"),
    ).run()
    say(
        f"{'Would send' if dry_run else 'Sent'} {counts.sent:,} dead letters back; "
        f"{counts.sent_before:,} were sent before, and {counts.left:,} cannot be."
    )
