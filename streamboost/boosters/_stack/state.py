"""The state of `StreamBoost`: what happens with each event."""

from typing import Any, NamedTuple

import numpy as np

from streamboost.boosters._stack import mixer as parts
from streamboost.boosters._stack.mixer import PARTS, Mixer
from streamboost.boosters._stack.pending import Pending
from streamboost.boosters._trees.ensemble import TreeEnsemble
from streamboost.boosters._trees.forest import Forest
from streamboost.boosters._trees.lanes import LANES, Singles, padded, singles
from streamboost.boosters._trees.long_memory import LongMemory
from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.vectors import argmax
from streamboost.features.encoder import Encoder

T: dict[str, Any] = {
    "lean0": 0.0,
    "lean1": 0.0,
    "lean_trend": 0.0,
    "rare": 0.02,
    "run_share": 0.1,
    "drift_fade": 1.0,
    "qtrees": 32,
    "qleaves": 64,
    "qwindow": 5000,
}
_QUICK_DEPTH, _QUICK_RATE = 8, 0.25
SLOW_LANE = 1


@compiled
class Stack(NamedTuple):
    lean0: float
    lean1: float
    lean_trend: float
    rare: float
    run_share: float
    drift_fade: float
    encoder: Encoder
    quick: TreeEnsemble
    long: LongMemory
    mixer: Mixer
    pending: Pending
    share: Floats  # (classes,) of about as many events as the quick trees remember
    last_label: Ints  # (1,)
    run: Floats  # (1,) times in a row that it came, if it is rare
    tmp_offset: Singles  # what the long trees add to
    tmp_trust: Floats  # (classes,) in the quick trees
    tmp_said: Singles  # (PARTS * classes,)

    @classmethod
    def blank(cls, d: int, k: int, room: int, window: int, seed: int) -> "Stack":
        encoder = Encoder.blank(d, k, room)
        width = len(encoder.tmp_features)
        forest = Forest.blank(width, k, T["qtrees"], T["qleaves"], _QUICK_DEPTH)
        return cls(
            T["lean0"], T["lean1"], T["lean_trend"], T["rare"], T["run_share"], T["drift_fade"],
            encoder,
            TreeEnsemble.blank(forest, T["qwindow"], room, _QUICK_RATE, seed),
            LongMemory.blank(width, k, window, room, seed + 1),
            Mixer.blank(k),
            Pending.blank(d, PARTS, k, room),
            share=np.zeros(k),
            last_label=np.zeros(1, np.int64),
            run=np.zeros(1),
            tmp_offset=singles(padded(k)),
            tmp_trust=np.zeros(k),
            tmp_said=singles(PARTS * k),
        )  # fmt: skip

    def has_room(self) -> bool:
        return self.quick.has_room() and self.long.window.has_room() and self.encoder.has_room()

    def look(self, x: Floats) -> None:
        encoder, quick, said, k = self.encoder, self.quick, self.tmp_said, len(self.share)
        priors, score, blend = encoder.priors, encoder.regression.tmp_score, quick.blend
        self.pending.look(x)
        encoder.look(x)
        for c in range(k):
            linear = self.lean0 * score[0, c] + self.lean1 * score[1, c]
            self.tmp_offset[c] = (
                priors.tmp_log_share[c] + linear + self.lean_trend * priors.tmp_trend[c]
            )
        self.long.look(encoder.tmp_features, self.tmp_offset)
        quick.look(encoder.tmp_features)
        blend.weigh_lanes()
        for c in range(k):
            prior = said[parts.PRIOR * k + c] = priors.tmp_log_share[c]
            said[parts.LONG * k + c] = self.long.tmp_score[c] - prior
            trees, linear = quick.forest.tmp_score[c], quick.linear.tmp_score[c]
            said[parts.QUICK * k + c] = blend.weights[0] * trees + blend.weights[1] * linear - prior
            correction = 0.0
            for lane in range(LANES):
                correction += blend.tmp_mix[lane] * blend.tmp_correction[c * LANES + lane]
            said[parts.CORRECTION * k + c] = correction
            said[parts.SLOW_CORRECTION * k + c] = blend.tmp_correction[c * LANES + SLOW_LANE]
            for m in range(len(score)):
                said[(parts.PLAIN + m) * k + c] = score[m, c] + encoder.regression.intercept[m, c]
            said[parts.TREND * k + c] = priors.tmp_trend[c]

        # The quick trees have too few examples of a rare class, so the long ones speak for them.
        commonest = argmax(self.share)
        for part in range(PARTS):
            base = said[part * k + commonest]
            for c in range(k):
                said[part * k + c] -= base
        for c in range(k):
            trust = self.tmp_trust[c] = self.share[c] ** 2 / (self.share[c] ** 2 + self.rare**2)
            long = said[parts.LONG * k + c]
            said[parts.QUICK * k + c] = long + trust * (said[parts.QUICK * k + c] - long)
            said[parts.CORRECTION * k + c] *= trust
            said[parts.SLOW_CORRECTION * k + c] *= trust
            said[parts.TREND * k + c] *= trust

    def predict(self, x: Floats, out: Floats) -> None:
        self.mixer.predict(self.tmp_said, out)
        self.pending.keep(self.tmp_said)

    def learn(self, x: Floats, y: int, w: float) -> None:
        quick, features = self.quick, self.encoder.tmp_features
        relative = self.encoder.learn(y, w)
        # A run of one rare label, as from a file of chargebacks, is no drift, and says little
        # about the parts.
        if y == self.last_label[0] and self.share[y] < self.run_share:
            self.run[0] += 1.0
            quick.alarm.dismiss()
        else:
            self.run[0] = 0.0
        self.last_label[0] = y
        if self.pending.recall(self.tmp_said):
            self.mixer.learn(self.tmp_said, y, relative / (1.0 + self.run[0]))
        self.long.learn(features, self.tmp_offset, y, relative)
        seen = quick.window.seen[0]
        quick.learn(features, y, w)
        if quick.window.seen[0] <= seen:
            self.mixer.loosen()
            self.long.window.fade(self.drift_fade)
        step = 1.0 / min(quick.events[0], quick.window.capacity)
        for c in range(len(self.share)):
            self.share[c] += step * ((c == y) - self.share[c])
        while self.long.progress[0] >= 1.0:
            self.long.replace_tree()
