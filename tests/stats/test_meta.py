"""Expected values are from tests/r/meta.R unless a comment says otherwise."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

from ipdma.stats.meta import median_odds_ratio, pool
from ipdma.stats.rubin import combine_chi_squares, combine_estimates, combine_likelihood_ratios
from ipdma.stats.scales import LOGIT

VALUES = np.array([0.10, 0.55, -0.20, 0.85, 0.30, 0.42])
SES = np.array([0.12, 0.20, 0.25, 0.30, 0.10, 0.15])


def test_agrees_with_metafor():
    pooled = pool(VALUES, SES)
    found = [pooled.estimate, pooled.se, pooled.lower, pooled.upper, pooled.tau, pooled.i2]
    assert_allclose(
        found, [0.30861062, 0.12428492, -0.01087393, 0.62809517, 0.20050998, 61.549181], atol=1e-6
    )


def test_similar_estimates_have_no_heterogeneity_and_keep_the_wald_interval():
    pooled = pool(np.array([0.5, 0.5001, 0.4999, 0.5]), np.full(4, 0.2), classical=True)
    assert (pooled.tau, pooled.i2) == (0, 0)
    # By hand: the standard error is 0.2 / √4, z is 1.959964 and t on 2 degrees of freedom 4.302653.
    assert pooled.upper == pytest.approx(0.5 + 0.1959964)
    assert pooled.pi_upper == pytest.approx(0.5 + 0.4302653)


def test_two_studies_have_no_prediction_interval_and_one_no_tau():
    assert math.isnan(pool(VALUES[:2], SES[:2]).pi_lower)
    alone = pool(np.array([0.3, np.inf, np.nan]), np.array([0.1, 0.1, 0.1]))
    assert (alone.n_studies, alone.estimate) == (1, pytest.approx(0.3))
    assert math.isnan(alone.tau)


def test_median_odds_ratio_is_the_simulated_median():
    gaps = np.abs(np.diff(np.random.default_rng(0).normal(0, 0.5, (200_000, 2))))
    assert median_odds_ratio(0.5) == pytest.approx(np.exp(np.median(gaps)), abs=0.005)


def test_rubins_rules_agree_with_mice():
    assert_allclose(combine_estimates(VALUES, SES), [0.3366666667, 0.4406938973])


def test_identical_imputations_are_one_copy():
    assert_allclose(combine_estimates(np.full(7, 0.8), np.full(7, 0.03), LOGIT), [0.8, 0.03])
    # 7.814728 is the 95th centile of chi-squared on 3 degrees of freedom.
    assert combine_chi_squares(np.full(7, 7.814728), 3) == pytest.approx(0.05)


def test_a_c_of_one_in_some_imputation_stays_finite():
    value, se = combine_estimates(np.array([1.0, 0.9]), np.array([0.0, 0.1]), LOGIT)
    assert value == pytest.approx(0.95)
    assert 0 < se < 1


def test_d2_agrees_with_mitml():
    assert combine_chi_squares(np.array([8.1, 12.4, 6.3, 15.0, 9.9]), 3) == pytest.approx(0.111323256)


def test_d3_agrees_with_mice():
    assert combine_likelihood_ratios(np.full(5, 2.567696627), 1.756158773, 2) == pytest.approx(0.5863939509)
