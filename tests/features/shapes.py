"""The same facts written tidily, and as producers write them."""

import base64
import json
import math
import random
import uuid
from datetime import UTC, datetime

import numpy as np

from streamboost.boosters import StreamBoost
from streamboost.core.batches import read_batch, run_batch

N, DAY = 3000, 86_400


def log_loss(events, labels, **parameters):
    """Of the second half, where each event is predicted and then learned."""
    model = StreamBoost(seed=1, **parameters)
    p = run_batch(model, read_batch(model, events), labels)
    right = p[np.arange(len(labels)), [model.classes.index(y) for y in labels]]
    return -np.log(right[len(labels) // 2 :].clip(1e-6)).mean()


def amounts(r):
    for _ in range(N):
        x = {name: round(r.lognormvariate(4, 1), 2) for name in ("amount", "fee", "tax")}
        yield x, x["amount"] > 80


def many_amounts(r):
    for _ in range(N):
        x = {f"v{i}": round(r.gauss(0, 1), 3) for i in range(25)}
        yield x, x["v0"] + x["v1"] > 0.5


def counts(r):
    for _ in range(N):
        count = r.randint(1, 40)
        yield {"quantity": count}, 10 < count < 22


def users(r):
    for _ in range(N):
        user = r.randrange(40)
        yield {"user": f"u{user}"}, user % 3 == 0


def times(r):
    for time in sorted(1.75e9 + r.random() * 200 * DAY for _ in range(N)):
        yield {"at": datetime.fromtimestamp(int(time), UTC)}, time % DAY < 6 * 3600


def tags(r):
    for _ in range(N):
        chosen = r.sample(range(200), r.randint(1, 10))
        yield {"tags": " ".join(f"tag{i}" for i in chosen)}, min(chosen) < 12


def totals(r):
    for _ in range(N):
        prices = [round(r.lognormvariate(3, 1), 2) for _ in range(r.randint(1, 8))]
        yield {"total": sum(prices), "_": prices}, sum(prices) > 170


def networks(r):
    for _ in range(N):
        net = r.randrange(100)
        yield {"net": f"n{net}", "_": net}, net % 3 == 0


def places(r):
    for _ in range(N):
        lat, lon = 40.7 + r.random() / 10, -74 + r.random() / 10
        yield {"lat": lat, "lon": lon}, math.hypot(lat - 40.75, lon + 73.95) < 0.03


def late_price(r):
    for i in range(N):
        x = {"shop": f"s{r.randrange(30)}"} | ({"price": r.lognormvariate(4, 1)} if i > 500 else {})
        yield x, x.get("price", 0) > 80


def topics(r):
    centres = np.random.default_rng(0).normal(size=(6, 300))
    for _ in range(N):
        topic = r.randrange(6)
        yield {"topic": f"t{topic}", "_": centres[topic]}, topic < 2


def each(write):
    return lambda x, i, r: {name: write(value) for name, value in x.items()}


def time_as(write):
    return each(lambda time: write(time.timestamp()) if callable(write) else f"{time:{write}}")


def tags_as(write):
    return each(lambda text: write(text.split()))


def decimal(amount):
    cents = round(100 * amount)
    return base64.b64encode(cents.to_bytes(cents.bit_length() // 8 + 1)).decode()


def pairs_as(write):
    return lambda x, i, r: {"all": [write(*pair) for pair in r.sample(list(x.items()), len(x))]}


def beside(write):
    return lambda x, i, r: x | {"extra": write(i, r)}


def noise(size):
    return beside(lambda i, r: [r.random() for _ in range(size)])


def first_event(size):
    return lambda x, i, r: x if i else {f"gauge{j}": r.random() for j in range(size)}


# The facts, and how a producer writes the tidy event `x`, which is the stream's `i`th.
SHAPES = {
    "quoted": (amounts, each(str)),
    "25 quoted": (many_amounts, each(str)),
    "quoted cents": (amounts, each(lambda v: str(round(100 * v)))),
    "quoted from mid-stream": (amounts, lambda x, i, r: each(str)(x, i, r) if 2 * i > N else x),
    "quoted until mid-stream": (amounts, lambda x, i, r: x if 2 * i > N else each(str)(x, i, r)),
    "dollars": (amounts, each("${:,.2f}".format)),
    "decimal commas": (amounts, each(lambda v: f"{v:.2f} EUR".replace(".", ","))),
    "units": (amounts, each("{:.0f}ms".format)),
    "durations": (amounts, each(lambda v: f"PT{v // 60:.0f}M{v % 60:.0f}S")),
    "base64": (amounts, each(decimal)),
    "json": (amounts, lambda x, i, r: {"after": json.dumps(x)}),
    "json twice": (amounts, lambda x, i, r: {"body": json.dumps({"after": json.dumps(x)})}),
    "keys and values": (amounts, pairs_as(lambda k, v: {"key": k, "value": v})),
    "typed values": (amounts, pairs_as(lambda k, v: {"n": k, "v": {"text": None, "double": v}})),
    "quoted values": (amounts, pairs_as(lambda k, v: {"name": k, "value": str(v)})),
    "lists of two": (amounts, pairs_as(lambda k, v: [k, v])),
    "64-bit ids": (users, each(lambda v: 1234567890123456789 + int(v[1:]))),
    "negative ids": (users, each(lambda v: -(2**62) - int(v[1:]))),
    "quoted ids": (users, each(lambda v: str(1234567890123456789 + int(v[1:])))),
    "seconds": (times, time_as(float)),
    "milliseconds": (times, time_as(lambda t: int(t * 1e3))),
    "microseconds": (times, time_as(lambda t: int(t * 1e6))),
    "nanoseconds": (times, time_as(lambda t: int(t * 1e9))),
    "quoted milliseconds": (times, time_as(lambda t: str(int(t * 1e3)))),
    "quoted nanoseconds": (times, time_as(lambda t: str(int(t * 1e9)))),
    ".NET": (times, time_as(lambda t: f"/Date({t * 1e3:.0f})/")),
    "BigQuery": (times, time_as("%Y-%m-%d %H:%M:%S UTC")),
    "HTTP": (times, time_as("%a, %d %b %Y %H:%M:%S GMT")),
    "access log": (times, time_as("%d/%b/%Y:%H:%M:%S +0000")),
    "American": (times, time_as("%m/%d/%Y %I:%M %p")),
    "list of tags": (tags, tags_as(list)),
    "list in a string": (tags, tags_as(json.dumps)),
    "list of ids": (tags, tags_as(lambda some: [int(tag[3:]) * 7919 % 1000 for tag in some])),
    "list of objects": (tags, tags_as(lambda some: [{"sku": tag, "count": 1} for tag in some])),
    "map of flags": (tags, tags_as(lambda some: dict.fromkeys(some, True))),
    "map of strings": (tags, tags_as(lambda some: dict.fromkeys(some, "on"))),
    "commas": (tags, tags_as(",".join)),
    "bars": (tags, tags_as("|".join)),
    "order lines": (
        totals,
        lambda x, i, r: {"lines": [{"sku": f"k{r.randrange(500)}", "price": p} for p in x["_"]]},
    ),
    "list of prices": (totals, lambda x, i, r: {"prices": x["_"]}),
    "IPv4": (networks, lambda x, i, r: {"ip": f"10.1.{x['_']}.{r.randrange(256)}"}),
    "IPv4 by /16": (networks, lambda x, i, r: {"ip": f"10.{x['_']}.{r.randrange(256)}.7:443"}),
    "IPv6": (networks, lambda x, i, r: {"ip": f"2001:db8:{x['_']:x}::{r.getrandbits(16):x}"}),
    "host": (networks, lambda x, i, r: {"host": f"{r.getrandbits(30):x}.shop{x['_']}.co.uk"}),
    "mail": (networks, lambda x, i, r: {"mail": f"u{r.getrandbits(30)}@shop{x['_']}.example"}),
    "URL": (networks, lambda x, i, r: {"url": f"https://s{x['_']}.example/{r.getrandbits(30)}"}),
    "lat,lon": (places, lambda x, i, r: {"at": "{lat:.5f},{lon:.5f}".format(**x)}),
    "(lat, lon)": (places, lambda x, i, r: {"at": "({lat:.5f}, {lon:.5f})".format(**x)}),
    "WKT": (places, lambda x, i, r: {"at": "POINT({lon:.5f} {lat:.5f})".format(**x)}),
    "GeoJSON": (places, lambda x, i, r: {"at": {"coordinates": [x["lon"], x["lat"]]}}),
    "embedding": (topics, lambda x, i, r: {"e": [v + r.gauss(0, 1) for v in x["_"].tolist()]}),
    "beside 20 numbers": (late_price, noise(20)),
    "beside 64 numbers": (late_price, noise(64)),
    "beside 256 numbers": (late_price, noise(256)),
    "beside 1,100 numbers": (late_price, noise(1100)),
    "beside changing keys": (late_price, beside(lambda i, r: {f"k{r.randrange(10**5)}": "yes"})),
    "beside drifting keys": (late_price, beside(lambda i, r: {f"day{i // 12}": "a", "b": 1})),
    "beside a map of objects": (
        late_price,
        beside(lambda i, r: {str(uuid.UUID(int=r.getrandbits(128))): {"a": "x", "b": r.random()}}),
    ),
    "after a wide event": (counts, first_event(40)),
    "after a huge event": (counts, first_event(2000)),
}


def stream(shape):
    """The tidy events, the same in this shape, and the labels."""
    facts, write = SHAPES[shape]
    r = random.Random(7)
    events, signals = zip(*facts(r), strict=True)
    labels = [int(r.random() < (0.9 if signal else 0.05)) for signal in signals]
    tidy = [{name: value for name, value in x.items() if name != "_"} for x in events]
    return tidy, [write(x, i, r) for i, x in enumerate(events)], labels
