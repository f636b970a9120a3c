"""`streamboost evaluate`: models side by side on a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.data import data_options, open_data, progress_bar
from streamboost.cli.outputs import OUTPUT, check_outputs
from streamboost.cli.plot import check_plot, plot_curves
from streamboost.cli.tables import best_model, json_option, print_scores, say

if TYPE_CHECKING:
    from streamboost.readers import DataFile
    from streamboost.scoring.replay import Step


@click.command()
@click.argument("file")
@click.option(
    "--model",
    "specs",
    metavar="SPEC",
    multiple=True,
    help="A model, like 'OSBoost(Perceptron(), n_models=100)' (repeatable). "
    "`streamboost models` lists them, and names the default.",
)
@data_options
@click.option(
    "--delay",
    metavar="N",
    type=click.IntRange(0),
    default=0,
    help="Give each label only after N more events have been predicted.",
)
@click.option(
    "--window",
    metavar="N",
    type=click.IntRange(1, 1_000_000),
    default=1000,
    help="Events that the recent scores cover. [default: 1000]",
)
@click.option("--seed", default=1, show_default=True, help="For each model that is given none.")
@click.option("--plot", type=OUTPUT, help="Draw the learning curves (.png, .svg or .pdf).")
@click.option("--save", type=OUTPUT, help="Save the most accurate model.")
@json_option
def command(
    file: str,
    specs: tuple[str, ...],
    delay: int,
    window: int,
    seed: int,
    plot: Path | None,
    save: Path | None,
    as_json: bool,
    **reading: Any,
) -> None:
    """Compare models on a data file, predicting each row before learning it.

    FILE is CSV, TSV, JSON Lines, LIBSVM or ARFF, plain or compressed, or - for standard input.
    """
    if plot:
        check_plot(plot)
    check_outputs([file], plot, save, called="the data file")
    data = open_data(file, **reading)

    from streamboost.boosters.catalog import DEFAULT_MODEL, parse_model
    from streamboost.core import saved
    from streamboost.scoring import Scoreboard
    from streamboost.scoring.curves import Curves
    from streamboost.scoring.replay import replay

    models = {spec: parse_model(spec, seed) for spec in specs or (DEFAULT_MODEL,)}
    board, curves = Scoreboard(models, window), Curves()
    with progress_bar(data) as show:
        for model in models.values():
            model._compile()
        for _ in replay(board, models, _steps(data, delay)):
            show(board.events)
            if plot:
                curves.add(board.totals())

    scores = board.totals().scores()
    speeds = {name: board.events / seconds for name, seconds in board.seconds.items() if seconds}
    print_scores(scores, as_json, speeds)
    if save:
        saved.save(models[best_model(scores)], save)
        say(f"Saved {best_model(scores)} to {save}")
    if plot:
        plot_curves(curves, window, Path(data.name).name, plot)
        say(f"Drew the learning curves in {plot}")


def _steps(data: "DataFile", delay: int) -> Iterator["Step"]:
    from streamboost.readers.delay import delayed

    if not delay:
        return ((features, label, True) for features, label in data)
    return (
        (row.features, row.label if is_label else None, not is_label)
        for row, is_label in delayed(data.labelled(), delay)
    )
