"""The numbering of classes."""

import pytest

from streamboost.core.labels import NO_LABEL, ClassIndex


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
