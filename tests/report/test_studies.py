"""The first stage's tables, on made-up data whose counts follow by hand."""

import numpy as np
import pandas as pd

from ipdma.analysis.characteristics import describe_participants
from ipdma.analysis.studies import describe_changes, describe_studies, trace_flow
from ipdma.report import studies as report
from ipdma.report.blocks import Figure, Table
from ipdma.report.characteristics import characteristics_tables
from ipdma.report.harmonisation import harmonisation_table
from tests.data.projects import load, participants, with_cells
from tests.stages import protected

DATA = participants(300)


def test_the_flow_adds_up_from_the_search_to_the_analysis():
    cohort = load(
        with_cells(DATA, "dead", dict.fromkeys(range(7))),
        exclude_studies={"NA": "No consent"},
        search={"identified": 20, "sought": 8, "not_provided": {"Data lost": 4}},
    )
    rows = trace_flow(cohort).table[["step", "reason", "studies", "participants"]].fillna(0)
    assert rows.to_numpy().tolist() == [
        ["Identified", "", 20, 0],
        ["Data not sought", "", 12, 0],
        ["Data sought", "", 8, 0],
        ["Data not obtained", "Data lost", 4, 0],
        ["Data not obtained", "No reason given", 1, 0],
        ["Data obtained", "", 3, 300],
        ["Excluded", "No consent", 1, 100],
        ["Eligible", "", 2, 200],
        ["Not analysed", "Outcome missing", 0, 7],
        ["Analysed", "", 2, 193],
    ]
    text, figure, _ = report.flow_diagram(trace_flow(cohort))
    assert "NA (No consent)" in text.text
    assert isinstance(figure, Figure) and "193 participants" in figure.alt


def test_a_small_exclusion_cannot_be_had_by_subtraction():
    cohort = load(with_cells(DATA, "dead", {0: "?", 1: "?"}))
    table = protected(trace_flow(cohort), cohort).table
    assert table[["participants_lower", "participants_upper"]].to_numpy().tolist() == [
        [299, 302],
        [1, 4],
        [298, 298],
    ]
    assert (
        "1 to 4"
        in harmonisation_table(protected(describe_changes(cohort), cohort))[1]
        .shown["Values made missing"]
        .tolist()
    )


def test_characteristics_agree_with_pandas():
    result = describe_participants(load(DATA))
    by_study, groups = (
        result.by_study.set_index(["variable", "level"]).sort_index(),
        DATA.groupby("centre", sort=False),
    )
    np.testing.assert_allclose(by_study.loc["age", ""][["mean", "sd"]], groups["age"].agg(["mean", "std"]))
    assert (
        by_study.loc["pupil", "None"]["count"].tolist()
        == groups["pupil"].agg(lambda x: sum(x == "None")).tolist()
    )
    assert (
        result.table.set_index("variable").loc["sex", "percent"] == 100 * (DATA["sex"] == "Male").sum() / 300
    )


def test_one_tiny_study_makes_the_total_a_range():
    cohort = load(DATA.assign(centre=np.repeat(["Tiny", "Small", "Large", "Larger"], [1, 49, 100, 150])))
    studies = protected(describe_studies(cohort), cohort)
    assert studies.table["n"].isna().tolist() == [True, False, False, False]
    assert studies.participants == (300, 303)
    by_study = protected(describe_participants(cohort), cohort).by_study.set_index("study")
    assert by_study.loc[["Tiny"], ["count", "percent", "mean", "sd"]].isna().all(axis=None)
    assert by_study.loc["Larger", "status"].eq("ok").all()


def test_a_rare_category_and_few_events_are_hidden_with_their_totals():
    rare = np.isin(DATA.index, [0, 1, *range(100, 130), *range(200, 240)])
    cohort = load(DATA.assign(smoker=rare, dead=np.roll(rare, 3)), predictors=["age", "smoker"])
    smokers = protected(describe_participants(cohort), cohort).by_study.query("variable == 'smoker'")
    assert smokers["count"].fillna(-1).tolist() == [-1, 30, 40]
    assert report.study_table(protected(describe_studies(cohort), cohort)).shown["Events"].tolist() == [
        "*",
        "30",
        "40",
        "71 to 74",
    ]


def test_hundreds_of_studies_print_a_page_and_export_all():
    data = pd.concat([DATA] * 10, ignore_index=True)
    cohort = load(data.assign(centre=data.index // 6))
    tables = [
        report.study_table(describe_studies(cohort)),
        characteristics_tables(describe_participants(cohort))[-1],
    ]
    for table in tables:
        assert isinstance(table, Table)
        assert (table.data["study"].nunique(), len(table.shown) - table.summary_rows) == (500, 30)
