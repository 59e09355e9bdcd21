import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score

from ipdma.stats.binary import Binary
from ipdma.stats.calibration import calibrate, plan_calibration, risk_groups, smoothed_curve
from ipdma.stats.closed_test import chi_squared_p_value, select_variant
from ipdma.stats.membership import membership_c
from ipdma.stats.scales import LOGIT
from tests.consortia import TRUTH, as_sample, simulate_frame

SAMPLE = as_sample(simulate_frame(k=5, n=120))
Y, LP = SAMPLE.outcome.event, (SAMPLE.x @ TRUTH).round(1)


def test_c_and_delongs_variance_match_the_sums_over_all_pairs():
    wins = np.sign(LP[Y == 1, None] - LP[Y == 0]) / 2 + 0.5
    variance = sum(wins.mean(axis).var(ddof=1) / len(wins.mean(axis)) for axis in (0, 1))
    assert_allclose(SAMPLE.outcome.concordance(LP)["c"], [roc_auc_score(Y, LP), variance**0.5])
    assert (SAMPLE.outcome.with_influence(LP)["c"][1] ** 2).sum() == pytest.approx(variance)


def test_a_c_below_a_half_is_not_flipped():
    assert SAMPLE.outcome.concordance(-LP)["c"].value == pytest.approx(1 - roc_auc_score(Y, LP))


def test_calibration_in_the_large_and_brier_score_agree_with_libraries():
    expected = sm.GLM(Y, np.ones(len(Y)), sm.families.Binomial(), offset=LP + 1).fit(atol=0, rtol=1e-8)
    assert_allclose(
        SAMPLE.outcome.calibration_in_the_large(LP + 1), [*expected.params, *expected.bse], atol=1e-7
    )
    assert SAMPLE.outcome.brier_scores(LP)["brier"].value == pytest.approx(brier_score_loss(Y, expit(LP)))


def test_membership_agrees_with_scikit_learn():
    model = LogisticRegression(C=1e9, tol=1e-9, max_iter=1000).fit(SAMPLE.x[:, 1:], SAMPLE.study)
    chances = model.predict_proba(SAMPLE.x[:, 1:])
    expected = [roc_auc_score(SAMPLE.study == study, chances[:, study]) for study in range(5)]
    assert_allclose(membership_c(SAMPLE.x, SAMPLE.study, 5), expected, atol=1e-3)


def test_the_calibration_curve_recovers_a_known_miscalibration():
    rng = np.random.default_rng(0)
    lp = rng.normal(-1, 1, 50_000)
    outcome = Binary((rng.random(len(lp)) < expit(0.4 + 0.6 * lp)) * 1.0)
    plan = plan_calibration(outcome, lp, 5)
    fits = [calibrate(outcome, lp, plan)]
    for predicted, observed, lower, upper in (
        smoothed_curve(fits, plan, LOGIT, 0.95).T,
        risk_groups(fits, LOGIT, 0.95).T,
    ):
        assert_allclose(observed, expit(0.4 + 0.6 * LOGIT.link(predicted)), atol=0.02)
        assert ((lower < observed) & (observed < upper)).all()


def test_no_risk_group_holds_a_small_count():
    plan = plan_calibration(SAMPLE.outcome, LP, 12)
    group = np.searchsorted(plan.cuts, LP)
    assert len(plan.cuts) > 1
    assert min(np.bincount(group, Y).min(), np.bincount(group, 1 - Y).min()) >= 12


def test_the_closed_test_gives_the_papers_p_value_with_its_count_of_coefficients():
    # Steyerberg 2019, Table 4: 9791 against 9750 gives p = 0.16, counting eight coefficients.
    assert chi_squared_p_value(np.array([41.0]), 41.0, "rank_1", 8) == pytest.approx(0.16, abs=0.005)


@pytest.mark.parametrize(
    ("p_values", "selected"),
    [
        ((0.2, 0.01, 0.01), "single_fit"),
        ((0.01, 0.2, 0.01), "common_effect"),
        ((0.01, 0.01, 0.2), "rank_1"),
        ((0.01, 0.01, 0.01), "fully_stratified"),
        ((0.01, 0.01, np.nan), "fully_stratified"),
    ],
)
def test_the_closed_test_stops_at_the_first_model_that_is_not_beaten(p_values, selected):
    assert (
        select_variant(dict(zip(("single_fit", "common_effect", "rank_1"), p_values, strict=True)))
        == selected
    )


def test_small_studies_that_are_alike_have_a_membership_c_near_a_half():
    rng, study = np.random.default_rng(0), np.repeat(np.arange(200), 15)
    x = np.column_stack([np.ones(3000), rng.normal(size=(3000, 7))])
    x[study == 0, 1] += 2
    c = membership_c(x, study, 200)
    # The truths are Φ(2 / √2) and 0.5. Uncorrected, the latter averages 0.69. Corrected, it stops at 0.5.
    assert c[0] == pytest.approx(0.92, abs=0.06)
    assert c[1:].mean() < 0.6
