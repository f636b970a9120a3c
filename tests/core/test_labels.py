"""The numbering of classes."""

import pytest

from streamboost.core.labels import NO_LABEL, ClassIndex
from streamboost.core.saved import dumps
from streamboost.learners import Perceptron


def test_classes_are_numbered_as_they_arrive():
    index = ClassIndex(["b"])
    assert index.encode(["a", None, "b", "a", 3]).tolist() == [1, NO_LABEL, 0, 1, 2]
    assert (index.labels, len(index), index.add("a")) == (["b", "a", 3], 3, 1)
    assert "a" in index and None not in index


def test_the_limit_refuses_only_new_classes():
    index = ClassIndex("a", limit=2)
    assert index.fits("b")
    index.add("b")
    assert index.fits("a") and not index.fits("c")
    with pytest.raises(ValueError, match=r"'c'.*max_classes=2"):
        index.add("c")


def test_a_preview_checks_labels_and_adds_none():
    index = ClassIndex("a")
    numbers, classes = index.preview(["b", "a", None])
    assert (numbers.tolist(), classes, index.labels) == ([1, 0, NO_LABEL], ["a", "b"], ["a"])
    with pytest.raises(ValueError, match="a label must be"):
        index.preview(["a", ["b"]])


def test_all_spellings_of_a_label_are_one_class_but_codes_stay_apart():
    index = ClassIndex()
    assert set(index.encode(["1", 1, 1.0, True, "1.0", "true", "True"]).tolist()) == {0}
    assert index.encode([2.5, "2.5", "2.50", "01", "-1", -1]).tolist() == [1, 1, 2, 3, 4, 4]
    assert (index.labels, index.spelling(True)) == (["1", 2.5, "2.50", "01", "-1"], "1")


def test_classes_that_a_stored_model_has_learned_stay_as_they_are():
    index = ClassIndex([1, "1", "null"])
    assert index.preview(["1", 1, "null", "NULL"])[0].tolist() == [1, 0, 2, NO_LABEL]


def test_a_model_learns_labels_in_quotes_as_their_classes_and_null_not_at_all():
    events = [{"a": i % 5} for i in range(6)]
    many, single, tidy = Perceptron(), Perceptron(), Perceptron()
    labels = [0, "null", 1, "0", "1", "null"]
    with pytest.warns(RuntimeWarning, match="'null' counts as no label") as said:
        many.learn_many(events, labels)
        for x, y in zip(events, labels, strict=True):
            single.learn_one(x, y)
    tidy.learn_many([events[i] for i in (0, 2, 3, 4)], [0, 1, 0, 1])
    assert dumps(many) == dumps(single) == dumps(tidy)
    assert len(said) == 2
