"""Ordinary time-to-event data on which a careless analysis goes wrong, each with its right value."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from ipdma.analysis.calibration import calibration_curves
from ipdma.analysis.performance import assess
from ipdma.data.published import published_models
from ipdma.errors import DataError, FitError
from ipdma.params.validate import PublishedModel
from ipdma.report.blocks import ModelFile
from ipdma.stats.meta import pool
from ipdma.stats.scales import LOG
from tests.stages import run_on

OUTCOME = {"column": "status", "event": 1, "censored": 0, "time": "time", "horizon": 1, "time_unit": "years"}
QUICK = {"stages": {"skip": ["robustness", "case_mix", "predictions"]}}
GRID = np.array([-1.0, 0, 1, 2])


def risk(hazard):
    return -np.expm1(-hazard)


def followed(x, time, until, k=6, cause=1):
    columns = {"x": x, "time": np.minimum(time, until), "status": cause * (time <= until)}
    return pd.DataFrame(columns).assign(study=np.arange(len(x)) % k)


def cohort_of(data, outcome=None, **settings):
    return ipdma.read_cohort(
        data, study="study", outcome=OUTCOME | (outcome or {}), predictors=["x"], **settings
    )


def risks_of(cohort, x=GRID):
    structure = ipdma.compare_variants(cohort).structure
    model = ipdma.saved_model(cohort, ipdma.fit_final_model(cohort, structure))
    return ipdma.predict(model, pd.DataFrame({"x": x}))


def published(cohort, intercept, slope):
    given = {"True": PublishedModel(intercept=intercept, coefficients={"x": slope})}
    return published_models(cohort, given, {})[0]


def performance(cohort, intercept, slope):
    return assess(cohort, published(cohort, intercept, slope), brier=True)


def validated(data, folder, model, outcome=None, **more):
    settings = {"workflow": "validate", "predictors": [], "models": {"True": model}, **more}
    return run_on(data, folder, outcome=OUTCOME | (outcome or {}), **settings)


def chosen_update(shown):
    return shown.tables["updating_test"].query("selected")["method"].item()


@pytest.fixture(scope="module")
def fading():
    """The hazard is 0.08 exp(x) in the first year, and 0.08 exp(0.2 x) after it."""
    rng = np.random.default_rng(1)
    x, n = rng.normal(size=24_000), 24_000
    first, later = rng.exponential(np.exp(-x) / 0.08), 1 + rng.exponential(np.exp(-0.2 * x) / 0.08)
    return followed(x, np.where(first < 1, first, later), rng.uniform(5, 10, n))


def test_risks_are_right_where_effects_fade_after_the_horizon(fading):
    assert_allclose(risks_of(cohort_of(fading))["risk"], risk(0.08 * np.exp(GRID)), atol=0.015)
    assert risks_of(cohort_of(fading, {"follow_up": "all"}))["risk"].iloc[-1] < 0.3


def test_a_model_that_is_right_at_its_horizon_is_not_updated(fading, tmp_path):
    shown = validated(fading, tmp_path, {"intercept": float(np.log(0.08)), "coefficients": {"x": 1}})
    pooled = shown.tables["validation_pooled"].set_index("measure")["estimate"]
    assert_allclose(pooled[["slope", "oe"]], 1, atol=0.04)
    assert chosen_update(shown) == "original"


@pytest.mark.parametrize(("main", "other"), [(1, 5), (5, 1)])
def test_each_horizon_has_its_own_effects_and_its_own_validation(fading, tmp_path, main, other):
    shown = run_on(
        fading, tmp_path, outcome=OUTCOME | {"horizon": main}, horizons=[other], predictors=["x"], **QUICK
    )
    (tmp_path / "model.json").write_text(next(b.json for b in shown.blocks if isinstance(b, ModelFile)))
    risks = ipdma.predict(tmp_path / "model.json", pd.DataFrame({"x": GRID}))
    by_horizon = {main: risks["risk"], other: risks[f"risk_{other}"]}
    assert_allclose(by_horizon[1], risk(0.08 * np.exp(GRID)), atol=0.015)
    # Two periods with different effects make the later risk slightly curved in x, which a line misses.
    assert_allclose(by_horizon[5], risk(0.08 * np.exp(GRID) + 0.32 * np.exp(0.2 * GRID)), atol=0.035)
    pooled = shown.tables["iecv_horizons"].set_index("measure")
    assert set(pooled["horizon"]) == {other}
    assert_allclose(pooled["estimate"][["slope", "oe"]], 1, atol=0.04)


def test_imputation_keeps_an_early_effect_that_fades(fading):
    """Values are missing more often after a late event, which a model for the first year never sees."""
    missing = np.random.default_rng(2).random(len(fading)) < 0.2 + 0.4 * (
        fading["status"] * fading["time"] > 1
    )
    gappy = fading.assign(x=fading["x"].mask(missing))
    cohort = cohort_of(gappy, {"horizon": 5}, horizons=[1], missing={"imputations": 3})
    assert_allclose(risks_of(cohort)["risk_1"], risks_of(cohort_of(fading))["risk"], atol=0.015)


def test_identical_studies_with_unequal_follow_up_discriminate_alike(fading):
    data = followed(fading["x"], fading["time"], np.array([1.2, 1.5, 2, 3, 4, 5])[fading["study"]])
    data["status"] *= fading["status"]
    assert performance(cohort_of(data), np.log(0.08), 1).pooled("c").tau < 0.05
    assert performance(cohort_of(data, {"follow_up": "all"}), np.log(0.08), 1).pooled("c").tau > 0.15


@pytest.mark.parametrize("k", [6, 400])
def test_yearly_visits_give_the_right_risks(k):
    rng = np.random.default_rng(3)
    x = rng.normal(size=12_000)
    data = followed(x, np.ceil(rng.exponential(np.exp(-x) / 0.25)), rng.integers(1, 9, len(x)), k)
    cohort = cohort_of(data, {"horizon": 3})
    assert_allclose(risks_of(cohort)["risk"], risk(0.75 * np.exp(GRID)), atol=0.012)
    true = performance(cohort, np.log(0.75), 1)
    assert_allclose(
        [true.pooled(measure).estimate for measure in ("slope", "oe", "citl")], [1, 1, 0], atol=0.035
    )


def test_centres_where_everyone_had_the_event_inform_the_baseline(tmp_path):
    rng = np.random.default_rng(4)
    x, levels = rng.normal(size=2000), rng.normal(0, 0.5, 100)
    hazard = 2 * np.exp(0.3 * x + (levels - levels.mean())[np.arange(2000) % 100])
    data = followed(x, rng.exponential(1 / hazard), 2, k=100)
    assert (data.groupby("study")["time"].max() < 1).sum() > 10
    assert risks_of(cohort_of(data), x)["risk"].mean() == pytest.approx(
        risk(2 * np.exp(0.3 * x)).mean(), abs=0.01
    )
    shown = run_on(data[data["study"] < 20], tmp_path, outcome=OUTCOME, predictors=["x"], **QUICK)
    assert shown.tables["iecv_pooled"].set_index("measure")["n_studies"]["oe"] == 20
    assert "Follow-up covered the time to 1 year in every study" in shown.text
    overall = shown.tables["overall_risk"].query("time == 1")["risk"].item()
    assert overall == pytest.approx((data["time"][data["study"] < 20] <= 1).mean(), abs=0.01)


def test_the_ratio_varies_between_small_studies_as_much_as_their_own_estimates_show():
    """Half have the event, so a Poisson count's variance is twice the truth, and would hide τ."""
    rng = np.random.default_rng(5)
    x, levels = rng.normal(size=6000), rng.normal(0, 0.3, 200)
    hazard = 0.7 * np.exp(0.5 * x + levels[np.arange(6000) % 200])
    true = performance(cohort_of(followed(x, rng.exponential(1 / hazard), 1, k=200)), np.log(0.7), 0.5)
    ratios = risk(hazard).reshape(30, 200).mean(axis=0) / risk(0.7 * np.exp(0.5 * x)).reshape(30, 200).mean(
        axis=0
    )
    assert true.small_study_methods
    assert true.pooled("oe").tau == pytest.approx(np.log(ratios).std(), abs=0.035)


def test_round_off_in_a_derived_time_changes_nothing():
    rng = np.random.default_rng(6)
    x, entry = rng.normal(size=600).round(1), rng.uniform(40, 80, 600).round(1)
    data = followed(x, np.ceil(rng.exponential(np.exp(-x) / 0.4)), 2)
    data = data.assign(entry=entry, exit=(entry + data["time"]).round(1))
    assert (data["exit"] - data["entry"] > 2).any()
    derived = cohort_of(data, {"time": "span", "horizon": 2}, variables={"span": {"derive": "exit - entry"}})
    tables = [performance(cohort, -0.2, 1).table for cohort in (derived, cohort_of(data, {"horizon": 2}))]
    pd.testing.assert_frame_equal(*tables)


@pytest.fixture(scope="module")
def competing():
    """The cumulative incidence by 1 is 1 − exp(−0.15 exp(0.7 x)). About 35% have a competing event first."""
    rng = np.random.default_rng(7)
    x, n = rng.normal(size=12_000), 12_000
    time, other = rng.exponential(np.exp(-0.7 * x) / 0.15), rng.exponential(np.exp(-0.5 * x) / 0.55)
    competes = (time > 1) & (other < time)
    until = rng.exponential(np.array([0.8, 1, 2, 4, 10, 100])[np.arange(n) % 6])
    return followed(x, np.where(competes, other, time), until, cause=1 + competes)


def test_a_right_fine_gray_model_is_calibrated_and_kept(competing, tmp_path):
    model = {"baseline_survival": float(np.exp(-0.15)), "coefficients": {"x": 0.7}}
    shown = validated(competing, tmp_path, model, {"competing": 2})
    shown.check_well_formed()
    pooled = shown.tables["validation_pooled"].set_index("measure")["estimate"]
    assert_allclose(pooled[["slope", "oe"]], 1, atol=0.06)
    assert chosen_update(shown) == "original"
    assert "Kaplan–Meier risk" not in shown.text and "Cox" not in shown.text


def test_a_developed_model_gives_cumulative_incidences_and_says_so(competing, tmp_path):
    shown = run_on(competing, tmp_path, outcome=OUTCOME | {"competing": 2}, predictors=["x"])
    shown.check_well_formed()
    assert not shown.uncited
    saved = next(block.json for block in shown.blocks if isinstance(block, ModelFile))
    (tmp_path / "model.json").write_text(saved)
    risks = ipdma.predict(tmp_path / "model.json", pd.DataFrame({"x": GRID}))["risk"]
    assert_allclose(risks, risk(0.15 * np.exp(0.7 * GRID)), atol=0.02)
    assert json.loads(saved)["competing"]
    assert "cumulative incidence" in shown.answers[-1].text
    counts = shown.tables["follow_up"]["competing_events"]
    assert counts.sum() == ((competing["status"] == 2) & (competing["time"] <= 1)).sum()


def test_cause_specific_ratios_survive_imputation(tmp_path):
    rng = np.random.default_rng(8)
    x = rng.normal(size=6000)
    time, other = rng.exponential(np.exp(-0.4 * x) / 0.3), rng.exponential(np.exp(-0.9 * x) / 0.4)
    data = followed(x, np.minimum(time, other), rng.uniform(0.3, 2, 6000), cause=1 + (other < time))
    data["x"] = data["x"].mask(rng.random(6000) < 0.4)
    settings = {"outcome": OUTCOME | {"competing": 2}, "predictors": ["x"], "missing": {"imputations": 5}}
    table = run_on(data, tmp_path, **settings, **QUICK).tables["cause_specific"].set_index("hazard")
    assert_allclose(table["estimate"][["event", "competing"]], [0.4, 0.9], atol=0.08)
    assert table["estimate"]["subdistribution"] < 0.3


@pytest.fixture(scope="module")
def by_age():
    """From 50, the cumulative hazard is ((age − 50) / 20)² × 0.4 exp(0.8 x). Ages at entry differ."""
    rng = np.random.default_rng(9)
    x, n = rng.normal(size=24_000), 24_000
    entry = np.array([45, 48, 50, 55, 58, 62])[np.arange(n) % 6] + rng.uniform(-3, 8, n)
    age = 50 + 20 * np.sqrt(rng.exponential(np.exp(-0.8 * x) / 0.4))
    data = followed(x, age, entry + 16).assign(entry=entry)
    return data[data["time"] > data["entry"]]


def test_an_age_scale_gives_the_risk_from_the_starting_age(by_age):
    cohort = cohort_of(by_age, {"entry": "entry", "start": 50, "horizon": 70})
    assert_allclose(risks_of(cohort)["risk"], risk(0.4 * np.exp(0.8 * GRID)), atol=0.015)
    true = performance(cohort, np.log(0.4), 0.8)
    assert_allclose([true.pooled(measure).estimate for measure in ("slope", "oe")], 1, atol=0.05)


def test_delayed_entry_needs_a_start_and_times_on_one_scale(by_age):
    with pytest.raises(DataError, match=r"outcome\.start"):
        cohort_of(by_age, {"entry": "entry", "horizon": 70})
    apart = by_age[(by_age["time"] < 55) | (by_age["entry"] > 62)]
    with pytest.raises(DataError, match=r"at around 5[89] years"):
        cohort_of(apart, {"entry": "entry", "start": 50, "horizon": 70})
    with pytest.raises(DataError, match="same scale"):
        cohort_of(by_age.assign(time=by_age["time"] - by_age["entry"]), {"entry": "entry", "horizon": 10})


BLADDER = {"column": "status", "event": 1, "censored": [0, 2], "time": "surtime", "follow_up": "all"}


def bladder(folder, data, horizon, **settings):
    predictors = list(data.columns[4:])
    return run_on(
        data,
        folder,
        study="center",
        outcome=BLADDER | {"horizon": horizon},
        predictors=predictors,
        **settings,
    )


def test_the_bladder_centres_ratio_is_as_wide_as_their_own_estimates_say(public_data, tmp_path):
    shown = bladder(tmp_path, pd.read_csv(public_data / "bladder.csv"), 1826, min_cell_count=1, **QUICK)
    pooled = shown.tables["iecv_pooled"].set_index("measure").loc["oe"]
    rows = shown.tables["iecv_by_study"].query("measure == 'oe'").dropna(subset="upper")
    rows = rows[rows["study"].isin(shown.tables["studies"].query("events >= 5 and n - events >= 5")["study"])]
    ses = np.log(rows["upper"] / rows["lower"]).to_numpy() / 3.92
    # The classical interval is metafor's.
    printed = pool(np.log(rows["estimate"].to_numpy()), ses, classical=True)
    expected = printed.natural(LOG)
    assert_allclose(
        pooled[["pi_lower", "pi_upper"]].astype(float), [expected.pi_lower, expected.pi_upper], rtol=0.15
    )


@pytest.mark.parametrize("horizon", [365, 1826])
def test_shuffled_centres_give_a_report(public_data, tmp_path, horizon):
    shown = bladder(tmp_path, pd.read_csv(public_data / "bladder_shuffled.csv"), horizon)
    shown.check_well_formed()
    assert shown.tables["model_coefficients"]["tau"][0] < 0.25


def test_the_curve_of_all_studies_allows_for_each_ones_censoring():
    """The studies at high risk lose most participants early, so stacked rows would understate it."""
    rng = np.random.default_rng(10)
    x, high = rng.normal(size=24_000), np.arange(24_000) % 2
    time = rng.exponential(np.exp(-0.7 * x) / (0.2 + 0.8 * high))
    cohort = cohort_of(followed(x, time, rng.exponential(np.where(high, 0.5, 50))))
    curve = calibration_curves(cohort, published(cohort, np.log(0.5), 0.7)).table.query("study == ''")
    hazard = -np.log1p(-curve["predicted"]) / 0.5
    assert_allclose(curve["observed"], (risk(0.2 * hazard) + risk(hazard)) / 2, atol=0.04)


@pytest.mark.parametrize("variant", ["single_fit", "common_effect", "rank_1", "rank_2", "fully_stratified"])
def test_every_variant_gives_cumulative_incidences(competing, variant):
    cohort = cohort_of(competing, {"competing": 2}, model={"variant": variant}, shapes={"x": "quadratic"})
    assert_allclose(risks_of(cohort)["risk"], risk(0.15 * np.exp(0.7 * GRID)), atol=0.025)


@pytest.mark.parametrize("method", ["backward", "lasso"])
def test_selection_keeps_what_acts_only_through_the_competing_event(method):
    """`frail` has no effect on the event's own hazard, so a Cox model has no use for it."""
    rng = np.random.default_rng(11)
    x, frail = rng.normal(size=(2, 4000))
    time, other = rng.exponential(np.exp(-0.5 * x) / 0.4), rng.exponential(np.exp(-1.5 * frail))
    data = followed(x, np.minimum(time, other), rng.uniform(0.5, 2, 4000), cause=1 + (other < time))
    settings = {"study": "study", "predictors": ["x", "frail"], "selection": method}
    for codes, kept in (({"competing": 2}, ["x", "frail"]), ({"censored": [0, 2]}, ["x"])):
        cohort = ipdma.read_cohort(data.assign(frail=frail), outcome=OUTCOME | codes, **settings)
        assert cohort.coding.columns == kept


@pytest.mark.parametrize("lacking", ["time", "status"])
def test_imputed_outcomes_keep_both_incidences(competing, lacking):
    gaps = np.random.default_rng(12).random(len(competing)) < 0.3
    missing = {"keep_missing_outcomes": True, "imputations": 2}
    cohort = cohort_of(
        competing.assign(**{lacking: competing[lacking].mask(gaps)}), {"competing": 2}, missing=missing
    )
    drawn, true = cohort.imputation(0), cohort_of(competing, {"competing": 2}).frame
    for cause in (1, 2):
        shares = [((rows["status"] == cause) & (rows["time"] <= 1)).mean() for rows in (drawn, true)]
        assert shares[0] == pytest.approx(shares[1], abs=0.01)
    assert_allclose(risks_of(cohort)["risk"], risk(0.15 * np.exp(0.7 * GRID)), atol=0.025)


def test_a_model_file_gives_the_risks_of_predict_where_its_horizons_cross(fading, tmp_path):
    cohort = cohort_of(fading, {"horizon": 5}, horizons=[1])
    model = ipdma.saved_model(cohort, ipdma.fit_final_model(cohort, ipdma.compare_variants(cohort).structure))
    (tmp_path / "model.json").write_text(model.to_json())
    risks = ipdma.predict(model, cohort.frame[["x"]])
    assert (risks["risk"] >= risks["risk_1"]).all() and (risks["risk"] == risks["risk_1"]).any()
    (from_file,) = published_models(
        cohort, {"File": PublishedModel.model_construct(file=tmp_path / "model.json")}, {}
    )
    assert_allclose(risk(np.exp(from_file.linear_predictor(cohort, cohort.frame))), risks["risk"], atol=1e-9)


def test_a_horizon_between_visits_is_refused():
    rng = np.random.default_rng(13)
    data = followed(rng.normal(size=600), 2 * np.ceil(rng.exponential(3, 600)), 8)
    with pytest.raises(DataError, match="at 4 and at 6 years but not in between"):
        cohort_of(data, {"horizon": 5})
    assert cohort_of(data, {"horizon": 4.01}).roster.events.sum() == (data["time"] <= 4).sum()


def test_studies_that_miss_the_early_competing_events_are_left_out_and_named():
    """From 50 to 70 the incidence is 1 − exp(−0.3 exp(0.5 x)). Half the studies recruit from 62."""
    rng = np.random.default_rng(14)
    x, n = rng.normal(size=30_000), 30_000
    time, other = rng.exponential(np.exp(-0.5 * x) / 0.3), rng.exponential(1, n)
    competes = (time > 1) & (other < time)
    entry = np.where(np.arange(n) % 2, rng.uniform(62, 68, n), rng.uniform(40, 60, n))
    data = followed(x, 50 + 20 * np.where(competes, other, time), 75, cause=1 + competes).assign(entry=entry)
    outcome = {"competing": 2, "entry": "entry", "start": 50, "horizon": 70}
    cohort = cohort_of(data[data["time"] > entry], outcome)
    assert set(cohort.history.exclusions[-1].emptied) == {"1", "3", "5"}
    assert_allclose(risks_of(cohort)["risk"], risk(0.3 * np.exp(0.5 * GRID)), atol=0.02)


def test_small_studies_with_imputed_times_have_a_complete_case_analysis(competing, tmp_path):
    data = competing.head(800).assign(
        study=np.arange(800) // 40, time=lambda rows: rows["time"].mask(rows.index % 20 == 0)
    )
    settings = {"missing": {"keep_missing_outcomes": True, "imputations": 2}, "predictors": ["x"]}
    shown = run_on(data, tmp_path, outcome=OUTCOME | {"competing": 2}, **settings, **QUICK)
    shown.check_well_formed()
    assert "Too few participants have complete data" not in shown.text
    assert any("complete_case" in name for name in shown.tables)


@pytest.mark.parametrize("last", [1, 2])
def test_a_short_study_does_not_reach_the_horizon_by_ending_in_an_event(competing, last):
    short = competing["study"] == 0
    data = competing[~short | (competing["time"] < 0.4)].copy()
    data.loc[data["time"][short].idxmax(), "status"] = last
    true = performance(cohort_of(data, {"competing": 2}), np.log(0.15), 0.7)
    assert true.by_study.query("study == '0' and measure == 'oe'")["status"].item() == "not estimable"
    assert true.pooled("oe").estimate == pytest.approx(1, abs=0.06)


def test_a_group_of_small_studies_that_all_end_early_gets_no_model(fading):
    data = fading.head(2400).assign(study=np.arange(2400) // 40, kind=np.repeat(["long", "short"], 1200))
    end = np.where(data["kind"] == "short", 2, 9)
    data = data.assign(status=data["status"] * (data["time"] <= end), time=np.minimum(data["time"], end))
    with pytest.raises(FitError, match="'kind' is 'short'"):
        risks_of(cohort_of(data, {"horizon": 5}, model={"separate_by": "kind"}))


@pytest.mark.parametrize("k", [6, 600])
def test_right_risks_from_cause_specific_hazards_are_calibrated_and_kept(tmp_path, k):
    """The predictor raises both hazards, so the subdistribution hazards are not proportional."""
    rng = np.random.default_rng(15)
    x = rng.normal(size=30_000)
    own, other = 0.4 * np.exp(0.7 * x), 0.4 * np.exp(0.7 * x)
    cause = 1 + (rng.random(len(x)) < other / (own + other))
    data = followed(x, rng.exponential(1 / (own + other)), rng.exponential(1.5, len(x)), k, cause)
    data["given"] = own / (own + other) * risk(own + other)
    skip = {"stages": {"skip": ["robustness", "good_performance"]}}
    shown = validated(data, tmp_path, {"risk": "given"}, {"competing": 2}, **skip)
    pooled = shown.tables["validation_pooled"].set_index("measure")["estimate"]
    assert_allclose(pooled[["slope", "oe"]], 1, atol=0.05)
    assert chosen_update(shown) == "original"


def test_ready_made_risks_that_are_too_extreme_are_recalibrated(competing, tmp_path):
    data = competing.assign(given=risk(0.1 * np.exp(1.4 * competing["x"])))
    shown = validated(
        data, tmp_path, {"risk": "given"}, {"competing": 2}, stages={"skip": ["good_performance"]}
    )
    (tmp_path / "model.json").write_text(next(b.json for b in shown.blocks if isinstance(b, ModelFile)))
    risks = ipdma.predict(tmp_path / "model.json", pd.DataFrame({"given": risk(0.1 * np.exp(1.4 * GRID))}))
    assert_allclose(risks["risk"], risk(0.15 * np.exp(0.7 * GRID)), atol=0.025)
