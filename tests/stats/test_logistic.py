import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, log_expit

from ipdma.stats.likelihood import logistic_loss, logistic_skew
from ipdma.stats.logistic import fit_logistic
from tests.consortia import as_sample, simulate_frame

SAMPLE = as_sample(simulate_frame(k=1))
X, Y = SAMPLE.x, SAMPLE.outcome.event


def test_agrees_with_statsmodels():
    offset = np.linspace(-1, 1, len(Y))
    expected = sm.GLM(Y, X, sm.families.Binomial(), offset=offset).fit(atol=0, rtol=1e-8)
    fit = fit_logistic(X, Y, offset)
    assert_allclose(fit.estimate, expected.params, atol=1e-8)
    assert_allclose(fit.covariance, expected.cov_params(), atol=1e-7)
    assert not fit.firth


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_a_predictors_unit_only_rescales_its_coefficient(unit):
    scale = np.array([1, unit, 1, 1])
    assert_allclose(fit_logistic(X * scale, Y).estimate * scale, fit_logistic(X, Y).estimate, rtol=1e-6)


def test_separation_gives_firths_estimate():
    # By hand: in a 2 × 2 table, Firth's estimate adds a half to each cell. The cells are 3, 7, 5 and 0.
    exposed, y = np.repeat([0, 0, 1], [3, 7, 5]), np.repeat([1.0, 0, 1], [3, 7, 5])
    fit = fit_logistic(np.column_stack([np.ones(15), exposed]), y)
    assert fit.firth
    assert_allclose(fit.estimate, [np.log(3.5 / 7.5), np.log(5.5 / 0.5) - np.log(3.5 / 7.5)], atol=1e-6)


def test_complete_separation_stays_finite():
    x = np.linspace(-1, 1, 200)
    fit = fit_logistic(np.column_stack([np.ones(200), x]), (x > 0) * 1.0)
    assert fit.firth
    assert np.isfinite(fit.se).all()


def test_a_constant_predictor_takes_the_intercept_with_it():
    x = X.copy()
    x[:, 3] = 0.6
    fit, without = fit_logistic(x, Y), fit_logistic(X[:, :3], Y)
    assert fit.estimable.tolist() == [False, True, True, False]
    assert_allclose(fit.estimate[1:3], without.estimate[1:])
    # What is known is intercept + 0.6 × coefficient, as precisely as the smaller model's intercept.
    contrasts = np.array([[1, 0, 0, 0.6], [0, 1, 0, 0], [0, 0, 1, 0]])
    assert_allclose(fit.information(), contrasts.T @ np.linalg.inv(without.covariance) @ contrasts, atol=1e-7)


@pytest.mark.parametrize("y", [[0.0] * 9, [1.0] * 9, [1.0], [0.0, 1.0, 1.0]])
def test_nothing_is_estimable_without_both_outcomes_and_a_spare_row(y):
    fit = fit_logistic(X[: len(y), :3], np.array(y))
    assert not fit.estimable.any()
    assert not fit.information().any()


def test_the_loss_and_its_derivatives_are_scipys_also_in_the_tails():
    t = np.array([-1000, -40, -3, 0, 0.5, 40, 1000])
    loss, risk, weight = logistic_loss(t)
    assert_allclose(loss, -log_expit(-t), atol=1e-15)
    assert_allclose([risk, weight], [expit(t), expit(t) * expit(-t)], atol=1e-100)
    difference = (logistic_loss(t + 1e-5)[2] - logistic_loss(t - 1e-5)[2]) / 2e-5
    assert_allclose(logistic_skew(risk, weight), difference, rtol=1e-6, atol=1e-100)
