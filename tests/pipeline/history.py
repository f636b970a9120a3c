"""Two topics' whole history, fetched in any way and with any restarts."""

from collections import Counter
from dataclasses import dataclass, field

from hypothesis import strategies as st

from tests.stream.support import decoded, fetch, partition, restarted

# Whether to fetch labels, how many records, and whether to restart afterwards.
FETCHES = st.lists(st.tuples(st.booleans(), st.integers(1, 150), st.booleans()), max_size=12)


@dataclass
class Run:
    part: object
    predictions: list = field(default_factory=list)
    counts: Counter = field(default_factory=Counter)
    remarks: dict = field(default_factory=dict)

    def note(self, outcome):
        self.predictions += decoded(outcome.predictions)
        self.counts.update(
            outcome.waiting + Counter(odd=outcome.odd_times, learned=outcome.learned)
        )
        self.remarks |= outcome.remarks


def backlog(settings, events, labels, fetches=()):
    """Events and labels are (record timestamp in ms, value), and are in their topics already."""
    topics, run = {"events": events, "labels": labels}, Run(partition(**settings, ends=False))
    for is_labels, size, restart in [
        *fetches,
        (True, len(labels), False),
        (False, len(events), False),
    ]:
        for topic, source in run.part.inputs.items():
            source.saw_end(len(topics[topic]))
        topic = "labels" if is_labels else "events"
        records = topics[topic][run.part.inputs[topic].position :][:size]
        times, values = [time for time, _ in records], [value for _, value in records]
        fetch(run.part, values, topic, times, end=len(topics[topic]))
        run.note(run.part.advance())
        if restart:
            run.part = restarted(run.part, **settings, ends=False)
    return run
