"""What sites say to each other: who is there, and models in the saved-model format."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta

from streamboost.boosters import catalog
from streamboost.core import container
from streamboost.core.batches import learned
from streamboost.core.classifier import Classifier
from streamboost.core.errors import FormatError
from streamboost.gossip.node import Walker

_KIND = "gossip message"
_VERSION = 1
_BYTES_PER_WALKER = 128  # of the header, at most
# Beyond anything that learning can reach, yet small enough for sums and products to stay finite.
_LARGEST = 1e120


class Sender(msgspec.Struct, frozen=True):
    name: Annotated[str, Meta(min_length=1, max_length=256)]
    lease_seconds: Annotated[float, Meta(gt=0, le=86_400)]  # how long to count it as present
    model: dict[str, Any]  # the kind and parameters of the models that it takes


class Progress(msgspec.Struct, frozen=True):
    """What travels with a model."""

    score: Annotated[float, Meta(ge=0, le=1)]
    examples: Annotated[int, Meta(ge=0, le=2**62)]


class _MessageHeader(msgspec.Struct):
    sender: Sender
    walkers: list[Progress]


def encode(sender: Sender, walkers: Sequence[Walker[bytes]] = ()) -> bytes:
    header = _MessageHeader(sender, [Progress(walker.score, walker.examples) for walker in walkers])
    models = {str(i): np.frombuffer(walker.model, np.uint8) for i, walker in enumerate(walkers)}
    return container.pack(_KIND, _VERSION, msgspec.to_builtins(header), models)


def decode(data: bytes) -> tuple[Sender, list[Walker[bytes]]]:
    """The models stay bytes: `open_model` checks each one."""
    _, fields, models = container.unpack(data, _KIND, _VERSION)
    try:
        header = msgspec.convert(fields, _MessageHeader)
        return header.sender, [
            Walker(models[str(i)].tobytes(), progress.score, progress.examples)
            for i, progress in enumerate(header.walkers)
        ]
    except (KeyError, RecursionError, ValueError) as error:
        raise FormatError(f"the {_KIND} is malformed: {error}") from None


def batches(
    sender: Sender, walkers: Sequence[Walker[bytes]], max_bytes: int
) -> Iterator[list[Walker[bytes]]]:
    """Groups whose messages fit `max_bytes`. A model that is too large by itself comes alone."""
    budget = max_bytes - len(encode(sender))
    batch: list[Walker[bytes]] = []
    for walker in walkers:
        if batch and sum(len(w.model) + _BYTES_PER_WALKER for w in (*batch, walker)) > budget:
            yield batch
            batch = []
        batch.append(walker)
    if batch:
        yield batch


def open_model(data: bytes, like: Classifier) -> Classifier:
    """Load untrusted bytes as a model with the parameters of `like`, its seed included."""
    model = catalog.loads(data, like)
    require_finite(model)
    if hasattr(like, "seed"):  # only a name by now: the random state is among the arrays
        model.seed = like.seed
    return model


def require_finite(model: Classifier) -> None:
    """One NaN would otherwise reach every site's predictions."""
    for name, array in learned(model).arrays.items():
        if array.dtype.kind == "f" and not (np.abs(array) <= _LARGEST).all():
            raise FormatError(f"array {name} of the model is not finite")
