"""The STRATOS guide to validation with competing risks (van Geloven and others, BMJ 2022), at five years.

tests/r/stratos.R gives every value: the guide's own, and R's for our estimator where that is another.
"""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from ipdma.analysis.decision import decision_curves
from ipdma.analysis.follow_up import describe_follow_up
from tests.timed_rows import assessed

OUTCOME = {"column": "status_num", "time": "time", "horizon": 5, "event": [1], "competing": [2]}


@pytest.fixture(scope="module")
def developed(public_data):
    """Development needs two studies, so the validation set stands beside the guide's."""
    names = "development", "validation"
    parts = [pd.read_csv(public_data / f"stratos_{name}.csv").assign(study=name) for name in names]
    data = pd.concat(parts, ignore_index=True)
    data = data.assign(nodes=data["ncat"] == "positive", receptors=data["hr_status"] != "ER and/or PR +")
    predictors = ["age", "size", "nodes", "receptors"]
    return ipdma.read_cohort(data, study="study", outcome=OUTCOME, predictors=predictors)


def effects_in_development(cohort):
    return ipdma.fit_studies(cohort).table.query("study == 'development' and term != 'intercept'")


@pytest.fixture(scope="module")
def validation(public_data):
    data = pd.read_csv(public_data / "stratos_validation.csv").assign(study="S")
    return assessed(data, {"risk": "risk_5y"}, study="study", outcome=OUTCOME)


def scores(validation, measure):
    performance = validation[1].performance
    row = performance.by_study.set_index("measure").loc[measure]
    return {**row, "se": performance.scores.ses[measure][0]}


def test_fine_gray_model_is_the_guides(developed):
    effects = effects_in_development(developed)
    assert_allclose(effects["estimate"], [0.000214, 0.204351, 0.453161, 0.586050], atol=1e-4, rtol=0)
    assert_allclose(effects["se"], [0.012018, 0.058994, 0.175775, 0.197853], atol=1e-4, rtol=0)
    # What is left is crr's rule for ties, Breslow's. These are finegray and coxph's, with Efron's.
    assert_allclose(effects["estimate"], [0.00021706, 0.20435511, 0.45316245, 0.58602023], atol=1e-6, rtol=0)


def test_cause_specific_models_are_the_guides(developed):
    in_r = {
        "event": [0.015268, 0.250925, 0.508990, 0.643235],
        "competing": [0.111757, 0.236043, 0.185956, 0.239589],
    }
    for cause, endpoint in developed.endpoint.causes().items():
        effects = effects_in_development(developed.predicting(endpoint))
        assert_allclose(effects["estimate"], in_r.pop(cause), atol=1e-6)
    assert not in_r


def test_observed_risk_and_its_ratio_are_the_guides(validation):
    cohort, ratio = validation[0], scores(validation, "oe")
    assert_allclose(cohort.outcome(cohort.frame).observed_risk(), [0.103207, 0.009630], atol=1e-6)
    assert describe_follow_up(cohort).table["risk"].item() == pytest.approx(0.103207, abs=1e-6)
    limits = [ratio[name] for name in ("estimate", "lower", "upper")]
    assert_allclose(limits, [0.805982, 0.671274, 0.967722], atol=1e-6)


@pytest.mark.parametrize(
    ("measure", "value"),
    [("c", 0.709739), ("auc", 0.714911), ("brier", 0.087295), ("scaled_brier", 0.056828)],
)
def test_discrimination_and_overall_error_are_the_guides(validation, measure, value):
    assert scores(validation, measure)["estimate"] == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(("measure", "se"), [("auc", 0.027109), ("brier", 0.006582)])
def test_standard_errors_are_the_guides(validation, measure, se):
    assert scores(validation, measure)["se"] == pytest.approx(se, abs=1e-4)


def test_intercept_and_slope_are_those_of_r_for_the_same_estimators(validation):
    """The guide's, −0.151 and 1.218, are least-squares fits to pseudo-values at five years."""
    assert scores(validation, "citl")["estimate"] == pytest.approx(-0.22092181, abs=1e-6)
    assert scores(validation, "slope")["estimate"] == pytest.approx(1.32315188, abs=1e-6)
    assert scores(validation, "slope")["se"] == pytest.approx(0.17250419, abs=1e-4)


def test_net_benefit_is_the_guides(validation):
    (curves,) = decision_curves(validation[0], [validation[1]], thresholds=[0.2])
    assert curves.table.set_index("threshold")["net_benefit"][0.2] == pytest.approx(0.01375, abs=1e-5)


def test_incidences_in_the_stroke_trial_are_cumincs(public_data):
    """Death from stroke against other deaths, by 180 days."""
    data = pd.read_csv(public_data / "ist.csv", low_memory=False).dropna(subset="TD")
    of_stroke = data["DDEADC"].replace(0, np.nan).fillna(data["FDEADC"]).between(1, 3)
    data["cause"] = np.where(of_stroke, 1, 2) * data["DIED"]
    outcome = OUTCOME | {"column": "cause", "time": "TD", "horizon": 180}
    assert data["cause"].value_counts()[[1, 2]].tolist() == [2132, 2238]
    cohort = ipdma.read_cohort(data, study="COUNTRY", outcome=outcome, predictors=["AGE"], min_cell_count=0)
    follow_up = describe_follow_up(cohort)
    risks = [follow_up.overall_risk(cause) for cause in ("event", "competing")]
    assert_allclose(risks, [0.10777580, 0.11061426], atol=1e-6)
