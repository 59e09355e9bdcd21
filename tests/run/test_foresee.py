"""What would stop a run, or wreck its arithmetic, gets a message from `check`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ipdma
from ipdma.analysis.validation.performance import validate_models
from ipdma.data.load import load_cohort
from ipdma.errors import IpdmaError
from ipdma.params import Params
from ipdma.run.foresee import foresee
from tests.consortia import as_cohort
from tests.validation.invented import SURVIVAL, invented_frame, prepare

FRAME = invented_frame(k=5, n=120)
A, B, STUDY = FRAME["a"], FRAME["b"], FRAME["study"].str[1].astype(int)
POSITIVE = np.exp(A).round(2) + 0.01


def but_one(column, value):
    return column.mask(FRAME.index == 4, value)


def check(changes, settings):
    params = Params.model_validate(
        {"study": "study", "outcome": "y", "predictors": ["a", "b", "c"]} | settings
    )
    foresee(load_cohort(params, FRAME.assign(**changes)), params)


def validating(terms, **settings):
    model = {"intercept": -1, "coefficients": terms}
    return {"workflow": "validate", "predictors": [], "models": {"M": model}} | settings


@pytest.mark.parametrize(
    ("changes", "settings", "message"),
    [
        ({"a": but_one(A, 1e12)}, {}, r"further out than the rest: .1000000000000. \(row 5"),
        ({"c": but_one(FRAME["c"], 1e12)}, {}, "`c` holds a value thousands"),
        ({"a": A + 1e12}, {}, "`derive: a - 1000000000000`"),
        ({"a": A + 1e5}, {"interactions": ["a:c"]}, "`derive: a - 100000`"),
        ({"a": A + 1e5}, validating({"b": 1}, markers=["a"]), "`derive: a - 100000`"),
        ({"a": A * 1e-200}, {}, "too small a scale"),
        ({"a": A * 1e9}, {"shapes": {"a": "quadratic"}}, "too large a scale. Give it a `per`"),
        ({"a": A * np.where(STUDY == 1, 1e6, 1)}, {}, 'In "S1", `a` is on a scale'),
        ({"a": but_one(POSITIVE, 0)}, {"shapes": {"a": "log"}}, "not defined for its lowest"),
        ({"a": but_one(POSITIVE, 1e-4)}, {"shapes": {"a": {"powers": [-2]}}}, "a milder shape"),
        ({"a": (A > 1.2) * 1 + (A > 2)}, {"shapes": {"a": "spline"}}, "too few different values"),
        ({}, {"shapes": {"a": {"knots": [40, 60, 80]}}}, "between its `knots`"),
        ({"c": FRAME["y"] * (B > 0)}, {}, "predicts the outcome perfectly"),
        ({"b": A + STUDY}, {}, "collinear"),
        ({"b": A + STUDY}, {"selection": "lasso"}, "collinear within studies"),
        ({"g": STUDY}, {"model": {"separate_by": "g"}}, "Every study has its own value"),
        ({"g": STUDY > 0, "y": FRAME["y"] * (STUDY > 0)}, {"model": {"separate_by": "g"}}, "too few events"),
        ({}, {"outcome": SURVIVAL, "horizons": [50]}, "horizon of 50"),
        ({}, {"subgroups": {"c": [0.5]}}, "takes no cut points"),
        ({"a": but_one(POSITIVE, 0)}, validating({"1 / a": 0.1}), "`1 / a` in `M` has no value for 1"),
        (
            {"a": but_one(POSITIVE, 0)},
            validating({"b": 1}, markers=["log(a)"]),
            "`log.a.` in `M` has no value",
        ),
        ({"a": but_one(POSITIVE, 1e-12)}, validating({"b": 1, "1 / a": 0.1}), "mostly through `1 / a`"),
        ({"a": A * 1000}, validating({"a": 0.8}), "0 or 1 to over forty decimals"),
    ],
)
def test_check_names_the_cause(changes, settings, message):
    with pytest.raises(IpdmaError, match=message):
        check(changes, settings)


@pytest.mark.parametrize(
    ("changes", "settings"),
    [
        ({"a": np.exp(2.5 * A)}, {"shapes": {"a": "log"}}),
        ({"a": np.maximum(A - 1.5, 0)}, {}),
        ({"a": A.mask(STUDY == 0), "b": B.mask(FRAME.index % 2 == 0)}, {"shapes": {"a": "spline"}}),
        (
            {"a": A.mask(FRAME.index % 2 == 0), "b": B.mask(FRAME.index % 2 == 1)},
            validating({"a": 1, "b": 1}),
        ),
        ({"g": STUDY > 1}, {"outcome": SURVIVAL, "horizons": [1], "model": {"separate_by": "g"}}),
    ],
)
def test_skewed_sparse_and_incomplete_data_pass(changes, settings):
    assert check(changes, settings) is None


@pytest.mark.parametrize(("unit", "offset"), [(1e-13, 0), (1e13, 0), (1, 1e8)])
def test_within_the_limits_a_unit_or_an_offset_changes_no_risk(unit, offset):
    def risks(frame):
        cohort = as_cohort(frame)
        model = ipdma.fit_final_model(cohort, ipdma.compare_variants(cohort).structure)
        return ipdma.predict(ipdma.saved_model(cohort, model), frame)[["risk", "lower", "upper"]]

    assert_allclose(risks(FRAME.assign(a=A * unit + offset)), risks(FRAME), rtol=1e-3)


def test_points_on_any_scale_give_the_same_c():
    models = {name: {"points": {"a": points}} for name, points in (("Small", 1), ("Large", 1e12))}
    small, large = (one.performance.pooled("c") for one in validate_models(*prepare(FRAME, models)))
    assert small == large


def test_a_study_in_fahrenheit_does_not_stop_the_comparison_of_predictions():
    cohort = as_cohort(FRAME.assign(a=A + 100 * (STUDY == 1)))
    fits = ipdma.fit_studies(cohort)
    assert len(ipdma.compare_predictions(cohort, fits, ipdma.pool_coefficients(fits)).table)
