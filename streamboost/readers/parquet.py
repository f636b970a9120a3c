"""Parquet, a batch of rows at a time. A record's line is the number of its row."""

import itertools
import math
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from streamboost.core.errors import InputError
from streamboost.features.nested import flatten
from streamboost.readers import cells, typed
from streamboost.readers.columns import WholeStrings
from streamboost.readers.records import SAMPLE_LINES, Objects, Options, Parsed, Unreadable
from streamboost.readers.source import Source

_BATCH_ROWS, _BUFFER_BYTES = 1024, 2**16
_JSON = frozenset((int, bool, str, type(None)))


def parse(source: Source, options: Options) -> Parsed:
    if not source.data.seekable():
        raise Unreadable("a Parquet file cannot be read from a pipe; give its path")
    objects = _objects(source, WholeStrings(options))
    first = list(itertools.islice(objects, SAMPLE_LINES))
    # The last column stays last, whatever nested names later rows bring.
    names = list({name: None for _, fields in first for name in reversed(fields)})[::-1]
    return typed.parse(itertools.chain(first, objects), options, names)


def _objects(source: Source, whole: WholeStrings) -> Objects:
    try:
        from pyarrow import ArrowException, parquet
    except ImportError:
        raise Unreadable("Parquet needs pyarrow: pip install 'streamboost[parquet]'") from None
    try:
        file = parquet.ParquetFile(source.data, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        pandas = (file.schema_arrow.pandas_metadata or {}).get("columns", ())
        codes = [c["field_name"] for c in pandas if c["pandas_type"] == "categorical"]
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
        batches = file.iter_batches(_BATCH_ROWS, columns=names, use_threads=False)
        rows = (row for batch in batches for row in batch.to_pylist(maps_as_pydicts="lossy"))
        total = file.metadata.num_rows
        for line, row in enumerate(rows, 1):
            source.share_read = line / total
            for name in codes:
                row[name] = None if row.get(name) is None else str(cells.whole(row[name]))
            yield line, {name: _plain(value) for name, value in flatten(row, whole).items()}
    except (ArrowException, InputError, OverflowError, ValueError) as error:
        raise Unreadable(f"cannot read the Parquet file: {error}") from None


def _plain(value: Any) -> Any:
    """As one of JSON's types."""
    if type(value) in _JSON:
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    return value.decode(errors="backslashreplace") if type(value) is bytes else str(value)
