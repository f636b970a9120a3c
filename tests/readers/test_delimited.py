import csv
import gzip
import io
import random
import zipfile

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamboost.core.errors import InputError
from streamboost.readers import read

_rng = random.Random(1)
ROWS = [
    (round(_rng.uniform(-9, 3000), 2), _rng.randint(18, 80), _rng.choice(["Köln", "São"]), i % 3)
    for i in range(30)
]
EXPECTED = [({"amount": a, "age": b, "city": c}, y) for a, b, c, y in ROWS]
HEADER = "amount,age,city,label\n"
BODY = "".join(",".join(map(str, row)) + "\n" for row in ROWS)
CLEAN = HEADER + BODY
LINES = CLEAN.splitlines(keepends=True)
FRAME = pd.read_csv(io.StringIO(CLEAN))


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        load.warnings = []
        data = read(path, warn=load.warnings.append, **options)
        load.label = data.label
        return list(data)

    return load


SAME = {
    "clean": CLEAN,
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final newline": CLEAN.rstrip(),
    "UTF-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "UTF-16 without a mark": CLEAN.encode("utf-16-be"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "zip": zipped(data=CLEAN),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": FRAME.to_csv(sep=";", decimal=",", index=False),
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "thousands": HEADER + "".join(f'"{a:,}",{b},{c},{y}\n' for a, b, c, y in ROWS),
    "spaces after commas": CLEAN.replace(",", ", "),
    "spaces around commas": CLEAN.replace(",", " , "),
    "spaces": CLEAN.replace(",", " "),
    "spaces and decimal commas": CLEAN.replace(",", " ").replace(".", ","),
    "aligned": FRAME.to_string(index=False),
    "all in quotes": FRAME.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "pandas index": FRAME.to_csv(),
    "pandas index twice": pd.read_csv(io.StringIO(FRAME.to_csv())).to_csv(),
    "R write.csv": FRAME.to_csv(quoting=csv.QUOTE_NONNUMERIC),
    "R write.table": FRAME.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "comments": "# Exported, today\n% by hand\n" + "".join([*LINES[:5], "# x\n", *LINES[5:]]),
    "NumPy's header": "# " + CLEAN,
    "empty rows": "\n" + "".join([*LINES[:5], "\n,,,\n  \n", *LINES[5:]]) + ",,,\n\n",
    "trailing delimiters": CLEAN.replace("\n", ",\n"),
    "trailing delimiters on rows": HEADER + BODY.replace("\n", ",\n"),
    "trailing delimiter on the header": HEADER.replace("\n", ",\n") + BODY,
    "joined files": "".join([*LINES[:9], HEADER, *LINES[9:]]),
    "labels as floats": "".join(LINES[:9]) + "".join(LINES[9:]).replace("\n", ".0\n"),
    "capital label": CLEAN.replace("label", "LABEL"),
    "label first": FRAME[["label", "city", "age", "amount"]].to_csv(index=False),
    "id": FRAME.to_csv(index_label="ID"),
}


@pytest.mark.parametrize("form", SAME)
def test_a_file_as_people_save_it_reads_like_the_clean_one(load, form):
    rows = load(SAME[form])
    assert rows == EXPECTED
    assert {type(label) for _, label in rows} == {int}
    assert load.warnings == []


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("Payments\n\n" + CLEAN, "above the header, which is on line 3"),
        ("Payments in May 2024\n" + CLEAN, "above the header"),
        ("Payments,,,\n,,,\n" + CLEAN, "above the header"),
        ("Payments, by city, as of today, draft\n" + CLEAN, "above the header"),
        ("Source:,the bank\nDate:,2024-05-01\n" + CLEAN, "skipped 2 line"),
        (CLEAN + "Total,1500,,31\n", "line 32, which looks like a row of totals"),
        (FRAME.to_csv(decimal=",", index=False), "decimal commas"),
        (CLEAN + "1.5,20,São,?\n", "1 row(s) have no label to learn, the first on line 32"),
    ],
)
def test_what_is_skipped_or_guessed_is_told(load, content, warning):
    assert load(content) == EXPECTED
    assert [warning in text for text in load.warnings] == [True]


@pytest.mark.parametrize(
    "cell", ["", "?", "NA", "n/a", "NaN", "null", "#N/A", " ", "-inf", "1e999"]
)
@pytest.mark.parametrize("line", [1, 9])
def test_missing_numbers_are_absent(load, cell, line):
    lines = LINES.copy()
    lines[line] = f"{cell},33,?,1\n"
    assert load("".join(lines))[line - 1] == ({"age": 33}, 1)


def continuous():
    return "a,price\n" + "".join(f"{i % 7},{i * 1.37:.2f}\n" for i in range(50))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (BODY, r"line 1: no header"),
        (
            "Our data\n" + BODY.replace("São", "São P").replace("Köln", "Köln S"),
            r"line 2: no header",
        ),
        ("a,b,yes\nb,b,no\na,a,no\nb,a,yes\na,b,yes\n", r"line 1: no header"),
        ("amount,age\n" + BODY, r"line 1: the header names 2 columns, the rows have 4"),
        (CLEAN + "1.5,20\n", r"line 32: the row has 2 cell.*cut short"),
        (CLEAN + "1,5,20,São,1\n", r"line 32: the row has 5 cell.*needs quotes"),
        (HEADER + '1.5,20,"São,1\n' + BODY, r"line 2: .*a quote opens"),
        (CLEAN + '1.5,20,São,"1\n' + BODY, r"line 32: a quote opens"),
        (HEADER + "oops,20,São,1\n" + BODY, r"line 2: 'oops' is not a number.*'amount'"),
        (HEADER + "oops,no,São,1\n" + BODY, r"line 2: 'oops' is not a number"),
        (CLEAN + BODY * 40 + "1,x,São,1\n", r"line 1232: 'x' is not a number.*'age'"),
        (CLEAN + '"1,5",20,São,1\n', r"line 32: '1,5' is not a number"),
        ('a,label\n"1,234",x\n5,y\n', r"line 2: in '1,234', ',' may be a decimal mark or"),
        (continuous(), r"line 3: the label column 'price' looks continuous"),
        ("a,who\n" + "".join(f"1,u{i}\n" for i in range(30)), r"'who' looks like an id"),
        ("a,a,label\n1,2,x\n", r"line 1: two columns are called 'a'"),
        ("id,label\n1,x\n2,y\n", r"no column to learn from"),
        ("a,label\n1,\n2,\n", r"no row has a value in the label column"),
        ("just\nwords\n", r"found no table"),
        (HEADER, r"no rows of data"),
        ("\n \n", r"the file is empty"),
        (gzip.compress((CLEAN * 99).encode())[:-40], r"damaged or cut short"),
        (zipped(a=CLEAN, b=CLEAN), r"holds 2 files"),
        (zipped(**{"[Content_Types].xml": ""}), r"workbook.*save it as CSV"),
        (b"PAR1\x15\x04", r"Parquet"),
        (bytes(range(256)) * 9, r"not a text file"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_ambiguous_names_the_file_line_and_cause(load, content, message):
    with pytest.raises(InputError, match=r"data\.csv.*" + message):
        load(content)


def test_a_file_that_is_not_there(tmp_path):
    with pytest.raises(InputError, match=r"nothing\.csv: No such file"):
        read(tmp_path / "nothing.csv")


@pytest.mark.parametrize(
    ("header", "option", "label"),
    [
        ("a,b,c", None, "c"),
        ("y,Class,c", None, "Class"),
        ("target,b,c", None, "target"),
        ("Is Fraud,b,label", "is_fraud", "Is Fraud"),
        ("2019,2020,outcome", "outcome", "outcome"),
        ("0,1,2", None, "2"),
    ],
)
def test_the_choice_of_label(load, header, option, label):
    rows = load(header + "\n" + "1,0,1\n0,1,0\n1,1,0\n" * 2, label=option)
    assert (load.label, len(rows)) == (label, 6)
    assert not {"label", label} & set(rows[0][0])


def test_a_misspelt_column_gets_a_suggestion(load):
    with pytest.raises(InputError, match=r"--label names the column 'lable'.*did you mean 'label'"):
        load(CLEAN, label="lable")


def test_options_settle_what_is_ambiguous(load):
    assert load(BODY, header=False)[0] == (dict(zip("123", ROWS[0], strict=False)), 0)
    assert load(CLEAN + "1,old,São,1\n", text=["AGE"], ignore=["amount", "city"])[-2:] == [
        ({"age": str(ROWS[-1][1])}, 2),
        ({"age": "old"}, 1),
    ]


def test_numbers_as_a_header_and_many_numbers_as_labels_are_remarked_on(load):
    assert len(load("0,1,2\n" + "".join(f"1,2,{i * 7 % 60}\n" for i in range(300)))) == 300
    header, labels = load.warnings
    assert "took the numbers on line 1 as the header" in header
    assert "'2' may be continuous: it has 60 values" in labels


def test_words_keep_their_meaning(load):
    assert load("lens,sure,class\nnone,TRUE,-\nsoft,false,+\nhard,NA,none\n") == [
        ({"lens": "none", "sure": True}, "-"),
        ({"lens": "soft", "sure": False}, "+"),
        ({"lens": "hard"}, "none"),
    ]


def test_a_column_that_fills_late_and_an_accent_that_comes_late(load):
    rows = load(("a,late,label\n" + "1,,x\n2,,y\n" * 3000 + "3,4.5,é\n").encode("cp1252"))
    assert rows[-1] == ({"a": 3, "late": 4.5}, "é")


@pytest.mark.parametrize(
    ("column", "labels", "warning"),
    [
        (range(7, 47), "ab" * 20, "'x' looks like a row number"),
        ([f"u{i * 7 % 40}" for i in range(40)], "ab" * 20, "'x' looks like an id"),
        ([f"{i % 9} kg" for i in range(40)], "ab" * 20, "numbers with units"),
        (["2", "3", "4", "5more"] * 10, "ab" * 20, "mixes numbers and words"),
        ([1, 2] * 20, "a" * 20 + "b" * 20, "sorted by label"),
        ([1, 2] * 20, "a" * 40, "every row has the label 'a'"),
        ([1, 2] * 20, "ab" * 19 + "Aa", "'A' on line 40 counts as another class than 'a'"),
        ([1, 2] * 20, "01" * 19 + "xx", "'x' on line 40 counts as a class, though"),
        ([1, 2] * 20, ["yes", "no"] * 19 + ["no", "ye"], "'ye' on line 41 occurs only once"),
    ],
)
def test_warnings(load, column, labels, warning):
    assert len(load(pd.DataFrame({"x": column, "label": list(labels)}).to_csv(index=False))) == 40
    assert [warning in text for text in load.warnings] == [True]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(
        st.tuples(st.floats(-1e20, 1e20), st.text('ab ,;"\t|\n', max_size=6), st.booleans()),
        min_size=3,
        max_size=20,
    ),
    st.sampled_from(",;\t|"),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter):
    rows = [(0.5, "", True), *rows]
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerows([("number", "words", "label"), *((n, f"<{t}>", y) for n, t, y in rows)])
    assert list(read(path)) == [({"number": n, "words": f"<{t}>"}, y) for n, t, y in rows]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.text('a1.,; \t"\n#{}:@?', max_size=40))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        rows = list(read(path))
    except InputError as error:
        assert str(error).startswith(str(path))
    else:
        assert rows
