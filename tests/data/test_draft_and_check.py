import numpy as np
import pytest

from ipdma.data.check import check_project
from ipdma.data.draft import draft_params
from ipdma.data.load import load_cohort
from ipdma.errors import DataError, IpdmaError, ParamsError
from ipdma.params import load_params
from ipdma.run.foresee import foresee
from tests.data.projects import participants, queries, settings, with_cells


def drafted(folder, data, *arguments, **options):
    (folder / "draft.yml").write_text(
        draft_params([data], *arguments, params_folder=folder, **options), encoding="utf-8"
    )
    return load_cohort(load_params(folder / "draft.yml"))


def test_the_draft_leaves_out_ids_copies_and_giveaways(tmp_path):
    data = participants(600).rename(columns={"weight": "weight: #1 {kg}", "sex": "null"})
    data = data.assign(
        row=range(600), months=data["age"] * 12, alive=1 - data["dead"], site=data["centre"] + "!"
    )
    data.to_csv(tmp_path / "my data: 1.csv", index=False)
    cohort = drafted(tmp_path, tmp_path / "my data: 1.csv", "centre", "dead")
    assert cohort.predictors == ("age", "weight: #1 {kg}", "null", "pupil")


def test_the_draft_takes_a_file_for_each_study(tmp_path):
    data = participants(600).set_index("centre")
    files = [tmp_path / f"final_{name}.txt" for name in data.index.unique()]
    for file, (_, rows) in zip(files, data.groupby("centre", sort=False), strict=True):
        rows.to_csv(file, index=False, header=False)
    text = draft_params(files, None, "dead", params_folder=tmp_path, columns=list(data))
    (tmp_path / "draft.yml").write_text(text, encoding="utf-8")
    cohort = load_cohort(load_params(tmp_path / "draft.yml"))
    assert (cohort.studies, cohort.predictors) == (
        ("North", "NA", "Zürich"),
        ("age", "weight", "sex", "pupil"),
    )


def test_the_draft_asks_for_the_event(tmp_path):
    participants().to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(ParamsError, match="--event"):
        drafted(tmp_path, tmp_path / "data.csv", "centre", "pupil")
    assert drafted(tmp_path, tmp_path / "data.csv", "centre", "pupil", event=["None"]).roster.events.sum() > 0


@pytest.mark.parametrize(
    ("file", "study", "outcome", "options"),
    [
        ("impact.rda", "name", "mort", {}),
        ("ist.csv", "COUNTRY", "ID14", {}),
        ("heart.csv", "hospital", "num", {"event": ["1", "2", "3", "4"]}),
        ("great_simulated.csv", "centre", "afib", {}),
        ("dvt.csv", "study", "dvt", {}),
        ("ovarian_curated.csv", "study", "vital_status", {"event": ["deceased"], "time": "days_to_death"}),
    ],
)
def test_drafts_of_public_data_load_as_they_are(tmp_path, public_data, file, study, outcome, options):
    predictors = drafted(tmp_path, public_data / file, study, outcome, **options).predictors
    assert len(predictors) > 5
    assert not {"HOSPNUM", "CNTRYNUM", "sample_name", "unique_patient_ID"} & set(predictors)


def test_check_tries_the_published_models(tmp_path):
    participants().to_csv(tmp_path / "data.csv", index=False)
    models = {"Old": {"intercept": -1, "coefficients": {"pupil": 0.5}}}
    with pytest.raises(IpdmaError, match="Old"):
        check_project(
            settings(data=tmp_path / "data.csv", workflow="validate", models=models), tmp_path, foresee
        )


def test_check_writes_each_owners_queries_even_when_it_fails(tmp_path):
    data = with_cells(participants().assign(id=[f"P{row}" for row in range(90)]), "age", {61: 430})
    data.to_csv(tmp_path / "data.csv", index=False)
    keys = {"data": tmp_path / "data.csv", "id": "id"}
    with pytest.raises(DataError, match="range of 18 to 100"):
        check_project(settings(**keys, predictors={"age": {"range": [18, 100]}}), tmp_path, foresee)
    (sheet,) = (tmp_path / "queries").iterdir()
    assert "line 63 of data.csv, id P61: 430" in sheet.read_text(encoding="utf-8")

    checked = check_project(settings(**keys, predictors=["sex"]), tmp_path, foresee)
    assert "90 participants in 3 studies" in checked.summary
    assert not sheet.exists()


def two_endpoints(names):
    """Relapse and death, which often follows it, beside predictors with misleading names."""
    rng, data = np.random.default_rng(2), participants(900).drop(columns="dead")
    relapse, end = rng.exponential(900, 900), rng.uniform(300, 3000, 900)
    death = np.minimum(relapse + rng.exponential(700, 900), rng.exponential(5000, 900))
    smoker = rng.integers(0, 2, 900)
    data = data.assign(
        smoking=smoker,
        smoking_years=smoker * rng.integers(1, 40, 900),
        er_status=rng.integers(0, 2, 900),
        prior_relapse=rng.integers(0, 2, 900),
        prothrombin_time=rng.normal(12, 1, 900).round(1),
    )
    last = np.minimum(death, end)
    later = [np.minimum(relapse, last).round(), (relapse < last) * 1, last.round(), (death < end) * 1]
    return data.assign(**dict(zip(names, later, strict=True))), list(data)[1:]


@pytest.mark.parametrize(
    ("names", "is_timed"),
    [
        (["rtime", "recur", "dtime", "death"], True),
        (["v1", "v2", "v3", "v4"], True),
        (["mi_days", "mi", "daysToEnd", "end"], False),
        (["time1", "status1", "time2", "status2"], False),
    ],
)
@pytest.mark.parametrize("place", [0, 2])
def test_the_draft_leaves_out_other_endpoints_and_says_why(tmp_path, names, is_timed, place):
    data, baseline = two_endpoints(names)
    data.to_csv(tmp_path / "data.csv", index=False)
    time, outcome = names[place : place + 2]
    cohort = drafted(tmp_path, tmp_path / "data.csv", "centre", outcome, time=time if is_timed else None)
    assert list(cohort.predictors) == baseline
    assert not [query for query in cohort.history.queries if "May not be known" in query.text]
    assert f"# {names[2 - place]}: # looks like a follow-up time" in (tmp_path / "draft.yml").read_text()


def test_check_queries_predictors_that_come_after_baseline(tmp_path):
    data, _ = two_endpoints(["v1", "v2", "v3", "v4"])
    dead = data["v4"] == 1
    data = data.assign(
        ward=np.where(dead & (data.index % 2 == 0), 3, data.index % 3),
        autopsy=data["weight"].where(dead) + data.index % 7,
        left=np.where(dead, 1, 20) + data.index % 20,
    )
    later = ["v1", "v2", "ward", "autopsy", "left"]
    outcome = {"column": "v4", "time": "v3", "horizon": 1000}
    cohort = load_cohort(settings(outcome=outcome, predictors=["age", "sex", *later]), data)
    assert {column for _, column, text in queries(cohort) if "May not be known" in text} == set(later)


def test_the_draft_of_the_burns_data_takes_all_that_is_known_on_admission(tmp_path, public_data):
    cohort = drafted(tmp_path, public_data / "burn1000.csv", "facility", "death", event=["Dead"])
    assert cohort.predictors == ("age", "gender", "race", "tbsa", "inh_inj", "flame")


def with_endings(folder, values, **columns):
    data = participants(600).drop(columns="dead").assign(status=np.resize(values, 600))
    data = data.assign(**({"time": np.arange(600) % 97 + 1} | columns))
    data.to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


@pytest.mark.parametrize(
    ("values", "options", "censored", "competing"),
    [
        ([0, 1, 2], {"event": ["1"]}, ("0",), ("2",)),
        ([0, 1, 2, 3], {"event": ["2"]}, ("0",), ("1", "3")),
        ([0, 1], {}, ("0",), ()),
        ([0, 1, 2], {"competing": ["2"]}, ("0",), ("2",)),
        ([0, 1, 2], {"event": ["1"], "censored": ["2"]}, ("2", "0"), ()),
        ([1, 2, 3], {"event": ["1"], "censored": ["3"]}, ("3",), ("2",)),
        ([1, 2, 3], {"event": ["1"], "competing": ["3"]}, ("2",), ("3",)),
        ([0, 1, 2, 9], {"event": ["1"], "missing": ["9"]}, ("0",), ("2",)),
        (["Alive", "Relapse", "Other death"], {"event": ["relapse"]}, ("Alive",), ("Other death",)),
    ],
)
def test_the_draft_says_how_follow_up_ended(tmp_path, values, options, censored, competing):
    cohort = drafted(tmp_path, with_endings(tmp_path, values), "centre", "status", time="time", **options)
    outcome = load_params(tmp_path / "draft.yml").outcome
    assert (outcome.censored, outcome.competing) == (censored, competing)
    assert cohort.roster.n.sum() == (450 if 9 in values else 600)
    text = (tmp_path / "draft.yml").read_text()
    assert ("rules this one out" in text) == bool(competing and "competing" not in options)
    assert "time_unit: # FILL IN" in text


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2, 3], {}, "--censored.*--competing"),
        ([0, 1, 2, 9], {}, "--missing"),
        ([0, 1, 2, 3], {"competing": ["2"]}, "--censored.*--competing"),
        (["1", "alive", "moved"], {}, "--censored.*--competing"),
        ([0, 1, 2], {"competing": ["3"]}, "holds only"),
        ([0, 1, 2], {"competing": ["1"]}, "both name"),
        ([0, 1, 2], {"start": "age"}, "columns of dates"),
    ],
)
def test_the_draft_asks_for_options_where_the_codes_are_unclear(tmp_path, values, options, message):
    with pytest.raises(ParamsError, match=message):
        drafted(
            tmp_path, with_endings(tmp_path, values), "centre", "status", event=["1"], time="time", **options
        )


def test_advice_on_a_setting_says_that_no_draft_was_written(tmp_path):
    data = with_endings(tmp_path, [0, 1], time=["soon", *range(599)])
    with pytest.raises(DataError, match=r"(?s)soon.*wrote nothing"):
        drafted(tmp_path, data, "centre", "status", time="time")


@pytest.mark.parametrize(("unit", "days"), [(None, 1), ("years", 365.25)])
def test_the_draft_takes_follow_up_from_two_dates(tmp_path, unit, days):
    first, length = np.datetime64("2019-12-20") + np.arange(600), np.arange(600) % 97
    data = with_endings(
        tmp_path, [0, 1, 2], born=first - 9000, **{"first day": first, "time": first + length}
    )
    options = {"event": ["1"], "time": "time", "time_unit": unit}
    with pytest.raises(ParamsError, match="--start-date"):
        drafted(tmp_path, data, "centre", "status", **options)
    cohort = drafted(tmp_path, data, "centre", "status", start="first day", **options)
    np.testing.assert_allclose(cohort.frame[cohort.endpoint.time], length / days)
    assert cohort.endpoint.time_unit == (unit or "days")
    assert "# born: # a date" in (tmp_path / "draft.yml").read_text()
