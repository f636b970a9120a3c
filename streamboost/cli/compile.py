"""`streamboost compile`: fills the compile cache."""

import click

from streamboost.cli.support.tables import say


@click.command()
@click.argument("pipeline_files", metavar="[PIPELINE.toml]...", nargs=-1)
def command(pipeline_files: tuple[str, ...]) -> None:
    """Compile a pipeline's models, so that its workers start at once.

    Without a file it compiles the default model. It needs no broker and no snapshots. The cache is
    in NUMBA_CACHE_DIR if that is set, and workers need only be able to read it.
    """
    from streamboost.core.jit import cache
    from streamboost.pipeline.definitions import ModelDefinitions
    from streamboost.pipeline.settings import Pipeline
    from streamboost.stream.site.worker import new_site

    pipelines = [Pipeline.from_file(path) for path in pipeline_files]
    for pipeline in pipelines or [Pipeline(name="default", topic="events")]:
        definitions = (
            new_site(pipeline).definitions if pipeline.gossip else ModelDefinitions(pipeline)
        )
        say(f"Compiling {', '.join(definitions.names)}, which is slow only the first time.")
        definitions.compile()
        if cache.unsaved:
            raise click.ClickException(
                f"cannot write the compile cache at {cache.unsaved[0]}. "
                "Set NUMBA_CACHE_DIR to a folder that has room and can be written."
            )
        say(f"Compiled {', '.join(definitions.names)} for the pipeline {pipeline.name!r}.")
