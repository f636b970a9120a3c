"""The rules of gossip learning, stated once. `Node` calls them, and the simulator compiles them."""

from streamboost.core.jit import kernel

PATIENCE = 10
"""Algorithm 3's count of silent cycles that a node sits out before it repeats its model."""

SCORE_WINDOW = 500
"""About how many recent examples a model's running score covers."""

STALENESS = 1e-5
"""What a best model's score loses each cycle against newer models."""


@kernel
def take_turn(diverse: bool, queued: bool, idle: int) -> tuple[bool, int]:
    """Decide whether a node sends its current model this cycle, and give its new idle count.

    Algorithm 1 always sends it. Algorithm 3 (`diverse`) sends its queue, and the current model
    only after a long silence.
    """
    if not diverse:
        return True, 0
    if queued:
        return False, 0
    if idle == PATIENCE:
        return True, 0
    return False, idle + 1


@kernel
def next_score(score: float, correct: bool) -> float:
    """Update a running accuracy. It starts at zero, so a young model cannot win by luck."""
    return score + (correct - score) / SCORE_WINDOW


@kernel
def rank(score: float, cycle: float) -> float:
    """Order candidates for the best model, given the cycle in which each earned its score.

    A copy's score is frozen. Without the credit for being recent, one lucky streak would hold the
    title for ever, through any later progress or drift.
    """
    return score + STALENESS * cycle
