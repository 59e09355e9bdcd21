"""R's values are from tests/r/competing_risks.R: cmprsk 2.2, survival 3.5, riskRegression and pec of 2022."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from ipdma.stats.time_to_event import CompetingRisks, TimeToEvent
from ipdma.stats.times import CENSORED, COMPETING, EVENT, Times
from tests.timed_rows import CASES, HORIZON, assessed, from_r, timed_rows

IN_R = from_r("stats/expected/competing_risks.json")
# Standard errors from influences agree up to terms in 1 / n.
ONE_ROW = 1 / 400


def test_fit_agrees_with_crr():
    fit = CASES["untied"].fine_gray().fit(CASES["untied"].x)
    assert_allclose(fit.estimate, IN_R["untied crr estimate"], atol=1e-7)
    # Taking the censoring weights as known would be 0.5% off.
    assert_allclose(fit.se[1:], IN_R["untied crr se"], rtol=3e-4)


@pytest.mark.parametrize("case", CASES)
def test_fit_agrees_with_finegray_and_coxph(case):
    fit = CASES[case].fine_gray().fit(CASES[case].x)
    assert_allclose(fit.estimate, IN_R[f"{case} finegray estimate"], atol=1e-7)
    # Its sandwich takes the weights as known.
    assert_allclose(fit.se[1:], IN_R[f"{case} finegray se"], rtol=0.02)


@pytest.mark.parametrize("case", CASES)
def test_risks_of_each_cause_agree_with_survfit_and_prodlim(case):
    table = CASES[case].fine_gray().life_table
    risks, ses = np.hstack([table.risk(np.array([15, HORIZON]), cause) for cause in (EVENT, COMPETING)])
    assert_allclose(risks, IN_R[f"{case} aalen_johansen risk"], atol=1e-10)
    assert_allclose(ses, IN_R[f"{case} aalen_johansen se"], atol=1e-10)


@pytest.mark.parametrize("case", ["untied", "tied"])
def test_measures_agree_with_riskregression_and_pec(case):
    outcome, lp = CASES[case].fine_gray(HORIZON + 0.25), CASES[case].lp
    ours = outcome.concordance(lp) | outcome.brier_scores(lp)
    for measure in ("c", "scaled_brier"):
        assert ours[measure].value == pytest.approx(IN_R[f"{case} {measure}"], abs=1e-10)
    for measure in ("auc", "brier"):
        value, se = IN_R[f"{case} {measure}"]
        assert ours[measure].value == pytest.approx(value, abs=1e-10)
        assert ours[measure].se == pytest.approx(se, rel=ONE_ROW)


def test_without_censoring_a_competing_event_is_follow_up_to_the_end():
    rows = CASES["tied"]
    time, has_event = rows.times.time, rows.times.event == 1
    outcome = CompetingRisks(Times(time, np.where(has_event, EVENT, COMPETING)), HORIZON, HORIZON)
    followed = TimeToEvent(Times(np.where(has_event, time, HORIZON), has_event * 1), HORIZON, HORIZON)
    assert_allclose(outcome.fit(rows.x).estimate, followed.fit(rows.x).estimate)
    assert_allclose(outcome.observed_risk(), followed.observed_risk())
    assert_allclose(outcome.calibration_in_the_large(rows.lp), followed.calibration_in_the_large(rows.lp))
    for measure, estimate in outcome.concordance(rows.lp).items():
        assert_allclose(estimate, followed.concordance(rows.lp)[measure])


def test_with_only_competing_events_the_risk_is_nil():
    rows = CASES["tied"]
    outcome = CompetingRisks(Times(rows.times.time / 100, np.full(400, COMPETING)), HORIZON)
    assert outcome.observed_risk() == (0, 0)
    assert outcome.brier_scores(rows.lp)["brier"].value == pytest.approx(
        np.mean(outcome.link.natural(rows.lp) ** 2)
    )
    assert not outcome.fit(rows.x).estimable.any()
    assert np.isnan(list(outcome.concordance(rows.lp).values())).all()


@pytest.fixture(scope="module")
def heavily_censored():
    """Three studies, each with its own censoring."""
    studies = []
    for number, (n, power, longest) in enumerate([(400, 1, 250), (600, 1, 50), (1008, 2, 55)], start=1):
        rows = timed_rows(tied=False, late=False, n=n)
        leaves = (rows.number * 71 % 1013 / 1013 + 1 / (rows.number + 1013)) ** power * longest
        status = np.select([leaves < rows.times.time, rows.times.event == 1], [CENSORED, EVENT], COMPETING)
        columns = {"a": rows.x[:, 1], "b": rows.x[:, 2], "time": np.minimum(rows.times.time, leaves)}
        studies.append(pd.DataFrame({"study": f"study {number}", "status": status, **columns}))
    outcome = {"column": "status", "time": "time", "horizon": HORIZON, "event": [1], "competing": [2]}
    return pd.concat(studies, ignore_index=True), {"study": "study", "outcome": outcome}


def test_each_studys_model_agrees_with_crr_under_its_own_censoring(heavily_censored):
    frame, settings = heavily_censored
    lost = ((frame["status"] == CENSORED) & (frame["time"] < HORIZON)).groupby(frame["study"]).mean()
    assert_allclose(lost, [0.1, 0.53, 0.66], atol=0.01)
    table = ipdma.fit_studies(ipdma.read_cohort(frame, predictors=["a", "b"], **settings)).table
    for study in lost.index:
        ours, (baseline, *effects) = table[table["study"] == study], IN_R[f"{study} crr estimate"]
        at_the_means = baseline + frame[["a", "b"]].mean() @ effects
        assert_allclose(ours["estimate"], [at_the_means, *effects], atol=1e-6)
        assert_allclose(ours["se"][1:], IN_R[f"{study} crr se"], rtol=ONE_ROW)


def test_each_studys_validation_agrees_with_r_under_its_own_censoring(heavily_censored):
    frame, settings = heavily_censored
    model = {"intercept": -1.2, "coefficients": {"a": 0.2, "b": 0.3}}
    _, validated = assessed(frame, model, **settings)
    table, ses = (
        validated.performance.by_study.set_index(["study", "measure"]),
        validated.performance.scores.ses,
    )
    for place, study in enumerate(["study 1", "study 2", "study 3"]):
        ours = table["estimate"][study]
        for measure in ("c", "oe", "scaled_brier"):
            assert ours[measure] == pytest.approx(IN_R[f"{study} {measure}"], abs=1e-9)
        slope = IN_R[f"{study} slope"]
        in_r = {"slope": slope, "auc": IN_R[f"{study} auc"], "brier": IN_R[f"{study} brier"]}
        for measure, (value, se) in in_r.items():
            assert ours[measure] == pytest.approx(value, abs=1e-6)
            assert ses[measure][place] == pytest.approx(se, rel=ONE_ROW), (study, measure)
