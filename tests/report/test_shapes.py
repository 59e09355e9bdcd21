"""Curves and interactions as a reader meets them."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

import ipdma
from ipdma.analysis.building.model import build_model
from ipdma.analysis.effects import assess_predictors
from ipdma.data.model_file import SavedModel
from ipdma.params import Params
from ipdma.report.blocks import ModelFile
from ipdma.report.develop import effects as report
from tests.consortia import simulate_frame
from tests.stages import run_on


@pytest.fixture(scope="module")
def curved(tmp_path_factory):
    rng, n = np.random.default_rng(0), 6000
    frame = pd.DataFrame(
        {"study": rng.integers(6, size=n), "age": rng.normal(70, 10, n).round(), "coma": rng.random(n) < 0.2}
    )
    z = (frame["age"] - 70) / 10
    frame["y"] = 1 * (rng.random(n) < expit(-2 + 0.6 * z + 0.15 * z**2 + frame["coma"] * (1.5 - 0.4 * z)))
    settings = {
        "predictors": ["age", "coma"],
        "shapes": {"age": "quadratic"},
        "interactions": ["age:coma"],
        "model": {"variant": "single_fit"},
        "stages": {"skip": ["case_mix", "predictions", "robustness"]},
    }
    frame["coma"] *= 1
    return frame, run_on(frame, tmp_path_factory.mktemp("curved"), **settings)


def test_effects_are_differences_between_typical_patients(curved):
    frame, shown = curved
    fit = smf.logit("y ~ (age + I(age ** 2)) * coma", frame).fit(disp=0)

    def difference(first, second):
        return np.diff(
            fit.predict(pd.DataFrame([second, first], columns=["age", "coma"]), which="linear")
        ).item()

    ours = shown.tables["model_effects"].set_index("term")["estimate"]
    assert_allclose(ours["coma | age = 70"], difference((70, 1), (70, 0)), atol=1e-5)
    assert_allclose(ours["coma | age = 77"], difference((77, 1), (77, 0)), atol=1e-5)
    assert_allclose(ours["age[77 vs 63] | coma = 0"], difference((77, 0), (63, 0)), atol=1e-5)
    assert_allclose(ours["age[77 vs 63] | coma = 1"], difference((77, 1), (63, 1)), atol=1e-5)


def test_a_basis_term_has_no_odds_ratio_and_no_forest_plot(curved):
    _, shown = curved
    shown.check_well_formed()
    tables = {block.name: block for block in shown.blocks if getattr(block, "shown", None) is not None}
    for name in ("study_coefficients", "pooled_coefficients", "model_coefficients"):
        assert "age[power 2]" in set(tables[name].data["term"])
        assert "(age)²" not in tables[name].shown.to_csv()
    assert "(age)²" in tables["coding"].shown.to_csv()
    tests = shown.tables["predictor_tests"].set_index("predictor")
    assert tests["terms"].to_dict() == {"age": 4, "coma": 3, "age:coma": 2}
    assert (tests["p_value"] < 0.01).all()


def test_an_effect_that_vanishes_in_some_patients_is_not_said_to_keep_its_direction(tmp_path):
    frame = simulate_frame(n=2000, tau=(0.1, 0, 0, 0))
    lp = 0.6 * frame["a"] + frame["b"] * (0.6 + 0.75 * frame["a"])
    frame["y"] = 1 * (np.random.default_rng(0).logistic(size=len(frame)) < lp)
    settings = {"predictors": ["a", "b"], "interactions": ["a:b"], "stages": {"skip": ["robustness"]}}
    text = run_on(frame, tmp_path, **settings).text
    assert "though not for typical ones" in text and "keep its direction" not in text


def test_the_printed_equation_is_precise_enough_for_large_coefficients_and_a_logarithm_has_no_0(tmp_path):
    rng, frame = np.random.default_rng(0), simulate_frame(k=5)
    frame = frame.assign(ph=7.38 + 0.07 * frame["a"], crp=np.exp(frame["b"]))
    frame["y"] = 1 * (rng.logistic(size=len(frame)) < 0.5 * frame["a"] ** 2 + 0.4 * frame["b"] - 1)
    settings = {"predictors": ["ph", "crp"], "shapes": {"ph": {"powers": [-2, -1]}, "crp": "log"}}
    shown = run_on(frame, tmp_path, **settings, stages={"skip": ["robustness"]})
    equation = shown.text[shown.text.index("LP   =") :].split("risk =")[0].replace("−", "-")
    numbers = [float(sign + digits) for sign, digits in re.findall(r"(-?) ?(\d+\.\d+)", equation)]
    by_hand = numbers[0] + np.dot(numbers[1::2], np.add([7.3**-2, 7.3**-1, np.log(2)], numbers[2::2]))
    model = SavedModel.model_validate_json(next(b.json for b in shown.blocks if isinstance(b, ModelFile)))
    risks = ipdma.predict(model, pd.DataFrame({"ph": 7.3, "crp": [2, 0]}))
    assert risks["risk"][0] == pytest.approx(expit(by_hand), abs=5e-4)
    assert np.isnan(risks["risk"][1]) and risks["status"][1] == "out of range"


def test_age_and_consciousness_in_the_stroke_trial(public_data):
    settings = {"study": "COUNTRY", "outcome": "ID14"}
    settings |= {"shapes": {"AGE": "spline"}, "interactions": ["AGE:RCONSC"]}
    settings["predictors"] = {"AGE": {}, "RCONSC": {"levels": ["F", "D", "U"]}, "SEX": {}}
    cohort = ipdma.read_cohort(public_data / "ist.csv", **settings)
    cohort = build_model(cohort, Params.model_validate(settings)).applied_to(cohort)
    fits = ipdma.fit_studies(cohort)
    pooled = ipdma.pool_coefficients(fits)
    unconscious = pooled.by_effect.set_index("term").loc["RCONSC[U] | AGE = 73"]
    # The crude odds ratio is 31. At age 0, where the coefficient applies, the limits are 3 and 8,600.
    assert 15 < np.exp(unconscious["lower"]) < np.exp(unconscious["upper"]) < 90
    detail = report.answer(fits, pooled, assess_predictors(cohort, pooled)).detail
    typical, _, others = detail.partition("For some patients")
    # Age raises the risk of the alert, but hardly that of the unconscious.
    assert "“AGE”" not in typical and "“AGE”" in others
    greece = fits.table.query("study == 'GREE' and term == 'RCONSC[U]'").iloc[0]
    assert greece["firth"] and greece["status"] == "unstable" and np.isfinite(greece["estimate"])
