"""R's values are from tests/r/time_to_event.R, with survival 3.5 and riskRegression 2022.11."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize, minimize_scalar

from ipdma.stats.binary import Binary
from ipdma.stats.cox import SlopeLikelihood
from ipdma.stats.fixed import fit_single
from ipdma.stats.mixed import fit_mixed
from ipdma.stats.partial import Partial
from ipdma.stats.proportional_hazards import score_for_drift
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.scales import CLOGLOG, LOGIT
from ipdma.stats.time_to_event import TimeToEvent
from ipdma.stats.times import Times
from ipdma.stats.variants import Structure, fit_variant
from tests.timed_rows import CASES, HORIZON, TRUTH, from_r, simulated

IN_R = from_r("stats/expected/time_to_event.json")
ROW, X, LP, OUTCOME = CASES["tied"].number, CASES["tied"].x, CASES["tied"].lp, CASES["tied"].cox()
TIME, EVENT = OUTCOME.times.time, OUTCOME.event


def cohort(seed, n, **settings):
    x, times = simulated(np.random.default_rng(seed), n, **settings)
    return x, TimeToEvent(times, 1)


def is_near_the_truth(fit):
    return (np.abs(fit.coefficients - TRUTH) < 3 * np.sqrt(np.diag(fit.covariance))).all()


def test_the_tied_rows_have_events_at_zero_and_at_a_horizon():
    assert {0, 15} <= set(TIME[EVENT == 1])
    assert RiskSets.of(OUTCOME.times).tied.mean() > 2


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("follow_up", "end"), [("all", np.inf), ("to_horizon", HORIZON)])
def test_fit_agrees_with_coxph_and_survfit(case, follow_up, end):
    rows, name = CASES[case], f"{case} {follow_up}"
    fit, earlier = rows.cox(end=end).fit(rows.x), rows.cox(15, end).fit(rows.x)
    assert_allclose(fit.estimate, IN_R[f"{name} estimate"], atol=1e-6)
    assert_allclose(fit.se, IN_R[f"{name} se"], atol=1e-6)
    assert_allclose([earlier.estimate[0], earlier.se[0]], IN_R[f"{name} baseline_at_15"], atol=1e-6)
    assert_allclose(np.ravel(fit.contrasts(np.array([[1, 4, 1]]))), IN_R[f"{name} of_a_patient"], atol=1e-6)


@pytest.mark.parametrize("case", CASES)
def test_measures_agree_with_survival(case):
    rows = CASES[case]
    outcome, to_horizon = rows.cox(), rows.cox(end=HORIZON)
    assert_allclose(outcome.concordance(rows.lp)["c"], IN_R[f"{case} harrell"], atol=1e-10)
    assert_allclose(to_horizon.concordance(rows.lp)["c"], IN_R[f"{case} harrell_to_horizon"], atol=1e-10)
    for either in (outcome, to_horizon):
        assert_allclose(either.observed_risk(), IN_R[f"{case} kaplan_meier"], atol=1e-10)
        assert_allclose(either.calibration_in_the_large(rows.lp), IN_R[f"{case} citl"], atol=1e-10)


@pytest.mark.parametrize("case", ["untied", "tied"])
def test_weighted_measures_agree_with_survival_and_riskregression(case):
    rows = CASES[case]
    assert_allclose(rows.cox().concordance(rows.lp)["c_uno"], IN_R[f"{case} uno"], atol=1e-10)
    outcome = rows.cox(HORIZON + 0.25)
    ours = outcome.concordance(rows.lp) | outcome.brier_scores(rows.lp)
    assert ours["scaled_brier"].value == pytest.approx(IN_R[f"{case} scaled_brier"], abs=1e-10)
    for measure in ("auc", "brier"):
        value, se = IN_R[f"{case} {measure}"]
        assert ours[measure].value == pytest.approx(value, abs=1e-10)
        # Standard errors from influences agree up to terms in 1 / n.
        assert ours[measure].se == pytest.approx(se, rel=1 / 400)


@pytest.mark.parametrize("case", CASES)
def test_stratified_likelihood_with_case_weights_agrees_with_coxph(case):
    rows, x = CASES[case], CASES[case].x[:, 1:].T
    objective = rows.cox().objective(rows.number // 140, rows.number * 11 % 4 / 2 + 0.5)
    point = objective.at([0.1, 0.2] @ x)
    assert point.deviance == pytest.approx(IN_R[f"{case} weighted deviance"], rel=1e-10)
    assert_allclose(x @ point.residual, IN_R[f"{case} weighted score"])
    assert_allclose(objective.information(point, x).ravel(), IN_R[f"{case} weighted information"])


@pytest.mark.parametrize("case", CASES)
def test_drift_agrees_with_cox_zph(case):
    outcome = CASES[case].cox()
    times, beta = outcome.times, outcome.fit(X).coefficients[1:]
    score, information = score_for_drift(X[:, 1:], times, beta, times.time)
    statistics = [*score**2 / np.diag(information), score @ np.linalg.solve(information, score)]
    assert_allclose(statistics, IN_R[f"{case} all zph"], rtol=1e-5)


def test_coarse_times_agree_with_a_cloglog_model_of_the_periods():
    """That model has an intercept for each period, which the partial likelihood eliminates."""
    recorded = CASES["untied"].times
    fit = TimeToEvent(Times(np.ceil(recorded.time / 20), recorded.status.clip(0, 1)), 2, 2).fit(X)
    assert (np.abs(fit.estimate - IN_R["visits estimate"]) < 0.05 * fit.se).all()
    assert_allclose(fit.se, IN_R["visits se"], rtol=0.01)


def test_coarse_times_have_the_likelihood_of_their_events_coming_first():
    """Kalbfleisch and Prentice's integral, by brute force. Its width, which we leave out, hardly changes."""
    event = (ROW * 53 % 401 * np.exp(-LP) < 450) * 1.0
    sets, u = RiskSets.of(Times(np.ones(400), event)), np.linspace(1e-3, 600, 3000)[:, None]

    def exact(slope):
        risk = np.exp(slope * LP)
        integrand = np.log(-np.expm1(-u * risk[event == 1] / risk[event == 0].sum())).sum(axis=1) - u[:, 0]
        return -2 * np.logaddexp.reduce(integrand)

    def ours(slope):
        return Partial.at(sets, slope * LP[sets.order]).deviance

    best, found = (minimize_scalar(deviance, bounds=(0, 3)).x for deviance in (exact, ours))
    curvatures = [(f(best - 0.1) - 2 * f(best) + f(best + 0.1)) / 0.02 for f in (exact, ours)]
    assert found == pytest.approx(best, abs=0.05 / np.sqrt(curvatures[0]))
    assert curvatures[1] == pytest.approx(curvatures[0], rel=0.01)


def test_joint_covariance_agrees_with_a_bootstrap():
    x, outcome = cohort(1, 1500)
    resamples = np.random.default_rng(1).integers(1500, size=(1500, 1500))
    draws = [outcome.take(rows).fit(x[rows]).estimate for rows in resamples]
    fit = outcome.fit(x)
    # In units of correlation, where 1,500 resamples leave a standard error of up to 0.04.
    scale = np.outer(fit.se, fit.se)
    assert_allclose(np.cov(np.transpose(draws)) / scale, fit.covariance / scale, atol=0.12)
    assert (fit.covariance / scale)[0, 1] < -0.6


def test_without_early_censoring_the_measures_are_the_binary_ones():
    by_horizon = (TIME <= HORIZON) * EVENT
    outcome = TimeToEvent(Times(np.where(by_horizon, TIME, HORIZON), by_horizon), HORIZON)
    binary, log_odds = Binary(by_horizon), LOGIT.link(CLOGLOG.natural(LP))
    assert_allclose(outcome.observed_risk(), binary.observed_risk())
    assert_allclose(outcome.observed_to_expected(LP), binary.observed_to_expected(log_odds))
    assert_allclose(outcome.brier_scores(LP)["brier"], binary.brier_scores(log_odds)["brier"])
    assert outcome.concordance(LP)["auc"].value == pytest.approx(binary.concordance(LP)["c"].value)


def test_nothing_is_extrapolated_past_follow_up():
    short = TimeToEvent(OUTCOME.times.until(30), HORIZON)
    assert short.fit(X).estimable.tolist() == [False, True, True]
    measures = short.concordance(LP) | short.brier_scores(LP)
    assert np.isfinite(measures.pop("c")).all()
    calibration = short.observed_risk(), short.observed_to_expected(LP), short.calibration_in_the_large(LP)
    assert np.isnan([*measures.values(), *calibration]).all()


def test_no_event_before_the_horizon_leaves_the_effects():
    late = TimeToEvent(Times(TIME + HORIZON + 1, EVENT), HORIZON)
    assert_allclose(late.fit(X).estimate, [np.nan, *OUTCOME.fit(X).estimate[1:]])
    assert late.observed_risk().value == 0


def test_a_study_in_which_everyone_had_the_event_has_a_baseline():
    outcome = OUTCOME.take((EVENT == 1) & (TIME < 30))
    assert outcome.observed_risk() == pytest.approx((1, 0))
    assert outcome.fit(X[(EVENT == 1) & (TIME < 30)]).estimable.all()


@pytest.mark.parametrize("rows", [ROW < 0, ROW == 1, EVENT == 0])
def test_an_uninformative_study_estimates_nothing(rows):
    outcome = OUTCOME.take(rows)
    assert not outcome.fit(X[rows]).estimable.any()
    assert np.isnan(outcome.concordance(LP[rows])["c"].value)


def test_a_constant_predictor_takes_the_intercept_with_it():
    fit = OUTCOME.fit(np.column_stack([X, np.full(400, 2.0)]))
    assert_allclose(fit.estimate, [np.nan, *OUTCOME.fit(X).estimate[1:], np.nan])


def test_the_unit_of_time_changes_nothing():
    fit = TimeToEvent(Times(TIME / 365, EVENT), HORIZON / 365).fit(X)
    assert_allclose(fit.estimate, OUTCOME.fit(X).estimate)


@pytest.mark.parametrize("kind", ["cox", "fine_gray"])
@pytest.mark.parametrize("case", ["tied", "tied_late"])
def test_monotone_likelihood_gives_firths_estimate(case, kind):
    outcome = getattr(CASES[case], kind)()
    x, sets = np.column_stack([X, (EVENT == 0) & (ROW < 40)]), RiskSets.of(outcome.times)
    design = x[sets.order, 1:].T

    def penalised(beta):
        local = Partial.at(sets, beta @ design)
        return local.deviance - np.linalg.slogdet(local.information(design, local.means(design)))[1]

    # Heinze and Schemper's objective, minimised without derivatives.
    expected = minimize(penalised, np.zeros(3), method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-12})
    fit = outcome.fit(x)
    assert fit.firth
    assert_allclose(fit.estimate[1:], expected.x, atol=1e-4)


@pytest.mark.parametrize("variant", ["single_fit", "common_effect", "rank_1", "fully_stratified"])
@pytest.mark.parametrize("per_study", [False, True])
def test_variants_take_studies_that_end_early_or_have_no_events(variant, per_study):
    study = np.repeat(np.arange(8), 600)
    x, outcome = cohort(5, 4800, end=np.array([3, 3, 0.5, 3, 3, 0, 3, 3])[study])
    assert is_near_the_truth(fit_variant(outcome.likelihood(x, study, 8), Structure(variant, per_study)))


@pytest.mark.parametrize("kind", ["cox", "fine_gray"])
@pytest.mark.parametrize("case", CASES)
def test_a_small_studys_likelihood_peaks_at_its_own_fit(case, kind):
    outcome = getattr(CASES[case], kind)()
    # Beside a copy of itself, since a study that is alone enters by its estimates.
    twice = np.arange(800) % 400
    likelihood = outcome.take(twice).likelihood(X[twice], np.arange(800) // 400, 2)
    peak, fit = fit_single(likelihood).by_study[0], outcome.fit(X)
    assert_allclose(peak[1:], fit.estimate[1:], atol=1e-6)
    # The baseline is no longer Breslow's: exposure is counted on a grid of times.
    assert peak[0] == pytest.approx(fit.estimate[0], abs=fit.se[0] / 10)


def test_tiny_studies_with_a_high_risk_are_pooled_without_bias():
    """Exposing each event to its whole step takes 0.06 off ln H0 and 0.08 off the effect."""
    rng, study = np.random.default_rng(8), np.repeat(np.arange(2000), 10)
    x = np.column_stack([np.ones(20000), rng.normal(size=20000)])
    outcome = TimeToEvent(Times(rng.exponential(np.exp(-x @ [-0.5, 0.7])), np.ones(20000)), 1, 1)
    assert_allclose(fit_single(outcome.likelihood(x, study, 2000)).by_study[0], [-0.5, 0.7], atol=0.03)


@pytest.mark.parametrize("kind", ["cox", "fine_gray"])
@pytest.mark.parametrize("case", ["untied", "untied_late"])
def test_small_studies_have_the_derivatives_of_their_deviance(case, kind):
    """One study has no event by the horizon, and another ends long before it."""
    study, outcome = ROW // 81, getattr(CASES[case], kind)()
    times = outcome.recorded.until(np.where(study == 2, 20, np.inf))
    times = replace(times, status=times.status * ~((study == 1) & (times.time <= HORIZON)))
    likelihood = replace(outcome, recorded=times).likelihood(X, study, 5)
    at, spread = np.tile([-1.2, 0.2, 0.5], (5, 1)), np.tile(np.diag([1.0, 0, 0]), (5, 1, 1))
    here = likelihood.expand(at, spread)
    # The information is the expected one, which is the observed where a study expects the events that it had.
    expected, has_events = here.information[:, 0, 0], np.arange(5) != 1
    level = at + np.outer(np.log1p(has_events * here.score[:, 0] / expected), [1, 0, 0])
    for term, step in enumerate(1e-5 * np.eye(3)):
        below, above = likelihood.expand(at - step), likelihood.expand(at + step)
        assert_allclose((above.deviance - below.deviance) / 2e-5, -2 * here.score[:, term], atol=1e-5)
        assert_allclose((below.score - above.score)[:, 0] / 2e-5, here.information[:, 0, term], atol=1e-5)
        assert_allclose(
            (above.information - below.information)[:, 0, 0] / 2e-5, here.tilt[:, term], atol=1e-5
        )
        change = (likelihood.expand(level - step).score - likelihood.expand(level + step).score) / 2e-5
        assert_allclose(change[has_events], likelihood.expand(level).information[has_events, term], atol=1e-5)


def test_many_small_studies_do_not_inflate_the_risk():
    """Pooling their own estimates gives an intercept about 0.3 too high."""
    x, outcome = cohort(7, 12000)
    likelihood = outcome.likelihood(x, np.repeat(np.arange(500), 24), 500)
    assert is_near_the_truth(fit_variant(likelihood, Structure("common_effect")))


def test_calibration_over_small_studies_is_unbiased():
    x, outcome = cohort(6, 8000)
    likelihoods = outcome.calibration_likelihoods(x @ TRUTH, np.repeat(np.arange(800), 10), 800)
    for measure, likelihood in likelihoods.items():
        fit = fit_mixed(likelihood, 1)
        assert fit.mean[0] == pytest.approx(1.0 * (measure == "slope"), abs=3 * fit.covariance[0, 0] ** 0.5)


@pytest.mark.parametrize("case", CASES)
def test_slope_likelihood_has_the_derivatives_of_its_deviance(case):
    sets = RiskSets.of(CASES[case].times, ROW // 140)
    likelihood, at = SlopeLikelihood(sets, LP[sets.order]), np.array([[0.5], [1.0], [1.5]])
    below, here, above = (likelihood.expand(at + step, np.ones((3, 1, 1))) for step in (-1e-5, 0, 1e-5))
    assert_allclose((above.deviance - below.deviance) / 2e-5, -2 * here.score[:, 0], rtol=1e-5)
    assert_allclose((below.score - above.score) / 2e-5, here.information[:, 0], rtol=1e-5)
    assert_allclose((above.information - below.information)[:, 0] / 2e-5, here.tilt, rtol=1e-5)


def test_the_covariate_is_the_martingale_residual():
    outcome = TimeToEvent(Times(np.array([1, 2, 2, 3.0]), np.array([1.0, 1, 0, 1])), 2)
    # By hand: steps of 1/4, 1/3 and 1/1.
    assert_allclose(outcome.as_covariates()[:, 0], [1 - 1 / 4, 1 - 7 / 12, -7 / 12, 1 - 19 / 12])
