"""Imputation keeps what the analysis looks for. The truth is known by simulation, or comes from smcfcs.

Where a result is set beside that of the same data before deletion, the tolerance allows for the noise that
deletion adds.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

import ipdma
from ipdma.analysis.effects import fit_studies
from ipdma.data.impute import impute
from ipdma.data.load import load_cohort
from ipdma.stats.building.newton import maximise
from ipdma.stats.variants import Structure
from tests.benchmarks.imputation import shaped_with_gaps
from tests.benchmarks.timing import R_SCRIPTS
from tests.simulations.hard_imputation import QUADRATIC, SCENARIOS, SHAPED, Scenario, simulate

TWICE = {"missing": {"imputations": 2}}
TIMED = {"column": "died", "time": "years", "horizon": 0.2}


def drawn(scenario, seed=0):
    """The participants before and after deletion."""
    rng = np.random.default_rng(seed)
    full = scenario.participants(rng)
    return full, scenario.with_gaps(full, rng)


def effects(cohort, coding=None):
    """With a baseline for each study, averaged over the imputations."""
    fits = [
        maximise(each.outcome.objective(each.study, np.ones(len(each.study))), each.x.T[1:]).coefficients
        for each in cohort.samples(coding)
    ]
    return pd.Series(np.mean(fits, axis=0), (coding or cohort.coding).names[1:])


@pytest.mark.parametrize("name", SHAPED)
def test_each_study_agrees_with_smcfcs(name):
    """tests/r/smcfcs.R, with 30 imputations."""
    theirs = pd.read_csv(R_SCRIPTS / "smcfcs.csv").query("scenario == @name")
    cohort = SHAPED[name].cohort(
        shaped_with_gaps(name), missing={"imputations": 10}, outcome=SHAPED[name].as_in_smcfcs
    )
    names = {"x[power 1]": "x", "x[power 2]": "I(x^2)"}
    ours = fit_studies(cohort).table.replace({"term": names}).astype({"study": int})
    both = theirs.merge(ours, on=["study", "term"], suffixes=("_r", ""))
    assert len(both) == 20
    difference, se = both["estimate"] - both["estimate_r"], np.sqrt(both["within"] + both["between"])
    # Monte Carlo error alone gives 0.2 standard errors. smcfcs also takes the residuals of x to be normal.
    assert np.sqrt(((difference / se) ** 2).mean()) < 1 / 3
    assert abs(difference[both["term"].isin(["I(x^2)", "x:age"])].mean()) < 0.03 * SHAPED[name].effect
    assert (both["se"] / se).mean() == pytest.approx(1, abs=0.06)


@pytest.mark.parametrize("name", SHAPED)
def test_a_curve_and_an_interaction_are_within_5_per_cent_and_the_true_model_has_slope_1(name):
    scenario = replace(SHAPED[name], size=4000 if SHAPED[name].censored else 10_000)
    _, gappy = drawn(scenario)
    assert scenario.coefficient(gappy, **TWICE)["estimate"] == pytest.approx(scenario.effect, rel=0.05)
    assert scenario.performance(gappy, **TWICE)[0].pooled("slope").estimate == pytest.approx(1, abs=0.04)


def test_intervals_cover():
    found = simulate("quadratic", 12, imputations=3)
    # With 95% coverage, three misses in twelve have a chance of 2%.
    assert min(found["covers"], found["slope_covers"]) >= 10 / 12


@pytest.mark.parametrize(
    ("name", "changes", "tolerance"),
    [
        ("interaction_of_two_incomplete", {"size": 6000}, 0.12),
        ("quadratic_never_measured", {"size": 1500}, 0.05),
        ("quadratic_never_measured", {"censored": True}, 0.04),
        ("strong_censored", {}, 0.06),
        ("skewed_censored", {}, 0.04),
        ("rare_outcome", {"size": 8000}, 0.12),
        ("200_small_studies", {"censored": True, "effect": 1.2}, 0.09),
    ],
)
def test_deletion_and_imputation_leave_an_effect_as_it_was(name, changes, tolerance):
    scenario = replace(SCENARIOS[name], **changes)
    before, after = (effects(scenario.cohort(data, **TWICE))[scenario.term] for data in drawn(scenario))
    assert after == pytest.approx(before, abs=tolerance)


@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        (QUADRATIC, {"shapes": {"x": {"spline": 5}}}),
        (QUADRATIC, {"selection": "fractional_polynomials"}),
        (Scenario("log(x)", 0.8, skewed=True), {"selection": "fractional_polynomials"}),
    ],
)
def test_a_shape_that_is_not_known_beforehand_is_kept(scenario, settings):
    scenario = replace(scenario, size=3000)
    _, gappy = drawn(scenario)
    params = replace(scenario, settings=settings).params(**TWICE)
    imputed = impute(load_cohort(params, gappy), params).cohort
    exact = {"shapes": {"x": "log"}} if scenario.skewed else QUADRATIC.settings
    coding = replace(scenario, settings=exact).cohort(gappy.dropna()).coding
    assert effects(imputed, coding)[scenario.term] == pytest.approx(scenario.effect, rel=0.1)


def test_a_curve_far_from_zero_is_not_flattened():
    full, gappy = (data.assign(x=140 + 4 * data["x"]) for data in drawn(replace(QUADRATIC, size=3000)))
    before, after = (QUADRATIC.coefficient(data, **TWICE)["estimate"] for data in (full, gappy))
    assert after == pytest.approx(before, rel=0.08)


def test_centres_whose_mean_goes_with_their_baseline_do_not_bias_the_imputed_effect():
    rng, study = np.random.default_rng(0), np.repeat(np.arange(500), 30)
    mean = rng.normal(0, 1, 500)[study]
    x = mean + rng.normal(size=len(study))
    full = pd.DataFrame(
        {"study": study, "x": x, "died": (rng.random(len(x)) < expit(0.5 * x - 0.8 * mean)) * 1}
    )
    gappy = full.assign(x=full["x"].mask(rng.random(len(x)) < 0.35))
    before, after = (
        effects(Scenario().cohort(data, predictors=["x"], **TWICE))["x"] for data in (full, gappy)
    )
    # With the outcome model's columns uncentred, the effect between the centres takes 0.1 off.
    assert after == pytest.approx(before, abs=0.05)


def test_validation_believes_no_published_coefficient_and_keeps_the_studies_apart():
    """The curve has half the published size in one study, and one and a half times it in the other."""
    parts = [drawn(replace(QUADRATIC, effect=effect, n_studies=1, size=8000)) for effect in (0.25, 0.75)]
    full, gappy = (pd.concat([a, b.assign(study=1)], ignore_index=True) for a, b in zip(*parts, strict=True))
    curve = {"Curve": {"intercept": -1, "coefficients": {"x^2": 0.5}}}
    before, after = (
        QUADRATIC.performance(data, curve, missing={"imputations": 2, "auxiliary": ["age", "smoker"]})[0]
        for data in (full, gappy)
    )
    assert np.ptp(before.scores.values["slope"]) > 0.7
    assert after.scores.values["slope"] == pytest.approx(before.scores.values["slope"], abs=0.12)


def test_bands_formulas_and_model_files_are_all_kept_at_once(tmp_path):
    scenario = Scenario("(abs(x) > 1) + 0.5 * x * smoker", 1.2, size=4000)
    full, gappy = drawn(scenario)
    developed = replace(scenario, settings={"shapes": {"x": "spline"}}).cohort(drawn(scenario, 1)[0])
    saved = ipdma.saved_model(developed, ipdma.fit_final_model(developed, Structure("single_fit")))
    (tmp_path / "model.json").write_text(saved.to_json())
    points = {"abs(x) > 1": 2, "smoker": 1, "age > 0": 1}
    models = {
        "Formula": scenario.true_model,
        "Bands": {"points": points, "risks": {0: 0.2, 2: 0.4, 3: 0.6}},
        "File": {"file": tmp_path / "model.json", "developed_in": []},
    }
    for before, after in zip(
        *(scenario.performance(data, models, **TWICE) for data in (full, gappy)), strict=True
    ):
        assert after.pooled("slope").estimate == pytest.approx(before.pooled("slope").estimate, rel=0.06)
        assert after.pooled("c").estimate == pytest.approx(before.pooled("c").estimate, abs=0.01)


def test_a_marker_keeps_its_formula_and_gains_nothing_from_a_ready_made_risk_with_gaps():
    rng, n = np.random.default_rng(0), 20_000
    lp, curved = rng.normal(-1, 1.2, n), rng.normal(size=n)
    full = pd.DataFrame({"study": np.arange(n) // 5000, "risk": expit(lp), "curved": curved})
    full = full.assign(echo=lp + rng.normal(size=n), died=(rng.random(n) < expit(lp + 0.5 * curved**2)) * 1)
    gappy = full.assign(**{name: full[name].mask(rng.random(n) < 0.3) for name in ("echo", "curved")})
    gappy.loc[::50, "risk"] = np.nan
    params = Scenario().params(models={"Given": {"risk": "risk"}}, markers=["echo", "curved^2"], **TWICE)
    cohort = impute(load_cohort(params, gappy), params).cohort
    assert cohort.imputation(0)["risk"].isna().equals(gappy["risk"].isna())
    frame = pd.concat(cohort.completed()).dropna()
    x = np.column_stack([np.ones(len(frame)), logit(frame["risk"]), frame["echo"], frame["curved"] ** 2])
    assert cohort.outcome(frame).fit(x).estimate[1:] == pytest.approx([1, 0, 0.5], abs=0.07)


def test_a_value_that_leaves_a_published_term_undefined_is_not_imputed():
    full, gappy = drawn(Scenario(size=300))
    gappy["upper"] = full["x"] + np.random.default_rng(1).lognormal(size=len(full))
    model = {"Logarithm": {"intercept": 0, "coefficients": {"log(upper - x)": 0.1, "age": 0.4}}}
    assert Scenario().performance(gappy, model, **TWICE)[0].roster.n.sum() == len(full)


@pytest.mark.parametrize("formula", ["x * smoker", "x > 0.5", 'if_else(x > 0.5, "high", "low")', "twice^2"])
def test_a_derived_variable_follows_its_imputed_inputs(formula):
    full, gappy = drawn(Scenario("x * smoker + (x > 0.5) + 0.3 * x^2", 1.0, size=4000))
    settings = {
        "predictors": {"x": {}, "age": {}, "smoker": {}, "derived": {"derive": formula}},
        "variables": {"twice": {"derive": "x", "factor": 2}},
        "missing": {"imputations": 2, "auxiliary": ["twice"]},
    }
    before, after = (Scenario().cohort(data, **settings) for data in (full, gappy))
    frame = after.imputation(0)
    again = Scenario().cohort(gappy.assign(x=frame["x"], smoker=frame["smoker"].astype(float)), **settings)
    pd.testing.assert_series_equal(frame["derived"], again.frame["derived"])
    assert effects(after)["derived"] == pytest.approx(effects(before)["derived"], rel=0.15)


def test_a_derived_variable_that_a_study_recorded_without_its_input_is_imputed_itself():
    _, gappy = drawn(Scenario(size=300))
    gappy["square"] = gappy["x"] ** 2
    gappy.loc[gappy["study"] == 0, "x"] = np.nan
    params = Scenario().params(
        predictors={"x": {}, "square": {"derive": "x^2"}},
        studies={"0": {"variables": {"square": {"source": "square"}}}},
        **TWICE,
    )
    imputed = impute(load_cohort(params, gappy), params)
    assert imputed.derived == ()
    assert imputed.cohort.imputation(0).notna().all(axis=None)


@pytest.mark.parametrize("lacking", [["died"], ["years"], ["died", "years"]])
def test_imputed_follow_up_keeps_the_hazard_ratio_and_the_events(lacking):
    scenario = Scenario(effect=1.2, censored=True)
    full, _ = drawn(scenario)
    rows = np.random.default_rng(1).random(len(full)) < expit(0.5 * full["age"] - 1)
    gappy = full.assign(**{name: full[name].mask(rows) for name in lacking})
    cohort = scenario.cohort(gappy, missing={"imputations": 2, "keep_missing_outcomes": True})
    assert effects(cohort)["x"] == pytest.approx(effects(scenario.cohort(full))["x"], abs=0.07)
    filled = pd.concat(cohort.completed())[["died", "years"]]
    assert filled.mean().tolist() == pytest.approx(full[["died", "years"]].mean().tolist(), rel=0.035)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(16))
def test_any_small_project_is_completed(seed):
    rng = np.random.default_rng(seed)
    scenario = replace(
        list(SHAPED.values())[seed % 4],
        n_studies=rng.choice([2, 12]),
        size=rng.choice([9, 40]),
        skewed=seed > 7,
    )
    _, gappy = drawn(replace(scenario, share=0.15), seed)
    gappy = gappy[(gappy["study"] > 0) | (gappy.index < rng.choice([2, 9]))]
    for name in gappy.filter(["died", "years"]):
        gappy[name] = gappy[name].mask((rng.random(len(gappy)) < 0.1) & (gappy.index > 1))
    missing = {"imputations": 2, "keep_missing_outcomes": bool(rng.integers(2))}
    params = scenario.params(
        missing=missing, min_cell_count=1, **({"outcome": TIMED} if scenario.censored else {})
    )
    cohort = impute(load_cohort(params, gappy), params).cohort
    modelled = pd.concat(cohort.completed()).drop(columns=list(cohort.history.rare_predictors))
    assert modelled.notna().all(axis=None)


def test_rows_in_the_order_of_their_values_do_not_choose_the_donors():
    """With no other predictor, all of a study's predictions are tied."""
    full, gappy = drawn(Scenario(size=2000))
    order = full.sort_values(["study", "x"]).index
    full, gappy = (data.loc[order].reset_index(drop=True) for data in (full, gappy))
    filled = pd.concat(Scenario().cohort(gappy, predictors=["x"], **TWICE).completed())
    lacking = full.index[gappy["x"].isna()]
    assert filled.loc[lacking, "x"].std() == pytest.approx(full.loc[lacking, "x"].std(), rel=0.06)
