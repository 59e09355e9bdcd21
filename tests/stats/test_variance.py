import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from ipdma.stats.heterogeneity import Heterogeneity
from ipdma.stats.likelihood import NormalLikelihood, PoissonLikelihood
from ipdma.stats.meta import pool
from ipdma.stats.mixed import fit_mixed
from ipdma.stats.performance import MixedEstimate, pool_mixed_estimates
from ipdma.stats.variance import Rows

VALUES = np.array([0.1, 0.9, -0.4, 0.55, 1.3, 0.2])


def share_inside(pooled, tau):
    return np.diff(stats.norm.cdf([pooled.pi_lower, pooled.pi_upper], scale=tau)).item()


def test_equal_standard_errors_give_cochrans_q_profile():
    variance = Rows.of_estimates(VALUES, np.full(6, 0.3)).variance()
    squares, shares = 5 * VALUES.var(ddof=1), np.array([0.1, 0.5, 0.975])
    # By hand: squares / (τ² + 0.09) is χ² on 5 degrees of freedom. The grid has steps of 2%.
    assert_allclose(variance.quantile(shares) + 0.09, squares / stats.chi2.isf(shares, 5), rtol=0.02)
    assert variance.p_value == pytest.approx(stats.chi2.sf(squares / 0.09, 5))
    assert variance.estimate == pytest.approx(VALUES.var(ddof=1) - 0.09)


@pytest.mark.parametrize("k", [3, 6])
def test_precise_studies_give_the_exact_intervals_of_a_normal_sample(k):
    values = VALUES[:k]
    pooled, reach = pool(values, np.full(k, 1e-4)), stats.t.ppf(0.975, k - 1) * values.std(ddof=1)
    assert pooled.pi_upper - pooled.estimate == pytest.approx(reach * np.sqrt(1 + 1 / k), rel=2e-3)


@pytest.mark.parametrize(("k", "tau"), [(4, 0.3), (8, 0.2), (20, 0.2), (50, 0.3)])
def test_prediction_intervals_cover_a_new_study(k, tau):
    rng, rows = np.random.default_rng(k), []
    for _ in range(300):
        ses = rng.uniform(0.2, 0.5, k)
        values = rng.normal(0, np.hypot(ses, tau))
        both = pool(values, ses), pool(values, ses, classical=True)
        rows.append([share_inside(both[0], tau), *(one.pi_upper - one.pi_lower for one in both)])
    coverage, width, classical_width = np.mean(rows, axis=0)
    assert 0.92 < coverage < 0.98
    assert width < 1.5 * classical_width


def test_prediction_intervals_of_a_mixed_model_cover_a_new_study():
    """At five events a study, where the classical ones cover about 85%."""
    rng, shares = np.random.default_rng(0), []
    for _ in range(200):
        expected = rng.uniform(2, 8, 20)
        likelihood = PoissonLikelihood(rng.poisson(expected * np.exp(rng.normal(0, 0.25, 20))), expected)
        estimate = MixedEstimate.of(likelihood, fit_mixed(likelihood, 1))
        shares.append(share_inside(pool_mixed_estimates([estimate], 0.95), 0.25))
    assert 0.92 < np.mean(shares) < 0.98


def precise_studies(values):
    k, p = values.shape
    likelihood = NormalLikelihood(np.tile(100 * np.eye(p), (k, 1, 1)), 100 * values)
    return Heterogeneity.of(likelihood, fit_mixed(likelihood, p, reml=True))


def test_any_contrast_of_precise_studies_gets_students_test_and_interval():
    values = np.random.default_rng(1).multivariate_normal([0, 1], [[1, 0.6], [0.6, 0.5]], 9)
    model, contrast = precise_studies(values), np.array([1.0, -2.0])
    student, pooled = stats.ttest_1samp(values @ contrast, -1), model.pooled(contrast, 0.95, classical=False)
    assert_allclose([pooled.lower, pooled.upper], student.confidence_interval(), rtol=2e-3)
    assert model.p_value(contrast[None], 9, -1) == pytest.approx(student.pvalue, rel=2e-3)


def test_one_study_has_no_variance():
    assert Rows.of_estimates(VALUES[:1], np.array([0.2])).variance() is None
