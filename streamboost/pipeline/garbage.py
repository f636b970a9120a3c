"""Keeps Python's cycle collector out of the way of batches."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

# More than a batch makes, so that its records are freed before the collector has to look at them.
_YOUNG_OBJECTS = 50_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Enter it after compiling, or each full collection stalls for the objects Numba left."""
    thresholds = gc.get_threshold()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        gc.unfreeze()
