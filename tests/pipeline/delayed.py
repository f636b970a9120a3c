"""Made-up streams whose labels come late, and a processor that is fed one in the order of time."""

import itertools
import math
from collections import Counter

import numpy as np

from tests.stream.support import decoded, fetch, partition, restarted

START, HOUR, DAY = 1_790_035_200, 3600, 86_400
# The classes differ by a shift in one Gaussian feature, so this model's probabilities can be right.
SETTINGS = {"events": {"time": "at", "keep": ["x"]}, "models": {"m": "GaussianNB()"}}


def settings(labels=(), **others):
    table = {"topic": "labels", "max_wait_seconds": 30 * DAY, "default": "fine", "rates": False}
    table = {name: value for name, value in (table | dict(labels)).items() if value is not None}
    return SETTINGS | {"labels": table, **others}


class Stream:
    """Half of the frauds are known within three days, and the last after 25."""

    def __init__(self, days, a_day, share, seed=0):
        self.rng = rng = np.random.default_rng(seed)
        self.times = START + np.sort(rng.random(days * a_day)) * days * DAY
        self.days = (self.times - START) / DAY
        self.fraud = rng.random(len(self.times)) < share
        self.x = rng.normal(1.5 * self.fraud)
        self.delays = np.minimum(rng.lognormal(math.log(3), 1, len(self.times)), 25) * DAY

    def events(self):
        columns = zip(itertools.count(), self.times.tolist(), self.x.tolist())
        return [{"id": i, "at": at, "x": x} for i, at, x in columns]

    def labels(self, rows=None, label="fraud", delays=None, nightly=False):
        times = self.times + (self.delays if delays is None else delays)
        times = np.ceil(times / DAY) * DAY if nightly else times
        rows = np.flatnonzero(self.fraud if rows is None else rows).tolist()
        return [{"id": i, "at": times.item(i), "label": label} for i in rows]


class Run:
    """With `closed_loop`, an event that is flagged and not let through gets no label."""

    def __init__(self, settings, events=(), labels=(), size=500, restart=0, closed_loop=False):
        self.part, self.records, self.counts = partition(**settings), [], Counter()
        self.remarks, self.stopped, self.settings = {}, set(), settings
        self.size, self.restart, self.closed_loop = size, restart, closed_loop
        self.send(events, labels)

    def send(self, events, labels, now=0.0):
        labels, taken = sorted(labels, key=lambda label: label["at"]), 0
        for number, start in enumerate(range(0, len(events), self.size), 1):
            batch = events[start : start + self.size]
            due = list(itertools.takewhile(lambda y: y["at"] < batch[-1]["at"], labels[taken:]))  # noqa: B023
            taken += len(due)
            fetch(self.part, [y for y in due if y["id"] not in self.stopped], "labels")
            fetch(self.part, batch)
            for source in self.part.inputs.values():
                source.settled_end = source.position
            self.note(self.part.advance(now=now))
            if self.restart and number % self.restart == 0:
                self.part = restarted(self.part, **self.settings)

    def note(self, outcome):
        self.records += (records := decoded(outcome.predictions))
        self.counts += outcome.waiting + Counter(learned=outcome.learned)
        self.remarks |= outcome.remarks
        if self.closed_loop:
            self.stopped |= {r["id"] for r in records if r["flagged"] and not r.get("let_through")}

    @property
    def chances(self):
        return np.array([record["probabilities"].get("fraud", math.nan) for record in self.records])

    @property
    def flagged(self):
        return np.array([record["flagged"] for record in self.records])

    def scores(self, model="m"):
        return self.part.board.totals().scores()["models"][model]

    def gauge(self, name, **labels):
        return next(v for n, v, found in self.part.gauges() if (n, found) == (name, labels))
