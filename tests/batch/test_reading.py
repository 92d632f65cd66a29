import gzip
import io
import unicodedata
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyarrow import parquet

from loans import NAMES, REGIONS, loans, with_ids
from whyproof import WhyproofError
from whyproof.batch import FileOptions
from whyproof.batch.reading import delimited, table, text
from whyproof.batch.reading.inference import infer_features
from whyproof.batch.reading.table import Table
from whyproof.model.features import CategoricalFeature, NumericFeature


def numeric(*names, **options):
    return [NumericFeature(name, np.empty(0), **options) for name in names]


FEATURES = [*numeric(*NAMES[:2]), CategoricalFeature("region", tuple(REGIONS)), *numeric(NAMES[3])]
PAIR = numeric("a", "b")
SAVED = with_ids(loans(30))
CSV = SAVED.to_csv(index=False)


@pytest.fixture
def read(tmp_path):
    def read(content, features=FEATURES, name="rows.csv", named=True, **options):
        path = tmp_path / name
        if content is not None:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return Table(path, features, named, FileOptions(**options)).read().to_frame()

    return read


def values(frame):
    return frame.astype(object).where(frame.notna(), None).to_numpy().tolist()


def workbook(**sheets):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
            for cell in sheet[sheet.max_row] if row else ():
                cell.data_type = "s" if cell.data_type == "f" else cell.data_type
    book.save(file)
    return file.getvalue()


GERMAN = SAVED.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
HEADER, BODY = CSV.split("\n", 1)
FORMS = {
    "plain": CSV,
    "byte-order mark": CSV.encode("utf-8-sig"),
    "windows-1252": GERMAN.encode("cp1252"),
    "utf-16 with tabs": SAVED.to_csv(index=False, sep="\t").encode("utf-16"),
    "old line ends": CSV.replace("\n", "\r"),
    "no last line end": CSV.rstrip(),
    "title": "Loans; age, income\n\nExported,today\n" + CSV,
    "separator line": "sep=;\r\n" + GERMAN,
    "empty rows": f"{HEADER}\n\n,,,,,\n  \n{BODY},,,,,\n\n",
    "other names": CSV.replace("age,income", " AGE ,Income ").replace("open loans", "Open_Loans"),
    "spaces": CSV.replace(",", ", "),
    "quotes": SAVED.to_csv(index=False, quoting=1),
    "reversed": SAVED.iloc[:, ::-1].to_csv(index=False),
    "index": SAVED.to_csv(),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "lines in cells": SAVED.assign(defaulted='a\n"b",\n\nc').to_csv(index=False),
}


@pytest.mark.parametrize("piece", [24, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_rows_whatever_the_borders(read, monkeypatch, form, piece):
    monkeypatch.setattr(delimited, "PIECE", piece)
    monkeypatch.setattr(table, "BLOCK_CELLS", piece * 2)
    assert values(read(FORMS[form])) == values(loans(30))


def test_other_formats_give_the_same_rows_and_types(read):
    expected = read(CSV)
    rows = [["Loans"], [], list(SAVED), *values(SAVED)[:9], [], *values(SAVED)[9:]]
    for name, content in {
        "rows.XLSX": workbook(notes=[["about"]], rows=rows),
        "rows.parquet": SAVED.assign(nested=[[1]] * 30).to_parquet(),
        "rows.csv.gz": gzip.compress(CSV.encode()),
    }.items():
        pd.testing.assert_frame_equal(read(content, name=name), expected)


def test_whole_and_boolean_columns_keep_their_type_with_empty_cells(read):
    frame = read("a,b,c,d,e\n1,1.0,TRUE,true,1\n2,,false,,2.5\n", numeric(*"abcde"))
    assert list(map(str, frame.dtypes)) == ["int64", "Int64", "bool", "boolean", "float64"]


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=30), st.sampled_from(".,"))
def test_numbers_survive_the_round_trip(tmp_path_factory, numbers, mark):
    path = tmp_path_factory.mktemp("numbers") / "rows.csv"
    path.write_text("a;b\n" + "".join(f"{x!r};0.5\n" for x in numbers).replace(".", mark))
    assert Table(path, PAIR, True, FileOptions()).read().columns[0].tolist() == numbers


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1.234;1\n2;0,5\n", {}, [[1234, 1], [2, 0.5]]),
        ("a;b\n1.234;1\n2;0.5\n", {}, [[1.234, 1], [2, 0.5]]),
        ("a;b\n1.234;1,234\n", {"decimal": ","}, [[1234, 1.234]]),
        ("a,b\n1.234,2\n", {}, [[1.234, 2]]),
        ('a,b\n"1,234","1,234,567.5"\n', {}, [[1234, 1234567.5]]),
        ('a,b\n"1,5",2\n', {}, [[1.5, 2]]),
        ("a;b\n1\u00a0234,5;\u22122\n", {}, [[1234.5, -2]]),
        ("a,b\nNA,1e3\nnan, 2 \n", {}, [[None, 1000], [None, 2]]),
    ],
)
def test_the_whole_file_settles_the_decimal_mark(read, monkeypatch, content, options, expected):
    monkeypatch.setattr(delimited, "PIECE", 1)
    monkeypatch.setattr(table, "BLOCK_CELLS", 1)
    assert values(read(content, PAIR, **options)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        ("\n,,\n", "the file is empty"),
        (None, "there is no such file"),
        ("a,b\n", "no rows below the header"),
        ("a,c\n1,2\n", "lacks the column.s. 'b' .* 'c'"),
        ("1,2\n3,4\n", "lacks the column.s. 'a', 'b'"),
        ("a,b,b\n1,2,3\n", "'b', 'b' could each be 'b'"),
        ("T\n\na,b\n1,2\n\n3,x\n", r"column 'b', row 1 \(line 6\): 'x' is not a number"),
        ("a,b\n1,nan(1)\n", "is not a number"),
        ("a;b\n1.234;2\n", "column 'a', row 0 .*--decimal"),
        ('a,b\n"1,234",2\n', "column 'a', row 0 .*--decimal"),
        ("a;b\n0,5;2\n1;0.5\n", "column 'b', row 1 .*does not fit the decimal mark ','"),
        ("a,b\n1,2\n3\n", "line 3 has 1 cell"),
        ("a,b\n1,2,5\n", "line 2 has 3 cell"),
        ('a,b,c\n1,2,x\n1,2,"x\n3,4,y\n', "line 3 opens a quote"),
        ("id,a,b\nx,1,2\nTotal,1,2\n", "line 3 .* totals"),
        (bytes(range(256)) * 9, "not a text file"),
    ],
)
def test_bad_text_files_are_named_with_the_cause(read, content, message):
    with pytest.raises(WhyproofError, match=rf"rows\.csv: .*{message}"):
        read(content, PAIR)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("rows.xlsx", workbook(s=[["a", "b"], [1, 2]])[:-99], "not a whole, unlocked workbook"),
        ("rows.xlsx", workbook(), "empty"),
        ("rows.xlsx", workbook(s=[[], [None, "a", "b"], [None, 1, "#DIV/0!"]]), "line 3.*#DIV/0!"),
        ("rows.xlsx", workbook(s=[["a", "b"], [0.5, "1.234"]]), "column 'b'.*--decimal"),
        ("rows.xlsx", workbook(s=[["a", "b"], [1, 2]], t=[["a", "b"], [3, 4]]), "--sheet"),
        ("rows.parquet", SAVED.to_parquet()[:-9], "not a whole Parquet file"),
        ("rows.parquet", pd.DataFrame({"a": [1], "b": ["x"]}).to_parquet(), "'b', row 0: 'x'"),
        ("rows.csv.gz", gzip.compress(CSV.encode())[:-30], "cannot be read"),
        ("rows.jsonl", '{"a": 1}', "not read from JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_of_other_formats(read, name, content, message):
    with pytest.raises(WhyproofError, match=rf"{name}: .*{message}"):
        read(content, PAIR, name)


def test_a_sheet_can_be_named(read):
    book = workbook(s=[["a", "b"], [1, 2]], t=[["a", "b"], [1.234, "0,5"]])
    assert values(read(book, PAIR, "rows.xlsx", sheet="t")) == [[1.234, 0.5]]
    with pytest.raises(WhyproofError, match="no sheet 'u'"):
        read(book, PAIR, "rows.xlsx", sheet="u")


def test_parquet_keeps_exact_numbers_and_rows_without_values(read):
    file = io.BytesIO()
    columns = {"a": pa.array([0.1, None], pa.float32()), "b": [Decimal("0.3"), None]}
    parquet.write_table(pa.table(columns), file)
    frame = read(file.getvalue(), PAIR, "rows.parquet")
    assert values(frame) == [[float(np.float32(0.1)), 0.3], [None, None]]


def test_other_encodings_are_given_by_name(read, monkeypatch):
    features = [CategoricalFeature("a", ("x", "ж", "é"))]
    assert values(read("a\nж\n".encode("cp1251"), features, encoding="cp1251")) == [["ж"]]
    monkeypatch.setattr(text, "SAMPLE", 100)
    with pytest.raises(WhyproofError, match="--encoding cp1252"):
        read(("a\n" + "x\n" * 100 + "é\n").encode("cp1252"), features)
    with pytest.raises(WhyproofError, match="no encoding 'klingon'"):
        FileOptions(encoding="klingon")


def test_a_word_for_missing_is_missing_only_where_it_is_no_category(read):
    features = [CategoricalFeature("a", ("NA", "x")), CategoricalFeature("b", ("y",))]
    assert values(read("a,b\nNA,NA\n,y\n", features)) == [["NA", None], [None, "y"]]


def test_categories_that_are_numbers_or_truth_values(read):
    features = [CategoricalFeature("a", (1, 2.5)), CategoricalFeature("b", (False, True))]
    frame = read("a;b\n01;TRUE\n2,5;false\n1,0;\n", features)
    assert values(frame) == [[1, True], [2.5, False], [1, None]]


@pytest.mark.parametrize(("cell", "category"), [("1", "01"), ("male", "Male")])
def test_a_respelled_category_is_not_taken_for_an_unknown_one(read, cell, category):
    features = [CategoricalFeature("a", ("01", "Male"), accepts_other=True)]
    with pytest.raises(WhyproofError, match=f"row 1 .*'{cell}' is not .* but '{category}' is"):
        read(f"a\n01\n{cell}\n", features)


def test_unknown_labels_are_noted_or_refused_as_the_model_does(read, tmp_path):
    with pytest.raises(WhyproofError, match=r"row 2 .*'z' is not a category"):
        read("a\nx\nx\nz\n", [CategoricalFeature("a", ("x",))])
    features = [CategoricalFeature("a", ("x",), accepts_other=True)]
    file = Table(tmp_path / "rows.csv", features, True, FileOptions())
    assert file.read().columns[0].tolist() == ["x", "x", "z"]
    assert "'z'" in file.notes[0]


def test_values_that_the_model_refuses_are_placed(read):
    with pytest.raises(WhyproofError, match=r"column 'b', row 1 \(line 3\): the value is missing"):
        read("a,b\n1,2\n3,\n", numeric("a", "b", accepts_missing=False))
    with pytest.raises(WhyproofError, match=r"column 'a', row 1 .*outside"):
        read("a,b\n,2\n3,1\n", numeric("a", "b", highest=2))


def test_names_that_differ_only_in_case_stay_apart(read):
    assert values(read("A,a\n1,2\n", numeric("a", "A"))) == [[2, 1]]


@pytest.mark.parametrize(
    "content",
    [
        "1.5,2\n3,4\n",
        "1,5;2\n3;4\n",
        "Title\n\nlength,width\n1.5,2\n3,4\n",
        ",0,1\n0,1.5,2\n1,3,4\n",
        "x1,y,x0\n2,0,1.5\n4,0,3\n",
        "key,length,width\nk,1.5,2\nl,3,4\n",
    ],
)
def test_a_model_without_names_takes_columns_by_position(read, content):
    frame = read(content, numeric("x0", "x1"), named=False, ignore=("key",))
    assert values(frame) == [[1.5, 2], [3, 4]]


def test_extra_columns_are_never_guessed_away(read):
    with pytest.raises(WhyproofError, match=r"has 3 columns .* takes 2 .*--ignore"):
        read("a,b,y\n1,2,3\n", numeric("x0", "x1"), named=False)


def test_a_window_of_rows_ignores_faults_outside_it(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("a,b\nx,1\n2,3\n4,5\n6\n")
    ((rows, _),) = Table(path, PAIR, True, FileOptions()).chunks(start=1, stop=3)
    assert (values(rows.to_frame()), list(rows.index)) == ([[2, 3], [4, 5]], [1, 2])


def test_types_are_inferred_from_the_whole_column(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("a;b;c\n1,5;01;1\nNA;2;NA\n3;3;many\n")
    a, b, c = infer_features(path, FileOptions(), None)
    assert isinstance(a, NumericFeature)
    assert (b.categories, c.categories) == (("01", "2", "3"), ("1", "NA", "many"))
