import collections
import io
import itertools
import json
import sys
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow
import pytest
from river import datasets

from streamboost.core.errors import InputError
from streamboost.features.nested import flatten
from streamboost.readers import read, shuffle
from streamboost.readers.records import FileRecord

ARFF = """% weather
@RELATION 'the weather'
@attribute 'wind speed' REAL
@attribute ciél {sunny, 'light rain'}
@attribute note string
@attribute play {0,1}

@DATA
"""


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "data").write_text(text, encoding="utf-8")
        return tmp_path / "data"

    return file


def test_json_lines(file):
    data = read(
        file(
            '{"id": 7, "a": 1, "geo": {"lat": 0.5, "tags": ["x"]}, "ok": true, "label": 1.0}\n\n'
            '{"a": NaN, "geo": {"lat": null}, "new": "3", "label": 0}\n'
            '{"id": "k", "a": "n/a", "geo": {"lat": "2.5"}, "label": "NA"}\n'
            f'{{"a": {10**400}, "label": "1"}}\n'
        )
    )
    assert list(data.records) == [
        FileRecord(1, 7, {"a": 1, "geo.lat": 0.5, "geo.tags.0": "x", "ok": True}, 1),
        FileRecord(3, None, {"new": "3"}, 0),
        FileRecord(4, "k", {"a": "n/a", "geo.lat": "2.5"}, "NA"),
        FileRecord(5, None, {}, "1"),
    ]


def test_libsvm_leaves_out_zeros_not_unknowns(file):
    assert list(read(file("# a\n0\n+1 qid:4 1:0.5\t3:2 # b\n\n-1  2:1e3\n"))) == [
        ({"1": 0, "2": 0, "3": 0}, 0),
        ({"1": 0.5, "2": 0, "3": 2}, 1),
        ({"1": 0, "2": 1000, "3": 0}, -1),
    ]


def test_arff_dense_and_sparse(file):
    expected = [
        ({"wind speed": 0, "ciél": "light rain", "note": "a, b"}, 1),
        ({"ciél": "sunny", "note": "c"}, 0),
    ]
    assert list(read(file(ARFF + "0,'light rain','a, b',1\n% c\n?, sunny, c, 0\n"))) == expected
    assert list(read(file(ARFF + "{1 'light rain', 2 'a, b', 3 1}\n{0 ?, 2 c}\n"))) == expected


@pytest.mark.parametrize(
    "row",
    [
        "2.5,sunny,'it\\'s',1,",
        '2.5 sunny "it\'s" 1',
        "2.5\t'sunny'\t'it\\'s'\t1 % seen",
        "2.5,sunny,'it\\'s',1,{0.5}",
        "{0 2.5,2 'it\\'s',3 1,}, {2}",
    ],
)
def test_arff_as_moa_and_weka_write_it(file, row):
    header = ARFF.replace("wind speed", "wind\\'s speed")
    features = {"wind's speed": 2.5, "ciél": "sunny", "note": "it's"}
    assert list(read(file(header + row))) == [(features, 1)]


def test_arff_codes_are_categories_without_a_warning(file):
    path = file("@attribute a {0,1}\n@attribute y {a,b}\n@data\n1,a\n0,b")
    assert list(read(path, warn=pytest.fail)) == [({"a": "1"}, "a"), ({"a": "0"}, "b")]


def test_arff_dates_follow_their_pattern(file):
    header = "@attribute at date 'MM/dd/yyyy HH:mm'\n@attribute y {a,b}\n@data\n"
    rows = list(read(file(header + "'01/03/2024 09:30',a\n?,b")))
    assert rows == [({"at": "2024-01-03T09:30"}, "a"), ({}, "b")]


def test_parquet_gives_the_types_of_json(tmp_path):
    at = pd.Timestamp("2024-03-01 09:30", tz="UTC")
    columns = {
        "id": [7, 8],
        "at": [at, None],
        "day": [at.date(), None],
        "took": [pd.Timedelta("90s"), None],
        "price": [Decimal("1.50"), None],
        "load": [np.inf, 0.5],
        "shop": pd.Categorical([12, None]),
        "geo": [{"lat": 0.5, "tags": ["x"]}, None],
        "raw": [b"ab", None],
        "note": ["12", "paid in full"],
        "fraud": [1.0, np.nan],
    }
    pd.DataFrame(columns, index=[5, 3]).to_parquet(tmp_path / "data")
    times = {"at": "2024-03-01T09:30:00+00:00", "day": "2024-03-01", "took": 90}
    others = {"price": 1.5, "shop": "12", "geo.lat": 0.5, "geo.tags.0": "x", "raw": "ab"}
    assert list(read(tmp_path / "data").records) == [
        FileRecord(1, 7, times | others | {"note": "12"}, 1),
        FileRecord(2, 8, {"load": 0.5, "note": "paid in full"}, None),
    ]


def test_parquet_is_read_in_batches(tmp_path):
    values = np.random.default_rng(0).normal(size=1_000_000)
    table = pd.DataFrame({"a": values, "label": values > 0})
    table.to_parquet(tmp_path / "data", use_dictionary=False)
    before = pyarrow.total_allocated_bytes()
    data = read(tmp_path / "data")
    assert [x["a"] for x, _ in itertools.islice(data, 3000)] == list(values[:3000])
    assert pyarrow.total_allocated_bytes() - before < values.nbytes / 2
    assert data.progress() == 0.003


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("play {0,1}", "play\n   {0, 1}"),
        ("{sunny, 'light rain'}", "{\n sunny, % mostly\n\n % or\n 'light rain'\n}"),
        ("'wind speed' REAL", "\n'wind speed'\nREAL"),
        ("@RELATION ", "@RELATION\n"),
    ],
)
def test_an_arff_declaration_may_run_over_several_lines(file, old, new):
    rows = "1.5,'light rain',a,1\n{0 2, 2 b}\n"
    assert list(read(file(ARFF.replace(old, new) + rows))) == [
        ({"wind speed": 1.5, "ciél": "light rain", "note": "a"}, 1),
        ({"wind speed": 2, "ciél": "sunny", "note": "b"}, 0),
    ]


def test_a_first_column_named_like_parquets_signature(file):
    assert list(read(file("PAR1,PAR2,label\n1,2,a\n"))) == [({"PAR1": 1, "PAR2": 2}, "a")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1, "label": 1}\n{"a": 2, "lab', r"line 2: broken JSON"),
        ('{"a": 1, "label": 1}\n[1]\n', r"line 2: expected one JSON object"),
        ('[\n {"a": 1}\n]', r"line 1: expected one JSON object.*jq"),
        ('{"a": "\\ud800", "label": 1}', r"line 1: broken JSON"),
        ('{"a": 1, "y": 1}\n' * 3 + '{"a": "x", "y": 1}', r"line 4: 'x' is not a number"),
        ('{"a":' * 30 + "1" + "}" * 30, r"line 1: values are nested more than 16"),
        ("1 1:2\n1 1:2 2:\n", r"line 2: expected index:number, found '2:'"),
        ("1 1:2\n1:2 2:3\n", r"line 2: the line starts with '1:2'"),
        (ARFF + "1,sunny,a,1\n2,sunny\n", r"line 10: cannot read '2,sunny': expected 4 values"),
        (ARFF + "fast,sunny,a,1\n", r"line 9: .*'fast'"),
        ("@relation r\n@attribute a\n", r"line 2: expected @attribute or @data"),
        ("@relation r\n@attribute a\n@data\n1\n", r"line 2: expected @attribute or @data"),
        (ARFF.replace("@DATA", "1,sunny,a,1"), r"line 8: expected @attribute or @data"),
        (ARFF, r"no rows of data"),
    ],
    ids=lambda value: "" if "\n" in value else value[:30],
)
def test_faults_name_their_line(file, text, message):
    with pytest.raises(InputError, match=message):
        list(read(file(text)))


@pytest.mark.parametrize("dataset", [datasets.Phishing, datasets.ImageSegments, datasets.Bananas])
def test_rivers_own_files_read_as_river_reads_them(dataset):
    ours, theirs = list(read(dataset().path)), list(dataset())
    assert [x for x, _ in ours] == [x for x, _ in theirs]
    pairs = {(a, b) for (_, a), (_, b) in zip(ours, theirs, strict=True)}
    assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def test_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("a;y\n1,5;x\n".encode("utf-16"))))
    data = read("-")
    assert (list(data), data.progress()) == ([({"a": 1.5}, "x")], None)


def test_memory_does_not_grow_with_the_file(file):
    def peak(rows):
        path = file("a,who,label\n" + "".join(f"{i / 7},u{i},{i % 2}\n" for i in range(rows)))
        tracemalloc.start()
        collections.deque(read(path), maxlen=0)
        try:
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) < 1.2 * peak(3_000)


@pytest.mark.parametrize("in_memory", [10_000, 50])
def test_a_shuffle_is_a_seeded_permutation(file, monkeypatch, in_memory):
    monkeypatch.setattr(shuffle, "_IN_MEMORY", in_memory)
    path = file("a,label\n" + "".join(f"{i}.5,{i // 1500}\n" for i in range(3000)))
    warnings = []
    order, again, other = (
        [int(x["a"]) for x, _ in read(path, shuffle=seed, warn=warnings.append)]
        for seed in (0, 0, 1)
    )
    assert order == again != other
    assert sorted(order) == list(range(3000))
    assert abs(np.corrcoef(order, range(3000))[0, 1]) < 0.1
    assert abs(sum(a < b for a, b in itertools.pairwise(order)) - 1500) < 100
    assert warnings == []


def test_names_that_clash_when_flattened_are_refused():
    with pytest.raises(InputError, match=r"a\.b"):
        flatten({"a.b": 1, "a": {"b": 2}})


def test_a_long_name_is_not_repeated_for_every_nested_value():
    with pytest.raises(InputError, match="longer than 256"):
        flatten({"a" * 300: [0] * 10})


def test_dates_that_no_model_can_read_in_a_typed_file_are_warned_of(file):
    rows = [{"on": f"{d}/03/26", "at": f"{d}.03.2026", "label": d % 2} for d in (13, 14)]
    warnings = []
    data = read(file("\n".join(map(json.dumps, rows))), warn=warnings.append)
    assert next(iter(list(data)))[0] == {"on": "13/03/26", "at": "13.03.2026"}
    assert [warning.partition(": ")[2] for warning in warnings] == [
        "the column 'on' has unreadable dates; write them as ISO 8601"
    ]
