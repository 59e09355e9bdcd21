import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure as Drawing

from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.disclosure import Census
from ipdma.disclosure.gate import release
from ipdma.disclosure.rounding import Checked
from ipdma.errors import DataError
from ipdma.report.blocks import Export, Figure, Table


def make_cohort():
    """Three studies of 40, of which C has only two events."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 80, 120).astype(float),
            "bmi": random.normal(26, 4, 120).round(1),
            "sex": pd.Categorical(random.choice(["F", "M"], 120)),
            "died": np.concatenate([np.arange(40) < events for events in (15, 20, 2)]).astype(float),
        }
    )
    study = pd.Categorical(np.repeat(["A", "B", "C"], 40))
    return Cohort(frame, study, np.ones(120, bool), Endpoint("died", "Death"), {}, (), pd.DataFrame())


COHORT = make_cohort()
ROWS = COHORT.frame.assign(study=COHORT.study)


def released(data, shown=None):
    return release(Table("mine", "Mine", data, shown), Census(COHORT))


def test_a_protected_study_loses_its_numbers_in_data_and_in_print():
    data = ROWS.groupby("study").agg(events=("died", lambda died: int(died.sum())), rate=("died", "mean"))
    table = released(data, shown=data.astype(str))
    assert table.shown is None
    assert table.data["status"].tolist() == ["ok", "ok", "hidden"]
    assert table.data["events"].tolist()[:2] == [15, 20]
    assert table.data.loc[2, ["events", "rate"]].isna().all()
    assert "1 to 4" in table.note


def test_counts_written_as_text_are_hidden_too():
    data = pd.DataFrame({"study": ["A", "C"], "design": ["Trial", "Trial"], "deaths": ["15 (38%)", "2 (5%)"]})
    assert released(data).data.iloc[1].dropna().tolist() == ["C", "Trial", "hidden"]


def test_a_total_cannot_give_a_hidden_count_back():
    data = pd.DataFrame({"study": ["A", "B", "C", "Total"], "events": [15, 20, 2, 37]})
    assert released(data).data["events"].isna().tolist() == [False, False, True, True]


def test_a_cross_table_with_a_small_cell_is_refused():
    with pytest.raises(DataError, match="counts from 1 to 4"):
        released(pd.crosstab(ROWS["sex"], ROWS["age"] > 77))


def test_small_groups_of_participants_are_refused():
    counts = ROWS[ROWS.study == "C"].groupby("died").agg(n=("age", "size"), age=("age", "mean")).reset_index()
    with pytest.raises(DataError, match="counts from 1 to 4"):
        released(counts)


@pytest.mark.parametrize(
    "data",
    [
        ROWS,
        ROWS.head(3),
        ROWS.sample(7, random_state=1).reset_index(drop=True),
        ROWS.nlargest(1, "age")[["age"]],
        ROWS.head(5).assign(risk=0.1, status="alive"),
        ROWS.rename(columns=str.upper),
        ROWS.assign(status="ok"),
        ROWS.head(9).assign(status="hidden", n=100),
        ROWS.rename(columns={"age": "years", "sex": "gender", "died": "end"}).assign(status="ok"),
        ROWS.head(40)[["age"]].set_axis(["years"], axis=1).assign(kind=["a", "b"] * 20),
        Checked(ROWS),
        ROWS.nlargest(5, "age")
        .set_axis(["years", "index", "gender", "end", "centre"], axis=1)
        .reset_index(drop=True),
        ROWS.head(10).astype(str),
        ROWS.head(5).T,
        ROWS.groupby("sex")["age"].describe(),
        pd.DataFrame({"risk": np.linspace(0, 1, 120)}),
    ],
)
def test_participants_rows_are_refused(data):
    with pytest.raises(DataError, match="participants' rows"):
        released(data)


@pytest.mark.parametrize(
    "data",
    [
        ROWS.groupby("sex")[["age", "died"]].mean().reset_index(),
        ROWS.groupby(["sex", "died"]).size().reset_index(name="n"),
        ROWS[ROWS.study != "C"].groupby("study", observed=True)[["age"]].median().reset_index(),
        pd.DataFrame({"age": [40.0, 60.0], "risk": [0.1, 0.2]}),
        pd.DataFrame({"model": ["a", "b"] * 60, "risk": np.linspace(0, 1, 120)}),
        ROWS.head(0),
        pd.DataFrame({"study": ["A", "B"], "median age": ROWS["age"][:2], "median bmi": ROWS["bmi"][:2]}),
    ],
)
def test_summaries_pass_unchanged(data):
    assert released(data).data is data


def test_labels_in_the_index_are_kept():
    assert released(ROWS.groupby("sex")[["age"]].mean()).data["sex"].tolist() == ["F", "M"]


def test_a_status_column_does_not_mark_a_table_as_checked():
    data = pd.DataFrame({"study": ["A", "C"], "deaths": [15, 2], "status": "ok"})
    assert released(data).data.fillna(-1).to_numpy().tolist() == [["A", 15, "ok"], ["C", -1, "hidden"]]


def test_a_table_that_the_roster_has_emptied_keeps_its_columns():
    data = COHORT.roster.withhold(pd.DataFrame({"study": ["A", "C"], "age": [50.5, 61.2]}))
    assert released(data).data.fillna(-1).to_numpy().tolist() == [["A", 50.5, "ok"], ["C", -1, "hidden"]]


def test_a_share_that_stands_for_a_few_is_hidden():
    data = pd.DataFrame({"study": ["A", "B"], "share": [3 / 40, 12 / 40]})
    assert released(data).data["status"].tolist() == ["hidden", "ok"]


def test_rows_cannot_be_printed_beside_a_harmless_file():
    with pytest.raises(DataError, match="participants' rows"):
        released(pd.DataFrame({"mean": [50.0]}), shown=ROWS.head(6))


def test_a_scatter_of_the_participants_is_refused_and_a_curve_is_not():
    scatter, curve = Drawing(), Drawing()
    scatter.subplots().scatter(ROWS["age"], ROWS["died"])
    curve.subplots().plot(np.arange(30, 70), np.linspace(0, 1, 40))
    assert release(Figure("curve", "", curve, ""), Census(COHORT))
    with pytest.raises(DataError, match="a point for each participant"):
        release(Figure("scatter", "", scatter, ""), Census(COHORT))


def test_round_estimates_that_are_as_many_as_a_studys_participants_pass():
    values = ROWS["age"].iloc[40:80].sample(40, replace=True, random_state=0).to_numpy()
    drawing = Drawing()
    drawing.subplots().plot(values, np.arange(40))
    assert release(Figure("forest", "", drawing, ""), Census(COHORT))
    assert released(Checked({"estimate": values}))


def test_a_review_has_nothing_to_protect():
    block = Export("mine", pd.DataFrame({"study": ["A"], "events": [2]}))
    assert release(block, None) is block
