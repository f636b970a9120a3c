"""Scores on the terminal. Text from data is shown as text, never as markup or control codes."""

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import Group, RenderableType

_COLUMNS = {
    "accuracy": ("accuracy", "{:.2%}"),
    "window_accuracy": ("recent", "{:.1%}"),
    "kappa": ("kappa", "{:.3f}"),
    "macro_f1": ("F1", "{:.3f}"),
    "log_loss": ("log loss", "{:.3f}"),
}
_RARE_COLUMNS = {
    "pr_auc": ("PR AUC", "{:.3f}"),
    "roc_auc": ("ROC AUC", "{:.3f}"),
    "precision": ("precision", "{:.1%}"),
    "recall": ("recall", "{:.1%}"),
    "flag_rate": ("flagged", "{:.2%}"),
    "calibration": ("calibration", "{:.2f}"),
}
SELECTABLE = (
    *("accuracy", "window_accuracy", "kappa", "macro_f1", "log_loss"),
    *("pr_auc", "roc_auc", "precision", "recall"),
)
# Where one class has a greater share than this, accuracy says little.
_DOMINANT_SHARE = 0.9
# A table is of the fair comparison if that moves an accuracy by more than this.
_MISLEADING_GAP = 0.005

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def say(message: str) -> None:
    """A remark on standard error, which leaves standard output to the result."""
    click.echo(printable(message), err=True)


def scores_table(
    scores: Mapping[str, Any], speeds: Mapping[str, float] | None = None, by: str | None = None
) -> "Group":
    """One row for each model and baseline, with the best model in bold.

    The decision's class, or the rarer of two, gets a table of its own.
    """
    from rich.console import Group

    best, (rows, fair) = best_model(scores, by or default_score(scores)), _compared(scores)
    caption = f"{scores['events']:,} events scored"
    if scores["rejected"]:
        caption += f", {scores['rejected']:,} rejected"
    if fair:
        caption += f"; compared on the {fair:,} that all could answer"
    models = [(name, rows[name], "bold green" * (name == best)) for name in scores["models"]]
    baselines = [(f"baseline: {n.replace('_', ' ')}", rows[n], "dim") for n in scores["baselines"]]
    columns = _COLUMNS | ({"speed": ("events/s", "{:,.0f}")} if speeds else {})
    for name, speed in (speeds or {}).items():
        rows[name]["speed"] = speed
    tables = [_table(columns, models + baselines, caption)]

    if scores["positive"] is not None:
        share = _shares(scores).get(scores["positive"], 0)
        caption = f'for the class "{scores["positive"]}", which is {share:.2%} of the events'
        tables += ["", _table(_RARE_COLUMNS, models, caption)]
    return Group(*tables)


def _table(
    columns: Mapping[str, tuple[str, str]],
    rows: Iterable[tuple[str, Mapping[str, Any], str]],
    caption: str,
) -> "RenderableType":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, caption_justify="left", show_edge=False)
    table.caption = Text(printable(caption), "table.caption")
    table.pad_edge, table.collapse_padding = False, True
    table.add_column("model", overflow="fold")
    for title, _ in columns.values():
        table.add_column(title, justify="right", no_wrap=True)
    for name, values, style in rows:
        cells = [
            "-" if values.get(k) is None else f.format(values[k]) for k, (_, f) in columns.items()
        ]
        table.add_row(Text(printable(name)), *cells, style=style)
    return table


def _compared(scores: Mapping[str, Any]) -> tuple[dict[str, dict[str, Any]], int]:
    """Each row's figures, and the events of the fair comparison if they are from it, else 0."""
    rows = scores["models"] | scores["baselines"]
    fair = min(row["fair"]["events"] for row in rows.values())
    if fair and any(
        abs(row["fair"]["accuracy"] - row["accuracy"]) > _MISLEADING_GAP for row in rows.values()
    ):
        return {name: row | row["fair"] for name, row in rows.items()}, fair
    return {name: dict(row) for name, row in rows.items()}, 0


def _shares(scores: Mapping[str, Any]) -> dict[str, float]:
    return {name: c["share"] for name, c in scores["baselines"]["majority"]["classes"].items()}


def default_score(scores: Mapping[str, Any]) -> str:
    """What tells the best model, unless the user says."""
    dominant = max(_shares(scores).values(), default=0) > _DOMINANT_SHARE
    return "log_loss" if dominant and best_model(scores, "log_loss") else "accuracy"


def best_model(scores: Mapping[str, Any], by: str) -> str | None:
    """The best model by a figure of the tables, and of equals the first. None if none has it."""
    rows, _ = _compared(scores)
    values = {name: rows[name][by] for name in scores["models"] if rows[name][by] is not None}
    return (min if by == "log_loss" else max)(values, key=values.__getitem__, default=None)


def print_scores(
    scores: Mapping[str, Any],
    as_json: bool,
    speeds: Mapping[str, float] | None = None,
    by: str | None = None,
) -> None:
    if as_json:
        click.echo(json.dumps(scores, indent=2))
    else:
        from rich.console import Console

        Console().print(scores_table(scores, speeds, by))
