"""A seeded shuffle of more records than memory holds."""

import itertools
import marshal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np

from streamboost.readers.records import FileRecord

_IN_MEMORY = 100_000
_PILES = 32


def shuffled(records: Iterator[FileRecord], rng: np.random.Generator) -> Iterator[FileRecord]:
    """Every order is equally likely.

    What fits in memory comes in the order `rng.permutation(rows)`. More is dealt at random onto
    temporary files, and each of those is shuffled in turn.
    """
    chunk = list(itertools.islice(records, _IN_MEMORY))
    if len(chunk) < _IN_MEMORY:
        yield from map(chunk.__getitem__, rng.permutation(len(chunk)))
        return
    with ExitStack() as stack:
        piles = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(_PILES)]
        while chunk:
            for record, pile in zip(chunk, rng.integers(_PILES, size=len(chunk)), strict=True):
                data = marshal.dumps(tuple(record))
                piles[pile].write(len(data).to_bytes(4) + data)
            chunk.clear()
            chunk.extend(itertools.islice(records, _IN_MEMORY))
        for file in piles:
            yield from shuffled(_stored(file), rng)


def _stored(file: IO[bytes]) -> Iterator[FileRecord]:
    file.seek(0)
    while size := int.from_bytes(file.read(4)):
        yield FileRecord(*marshal.loads(file.read(size)))
