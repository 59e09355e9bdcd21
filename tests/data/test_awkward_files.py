"""Ordinary files that are easily misread. Every expected value is the one that the test wrote."""

from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pyreadstat
import pytest
import xlsxwriter

from ipdma.data.harmonise import Harmoniser
from ipdma.data.load import load_cohort
from ipdma.data.read import read_table
from ipdma.data.review.sheet import Sheet
from ipdma.data.sources import open_sources
from ipdma.errors import DataError, ParamsError
from ipdma.params import Params
from ipdma.params.data import Reading
from ipdma.params.load import load_params
from tests.data.projects import load, participants, settings

PEOPLE = participants()
SEX = {"sex": {1: "Male", 2: "Female"}}


def saved(path, frame, **options):
    writers = {
        ".csv": lambda: frame.to_csv(path, index=False),
        ".xlsx": lambda: frame.to_excel(path, index=False),
        ".parquet": lambda: frame.to_parquet(path),
        ".sav": lambda: pyreadstat.write_sav(frame, str(path), **options),
        ".dta": lambda: pyreadstat.write_dta(frame, str(path), **options),
    }
    writers[path.suffix]()
    return path


def steps(cohort):
    return [step.action for step in cohort.history.steps]


def with_rows(frame, *rows):
    return pd.concat([frame.astype(object), pd.DataFrame(rows, dtype=object)], ignore_index=True)


def labelled_and_plain(tmp_path, frame, labels, **keys):
    files = {
        "A": saved(tmp_path / "a.sav", frame, variable_value_labels=labels),
        "B": saved(tmp_path / "b.csv", frame),
    }
    return load_cohort(settings(data=files, study=None, **keys))


def test_codes_without_labels_need_a_map_beside_a_file_that_has_them(tmp_path):
    frame = PEOPLE.assign(sex=PEOPLE["sex"].map({"Male": 1, "Female": 2}))
    with pytest.raises(DataError, match=r"`sex` has no label for .* of b\.csv.*1 is Male"):
        labelled_and_plain(tmp_path, frame, SEX)
    opposite = {"B": {"variables": {"sex": {"map": {1: "Female", 2: "Male"}}}}}
    sex = labelled_and_plain(tmp_path, frame, SEX, studies=opposite).frame["sex"].to_numpy()
    assert list(sex[:90]) == list(PEOPLE["sex"])
    assert (sex[:90] != sex[90:]).all()


def test_labels_that_one_file_lacks_are_not_lent_to_it(tmp_path):
    frame = PEOPLE.assign(sex=(PEOPLE["sex"] == "Male") * 1, ill=np.arange(90) % 3 // 2)
    labels = {"sex": {0: "Female", 1: "Male"}, "ill": {0: "No", 1: "Yes"}, "age": {79: "79 or over"}}
    cohort = labelled_and_plain(tmp_path, frame, labels, predictors=["sex", "ill", "age"])
    assert [variable.levels for variable in cohort.variables.values()] == [("0", "1"), ("No", "Yes"), ()]
    assert ("sex", ("B",)) in [
        (each.column, each.studies) for each in cohort.history.steps if "no labels" in each.action
    ]


def test_repeated_names_and_margin_notes_matter_only_if_used(tmp_path):
    frame = pd.concat(
        [PEOPLE, pd.DataFrame([["yes", "no", "ask Ann"]], columns=["Done?", "Done?", ""])], axis=1
    )
    path = saved(tmp_path / "data.xlsx", frame)
    pd.testing.assert_frame_equal(load(path).frame, load().frame)
    with pytest.raises(DataError, match=r'more than one column called "Done\?"'):
        load(path, predictors=["Done?"])


@pytest.mark.parametrize(
    ("suffix", "display", "day", "code"),
    [("dta", "%td", 21915, -9), ("dta", "%td", 21915, 99999999), ("sav", "DATE11", 13797216000, 999)],
)
def test_a_missing_code_among_dates_is_named_as_it_is_stored(tmp_path, suffix, display, day, code):
    frame = PEOPLE.assign(seen=[code] + [day] * 89)
    path = saved(tmp_path / f"data.{suffix}", frame, variable_format={"seen": display})
    assert len(load(path).frame) == 90
    given = settings(variables={"seen": {"missing_codes": [code]}, "days": {"derive": 'seen - "2019-12-30"'}})
    days = Harmoniser(given, open_sources(given, path)).column("days").numbers
    np.testing.assert_array_equal(days, [np.nan] + [2] * 89)


def with_formulas(path, results):
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Notes").write(0, 0, "Invented")
        sheet = book.add_worksheet("Data")
        sheet.write_row(1, 1, ["age", "dead", "old"])
        for row, (age, result) in enumerate(zip([50, 70], results, strict=True), start=2):
            sheet.write_row(row, 1, [age, 1])
            sheet.write_formula(row, 3, f"=IF(B{row + 1}>60,1,0)", None, result)
    return path


def test_formulas_that_were_never_calculated_are_refused_where_they_are_used(tmp_path):
    zeros, empty = with_formulas(tmp_path / "zeros.xlsx", [0, 0]), tmp_path / "empty.xlsx"
    openpyxl.load_workbook(zeros).save(empty)
    for table in map(read_table, (zeros, empty)):
        assert list(table.numbers("age")) == [50, 70]
        with pytest.raises(DataError, match=r"`old` in .* never calculated"):
            table.numbers("old")
    assert list(read_table(with_formulas(tmp_path / "done.xlsx", [0, 1])).numbers("old")) == [0, 1]


@pytest.mark.parametrize("decimal", [None, ",", "."])
def test_typed_numbers_never_depend_on_a_decimal_mark(tmp_path, decimal):
    frame = pd.DataFrame({"x": [2.125, 3.125, "NA"], "mixed": [2.125, "1,5", 7], "y": ["1,5", "2", "3"]})
    decimals = frame.assign(x=[Decimal("2.125"), Decimal("3.125"), None], mixed=["2,125", "1,5", "7"])
    for data in (frame, saved(tmp_path / "data.xlsx", frame)):
        table = read_table(data, Reading(decimal=decimal))
        np.testing.assert_array_equal(table.numbers("x"), [2.125, 3.125, np.nan])
        assert list(table.take(np.array([2, 1, 0])).numbers("mixed")) == [7, 1.5, 2.125]
    table = read_table(saved(tmp_path / "data.parquet", decimals), Reading(decimal=decimal))
    np.testing.assert_array_equal(table.numbers("x"), [2.125, 3.125, np.nan])


def test_long_ids_with_a_gap_stay_distinct(tmp_path):
    columns = {"id": [2**60 + 1, None, 2**60 + 2], "lists": [[1], None, [2, 3]]}
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "data.parquet")
    first, gap, second = read_table(tmp_path / "data.parquet").identifiers("id")
    assert first != second and gap == -1


def test_a_duration_keeps_its_whole_days(tmp_path):
    frame = PEOPLE.assign(delay=np.resize([1, 25, 49], 90) * 3600)
    path = saved(tmp_path / "data.sav", frame, variable_format={"delay": "TIME8"})
    hours = load(path, predictors={"delay": {"unit": "hours"}}).frame["delay"]
    np.testing.assert_allclose(hours[:3], [1, 25, 49])


SUMS = {"age": PEOPLE["age"].mean(), "dead": 45}


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@pytest.mark.parametrize(
    ("rows", "kinds"),
    [
        ([{"centre": "Total", "dead": 45}], ["a total"]),
        ([SUMS], ["a total"]),
        ([{"centre": "All patients"} | SUMS], ["a total"]),
        ([{"centre": "Mean", "age": 54.1}, {"sex": "Sum:", "dead": 45}], ["a total"]),
        (
            [SUMS, {"centre": "* Weighed at admission"}, {"centre": "Note:", "age": "in years"}],
            ["a total", "a note"],
        ),
    ],
)
def test_totals_and_notes_are_no_participants(tmp_path, suffix, rows, kinds):
    path = saved(tmp_path / f"data.{suffix}", with_rows(PEOPLE, *rows))
    keys = {"outcome": {"column": "died", "derive": "dead > 0"}}
    pooled = load(path, **keys)
    pd.testing.assert_frame_equal(pooled.frame, load(**keys).frame)
    each = load_cohort(settings(data={"A": path, "B": path}, study=None, **keys))
    assert each.history.supplied == {"A": 90, "B": 90}
    for cohort in (pooled, each):
        left_out = {step.split(":")[0] for step in steps(cohort) if "Left out" in step}
        assert left_out == {f"Left out as {kind}" for kind in kinds}


def test_subtotals_go_but_a_trial_called_total_stays():
    subtotal = pd.DataFrame([{"centre": "North Total", "dead": 15}])
    cohort = load(pd.concat([PEOPLE[:30], subtotal, PEOPLE[30:].replace("Zürich", "TOTAL")]))
    assert cohort.history.supplied == {"North": 30, "NA": 30, "TOTAL": 30}
    assert "Left out as a total: row 31 of the data frame" in steps(cohort)


@pytest.mark.parametrize(
    "last",
    [{"centre": "North"}, dict(PEOPLE.iloc[0], pupil="Total"), dict(PEOPLE.iloc[0], age=PEOPLE["age"].sum())],
)
def test_an_odd_last_participant_stays(last):
    assert sum(open_sources(settings(), with_rows(PEOPLE, last)).supplied.values()) == 91


@pytest.mark.parametrize("suffix", ["sav", "dta", "parquet"])
def test_empty_rows_of_typed_files_are_left_out_and_reported(tmp_path, suffix):
    path = saved(tmp_path / f"data.{suffix}", PEOPLE.reindex([*range(40), -1, *range(40, 90), -2]))
    cohort = load(path)
    pd.testing.assert_frame_equal(cohort.frame, load().frame)
    assert f"Left out as empty: row 41 of data.{suffix}, and 1 more" in steps(cohort)


def test_a_footnote_is_no_study_of_a_review(tmp_path):
    table = pd.DataFrame({"study": ["Ames 2015", "Berg", "Cole 2018"], "n": [100, 200, 300], "c": 0.7})
    path = saved(tmp_path / "review.xlsx", with_rows(table, {"study": "NR, not reported"}))
    keys = {"workflow": "review", "data": path, "study": "study", "columns": {"n": "n", "c": "c"}}
    sheet = Sheet(Params.model_validate(keys | {"variables": {"study": {"map": {"Berg": "Berg 2016"}}}}))
    assert list(sheet.studies) == ["Ames 2015", "Berg 2016", "Cole 2018"]
    assert sheet.source().changes == (
        "Left out as a note: row 5 of review.xlsx",
        "study: Recoded: Berg as Berg 2016",
    )


CODES = ["250.1", "250.10", "401.9"]
DIAGNOSED = PEOPLE.assign(icd=np.resize(CODES, 90))


@pytest.mark.parametrize(
    ("given", "levels"),
    [
        ("{type: categorical}", CODES),
        ("{reference: 250.10}", ["250.10", "250.1", "401.9"]),
        ("{levels: [401.9, 250.10, 250.1]}", CODES[::-1]),
        ("{scores: {250.1: 0, 250.10: 1.50, 401.9: 2}}", CODES),
    ],
)
def test_codes_that_differ_in_a_last_zero_stay_apart(tmp_path, given, levels):
    saved(tmp_path / "a.csv", DIAGNOSED)
    saved(tmp_path / "b.csv", DIAGNOSED.replace("250.1", "250.10"))
    text = f"data: {{A: a.csv, B: b.csv}}\noutcome: dead\npredictors:\n  icd: {given}"
    (tmp_path / "params.yml").write_text(text)
    cohort = load_cohort(load_params(tmp_path / "params.yml"))
    assert list(cohort.variables["icd"].levels) == levels
    assert cohort.frame["icd"].value_counts().to_dict() == {"250.1": 30, "250.10": 90, "401.9": 60}


def test_such_codes_are_refused_where_they_would_merge():
    variables = {"icd": {"type": "categorical"}}
    with pytest.raises(DataError, match="Put a letter before"):
        load(DIAGNOSED, predictors={"x": {"derive": 'icd == "250.10"'}}, variables=variables)
    with pytest.raises(DataError, match="Put a letter before"):
        load(DIAGNOSED, predictors={"icd": {"map": dict(zip(CODES, "abc", strict=True))}})
    with pytest.raises(DataError, match="Store the codes as text"):
        load(DIAGNOSED.astype({"icd": float}), predictors={"icd": {"levels": CODES}})


def test_other_spellings_of_a_number_still_merge():
    data = PEOPLE.assign(grade=np.resize(["1", "1.0", "2.00", "2.0", "3"], 90), dose=DIAGNOSED["icd"])
    cohort = load(data, predictors={"grade": {"type": "categorical"}, "dose": {}})
    assert [variable.levels for variable in cohort.variables.values()] == [
        ("1", "2", "3"),
        ("250.1", "401.9"),
    ]


@pytest.mark.parametrize("kind", [object, "category"])
def test_checked_is_yes(kind):
    ticked = pd.Series(np.resize(["Checked", "Unchecked", "Unchecked"], 90), dtype=kind)
    cohort = load(
        PEOPLE.assign(ill=ticked, dead=PEOPLE["dead"].map({0: "Unchecked", 1: "Checked"})), predictors=["ill"]
    )
    assert cohort.variables["ill"].levels == ("Unchecked", "Checked")
    assert list(cohort.frame["dead"]) == list(PEOPLE["dead"])


def test_a_map_renames_and_joins_studies():
    given = {"site": {"source": "centre", "map": {"north": "Oslo", "NA": "Oslo"}}}
    cohort = load(study="site", variables=given, studies={"Oslo": {"facts": {"design": "RCT"}}})
    assert cohort.history.supplied == {"Oslo": 60, "Zürich": 30}
    assert "Recoded: north as Oslo, NA as Oslo" in steps(cohort)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"variables": {"centre": {"map": {"Nort": "Oslo"}}}}, "Did you mean `North`"),
        ({"variables": {"centre": {"map": {"North": None}}}}, "exclude_studies"),
        ({"variables": {"centre": {"derive": "age > 50"}}}, "only a `source` and a `map`"),
        ({"id": "weight", "predictors": ["age"], "variables": {"weight": {"factor": 2}}}, "as it stands"),
    ],
)
def test_no_setting_of_the_study_or_the_id_is_ignored(keys, message):
    with pytest.raises(DataError, match=message):
        load(**keys)


@pytest.mark.parametrize(("word", "is_on"), [("no", False), ("Off", False), ("yes", True), ("false", False)])
def test_switches_take_yes_and_no(tmp_path, word, is_on):
    (tmp_path / "params.yml").write_text(f"bootstrap: {word}\ncandidates: {word}\nselection: no")
    given = load_params(tmp_path / "params.yml")
    assert (bool(given.bootstrap), bool(given.candidates), given.selection) == (is_on, is_on, None)


IS_MALE = (PEOPLE["sex"] == "Male").to_numpy()


def coded(tmp_path, *codings):
    """A file for each pair of codes for male and female. A third item says that it has no labels."""
    files = {}
    for study, (male, female, *plain) in zip("AB", codings, strict=True):
        frame = PEOPLE.assign(sex=np.where(IS_MALE, male, female))
        labels = {} if plain else {"sex": {male: "Male", female: "Female"}}
        files[study] = saved(tmp_path / f"{study}.sav", frame, variable_value_labels=labels)
    return {"data": files, "study": None}


@pytest.mark.parametrize(
    "keys",
    [
        {"predictors": {"sex": {"map": {1: "Man", 2: "Woman"}}}},
        {"predictors": {"sex": {"missing_codes": [2]}}},
        {"predictors": {"male": {"derive": "sex == 1"}}},
        {"predictors": {"male": {"derive": "2 - sex"}}},
        {"predictors": ["age"], "eligibility": [{"keep": "sex == 1"}]},
    ],
)
def test_no_setting_for_all_studies_goes_by_codes_that_they_use_in_opposite_ways(tmp_path, keys):
    with pytest.raises(DataError, match=r"of A\.sav.*cannot go by the codes"):
        load_cohort(settings(**coded(tmp_path, (1, 2), (2, 1)), **keys))


@pytest.mark.parametrize(
    ("male", "own"),
    [
        ({"derive": 'sex == "Male"'}, {}),
        ({"source": "sex", "map": {"Male": 1, "Female": 0}}, {}),
        ({"source": "sex", "map": {1: 1, 2: 0}}, {"map": {1: 0, 2: 1}}),
        ({"derive": "sex == 1"}, {"derive": "sex == 2"}),
        ({"derive": "sex == 1"}, {"map": {0: 1, 1: 0}}),
    ],
)
def test_labels_or_a_studys_own_settings_join_opposite_codes(tmp_path, male, own):
    keys = {"predictors": {"male": male}, "studies": {"B": {"variables": {"male": own}}}}
    cohort = load_cohort(settings(**coded(tmp_path, (1, 2), (2, 1)), **keys))
    assert list(cohort.frame["male"] == "1") == [*IS_MALE] * 2


def test_a_map_for_all_studies_may_list_each_ones_codes_but_not_contradict_a_file(tmp_path):
    predictors = {"sex": {"map": {0: "Female", 1: "Male", 2: "Female"}}}
    cohort = load_cohort(settings(**coded(tmp_path, (1, 2), (1, 0)), predictors=predictors))
    assert list(cohort.frame["sex"] == "Male") == [*IS_MALE] * 2
    with pytest.raises(DataError, match="cannot go by the codes"):
        load_cohort(settings(**coded(tmp_path, (2, 1), (1, 2, "plain")), predictors=predictors))


def test_two_codings_of_two_categories_are_no_measurement(tmp_path):
    with pytest.raises(DataError, match=r'`sex` has no label for "0" .* of B\.sav'):
        load_cohort(settings(**coded(tmp_path, (1, 2), (1, 0, "plain"))))


def test_zero_for_yes_is_not_lost_beside_a_file_without_labels(tmp_path):
    with pytest.raises(DataError, match="0 is Yes"):
        labelled_and_plain(tmp_path, PEOPLE, {"dead": {0: "Yes", 1: "No"}})


def test_labels_that_are_numbers_are_the_values(tmp_path):
    grade = np.arange(90) % 4
    labels = {"grade": {code + 1: str(code) for code in range(4)}}
    path = saved(tmp_path / "data.dta", PEOPLE.assign(grade=grade + 1), variable_value_labels=labels)
    cohort = load(path, predictors={"grade": {"levels": [0, 1, 2, 3]}})
    assert list(cohort.frame["grade"].astype(int)) == list(grade)
    assert len(load(path, eligibility=[{"keep": "grade >= 2"}]).frame) == sum(grade >= 2)
    assert "Labels read in place of their codes, since some are numbers" in steps(cohort)


def test_one_of_two_such_codes_can_be_the_event():
    cohort = load(DIAGNOSED, outcome={"column": "icd", "event": ["250.10"]})
    assert list(cohort.frame["icd"]) == list(DIAGNOSED["icd"] == "250.10")


def test_such_codes_are_refused_in_an_undeclared_column_too_where_one_is_named():
    with pytest.raises(DataError, match="Put a letter before"):
        load(DIAGNOSED, eligibility=[{"keep": 'icd != "250.10"'}])
    with pytest.raises(DataError, match="Put a letter before"):
        load(DIAGNOSED, predictors={"icd": {"map": {"250.1": "a", "401.9": "b"}}})
    assert len(load(DIAGNOSED, eligibility=[{"keep": 'icd != "401.9"'}]).frame) == 60


MEANS, SPREADS = ({name: of(PEOPLE[name]) for name in ("age", "weight", "dead")} for of in (np.mean, np.std))


@pytest.mark.parametrize(
    "rows",
    [
        [{"centre": "Mean"} | MEANS, {"centre": "SD"} | SPREADS],
        [{"centre": "Total", "dead": 45}, {"centre": "%", "dead": 50}, {"centre": "Made by hand"}],
        [MEANS],
    ],
)
def test_a_block_of_statistics_is_nobody(rows):
    assert open_sources(settings(study=None), with_rows(PEOPLE, *rows)).supplied == {"Study": 90}


def test_a_total_above_the_table_is_nobody():
    data = with_rows(PEOPLE, {"centre": "Total", "dead": 45}).iloc[[90, *range(90)]]
    assert open_sources(settings(study=None), data).supplied == {"Study": 90}


@pytest.mark.parametrize("last", [SPREADS, dict(PEOPLE.iloc[0])])
def test_other_rows_under_a_total_are_refused(last):
    with pytest.raises(DataError, match=r"total in row 91 .* so row 92"):
        open_sources(settings(study=None), with_rows(PEOPLE, MEANS, last))


@pytest.mark.parametrize(
    "last", [{"id": 90, "age": 50, "remark": "Total recovery"}, {"remark": "SD", "age": 50}]
)
def test_a_remark_or_initials_make_no_total(last):
    data = with_rows(PEOPLE.drop(columns="centre").assign(id=range(90), remark=""), last)
    assert open_sources(settings(study=None), data).supplied == {"Study": 91}


@pytest.mark.parametrize("separator", [",", "\t"])
def test_ditto_marks_swallow_no_rows(tmp_path, separator):
    path = tmp_path / "data.csv"
    path.write_text('age,note,dead\n50,fell,1\n51,",0\n52,,1\n53,",0\n'.replace(",", separator))
    with pytest.raises(DataError, match="joins lines 3 to 5"):
        read_table(path)
    path.write_text('age,note,dead\n50,"fell, twice,\nat home, alone",1\n51,,0\n'.replace(",", separator))
    assert list(read_table(path).numbers("age")) == [50, 51]


def test_a_dotted_code_does_not_make_thousands_a_fraction(tmp_path):
    (tmp_path / "data.csv").write_text("weight;icd;volume\n72,5;250.1;980\n80,1;401.9;1.200\n")
    with pytest.raises(DataError, match="a fraction or thousands"):
        read_table(tmp_path / "data.csv").numbers("volume")


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"AGE": {"factor": 2}}, "Spell them alike"),
        ({"dead": {"map": {0: 0, 1: 1, "m": 0, "M": 1}}}, 'two targets for "m"'),
    ],
)
def test_no_setting_is_lost_to_another_that_differs_in_case(variables, message):
    with pytest.raises(DataError, match=message):
        load(variables=variables)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("predictors: {sex: {map: {1:Male, 2:Female}}}", "`1:Male` has no value"),
        ("studies: {A: {facts: {country: Korea, Republic of}}}", "`Republic of` has no value"),
        ("stages: {files: {tables: .}}", "name each file"),
    ],
)
def test_slips_that_would_pass_for_settings_are_refused(tmp_path, text, message):
    (tmp_path / "params.yml").write_text(text)
    with pytest.raises(ParamsError, match=message):
        load_params(tmp_path / "params.yml")
