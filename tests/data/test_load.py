"""Harmonising, the outcome, the flow and the queries, on made-up data whose answers follow by hand."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from ipdma.data.load import load_cohort
from ipdma.errors import DataError
from ipdma.params import limits, load_params
from tests.data.projects import load, participants, queries, settings, with_cells

DATA = participants()
IN_ZURICH = DATA["centre"] == "Zürich"
DIED = {"column": "dead", "event": 1}
SURVIVAL = {"column": "status", "time": "age", "horizon": 50, "event": 1}


def test_kinds_follow_the_data_and_the_settings():
    data = DATA.assign(
        arm=[1, 2, 2] * 30,
        gcs=["1/2", "3", "4", "5/6", "3"] * 18,
        size=[">50", "<=20", "20-50", "20-50", ">50", ">50"] * 15,
    )
    scored = {"scores": {"Both": 1, "One": 2, "None": 3}}
    predictors = {
        "age": None,
        "sex": {"reference": "male"},
        "pupil": scored,
        "arm": None,
        "gcs": None,
        "size": None,
    }
    variables = load(data, predictors=predictors, workflow="validate").variables
    assert [(variable.kind, variable.levels, variable.scores) for variable in variables.values()] == [
        ("continuous", (), ()),
        ("binary", ("Male", "Female"), (0, 1)),
        ("scored", ("Both", "One", "None"), (1, 2, 3)),
        ("binary", ("1", "2"), (1, 2)),
        ("categorical", ("1/2", "3", "4", "5/6"), ()),
        ("categorical", ("<=20", "20-50", ">50"), ()),
    ]


def test_spellings_are_one_value():
    male = DATA.index[DATA["sex"] == "Male"]
    cohort = load(with_cells(DATA, "sex", {male[0]: "male ", male[1]: "MALE"}))
    pd.testing.assert_frame_equal(cohort.frame, load().frame)
    assert any("merged" in step.action for step in cohort.history.steps)


def test_rows_are_sorted_by_study_in_the_order_of_the_data():
    shuffled = DATA.iloc[np.arange(90).reshape(3, 30).T.ravel()]
    pd.testing.assert_frame_equal(load(shuffled).frame, load().frame)


def test_studies_with_their_own_names_codes_and_units_are_brought_into_line(tmp_path):
    north, other, zurich = (rows for _, rows in DATA.groupby("centre", sort=False))
    north.to_csv(tmp_path / "north.csv", index=False)
    other.assign(weight=other["weight"] * 4, sex=other["sex"].str[0]).rename(
        columns={"age": "years"}
    ).to_parquet(tmp_path / "other.parquet")
    coded = zurich.assign(sex=np.where(zurich["sex"] == "Male", 1.0, 2.0))
    pyreadstat.write_sav(
        coded, str(tmp_path / "zurich.sav"), variable_value_labels={"sex": {1: "Male", 2: "Female"}}
    )
    files = {"North": "north.csv", "NA": "other.parquet", "Zürich": "zurich.sav"}
    own = {
        "age": {"source": "years"},
        "weight": {"factor": 0.25},
        "sex": {"map": {"M": "Male", "F": "Female"}},
    }
    data = {name: tmp_path / file for name, file in files.items()}
    cohort = load_cohort(settings(data=data, studies={"NA": {"variables": own}}))
    pd.testing.assert_frame_equal(cohort.frame, load().frame, check_categorical=False)
    assert [step.column for step in cohort.history.steps if step.studies == ("NA",)] == [
        "age",
        "weight",
        "sex",
    ]


def test_derived_columns_use_harmonised_inputs():
    data = with_cells(DATA.assign(height=170), "height", {0: 999, 1: 0})
    cohort = load(
        data,
        outcome={"column": "old", "derive": "age > 55"},
        predictors={"bmi": {"derive": "weight / height ^ 2"}},
        variables={"Height": {"missing_codes": 999, "factor": 0.01}},
    )
    np.testing.assert_allclose(cohort.frame["bmi"], [np.nan, np.nan, *DATA["weight"][2:] / 1.7**2])
    assert cohort.frame["old"].tolist() == (DATA["age"] > 55).tolist()
    assert [step.made_missing for step in cohort.history.steps if step.made_missing] == [(1,), (1,)]


def test_the_flow_accounts_for_every_row():
    data = with_cells(
        with_cells(DATA.assign(id=[0, *range(89)]), "dead", {5: None}), "weight", {6: "?", 7: None}
    )
    data = with_cells(data.assign(age=np.where(DATA.index % 10 == 9, 10, DATA["age"])), "age", {2: None})
    cohort = load(
        pd.concat([data, data[:4].assign(centre="Pilot", age="unreadable")]),
        id={"column": "id", "repeated": "keep_first"},
        eligibility=[{"keep": "age >= 18", "reason": "Children"}],
        exclude_studies={"pilot": "No consent"},
        missing={"method": "complete_case"},
    )
    assert [(step.reason, sum(step.counts.values())) for step in cohort.history.exclusions] == [
        ("No consent", 4),
        ("Children", 9),
        ("Eligibility unknown, with age missing", 1),
        ("A further row of the same participant", 1),
        ("Outcome missing", 1),
        ("A predictor missing", 2),
    ]
    assert (sum(cohort.history.supplied.values()), len(cohort.frame), cohort.analysed.sum()) == (94, 79, 76)


@pytest.mark.parametrize(("method", "kept"), [("auto", 3), ("within_study", 2), ("complete_case", 2)])
def test_a_study_without_a_predictor_is_imputed_or_excluded_by_name(method, kept):
    cohort = load(DATA.assign(weight=DATA["weight"].mask(IN_ZURICH)), missing={"method": method})
    assert len(cohort.studies) == kept
    assert [step.emptied for step in cohort.history.exclusions] == [("Zürich",)] * (3 - kept)
    assert ("Zürich", "weight", "Not recorded for anyone") in queries(cohort)


def test_study_facts_from_columns_settings_and_a_file(tmp_path):
    (tmp_path / "facts.csv").write_text(
        "centre,Year\nnorth,1991\nNA,2003\nZürich,?\nElsewhere,1\n", encoding="utf-8"
    )
    cohort = load(
        DATA.assign(design=np.where(IN_ZURICH, "RCT", "Cohort")),
        study_facts=tmp_path / "facts.csv",
        study_covariates=["design", "year"],
        studies={"Zürich": {"facts": {"year": 2010}}},
    )
    assert cohort.study_facts.to_dict("list") == {
        "year": [1991, 2003, 2010],
        "design": ["Cohort", "Cohort", "RCT"],
    }


@pytest.mark.parametrize(
    ("column", "fact", "expected"),
    [([1.5, 2, 3], 5, [1.5, 2, 5]), (["RCT", "Cohort", "?"], "rct", ["RCT", "Cohort", "RCT"])],
)
def test_a_declared_fact_overrules_only_its_own_study(column, fact, expected):
    data = with_cells(DATA.assign(u=np.repeat(column, 30)), "u", {89: column[0]})
    cohort = load(data, study_facts=["u"], studies={"Zürich": {"facts": {"u": fact}}})
    assert [str(value).upper() for value in cohort.study_facts["u"]] == [
        str(value).upper() for value in pd.Series(expected)
    ]


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        (["M", "F"], {"eligibility": [{"keep": "s != 'Male'"}]}),
        (["M", "F"], {"eligibility": [{"keep": "s == 'Male'"}]}),
        (["Male", "Female"], {"studies": {"North": {"eligibility": [{"keep": "s != 'M'"}]}}}),
        (["Male", "Female"], {"eligibility": [{"keep": "s in ['Male', 'Femael']"}]}),
        (["yes", "no"], {"eligibility": [{"keep": "s != true"}]}),
        (["M", "F"], {"predictors": {"man": {"derive": "s == 'Male'"}}}),
        (
            ["H", "F"],
            {"eligibility": [{"keep": "s != 'H'"}], "variables": {"s": {"map": {"H": "M", "F": "F"}}}},
        ),
    ],
)
def test_a_slip_in_a_compared_word_is_refused_with_the_values(values, keys):
    with pytest.raises(DataError, match=r'compares `s` with "\w+", but its values are "\w+", "\w+"'):
        load(DATA.assign(s=values * 45), **keys)


@pytest.mark.parametrize(
    ("values", "word", "given"),
    [
        (["M", "F"], "unsure", {}),
        (["I", "II"], "III", {}),
        (["M", "F"], "Male", {"levels": ["M", "F", "Male"]}),
    ],
)
def test_any_other_word_that_nobody_has_is_noted(values, word, given):
    cohort = load(
        DATA.assign(s=values * 45), eligibility=[{"keep": f"s != '{word}'"}], variables={"s": given}
    )
    assert [step.column for step in cohort.history.steps if f'Nobody has "{word}"' in step.action] == ["s"]


def test_a_published_formula_may_name_a_category_that_nobody_has():
    models = {"M": {"intercept": -1, "coefficients": {"age": 0.01, "sex == 'M'": 0.5}}}
    steps = load(workflow="validate", predictors=[], models=models).history.steps
    assert [step.column for step in steps if 'Nobody has "M"' in step.action] == ["sex"]


def test_a_word_of_one_study_is_no_slip_in_the_others():
    data = DATA.assign(s=np.where(IN_ZURICH & (DATA.index % 5 == 0), "Males", "Male"))
    cohort = load(data, eligibility=[{"keep": "s != 'Males'"}], studies={"North": {"missing_codes": [999]}})
    assert len(cohort.frame) == 84 and not any("Nobody has" in step.action for step in cohort.history.steps)


def test_settings_without_effect_are_said_to_have_none():
    predictors = {
        "age": {"out_of_range": "missing"},
        "weight": {"out_of_range": "missing", "range": [0, 200]},
    }
    cohort = load(predictors=predictors, missing={"method": "complete_case", "imputations": 20})
    idle = [step.column for step in cohort.history.steps if "no effect" in step.action]
    assert idle == ["missing.imputations", "age"]


def test_a_study_may_lack_a_covariate():
    cohort = load(DATA.assign(year=np.where(IN_ZURICH, np.nan, DATA.index // 30)), study_covariates=["year"])
    assert cohort.study_facts["year"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("values", "event", "said"),
    [
        (["Yes", "No", "No"], 1, '"Yes" as the event; "No" as no event'),
        (["FALSE", "TRUE", "yes"], 0, '"FALSE" as the event; "TRUE", "yes" as no event'),
        ([1, 0, 2], 1, '"1" as the event; "0", "2" as no event'),
        (["Dead", "Home", "Ward"], "dead", '"Dead" as the event; "Home", "Ward" as no event'),
    ],
)
def test_values_besides_the_event_are_no_event_and_the_report_says_so(values, event, said):
    cohort = load(DATA.assign(dead=values * 30), outcome={"column": "dead", "event": event})
    assert cohort.frame["dead"].tolist() == [1, 0, 0] * 30
    assert [step.action for step in cohort.history.steps] == [f"Read {said}"]


def test_a_rare_value_of_the_outcome_is_not_named():
    data = with_cells(DATA.assign(dead=["Dead", "Home"] * 45), "dead", {1: "Prison"})
    (step,) = load(data, outcome={"column": "dead", "event": "Dead"}).history.steps
    assert step.action == 'Read "Dead" as the event; "Home" and rarer values as no event'


@pytest.mark.parametrize(
    ("cells", "further"),
    [
        ({0: "Rare", 1: "RARE"}, {}),
        (dict(enumerate(["Rare", "Rarer"] * 3)), {"Other": 6}),
        (dict.fromkeys(range(5), "Only here"), {"Only here": 5}),
    ],
)
def test_a_rare_category_is_merged_and_never_named(cells, further):
    cohort = load(with_cells(DATA, "pupil", cells))
    counts = cohort.frame["pupil"].value_counts()
    assert counts.sum() == 90
    assert counts.drop(["Both", "One", "None"]).to_dict() == further
    assert "rare" not in repr((cohort.history.steps, cohort.variables, cohort.coding)).lower()
    assert any("merged" in step.action for step in cohort.history.steps) == ("Only here" not in further)


def test_one_study_can_validate():
    cohort = load(study=None, predictors={}, workflow="validate")
    assert (len(cohort.studies), cohort.analysed.sum()) == (1, 90)


def test_competing_events_are_kept_apart_once_declared_and_zero_times_work():
    data = with_cells(DATA.assign(status=[0, 1, 2] * 30), "age", {0: 0})
    cohort = load(data, outcome=SURVIVAL | {"competing": 2}, predictors=["weight"])
    assert cohort.frame["status"].tolist() == [0, 1, 2] * 30
    assert (cohort.endpoint.kind, cohort.frame["age"][0]) == ("competing_risks", 0)


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (with_cells(DATA, "age", {4: "old"}), {}, r'`age` should hold numbers, but holds "old" \(row 5'),
        (DATA.assign(age=DATA["age"].astype(str) + " kg"), {}, "looks like a measurement"),
        (DATA.assign(age=DATA["age"].astype(str) + " years"), {}, "holds durations. Give it the `unit`"),
        (with_cells(DATA, "sex", {0: "M"}), {}, '"Male" may be the same as "M"'),
        (
            with_cells(DATA, "sex", {0: "X"}),
            {"predictors": {"sex": {"map": {"Male": 1, "Female": 0}}}},
            'no entry in `map` for "X"',
        ),
        (
            DATA.assign(x=[0, 1, 2] * 30),
            {"predictors": {"x": {"map": {1: 0, 2: 1}}}},
            'no entry in `map` for "0"',
        ),
        (
            with_cells(DATA, "age", {4: 999}),
            {"predictors": {"age": {"range": [18, 100]}}},
            'range of 18 to 100, but holds "999"',
        ),
        (DATA.assign(dead=DATA["dead"] + 1), {}, "which value is the event"),
        (DATA.assign(dead=[0, 1, 2] * 30), {}, "which value is the event"),
        (
            DATA.assign(dead=["Y", "N", "N", "U", "N"] * 18),
            {"outcome": {"column": "dead", "event": "Y"}},
            '"U".*non_event',
        ),
        (DATA.assign(dead=DATA["dead"] + 1), {"outcome": {"column": "dead", "event": "yes"}}, "Nobody has"),
        (DATA.assign(dead=[0, 1, 9] * 30), {"outcome": DIED}, 'may not mean “no event”: "9"'),
        (with_cells(DATA, "dead", {4: "died"}), {"outcome": DIED}, r'"died" \(row 5'),
        (DATA.assign(dead=DATA["dead"] + IN_ZURICH), {"outcome": DIED}, "coded in two ways"),
        (
            DATA.assign(design=np.where(IN_ZURICH, None, DATA["centre"] + "!")),
            {"model": {"separate_by": "design"}},
            'missing for "Zürich"',
        ),
        (DATA.assign(status=[0, 1, 2] * 30), {"outcome": SURVIVAL, "predictors": ["sex"]}, "`competing`"),
        (
            with_cells(DATA.assign(status=DATA["dead"]), "age", {0: -1}),
            {"outcome": SURVIVAL, "predictors": ["sex"]},
            "negative",
        ),
        (
            DATA.assign(status=DATA["dead"]),
            {"outcome": SURVIVAL | {"horizon": 80}, "predictors": ["sex"]},
            "follows anyone",
        ),
        (
            DATA.assign(status=DATA["dead"]),
            {"outcome": SURVIVAL | {"horizon": 5}, "predictors": ["sex"]},
            "No event occurs",
        ),
        (DATA.assign(centre="One"), {}, "two studies or more"),
        (with_cells(DATA, "centre", {3: None}), {}, "names no study .* row 4"),
        (
            DATA.assign(sum=DATA["age"] + DATA["weight"]),
            {"predictors": ["age", "sex", "weight", "sum"]},
            "`age`, `weight`, `sum` are collinear",
        ),
        (DATA.assign(x=1), {"predictors": ["x"]}, "same value for every"),
        (DATA.assign(x=IN_ZURICH), {"predictors": ["x"]}, "only between studies"),
        (DATA, {"study_covariates": ["sex"]}, "one value for each study"),
        (DATA, {"predictors": ["dead"]}, "part of the outcome"),
        (DATA, {"predictors": {"a": {"derive": "b"}, "b": {"derive": "a"}}}, "circle"),
        (DATA, {"exclude_studies": {"Nort": "?"}}, "Did you mean `North`"),
        (DATA, {"studies": {"North": {"variables": {"agee": {"factor": 2}}}}}, "Did you mean `age`"),
        (DATA, {"variables": {"wieght": {"factor": 2}}}, "Did you mean `weight`"),
        (DATA, {"eligibility": [{"keep": "sex == 1"}]}, 'compared with "1"'),
        (DATA, {"eligibility": [{"keep": "agee > 1"}]}, "no column `agee`"),
        (DATA, {"search": {"sought": 2}}, "does not add up"),
    ],
    ids=range(33),
)
def test_errors_name_the_column_and_the_way_out(data, keys, message):
    with pytest.raises(DataError, match=message):
        load(data, **keys)


def test_all_problems_come_at_once():
    data = with_cells(DATA.assign(dead=DATA["dead"] + 1), "age", {4: "old"})
    with pytest.raises(DataError, match=r"(?s)3 problems.*`wieght`.*`dead`.*`age`"):
        load(data, predictors=["age", "wieght"])


@pytest.mark.parametrize("limit", ["STUDIES", "LEVELS", "TERMS"])
def test_limits(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 2)
    with pytest.raises(DataError, match="limit"):
        load()


@pytest.mark.parametrize(
    ("column", "values", "text"),
    [
        ("weight", DATA["weight"].mask(DATA.index == 89, 999), "missing-value code"),
        ("weight", DATA["weight"].mask(DATA.index == 89, 7500), "far from all others"),
        ("weight", DATA["weight"].mask(IN_ZURICH, 0), "Zeros"),
        ("weight", DATA["weight"].mask(IN_ZURICH, DATA["weight"] * 2.2), "another unit"),
        ("weight", DATA["weight"].mask(DATA.index > 85), "Over 10% missing"),
        (
            "sex",
            DATA["sex"].mask(IN_ZURICH, DATA["sex"].map({"Male": "Man", "Female": "Woman"})),
            "no other study has",
        ),
        ("sex", DATA["sex"].mask(DATA.index == 89, "Unknown"), "means missing"),
        ("dead", DATA["dead"].mask(IN_ZURICH, 0), "Nobody has the event"),
    ],
)
def test_odd_values_raise_a_query_for_their_study(column, values, text):
    assert not queries(load())
    found = {query for query in queries(load(DATA.assign(**{column: values}))) if query[0] == "Zürich"}
    assert [query[1] for query in found if text in query[2]] == [column]


def test_repeated_participants_raise_a_query():
    twice = pd.concat([DATA, DATA[-1:]])
    assert queries(load(twice)) == {("Zürich", "", "A row repeats another in every column")}
    assert queries(load(twice.assign(id=twice.index % 30), id="id")) == {
        ("Zürich", "", "A participant id is repeated")
    }


# Counted from the files with R's table().
@pytest.mark.parametrize(
    ("name", "studies", "analysed", "events"),
    [
        ("heart", 4, 920, 509),
        ("ist_countries", 36, 19435, 1781),
        ("ist_hospitals", 466, 19435, 1781),
        ("great", 26, 11135, 3335),
    ],
)
def test_the_examples_load(public_data, name, studies, analysed, events):
    path = Path(__file__).parents[2] / "params" / f"{name}.yml"
    files = load_params(path).data
    if isinstance(files, dict):
        data = {study: public_data / "heart" / file.name for study, file in files.items()}
    else:
        data = public_data / files.name
    roster = load_cohort(load_params(path, data=data)).roster
    assert (len(roster.studies), roster.n.sum(), roster.events.sum()) == (studies, analysed, events)
