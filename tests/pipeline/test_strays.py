"""A stray label costs nothing but itself, and a bad label never costs an event its prediction."""

import pytest

from streamboost.core.saved import dumps
from tests.stream.support import (
    MODEL,
    decoded,
    events,
    feed,
    label_of,
    partition,
    reference,
    restarted,
    unlabelled,
    wait,
)

ITEMS = events(1500)


def relabelled(items, label):
    return [item | {"label": label(item) if callable(label) else label} for item in items]


def test_a_misspelt_label_is_not_learned_and_leaves_the_ranking():
    part = partition()
    feed(part, [*ITEMS[:1200], ITEMS[0] | {"label": "Fraud"}, *ITEMS[1200:]])
    assert dumps(part.models["m"]) == reference(MODEL, ITEMS)
    assert part.board.totals().scores()["models"]["m"]["pr_auc"] > 0.8


@pytest.mark.parametrize("restart", [False, True])
def test_junk_leaves_room_for_a_true_class_which_loses_no_example(restart):
    junk = relabelled(ITEMS[:300], lambda item: f"junk {item['id']}")
    new, part = relabelled(ITEMS[:20], "review"), partition()
    feed(part, ITEMS)
    outcome = feed(part, junk + new[:2])
    assert len(outcome.predictions) == 302
    part = restarted(part) if restart else part
    later = feed(part, new[2:])
    assert set(part.models["m"].classes) == {"fine", "fraud", "review"}
    assert "review" in decoded(later.predictions)[-1]["probabilities"]
    # Among so many strays its first two labels are dead letters, which can be sent again.
    assert (later.learned, later.rejected, outcome.rejected.total()) == (18, {}, 292)


def test_the_first_examples_of_a_new_class_are_learned_once_it_has_proved_itself():
    new, part = relabelled(ITEMS[:3], "review"), partition()
    feed(part, [*ITEMS, new[0]])
    part = restarted(part)
    assert feed(part, [new[1]]).learned == 0
    assert feed(part, [new[2]]).learned == 3
    assert dumps(part.models["m"]) == reference(MODEL, [*ITEMS, new[2], *new[:2]])


@pytest.mark.parametrize("label", [[1], {"a": 1}, "x" * 5000, "a third class"])
def test_an_event_with_a_bad_label_is_predicted_as_it_is_without_one(label):
    parts = [partition(models={"m": "Perceptron(max_classes=2)"}) for _ in range(2)]
    for part in parts:
        feed(part, ITEMS[:50])
    bad, plain = (
        feed(parts[0], [ITEMS[50] | {"label": label}]),
        feed(parts[1], [unlabelled(ITEMS[50])]),
    )
    assert bad.predictions == plain.predictions
    assert (len(bad.dead_letters), bad.learned) == (1, 0)


def test_junk_on_the_labels_topic_takes_no_class_and_leaves_its_event_waiting():
    part = partition(labels={"topic": "labels"})
    feed(part, list(map(unlabelled, ITEMS)))
    feed(part, list(map(label_of, ITEMS[:1200])), "labels")
    junk = relabelled(ITEMS[1200:], lambda item: f"junk {item['id']}")
    assert feed(part, list(map(label_of, junk)), "labels").rejected == {"too_many_classes": 290}
    wait(part, 3)
    assert set(part.models["m"].classes) == {"fine", "fraud"}
    assert feed(part, list(map(label_of, ITEMS[1210:])), "labels").learned == 290


def test_replacing_the_models_frees_the_places_of_their_classes():
    narrow = {"m": "Perceptron(max_classes=3)"}
    part, twin = partition(models=narrow), partition(models=narrow)
    for each in (part, twin):
        feed(each, ITEMS[:50])
    feed(part, relabelled(ITEMS[:5], "junk"))
    assert feed(part, relabelled(ITEMS[:5], "review")).rejected == {"too_many_classes": 5}
    part.models.replace(dict(twin.models))
    part.models_changed(replaced=True)
    feed(part, relabelled(ITEMS[:5], "review"))
    assert set(part.models["m"].classes) == {"fine", "fraud", "review"}
