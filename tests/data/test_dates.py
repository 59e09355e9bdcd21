"""Dates and durations in every format. The expected days are those that the dates were made from."""

import re
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import rdata
import xlsxwriter
from rdata.conversion.to_r import build_r_list, build_r_object

from ipdma.data import events
from ipdma.data.example import raw_example
from ipdma.data.harmonise import Harmoniser
from ipdma.data.load import load_cohort
from ipdma.data.sources import open_sources
from ipdma.errors import DataError
from tests.data import raw_values
from tests.data.projects import load, participants, settings, with_cells

DAYS = np.arange(90) * 13 + 1.0
ENTRY = pd.Series(pd.Timestamp("1968-01-03") + pd.to_timedelta(np.arange(90) * 211, "D"))
EXIT = ENTRY + pd.to_timedelta(DAYS, "D")
DATED = participants().assign(entry=ENTRY, exit=EXIT)
OUTCOME = {"column": "dead", "time": "time", "horizon": 100}


def follow_up(data, derive="exit - entry", unit=None, variables=None, **keys):
    variables = ({"time": {"derive": derive}} if derive else {}) | (variables or {})
    keys |= {"outcome": OUTCOME | {"time_unit": unit}, "variables": variables}
    given = settings(**keys)
    return events.follow_up(Harmoniser(given, open_sources(given, data)).column("time"))


def written(layout, frame=DATED):
    return frame.assign(**{name: frame[name].dt.strftime(layout) for name in ("entry", "exit")})


def counted(origin, unit):
    return DATED.assign(
        **{name: (DATED[name] - pd.Timestamp(origin)) / pd.Timedelta(1, unit) for name in ("entry", "exit")}
    )


def write_r(path, columns):
    """A data frame with these further columns, each given as its numbers and its R attributes."""
    frame = participants().assign(
        **{name: np.asarray(numbers, float) for name, (numbers, _) in columns.items()}
    )
    content = rdata.conversion.convert_python_to_r_data(
        frame.astype(dict.fromkeys(["centre", "sex", "pupil"], object))
    )
    for name, (_, attributes) in columns.items():
        column = content.object.value[list(frame).index(name)]
        column.attributes = build_r_list(
            [
                (r_symbol(key), rdata.conversion.convert_python_to_r_object(np.array(value)))
                for key, value in attributes.items()
            ]
        )
        column.info.attributes = column.info.object = True
    rdata.unparser.unparse_file(path, content)


def r_symbol(name):
    text = rdata.conversion.convert_python_to_r_object(name).value[0]
    return build_r_object(rdata.parser.RObjectType.SYM, value=text)


def r_dates(unit, attributes):
    numbers = counted("1970-01-01", unit)
    return lambda path: write_r(path, {name: (numbers[name], attributes) for name in ("entry", "exit")})


def with_format(write, origin, unit, display):
    formats = dict.fromkeys(["entry", "exit"], display)
    return lambda path: write(counted(origin, unit), str(path), variable_format=formats)


def spss_seconds(path):
    """SPSS counts from 14 October 1582."""
    frame, since = counted("1970-01-01", "s"), (date(1970, 1, 1) - date(1582, 10, 14)).total_seconds()
    frame[["entry", "exit"]] += since
    pyreadstat.write_sav(frame, str(path), variable_format={"entry": "EDATE10", "exit": "DATETIME20"})


WRITERS = {
    "iso.csv": lambda path: DATED.to_csv(path, index=False),
    "cells.xlsx": lambda path: DATED.to_excel(path, index=False),
    "times.parquet": DATED.to_parquet,
    "dates.parquet": DATED.assign(entry=ENTRY.dt.date, exit=EXIT.dt.date).to_parquet,
    "td.dta": lambda path: DATED.replace("Zürich", "Zurich").to_stata(
        path, convert_dates={"entry": "td", "exit": "tc"}
    ),
    "shown.dta": with_format(pyreadstat.write_dta, "1960-01-01", "D", "%tdDD/NN/CCYY"),
    "date.sav": spss_seconds,
    "own.sav": lambda path: pyreadstat.write_sav(DATED.assign(entry=ENTRY.dt.date), str(path)),
    "date.xpt": with_format(pyreadstat.write_xport, "1960-01-01", "D", "DATE9."),
    "time.xpt": with_format(pyreadstat.write_xport, "1960-01-01", "s", "DATETIME20."),
    "date.rds": r_dates("D", {"class": ["Date"]}),
    "time.rds": r_dates("s", {"class": ["POSIXct", "POSIXt"], "tzone": ["UTC"]}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_dates_give_days_and_years_in_every_format(tmp_path, name):
    path = tmp_path / name
    WRITERS[name](path)
    np.testing.assert_array_equal(follow_up(path, unit="days"), DAYS)
    np.testing.assert_allclose(follow_up(path, "(exit - entry) / 365.25", "years"), DAYS / 365.25, rtol=1e-11)
    since_2000 = follow_up(path, 'abs(entry - "2000-01-01")')
    np.testing.assert_array_equal(since_2000, (ENTRY - pd.Timestamp("2000-01-01")).dt.days.abs())
    with pytest.raises(DataError, match="`time` holds dates"):
        follow_up(path, "exit")


def test_studies_may_differ_in_format(tmp_path):
    for name, write in WRITERS.items():
        write(tmp_path / name)
    for order, layout in {"day.csv": "%d/%m/%Y", "month.csv": "%m/%d/%Y"}.items():
        written(layout).to_csv(tmp_path / order, index=False)
    files = {path.name: path for path in tmp_path.iterdir()}
    keys = {"outcome": OUTCOME | {"horizon": 92}, "variables": {"time": {"derive": "exit - entry"}}}
    cohort = load_cohort(settings(data=files, study=None, **keys))
    np.testing.assert_array_equal(cohort.frame["time"], np.tile(DAYS, len(files)))


@pytest.mark.parametrize(
    "layout",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d%b%Y", "%d-%b-%Y"),
        *("%d %B %Y", "%b %d, %Y", "%Y-%m-%dT08:30:00Z", "%d%b%Y:23:59:59.5", "%m/%d/%Y 1:05 PM"),
    ],
)
def test_dates_as_text(layout):
    np.testing.assert_array_equal(follow_up(written(layout)), DAYS)


def test_times_of_day_count_and_summer_time_does_not_move_a_date():
    np.testing.assert_array_equal(follow_up(DATED.assign(exit=EXIT + pd.Timedelta(hours=6))), DAYS + 0.25)
    noon = DATED.assign(
        entry=ENTRY.dt.strftime("%Y-%m-%d 12:00 AM"), exit=EXIT.dt.strftime("%Y-%m-%d 12:00 PM")
    )
    np.testing.assert_array_equal(follow_up(noon), DAYS + 0.5)
    zoned = written("%Y-%m-%dT09:00:00+01:00").assign(exit=EXIT.dt.strftime("%Y-%m-%dT09:00:00-05:00"))
    np.testing.assert_array_equal(follow_up(zoned), DAYS + 0.25)
    local = DATED.assign(
        entry=ENTRY.dt.tz_localize("Europe/London"), exit=EXIT.dt.tz_localize("Europe/London")
    )
    np.testing.assert_array_equal(follow_up(local), DAYS)


def test_an_open_order_of_day_and_month_must_be_stated():
    data = DATED.assign(entry="03/04/2020", exit="05/04/2020")
    with pytest.raises(DataError, match=r"day or the month first.*dates: day_first"):
        follow_up(data)
    assert set(follow_up(data, read={"dates": "day_first"})) == {2}
    assert set(follow_up(data, read={"dates": "month_first"})) == {61}
    with pytest.raises(DataError, match=r"should hold dates \(month first\)"):
        follow_up(written("%d/%m/%Y"), read={"dates": "month_first"})


ISO = written("%Y-%m-%d")


@pytest.mark.parametrize(
    ("data", "derive", "message"),
    [
        (written("%d/%m/%y"), "exit - entry", "century"),
        (
            with_cells(written("%d/%m/%Y"), "exit", {4: "12/31/2020"}),
            "exit - entry",
            "and with the month first",
        ),
        (with_cells(ISO, "exit", {4: "2021-02-29"}), "exit - entry", "should hold dates.*2021-02-29.*row 5"),
        (with_cells(ISO, "exit", {4: "9999-12-31"}), "exit - entry", "9999-12-31.*missing_codes"),
        (with_cells(ISO, "exit", {4: "44000"}), "exit - entry", "should hold dates.*44000"),
        (with_cells(written("%Y%m%d"), "exit", {4: "99999999"}), "exit - entry", "should hold dates"),
        (
            ISO.assign(
                exit=np.where(EXIT.dt.day > 12, written("%d/%m/%Y")["exit"], written("%Y-%d-%m")["exit"])
            ),
            "exit - entry",
            "swapped",
        ),
        (ISO.assign(entry=43831), "exit - entry", "`entry`, which holds plain numbers"),
        (ISO, "exit - 30", "a date with a number"),
        (ISO, "exit > 2020-01-01", "a date with a number"),
        (ISO, "exit + entry", "calculates with a date"),
        (ISO, "exit / 365.25", "calculates with a date"),
        (ISO, "max(exit, entry)", "holds dates"),
        (written("%Y%m%d"), "exit", "holds dates"),
    ],
)
def test_what_could_give_wrong_times_is_refused(data, derive, message):
    with pytest.raises(DataError, match=message):
        follow_up(data, derive)


@pytest.mark.parametrize("given", [{}, {"type": "categorical"}, {"type": "continuous"}, {"factor": 2}])
@pytest.mark.parametrize("layout", ["%Y-01-01", "%Y%m%d", "01/01/%y"])
def test_a_date_is_no_predictor(given, layout):
    with pytest.raises(DataError, match="`entry` holds dates"):
        load(written(layout), predictors={"entry": given})


def test_dates_are_chosen_and_compared():
    died = DATED["dead"] == 1
    data = ISO.assign(
        death=EXIT.dt.strftime("%m/%d/%Y").where(died), seen=EXIT.dt.strftime("%d/%m/%Y").mask(died)
    )
    for derive in ("first(death, seen) - entry", "if_else(missing(death), seen, death) - entry"):
        np.testing.assert_array_equal(follow_up(data, derive), DAYS)
    np.testing.assert_array_equal(follow_up(data.assign(death=None), "first(death, exit) - entry"), DAYS)
    np.testing.assert_array_equal(follow_up(data, "first(death == exit, 0)"), died)
    keys = {"variables": {"time": {"derive": 'min(exit, "2000-06-30") - entry'}}, "outcome": OUTCOME}
    closed = load(data, eligibility=[{"keep": 'entry < "2000-01-01"'}], **keys).frame["time"]
    expected = (EXIT.clip(upper=pd.Timestamp("2000-06-30")) - ENTRY).dt.days
    np.testing.assert_array_equal(closed, expected[ENTRY < "2000-01-01"])


@pytest.mark.parametrize("code", ["1900-01-01 00:00:00", "01/01/1900", "1 Jan 1900"])
def test_a_missing_code_finds_its_date_however_it_is_written(code):
    times = follow_up(with_cells(written("%d/%m/%Y"), "exit", {4: code}), missing_codes=["1900-01-01"])
    np.testing.assert_array_equal(times, np.where(np.arange(90) == 4, np.nan, DAYS))


def test_missing_codes_in_the_dates_of_stata_and_spss(tmp_path):
    expected, formats = np.where(np.arange(90) == 4, np.nan, DAYS), {"entry": "%td", "exit": "%td"}
    frame = counted("1960-01-01", "D")
    frame.loc[4, "exit"] = 99999999
    pyreadstat.write_dta(frame, str(tmp_path / "data.dta"), variable_format=formats)
    np.testing.assert_array_equal(follow_up(tmp_path / "data.dta", missing_codes=[99999999]), expected)
    frame = counted("1900-01-01", "s")
    frame[["entry", "exit"]] += 86400 * 120_000
    frame.loc[4, "exit"] = 1e14
    options = {"variable_format": dict.fromkeys(formats, "DATE11"), "missing_ranges": {"exit": [1e14]}}
    pyreadstat.write_sav(frame, str(tmp_path / "data.sav"), **options)
    np.testing.assert_array_equal(follow_up(tmp_path / "data.sav"), expected)


def test_the_months_of_stata_are_dates(tmp_path):
    frame = participants().assign(entry=720.0, exit=722.0)  # January and March 2020.
    pyreadstat.write_dta(frame, str(tmp_path / "data.dta"), variable_format={"entry": "%tm", "exit": "%tm"})
    assert set(follow_up(tmp_path / "data.dta")) == {31 + 29}


@pytest.mark.parametrize(
    ("derive", "unit", "actual"),
    [
        ("exit - entry", "years", "days"),
        ("max(exit - entry + 1, 0.5)", "Months", "days"),
        ("(exit - entry) / 365", "days", "years"),
        ("24 * (exit - entry)", "days", "hours"),
    ],
)
def test_a_unit_that_contradicts_the_dates_is_refused(derive, unit, actual):
    with pytest.raises(DataError, match=f"is in {actual}, but its unit is given as {unit}"):
        follow_up(DATED, derive, unit)


def test_a_factor_changes_the_unit_of_a_difference():
    variables = {"time": {"derive": "exit - entry", "factor": 1 / 7}}
    np.testing.assert_allclose(follow_up(DATED, None, "weeks", variables), DAYS / 7, rtol=1e-11)
    with pytest.raises(DataError, match=r"`age` comes from dates and is in days.*/ 365.25"):
        load(DATED, predictors={"age": {"derive": "exit - entry", "unit": "years"}})


HOURS = np.arange(90) * 7 + 1.0
TIMED = participants().assign(time=pd.to_timedelta(HOURS, "h"))


def excel_durations(path):
    with xlsxwriter.Workbook(path) as book:
        sheet, clock = book.add_worksheet(), book.add_format({"num_format": "[h]:mm:ss"})
        for place, name in enumerate(participants()):
            sheet.write_column(0, place, [name, *participants()[name]])
        sheet.write_column(0, place + 1, ["time", *(timedelta(hours=hours) for hours in HOURS)], clock)


def in_seconds(write, display):
    frame = participants().assign(time=HOURS * 3600)
    return lambda path: write(frame, str(path), variable_format={"time": display})


DURATION_WRITERS = {
    "data.csv": lambda path: TIMED.to_csv(path, index=False),
    "data.parquet": TIMED.to_parquet,
    "data.xlsx": excel_durations,
    "time.sav": in_seconds(pyreadstat.write_sav, "TIME8"),
    "days.sav": in_seconds(pyreadstat.write_sav, "DTIME12"),
    "data.xpt": in_seconds(pyreadstat.write_xport, "TIME10."),
    "weeks.rds": lambda path: write_r(
        path, {"time": (HOURS / 168, {"class": ["difftime"], "units": ["weeks"]})}
    ),
    "mins.rds": lambda path: write_r(
        path, {"time": (HOURS * 60, {"class": ["difftime"], "units": ["mins"]})}
    ),
}


@pytest.mark.parametrize("name", DURATION_WRITERS)
def test_durations_are_read_in_the_stated_unit_and_never_without_one(tmp_path, name):
    path = tmp_path / name
    DURATION_WRITERS[name](path)
    np.testing.assert_array_equal(follow_up(path, None, "hours"), HOURS)
    cohort = load(path, predictors={"time": {"unit": "days", "derive": "min(time, 20)"}})
    np.testing.assert_allclose(cohort.frame["time"], np.minimum(HOURS / 24, 20))
    for unit, variables in [(None, {}), ("days", {"time": {"factor": 7}})]:
        with pytest.raises(DataError, match="holds durations"):
            follow_up(path, None, unit, variables)


def test_a_missing_code_among_durations_is_in_their_own_unit():
    data = participants().assign(time=pd.to_timedelta(np.where(np.arange(90) == 4, 999, 7), "D"))
    times = follow_up(data, None, "weeks", missing_codes=[999])
    np.testing.assert_array_equal(times, np.where(np.arange(90) == 4, np.nan, 1))


def test_a_model_takes_raw_dates_and_holds_nobodys():
    frame = raw_values.raw_frame(90).assign(born=ENTRY.dt.strftime("%d/%m/%Y"), seen="2022-03-17")
    model = raw_values.saved(frame, predictors={"age": {"derive": "(seen - born) / 365.25", "unit": "years"}})
    assert set(re.findall(r"\d+[-/]\d+[-/]\d+", model.to_json())) == {"2022-01-01", "1993-01-01"}
    assert raw_example(model, {})[1]["age"] == pytest.approx(29, abs=0.01)
    patients = pd.DataFrame({"born": ["1980-03-01", None], "seen": pd.Timestamp("2020-03-01")})
    # 40 years with ten leap days, under the model's intercept of -1.5 and 0.03 a year.
    np.testing.assert_allclose(raw_values.risks(model, patients), [1 / (1 + np.exp(0.3)), np.nan])
    with pytest.raises(DataError, match="day or the month first"):
        raw_values.risks(model, patients.assign(born="01/03/1980"))


def test_a_validation_still_knows_which_inputs_are_dates(tmp_path):
    frame = raw_values.raw_frame(90).assign(born=ENTRY, seen="2022-03-17")
    model = raw_values.saved(frame, predictors={"age": {"derive": "(seen - born) / 365.25"}})
    (tmp_path / "model.json").write_text(model.to_json(), encoding="utf-8")
    keys = {"workflow": "validate", "models": {"Old": {"file": tmp_path / "model.json"}}}
    cohort = raw_values.cohort_of(frame, variables={"born": {"missing_codes": ["1900-01-01"]}}, **keys)
    np.testing.assert_allclose(cohort.frame["age"], (pd.Timestamp("2022-03-17") - ENTRY).dt.days / 365.25)
    assert cohort.history.derivations["born"].is_date and cohort.history.derivations["seen"].is_date


def test_a_model_takes_durations_in_its_own_unit():
    model = raw_values.saved(
        raw_values.raw_frame(90).assign(wait=HOURS), predictors={"wait": {"unit": "hours"}}
    )
    found = raw_values.risks(model, pd.DataFrame({"wait": [pd.Timedelta(days=1.25)]}))
    np.testing.assert_allclose(found, 1 / (1 + np.exp(1.5 - 0.1 * 30)))


def test_round_off_breaks_no_tie_and_passes_no_horizon():
    entry, years = np.arange(90) * 0.3 + 40.1, np.resize([0, 0.1, 0.3, 0.7, 0.8, 2, 5], 90)
    data = participants().assign(entry=entry, exit=entry + years / 3 + years / 3 + years / 3)
    assert (data["exit"] - entry != years).sum() > 30
    np.testing.assert_array_equal(follow_up(data), years)


def test_times_equal_the_horizons_and_landmarks_that_they_stand_for():
    named = [2 / 3, 5 / 3, 1 / 7, 1 / 7 + 1 / 9]
    data = participants().assign(time=np.resize(named, 90) * (1 + np.resize([-1e-14, 0, 1e-14], 90)))
    data[OUTCOME["column"]] = np.resize([1, 1, 0], 90)
    keys = {"horizons": [5 / 3], "landmarks": {"times": [1 / 7], "window": 1 / 9}}
    cohort = load(data, outcome=OUTCOME | {"horizon": 2 / 3}, **keys)
    np.testing.assert_array_equal(cohort.frame["time"], np.resize(named, 90))


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_times_that_really_differ_stay_apart_in_any_unit(scale):
    data = participants().assign(time=(1 + np.arange(90) * 1e-6) * scale)
    assert len(set(follow_up(data, None))) == 90
