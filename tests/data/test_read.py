"""Every way of saving a table gives the cohort that the table itself gives."""

import numpy as np
import openpyxl
import pandas as pd
import pyreadstat
import pytest

from ipdma.data.kinds import categories
from ipdma.data.read import read_table
from ipdma.errors import DataError
from ipdma.params import limits
from ipdma.params.data import Reading
from tests.data.projects import load, participants

CLEAN = participants().to_csv(index=False, lineterminator="\n")
HEADER, *LINES = CLEAN.splitlines()
EUROPEAN = participants().to_csv(index=False, sep=";", decimal=",")


def assert_as_clean(data, **keys):
    expected, found = load(), load(data, **keys)
    pd.testing.assert_frame_equal(found.frame, expected.frame)
    assert found.studies == expected.studies == ("North", "NA", "Zürich")
    assert found.variables == expected.variables


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "data.csv"
    path.write_bytes(text.encode(encoding))
    return path


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "  "),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n"),
        CLEAN.replace("\n", "\n\n") + ",,,,,\n  \n",
        "Stroke cohort, final export\n\n" + CLEAN,
        "Exported:,2024-01-01,,,,\nRows:,90,,,,\n,,,,,\n" + CLEAN,
        "\n".join([HEADER.upper().replace(",", " ,"), *LINES]),
        participants().to_csv(quoting=1),
        participants().set_axis(range(1, 91)).to_csv(index_label=False),
        participants().astype({"age": float, "dead": float}).to_csv(index=False, float_format="%.3e"),
    ],
    ids=range(16),
)
def test_layouts_of_text(tmp_path, text):
    assert_as_clean(saved(tmp_path, text))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    assert_as_clean(saved(tmp_path, participants().to_csv(index=False, quoting=1), encoding))


def test_a_declared_encoding(tmp_path):
    path = saved(tmp_path, "city,n\nМосква,1\n", "cp1251")
    assert list(read_table(path, Reading(encoding="cp1251")).text("city")) == ["Москва"]
    with pytest.raises(DataError, match="cannot be read as `klingon`"):
        read_table(path, Reading(encoding="klingon"))


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        ("xlsx", lambda frame, path: frame.to_excel(path, index=False, startrow=2, startcol=1)),
        ("parquet", lambda frame, path: frame.astype({"weight": "float32"}).to_parquet(path)),
        ("SAV", pyreadstat.write_sav),
        ("dta", pyreadstat.write_dta),
        ("xpt", pyreadstat.write_xport),
    ],
)
def test_other_formats_whole_and_damaged(tmp_path, suffix, write):
    path = tmp_path / f"data.{suffix}"
    write(participants(), str(path))
    assert_as_clean(path)
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(DataError, match=path.name):
        read_table(path)


def test_a_workbook_with_two_tables_needs_a_sheet(tmp_path):
    path = tmp_path / "data.xlsx"
    with pd.ExcelWriter(path) as book:
        participants()[:5].to_excel(book, sheet_name="Pilot", index=False)
        participants().to_excel(book, sheet_name="Main", index=False)
    with pytest.raises(DataError, match='"Pilot", "Main"'):
        read_table(path)
    assert_as_clean(path, read={"sheet": "main"})


def test_merged_cells_belong_to_each_of_their_rows(tmp_path):
    path = tmp_path / "data.xlsx"
    participants().set_index(["centre", "age"]).to_excel(path, startrow=2, merge_cells=True)
    assert_as_clean(path)


def test_a_merged_heading_is_no_value_and_a_row_that_continues_another_is_refused(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "data.xlsx"
    for row in (["dose", "age", "drug"], [], [2.5, 60, "a"], [None, None, "b"], [], [None, 70, "c"]):
        book.active.append(row)
    for cells in ("A1:A2", "A3:A5"):
        book.active.merge_cells(cells)
    book.save(path)
    assert read_table(path).numbers("dose") == pytest.approx([2.5, 2.5, np.nan], nan_ok=True)
    book.active.merge_cells("B3:B4")
    book.save(path)
    with pytest.raises(DataError, match="Most cells in row 4"):
        read_table(path)


@pytest.mark.parametrize("kind", [object, "category"])
def test_byte_strings_are_text(tmp_path, kind):
    data = participants().assign(unused=b"\xff")
    data["centre"] = data["centre"].map(str.encode).astype(kind)
    data["sex"] = data["sex"].map(str.encode).astype(kind)
    data.to_parquet(tmp_path / "data.parquet")
    assert_as_clean(tmp_path / "data.parquet")


def test_a_file_without_a_header(tmp_path):
    assert_as_clean(saved(tmp_path, "\n".join(LINES)), read={"column_names": HEADER.split(",")})
    with pytest.raises(DataError, match="column_names"):
        read_table(saved(tmp_path, "63,1,145\n67,1,160\n"))


@pytest.mark.parametrize(
    ("text", "decimal", "expected"),
    [
        ('x,y\n"1,234.5",1\n"2,000",1\n−3,1', None, [1234.5, 2000, -3]),
        ("x;y\n1,234;1\n2;1", None, [1.234, 2]),
        ("x;y\n1.234,5;1\n1 000;1", None, [1234.5, 1000]),
        ("x;y\n1.234;0.5\n987;1", None, [1.234, 987]),
        ("x;y\n1.234;1\n987;1", ",", [1234, 987]),
        ("x,y\n?,1\n.,1\nNA,1\n,1\n.a,1\n６３,1", None, [np.nan] * 5 + [63]),
    ],
)
def test_spellings_of_numbers(tmp_path, text, decimal, expected):
    np.testing.assert_array_equal(
        read_table(saved(tmp_path, text), Reading(decimal=decimal)).numbers("x"), expected
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x;y\n1.234;1\n987;1", "fraction or thousands"),
        ('x,y\n"1,234",1\n987,1', "fraction or thousands"),
        (
            'Title\n\nx,y,z\n1,"two\nlines",1\n\nold,1,1',
            r'`x` should hold numbers, but holds "old" \(line 7 of',
        ),
        ("x,y\n1,2\ninf,2", '"inf"'),
        ("x,y,x\n1,2,3", 'more than one column called "x"'),
        ("x,y,z\n1,2,3\n4,5\n6,7,8", "Line 3 .* 2 cell"),
        ('x,y\n1,"open\n2,b\n', "Line 2 .* quotation"),
        ("x,y\n", "no rows"),
        ("", "empty"),
        ("xx,y\n1,2", "Did you mean `xx`"),
    ],
)
def test_errors_name_the_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        read_table(saved(tmp_path, text)).numbers("x")


def test_names_stay_as_written(tmp_path):
    table = read_table(saved(tmp_path, "study,y\n007,1\n7,1\n7.0,1\n1.10,1\nna ,1\nNA,1\nNA,1"))
    assert list(table.text("study")) == ["007", "7", "7", "1.10", "NA", "NA", "NA"]


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "FILE_BYTES"])
def test_limits(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(DataError, match="limit"):
        read_table(saved(tmp_path, CLEAN))


# From each file's own dictionary of labels and missing codes, as pyreadstat lists it.
@pytest.mark.parametrize(
    ("file", "column", "expected"),
    [
        ("haven_labelled-num-na.sav", "VAR00002", ["This is one", None]),
        ("haven_labelled-str.sav", "gender", ["Male", "Female"]),
        ("haven_tagged-na-double.dta", "x", ["1", "2", "3", "4", "5", None, None, None]),
        ("haven_umlauts.sav", "var1", [f"the {letter} umlaut" for letter in "äüäö"]),
        ("pyreadstat_missing_char.sav", "mychar", [None, "labeled"]),
        ("pyreadstat_missing_test.sav", "var1", [None, "2"]),
        ("pyreadstat_missing_test.dta", "var1", [None]),
        ("pyreadstat_missing_test.sas7bdat", "var7", [None]),
        ("pyreadstat_missing_test.sas7bdat", "var9", ["1"]),
        ("pyreadstat_sample.dta", "myord", ["low", "medium", "high", "low", "low"]),
        ("pyreadstat_sample_missing.sav", "mylabl", ["Male", "Female", "Male", "Female", "Male", None, None]),
        ("pyreadstat_sample_missing.sav", "mynum", ["1.1", "1.2", "-1000.3", "-1.4", "1000.3", None, None]),
    ],
)
def test_labels_and_missing_codes_of_real_files(public_data, file, column, expected):
    values = categories(read_table(public_data / "formats" / file).values(column))
    assert [None if pd.isna(value) else value for value in values] == expected


@pytest.mark.parametrize("suffix", ["sav", "dta", "sas7bdat"])
def test_real_files_agree_with_their_csv(public_data, suffix):
    table, text = (
        read_table(public_data / "formats" / f"pyreadstat_sample.{end}") for end in (suffix, "csv")
    )
    for column in ("mynum", "mylabl", "myord"):
        np.testing.assert_array_equal(table.numbers(column), text.numbers(column))


def test_a_sas_catalog_gives_the_labels(public_data):
    folder = public_data / "formats"
    reading = Reading(catalog=folder / "pyreadstat_test_formats_linux.sas7bcat")
    table = read_table(folder / "pyreadstat_test_data_linux.sas7bdat", reading)
    assert list(categories(table.values("SEXA"))) == ["Male", "Female", "Male"]


def test_an_r_file_agrees_with_its_csv(public_data):
    keys = {"study": "name", "outcome": "mort", "predictors": ["age", "motor_score", "pupil", "hypox"]}
    from_r, from_text = (load(public_data / name, **keys) for name in ("impact.rda", "impact.csv"))
    pd.testing.assert_frame_equal(from_r.frame, from_text.frame)
    assert from_r.frame["pupil"].value_counts()["None"] == 2296
