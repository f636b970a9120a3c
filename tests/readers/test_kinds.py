"""Options and models that name fields: patterns, JSON in a cell, codes and long ids."""

import json

import pandas as pd
import pytest

from streamboost.core.errors import InputError
from streamboost.readers import read

ID = 1234567890123456789


@pytest.fixture(params=["csv", "jsonl", "parquet"])
def load(request, tmp_path):
    def features(columns, **options):
        path, table = tmp_path / "data", pd.DataFrame(columns | {"label": ["a", "b"]})
        if request.param == "csv":
            table.to_csv(path, index=False)
        elif request.param == "jsonl":
            table.to_json(path, orient="records", lines=True)
        else:
            table.to_parquet(path)
        return [x for x, _ in read(path, warn=pytest.fail, **options)]

    return features


def test_long_ids_keep_every_digit(load):
    assert load({"user": [ID, -ID - 1]}) == [{"user": ID}, {"user": -ID - 1}]


def test_json_in_a_cell_is_nested_values_unless_it_is_named_as_a_category(load):
    columns = dict.fromkeys("ab", [json.dumps({"k": [5]})] * 2)
    assert load(columns, categories=["b"])[0] == {"a.k.0": 5, "b": '{"k": [5]}'}
    assert load(columns, categories=["a.k"], ignore=["b"])[0] == {"a.k.0": "5"}


@pytest.mark.parametrize("pattern", ["after.vector", "after.vector.*", "*.vec???", "*vector*"])
def test_ignore_takes_objects_and_patterns(load, pattern):
    after = [json.dumps({"amount": 3, "vector": [1] * length}) for length in (2, 3)]
    assert load({"after": after}, ignore=[pattern]) == [{"after.amount": 3}] * 2
    with pytest.raises(InputError, match="which is not there"):
        load({"after": after}, ignore=[f"x{pattern}"])


def test_a_column_with_a_wildcard_in_its_name_is_taken_as_itself(load):
    assert load({"paid?": [1, 2], "paid2": [3, 4]}, ignore=["paid?"])[0] == {"paid2": 3}


def test_ignore_covers_what_first_comes_after_the_sample(tmp_path):
    rows = [{"a": i % 3, "tags": ["x"] * (1 + i // 1000), "label": i % 2} for i in range(1001)]
    (tmp_path / "data").write_text("\n".join(map(json.dumps, rows)))
    assert list(read(tmp_path / "data", ignore=["tags"]))[-1] == ({"a": 1}, 0)


def test_labels_in_quotes_and_null_draw_no_doubt(tmp_path):
    rows = [{"a": i % 3, "label": [0, "1", "0", 1, "null"][i % 5]} for i in range(50)]
    (tmp_path / "data").write_text("\n".join(map(json.dumps, rows)))
    warnings = []
    assert len(list(read(tmp_path / "data", warn=warnings.append))) == 40
    assert ["10 row(s) have no label" in text for text in warnings] == [True]


def test_a_column_of_a_given_kind_keeps_what_a_number_would_lose(tmp_path):
    lines = ["zip;day;fee;label", f"{ID};20260301;1,5;a", "0123;1750000000;free;b", "7;7;2;a"]
    (tmp_path / "data").write_text("\n".join([*lines, "SW1;;-;b"]))
    data = read(tmp_path / "data", codes={"zip"}, times={"day"}, numbers={"fee"}, warn=pytest.fail)
    assert [x for x, _ in data] == [
        {"zip": str(ID), "day": "20260301", "fee": 1.5},
        {"zip": "0123", "day": 1750000000, "fee": "free"},
        {"zip": 7, "day": 7, "fee": 2},
        {"zip": "SW1"},
    ]
