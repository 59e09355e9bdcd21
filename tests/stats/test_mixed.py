import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from ipdma.stats.fit import Fit
from ipdma.stats.fixed import UnestimableTerm, fit_within
from ipdma.stats.likelihood import NormalLikelihood
from ipdma.stats.mixed import deviance_at, fit_mixed
from ipdma.stats.variants import Structure, fit_estimable, fit_variant, shrink
from tests.consortia import as_sample, simulate_frame
from tests.stats.test_meta import SES, VALUES

FRAME = simulate_frame(k=10, n=150, tau=(0.5, 0.4, 0.3, 0))
SAMPLE = as_sample(FRAME)


def plain_laplace(sample, mean, root):
    """The Laplace deviance as the textbook writes it, one study at a time."""
    total = 0
    for rows in sample.study_rows():
        x, y = sample.x[rows], sample.outcome.event[rows]
        z, u = x[:, : len(root)] @ root, np.zeros(len(root))
        for _ in range(12):
            risk = expit(x @ mean + z @ u)
            curvature = (z.T * risk * (1 - risk)) @ z + np.eye(len(u))
            u += np.linalg.solve(curvature, z.T @ (y - risk) - u)
        total += (
            -2 * log_expit((2 * y - 1) * (x @ mean + z @ u)).sum() + u @ u + np.linalg.slogdet(curvature)[1]
        )
    return total


@pytest.mark.parametrize(("k", "n"), [(8, 120), (30, 8)])
def test_reaches_the_optimum_of_the_plain_laplace_deviance(k, n):
    sample = as_sample(simulate_frame(k, n, tau=(0.8, 0.5, 0, 0)))

    def deviance(parameters):
        return plain_laplace(sample, parameters[:4], np.array([[parameters[4], 0], parameters[5:]]))

    best = minimize(deviance, [-1, 0.8, -0.5, 0.6, 0.5, 0, 0.5], method="L-BFGS-B")
    fit = fit_mixed(sample.likelihood(), 2)
    assert fit.deviance == pytest.approx(best.fun, abs=1e-4)
    assert_allclose(fit.mean, best.x[:4], atol=2e-3)


@pytest.mark.parametrize(
    ("diagonal", "expected"),
    [
        (False, [0.3326445, 0.6886394, 0.1272195, 0.1988797, 0.2643951, 0.4333054]),
        (True, [0.3202811, 0.6079250, 0.1221225, 0.2034272, 0.2388403, 0.4193720]),
    ],
)
def test_reml_with_a_missing_coefficient_agrees_with_metafor(diagonal, expected):
    # From tests/r/meta.R.
    second = [0.9, 0.2, 0, 0.1, 0.7, 1.1]
    fits = [
        Fit(np.array(pair), se**2 * np.array([[1, 0.4], [0.4, 1]]), np.empty((2, 0)))
        for *pair, se in zip(VALUES, second, SES, strict=True)
    ]
    fits[2] = fits[2].without(np.array([False, True]))
    fit = fit_mixed(NormalLikelihood.of(fits), 2, diagonal, reml=True)
    assert_allclose(
        [*fit.mean, *np.diag(fit.covariance) ** 0.5, *np.diag(fit.between) ** 0.5], expected, atol=1e-4
    )


def test_intercepts_per_study_agree_with_effect_coding_in_statsmodels():
    dummies = np.eye(10)[SAMPLE.study]
    design = np.column_stack([SAMPLE.x, dummies[:, :-1] - dummies[:, -1:]])
    expected = sm.Logit(SAMPLE.outcome.event, design).fit(disp=0)
    fit = fit_variant(SAMPLE.likelihood(), Structure("common_effect", per_study_intercepts=True))
    assert_allclose(fit.coefficients, expected.params[:4], atol=1e-6)
    assert fit.deviance == pytest.approx(-2 * expected.llf)
    sampling_of_studies = np.diag([fit.between[0, 0] / 10, 0, 0, 0])
    assert_allclose(fit.covariance - sampling_of_studies, expected.cov_params()[:4, :4], atol=1e-5)


def test_a_study_without_events_leaves_the_within_study_effects_alone():
    frame = FRAME.assign(y=FRAME["y"].mask(FRAME["study"] == "S0", 0))
    fit = fit_within(as_sample(frame).likelihood())
    without = fit_within(as_sample(frame[frame["study"] != "S0"]).likelihood())
    assert_allclose(fit.by_study[1:], without.by_study, atol=1e-6)
    assert np.isfinite(fit.by_study).all()


def test_richer_variants_fit_at_least_as_well():
    order = ["single_fit", "common_effect", "rank_1", "rank_2", "fully_stratified"]
    deviances = [fit_variant(SAMPLE.likelihood(), Structure(variant)).deviance for variant in order]
    assert deviances == sorted(deviances, reverse=True)


def test_rank_2_finds_a_planted_second_direction():
    sample = as_sample(simulate_frame(k=30, n=1500, tau=(0.3, 0, 0, 0.6)))
    second, full = (fit_variant(sample.likelihood(), Structure(v)) for v in ("rank_2", "fully_stratified"))
    assert_allclose(np.diag(second.between) ** 0.5, [0.3, 0, 0, 0.6], atol=0.12)
    assert second.deviance - full.deviance < 6


@pytest.mark.parametrize("variant", ["common_effect", "rank_1", "rank_2", "fully_stratified"])
def test_a_predictors_unit_changes_no_likelihood(variant):
    rescaled = as_sample(FRAME.assign(a=FRAME["a"] * 1e4, b=FRAME["b"] / 1e4))
    deviances = [fit_variant(one.likelihood(), Structure(variant)).deviance for one in (SAMPLE, rescaled)]
    assert deviances[0] == pytest.approx(deviances[1], abs=1e-3)


def test_a_perfect_predictor_is_named_or_dropped_but_never_runs_away():
    likelihood = as_sample(FRAME.assign(c=FRAME["c"] * FRAME["y"])).likelihood()
    with pytest.raises(UnestimableTerm) as raised:
        fit_variant(likelihood, Structure("rank_1"))
    assert raised.value.term == 3
    fit = fit_estimable(likelihood, Structure("rank_1"))
    assert (fit.dropped, fit.coefficients[3]) == ((3,), 0)


def test_shrinkage_scales_the_effects_and_keeps_the_mean_risk():
    likelihood, structure = SAMPLE.likelihood(), Structure("single_fit")
    fit = fit_variant(likelihood, structure)
    shrunk = shrink(likelihood, structure, fit, 0.7)
    assert_allclose(shrunk.coefficients[1:], 0.7 * fit.coefficients[1:])
    assert expit(SAMPLE.x @ shrunk.coefficients).mean() == pytest.approx(FRAME["y"].mean())


def test_simulated_outcomes_follow_the_given_truth():
    truth = np.array([0.5, -1, 0, 1])
    likelihood = as_sample(simulate_frame(k=4, n=10_000)).likelihood()
    simulated = likelihood.simulate(np.tile(truth, (4, 1)), np.random.default_rng(1))
    assert_allclose(fit_variant(simulated, Structure("single_fit")).coefficients, truth, atol=0.07)


def test_the_deviance_at_given_parameters_is_the_plain_laplace_one():
    mean, root = np.array([-0.7, 1, -0.2, 0.3]), np.array([[0.6, 0], [0.2, 0.3]])
    found = deviance_at(SAMPLE.likelihood(), mean, np.pad(root @ root.T, (0, 2)), np.zeros((10, 4)))
    assert found == pytest.approx(plain_laplace(SAMPLE, mean, root), abs=1e-3)


def test_the_deviance_at_given_parameters_is_found_from_a_start_where_whole_steps_diverge():
    mean, root = np.array([-0.7, 1, -0.2, 0.3]), np.array([[2.0, 0], [0.2, 0.3]])
    start = np.tile([8, *mean[1:]], (10, 1))
    found = deviance_at(SAMPLE.likelihood(), mean, np.pad(root @ root.T, (0, 2)), start)
    assert found == pytest.approx(plain_laplace(SAMPLE, mean, root), abs=1e-3)
