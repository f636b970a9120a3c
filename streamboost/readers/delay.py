"""A file's rows as a stream whose labels come late."""

from collections import deque
from collections.abc import Iterable, Iterator

from streamboost.readers.records import Record


def delayed(records: Iterable[Record], delay: int) -> Iterator[tuple[Record, bool]]:
    """Gives `(record, False)` for each event, and `(record, True)` for its label, if it has one.

    A label comes when `delay` more events have passed, or at the end.
    """
    waiting: deque[Record] = deque()
    for record in records:
        yield record, False
        waiting.append(record)
        if len(waiting) > delay and (due := waiting.popleft()).label is not None:
            yield due, True
    yield from ((record, True) for record in waiting if record.label is not None)
