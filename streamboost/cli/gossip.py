"""`streamboost gossip simulate`: a peer-to-peer network on one machine."""

import csv
import dataclasses
import json
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamboost.cli.support.data import open_data
from streamboost.cli.support.outputs import OUTPUT, check_outputs
from streamboost.cli.support.plot import check_plot
from streamboost.cli.support.tables import json_option, printable, say

if TYPE_CHECKING:
    from streamboost.gossip.simulation.failures import Failures
    from streamboost.gossip.simulation.simulator import Report, Simulation


@click.group()
def command() -> None:
    """Peer-to-peer learning, in which models travel and data stays."""


@command.command()
@click.argument("train")
@click.option("--test", metavar="FILE", required=True, help="The records that measure error.")
@click.option(
    "--cycles",
    metavar="N",
    type=click.IntRange(1, 10**9),
    required=True,
    help="How long to run. Without failures a model learns one record in each cycle.",
)
@click.option(
    "--failures",
    type=click.Choice(["none", "all"]),
    default="none",
    show_default=True,
    help="'all' drops half the messages, delays the rest by 1 to 10 cycles, and has churn.",
)
@click.option("--drop", metavar="P", type=float, help="Override the share of messages lost.")
@click.option("--delay", metavar="MIN MAX", type=(float, float), help="Override the delay.")
@click.option(
    "--churn",
    metavar="none|lognormal|FILE",
    help="Override the churn. FILE is a CSV trace with the columns online and offline, in cycles.",
)
@click.option(
    "--protocol",
    type=click.Choice(["diverse", "original"]),
    default="diverse",
    show_default=True,
    help="The paper's Algorithm 3, which keeps models diverse, or its Algorithm 1.",
)
@click.option(
    "--spread-best",
    is_flag=True,
    help="Also spread the model with the best running score. This trains every model, so it is "
    "slower. Without it, the best error is the lowest among the sampled nodes.",
)
@click.option(
    "--vote",
    metavar="N",
    type=click.IntRange(1, 100),
    default=1,
    show_default=True,
    help="The vote error is that of each node's latest N models together. This trains up to N "
    "times as many models.",
)
@click.option("--model", "spec", metavar="SPEC", default="FilterBoost()", show_default=True)
@click.option("--label", metavar="COL", help="The label's column, as in `evaluate`.")
@click.option("--ignore", metavar="COL", multiple=True, help="Leave a column out (repeatable).")
@click.option("--seed", type=click.IntRange(0), default=1, show_default=True)
@click.option("--csv", "table", type=OUTPUT, help="Write the figures by cycle.")
@click.option("--plot", type=OUTPUT, help="Draw them (.png, .svg or .pdf).")
@json_option
def simulate(
    train: str,
    test: str,
    cycles: int,
    protocol: str,
    spread_best: bool,
    vote: int,
    spec: str,
    label: str | None,
    ignore: tuple[str, ...],
    seed: int,
    table: Path | None,
    plot: Path | None,
    as_json: bool,
    **trouble: Any,
) -> None:
    """Simulate gossip learning with one record of TRAIN on each node.

    Reports the test error of the models on 100 random nodes, and how diverse they are.
    """
    if plot:
        check_plot(plot)
    check_outputs([train, test, trouble["churn"] or train], table, plot)
    failures, described = _failures(**trouble)
    read = partial(open_data, label=label, ignore=ignore, order_matters=False)
    examples = read(train)

    from streamboost.boosters.catalog import parse_classifier
    from streamboost.gossip.kinds import require_travelling
    from streamboost.gossip.simulation.records import Records
    from streamboost.gossip.simulation.simulator import Simulation

    model = require_travelling(parse_classifier(spec, seed))
    records = Records.encode(examples, read(test), model)
    say(f"{len(records.y):,} nodes; {described}")
    diverse = protocol == "diverse"
    reports = _run(Simulation(model, records, cycles, diverse, spread_best, failures, seed, vote))
    if as_json:
        history = [report._asdict() for report in reports]
        click.echo(json.dumps({**history[-1], "nodes": len(records.y), "history": history}))
    else:
        _print(reports)
    if table:
        with table.open("w", newline="") as file:
            csv.writer(file).writerows([reports[0]._fields, *reports])
    if plot:
        _draw(reports, f"{Path(train).name}: {described}", plot)


def _failures(
    failures: str, drop: float | None, delay: tuple[float, float] | None, churn: str | None
) -> tuple["Failures", str]:
    from streamboost.gossip.simulation import failures as scenarios

    chosen = scenarios.all_failures() if failures == "all" else scenarios.Failures()
    churn = churn or ("lognormal" if failures == "all" else "none")
    sessions = None
    if churn == "lognormal":
        sessions = scenarios.heavy_tailed_sessions()
    elif churn != "none":
        sessions = scenarios.read_sessions(Path(churn))
    drop = chosen.drop if drop is None else drop
    chosen = dataclasses.replace(chosen, drop=drop, delay=delay or chosen.delay, sessions=sessions)
    low, high = chosen.delay
    return chosen, f"drop {drop:g}, delay {low:g} to {high:g} cycles, churn {churn}"


def _run(simulation: "Simulation") -> list["Report"]:
    """A terminal gets a progress bar, and a log gets a line for each checkpoint."""
    from rich.console import Console
    from rich.progress import Progress

    console, reports = Console(stderr=True), []
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Routing", total=1)
        for report in simulation.run(lambda share: bar.update(task, completed=share)):
            reports.append(report)
            status = f"Cycle {report.cycle:,}: mean error {report.mean_error:.3f}"
            bar.update(task, description=status)
            if not console.is_terminal:
                say(status)
    return reports


def _print(reports: Sequence["Report"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for name in reports[0]._fields:
        table.add_column(name.replace("_", " "), justify="right")
    for report in reports:
        table.add_row(*map(format, report, (",", ".3f", ".3f", ".3f", ",", ",.0f", ".3f")))
    Console().print(table)


def _draw(reports: Sequence["Report"], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(12, 4), layout="constrained")
    figure.suptitle(printable(title), parse_math=False)
    panels = (("mean_error", "best_error", "vote_error"), ("disagreement",), ("lineages",))
    for axes, names in zip(figure.subplots(1, len(panels)), panels, strict=True):
        for name in names:
            values = [getattr(report, name) for report in reports]
            cycles = [report.cycle for report in reports]
            axes.semilogx(cycles, values, ".-", label=name.replace("_", " "))
        axes.set(xlabel="cycles", ylim=(0, None))
        axes.grid(alpha=0.25)
        axes.legend(frameon=False)
    figure.savefig(path, dpi=130)
