"""Performance, paired differences and the bivariate meta-analysis, against R and known truths."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit
from scipy.stats import multivariate_t

from ipdma.analysis.validation.comparison import comparable, compare_models
from ipdma.analysis.validation.joint import joint_performance
from ipdma.analysis.validation.performance import large_enough, study_rows
from ipdma.data.roster import Roster
from ipdma.errors import ParamsError
from ipdma.params.validate import GoodPerformance
from ipdma.stats.binary import Binary
from ipdma.stats.joint_performance import correlation, pool_pairs, resampled_scores
from ipdma.stats.scales import z_quantile
from tests.consortia import simulate_frame
from tests.validation.invented import COX, MODELS, SURVIVAL, TRUE, from_r, invented_frame, validated

FRAME = invented_frame()
COHORT, VALIDATED = validated(FRAME)
# As in tests/r/validation.R.
PAIRS = pool_pairs(
    np.reshape([1.31, 0.95, 0.82, 0.71, 1.65, 1.32, 1.05, 1.21, 0.60, 0.88, 1.42, 0.79, 1.10, 1.05], (7, 2)),
    np.reshape([0.10, 0.08, 0.15, 0.12, 0.20, 0.15, 0.12, 0.10, 0.18, 0.14, 0.09, 0.07, 0.25, 0.22], (7, 2)),
    np.array([0.8, 0.6, 0.9, 0.5, 0.7, 0.85, 0.3]),
)


@pytest.mark.parametrize("measure", ["c", "slope", "citl", "oe", "brier"])
def test_each_study_agrees_with_proc_and_rms(measure):
    rows = study_rows(VALIDATED).query("model == 'First' and measure == @measure")
    assert_allclose(rows["estimate"], from_r(measure), atol=1e-5)


def test_pooled_c_agrees_with_metafor():
    pooled = VALIDATED[0].performance.pooled("c")
    assert_allclose([pooled.estimate, pooled.lower, pooled.upper], from_r("pooled_c"), atol=1e-6)


def test_a_cox_model_agrees_with_survival():
    _, (model,) = validated(FRAME[FRAME["study"] == "S0"], {"Cox": COX}, outcome=SURVIVAL)
    for measure in ("c", "slope", "oe"):
        assert_allclose(model.performance.pooled(measure).estimate, from_r(f"cox_{measure}"), atol=1e-6)


def test_paired_differences_agree_with_proc_and_metafor():
    comparison = compare_models(COHORT, VALIDATED)
    assert comparison.models == ("First", "Second", "Third")
    wanted = "model == 'Second' and reference == 'First' and measure == 'c'"
    rows, pooled = comparison.differences.by_study.query(wanted), comparison.differences.table.query(wanted)
    assert_allclose(rows["estimate"], from_r("difference"), atol=1e-8)
    assert_allclose((rows["upper"] - rows["estimate"]) / z_quantile(0.95), from_r("difference_se"), atol=1e-8)
    assert_allclose(
        pooled[["estimate", "lower", "upper", "tau"]].iloc[0], from_r("pooled_difference"), atol=1e-5
    )


def test_models_that_rank_alike_differ_by_nothing_in_c_and_the_true_one_is_best_calibrated():
    cohort, models = validated(FRAME, {"Too high": TRUE | {"intercept": 0}, "True": TRUE})
    comparison = compare_models(cohort, models)
    assert comparison.differences.table.set_index("measure").loc["c", "estimate"] == 0
    ranks = comparison.table.set_index(["measure", "model"])["rank"]
    assert list(ranks["c"]) == [1, 1]
    assert ranks["oe", "True"] == ranks["citl", "True"] == ranks["brier", "True"] == 1


def test_the_comparison_keeps_to_the_studies_that_the_models_share():
    own = {"First": ["S0"], "Second": ["S1"], "Third": ["S1", "S2", "S3", "S4", "S5"]}
    cohort, models = validated(FRAME, {name: MODELS[name] | {"developed_in": own[name]} for name in own})
    comparison = compare_models(cohort, models)
    assert (comparison.roster.studies, comparison.left_out) == (("S2", "S3", "S4", "S5"), ("Third",))
    assert [model.name for model in comparable(models, ["Second", "Third"])] == ["Second", "Third"]
    with pytest.raises(ParamsError, match="cannot all be tested in any one study"):
        comparable(models, ["First", "Third"])


def test_bivariate_pooling_agrees_with_rma_mv():
    for name in ("mean", "covariance", "between"):
        assert_allclose(getattr(PAIRS, name).ravel(), from_r(f"bivariate_{name}"), atol=2e-5)


def test_the_probability_and_the_region_agree_with_draws_from_scipy():
    draws = multivariate_t(PAIRS.mean, PAIRS.predictive, df=6, seed=1).rvs(400_000)
    good = (draws[:, 0] >= logit(0.7)) & (draws[:, 1] >= 0.9) & (draws[:, 1] <= 1.1)
    assert PAIRS.probability(logit(0.7), (0.9, 1.1)) == pytest.approx(good.mean(), abs=0.003)

    def distance(points):
        return ((points - PAIRS.mean) @ np.linalg.inv(PAIRS.predictive) * (points - PAIRS.mean)).sum(axis=1)

    assert (distance(draws) < distance(PAIRS.region(0.9)).mean()).mean() == pytest.approx(0.9, abs=0.003)


def test_the_within_study_correlation_agrees_with_a_bootstrap_in_r():
    one = FRAME[FRAME["study"] == "S0"]
    lp = (-0.6 + 1.1 * one["a"] + 0.3 * one["c"]).to_numpy()
    scores = resampled_scores(Binary(one["y"].to_numpy(float)), lp, 500, np.random.default_rng(0))
    # Three Monte Carlo standard errors, (1 − r²) / √500, at an r of 0.9.
    assert correlation(scores[:, 0], scores[:, 1]) == pytest.approx(
        from_r("within_correlation")[0], abs=0.026
    )


def test_a_true_model_is_likely_to_perform_well_and_an_overfitted_one_is_not():
    doubled = {"intercept": -2, "coefficients": {"a": 1.6, "b": -1, "c": 1.2}}
    cohort, models = validated(
        invented_frame(k=8, n=3000, tau=(0, 0, 0, 0)), {"True": TRUE, "Doubled": doubled}
    )
    result = joint_performance(cohort, models, GoodPerformance(resamples=30), seed=1)
    chances = result.table.query("measure == 'slope'").set_index("model")["probability"]
    assert chances["True"] > 0.8
    assert chances["Doubled"] < 0.01


def test_small_studies_are_left_out_by_size_and_not_by_their_own_events():
    events = np.array([100, 8, 12, 5])
    roster = Roster(tuple("abcd"), np.array([1000, 150, 50, 50]), events, events, np.zeros(4, bool), 5)
    assert list(large_enough(roster, np.ones(4, bool))) == [True, True, False, False]


def test_a_weak_models_joint_slope_is_not_biased_in_small_studies():
    frame = simulate_frame(k=40, n=250, tau=(0.2, 0, 0, 0), truth=np.array([-2, 0.25, 0, 0]))
    cohort, models = validated(frame, {"Weak": {"intercept": -2, "coefficients": {"a": 0.25}}})
    joint = joint_performance(cohort, models, GoodPerformance(resamples=50), seed=1).table
    # The studies' own standard errors put it 0.3 below the slope's univariate pool.
    assert joint["estimate"][0] == pytest.approx(models[0].performance.pooled("slope").estimate, abs=0.05)
