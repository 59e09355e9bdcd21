"""Updating, stacking, added markers and local models, against R and known truths."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import expit, log_expit
from scipy.stats import ttest_1samp

import ipdma
from ipdma.analysis.validation.extension import _with_and_without, added_value, stack_models
from ipdma.analysis.validation.local import local_models
from ipdma.analysis.validation.updating import update_models
from ipdma.data.coding import terms_of
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.params.validate import Updating
from tests.stages import protected
from tests.validation.invented import COX, MODELS, SURVIVAL, TRUE, from_r, invented_frame, validated

FRAME = invented_frame()
ONE = FRAME[FRAME["study"] == "S0"]
FIRST = {"First": MODELS["First"]}


def update(frame, models=FIRST, method="auto", alpha=0.05, **settings):
    cohort, tested = validated(frame, models, **settings)
    return update_models(cohort, tested, Updating(method=method, alpha=alpha, folds=6), seed=1)


def reloaded(saved):
    return SavedModel.model_validate_json(saved.to_json())


def test_the_closed_test_in_one_study_agrees_with_glm():
    table = update(ONE).table
    assert_allclose(table["minus_2_log_lik"], from_r("update_deviances"), atol=1e-5)
    assert_allclose(table["p_value"][:3], from_r("update_p"), atol=1e-6)
    assert list(table["df"]) == [3, 2, 1, 0]


@pytest.mark.parametrize("method", ["intercept", "slope", "refit"])
def test_each_saved_update_predicts_as_glm_does(method):
    (updated,) = update(ONE, method=method).updates
    lp, (intercept, *others) = -0.6 + 1.1 * ONE["a"] + 0.3 * ONE["c"], from_r(f"update_{method}")
    terms = ONE[["a", "c"]] @ others if method == "refit" else lp * (others[0] if others else 1)
    assert_allclose(ipdma.predict(reloaded(updated.saved), ONE)["risk"], expit(intercept + terms), atol=1e-6)


def test_updating_in_six_studies_agrees_with_lme4():
    result = update(FRAME, method="slope")
    fit = result.updates[0].refit.fit
    # glmer's own convergence limits the agreement.
    assert_allclose(result.table["minus_2_log_lik"][1:], from_r("mixed_deviances"), atol=5e-3)
    assert_allclose([*fit.coefficients, fit.tau_intercept], from_r("mixed_slope"), atol=1e-3)


def test_a_recalibrated_cox_model_predicts_as_coxph_does():
    (updated,) = update(ONE, {"Cox": COX}, "slope", outcome=SURVIVAL).updates
    patients = ONE.head(2).assign(a=[0, 1.25], b=0)
    assert_allclose(ipdma.predict(reloaded(updated.saved), patients)["risk"], from_r("cox_risks"), atol=1e-6)


@pytest.mark.parametrize("survival", [False, True])
def test_the_closed_test_finds_what_is_wrong(survival):
    true = {"intercept": np.log(0.4), "coefficients": COX["coefficients"]} if survival else TRUE
    effects = true["coefficients"]
    models = {
        "original": true,
        "intercept": true | {"intercept": 0.2},
        "slope": true | {"coefficients": {name: 1.6 * value for name, value in effects.items()}},
        "refit": true | {"coefficients": effects | {"b": 0.1}},
    }
    # The faults are gross. tests/simulations/updating.py measures the level at 5%.
    frame = invented_frame(n=600, tau=(0.2, 0, 0, 0))
    result = update(frame, models, alpha=0.001, outcome=SURVIVAL if survival else "y")
    assert [one.method for one in result.updates] == list(models)
    for one in result.updates[1:]:
        for measure in ("slope", "oe"):
            assert one.refit.validated.performance.pooled(measure).estimate == pytest.approx(1, abs=0.07)


def test_a_published_intercept_is_tested_against_the_variation_between_studies():
    """Against scipy's one-sample t test of each study's own calibration-in-the-large, in large studies."""
    frame = invented_frame(k=5, n=5000, tau=(0.5, 0, 0, 0))
    result = update(frame, {"Shifted": TRUE | {"intercept": -1.8}}, "original")
    shifts = result.updates[0].before.performance.scores.values["citl"]
    original, intercept = result.table["p_value"][:2]
    smaller, larger = sorted([ttest_1samp(shifts, 0).pvalue, intercept])
    # The studies' own standard errors differ a little, which the t test ignores.
    assert original == pytest.approx(min(2 * smaller, larger), rel=0.02)
    assert original != intercept


def test_a_held_out_study_does_not_change_its_own_predictions():
    changed = FRAME.assign(y=FRAME["y"].mask(FRAME["study"] == "S0", FRAME["b"] > 0).astype(int))
    predictions = []
    for frame in (FRAME, changed):
        cohort, tested = validated(frame, FIRST)
        scorer = (
            update_models(cohort, tested, Updating(method="refit"), seed=1).updates[0].refit.validated.scorer
        )
        predictions.append(scorer.linear_predictor(cohort, cohort.frame))
    assert_allclose(predictions[0][:300], predictions[1][:300], atol=1e-6)
    assert np.abs(predictions[0] - predictions[1])[300:].max() > 0.05


def test_cross_validation_exposes_a_refit_to_noise():
    rng = np.random.default_rng(0)
    noise = {f"x{number}": rng.normal(size=len(ONE)) for number in range(30)}
    model = {"intercept": -1, "coefficients": dict.fromkeys(noise, 0.1)}
    (updated,) = update(ONE.assign(**noise), {"Noise": model}, "refit").updates
    c = updated.refit.validated.performance.pooled("c")
    assert c.lower < 0.5
    assert c.estimate < 0.57


def test_a_term_that_cannot_be_estimated_keeps_its_published_coefficient():
    model = {"intercept": -1, "coefficients": {"a": 0.2, "b > 50": 1.5, "c": 0.1}}
    (updated,) = update(FRAME, {"M": model}, "refit").updates
    assert updated.refit.fit.dropped == (2,)
    assert updated.saved.equation().coefficients[2] == 1.5


def test_a_score_with_a_risk_table_is_refitted_to_each_band_s_observed_risk():
    model = {"points": {"a > 0": 1, "b < 0": 1}, "risks": {0: 0.05, 1: 0.1, 2: 0.3}}
    (updated,) = update(ONE, {"Score": model}, "refit").updates
    observed = ONE["y"].groupby((ONE["a"] > 0) * 1 + (ONE["b"] < 0)).transform("mean")
    assert_allclose(ipdma.predict(reloaded(updated.saved), ONE)["risk"], observed, atol=1e-6)


def test_too_few_events_leave_no_model():
    result = update(ONE.head(15))
    assert not result.updates
    assert "too few events" in result.failed["First"]


def test_stacking_agrees_with_glmnet():
    cohort, models = validated(ONE)
    stack, expected = stack_models(cohort, models, (), 5, seed=1), from_r("stack")
    assert expected[3] == 0
    assert_allclose(stack.table["estimate"], expected, atol=1e-5)
    lps = np.array([model.scorer.linear_predictor(cohort, cohort.frame) for model in models])
    risks = ipdma.predict(reloaded(stack.saved), ONE.drop(columns="noise"))["risk"]
    assert_allclose(risks, expit(expected[0] + expected[1:] @ lps), atol=1e-5)


def test_the_same_model_twice_is_stacked_once():
    cohort, models = validated(FRAME, {"One": TRUE, "Copy": TRUE})
    weights = stack_models(cohort, models, (), 3, seed=1).table["estimate"]
    assert list(weights[1:]) == [pytest.approx(1, abs=0.2), 0]


def test_a_real_marker_adds_value_and_noise_does_not():
    markers = ["b", "noise", "a"]
    cohort, models = validated(FRAME, FIRST, markers=markers)
    result = added_value(cohort, models, markers, {}, 6, seed=1)
    gains = result.table.query("measure == 'c'").set_index("marker")
    assert gains.loc["b", "lower"] > 0
    assert abs(gains.loc["noise", "estimate"]) < 0.005
    _, with_b = _with_and_without(cohort, models[0], terms_of(cohort.variables["b"]), 6, seed=1)
    assert_allclose(np.exp(with_b.fit.coefficients[2]), from_r("marker"), atol=1e-3)
    assert result.effects["lower"][0] < from_r("marker")[0] < result.effects["upper"][0] < 1
    assert result.skipped == {("First", "a"): "The model already includes it."}


def test_a_local_model_is_the_posterior_mode_and_mends_calibration(tmp_path):
    frame = invented_frame(tau=(0.8, 0.2, 0, 0))
    cohort, (true,) = validated(frame, {"True": TRUE})
    mean, between, covariance = true.scorer.coefficients, np.diag([0.64, 0.04, 0, 0]), 0.001 * np.eye(4)
    equation = Equation(coefficients=mean.tolist(), covariance=covariance.tolist(), between=between.tolist())
    (tmp_path / "m.json").write_text(model_of(cohort, true.scorer.coding, [equation], [], 0.95).to_json())
    cohort, models = validated(frame, {"Global": {"file": tmp_path / "m.json"}, "Published": TRUE})
    (local,) = local_models(cohort, models, 5, seed=1)

    one = frame[frame["study"] == "S1"]
    x, sign = np.column_stack([np.ones(300), one[["a", "b", "c"]]]), 2 * one["y"].to_numpy() - 1

    def penalised(theta):
        return (
            -log_expit(sign * (x @ theta)).sum()
            + ((theta - mean) ** 2 / np.diag(between + covariance)).sum() / 2
        )

    assert_allclose(
        ipdma.predict(reloaded(local.saved), one)["risk"], expit(x @ minimize(penalised, mean).x), atol=1e-5
    )
    assert local.before.performance.pooled("citl").tau > 0.4
    assert local.after.performance.pooled("citl").tau < 0.1

    hidden = replace(cohort, min_cell_count=int(np.sort(cohort.roster.rarer)[1]))
    assert len(protected(local_models(hidden, models, 2, seed=1), hidden)[0].saved.groups) == 5
