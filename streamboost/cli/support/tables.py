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
_ANY_SIZE = ""  # in place of a format, for a figure in the label's unit
_AMOUNT_COLUMNS = {
    "rmse": ("RMSE", _ANY_SIZE),
    "window_rmse": ("recent", _ANY_SIZE),
    "mae": ("MAE", _ANY_SIZE),
    "bias": ("bias", _ANY_SIZE),
    "pinball": ("pinball", _ANY_SIZE),
    "coverage": ("coverage", "{:.1%}"),
}
# Those of a segment's table.
_BRIEF = ("accuracy", "log_loss", "pr_auc", "precision", "recall", "flag_rate")
_BRIEF_AMOUNTS = ("rmse", "mae", "bias", "pinball", "coverage")
_LOSSES = ("log_loss", "rmse", "mae", "pinball")
SELECTABLE = (
    *("accuracy", "window_accuracy", "kappa", "macro_f1", "log_loss"),
    *("pr_auc", "roc_auc", "precision", "recall"),
    *("rmse", "mae", "pinball"),
)
# Where one class has a greater share than this, accuracy says little.
_DOMINANT_SHARE = 0.9
# A table is of the fair comparison if that moves an accuracy, or a share of an RMSE, by more.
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

    The decision's class, or the rarer of two, gets a table of its own, and so do segments.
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
    if scores.get("target_coverage"):
        caption += f"; the intervals should hold {scores['target_coverage']:.0%}"
    columns = _COLUMNS | ({"speed": ("events/s", "{:,.0f}")} if speeds else {})
    columns = _AMOUNT_COLUMNS if _of_amounts(scores) else columns
    for name, speed in (speeds or {}).items():
        rows[name]["speed"] = speed
    tables = [_table(columns, models + baselines, caption)]

    if scores.get("positive") is not None:
        share = _shares(scores).get(scores["positive"], 0)
        caption = f'for the class "{scores["positive"]}", which is {share:.2%} of the events'
        tables += ["", _table(_RARE_COLUMNS, models, caption)]
    for field, segments in scores.get("segments", {}).items():
        tables += ["", _segment_table(scores, field, segments)]
    return Group(*tables)


def _of_amounts(scores: Mapping[str, Any]) -> bool:
    return "quantiles" in scores


def _segment_table(
    scores: Mapping[str, Any], field: str, segments: Mapping[str, Any]
) -> "RenderableType":
    """Of the first model. The JSON has all."""
    model, known = next(iter(scores["models"])), _COLUMNS | _RARE_COLUMNS | _AMOUNT_COLUMNS
    keys = (
        _BRIEF_AMOUNTS
        if _of_amounts(scores)
        else _BRIEF[: 2 if scores["positive"] is None else None]
    )
    columns = {"events": ("events", "{:,}")} | {key: known[key] for key in keys}
    rows = [(value, _compared(part)[0].get(model, {}), "") for value, part in segments.items()]
    return _table(columns, rows, f"{model}, by {field}", heading=field)


def _table(
    columns: Mapping[str, tuple[str, str]],
    rows: Iterable[tuple[str, Mapping[str, Any], str]],
    caption: str,
    heading: str = "model",
) -> "RenderableType":
    from rich import box
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, caption_justify="left", show_edge=False)
    table.caption = Text(printable(caption), "table.caption")
    table.pad_edge, table.collapse_padding = False, True
    table.add_column(Text(printable(heading)), overflow="fold")
    for title, _ in columns.values():
        table.add_column(title, justify="right", no_wrap=True)
    for name, values, style in rows:
        cells = [_cell(values.get(key), form) for key, (_, form) in columns.items()]
        table.add_row(Text(printable(name)), *cells, style=style)
    return table


def _cell(value: float | None, style: str) -> str:
    if value is None:
        return "-"
    return (style or ("{:,.0f}" if 1000 <= abs(value) < 1e12 else "{:.4g}")).format(value)


def _compared(scores: Mapping[str, Any]) -> tuple[dict[str, dict[str, Any]], int]:
    """Each row's figures, and the events of the fair comparison if they are from it, else 0."""
    rows = scores["models"] | scores["baselines"]
    fair = min(row["fair"]["events"] for row in rows.values())
    key = "rmse" if _of_amounts(scores) else "accuracy"
    if fair and any(
        abs(row["fair"][key] - row[key]) > _MISLEADING_GAP * (row[key] if key == "rmse" else 1)
        for row in rows.values()
    ):
        return {name: row | row["fair"] for name, row in rows.items()}, fair
    return {name: dict(row) for name, row in rows.items()}, 0


def _shares(scores: Mapping[str, Any]) -> dict[str, float]:
    return {name: c["share"] for name, c in scores["baselines"]["majority"]["classes"].items()}


def default_score(scores: Mapping[str, Any]) -> str:
    """What tells the best model, unless the user says."""
    if _of_amounts(scores):
        return "rmse"
    dominant = max(_shares(scores).values(), default=0) > _DOMINANT_SHARE
    return "log_loss" if dominant and best_model(scores, "log_loss") else "accuracy"


def best_model(scores: Mapping[str, Any], by: str) -> str | None:
    """The best model by a figure of the tables, and of equals the first. None if none has it."""
    rows, _ = _compared(scores)
    values = {name: rows[name][by] for name in scores["models"] if rows[name].get(by) is not None}
    return (min if by in _LOSSES else max)(values, key=values.__getitem__, default=None)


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
