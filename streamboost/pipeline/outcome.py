"""What a processor has to send, to count and to say after a batch."""

from collections import Counter
from dataclasses import dataclass, field

from streamboost.pipeline.outputs import Message


@dataclass
class Outcome:
    predictions: list[Message] = field(default_factory=list)
    dead_letters: list[Message] = field(default_factory=list)
    event_times: list[int] = field(default_factory=list)  # the predicted records' timestamps
    labelled: int = 0  # events that were scored
    learned: int = 0
    rejected: Counter[str] = field(default_factory=Counter)  # by reason
    scored: dict[str, tuple[int, int]] = field(default_factory=dict)  # by model: all, and correct
    seconds: dict[str, float] = field(default_factory=dict)  # by model
    waiting: Counter[str] = field(default_factory=Counter)  # by outcome in the join
    odd_times: int = 0
    window_drops: int = 0
    remarks: dict[str, str] = field(default_factory=dict)  # warnings for a person, by their kind
