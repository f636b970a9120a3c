"""Raw events for the tests of the models that take them."""

from datetime import datetime, timedelta

import numpy as np

from streamboost.boosters import StreamBoost
from streamboost.core.batches import read_batch, run_batch

WORDS = ["coffee", "fuel", "online", "order", "ticket", "hotel", "taxi", "books", "gift"]


def payments(n, seed=0, classes=2):
    """The label follows the shop, the night, the word "gift" and the amount. The rest is noise."""
    random = np.random.default_rng(seed)
    events, labels = [], []
    for i in range(n):
        time = datetime(2026, 3, 1) + timedelta(minutes=7 * i)
        shop, amount = int(random.integers(60)), round(random.lognormal(3), 2)
        words = random.choice(WORDS, 2, replace=False).tolist()
        events.append(
            {
                "id": f"tx{seed}-{i}",
                "time": time.isoformat(),
                "shop": f"s{shop}",
                "note": f"{' '.join(words)} #{random.integers(9999)}",
                "amount": amount,
                "device": {"os": f"os{random.integers(3)}", "age": random.random()},
            }
        )
        score = 4 * (shop % 4 == 0) + 3 * (time.hour < 6) + 3 * ("gift" in words) + np.log(amount)
        level = score - 6 + 0.3 * random.logistic()
        labels.append(int(np.clip(np.ceil(level / 2), 0, classes - 1)))
    return events, labels


def accuracy(model, events, labels, last=500):
    """Of the last predictions, each made before its event is learned."""
    return np.mean((model.predict_then_learn(events, labels) == np.asarray(labels))[-last:])


def log_losses(events, labels, known=None, model=None):
    """Of each event, when 100 are predicted and then the labels known by then are learned.

    `known` has the number of the event at which each label comes. There are two classes.
    """
    model, y, n = model or StreamBoost(seed=1), np.asarray(labels, bool), len(labels)
    block = np.arange(n) // 100
    due = block if known is None else known // 100
    order = np.argsort(np.r_[2 * block, 2 * due + 1], kind="stable")
    rows, ask = order % n, order < n
    table = events.iloc[rows] if hasattr(events, "iloc") else [events[row] for row in rows]
    taught = [None if asked else bool(y[row]) for row, asked in zip(rows, ask, strict=True)]
    p = run_batch(model, read_batch(model, table), taught, ask=ask.copy())[ask]
    given = np.where(y, p[:, model.classes.index(True)], p[:, model.classes.index(False)])
    return -np.log(np.maximum(given, 1e-6))
