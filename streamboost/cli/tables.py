"""Scores on the terminal. Text from data is shown as text, never as markup or control codes."""

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.table import Table

_COLUMNS = {
    "accuracy": ("accuracy", "{:.2%}"),
    "window_accuracy": ("recent", "{:.1%}"),
    "kappa": ("kappa", "{:.3f}"),
    "macro_f1": ("F1", "{:.3f}"),
    "log_loss": ("log loss", "{:.3f}"),
}

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    """A remark on standard error, which leaves standard output to the result."""
    click.echo(printable(message), err=True)


def scores_table(scores: Mapping[str, Any], speeds: Mapping[str, float] | None = None) -> "Table":
    """One row for each model and baseline, with the most accurate model in bold."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    caption = f"{scores['events']:,} events learned"
    if scores["rejected"]:
        caption += f", {scores['rejected']:,} rejected"
    table = Table(box=box.SIMPLE_HEAD, caption=caption, caption_justify="left", show_edge=False)
    table.pad_edge, table.collapse_padding = False, True
    table.add_column("model", overflow="fold")
    for title in [title for title, _ in _COLUMNS.values()] + ["events/s"] * bool(speeds):
        table.add_column(title, justify="right", no_wrap=True)

    def add(name: str, values: Mapping[str, Any], style: str) -> None:
        cells = [
            "-" if values[k] is None else f.format(values[k]) for k, (_, f) in _COLUMNS.items()
        ]
        if speeds:
            cells.append(f"{speeds[name]:,.0f}" if name in speeds else "-")
        table.add_row(Text(printable(name)), *cells, style=style)

    best = best_model(scores)
    for name, values in scores["models"].items():
        add(name, values, "bold green" if name == best else "")
    for name, values in scores["baselines"].items():
        add(f"baseline: {name.replace('_', ' ')}", values, "dim")
    return table


def best_model(scores: Mapping[str, Any]) -> str:
    """The most accurate model, and of equals the first."""
    models = scores["models"]
    return max(models, key=lambda name: models[name]["accuracy"] or 0, default="")


def print_scores(
    scores: Mapping[str, Any], as_json: bool, speeds: Mapping[str, float] | None = None
) -> None:
    if as_json:
        click.echo(json.dumps(scores, indent=2))
    else:
        from rich.console import Console

        Console().print(scores_table(scores, speeds))
