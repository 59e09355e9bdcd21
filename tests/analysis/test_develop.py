"""Invariants and known truths of the develop workflow's analyses."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit

import ipdma
from ipdma.analysis.performance import assess
from ipdma.data.demo import write_demo
from ipdma.stats.variants import Structure
from tests.consortia import TRUTH, as_cohort, simulate_frame
from tests.stages import protected

FRAME = simulate_frame(tau=(0.4, 0.2, 0, 0))
RANK_1 = Structure("rank_1")


def conclusions(frame):
    cohort = as_cohort(frame)
    comparison = ipdma.compare_variants(cohort)
    pooled = ipdma.pool_coefficients(ipdma.fit_studies(cohort)).table
    performance = ipdma.cross_validate(cohort, RANK_1).table
    return [
        *comparison.table["minus_2_log_lik"],
        *(pooled["estimate"] / pooled["se"])[1:],
        *performance["estimate"],
    ]


def test_the_order_of_rows_and_a_predictors_unit_change_no_conclusion():
    changed = FRAME.sample(frac=1, random_state=1).assign(a=lambda frame: 1000 * frame["a"] + 50_000)
    assert_allclose(conclusions(changed), conclusions(FRAME), atol=2e-3)


@pytest.mark.parametrize("intercept", ["average", "most_similar"])
def test_a_held_out_studys_outcomes_never_change_its_model(intercept):
    flipped = FRAME.assign(y=FRAME["y"].mask(FRAME["study"] == "S2", 1 - FRAME["y"]))
    folds = [
        ipdma.cross_validate(as_cohort(one), RANK_1, intercept=intercept).folds for one in (FRAME, flipped)
    ]
    assert_allclose(folds[0]["S2"].coefficients, folds[1]["S2"].coefficients, atol=1e-4)
    assert not np.allclose(folds[0]["S3"].coefficients, folds[1]["S3"].coefficients, atol=1e-2)


def test_a_twin_study_is_the_most_similar():
    twin = FRAME[FRAME["study"] == "S1"].assign(study="Twin")
    folds = ipdma.cross_validate(as_cohort(pd.concat([FRAME, twin])), RANK_1, intercept="most_similar").folds
    assert folds["Twin"].similar_study == "S1"


def test_the_outcome_rate_makes_observed_equal_expected():
    result = ipdma.cross_validate(as_cohort(FRAME), RANK_1, intercept="outcome_rate")
    assert_allclose(result.validated.performance.scores.values["oe"], 1, atol=1e-6)


def test_identical_imputations_give_the_result_of_one_copy():
    one = as_cohort(FRAME)
    for analyse in (
        ipdma.fit_studies,
        ipdma.compare_variants,
        lambda cohort: ipdma.cross_validate(cohort, RANK_1),
    ):
        pd.testing.assert_frame_equal(analyse(replace(one, fillings=({},) * 3)).table, analyse(one).table)


@pytest.mark.parametrize("variant", ["single_fit", "common_effect", "rank_1", "fully_stratified"])
def test_the_closed_test_recovers_the_variant_that_the_demo_was_simulated_under(tmp_path, variant):
    cohort = ipdma.read_cohort(params=write_demo(tmp_path, variant))
    assert ipdma.compare_variants(cohort).suggested == variant


def test_bootstrap_p_values_are_less_conservative_and_repeatable():
    settings = ipdma.GlobalModel(test_simulations=39)
    cohort = as_cohort(simulate_frame(tau=(0.5, 0, 0, 0)))
    table = ipdma.compare_variants(cohort, settings).table.set_index("model")
    assert table.loc["single_fit", "p_value"] == 1 / 40
    assert 0.05 < table.loc["common_effect", "p_value"] < table.loc["common_effect", "p_value_chi_squared"]
    assert table["p_value"].equals(
        ipdma.compare_variants(cohort, settings).table.set_index("model")["p_value"]
    )


def test_a_study_covariate_recovers_its_planted_effects():
    usual = simulate_frame(k=10, n=1500, tau=0)
    other = simulate_frame(k=8, n=1500, tau=0, truth=TRUTH * 1.5, seed=1).assign(
        study=lambda frame: "B" + frame["study"]
    )
    frame = pd.concat([usual.assign(design="usual"), other.assign(design="other")])
    cohort = as_cohort(frame, study_covariates=["design"])
    effects = ipdma.explain_heterogeneity(cohort, ["design"], RANK_1)
    # All effects are 1.5 times as large in the other studies; the index is about 1.2 times the usual ones.
    slope = effects.table.set_index("part").loc["slope"]
    assert slope["lower"] < 0.5 / 1.2 < slope["upper"]
    assert (effects.remaining["tau_after"] < 0.4 * effects.remaining["tau_before"]).all()


def test_agreement_of_predictions_matches_each_studys_own_glm():
    cohort = as_cohort(FRAME)
    fits = ipdma.fit_studies(cohort)
    agreement = ipdma.compare_predictions(cohort, fits, ipdma.pool_coefficients(fits))
    x = sm.add_constant(FRAME[["a", "b", "c"]])
    first, second = (
        sm.Logit(FRAME["y"][rows], x[rows]).fit(disp=0).predict(x)
        for rows in (FRAME["study"] == s for s in ("S0", "S1"))
    )
    assert_allclose(
        agreement.table.iloc[0, 2:].astype(float),
        [first.corr(second), (first - second).abs().mean()],
        atol=1e-6,
    )
    counts = protected(agreement, cohort).counts
    assert counts.any() and not (counts % 5).any()


class TrueRisks:
    def linear_predictor(self, cohort, frame):
        return -3 + frame[["a", "b", "c"]].to_numpy(float) @ TRUTH[1:]


def test_true_risks_in_hundreds_of_tiny_centres_look_perfect():
    sizes = np.random.default_rng(0).geometric(1 / 40, 400)
    frames = [
        simulate_frame(400, sizes, tau=0, truth=np.array([-3, *TRUTH[1:]]), seed=seed) for seed in range(8)
    ]
    estimates = pd.concat(assess(as_cohort(frame), TrueRisks(), brier=True).table for frame in frames)
    means = estimates.groupby("measure")["estimate"].mean()
    large = simulate_frame(1000, 600, tau=0, truth=np.array([-3, *TRUTH[1:]]))
    risk = expit(TrueRisks().linear_predictor(None, large))
    true_c = np.mean(assess(as_cohort(large), TrueRisks()).scores.values["c"])
    # Each tolerance is about three Monte Carlo standard errors.
    assert_allclose(means[["slope", "citl", "oe"]], [1, 0, 1], atol=0.035)
    assert means["c"] == pytest.approx(true_c, abs=0.01)
    assert means["brier"] == pytest.approx(np.mean(risk * (1 - risk)), abs=0.002)


def test_results_show_themselves_as_escaped_tables():
    fits = ipdma.fit_studies(as_cohort(FRAME.replace({"S0": "<b>S0</b>"})))
    assert "&lt;b&gt;S0" in fits._repr_html_()
    assert "intercept" in repr(fits)


def test_with_four_studies_the_final_intervals_cover_the_mean_of_effects_that_vary():
    covered = []
    for seed in range(40):
        cohort = as_cohort(simulate_frame(k=4, n=600, tau=(0.3, 0.3, 0, 0), seed=seed))
        effect = ipdma.fit_final_model(cohort, Structure("common_effect", True)).table.iloc[1]
        covered.append(effect["lower"] < TRUTH[1] < effect["upper"])
    # Wald intervals would cover about half of the time.
    assert np.mean(covered) >= 0.85
