"""What each part says of an event, in the form in which the mixer weighs it."""

from typing import NamedTuple

import numpy as np

from streamboost.boosters._trees.blend import Blend
from streamboost.boosters._trees.lanes import LANES, Singles, padded, singles
from streamboost.core.jit import Floats, Ints, compiled
from streamboost.core.state import require_finite, require_within
from streamboost.core.vectors import argmax
from streamboost.features import tokens
from streamboost.features.encoder import Encoder

# The parts. Each has one score a class, and all but the first add to the first.
PRIOR, LONG, QUICK, CORRECTION, SLOW_CORRECTION, PLAIN, PAIRED, TREND = range(8)
HISTORY, ACTIVITY = 8, 9
PARTS = 10
# Those whose logits are kept until the label comes. The classes' shares are taken as they are then.
KEPT_PARTS = range(LONG, PARTS)
FIRST_WEIGHTS = (1.0, 0.4, 0.2, 0.3, 0.0, 0.25, 0.2, 0.0, 0.1, 0.5)  # in the mixer
SLOW_LANE = 1
# The long trees are grown on top of this much of the plain regression: the first for an event of
# numbers and ids, which trees can model themselves, and the second for one of words.
_LEAN, _LEAN_ON_WORDS = 0.4, 0.7
# The quick trees have half a say on a class with this share of the recent events.
_RARE = 0.02
# Below this share, a class is not expected to come in runs.
_UNCOMMON = 0.1


@compiled
class Scores(NamedTuple):
    share: Floats  # (classes,) of about as many events as the quick trees remember
    last_label: Ints  # (1,)
    repeats: Floats  # (1,) of that label in a row, if it is uncommon
    lean: Floats  # (1,) `_LEAN` as it was when the model was made, since its trees depend on it
    tmp_lean: Floats  # (1,) for this event
    tmp_offset: Singles  # what the long trees add to
    tmp_trust: Floats  # (classes,) in the quick trees
    tmp_logits: Singles  # (PARTS * classes,)

    @classmethod
    def blank(cls, k: int, parts: int = PARTS) -> "Scores":
        scratch = np.zeros(1), singles(padded(k)), np.ones(k), singles(parts * k)
        return cls(np.zeros(k), np.zeros(1, np.int64), np.zeros(1), np.full(1, _LEAN), *scratch)

    def read_encoder(self, encoder: Encoder) -> None:
        """Take the priors, and the scores and intercepts of the regressions."""
        logits, k, priors, seen = self.tmp_logits, len(self.share), encoder.priors, encoder.tokens
        score, intercept = encoder.regression.tmp_score, encoder.regression.intercept
        words = 0
        for i in range(seen.tmp_count[0]):
            words += tokens.WORD <= seen.tmp_kind[i] <= tokens.SPARSE
        of_words = words / max(seen.tmp_count[0], 1)
        lean = self.tmp_lean[0] = self.lean[0] + of_words * (_LEAN_ON_WORDS - self.lean[0])
        for c in range(k):
            logits[PRIOR * k + c] = priors.tmp_score[c]
            logits[TREND * k + c] = priors.tmp_trend[c]
            for m in range(len(score)):
                logits[(PLAIN + m) * k + c] = score[m, c] + intercept[m, c]
            self.tmp_offset[c] = priors.tmp_score[c] + lean * score[0, c]

    def read_ids(self, history: Floats, activity: Floats) -> None:
        k = len(self.share)
        for c in range(k):
            self.tmp_logits[HISTORY * k + c] = history[c]
            self.tmp_logits[ACTIVITY * k + c] = activity[c]

    def read_trees(self, long: Singles, quick: Singles, linear: Singles, blend: Blend) -> None:
        """Take the scores of both sets of trees."""
        logits, k = self.tmp_logits, len(self.share)
        blend.weigh_lanes()
        for c in range(k):
            prior, correction = logits[PRIOR * k + c], 0.0
            logits[LONG * k + c] = long[c] - prior
            logits[QUICK * k + c] = (
                blend.weights[0] * quick[c] + blend.weights[1] * linear[c] - prior
            )
            for lane in range(LANES):
                correction += blend.tmp_mix[lane] * blend.tmp_correction[c * LANES + lane]
            logits[CORRECTION * k + c] = correction
            logits[SLOW_CORRECTION * k + c] = blend.tmp_correction[c * LANES + SLOW_LANE]

    def compare_classes(self) -> None:
        """Make all scores relative to the commonest class."""
        logits, k, commonest = self.tmp_logits, len(self.share), argmax(self.share)
        for part in range(PARTS):
            base = logits[part * k + commonest]
            for c in range(k):
                logits[part * k + c] -= base
        # The quick trees have too few examples of a rare class, so the long ones speak for them.
        for c in range(k):
            square, steady = self.share[c] * self.share[c], logits[LONG * k + c]
            trust = self.tmp_trust[c] = square / (square + _RARE * _RARE)
            logits[QUICK * k + c] = steady + trust * (logits[QUICK * k + c] - steady)
            for part in (CORRECTION, SLOW_CORRECTION, TREND):
                logits[part * k + c] *= trust

    def count_label(self, y: int, memory: int) -> float:
        """Add a label to the shares of the last `memory`. Returns `repeats`."""
        repeated = y == self.last_label[0] and self.share[y] < _UNCOMMON
        self.repeats[0] = self.repeats[0] + 1.0 if repeated else 0.0
        self.last_label[0] = y
        for c in range(len(self.share)):
            self.share[c] += ((c == y) - self.share[c]) / memory
        return self.repeats[0]

    def check(self) -> None:
        require_finite(self)
        require_within("repeats", self.repeats, 0, np.inf)
