"""Which column is the label, which is the id, and which hold numbers."""

import difflib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from streamboost.features.patterns import FieldPatterns
from streamboost.readers.records import LABEL_FIELD, Options, Unreadable, shown

LABEL_NAMES = ("label", "class", "target", "y")


@dataclass(frozen=True)
class Roles:
    """`features` maps the name of each column that is one to the name that models see."""

    label: str | None
    id: str | None
    categories: FieldPatterns
    ignored: FieldPatterns
    features: dict[str, str]


class WholeStrings:
    """The fields that are taken as one value, even if that is a string with JSON in it."""

    def __init__(self, options: Options) -> None:
        named = *options.fields, options.label or "", *options.categories
        self._folded, self._codes = set(map(folded, named)), options.codes
        self._categories = FieldPatterns(options.categories)

    def __contains__(self, name: Any) -> bool:
        return folded(name) in self._folded or name in self._categories or name in self._codes


def folded(name: str) -> str:
    return re.sub(r"[\s_-]+", "", name).casefold()


def assign_roles(names: Sequence[str], options: Options, inner: Sequence[str] = ()) -> Roles:
    """`inner` are the names of the values in cells that hold JSON."""
    ignored = _patterns(options.ignore, [*names, *inner], "--ignore")
    id_field, label_field = options.fields
    label: str | None
    if options.label is not None:
        label = _require(options.label, names, "--label")
    else:
        kept = [name for name in names if name not in ignored] or names
        label = _find(label_field, kept)
        if label is None and options.holds != "events":
            label = next(filter(None, (_find(name, kept) for name in LABEL_NAMES)), kept[-1])
    others = [name for name in names if name != label and name not in ignored]
    id_column = _find(id_field, others)
    features = {name: name for name in others if name != id_column}
    if id_column is None and options.holds != "examples":
        raise Unreadable(f"there is no column {shown(id_field)} to match events and labels by")
    if not features and options.holds != "labels":
        raise Unreadable(f"there is no column to learn from beside the label {shown(label)}")
    if LABEL_FIELD in features:
        # In a topic that name is the label's, and a file must give the same features as its topic.
        while features[LABEL_FIELD] in names:
            features[LABEL_FIELD] += "_"
        options.warn(f"the column 'label' is used as a feature, named {features[LABEL_FIELD]!r}")
    categories = _patterns(options.categories, [*names, *inner], "--categories")
    return Roles(label, id_column, categories, ignored, features)


def holds_numbers(name: str, numbers: int, words: int, options: Options) -> bool:
    """Whether a column is numeric, by its sample. If so, any word in it is a fault."""
    if numbers > words and words <= max(2, numbers / 10):
        return True
    if numbers > words / 10:
        options.warn(f"the column {shown(name)} mixes numbers and words, and is read as categories")
    return False


def stray_word(name: str, value: object, line: int) -> Unreadable:
    return Unreadable(
        f"{shown(value)} is not a number like the rest of the column {shown(name)}; mend it, "
        "or name the column in --categories or --ignore",
        line,
    )


def _find(wanted: str, names: Sequence[str]) -> str | None:
    if wanted in names:
        return wanted
    matches = [name for name in names if folded(name) == folded(wanted)]
    if len(matches) > 1:
        raise Unreadable(f"{shown(wanted)} may mean {' or '.join(map(shown, matches))}")
    return matches[0] if matches else None


def _patterns(wanted: Sequence[str], names: Sequence[str], option: str) -> FieldPatterns:
    """Each is a column, or else a pattern or an object as in a pipeline's `ignore`."""
    columns, patterns = [], []
    for one in wanted:
        pattern = FieldPatterns([one])
        is_column = one in names and any(wildcard in one for wildcard in "*?")
        if not is_column and any(name in pattern for name in names):
            patterns.append(one)
        else:
            columns.append(_require(one, names, option))
    return FieldPatterns(patterns, exact=columns)


def _require(wanted: str, names: Sequence[str], option: str) -> str:
    found = _find(wanted, names)
    if found is not None:
        return found
    if close := difflib.get_close_matches(wanted, names, 1):
        hint = f"did you mean {shown(close[0])}?"
    else:
        hint = f"the columns are {', '.join(map(shown, names[:20]))}{', ...' * (len(names) > 20)}"
    raise Unreadable(f"{option} names the column {shown(wanted)}, which is not there; {hint}")
