"""What a run on files says to the user on the way, and at its end."""

import json
from collections import Counter
from collections.abc import Sequence

from streamboost.cli.support.tables import say
from streamboost.core.errors import InputError
from streamboost.pipeline.label_gates import AMOUNTS_ADVICE
from streamboost.pipeline.outcome import Outcome
from streamboost.pipeline.processor import Processor


class Journal:
    """Tells the user what a worker would log. If `strict`, a dead letter ends the run."""

    def __init__(self, strict: bool) -> None:
        self._strict = strict
        self._said: set[str] = set()
        self._seconds: Counter[str] = Counter()
        self._events = 0

    def note(self, outcome: Outcome) -> None:
        self._seconds.update(outcome.seconds)
        self._events += len(outcome.event_times)
        remarks = dict(outcome.remarks)
        if self._strict:  # the rest advise on settings that only a pipeline has
            remarks = {kind: remarks[kind] for kind in remarks.keys() & {"odd times"}}
        for _, value in outcome.dead_letters[:1]:
            letter = json.loads(value)
            place = f"record {letter['offset'] + 1:,} of {letter['topic']}"
            if self._strict and letter["reason"] == "too_many_classes":
                detail = letter["detail"].removesuffix(f". {AMOUNTS_ADVICE}")
                hint = ", or give --task regression" * (detail != letter["detail"])
                raise InputError(f"{detail}; raise that limit if the labels are right{hint}")
            if self._strict:
                raise InputError(f"{place}: {letter['detail']}")
            remarks[letter["reason"]] = f"{place} is rejected, and maybe more: {letter['detail']}"
        for kind in remarks.keys() - self._said:
            self._said.add(kind)
            say(f"Warning: {remarks[kind]}")

    def conclude(self, shards: Sequence[Processor]) -> None:
        for kind, remark in shards[0].remarks.settings.conclude():
            if kind not in self._said:
                say(f"Warning: {remark}")
        counts = Counter[str]()
        for join in filter(None, (shard.join for shard in shards)):
            counts.update({"still waiting": join.waiting_events, **join.counts})
            counts["orphan"] += join.waiting_labels
        if len(shards) > 1:  # each takes the others' labels for orphans
            del counts["orphan"]
        if (+counts).keys() - {"matched"}:
            say("Events and labels: " + ", ".join(f"{n:,} {k}" for k, n in (+counts).items()))

    def speeds(self) -> dict[str, float]:
        """Events for each CPU second in a model."""
        return {name: self._events / seconds for name, seconds in self._seconds.items() if seconds}
