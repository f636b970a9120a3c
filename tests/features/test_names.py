"""What is learned depends neither on the fields' names nor on what else an event carries."""

import functools
import json
import random
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.features.shapes import DAY, N, log_loss

FIELDS = "time", "signup", "origin", "product", "amount", "tags"
names = st.text("abcyz_XYZé", min_size=1, max_size=6)


def iso(seconds):
    return datetime.fromtimestamp(seconds, UTC).isoformat()


@functools.cache
def stream():
    """Each of these is risky: a new account, some pairs, a large amount, a tag."""
    r = random.Random(7)
    risky = {(a, b): r.random() < 0.2 for a in range(12) for b in range(12)}
    events, labels = [], []
    for time in sorted(1.75e9 + r.random() * 300 * DAY for _ in range(N)):
        age, pair = r.expovariate(1 / 60), (r.randrange(12), r.randrange(12))
        amount, tags = r.lognormvariate(4, 1), [f"t{i}" for i in r.sample(range(50), 5)]
        values = iso(time), iso(time - age * DAY), f"o{pair[0]}", f"p{pair[1]}", amount, tags
        events.append(dict(zip(FIELDS, values, strict=True)))
        signal = age < 10 or risky[pair] or amount > 200 or "t0" in tags
        labels.append(int(r.random() < (0.9 if signal else 0.05)))
    return events, labels, log_loss(events, labels)


NOISE = {
    "constant": lambda r: "same",
    "number": lambda r: r.random(),
    "category": lambda r: f"c{r.randrange(5)}",
    "id": lambda r: f"u{r.getrandbits(40):x}",
    "date": lambda r: iso(r.uniform(0, 1e9))[:10],
    "rare time": lambda r: iso(1.75e9 + r.random() * DAY) if r.random() < 0.1 else None,
}
ENVELOPES = {
    "none": lambda x, name: x,
    "object": lambda x, name: {name: x, "context": {f"k{i}": "same" for i in range(14)}},
    "string": lambda x, name: {name: json.dumps(x), "op": "c"},
}


@settings(max_examples=12, deadline=None, derandomize=True)
@given(
    st.lists(names, min_size=11, max_size=11, unique=True),
    st.lists(st.sampled_from(list(NOISE)), max_size=4),
    st.sampled_from(list(ENVELOPES)),
    st.booleans(),
)
def test_renaming_adding_and_wrapping_fields(chosen, noise, envelope, starts_with_another_kind):
    events, labels, tidy_loss = stream()
    r, (outer, *inner) = random.Random(1), chosen
    rows = ([*x.values(), *(NOISE[kind](r) for kind in noise)] for x in events)
    changed = [ENVELOPES[envelope](dict(zip(inner, row, strict=False)), outer) for row in rows]
    if starts_with_another_kind:
        changed[0] = {f"gauge{i}": r.random() for i in range(40)} | {"0 at": iso(0)}
    assert log_loss(changed, labels) < 1.12 * tidy_loss
