"""The case study of Steyerberg et al. 2019. docs/agreement.md explains where the printed values differ."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from tests.stages import run_stages

PARAMS = Path(__file__).parents[2] / "params"
ROUNDING = 0.00501


@pytest.fixture(scope="module")
def cohort(public_data):
    return ipdma.read_cohort(public_data / "impact.csv", params=PARAMS / "impact.yml")


@pytest.fixture(scope="module")
def settings():
    return ipdma.load_params(PARAMS / "impact.yml").model


@pytest.fixture(scope="module")
def comparison(cohort, settings):
    return ipdma.compare_variants(cohort, settings)


def test_table_2(cohort):
    table = ipdma.compare_case_mix(cohort).table
    mortality = [25, 22, 23, 23, 24, 28, 45, 44, 27, 34, 23, 26, 22, 17, 15]
    mean = [1.42, 1.6, 1.42, 1.44, 1.51, 1.23, 0.27, 0.36, 1.19, 0.98, 1.49, 1.27, 1.57, 1.78, 2.45]
    sd = [1.23, 1.13, 0.99, 1.02, 1.26, 1.35, 1.77, 1.74, 0.99, 1.81, 1.10, 1.08, 1.16, 0.79, 1.65]
    membership = [0.62, 0.65, 0.76, 0.60, 0.67, 0.68, 0.64, 0.67, 0.75, 0.63, 0.63, 0.65, 0.61, 0.68, 0.73]
    assert (100 * table["events"] / table["n"]).round().tolist() == mortality
    assert_allclose(-table["own_lp_mean"], mean, atol=0.01)
    assert_allclose(table["own_lp_sd"], sd, atol=0.01)
    assert_allclose(table["membership_c"], membership, atol=0.03)


def test_table_3(cohort):
    fits = ipdma.fit_studies(cohort)
    pooled = ipdma.pool_coefficients(fits).table
    printed = pd.read_csv(Path(__file__).parent / "expected" / "steyerberg_table_3.csv", index_col=[0, 1])
    ours = pd.concat([fits.table, pooled.assign(study="Pooled")]).set_index(["study", "term"])
    gaps = (ours.loc[printed.index, ["estimate", "se"]] - printed).abs().max(axis=1)
    # R gives our values for these three cells too, and −0.37496 for the pooled motor score.
    differing = {("HIT I", "ct"), ("HIT I", "hypots"), ("CSTAT", "pupil")}
    assert set(gaps[gaps > 0.00505].index) == differing
    assert_allclose(pooled["tau"], [0.25, 0.09, 0.07, 0.17, 0.08, 0.27, 0.06, 0.08], atol=ROUNDING)
    assert_allclose(pooled["pi_lower"], [-1.92, 0.08, -0.55, 0.21, 0.05, 0.08, 0.25, 0.50], atol=ROUNDING)
    assert_allclose(pooled["pi_upper"], [-0.78, 0.48, -0.20, 1.01, 0.50, 1.34, 0.55, 0.93], atol=ROUNDING)
    assert pooled["i2"].round().tolist() == [84, 67, 35, 65, 0, 49, 0, 2]


def test_table_4(public_data):
    params = PARAMS / "impact_table_4.yml"
    eight = ipdma.read_cohort(public_data / "impact.csv", params=params)
    table = ipdma.compare_variants(eight, ipdma.load_params(params).model).table.set_index("model")
    papers = table.drop("rank_2")
    assert papers["minus_2_log_lik"].round().tolist() == [9922, 9810, 9791, 9750]
    # The finer values are from lme4 and its deviance function.
    assert_allclose(papers["minus_2_log_lik"], [9921.844, 9809.726, 9791.15, 9749.962], atol=0.02)
    assert table.loc["common_effect", "tau_intercept"] == pytest.approx(0.290, abs=1e-3)
    assert_allclose(
        table.loc["rank_1", ["tau_intercept", "tau_slope"]].astype(float), [0.244, 0.129], atol=1e-3
    )
    assert table.loc["rank_1", "p_value"] == pytest.approx(0.51, abs=ROUNDING)
    assert table["selected"].idxmax() == "rank_1"


def test_the_fully_stratified_optimum_that_lme4s_deviance_function_confirms(comparison):
    assert comparison.fits["fully_stratified"].deviance == pytest.approx(9807.975, abs=0.02)


def test_table_5(cohort, comparison, settings):
    fits = ipdma.fit_final_model(cohort, comparison.structure, settings.separate_by).fits
    observational, trials = fits["OBS"], fits["RCT"]
    assert_allclose(
        observational.coefficients, [-1.27, 0.43, -0.42, 0.82, 0.28, 1.03, 0.34, 0.68], atol=ROUNDING
    )
    assert_allclose(trials.coefficients, [-1.41, 0.22, -0.37, 0.52, 0.27, 0.62, 0.42, 0.73], atol=ROUNDING)
    assert_allclose([observational.tau_intercept, trials.tau_intercept], [0.440, 0.137], atol=1e-3)


def test_figure_7(cohort, comparison, settings):
    performance = ipdma.cross_validate(
        cohort, comparison.structure, settings.separate_by
    ).validated.performance
    observational, trials = performance.pooled("c", "OBS"), performance.pooled("c", "RCT")
    assert_allclose(
        [observational.estimate, observational.lower, observational.upper], [0.856, 0.841, 0.870], atol=1e-3
    )
    assert_allclose([trials.estimate, trials.lower, trials.upper], [0.762, 0.738, 0.784], atol=1e-3)
    assert_allclose([trials.pi_lower, trials.pi_upper], [0.70, 0.82], atol=ROUNDING)


def test_design_explains_the_slopes_but_not_the_baseline_risks(cohort, comparison):
    # Section 5.7 says so in words.
    remaining = ipdma.explain_heterogeneity(cohort, ["type"], comparison.structure).remaining.set_index(
        "part"
    )
    left = remaining["tau_after"] / remaining["tau_before"]
    assert left["slope"] < 0.5 < 0.9 < left["intercept"]


def test_the_report_keeps_every_digit_of_those_tables(public_data, cohort):
    tables = run_stages(PARAMS / "impact.yml", data=str(public_data / "impact.csv")).tables
    assert {name for name, table in tables.items() if "rounded_to" in table} == {
        "decision_curves",
        "decision_curves_by_study",
    }
    fits = ipdma.fit_studies(cohort)
    assert_allclose(tables["study_coefficients"]["estimate"], fits.table["estimate"], rtol=1e-9)
    assert_allclose(
        tables["pooled_coefficients"]["tau"], ipdma.pool_coefficients(fits).table["tau"], rtol=1e-9
    )
    assert_allclose(
        tables["case_mix"]["own_lp_sd"], ipdma.compare_case_mix(cohort).table["own_lp_sd"], rtol=1e-9
    )
