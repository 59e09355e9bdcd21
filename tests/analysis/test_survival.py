"""Follow-up, horizons, landmarks and proportional hazards, against the simulation's known truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError

from ipdma.analysis.final_model import fit_final_model, saved_model
from ipdma.analysis.follow_up import describe_follow_up
from ipdma.analysis.horizons import pool_horizons
from ipdma.analysis.landmarks import fit_landmarks
from ipdma.analysis.proportional_hazards import check_proportional_hazards
from ipdma.analysis.studies import describe_studies
from ipdma.data.load import load_cohort
from ipdma.errors import FitError
from ipdma.params import Params
from ipdma.params.survival import Landmarks
from ipdma.report import follow_up as follow_up_report
from ipdma.report import over_time
from ipdma.report.blocks import Table
from ipdma.stats.scales import CLOGLOG
from ipdma.stats.variants import Structure
from tests.stages import protected
from tests.weibull import cohort_of, estimates, simulate, true_risk


@pytest.fixture(scope="module")
def data():
    return simulate(np.random.default_rng(1))


@pytest.fixture(scope="module")
def cohort(data):
    return cohort_of(data)


def uncensored(follow_up="horizon", **event_times):
    """Studies of 60, in which everyone else is followed to 7."""
    parts = []
    for study, times in event_times.items():
        time = np.append(times, np.full(60 - len(times), 7.0))
        columns = {"a": np.sin(np.arange(60)), "b": np.arange(60) % 2, "time": time, "event": (time < 7) * 1}
        parts.append(pd.DataFrame({"study": study, **columns}))
    return cohort_of(pd.concat(parts, ignore_index=True), follow_up)


def test_every_pooled_risk_is_near_the_truth(data, cohort):
    for name, start, end, *limits in estimates(cohort):
        centre, lower, upper = CLOGLOG.link(np.array(limits))
        assert abs(centre - CLOGLOG.link(true_risk(data, start, end))) < 0.7 * (upper - lower) < 0.5, name


def test_conditional_survival_is_the_ratio_of_survivals(cohort):
    """Each of the three has a fit of its own, so they agree only within sampling error."""
    survival = 1 - pool_horizons(cohort, [1, 5]).table.set_index(["start", "end"])["estimate"]
    assert survival[3, 5] == pytest.approx(survival[0, 5] / survival[0, 3], abs=0.005)


def test_studies_that_end_early_are_named_and_not_extrapolated(cohort):
    follow_up, horizons = describe_follow_up(cohort), pool_horizons(cohort, [1, 5, 9])
    assert "S0" in follow_up_report.answer(follow_up).detail
    assert follow_up.table.loc[0, "status"] == "not estimable"
    assert follow_up.curves.query("study == 'S0'")["time"].max() <= 2.5
    assert horizons.end_early == {1: (), 3: ("S0",), 5: ("S0", "S1"), 9: cohort.studies}
    assert horizons.table["n_studies"].tolist()[:4] == [12, 11, 10, 0]
    assert horizons.table["estimate"].isna().tolist()[:4] == [False, False, False, True]


def test_median_follow_up_is_that_of_the_censoring():
    rng = np.random.default_rng(2)
    time, censoring = rng.exponential(1, 20000), rng.uniform(0, 4, 20000)
    columns = {
        "a": time,
        "b": censoring,
        "time": np.minimum(time, censoring),
        "event": (time < censoring) * 1,
    }
    follow_up = describe_follow_up(cohort_of(pd.DataFrame(columns).assign(study=np.arange(20000) % 2)))
    assert_allclose(follow_up.quartiles, [1, 2, 3], atol=0.11)


def test_no_step_of_a_curve_gives_a_small_count_back():
    rng = np.random.default_rng(3)
    times = {f"S{n}": rng.uniform(0, 6.9, n) for n in range(1, 50)}
    cohort = uncensored("all", **times)
    follow_up = protected(describe_follow_up(cohort), cohort)
    assert follow_up.curves["study"].nunique() > 30
    for study, rows in follow_up.curves.groupby("study"):
        counts = np.array([(times[study] <= time).sum() for time in rows["time"]])
        assert_allclose(60 * rows["risk"], counts, atol=3.001)
        assert not ((np.diff(counts) > 0) & (np.diff(counts) < 5)).any()


def test_few_events_by_the_horizon_protect_a_study():
    cohort = uncensored(early=np.linspace(0, 2, 20), late=[1, 2, *np.linspace(4, 6, 20)])
    follow_up = protected(describe_follow_up(cohort), cohort)
    assert follow_up.table.loc[1].drop(["study", "status", "rounded_to"]).isna().all()
    assert set(follow_up.curves["study"]) == {"early"}


def test_few_events_after_the_horizon_hide_the_total_and_not_the_study():
    cohort = uncensored("all", none=np.linspace(0, 2, 20), two=[*np.linspace(0, 2, 30), 4, 5])
    table = protected(describe_follow_up(cohort), cohort).table
    assert table["events"].isna().tolist() == [False, True]
    assert_allclose(table["risk"], [20 / 60, 30 / 60])
    assert protected(describe_studies(cohort), cohort).events == (51, 54)


def test_the_total_of_events_is_exact_if_it_leaves_every_hidden_count_open():
    cohort = uncensored(**{f"S{at}": np.linspace(0, 2, n) for at, n in enumerate([20, 1, 2, 3, 4])})
    assert protected(describe_studies(cohort), cohort).events == (30, 30)
    fewer = cohort.only(np.arange(5) < 3)
    assert protected(describe_studies(fewer), fewer).events == (22, 28)


def test_a_period_with_few_events_in_all_is_hidden():
    cohort = uncensored(one=[*np.linspace(0, 2.9, 20), 4], two=[*np.linspace(0, 2.9, 25), 4.5])
    table = protected(pool_horizons(cohort, [5]), cohort).table
    assert table["status"].tolist() == ["ok", "ok", "hidden"]
    # The two risks from the start are 2 events in 120 apart.
    assert (table["rounded_to"][:2] > 2 / 120).all()


def test_saved_risks_rise_with_the_horizon(cohort):
    saved = saved_model(cohort, fit_final_model(cohort, Structure("rank_1"), horizons=[5, 1, 3, 2.9]))
    extreme = cohort.frame.assign(a=4 * cohort.frame["a"])
    risks = np.array([saved.predict(extreme, horizon=time)["risk"] for time in (1, 2.9, 3, 5)])
    assert (np.diff(risks, axis=0) >= 0).all()
    assert (np.diff(risks, axis=0) == 0).any()
    with pytest.raises(FitError, match="horizon of 9"):
        fit_final_model(cohort, Structure("rank_1"), horizons=[9])


def test_an_effect_that_wears_off_shows_in_the_check_and_the_landmarks():
    rng = np.random.default_rng(4)
    a, b = rng.normal(size=(2, 6000))
    # The log hazard ratio of `a` is 0.8 up to time 1, and 0 from then on.
    first, later = rng.exponential(4 * np.exp(-0.8 * a - 0.3 * b)), 1 + rng.exponential(4 * np.exp(-0.3 * b))
    time = np.where(first < 1, first, later)
    columns = {
        "study": np.arange(6000) % 6,
        "a": a,
        "b": b,
        "time": time.clip(max=4),
        "event": (time < 4) * 1,
    }
    cohort = cohort_of(pd.DataFrame(columns))
    check = check_proportional_hazards(cohort).table.set_index("term")
    assert check.loc["a", "upper"] < 0.5
    assert check.loc["b", "p_value"] > 0.001
    table = fit_landmarks(cohort, Landmarks(times=(0, 1), window=1)).table
    assert_allclose(np.log(table[table["term"] == "a"]["estimate"]), [0.8, 0], atol=0.1)


def test_identical_imputations_change_nothing(cohort):
    twice = replace(cohort, fillings=({}, {}))
    for analyse in (pool_horizons, check_proportional_hazards):
        pd.testing.assert_frame_equal(analyse(twice).table, analyse(cohort).table, rtol=1e-3)


@pytest.mark.parametrize("horizon", [1e-4, 3, 100])
def test_the_report_holds_whatever_the_horizon(data, horizon):
    cohort = cohort_of(data[data["study"].isin(["S0", "S1"])])
    cohort = replace(cohort, endpoint=replace(cohort.endpoint, horizon=horizon))
    follow_up, check = describe_follow_up(cohort, level=0.9), check_proportional_hazards(cohort, 0.9)
    horizons, landmarks = pool_horizons(cohort, level=0.9), fit_landmarks(cohort, Landmarks(), 0.9)
    blocks = [
        *follow_up_report.results(follow_up),
        follow_up_report.answer(follow_up),
        *over_time.proportional_hazards(check),
        *over_time.horizon_risks(horizons),
        *over_time.landmark_models(landmarks),
        over_time.answer(check, horizons, landmarks),
    ]
    tables = [block.shown.to_string() for block in blocks if isinstance(block, Table)]
    words = " ".join([*tables, *(getattr(block, "text", "") for block in blocks)])
    assert "90% CI" in words
    assert "95% CI" not in words
    assert "nan" not in words.lower().split()


def test_horizons_need_a_time():
    with pytest.raises(ValidationError, match=r"outcome\.time"):
        Params(outcome="dead", horizons=[1])


def test_competing_events_are_hidden_where_few_had_one_or_few_had_neither():
    counts = {"many": [20, 20, 20], "few competing": [38, 20, 2], "few with neither": [2, 20, 38]}
    status = np.concatenate([np.repeat([0, 1, 2], own) for own in counts.values()])
    time = np.where(status == 0, 7, 0.1 + np.arange(180) % 25 / 10)
    data = pd.DataFrame({"study": np.repeat(list(counts), 60), "a": np.sin(time), "time": time, "y": status})
    outcome = {"column": "y", "event": 1, "competing": 2, "time": "time", "horizon": 3}
    cohort = load_cohort(Params(study="study", outcome=outcome, predictors=["a"]), data)
    follow_up = protected(describe_follow_up(cohort), cohort)
    assert follow_up.table[["competing_events", "competing_risk"]].isna().all(axis=1).tolist() == [
        False,
        True,
        True,
    ]
    assert follow_up.curves.query("cause == 'competing' and risk > 0")["study"].unique().tolist() == ["many"]
    assert (follow_up.overall["rounded_to"] == 0.02).all()


def test_a_term_without_an_estimate_in_one_imputation_is_not_estimable():
    data = simulate(np.random.default_rng(6), 8, (100, 200))
    rare = (np.arange(len(data)) % 40 == 0) * 1.0
    cohort = cohort_of(data.assign(b=rare))
    gaps = ((rare == 1) & (data["event"] == 1)).to_numpy()
    cohort = replace(
        cohort, frame=cohort.frame.assign(b=cohort.frame["b"].mask(gaps)), chosen_coding=cohort.coding
    )
    fillings = tuple({"b": np.full(gaps.sum(), value)} for value in (1, 0))
    table = fit_landmarks(replace(cohort, fillings=fillings), Landmarks(times=(0,), window=3)).table
    assert table["status"].tolist() == ["ok", "ok", "not estimable"]
