"""The state of `StreamBoost`: what happens with each event."""

from typing import NamedTuple

from streamboost.boosters._stack.activity import Activity
from streamboost.boosters._stack.coverage import Coverage
from streamboost.boosters._stack.history import LabelHistory
from streamboost.boosters._stack.mixer import Mixer
from streamboost.boosters._stack.pending import Pending
from streamboost.boosters._stack.scores import ACTIVITY, FIRST_WEIGHTS, KEPT_PARTS, Scores
from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.long_memory import LongMemory
from streamboost.core.jit import Floats, compiled, not_inlined
from streamboost.core.losses import Loss
from streamboost.features.encoder import Encoder
from streamboost.features.targets import ClassTarget

# The quick trees are those of `BoostedTrees()`.
_QUICK_SHAPE, _QUICK_WINDOW, _QUICK_RATE = (32, 64, 8), 5000, 0.25
# A column takes 70 kB of the windows. So that a model stays within its bound, the tables of the
# ids' history are halved from each of these numbers of columns on.
_HALVED_FROM = (100, 150, 175, 188, 194)


def quick_trees(d: int, loss: Loss, size_factor: int, seed: int) -> TreeEnsemble:
    forest = Forest.blank(d, loss, *_QUICK_SHAPE)
    return TreeEnsemble.blank(forest, _QUICK_WINDOW, size_factor, _QUICK_RATE, seed)


def history_size(d: int) -> float:
    return 0.5 ** sum(d >= columns for columns in _HALVED_FROM)


@compiled
class Stack(NamedTuple):
    encoder: Encoder
    quick: TreeEnsemble
    long: LongMemory
    history: LabelHistory
    activity: Activity
    scores: Scores
    mixer: Mixer
    pending: Pending
    coverage: Coverage

    @classmethod
    def blank(cls, d: int, k: int, size_factor: int, window: int, seed: int) -> "Stack":
        target = ClassTarget(k)
        encoder = Encoder.blank(d, target, size_factor)
        width, loss = len(encoder.tmp_features), target.loss
        return cls(
            encoder,
            quick_trees(width, loss, size_factor, seed),
            LongMemory.blank(width, loss, window, size_factor, seed + 1),
            LabelHistory.blank(d, target, size_factor, history_size(d)),
            Activity.blank(d, k, size_factor, history_size(d)),
            Scores.blank(k),
            Mixer.blank(loss, FIRST_WEIGHTS),
            Pending.blank(d, loss, KEPT_PARTS, size_factor),
            Coverage.blank(k),
        )

    def has_capacity(self) -> bool:
        return (
            self.quick.window.has_capacity()
            & self.long.window.has_capacity()
            & self.encoder.has_capacity()
            & self.history.table.has_capacity()
            & self.activity.has_capacity()
        )

    @not_inlined
    def forward(self, x: Floats) -> None:
        encoder, quick, long, scores = self.encoder, self.quick, self.long, self.scores
        activity = self.activity
        encoder.forward(x)
        self.history.forward(encoder)
        activity.summarize(encoder)
        self.pending.forward(x, activity.tmp_summary, encoder.gate.tmp_signal)
        activity.forward(encoder)
        scores.read_encoder(encoder)
        scores.read_ids(self.history.tmp_logits, activity.tmp_logits)
        long.forward(encoder.tmp_features, scores.tmp_offset)
        quick.forward(encoder.tmp_features)
        scores.read_trees(
            long.tmp_score, quick.forest.tmp_score, quick.linear.tmp_score, quick.blend
        )
        scores.compare_classes()

    @not_inlined
    def predict(self, x: Floats, out: Floats) -> None:
        logits, pending = self.scores.tmp_logits, self.pending
        self.mixer.predict(logits, out)
        if not (pending.tmp_paused[0] or pending.is_waiting()):
            self.observe()
            pending.keep(self.activity.tmp_summary, self.encoder.gate.tmp_signal, logits)

    def observe(self) -> None:
        self.encoder.observe()
        self.activity.observe(self.encoder)

    @not_inlined
    def learn(self, x: Floats, y: int, w: float) -> None:
        encoder, quick, scores, mixer = self.encoder, self.quick, self.scores, self.mixer
        activity, logits = self.activity, scores.tmp_logits
        was_waiting = self.pending.is_waiting()
        known = self.pending.recall(logits)
        if known and not was_waiting:  # it has never been predicted
            self.observe()
        activity.note_label(encoder, y)
        # A run of one uncommon label, as from a file of chargebacks, is no drift, and says little
        # about the parts.
        repeats = scores.count_label(y, min(quick.events[0] + 1, _QUICK_WINDOW))
        if repeats:
            quick.alarm.dismiss()
        fairness = self.coverage.weigh(y, scores.share[y], known)
        relative = encoder.learn(y, w, fairness)
        self.history.learn(encoder, y, relative)
        if known:
            weight = fairness * relative / (1.0 + repeats)
            mixer.add_up(logits, ACTIVITY, mixer.tmp_p)
            activity.learn(mixer.tmp_p, y, weight)
            mixer.learn(logits, y, weight)
        self.long.learn(encoder.tmp_features, scores.tmp_offset, y, relative)
        seen = quick.window.seen[0]
        quick.learn(encoder.tmp_features, y, w)
        # The window is cut at a drift. With late labels a loose mixer would chase what has passed.
        if quick.window.seen[0] <= seen and not self.pending.late[0]:
            mixer.loosen()
