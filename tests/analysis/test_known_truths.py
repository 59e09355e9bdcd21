"""Designs that ordinary consortia have and tidy examples lack. The truth is known by simulation."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from scipy.stats import norm
from statsmodels.discrete.conditional_models import ConditionalLogit

import ipdma
from ipdma.analysis.validation.extension import _with_and_without
from ipdma.analysis.validation.updating import choose_method, closed_test, recipes_for
from ipdma.analysis.varying import fit_varying
from ipdma.data.coding import terms_of
from ipdma.params.validate import Updating
from ipdma.stats.variants import Structure
from tests.consortia import TRUTH, as_cohort, simulate_frame
from tests.stages import run_on
from tests.validation.invented import validated

TRUE_MODEL = {"True": {"intercept": TRUTH[0], "coefficients": dict(zip("abc", TRUTH[1:], strict=True))}}


def frame_of(x, by_study, rng):
    """`x` is studies by participants by predictors."""
    k, n, p = x.shape
    risk = expit(by_study[:, :1] + np.einsum("knp,kp->kn", x, by_study[:, 1:]))
    frame = pd.DataFrame(x.reshape(-1, p), columns=list("abcdefgh"[:p]))
    return frame.assign(study=np.repeat(np.arange(k), n), y=(rng.random((k, n)) < risk).ravel() * 1)


@pytest.mark.parametrize("variant", ["single_fit", "common_effect"])
def test_a_patients_interval_allows_for_varying_effects_whatever_the_variant(variant):
    rng, mean, taus = (
        np.random.default_rng(0),
        np.append(-1, np.full(8, 0.3)),
        np.append(0.3, np.full(8, 0.15)),
    )
    patients, shares = pd.DataFrame(rng.normal(size=(300, 8)), columns=list("abcdefgh")), []
    x = np.column_stack([np.ones(300), patients])
    for _ in range(25):
        cohort = as_cohort(
            frame_of(rng.normal(size=(8, 500, 8)), rng.normal(mean, taus, (8, 9)), rng), "abcdefgh"
        )
        model = ipdma.saved_model(cohort, ipdma.fit_final_model(cohort, Structure(variant)))
        limits = ipdma.predict(model, patients)[["lower", "upper"]].to_numpy().T
        shares.append(
            np.diff(norm.cdf(np.log(limits / (1 - limits)), x @ mean, np.sqrt(x**2 @ taus**2)), axis=0)[0]
        )
    coverage = np.mean(shares, axis=0)
    assert 0.92 < coverage.mean() < 0.98
    assert 0.92 < coverage[np.argsort(-(x**2).sum(axis=1))[:30]].mean() < 0.98


def test_a_patients_interval_allows_for_the_one_effect_that_varies():
    rng, mean, taus = np.random.default_rng(0), np.append([-1.3, 0.6], np.full(6, 0.3)), np.zeros(8)
    taus[:2], shares = (0.2, 0.5), []
    for _ in range(12):
        x = rng.normal(size=(30, 400, 7))
        x[..., 0] = x[..., 0] > 0.85
        cohort = as_cohort(frame_of(x, rng.normal(mean, taus, (30, 8)), rng), "abcdefg")
        model = ipdma.saved_model(cohort, ipdma.fit_final_model(cohort, Structure("common_effect")))
        exposed = ipdma.predict(model, pd.DataFrame([dict.fromkeys("abcdefg", 0) | {"a": 1}]))
        limits = logit(exposed[["lower", "upper"]].to_numpy()[0])
        shares.append(np.diff(norm.cdf(limits, mean[:2].sum(), np.hypot(*taus[:2]))))
    assert 0.92 < np.mean(shares) < 0.98


def test_auto_lets_baseline_risk_vary_even_where_the_closed_test_does_not():
    comparison = ipdma.compare_variants(as_cohort(simulate_frame(k=12, tau=(0.05, 0, 0, 0))))
    assert (comparison.suggested, comparison.structure.variant) == ("single_fit", "common_effect")
    assert comparison.table.query("selected")["model"].item() == "common_effect"


def confounded(rng):
    """Centres whose mean of `a` is higher have a lower baseline. The effect within each is 0.5."""
    means = rng.normal(0, 0.7, 40)
    by_study = np.column_stack([-1 - 0.5 * means + rng.normal(0, 0.1, 40), np.full(40, 0.5)])
    return frame_of(means[:, None, None] + rng.normal(size=(40, 60, 1)), by_study, rng)


def test_case_mix_that_goes_with_baseline_risk_does_not_bias_an_effect():
    rng, rows = np.random.default_rng(0), []
    for _ in range(20):
        cohort = as_cohort(confounded(rng), "a")
        final = ipdma.fit_final_model(cohort, ipdma.compare_variants(cohort).structure).table
        pooled = ipdma.pool_coefficients(ipdma.fit_studies(cohort)).table
        rows.append([table["estimate"][1] for table in (final, pooled)])
    # A random intercept alone gives 0.38. The Monte Carlo error is 0.012.
    assert_allclose(np.mean(rows, axis=0), 0.5, atol=0.03)


def test_the_report_says_when_confounding_by_centre_mattered(tmp_path):
    frame, skip = confounded(np.random.default_rng(1)), {"skip": ["case_mix", "predictions", "robustness"]}
    shown = run_on(frame, tmp_path, predictors=["a"], stages=skip)
    assert "The final model’s effects come from within studies." in shown.text
    within = ConditionalLogit(frame["y"], frame[["a"]], groups=frame["study"]).fit(disp=0).params["a"]
    # Conditional logistic regression is the exact within-centre analysis. Its standard error is 0.05.
    assert shown.tables["model_coefficients"]["estimate"][1] == pytest.approx(within, abs=0.01)
    chosen = run_on(frame, tmp_path, predictors=["a"], stages=skip, model={"variant": "common_effect"})
    assert "does not correct for this" in chosen.text


def with_case_controls():
    frame = simulate_frame(n=4000, tau=(0.1, 0, 0, 0), truth=np.array([-3.5, 0.8, -0.5, 0.6]))
    sampled = frame["study"].isin(["S0", "S1"])
    cases = frame.groupby("study")["y"].transform("sum")
    return frame[~sampled | (frame["y"] == 1) | (frame.groupby(["study", "y"]).cumcount() < cases)]


DECLARED = {"studies": {name: {"sampling": "case_control"} for name in ("S0", "S1")}}


def test_a_case_control_study_has_an_intercept_that_counts_for_nothing():
    frame = with_case_controls()
    cohort = as_cohort(frame, **DECLARED)
    fit = ipdma.fit_final_model(cohort, Structure("single_fit")).fits["all"]
    x = np.column_stack([cohort.sample(0).x, frame["study"] == "S0", frame["study"] == "S1"])
    in_statsmodels = sm.Logit(frame["y"].to_numpy(), x).fit(disp=0)
    assert_allclose(fit.coefficients, in_statsmodels.params[:4], atol=1e-6)
    assert_allclose(np.diag(fit.covariance)[1:] ** 0.5, in_statsmodels.bse[1:4], rtol=1e-3)


def test_case_control_studies_make_the_effects_precise_beside_one_cohort(tmp_path):
    frame = with_case_controls().query("study < 'S3'")
    shown = run_on(frame, tmp_path, **DECLARED)
    x = pd.get_dummies(frame[[*"abc", "study"]], dtype=float)
    assert_allclose(
        shown.tables["model_coefficients"]["se"][1:], sm.Logit(frame["y"], x).fit(disp=0).bse[:3], rtol=1e-3
    )
    assert "has a median odds ratio" not in shown.text


def test_case_control_studies_go_with_imputation_selection_and_a_covariate_of_their_own(tmp_path):
    frame = with_case_controls().query("study < 'S4'")
    frame = frame.assign(a=frame["a"].mask(frame.index % 7 == 0), sampled=(frame["study"] < "S2") * 1)
    settings = {"selection": "backward", "missing": {"imputations": 2}, "study_covariates": ["sampled"]}
    shown = run_on(frame, tmp_path, **settings, **DECLARED)
    assert_allclose(shown.tables["model_coefficients"]["estimate"][1:], TRUTH[1:], atol=0.15)
    assert "Case-control samples show no net benefit" in shown.text


def test_case_control_studies_inform_effects_and_c_but_not_risk(tmp_path):
    shown = run_on(with_case_controls(), tmp_path, **DECLARED)
    shown.check_well_formed()
    centres = shown.tables["coding"]["centre"].to_numpy()
    for name in ("model_coefficients", "pooled_coefficients"):
        intercept, *effects = shown.tables[name]["estimate"]
        # Taking them as cohorts doubles the risk, which adds 0.7.
        assert intercept - centres @ effects == pytest.approx(-3.5, abs=0.15)
    own = shown.tables["iecv_by_study"].query("study == 'S0'").set_index("measure")["estimate"]
    assert list(own.dropna().index) == ["c"]
    counts = shown.tables["iecv_pooled"].set_index("measure")["n_studies"]
    assert counts.to_dict() == {"c": 8, "slope": 6, "citl": 6, "oe": 6}
    for name in ("iecv_curves", "setting_coefficients", "decision_curves_by_study"):
        table = shown.tables.get(name, pd.DataFrame(columns=["study", "status"]))
        assert "ok" not in set(table.query("study == 'S0'")["status"])


def test_validation_infers_between_studies():
    """Effects vary, the model is right on average, and the marker's effect averages 0."""
    covered, kept = [], []
    for seed in range(30):
        frame = simulate_frame(n=1500, tau=(0.2, 0.2, 0.2, 0.2), truth=np.array([-1, 0.8, 0, 0.6]), seed=seed)
        model = {"True": {"intercept": -1, "coefficients": {"a": 0.8, "c": 0.6}}}
        cohort, (tested,) = validated(frame, model, markers=["b"])
        _, extended = _with_and_without(cohort, tested, terms_of(cohort.variables["b"]), 2, seed=1)
        marker = extended.pooled_weights(cohort)[2]
        covered.append(marker.lower < 0 < marker.upper)
        test = closed_test(cohort, tested.scorer, recipes_for(tested.scorer))
        kept.append(choose_method(test, Updating()) in ("original", "intercept"))
    # At 95%, five misses in thirty have a chance under 2%. Ignoring the variation misses over half.
    assert min(sum(covered), sum(kept)) >= 26


def test_three_studies_update_the_intercept_without_a_test():
    frame = simulate_frame(k=3, n=1500, truth=TRUTH + np.array([0.7, 0, 0, 0]))
    cohort, (tested,) = validated(frame, TRUE_MODEL)
    test = closed_test(cohort, tested.scorer, recipes_for(tested.scorer))
    assert choose_method(test, Updating()) == "intercept"


def test_small_studies_give_one_account(tmp_path):
    """Strong effects in 40 centres of 25, where pooling each one's own fit gives a third of them."""
    frame = simulate_frame(k=40, n=25, truth=np.array([-3, 2, -1.5, 1]))
    shown = run_on(frame, tmp_path, stages={"skip": ["case_mix", "predictions", "robustness"]})
    pooled, final = (shown.tables[name] for name in ("pooled_coefficients", "model_coefficients"))
    assert ((pooled["lower"][1:] < [2, -1.5, 1]) & (pooled["upper"][1:] > [2, -1.5, 1])).all()
    assert ((pooled["estimate"] - final["estimate"]).abs() < pooled["se"] / 2).all()
    assert " ".join(answer.text for answer in shown.answers).count("risk of") == 1


def test_tiny_hospitals_that_never_measured_a_rare_predictor_are_fitted(public_data):
    params = Path(__file__).parents[2] / "params" / "ist_hospitals.yml"
    cohort = ipdma.read_cohort(public_data / "ist.csv", params=params)
    model = fit_varying(cohort, cohort.coding).heterogeneity
    weights = model.information[:, 0, 0]
    assert weights[weights > 0].min() > 1e-12
    single = cohort.sample(0).outcome.fit(cohort.sample(0).x)
    assert_allclose(model.mean[1:], single.estimate[1:], rtol=0.2, atol=0.05)


def test_the_burn_centres_give_one_account(public_data):
    predictors = ["age", "gender", "race", "tbsa", "inh_inj", "flame"]
    outcome = {"column": "death", "event": "Dead"}
    cohort = ipdma.read_cohort(
        public_data / "burn1000.csv", study="facility", outcome=outcome, predictors=predictors
    )
    fits = ipdma.fit_studies(cohort)
    # One logistic regression of everyone gives 0.083 a year, and pooling the centres' own fits 0.025.
    assert ipdma.pool_coefficients(fits).table["estimate"][1] == pytest.approx(0.083, abs=0.005)
    third = fits.fits[cohort.studies.index("3")]
    assert third.firth and np.nanmax(third.se) < 5


@pytest.mark.parametrize("outcome", ["y", {"column": "y", "time": "time", "horizon": 1}])
def test_near_separation_gets_firths_fit(outcome):
    """One pair of nearly tied participants is all that keeps the maximum finite."""
    a = np.linspace(-2, 2, 40)
    a[20] = a[19] - 1e-3
    own = pd.DataFrame(
        {"study": "Near", "a": a, "y": np.repeat([0, 1], 20), "time": 1.5 - np.arange(40) / 30}
    )
    frame = pd.concat([own, simulate_frame(k=2).assign(time=np.linspace(0.1, 2, 600))])
    fit = ipdma.fit_studies(ipdma.read_cohort(frame, study="study", outcome=outcome, predictors=["a"])).fits[
        0
    ]
    assert fit.firth and fit.se[1] < 30


def test_check_asks_about_a_study_that_looks_like_a_case_control_sample():
    def queried(**settings):
        queries = as_cohort(with_case_controls(), **settings).history.queries
        return {query.study for query in queries if "case-control" in query.text}

    assert (queried(), queried(**DECLARED)) == ({"S0", "S1"}, set())
    most = as_cohort(with_case_controls().query("study < 'S3'")).history.queries
    assert {query.study for query in most if "case-control" in query.text} == {"S0", "S1"}
    with pytest.raises(ipdma.IpdmaError, match="none gives a baseline risk"):
        as_cohort(with_case_controls().query("study < 'S2'"), **DECLARED)


def test_a_model_is_validated_and_updated_beside_case_control_studies(tmp_path):
    model = {"Low": {"intercept": -4.2, "coefficients": dict(zip("abc", TRUTH[1:], strict=True))}}
    settings = {
        "workflow": "validate",
        "predictors": {},
        "models": model,
        "stages": {"skip": ["good_performance"]},
    }
    shown = run_on(with_case_controls(), tmp_path, **settings, **DECLARED)
    pooled = shown.tables["validation_pooled"].set_index("measure")
    assert pooled["estimate"]["citl"] == pytest.approx(0.7, abs=0.15)
    assert pooled["n_studies"].to_dict() == {"c": 8, "slope": 6, "citl": 6, "oe": 6, "brier": 6}
    assert shown.tables["updated_1"]["estimate"][0] == pytest.approx(-3.5, abs=0.15)
    one_cohort = run_on(with_case_controls().query("study < 'S3'"), tmp_path, **settings, **DECLARED)
    assert one_cohort.tables["updated_1"]["estimate"][0] == pytest.approx(-3.5, abs=0.25)
    alone = run_on(with_case_controls().query("study < 'S2'"), tmp_path, **settings, **DECLARED)
    alone.check_well_formed()
    assert list(alone.tables["validation_pooled"].dropna(subset="estimate")["measure"]) == ["c"]
