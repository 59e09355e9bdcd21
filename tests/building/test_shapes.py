import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from pydantic import ValidationError

import ipdma
from ipdma.analysis.building.model import build_model
from ipdma.analysis.shapes import trace_shapes
from ipdma.data.recipe import write_recipe
from ipdma.data.terms import place_knots
from ipdma.errors import DataError, FitError, ParamsError
from ipdma.report.building.figures import shape_figures
from ipdma.stats.variants import Structure
from tests.building.invented import project


def shapes_of(cohort, settings):
    shaped = build_model(cohort, settings).applied_to(cohort)
    fits = ipdma.fit_studies(shaped)
    return trace_shapes(shaped, fits, ipdma.pool_coefficients(fits))


def test_a_spline_and_its_interaction_agree_with_rms(data, from_r):
    cohort, settings = project(data, ["age", "male"], shapes={"age": "spline"}, interactions=["age:male"])
    built = build_model(cohort, settings)
    assert_allclose(built.knots["age"], from_r["knots"])
    shaped = built.applied_to(cohort)
    patients = pd.DataFrame({"age": [80, data["age"].median().round()], "male": pd.Categorical(["1", "0"])})
    contrast = np.subtract(*built.coding.matrix(patients))
    fit = ipdma.fit_final_model(shaped, Structure("common_effect", per_study_intercepts=True)).fits["all"]
    in_ipdma = [contrast @ fit.coefficients, np.sqrt(contrast @ fit.covariance @ contrast)]
    assert_allclose(in_ipdma, from_r["spline_contrast"], atol=2e-3)


def test_a_linear_interaction_stands_beside_a_spline(data):
    written = {"shapes": {"age": {"knots": [50, 60, 70]}}, "interactions": ["linear(age) : male"]}
    forced = {"method": "backward", "forced": ["linear(age):male"]}
    cohort, settings = project(data, ["age", "male"], selection=forced, **written)
    built = build_model(cohort, settings)
    assert list(built.coding.names) == ["intercept", "age", "age[spline 1]", "male", "age:male"]
    fit = ipdma.fit_final_model(built.applied_to(cohort), Structure("single_fit")).fits["all"]
    by_patsy = smf.logit(
        "y ~ cr(age, knots=[60], lower_bound=50, upper_bound=70, constraints='center') + male + age:male",
        data.assign(male=data["male"].astype(int)),
    ).fit(disp=0)
    assert fit.coefficients[-1] == pytest.approx(by_patsy.params["age:male"], abs=2e-3)


def test_a_plain_model_leaves_the_data_nothing_to_decide(data):
    cohort, settings = project(data, ["age", "stage"])
    built = build_model(cohort, settings)
    assert built.coding == cohort.coding and built.procedure is None and shapes_of(cohort, settings) is None


def test_declared_powers_are_the_usual_transformations(data):
    shapes = {"age": "log", "x0": {"powers": [-1, -1], "shift": 10}, "x1": "quadratic"}
    built = build_model(*project(data, ["age", "x0", "x1"], shapes=shapes))
    z = data["x0"] + 10
    by_hand = np.column_stack([np.log(data["age"]), 1 / z, np.log(z) / z, data["x1"], data["x1"] ** 2])
    assert_allclose(built.coding.matrix(data)[:, 1:], by_hand - by_hand.mean(axis=0), atol=1e-10)
    assert built.coding.names[1] == "age" and built.coding.labels[1] == "ln(age)" and built.procedure is None


def test_knots_are_placed_again_without_the_held_out_study(data):
    data.loc[data["study"] == "S0", "age"] += 30
    cohort, settings = project(data, ["age"], shapes={"age": {"spline": 3}})
    coding, _ = build_model(cohort, settings).procedure.repeat(cohort.only(np.arange(4) > 0))
    expected = data.loc[data["study"] != "S0", "age"].quantile([0.1, 0.5, 0.9]).round()
    assert_allclose(coding.terms[1].factors[0].knots, expected)


def test_no_knot_shift_or_scale_gives_away_an_extreme_value(data):
    small, found = data.iloc[::30].copy(), []
    for lowest, highest in ((-21.37, 25.11), (-23.9, 24.02)):
        small.loc[small["x0"].idxmin(), "x0"], small.loc[small["x0"].idxmax(), "x0"] = lowest, highest
        cohort, settings = project(small, ["x0"], selection="fractional_polynomials")
        knots = place_knots(cohort.variables["x0"], small["x0"].to_numpy(), 5)
        found.append((knots, write_recipe(cohort, settings).polynomials))
    assert found[0] == found[1] and found[0][1]["x0"].shift == 100


def test_a_spline_for_a_number_that_is_mostly_zero(data):
    variable = project(data, ["age"])[0].variables["age"]
    knots = place_knots(variable, np.append(np.zeros(900), np.arange(1.0, 101)), 3)
    assert knots == (11, 50, 90)
    with pytest.raises(FitError, match="too few different values"):
        place_knots(variable, np.append(np.zeros(900), [1, 2, 3]), 3)


def test_every_kind_of_interaction_is_drawn(data):
    pairs = ["age:x0", "stage:male", "stage:x1"]
    cohort, settings = project(data, ["age", "x0", "x1", "stage", "male"], interactions=pairs)
    *_, block = shape_figures(shapes_of(cohort, settings))
    assert [axes.get_xlabel() for axes in block.figure.axes] == ["age", "stage", "x1"]


@pytest.mark.parametrize(
    ("keys", "error", "message"),
    [
        ({"shapes": {"x0": "log"}}, DataError, "Add a shift"),
        ({"shapes": {"stage": "spline"}}, ParamsError, "Only numbers"),
        ({"shapes": {"agee": "spline"}}, ValidationError, "Did you mean"),
        ({"shapes": {"age": "cubic"}}, ValidationError, "a shape is linear"),
        ({"shapes": {"age": {"knots": [60, 40, 80]}}}, ValidationError, "rising order"),
        ({"interactions": ["age", "x0"]}, ValidationError, "two different predictors"),
        ({"interactions": ["linear(age):age"]}, ValidationError, "two different predictors"),
        ({"interactions": ["linear(agee):x0"]}, ValidationError, "`agee`, which is not among"),
        ({"interactions": ["age:x0", "x0:linear(age)"]}, ValidationError, "twice"),
        ({"selection": {"method": "lasso", "forced": ["sex"]}}, ValidationError, "not among the predictors"),
    ],
)
def test_mistaken_settings_are_explained(data, keys, error, message):
    with pytest.raises(error, match=message):
        build_model(*project(data, ["age", "x0", "stage"], **keys))


def test_the_logarithm_of_a_very_skewed_number_is_drawn_throughout(data):
    data["marker"] = np.exp(2 * data["x0"])
    cohort, settings = project(data, ["marker"], shapes={"marker": "log"})
    curve = shapes_of(cohort, settings).table
    assert (curve["status"] == "ok").all() and curve["ratio"].is_monotonic_increasing
