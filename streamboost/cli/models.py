"""`streamboost models`: what can be given to `--model` or put in a pipeline file."""

import inspect
import json
from collections.abc import Container
from typing import Any

import click

from streamboost.cli.support.tables import json_option


@click.command()
@click.argument("name", required=False)
@json_option
def command(name: str | None, as_json: bool) -> None:
    """List the models and their parameters, or describe the model NAME."""
    from streamboost.boosters import catalog
    from streamboost.core.classifier import Classifier

    if name is not None and name not in catalog.MODELS:
        name = type(catalog.parse_model(name)).__name__  # or fails, with a suggestion
    classes = catalog.MODELS if name is None else {name: catalog.MODELS[name]}
    entries = {name: _entry(cls) for name, cls in classes.items()}
    if as_json:
        click.echo(json.dumps(entries, indent=2))
    elif name is not None:
        click.echo(f"{name}({_arguments(entries[name])})\n")
        click.echo(inspect.getdoc(classes[name]))
        limits = (inspect.getdoc(Classifier) or "").partition("----------\n")[2]
        click.echo(f"\nLimits, for every classifier\n----------------------------\n{limits}")
    else:
        click.echo(_listing(entries, _entry(Classifier)))
        click.echo(
            f"The default is {catalog.DEFAULT_MODEL}, or {catalog.DEFAULT_REGRESSOR} for amounts."
        )
        click.echo("`streamboost models NAME` says more.")


def _entry(cls: type) -> dict[str, Any]:
    parameters = inspect.signature(cls).parameters.values()
    return {
        "kind": "booster" if ".boosters." in cls.__module__ else "learner",
        "summary": " ".join((inspect.getdoc(cls) or "").partition("\n\n")[0].split()),
        "required": [p.name for p in parameters if p.default is p.empty],
        "parameters": {p.name: p.default for p in parameters if p.default is not p.empty},
    }


def _arguments(entry: dict[str, Any], hidden: Container[str] = ()) -> str:
    optional = (f"{k}={v!r}" for k, v in entry["parameters"].items() if k not in hidden)
    return ", ".join([*entry["required"], *optional])


def _listing(entries: dict[str, dict[str, Any]], shared: dict[str, Any]) -> str:
    page = click.HelpFormatter()
    for kind, title in (("booster", "Boosters"), ("learner", "Learners, to boost or to use alone")):
        with page.section(title):
            for name, entry in entries.items():
                if entry["kind"] == kind:
                    page.write_text(f"{name}({_arguments(entry, shared['parameters'])})")
                    with page.indentation(), page.indentation():
                        page.write_text(entry["summary"])
    page.write_paragraph()
    page.write_text(f"Every classifier also takes {_arguments(shared)}.")
    return page.getvalue().rstrip()
