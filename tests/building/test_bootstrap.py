import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from ipdma.analysis.building.model import build_model
from ipdma.analysis.building.stack import Stack
from ipdma.analysis.cross_validation import cross_validate
from ipdma.errors import FitError
from ipdma.report.building.predictors import bootstrap_table
from ipdma.stats.variants import Structure
from tests.building.invented import NUMBERS, SURVIVAL, noise, project

FIFTY = [f"x{number}" for number in range(50)]


def test_a_fixed_model_agrees_with_rms_validate(data, from_r):
    cohort, settings = project(data, NUMBERS, bootstrap=1000)
    built = build_model(cohort.only(np.arange(4) == 0), settings)
    c, slope = built.validation.table.itertuples()
    assert c.apparent == pytest.approx(from_r["validate_c"][0], abs=1e-6)
    # Three Monte Carlo standard errors of the difference between 1,000 and 4,000 resamples.
    assert c.corrected == pytest.approx(from_r["validate_c"][1], abs=0.003)
    assert slope.corrected == pytest.approx(from_r["validate_slope"][0], abs=0.013)
    assert built.procedure.shrinkage == pytest.approx(slope.corrected)


@pytest.mark.parametrize("outcome", ["y", SURVIVAL])
def test_within_study_c_is_the_mean_of_the_studies_own(data, outcome):
    data.loc[data["study"] == "S3", "y"] = 0
    sample = project(data, ["x0"], outcome=outcome)[0].sample(0)
    index = sample.x[:, 1].round(1)
    parts = [(sample.outcome.take(rows), index[rows]) for rows in sample.study_rows()][:3]
    c, events = zip(*((own.concordance(lp)["c"].value, own.event.sum()) for own, lp in parts), strict=True)
    assert sample.outcome.mean_c(sample.study, index) == pytest.approx(np.average(c, weights=events))


def test_resamples_keep_each_study_its_size(data):
    stack = Stack.of(project(data.iloc[280:], ["x0"])[0], 1)
    counts = stack.resample(np.random.default_rng(1))
    assert list(np.bincount(stack.study, counts)) == [20, 300, 300, 300]
    assert np.mean(counts == 0) == pytest.approx(np.exp(-1), abs=0.04)


def test_small_studies_are_not_taken_for_overfitting():
    """Two effects in 4,000 participants need no shrinking. Resampling within studies of 8 would give 0.87."""
    rng, frame = np.random.default_rng(0), noise(4000, 500, 2, 1)
    frame["y"] = 1 * (rng.logistic(size=4000) < 0.8 * frame["x0"] + 0.5 * frame["x1"] - 1)
    validation = build_model(*project(frame, ["x0", "x1"], bootstrap=40)).validation
    assert validation.n_drawn_whole == 500 and validation.shrinkage > 0.97


def test_selection_keeps_its_error_rate_in_tiny_studies():
    """In pairs, an intercept for each doubles a test's statistic, which would keep 32% of the noise."""
    names = [f"x{number}" for number in range(20)]
    kept = [
        len(build_model(*project(noise(2000, 1000, 20, seed), names, selection="backward")).coding.terms)
        for seed in range(10)
    ]
    assert np.mean(kept) / 20 == pytest.approx(0.157, abs=0.06)


def test_fifty_noise_candidates_fool_neither_cross_validation_nor_the_bootstrap():
    rules = {"resamples": 30, "shrink": False}
    cohort, settings = project(noise(1500, 6, 50, seed=1), FIFTY, selection="backward", bootstrap=rules)
    built = build_model(cohort, settings)
    c, slope = built.validation.table.itertuples()
    assert c.apparent > 0.57 and c.optimism > 0.05 and slope.corrected < 0.5

    def held_out_c(procedure):
        result = cross_validate(built.applied_to(cohort), Structure("common_effect"), procedure=procedure)
        return result.table.set_index("measure").loc["c", "estimate"]

    # The standard error of c is 0.016 here. Selecting once, outside the folds, would leak.
    assert held_out_c(built.procedure) == pytest.approx(0.5, abs=0.035)
    assert held_out_c(None) > 0.55


def test_an_empty_selection_gives_an_intercept_only_model():
    cohort, settings = project(noise(600, 4, 10, seed=2), FIFTY[:10], selection="lasso", bootstrap=10)
    built = build_model(cohort, settings)
    assert built.coding.names == ["intercept"] and built.procedure.shrinkage == 1
    assert built.validation.table["apparent"][0] == 0.5
    assert "no optimism to correct" in bootstrap_table(built).note


@pytest.mark.parametrize("outcome", ["y", SURVIVAL])
def test_held_out_outcomes_never_change_what_is_built_without_them(data, outcome):
    keys = {"outcome": outcome, "selection": "lasso", "bootstrap": 10, "shapes": {"age": "spline"}}
    names, training = ["x0", "x1", "x2", "age"], np.arange(4) > 0
    changed = data.assign(y=data["y"].mask(data["study"] == "S0", 1 - data["y"]))
    repeats = []
    for frame in (data, changed):
        cohort, settings = project(frame, names, **keys)
        repeats.append(build_model(cohort, settings).procedure.repeat(cohort.only(training)))
    assert repeats[0] == repeats[1] and 0.7 < repeats[0][1] <= 1


def with_rare_category(data, size):
    rare = [*data.index[data["y"] == 1][:size], *data.index[data["y"] == 0][:size]]
    data.loc[rare, "stage"] = "IV"
    return data


@pytest.mark.parametrize("rules", [{}, {"selection": {"method": "lasso", "forced": ["stage"]}}])
def test_a_resample_goes_without_a_category_that_it_cannot_estimate(data, rules):
    bootstrap = {"resamples": 100, "max_failed": 0}
    built = build_model(*project(with_rare_category(data, 3), ["x0", "stage"], bootstrap=bootstrap, **rules))
    # A resample misses all three events or all three others with a chance of about 2 exp(−3), or 10 in 100.
    assert 3 <= built.validation.n_incomplete <= 20 and len(built.validation.models) == 100
    assert "stage[IV]" in built.coding.names and not built.set_aside
    assert 0.8 < built.validation.shrinkage <= 1


def test_too_many_failed_resamples_are_an_error(data):
    data["y"] = 1 * (data.index == data["x0"].abs().idxmin())
    with pytest.raises(FitError, match=r"of 50 bootstrap resamples failed.*more than 10%.*too few events"):
        build_model(*project(data, ["x0"], bootstrap=50))


def test_a_category_of_the_held_out_study_alone_fails_no_resample(data):
    cohort, settings = project(with_rare_category(data, 12), ["x0", "stage"], bootstrap=20)
    coding, shrinkage = build_model(cohort, settings).procedure.repeat(cohort.only(np.arange(4) > 0))
    assert "stage[IV]" in coding.names and 0.85 < shrinkage <= 1


def test_the_level_sets_the_limits_and_nothing_else(data):
    cohort, settings = project(data, NUMBERS, bootstrap=40)
    wide, narrow = (build_model(cohort, settings, level).validation.table for level in (0.95, 0.6))
    assert_allclose(wide["corrected"], narrow["corrected"])
    assert (wide["lower"] < narrow["lower"]).all() and (wide["upper"] > narrow["upper"]).all()


def test_selection_frequencies_tell_signal_from_noise(data):
    table = build_model(*project(data, NUMBERS, selection="backward", bootstrap=40)).table
    frequency = pd.Series(table["frequency"].to_numpy(), NUMBERS)
    assert frequency[["x0", "x1"]].min() == 1 and frequency[["x4", "x5", "x6", "x7"]].mean() < 0.6


def test_resampling_does_not_make_homogeneous_effects_look_heterogeneous():
    data = noise(6000, 30, 3, seed=1)
    data["y"] = (data[FIFTY[:3]].sum(axis=1) / 2 + np.random.default_rng(2).logistic(size=6000) > 0) * 1
    rule = {"method": "backward", "prefer_homogeneous": True}
    table = build_model(*project(data, FIFTY[:3], selection=rule, bootstrap=30)).table
    # Uncorrected, a resample's I² would average 50%, and half would give each effect up.
    assert table["frequency"].mean() > 0.8


def test_a_resample_s_folds_hold_even_numbers_of_events(data):
    stack, rng = Stack.of(project(data, ["x0"])[0], 1), np.random.default_rng(1)
    counts = stack.resample(rng)
    events = np.bincount(stack.folds(counts, 10, rng), counts * stack.outcome.event)
    assert np.ptp(events) <= counts.max()
