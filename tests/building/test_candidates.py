from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ipdma.analysis.building.candidates import pool_prognostic_value, tabulate_by_outcome
from ipdma.analysis.characteristics import describe_participants
from ipdma.report.building.candidates import by_outcome_table, value_table
from tests.building.invented import project
from tests.stages import protected


def test_prognostic_value_agrees_with_glm_and_metafor(data, from_r):
    value = pool_prognostic_value(*project(data, ["x0", "x1", "x2"], candidates={"adjust_for": "x0"}))
    own = value.table[value.table["term"] == "x1"]
    assert list(own["analysis"]) == ["unadjusted", "adjusted"]
    assert_allclose(own[["estimate", "tau", "i2"]].to_numpy().ravel(), from_r["prognostic_value"], atol=1e-3)


def test_small_studies_do_not_shrink_a_candidate_s_ratio():
    """The true log odds ratio is 1. Pooling these studies' own estimates gives about 0.7."""
    rng, study = np.random.default_rng(0), np.repeat(np.arange(150), 30)
    x = rng.normal(size=(2, len(study)))
    y = rng.random(len(study)) < expit(rng.normal(-2, 0.3, 150)[study] + x[0] + 0.5 * x[1])
    small = pd.DataFrame({"study": study, "x0": x[0], "x1": x[1], "y": y * 1})
    value = pool_prognostic_value(*project(small, ["x0", "x1"], candidates=True))
    adjusted = value.table.set_index(["term", "analysis"]).loc["x0", "adjusted"]
    assert np.log(adjusted["estimate"]) == pytest.approx(1, abs=0.1)
    assert "one-stage" in value_table(value).caption


def test_a_study_gives_nothing_for_a_candidate_that_it_never_measured(data):
    cohort, settings = project(data, ["x0", "x1"], candidates=True)
    frame = cohort.frame.assign(x1=cohort.frame["x1"].mask(cohort.study == "S0"))
    fillings = [{"x1": values} for values in np.random.default_rng(1).normal(size=(2, 300))]
    table = pool_prognostic_value(replace(cohort, frame=frame, fillings=fillings), settings).table
    assert list(table["n_studies"]) == [4, 3, 4, 3]


def test_the_table_by_outcome_counts_and_averages(data):
    table = tabulate_by_outcome(project(data, ["age", "stage"])[0]).table
    assert list(table["n"].dropna()) == list(data.groupby(["stage", "y"]).size())
    assert list(table["mean"].dropna()) == pytest.approx(list(data.groupby("y")["age"].mean()))


def test_a_small_count_is_hidden_with_those_that_would_reveal_it(data):
    data.loc[[*data.index[data["y"] == 1][:2], *data.index[data["y"] == 0][:20]], "stage"] = "IV"
    cohort, settings = project(data, ["stage"], candidates=True)
    described = protected(tabulate_by_outcome(cohort), cohort)
    hidden = described.table[described.table["status"] == "hidden"]
    assert hidden[["n", "percent"]].isna().all(axis=None)
    assert hidden[["level", "event"]].to_numpy().tolist() == [["IV", 1]]
    assert described.table["n"].isna().all()
    # Only the first study has that stage, so its odds ratio would give the count back.
    shown = value_table(protected(pool_prognostic_value(cohort, settings), cohort)).shown
    assert shown.iloc[-1, 2] == "*"


def test_totals_that_would_reveal_a_study_s_events_are_left_out(data):
    data.loc[data["study"] == "S0", "y"] = [1] * 2 + [0] * 298
    cohort = project(data, ["stage"])[0]
    block = by_outcome_table(protected(tabulate_by_outcome(cohort), cohort))
    assert block.data["n"].isna().all() and block.data["percent"].notna().all()
    assert list(block.shown.columns[1:]) == ["Without the outcome", "With the outcome"]


def test_one_study_s_few_missing_values_cannot_be_worked_out(data):
    data.loc[[0, 1, *range(300, 360)], "male"] = np.nan
    cohort = project(data, ["male"])[0]
    assert protected(tabulate_by_outcome(cohort), cohort).table["n"].isna().all()


def test_the_outcomes_do_not_add_up_to_a_total_that_the_characteristics_hide(data):
    data.loc[[0, 300], "stage"] = np.nan
    cohort = project(data, ["stage"])[0]
    overall, table = (
        own.table for own in protected([describe_participants(cohort), tabulate_by_outcome(cohort)], cohort)
    )
    hidden = overall["level"][overall["status"] == "hidden"]
    assert len(hidden) and table["n"][table["level"].isin(hidden)].isna().all()


def test_a_tiny_study_without_gaps_hides_no_count_of_them(data):
    data.loc[range(300, 360), "male"] = np.nan
    data.loc[data.index[data["y"] == 0][:2], "study"] = "S9"
    table = tabulate_by_outcome(project(data, ["male"])[0]).table
    assert (table["status"] == "ok").all()
