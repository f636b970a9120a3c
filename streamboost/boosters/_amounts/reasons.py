"""What each field adds to a predicted amount."""

from streamboost.boosters._amounts.state import LOCATION, AmountStack
from streamboost.boosters._stack.reasons import NO_RIVAL, credit_fields
from streamboost.core.entries import EntryPoint
from streamboost.core.jit import Floats, Ints
from streamboost.features.attribution import Attribution

# Over a shorter way, the slope of the transform would be lost in rounding.
_LEAST_SHIFT = 1e-6


def _explain_rows(
    state: AmountStack,
    attribution: Attribution,
    rows: Floats,
    wanted: int,
    weights: Floats,
    by_feature: Floats,
    amounts: Floats,
    baseline: Floats,
    means: Floats,
    labels: Ints,
    rivals: Ints,
) -> None:
    """The fields add up in the transformed label, and share in proportion what that amounts to."""
    scaler = state.scaler
    for i in range(len(rows)):
        state.forward(rows[i])
        state.predict(rows[i], means[i])
        credit_fields(state, attribution, i, 0, NO_RIVAL, weights, by_feature, amounts[i])
        location, shift = float(state.scores.tmp_logits[LOCATION]), 0.0
        for field in range(amounts.shape[1]):
            shift += amounts[i, field]
        shift = shift if abs(shift) > _LEAST_SHIFT else _LEAST_SHIFT
        trend = state.tmp_shift[0]
        without = scaler.amount(scaler.transform.reskew(location - shift), trend)
        slope = (scaler.amount(scaler.transform.reskew(location), trend) - without) / shift
        baseline[i] = means[i, 0]
        for field in range(amounts.shape[1]):
            amounts[i, field] *= slope
            baseline[i] -= amounts[i, field]


explain_amounts = EntryPoint(_explain_rows)
