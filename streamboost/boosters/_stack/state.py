"""The state of `StreamBoost`: what happens with each event."""

from typing import NamedTuple

from streamboost.boosters._stack.mixer import Mixer
from streamboost.boosters._stack.pending import Pending
from streamboost.boosters._stack.scores import PARTS, Scores
from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.long_memory import LongMemory
from streamboost.core.jit import Floats, compiled, not_inlined
from streamboost.features.encoder import Encoder

# The quick trees are those of `BoostedTrees()`.
_QUICK_SHAPE, _QUICK_WINDOW, _QUICK_RATE = (32, 64, 8), 5000, 0.25


@compiled
class Stack(NamedTuple):
    encoder: Encoder
    quick: TreeEnsemble
    long: LongMemory
    scores: Scores
    mixer: Mixer
    pending: Pending

    @classmethod
    def blank(cls, d: int, k: int, room: int, window: int, seed: int) -> "Stack":
        encoder = Encoder.blank(d, k, room)
        width = len(encoder.tmp_features)
        forest = Forest.blank(width, k, *_QUICK_SHAPE)
        return cls(
            encoder,
            TreeEnsemble.blank(forest, _QUICK_WINDOW, room, _QUICK_RATE, seed),
            LongMemory.blank(width, k, window, room, seed + 1),
            Scores.blank(k),
            Mixer.blank(k),
            Pending.blank(d, PARTS, k, room),
        )

    def has_capacity(self) -> bool:
        return (
            self.quick.window.has_capacity()
            & self.long.window.has_capacity()
            & self.encoder.has_capacity()
        )

    @not_inlined
    def forward(self, x: Floats) -> None:
        encoder, quick, long, scores = self.encoder, self.quick, self.long, self.scores
        regression = encoder.regression
        self.pending.forward(x)
        encoder.forward(x)
        scores.read_encoder(encoder.priors, regression.tmp_score, regression.intercept)
        long.forward(encoder.tmp_features, scores.tmp_offset)
        quick.forward(encoder.tmp_features)
        scores.read_trees(
            long.tmp_score, quick.forest.tmp_score, quick.linear.tmp_score, quick.blend
        )

    @not_inlined
    def predict(self, x: Floats, out: Floats) -> None:
        logits = self.scores.tmp_logits
        self.mixer.predict(logits, out)
        self.pending.keep(logits)

    @not_inlined
    def learn(self, x: Floats, y: int, w: float) -> None:
        encoder, quick, scores, mixer = self.encoder, self.quick, self.scores, self.mixer
        relative = encoder.learn(y, w)
        # A run of one uncommon label, as from a file of chargebacks, is no drift, and says little
        # about the parts.
        repeats = scores.count_label(y, min(quick.events[0] + 1, _QUICK_WINDOW))
        if repeats:
            quick.alarm.dismiss()
        if self.pending.recall(scores.tmp_logits):
            mixer.learn(scores.tmp_logits, y, relative / (1.0 + repeats))
        self.long.learn(encoder.tmp_features, scores.tmp_offset, y, relative)
        seen = quick.window.seen[0]
        quick.learn(encoder.tmp_features, y, w)
        if quick.window.seen[0] <= seen:  # it has noticed a drift
            mixer.loosen()
