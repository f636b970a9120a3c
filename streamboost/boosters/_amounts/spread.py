"""Predicts how large an event's error will be, from the errors of earlier predictions."""

import math
from typing import NamedTuple

import numpy as np

from streamboost.boosters._stack.mixer import Mixer
from streamboost.boosters._trees.lanes import Singles, padded, singles
from streamboost.boosters._trees.long_memory import LongMemory
from streamboost.core.jit import Floats, compiled, not_inlined
from streamboost.core.losses import SquaredError
from streamboost.core.state import require_finite, require_within
from streamboost.features import tokens
from streamboost.features.encoder import Encoder
from streamboost.features.regression import Design, Regression

# The parts of the spread's logarithm. Two follow `RECENT`, one for each memory.
USUAL, TREES, REGRESSION, LOCATION, DOUBT, RECENT = range(6)
_FIRST_WEIGHTS = (1.0, 0.5, 0.4, 0.0, 0.0, 0.1, 0.3)
PARTS = len(_FIRST_WEIGHTS)
_USUAL_MEMORY, _RECENT_MEMORIES = 2000.0, (8.0, 64.0)
# Added to an error over the usual one, so that a chance hit does not count as a tiny spread.
_FLOOR = 0.1
_MEAN_LOG = -0.2  # of that sum, about
_LEAST_ERROR = 1e-6
# An error counts as at most this many times its spread, in the mixer.
_LARGEST_RATIO = 8.0
# The most that an event's spread differs from the usual one, in the logarithm.
_RANGE = 8.0
_DEVIATIONS = {
    tokens.CATEGORY: 0.12,
    tokens.CLOCK: 0.1,
    tokens.WORD: 0.3,
    tokens.SPARSE: 0.1,
    tokens.SLOPE: 0.05,
    tokens.STEP: 0.07,
}
_DESIGN = Design(
    np.array([[_DEVIATIONS.get(kind, 0.0)] for kind in range(tokens.KINDS)]),
    tmp_drift=np.array([1e-5]),
    tmp_intercept_drift=np.array([4e-3]),
)
_FIRST_SLOTS, _BYTES = 256, 600_000
# Of the long memory's rows. A spread needs less precision than a location.
_WINDOW_SHARE = 0.25


@compiled
class Spread(NamedTuple):
    """Of the mean absolute error. Trees and a regression learn its logarithm from the event.

    They are taught the errors that were made when events were predicted, which with late labels
    are larger than those that the model would make by the time it learns.
    """

    regression: Regression
    trees: LongMemory
    mixer: Mixer
    errors: Floats  # (1,) counted
    usual: Floats  # (1,) mean absolute error
    recent: Floats  # (2,) the same, with shorter memories
    tmp_no_offset: Floats  # (1,)
    tmp_offset: Singles  # of the trees

    @classmethod
    def blank(cls, encoder: Encoder, window: int, size_factor: int, seed: int) -> "Spread":
        loss, most, slots = SquaredError.blank(), len(encoder.tokens.tmp_key), _FIRST_SLOTS
        rows = math.ceil(_WINDOW_SHARE * window)
        return cls(
            Regression.blank(_DESIGN, encoder.d, loss, most, slots * size_factor, _BYTES),
            LongMemory.blank(len(encoder.tmp_features), loss, rows, size_factor, seed),
            Mixer.blank(loss, _FIRST_WEIGHTS),
            errors=np.zeros(1),
            usual=np.ones(1),
            recent=np.ones(len(_RECENT_MEMORIES)),
            tmp_no_offset=np.zeros(1),
            tmp_offset=singles(padded(1)),
        )

    def check(self) -> None:
        require_finite(self, exempt=("forest.threshold", "bins.low", "bins.high"))
        require_within("usual", self.usual, _LEAST_ERROR, np.inf)
        require_within("errors", np.r_[self.errors, self.recent], 0, np.inf)

    def has_capacity(self) -> bool:
        return self.trees.window.has_capacity() and self.regression.table.has_capacity()

    @not_inlined
    def forward(self, encoder: Encoder, location: float, parts: Singles) -> float:
        """Write the `parts`, and return the spread. `location` is the event's predicted label."""
        self.regression.forward(encoder.tokens)
        score = self.regression.tmp_score[0, 0] + self.regression.intercept[0, 0]
        self.tmp_offset[0] = 0.5 * score
        self.trees.forward(encoder.tmp_features, self.tmp_offset)
        parts[USUAL] = math.log(self.usual[0])
        parts[TREES], parts[REGRESSION] = self.trees.tmp_score[0], score
        parts[LOCATION] = location - encoder.priors.tmp_score[0]
        # New ids and words leave the encoder's regression less sure.
        of_ids = encoder.regression
        parts[DOUBT] = math.log1p(of_ids.tmp_variance[0, 0] / of_ids.loss.noise[0])
        for i in range(len(self.recent)):
            parts[RECENT + i] = math.log(_FLOOR + self.recent[i] / self.usual[0])
        self.mixer.predict(parts, self.mixer.tmp_p)
        return self.usual[0] * math.exp(
            min(max(self.mixer.tmp_p[0] - parts[USUAL], -_RANGE), _RANGE)
        )

    @not_inlined
    def learn(
        self, encoder: Encoder, parts: Singles, error: float, w: float, mixer_weight: float
    ) -> None:
        """`parts` and the absolute `error` are those of the event's prediction."""
        mixer = self.mixer
        mixer.predict(parts, mixer.tmp_p)
        # Fisher scoring for a scale, as the working response of a squared error.
        ratio = min(error * math.exp(-max(mixer.tmp_p[0], -50.0)), _LARGEST_RATIO)
        mixer.learn(parts, mixer.tmp_p[0] + ratio - 1.0, mixer_weight)

        self.errors[0] += 1.0
        # A young model improves quickly, so its first errors are soon forgotten.
        rate = min(w / min(1.0 + self.errors[0] / 3.0, _USUAL_MEMORY), 0.75)
        self.usual[0] = max(self.usual[0] + rate * (error - self.usual[0]), _LEAST_ERROR)
        for i in range(len(self.recent)):
            own_rate = max(min(w / _RECENT_MEMORIES[i], 0.75), rate)
            self.recent[i] += own_rate * (error + _LEAST_ERROR - self.recent[i])
        label = math.log(_FLOOR + error / self.usual[0]) - _MEAN_LOG
        self.regression.learn(encoder.tokens, self.tmp_no_offset, label, w)
        self.trees.learn(encoder.tmp_features, self.tmp_offset, label, w)
