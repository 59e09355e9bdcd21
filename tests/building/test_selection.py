from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ipdma.analysis.building.model import build_model
from ipdma.analysis.building.workbench import Workbench
from ipdma.data.recipe import write_recipe
from ipdma.errors import DataError, FitError
from ipdma.stats.building.candidate import Candidate, power_basis
from ipdma.stats.building.elimination import FORMS, Fitted, best_polynomial
from ipdma.stats.building.lasso import cross_validate_lasso
from ipdma.stats.building.newton import standardised
from tests.building.invented import NUMBERS, SURVIVAL, noise, project, studies

METHODS = ["lasso", "backward", "fractional_polynomials"]
OUTCOMES = pytest.mark.parametrize("outcome", ["y", SURVIVAL], ids=["logistic", "cox"])


def chosen(data, predictors, **keys):
    built = build_model(*project(data, predictors, **keys))
    return list(built.table.loc[built.table["selected"], "candidate"])


def bench_of(cohort, settings):
    return Workbench(cohort, write_recipe(cohort, settings))


def arrays(data, outcome="y", forced=()):
    sample = project(data, NUMBERS, outcome=outcome)[0].sample(0)
    x = standardised(data[NUMBERS].to_numpy().T)
    candidates = [Candidate(row[None], name in forced) for name, row in zip(NUMBERS, x, strict=True)]
    return sample.outcome.objective(sample.study, np.ones(len(data))), candidates


def test_lasso_agrees_with_glmnet_on_the_same_folds(data, from_r):
    path = cross_validate_lasso(*arrays(data, forced=["x3"]), data["fold"].to_numpy())
    # Fits stop after a step that gains under 0.01 in deviance, which leaves about 0.001 in a coefficient.
    assert_allclose(path.penalties[:30], from_r["lasso_penalty"], rtol=1e-4)
    assert_allclose(path.deviance[:30], from_r["lasso_deviance"], atol=1e-4)
    assert_allclose(path.se[:30], from_r["lasso_se"], atol=1e-4)
    assert [path.minimum, path.one_se] == list(from_r["lasso_choices"])
    assert_allclose(path.sizes[path.one_se], from_r["lasso_sizes"], atol=2e-3)
    assert list(path.sizes[path.one_se] > 0) == list(from_r["lasso_sizes"] > 0)


def test_stratified_cox_lasso_agrees_with_glmnet(data, from_r):
    path = cross_validate_lasso(*arrays(data, SURVIVAL), data["fold"].to_numpy())
    assert_allclose(path.penalties[14], from_r["cox_lasso_penalty"], rtol=1e-4)
    assert_allclose(path.sizes[14], from_r["cox_lasso_sizes"], atol=2e-3)


@pytest.mark.parametrize(("outcome", "name"), [("y", "backward"), (SURVIVAL, "cox_backward")])
def test_backward_elimination_agrees_with_r(data, from_r, outcome, name):
    bench = bench_of(*project(data, [*NUMBERS, "stage"], outcome=outcome, selection="backward"))
    fitted = bench.develop().fitted
    assert sorted(fitted.model) == list(np.flatnonzero(from_r[name]))
    assert_allclose(fitted.fit.deviance, from_r[f"{name}_deviance"], atol=1e-5)


def test_fractional_polynomials_agree_with_mfp(public_data):
    # R's mfp 1.5.4 with select = alpha = 0.157. A second study without events adds nothing.
    gbsg = pd.read_csv(public_data / "breast_gbsg.csv").assign(study="GBSG")
    data = pd.concat([gbsg, gbsg.head(9).assign(study="Empty", status=0)], ignore_index=True)
    names = ["age", "size", "nodes", "pgr", "er"]
    bench = bench_of(*project(data, names, outcome="status", selection="fractional_polynomials"))
    fitted = bench.develop().fitted
    assert {names[at]: powers for at, powers in fitted.model.items()} == {
        "age": (-2, -2),
        "nodes": (1, 3),
        "pgr": (),
    }
    assert fitted.fit.deviance == pytest.approx(844.62, abs=0.005)


@pytest.mark.parametrize("seed", range(8))
def test_the_search_for_powers_finds_what_fitting_every_form_finds(seed):
    rng = np.random.default_rng(seed)
    data = studies(400, seed=seed)
    z = rng.lognormal(0, [0.3, 1][seed % 2], len(data))
    data["y"] = (rng.random(len(data)) < expit(data["x0"] + seed // 2 * np.log(z) ** 2 / 3 - 1)) * 1
    objective, (first, *_) = arrays(data)
    candidates = [first, Candidate(standardised(z[None]), degree=2, basis=power_basis(z))]
    for degree, forms in FORMS.items():
        lowest = min(Fitted.of(objective, candidates, {0: (), 1: powers}).fit.deviance for powers in forms)
        found = best_polynomial(Fitted.of(objective, candidates, {0: (), 1: ()}), 1, degree)
        assert found.fit.deviance == pytest.approx(lowest, abs=1e-3)


@OUTCOMES
@pytest.mark.parametrize("method", METHODS)
def test_orders_units_and_reference_categories_change_no_choice(data, method, outcome):
    names = [*NUMBERS[:6], "age", "stage"]
    keys = {"selection": {"method": method, "forced": ["x5"]}, "outcome": outcome}
    built = build_model(*project(data, names, **keys))
    other = data.sample(frac=1, random_state=1).assign(age=lambda frame: 12 * frame["age"])
    again = build_model(*project(other, dict.fromkeys(names) | {"stage": {"reference": "III"}}, **keys))
    pd.testing.assert_frame_equal(built.table, again.table)
    assert {"x0", "x1", "x5", "stage[II]", "stage[III]"} <= set(built.coding.names)


@pytest.mark.parametrize("method", METHODS)
def test_an_interaction_keeps_its_main_effects(method):
    data = noise(2000, 4, 4, seed=1)
    data["y"] = (np.random.default_rng(2).random(2000) < expit(data["x0"] * data["x1"])) * 1
    kept = chosen(data, ["x0", "x1", "x2", "x3"], interactions=["x0:x1", "x2:x3"], selection=method)
    assert {"x0", "x1", "x0:x1"} <= set(kept)
    assert "x2:x3" not in kept or {"x2", "x3"} <= set(kept)


@OUTCOMES
def test_a_heterogeneous_effect_is_given_up_unless_forced(outcome):
    data, rng = noise(4000, 8, 2, seed=1), np.random.default_rng(2)
    lp = 0.5 * data["x0"] + np.tile([0, 1], 4)[data["study"]] * data["x1"] - 1
    data = data.assign(y=(rng.random(4000) < expit(lp)) * 1, time=rng.uniform(1, 5.1, 4000))
    rule = {"method": "backward", "prefer_homogeneous": True}
    built = build_model(*project(data, ["x0", "x1"], outcome=outcome, selection=rule))
    assert built.coding.columns == ["x0"] and built.heterogeneous == ("x1",)
    assert built.table["i2"][0] < 50 and built.table["i2"][1] > 90
    assert chosen(data, ["x0", "x1"], outcome=outcome, selection=rule | {"forced": "x1"}) == ["x0", "x1"]


@OUTCOMES
@pytest.mark.parametrize("method", METHODS)
def test_hundreds_of_small_centres(method, outcome):
    data = studies(2400, k=300)
    assert (data.groupby("study")["y"].sum() == 0).sum() > 10
    data[["a", "b"]] = np.random.default_rng(1).normal(size=(2400, 2))
    resamples = 10 if outcome == "y" else None
    kept = chosen(data, ["x0", "x1", "a", "b"], selection=method, outcome=outcome, bootstrap=resamples)
    assert kept[:2] == ["x0", "x1"] and len(kept) < 4


def imputed(cohort, values):
    gaps = cohort.frame["x0"].index % 3 == 0
    frame = cohort.frame.assign(x0=cohort.frame["x0"].mask(gaps))
    return replace(cohort, frame=frame, fillings=[{"x0": one[gaps]} for one in values])


def test_the_stack_equals_all_imputations_with_weights(data):
    import statsmodels.api as sm

    cohort, settings = project(data, ["x0", "x1"], bootstrap=10)
    cohort = imputed(cohort, np.random.default_rng(1).normal(size=(4, len(data))))
    bench = bench_of(cohort, settings)
    everything = pd.concat(frame.assign(study=data["study"]) for frame in cohort.completed())
    x = pd.get_dummies(everything[["x0", "x1", "study"]], dtype=float)
    expected = sm.GLM(everything["y"], x, sm.families.Binomial()).fit().deviance / 4
    assert bench.develop().fitted.fit.deviance == pytest.approx(expected, abs=1e-5)
    assert len(bench.stack.study) == 800 + 4 * 400
    assert [one.observed_share for one in bench.candidates] == pytest.approx([2 / 3, 1])
    fold = bench.stack.folds(bench.everyone, 10, np.random.default_rng(1))
    assert (fold[bench.stack.imputation(0)] == fold[bench.stack.imputation(3)]).all()


@pytest.mark.parametrize("method", METHODS)
def test_identical_imputations_equal_one(data, method):
    cohort, settings = project(data, NUMBERS[:6], selection=method, bootstrap=10)
    one, five = (build_model(imputed(cohort, [data["x0"].to_numpy()] * m), settings) for m in (1, 5))
    pd.testing.assert_frame_equal(one.table, five.table)
    pd.testing.assert_frame_equal(one.validation.table, five.validation.table, atol=1e-4)


def test_a_stack_too_large_for_memory_is_refused(data):
    cohort, settings = project(data, NUMBERS, selection="lasso")
    cohort = imputed(cohort, [data["x0"].to_numpy()])
    with pytest.raises(DataError, match="hold all imputations at once"):
        build_model(replace(cohort, fillings=cohort.fillings * 20_000), settings)


@pytest.mark.parametrize("method", METHODS)
def test_unestimable_candidates_are_named(data, method):
    data.loc[data["study"] == "S0", "y"] = 0
    data["local"] = data["x2"] * (data["study"] == "S0")
    data["fatal"] = data["y"] * (data.index % 4 == 0)
    built = build_model(*project(data, ["x0", "local", "fatal"], selection=method))
    assert set(built.set_aside) == {"local", "fatal"} and built.coding.columns == ["x0"]
    data["total"] = data["x0"] + data["x1"] + (data["study"] == "S1")
    with pytest.raises(FitError, match="collinear within studies: x0, x1, total"):
        chosen(data, ["x0", "x1", "x2", "total"], selection=method)


def test_the_lasso_takes_more_candidates_than_participants():
    data = noise(90, 2, 120, seed=1)
    data["y"] = (data["x0"] + np.random.default_rng(2).normal(0, 0.6, 90) > 0) * 1
    kept = chosen(data, [f"x{number}" for number in range(120)], selection="lasso")
    assert "x0" in kept and len(kept) < 10
