"""With the default model, nothing that is stored or sent holds an event's strings in clear."""

import base64
import json

import cramjam
import pytest

from streamboost.stream.runtime.learning import examples
from tests.stream.support import MODEL, feed, partition

SECRETS = ("ann.lee", "example.org", "4111111111", "Rosenweg", "payment-")
SETTINGS = {
    "labels": {"topic": "labels", "default": "fine"},
    "features": {"mails": {"by": "card", "seconds": 60, "distinct": "mail"}},
    "decision": {"positive": "fraud", "flag_rate": 0.1},
}
EVENTS = [
    {
        "id": f"payment-{i}",
        "mail": f"ann.lee{i % 7}@example.org",
        "card": f"c4111111111{i % 5}",
        "address": {"street": f"Am Rosenweg {i % 9}"},
    }
    for i in range(5000)
]
ZSTD = bytes.fromhex("28b52ffd")


def unpacked(data):
    """The bytes, and the start of whatever is compressed in them, at any depth."""
    yield data
    for frame in data.split(ZSTD)[1:]:
        inner = bytearray(2**20)
        try:
            size = cramjam.zstd.decompress_into(ZSTD + frame, inner)
        except cramjam.DecompressionError:  # other bytes follow the frame, which has been read
            size = len(inner)
        yield from unpacked(bytes(inner[:size]))


def secrets_in(blobs):
    pieces = [piece for blob in blobs for piece in unpacked(bytes(blob))]
    return {secret for secret in SECRETS if any(secret.encode() in piece for piece in pieces)}


@pytest.mark.parametrize(("model", "leaks"), [("StreamBoost()", False), (MODEL, True)])
def test_snapshots_and_examples(model, leaks):
    """A model that takes categories by name needs the strings, which shows that they are found."""
    part, sent = partition(models={"m": model}, **SETTINGS), []
    feed(part, EVENTS[:4900])
    feed(
        part,
        [{"id": "payment-3", "label": "fraud"}, {"id": "payment-x", "label": "fine"}],
        "labels",
    )
    part.predictor.divert = lambda steps: sent.extend(examples.encode_steps(steps, {}, 1, 0))
    feed(part, EVENTS[4900:])
    snapshot = part.snapshot()
    segments = [segment.data for segment in snapshot.segments.values()]
    assert bool(secrets_in([snapshot.to_bytes(), *segments])) == leaks
    rows = [base64.b64decode(json.loads(record)["steps"]["rows"]) for record in sent]
    assert bool(secrets_in([*sent, *rows])) == leaks
