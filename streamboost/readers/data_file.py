"""One streaming reader for every format."""

import itertools
import logging
import operator
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from streamboost.core.errors import InputError
from streamboost.readers import arff, cells, checks, delimited, jsonl, libsvm, parquet
from streamboost.readers.records import SAMPLE_LINES, FileRecord, Options, Parsed, Unreadable
from streamboost.readers.shuffle import shuffled
from streamboost.readers.source import DAMAGED, Source

_logger = logging.getLogger(__name__)


class DataFile:
    """A data file, read once from top to bottom in constant memory.

    Iterating gives `(features, label)` for each row that has a label. `records` gives every row
    instead, with its line and id. A fault raises `InputError` with the file, line and cause.

    Parameters
    ----------
    path
        CSV, TSV, JSON Lines, Parquet, LIBSVM or ARFF, plain or compressed, or "-" for standard
        input. The content decides the format, not the name.
    label
        The label's column. By default one called label, class, target or y, else the last one.
    shuffle
        A seed, to get the rows in random order.
    order_matters
        Whether to warn of rows that are sorted by label.
    task
        "classification" refuses labels that look continuous. With None they are taken as amounts,
        as all are with "regression". `has_amounts` then says so.
    warn
        Takes each warning about the file. By default they are logged.
    options
        Those of `records.Options`, such as `ignore`, `categories`, `header` and `encoding`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        label: str | None = None,
        *,
        shuffle: int | None = None,
        order_matters: bool = True,
        task: str | None = "classification",
        warn: Callable[[str], None] = _logger.warning,
        **options: Any,
    ) -> None:
        path = os.fspath(path)
        self.name = "standard input" if path == "-" else path
        self.warn: Callable[[str], None] = lambda message: warn(f"{self.name}: {message}")
        given = Options(self.warn, label, **options)
        with self._naming_faults():
            self._file = Source(path)
            try:
                parsed = _parse(self._file, given)
                sample = list(itertools.islice(parsed.records, SAMPLE_LINES))
                if not sample:
                    raise Unreadable("there are no rows of data")
                self.has_amounts = parsed.label is not None and checks.are_amounts(
                    parsed.label, sample, task, self.warn
                )
            except BaseException:
                self._file.close()
                raise
        self.label, self.sample = parsed.label, sample
        records: Iterator[FileRecord] = itertools.chain(sample, parsed.records)
        if self.has_amounts:
            checks.check_currencies(parsed.label or "", sample, self.warn)
            records = (
                r._replace(label=cells.to_amount(r.label, parsed.decimal))
                if type(r.label) is str
                else r
                for r in records
            )
        if given.holds == "examples" and parsed.label is not None:
            checks.check_features(sample, self.warn)
            ordered = order_matters and shuffle is None
            records = checks.watch_labels(records, self.warn, ordered, self.has_amounts)
        self.records = self._stream(records, shuffle)

    def __iter__(self) -> Iterator[tuple[dict[str, Any], Any]]:
        return map(operator.attrgetter("features", "label"), self.labelled())

    def labelled(self) -> Iterator[FileRecord]:
        """The records that have a label. It is a fault if none has."""
        records = (row for row in self.records if row.label is not None)
        first = next(records, None)
        if first is None:
            raise self.no_labels()
        return itertools.chain([first], records)

    def no_labels(self) -> InputError:
        column = "" if self.label is None else f" column {self.label!r}"
        return InputError(f"{self.name}: no row has a value in the label{column}")

    def progress(self) -> float | None:
        """The share of the file that has been read, or None for a pipe."""
        return self._file.progress()

    def _stream(self, records: Iterator[FileRecord], seed: int | None) -> Iterator[FileRecord]:
        try:
            with self._naming_faults():
                yield from (
                    records if seed is None else shuffled(records, np.random.default_rng(seed))
                )
        finally:
            self._file.close()

    @contextmanager
    def _naming_faults(self) -> Iterator[None]:
        try:
            yield
        except Unreadable as fault:
            place = self.name if fault.line is None else f"{self.name}, line {fault.line}"
            raise InputError(f"{place}: {fault}") from None
        except DAMAGED as error:
            raise InputError(f"{self.name}: the file is damaged or cut short ({error})") from None
        except OSError as error:
            raise InputError(f"{self.name}: {error.strerror or error}") from None


read = DataFile


def _parse(file: Source, options: Options) -> Parsed:
    if file.is_parquet:
        return parquet.parse(file, options)
    lines = file.lines(options)
    sample = list(itertools.islice(lines, SAMPLE_LINES))
    texts = [line.strip() for line in sample if line.strip()]
    if not texts:
        raise Unreadable("the file is empty")
    content = [text for text in texts if not text.startswith(("#", "%", "//"))] or texts
    first, whole = content[0], enumerate(map(str.strip, itertools.chain(sample, lines)), 1)
    if first.lower().startswith(("@relation", "@attribute")):
        return arff.parse(whole, options)
    if first.startswith("{") or first == "[" or first.replace(" ", "").startswith(("[{", "[[")):
        return jsonl.parse(whole, options)
    # A row of zeros is a label alone.
    if libsvm.LINE.fullmatch(next((t for t in content if not t.lstrip("+-").isdigit()), first)):
        return libsvm.parse(whole, options)
    return delimited.parse(sample, lines, options)
