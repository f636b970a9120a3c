import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile
from datetime import datetime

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
    "decomposed accents": CLEAN.replace("ö", "o\u0308"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2 -1": bz2.compress(CLEAN.encode(), 1),
    "bzip2 -9": bz2.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "zip": zipped(data=CLEAN),
    "a cell padded with NUL": CLEAN.replace("Köln,", "Köln\0\0,", 1),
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
    "three trailing delimiters on rows": HEADER + BODY.replace("\n", ",,,\n"),
    "ragged trailing delimiters": "".join(
        s[:-1] + "," * (i % 4) + "\n" for i, s in enumerate(LINES)
    ),
    "row names and trailing delimiters": HEADER + FRAME.to_csv(header=False).replace("\n", ",,\n"),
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
        (CLEAN.replace(",", "\t").encode("utf-16"), "read as utf-16"),
        (gzip.compress(CLEAN.encode("utf-16")), "read as utf-16"),
        (CLEAN.encode("utf-16-be"), "read as utf-16-be"),
        (CLEAN.encode("utf-32"), "read as utf-32"),
        (CLEAN.encode("cp1252"), "read as cp1252"),
        (
            FRAME.set_index("label").to_csv(index_label=False, columns=["city", "age", "amount"]),
            "taken as the label",
        ),
        (
            FRAME.set_index("label").to_csv(index_label="", columns=["city", "age", "amount"]),
            "taken as the label",
        ),
        (FRAME.set_axis(list("ab" * 15)).to_csv(), "has no name, and is left out"),
        ("Payments\n\n" + CLEAN, "above the header, which is on line 3"),
        ("Payments in May 2024\n" + CLEAN, "above the header"),
        ("Payments,,,\n,,,\n" + CLEAN, "above the header"),
        ("Payments, by city, as of today, draft\n" + CLEAN, "above the header"),
        ("Source:,the bank\nDate:,2024-05-01\n" + CLEAN, "skipped 2 line"),
        (CLEAN + "Total,1500,,31\n", "line 32, which looks like a row of totals"),
        (FRAME.to_csv(decimal=",", index=False), "decimal commas"),
        (CLEAN + "1.5,20,São,?\n", "1 row(s) have no label to learn, the first on line 32"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_what_is_skipped_or_guessed_is_told(load, content, warning):
    assert load(content) == EXPECTED
    assert [warning in text for text in load.warnings] == [True]


@pytest.mark.parametrize(
    "cell", ["", "?", "NA", "n/a", "NaN", "null", "#N/A", "#DIV/0!", " ", "-inf", "1e999"]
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
        (
            'a,label\n"1,234",x\n5,y\n',
            r"line 2: in '1,234', ',' may be a decimal mark or.*--decimal",
        ),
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
        (
            b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16) + b">\0\3\0\xfe\xff\t\0" * 99,
            r"workbook",
        ),
        ((CLEAN * 150).encode() + b"1,2,K\xf6ln,1\n", r"line 4651: .*--encoding"),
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
    assert load(CLEAN + "1,old,São,1\n", categories=["AGE"], ignore=["amount", "city"])[-2:] == [
        ({"age": str(ROWS[-1][1])}, 2),
        ({"age": "old"}, 1),
    ]


def test_options_overrule_what_is_guessed(load):
    assert load(CLEAN.replace(",", "^"), delimiter="^") == EXPECTED
    assert load(CLEAN.encode("mac-roman"), encoding="mac-roman") == EXPECTED
    assert load(CLEAN.encode("utf-8-sig"), encoding="UTF8") == EXPECTED
    assert load.warnings == []
    for decimal, value in (",", 1.234), (".", 1234):
        assert load('a,label\n"1,234",x\n', decimal=decimal) == [({"a": value}, "x")]
    assert load("a,label\n01/02/2024,x\n", categories=["a"]) == [({"a": "01/02/2024"}, "x")]
    for name in "klingon", "hex":
        with pytest.raises(InputError, match=f"--encoding takes a name.*'{name}'"):
            load(CLEAN, encoding=name)


def column(cells, name="x", delimiter=","):
    table = pd.DataFrame({name: cells, "label": [i % 2 for i in range(len(cells))]})
    return table.to_csv(index=False, sep=delimiter)


@pytest.mark.parametrize("name", ["city", "BMI"])  # as a bitmap begins
@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        ("Łódź Kraków Gdańsk", "cp1250"),
        ("Plzeň Brno České", "cp1250"),
        ("Москва Казань Тверь", "cp1251"),
        ("España niño café", "cp1252"),
        ("Αθήνα Πάτρα Βόλος", "cp1253"),
        ("東京 大阪 さいたま", "cp932"),
    ],
)
def test_the_encoding_is_found_and_told(load, name, words, encoding):
    cells = words.split() * 20
    assert [x[name] for x, _ in load(column(cells, name).encode(encoding))] == cells
    assert [f"read as {encoding}" in text for text in load.warnings] == [True]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (
            ["$1,234.50", "$(12.00)", "($3.10)", "-$4", "$-5", " $ -   "],
            [1234.5, -12, -3.1, -4, -5, 0],
        ),
        (["$1,234", "$12"], [1234, 12]),
        (["1.234,50\xa0€", "-7,25 €"], [1234.5, -7.25]),
        (["1 234,50 zł", "3 zł"], [1234.5, 3]),
        (["USD 5.25", "7 USD", "12.50-", "(8)"], [5.25, 7, -12.5, -8]),
        (["₹1,23,456.50", "₹7"], [123456.5, 7]),
        (["２７５９．８６", "－３", "￥１，２００．５"], [2759.86, -3, 1200.5]),
        (["12.5%", "-3 %", "100%"], [0.125, -0.03, 1]),
        (["SKU12", "A1", "(12", "--5", "2-", "1-2", "(555) 123"], None),
    ],
)
@pytest.mark.parametrize("delimiter", ",;")
def test_amounts_are_numbers(load, cells, values, delimiter):
    assert [x["x"] for x, _ in load(column(cells, delimiter=delimiter))] == (values or cells)
    assert [text for text in load.warnings if "decimal commas" not in text] == []


@pytest.mark.parametrize("written", ["{}", "{}.0", "{:,}", " {:,}.00"])
@pytest.mark.parametrize("options", [{}, {"numbers": ["x"]}])
def test_long_ids_keep_their_digits_however_they_are_written(load, written, options):
    ids = [2**53 + 1, 2**60 + 3, -(2**62) - 1]
    assert [x["x"] for x, _ in load(column(list(map(written.format, ids))), **options)] == ids


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf16_without_a_mark_and_with_many_digits(load, encoding):
    rows = load("BMI,x0,x1,x2,x3,label\n21,1,2,3,4,a\n".encode(encoding))
    assert rows == [({"BMI": 21, "x0": 1, "x1": 2, "x2": 3, "x3": 4}, "a")]


def test_utf16_whose_header_begins_without_latin_letters(load):
    name = "取引が行われた都市の正式な名前"
    assert load(column(["東京", "大阪"], name).encode("utf-16"))[0] == ({name: "東京"}, 0)


def test_a_nul_before_the_first_accent_leaves_the_encoding_open(load):
    rows = load("a,label\n" + "x\0,0\ny,1\n" * 9000 + "é,1\n")
    assert (rows[0], rows[-1], load.warnings) == (({"a": "x"}, 0), ({"a": "é"}, 1), [])


def test_pounds_as_excel_saves_them(load):
    cells = [f"£{amount:,.2f}" for amount, *_ in ROWS]
    assert [x["x"] for x, _ in load(column(cells).encode("cp1252"))] == [row[0] for row in ROWS]


def test_spaces_that_cannot_be_seen_make_no_new_category(load):
    cells = ["at door", "at\xa0door", "at\xa0 door\xa0", "at\u202fdoor", "\u200bat door"]
    assert {x["x"] for x, _ in load(column(cells))} == {"at door"}


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y %H:%M:%S.%f",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%B %d, %Y, %I:%M%p",
        "%a, %d %b %Y %H:%M:%S +0000",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%d.%m.%Y",
    ],
)
def test_times_become_iso_8601(load, form):
    times = list(pd.date_range("2024-03-01", periods=40, freq="18h" if "%M" in form else "D"))
    rows = load(column([time.strftime(form) for time in times]))
    assert [datetime.fromisoformat(x["x"]).replace(tzinfo=None) for x, _ in rows] == times
    assert load.warnings == []


@pytest.mark.parametrize(
    ("cells", "first", "other", "order"),
    [
        (["01.03.2024", "02.03.2024"], "2024-03-01", "2024-01-03", "mdy"),
        (["01/03/2024", "02/03/2024"], "2024-03-01", "2024-01-03", "mdy"),
        (["1/3/2024", "1/4/2024"], "2024-01-03", "2024-03-01", "dmy"),
    ],
)
def test_an_ambiguous_order_of_day_and_month_is_told(load, cells, first, other, order):
    assert load(column(cells))[0][0] == {"x": first}
    assert [f"--dates {order}" in text for text in load.warnings] == [True]
    assert load(column(cells), dates=order)[0][0] == {"x": other}
    assert load.warnings == []


def test_a_date_in_the_other_order_stops_the_reading(load):
    with pytest.raises(InputError, match=r"line 1502: .*month first.*'13/01/2024'.*--dates"):
        load(column(["01/01/2024"] * 1500 + ["13/01/2024"]))


@pytest.mark.parametrize("form", ["u{}", "10.0.0.{}", "1.2.{}", "{}-45-67", "it came on day {}"])
def test_ids_and_text_stay_as_they_are_without_a_warning(load, form):
    cells = [form.format(i) for i in range(10, 50)]
    assert [x["user_id"] for x, _ in load(column(cells, "user_id"))] == cells
    assert load.warnings == []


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


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_column_that_fills_late_and_an_accent_that_comes_late(load, encoding):
    rows = load(("a,late,label\n" + "1,,x\n2,,y\n" * 9000 + "3,4.5,é\n").encode(encoding))
    assert rows[-1] == ({"a": 3, "late": 4.5}, "é")


@pytest.mark.parametrize(
    ("column", "labels", "warning"),
    [
        (range(7, 47), "ab" * 20, "'x' looks like a row number"),
        (["$5", "€7"] * 20, "ab" * 20, "'x' mixes $ and €"),
        ([f"{i % 9} {'k' * (i % 2)}g" for i in range(40)], "ab" * 20, "units 'g' and 'kg'"),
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
