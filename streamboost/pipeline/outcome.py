"""What a processor has to send, to count and to say after a batch."""

from collections import Counter
from dataclasses import dataclass, field

from streamboost.pipeline.events import EventBatch, RejectedError
from streamboost.pipeline.outputs import Message, dead_letter


@dataclass
class Outcome:
    predictions: list[Message] = field(default_factory=list)
    dead_letters: list[Message] = field(default_factory=list)
    event_times: list[int] = field(default_factory=list)  # the predicted records' timestamps
    event_partitions: list[int] = field(default_factory=list)  # and their partitions
    labelled: int = 0  # events that were scored
    learned: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    scored: dict[str, tuple[int, int]] = field(default_factory=dict)  # by model: all, and correct
    seconds: dict[str, float] = field(default_factory=dict)  # by model
    waiting: Counter[str] = field(default_factory=Counter)  # by outcome in the join
    odd_times: int = 0
    window_drops: int = 0
    remarks: dict[str, str] = field(default_factory=dict)  # warnings for a person, by their kind

    def reject(self, topic: str, batch: EventBatch, row: int, error: RejectedError) -> None:
        self.rejected[error.reason] += 1
        self.dead_letters.append(
            dead_letter(batch.records[row], error, topic, batch.partitions[row])
        )
