"""`learn_share`."""

import pytest

from streamboost.core.errors import InputError
from streamboost.core.saved import dumps
from tests.stream.support import events, feed, partition, pipeline, restarted

ITEMS = [item | {"label": "fine" if item["id"] % 20 else "fraud"} for item in events(6000)]


def test_a_share_of_the_commonest_class_stands_for_it_and_all_events_are_scored():
    part, taught = partition(learn_share=0.1), []
    part.predictor.divert = lambda steps: taught.extend(
        zip(steps.labels, steps.weights, strict=True)
    )
    outcome = feed(part, ITEMS)
    assert [w for label, w in taught if label == "fraud"] == [1] * 300
    fine = [w for label, w in taught if label == "fine"]
    assert (fine[:2], set(fine[2:])) == ([1, 1], {0, 10})
    assert sum(fine) == pytest.approx(5700, rel=0.1)
    assert (outcome.labelled, outcome.learned) == (6000, 300 + len(fine) - fine.count(0))


def test_the_same_events_are_kept_in_any_batches():
    whole, cut = partition(learn_share=0.3), partition(learn_share=0.3)
    feed(whole, ITEMS[:700])
    for start in range(0, 700, 70):
        feed(cut := restarted(cut, learn_share=0.3), ITEMS[start : start + 70])
    assert dumps(whole.models["m"]) == dumps(cut.models["m"])


@pytest.mark.parametrize("share", [0, 1.5])
def test_a_share_is_above_0_and_at_most_1(share):
    with pytest.raises(InputError, match="learn_share"):
        pipeline(learn_share=share)
