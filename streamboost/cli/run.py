"""`streamboost run`: one worker of a pipeline."""

import logging

import click

from streamboost.cli.support.pipelines import load_pipeline
from streamboost.core.logs import RateLimit


@click.command()
@click.argument("pipeline_file", metavar="PIPELINE.toml")
@click.option("--metrics", metavar="HOST:PORT", help="Serve metrics here, whatever the file says.")
@click.option("--serve", metavar="HOST:PORT", help="Serve /predict here, whatever the file says.")
@click.option("--verbose", is_flag=True, help="Also log what Faust and the Kafka clients do.")
def command(pipeline_file: str, metrics: str | None, serve: str | None, verbose: bool) -> None:
    """Run a worker. Start more to stand by, or to share the shards.

    SIGTERM or Ctrl-C writes a last snapshot and stops it.
    """
    import msgspec

    from streamboost.pipeline.settings import parse_address

    pipeline = load_pipeline(pipeline_file)
    for name, address in (("metrics", metrics), ("serve", serve)):
        if address is not None:
            parse_address(address, name)
            pipeline = msgspec.structs.replace(pipeline, **{name: address})
    _start_logging(verbose)
    if pipeline.gossip:
        from streamboost.stream.site.worker import run_site

        run_site(pipeline)
    else:
        from streamboost.stream.runtime.app import new_worker, run_worker

        run_worker(new_worker(pipeline))


def _start_logging(verbose: bool) -> None:
    logging.basicConfig(
        format="%(asctime)s %(levelname)s %(message)s",
        level=logging.INFO if verbose else logging.WARNING,
    )
    for handler in logging.getLogger().handlers:  # so that the libraries' messages are limited too
        handler.addFilter(RateLimit())
    logging.captureWarnings(True)
    logging.getLogger("streamboost").setLevel(logging.INFO)
    if not verbose:  # they log every retry, ten times a second; the worker reports what lasts
        for client in ("aiokafka", "kafka", "mode.timers"):
            logging.getLogger(client).setLevel(logging.CRITICAL)
