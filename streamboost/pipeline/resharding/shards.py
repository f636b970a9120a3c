"""The parts of each new shard. Those that are not named here come from one of the old shards."""

from collections.abc import Mapping

from streamboost.core.jit import Flags, Ints
from streamboost.core.labels import ClassIndex
from streamboost.pipeline.definitions import ModelDefinitions
from streamboost.pipeline.inputs import input_name
from streamboost.pipeline.parts import StoredPart
from streamboost.pipeline.processor import Processor
from streamboost.pipeline.resharding.scores import INHERITED_SCORES, inherited_scores
from streamboost.pipeline.resharding.waiting import OldJoin, join_of
from streamboost.pipeline.resharding.windows import merged_windows
from streamboost.pipeline.settings import Pipeline
from streamboost.pipeline.times import NEVER

# The part that says up to which time all shards have the same rows in their windows.
COPIED_WINDOWS = "copied"
_OWN_PARTS = ("inputs", "numbering", "join", "windows")


class CopiedWindows:
    version = 1

    def __init__(self) -> None:
        self.until = NEVER

    def dump(self) -> StoredPart:
        return StoredPart(self.version, {"until": self.until})

    def restore(self, stored: StoredPart) -> None:
        self.until = stored.header["until"]


class Resharder:
    """`stored` has the parts of each old shard, and `offsets` its offsets by `input_name`.

    `pipeline` has the new layout, in which there are `count` shards.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        definitions: ModelDefinitions,
        stored: Mapping[int, Mapping[str, StoredPart]],
        offsets: Mapping[int, Mapping[str, int]],
        count: int,
    ) -> None:
        self._pipeline, self._definitions, self._count = pipeline, definitions, count
        self._labels, self._joins = ClassIndex(), dict[int, OldJoin]()
        self._parts: dict[int, dict[str, StoredPart]] = {}
        self._times: dict[tuple[str, int], list[float]] = {}
        self._segments: list[tuple[str, str]] = []
        scored = {}
        for number, parts in stored.items():
            old = self._processor(number, offsets[number], parts)
            # Dumped again, they are in today's formats and fit today's settings.
            fresh = {name: part for name, part in old.dump().items() if name in _OWN_PARTS}
            self._parts[number] = {n: p for n, p in parts.items() if n not in _OWN_PARTS} | fresh
            scored[number] = old.board.events
            self._segments += [segment for segment, _ in old.board.segments.items()]
            if old.join:
                self._joins[number] = OldJoin(old, fresh["join"], self._labels)
            for source in old.inputs.values():
                times, place = (
                    [source.last_time, source.last_merge_time],
                    (source.topic, source.partition),
                )
                self._times[place] = min(times, self._times.get(place, times))
        self.best = max(scored, key=scored.__getitem__)
        self._windows: dict[str, StoredPart] = {}
        if pipeline.features:
            copies = (p[COPIED_WINDOWS] for p in self._parts.values() if COPIED_WINDOWS in p)
            until = max((part.header["until"] for part in copies), default=NEVER)
            copied = CopiedWindows()
            windows, copied.until = merged_windows(
                [p["windows"] for p in self._parts.values()], until
            )
            self._windows = {"windows": windows, COPIED_WINDOWS: copied.dump()}

    def base_of(self, number: int) -> int:
        """The old shard whose models, threshold and the like a new one goes on with."""
        return number if self._count > 1 and number in self._parts else self.best

    def parts_of(self, number: int, offsets: Mapping[str, int]) -> dict[str, StoredPart]:
        base = self.base_of(number)
        parts = {n: p for n, p in self._parts[base].items() if n not in _OWN_PARTS}
        ancestors = [old for old in self._parts if old % self._count == number]
        inherited = inherited_scores(None)
        for old in ancestors:
            boards = inherited_scores(self._parts[old].get(INHERITED_SCORES)).boards
            for board in boards if old == base else [*boards, self._parts[old]["scores"]]:
                inherited.add(board)
        if base not in ancestors:
            del parts["scores"]
            parts.pop("thinning", None)  # it numbers the classes as the scores do
        shard = self._processor(number, offsets, parts)
        for segment in self._segments:  # waiting events may be in any of them
            shard.board.segments.add(*segment)
        for (topic, partition), times in self._times.items():
            if source := shard.inputs.get(input_name(topic, partition, number)):
                source.last_time, source.last_merge_time = times
        shard.inputs.odd_times = sum(
            self._parts[n]["inputs"].header["odd_times"] for n in ancestors
        )

        def owns(partitions: Ints) -> Flags:
            return partitions % self._count == number

        if self._joins:
            joins, counted = list(self._joins.values()), [self._joins[old] for old in ancestors]
            parts["join"] = join_of(shard, joins, self._labels, owns, counted, self._count)
        dumped = shard.dump()
        parts |= {name: dumped[name] for name in ("inputs", "numbering", "scores")}
        return parts | self._windows | {INHERITED_SCORES: inherited.dump()}

    def _processor(
        self, number: int, offsets: Mapping[str, int], parts: Mapping[str, StoredPart]
    ) -> Processor:
        return Processor(self._pipeline, self._definitions, offsets, parts, number)
