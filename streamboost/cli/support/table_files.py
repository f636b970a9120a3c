"""Files that stand for the topics of a pipeline's `[tables]`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from streamboost.cli.support.data import open_data
from streamboost.core.errors import InputError

if TYPE_CHECKING:
    from streamboost.pipeline.settings import Pipeline
    from streamboost.readers import DataFile

table_option = click.option(
    "--table",
    "table_files",
    metavar="NAME=FILE",
    multiple=True,
    help="The rows of the pipeline's [tables.NAME], keyed by the column `by` (repeatable).",
)


class TableRow(NamedTuple):
    topic: str
    key: bytes
    value: bytes
    time: float  # 0 if it has none, since it has then always held


class TableFile(NamedTuple):
    topic: str
    by: str
    time_field: str | None
    data: "DataFile"

    def rows(self) -> Iterator[TableRow]:
        import msgspec

        from streamboost.core.times import read_time
        from streamboost.core.values import as_text

        for row in self.data.records:
            key = b"" if row.id is None else as_text(row.id).encode()
            value = row.text or msgspec.json.encode({self.by: row.id} | row.features)
            time = read_time(row.features.get(self.time_field or ""))
            yield TableRow(self.topic, key, value, time if time == time else 0.0)


def require_tables(pipeline: "Pipeline", tables: dict[str, TableFile]) -> None:
    for name, table in pipeline.tables.items():
        if table.topic not in tables:
            raise click.UsageError(f"[tables.{name}] needs its rows: give --table {name}=FILE.")


def open_tables(
    given: Sequence[str], pipeline: "Pipeline | None", time_field: str | None
) -> dict[str, TableFile]:
    """By topic. `given` are the values of --table."""
    tables, files = pipeline.tables if pipeline else {}, {}
    for name, _, path in (text.partition("=") for text in given):
        if not path:
            raise click.UsageError(f"--table takes NAME=FILE, not {name!r}.")
        if name not in tables:
            raise click.UsageError(f"--table {name} needs a --pipeline that has [tables.{name}].")
        topic, by = tables[name].topic, tables[name].by
        if topic in files:
            raise click.UsageError(f"--table {name}: the topic {topic!r} has a file already.")
        data = open_data(path, holds="events", fields=(by, ""), verbatim=True)
        if all(row.id is None for row in data.sample):
            raise InputError(f"{data.name}: there is no field {by!r} to look its rows up by")
        files[topic] = TableFile(topic, by, time_field, data)
    return files
