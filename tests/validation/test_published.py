"""Each way to write a model gives the predictions worked out by hand, or a message that names the cause."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pydantic import ValidationError
from scipy.special import expit, logit
from scipy.stats import rankdata

import ipdma
from ipdma.analysis.validation.coverage import describe_predictions
from ipdma.analysis.validation.performance import validate_models
from ipdma.data.coding import prespecified_coding
from ipdma.data.equation import Equation
from ipdma.data.model_file import model_of
from ipdma.errors import DataError, ParamsError
from tests.consortia import as_cohort
from tests.validation.invented import COX, MODELS, SURVIVAL, TRUE, invented_frame, prepare

FRAME = invented_frame(k=3, n=120)
A, B, C, GROUP = (FRAME[name].to_numpy() for name in ("a", "b", "c", "group"))


def predictor(model, frame=FRAME, **settings):
    cohort, coverage = prepare(frame, {"M": model}, **settings)
    return coverage.models[0].linear_predictor(cohort, cohort.frame)


def test_coefficients_take_transformations_and_categories():
    terms = {"a": 0.5, "log(abs(b) + 1)": 2, "a * c": -1, "a > 0.5": 0.3, "group": {"one": 0.2, "NONE": 0.7}}
    by_hand = -1 + 0.5 * A + 2 * np.log(abs(B) + 1) - A * C + 0.3 * (A > 0.5)
    by_hand += 0.2 * (GROUP == "One") + 0.7 * (GROUP == "None")
    assert_allclose(predictor({"intercept": -1, "coefficients": terms}), by_hand, atol=1e-9)


@pytest.mark.parametrize(
    ("column", "settings", "values"),
    [
        (A, {"per": 10}, A),
        (C + 1, {}, C + 1),
        (np.where(C, "Yes", "No"), {}, C),
        (np.where(C, "F", "M"), {"scores": {"M": 0, "F": 1}}, C),
        (np.where(C, "F", "M"), {"reference": "M"}, C),
        (GROUP, {"scores": {"Both": 1, "One": 2, "None": 3}}, 1 + (GROUP == "One") + 2 * (GROUP == "None")),
    ],
)
def test_a_coefficient_applies_to_the_column_as_it_stands(column, settings, values):
    model = {"intercept": 0, "coefficients": {"d-dimer (mg)": 2}}
    frame = FRAME.assign(**{"d-dimer (mg)": column})
    assert_allclose(predictor(model, frame, predictors={"d-dimer (mg)": settings}), 2 * values, atol=1e-9)


def test_numbered_categories():
    stage = 1 + (A > 0) + (B > 0)
    model = {"intercept": 0, "coefficients": {"stage": {2: 0.5, 3: 1.5}}}
    assert_allclose(predictor(model, FRAME.assign(stage=stage)), np.array([0, 0, 0.5, 1.5])[stage])


def test_a_score_takes_the_risk_of_its_band():
    model = {"points": {"a > 0": 0.1, "c": 0.7, "group": {"None": -1}}, "risks": {0: 0, 0.1: 0.2, 0.8: 0.6}}
    tenths = (A > 0) + 7 * C - 10 * (GROUP == "None")
    assert_allclose(expit(predictor(model)), np.select([tenths >= 8, tenths >= 1], [0.6, 0.2], 0.002))


def test_a_score_without_risks_has_only_a_c_statistic():
    cohort, coverage = prepare(FRAME, {"Score": {"points": {"a": 400, "b": -250, "c": 300}}, "True": TRUE})
    score, model = (one.performance for one in validate_models(cohort, coverage))
    assert set(score.table["measure"]) == set(score.by_study["measure"]) == {"c"}
    assert score.pooled("c") == model.pooled("c")


def test_ready_made_risks():
    percent = np.where(A > 1.5, 100, 100 * expit(A))
    lp = predictor({"risk": "percent / 100"}, FRAME.assign(percent=percent))
    assert_allclose(lp, np.where(A > 1.5, logit(0.998), A), atol=1e-8)


@pytest.mark.parametrize("baseline", [0.6, {1: 0.8, 2: 0.6}])
def test_a_cox_model_gives_its_baseline_survival_to_the_power_of_the_hazard_ratio(baseline):
    lp = predictor(COX | {"baseline_survival": baseline, "centre": 0.25}, outcome=SURVIVAL)
    assert_allclose(np.exp(-np.exp(lp)), 0.6 ** np.exp(0.8 * A - 0.5 * B - 0.25), atol=1e-9)


@pytest.fixture
def model_file(tmp_path):
    frame = FRAME.assign(stage=1 + (A > 0) + (B > 0))
    cohort = as_cohort(frame, ["a", "group", "stage"], variables={})
    variables = dict(cohort.variables)
    variables["stage"] = variables["stage"].model_copy(
        update={"kind": "categorical", "levels": ("1", "2", "3")}
    )
    coding = prespecified_coding(list(variables.values()))
    equation = Equation(coefficients=(-1, 0.8, 0.2, -0.3, 0.4, 0.9))
    saved = model_of(cohort, coding, [equation], ["S0", "Elsewhere"], 0.95)
    saved = saved.model_copy(update={"predictors": tuple(variables.values())})
    (tmp_path / "model.json").write_text(saved.to_json())
    return tmp_path / "model.json", frame


def test_a_model_file_predicts_as_predict_does_however_the_data_spell_its_categories(model_file):
    path, frame = model_file
    lp = predictor({"file": path}, frame.assign(group=frame["group"].str.upper()))
    assert_allclose(expit(lp), ipdma.predict(path, frame)["risk"], atol=1e-9)


def test_a_model_file_is_not_tested_where_it_was_developed(model_file):
    path, frame = model_file
    _, coverage = prepare(frame, {"Own": {"file": path}, "Overruled": {"file": path, "developed_in": []}})
    assert list(coverage.table["use"]) == ["developed here", *["tested"] * 5]


def test_a_file_with_an_equation_for_each_group_needs_one_named(model_file, tmp_path):
    path, frame = model_file
    content = json.loads(Path(path).read_text("utf-8"))
    equations = [content["equations"][0] | {"group": group} for group in ("North", "South")]
    (tmp_path / "two.json").write_text(json.dumps(content | {"equations": equations, "group_by": "region"}))
    with pytest.raises(ParamsError, match='an equation for each of "North", "South"'):
        prepare(frame.assign(region="North"), {"M": {"file": str(tmp_path / "two.json")}})


def test_a_model_file_refuses_what_it_cannot_predict(model_file):
    path, frame = model_file
    with pytest.raises(DataError, match=r"`stage` has the categories .* but holds .*`map`"):
        prepare(frame.assign(stage=frame["stage"] + 1), {"M": {"file": path}})
    with pytest.raises(ParamsError, match="predicts a binary outcome, but this project has a time to event"):
        prepare(frame, {"M": {"file": path}}, outcome=SURVIVAL)


def test_each_model_is_tested_in_the_studies_and_participants_that_hold_its_predictors():
    frame = FRAME.assign(b=FRAME["b"].mask((FRAME["study"] == "S1") | (FRAME.index < 10)))
    models = MODELS | {"Third": MODELS["Third"] | {"developed_in": ["s0", "S2"]}}
    cohort, coverage = prepare(frame, models, missing={"method": "complete_case"})
    uses = coverage.table.groupby("model")["use"].agg(list)
    assert uses["Second"] == ["tested", "lacks a predictor", "tested"]
    assert uses["Third"] == ["developed here", "lacks a predictor", "developed here"]
    assert {name: rows.sum() for name, rows in coverage.rows.items()} == {"First": 360, "Second": 230}
    first = describe_predictions(cohort, coverage).table.iloc[0]
    lp = (-0.6 + 1.1 * A + 0.3 * C)[:120]
    assert_allclose(first[["mean", "sd", "median"]].astype(float), [lp.mean(), lp.std(ddof=1), np.median(lp)])


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        ({"coefficients": {"a": 1}}, ValidationError, "either an `intercept` or a `baseline_survival`"),
        (TRUE | {"risk": "a"}, ValidationError, "exactly one of"),
        ({"points": {"a": 1}, "intercept": 1}, ValidationError, "`intercept` goes only with"),
        ({"points": {"a": 1}, "risks": {0: 5, 1: 17}}, ValidationError, "write 0.17 for 17%"),
        ({"points": {"a": "0,5"}}, ValidationError, "`a` needs a number"),
        ({"points": {"ln(a)": 1}}, ValidationError, "`ln` is not a function"),
        ({"points": {"y": 1}}, ValidationError, "outcome cannot be"),
        (COX, ValidationError, "needs `time` and `horizon`"),
        ({"file": "absent.json"}, ValidationError, "cannot read absent.json"),
        ({"points": {"group": 1}}, ParamsError, "say which of them"),
        ({"points": {"sex": 1}}, ParamsError, "say which of them"),
        ({"points": {"group": {"Bath": 1}}}, ParamsError, "Did you mean `Both`"),
        (TRUE | {"developed_in": "S9"}, ParamsError, "not among the eligible studies"),
        (TRUE | {"developed_in": ["S0", "S1", "S2"]}, DataError, "No model can be tested"),
        ({"points": {"log(c)": 1}}, DataError, "has no value for"),
        ({"risk": "a"}, DataError, "outside 0 to 1"),
    ],
)
def test_a_mistake_gets_a_message(model, error, message):
    with pytest.raises(error, match=message):
        prepare(FRAME.assign(sex=np.where(C, "F", "M")), {"M": model})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"markers": [-1]}, "uses no column"),
        ({"markers": "y"}, "outcome cannot be"),
        ({"markers": "a", "workflow": "develop"}, "needs `workflow: validate`"),
        ({"subgroups": "y"}, "cannot be formed by the outcome"),
        ({"compare": ["First", "Secnd"]}, "Did you mean `Second`"),
        ({"decision_thresholds": [10]}, "write 0.1 for 10%"),
    ],
)
def test_a_mistake_in_the_other_settings_gets_a_message(settings, message):
    with pytest.raises(ValidationError, match=message):
        prepare(FRAME, **settings)


def performance_of(frame, model, **settings):
    return validate_models(*prepare(frame, {"M": model}, **settings))[0].performance


@pytest.mark.parametrize("mirrored", [False, True])
def test_risks_of_0_and_1_keep_their_rank(mirrored):
    """By hand: each of 10 events outranks 40 zeros, and ties with 5 of the other 10; five outrank 5 more."""
    frame = pd.DataFrame({"study": "A", "risk": np.repeat([0, 2e-5, 0.5], [40, 10, 10])})
    frame["y"] = [0] * 40 + [0, 1] * 10
    frame = frame.assign(risk=1 - frame["risk"], y=1 - frame["y"]) if mirrored else frame
    performance = performance_of(frame, {"risk": "risk"})
    assert performance.pooled("c").estimate == pytest.approx((400 + 25 + 25) / 500)
    assert performance.pooled("oe").estimate == pytest.approx(
        frame["y"].sum() / frame["risk"].sum(), rel=1e-4
    )


def test_a_risk_table_with_a_0_keeps_its_rank_and_its_expected_events():
    frame = FRAME.assign(band=(A > 1) * 1 + (A > 1.5))
    risks = np.array([0, 0.00005, 0.01])[frame["band"]]
    lp = predictor({"points": {"band": 1}, "risks": {0: 0, 1: 0.00005, 2: 0.01}}, frame)
    assert_allclose(rankdata(lp), rankdata(risks))
    assert expit(lp).sum() == pytest.approx(risks.sum(), rel=0.05)


def test_true_risks_rounded_to_whole_percentages_are_well_calibrated():
    """Nearly four in ten are rounded to 0. The truth has a slope and an O:E ratio of 1."""
    rng = np.random.default_rng(1)
    risks = expit(rng.normal(-4.8, 1.5, 100_000))
    frame = pd.DataFrame({"study": "A", "risk": risks.round(2), "y": (rng.random(len(risks)) < risks) * 1})
    performance = performance_of(frame, {"risk": "risk"})
    assert performance.pooled("slope").estimate == pytest.approx(1, abs=0.05)
    assert performance.pooled("oe").estimate == pytest.approx(1, abs=0.05)
