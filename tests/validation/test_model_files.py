"""`file:` gives the risks of `predict`, and a model that is updated or stacked from it is whole too."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

from ipdma.analysis.validation.ranges import outside_ranges
from ipdma.data.equation import Equation
from ipdma.data.model_file import SavedModel, model_of
from ipdma.data.published import joined
from ipdma.errors import DataError, ParamsError
from ipdma.report.validation import models as report
from tests.data.raw_values import EVERYTHING, OPEN, derived_by_hand, raw_frame, risk_by_hand, risks, saved
from tests.stages import protected
from tests.validation.invented import prepare

NEW = raw_frame(300, seed=1, prefix="V")
PLAIN = {"intercept": -3, "coefficients": {"sysbp": 0.02}}


@pytest.fixture
def file(tmp_path):
    def write(name="model", **settings):
        (tmp_path / f"{name}.json").write_text(saved(**settings or EVERYTHING).to_json())
        return {"file": tmp_path / f"{name}.json"}

    return write


def validated_risks(cohort, coverage):
    return [expit(model.linear_predictor(cohort, cohort.frame)) for model in coverage.models]


def saved_again(cohort, models):
    """Each of the models, as one of several that share a file's terms."""
    coding, rows = joined(models)
    files = (model_of(cohort, coding, [Equation(coefficients=row.tolist())], [], 0.95) for row in rows)
    return [SavedModel.model_validate_json(each.to_json()) for each in files]


@pytest.mark.parametrize(
    ("frame", "answer", "settings"),
    [
        (NEW, {"raw": OPEN}, {}),
        (NEW, {"raw": OPEN}, {"subgroups": ["sex", "sysbp", "origin", "weight"]}),
        (NEW, {"derived": OPEN}, EVERYTHING),
        (derived_by_hand(NEW).join(NEW[["study", "y"]]), {"derived": "all"}, {}),
    ],
)
def test_a_file_gives_the_risk_worked_out_by_hand_and_is_saved_whole(file, frame, answer, settings):
    cohort, coverage = prepare(frame, {"M": file() | answer}, **settings)
    assert_allclose(validated_risks(cohort, coverage)[0], risk_by_hand(NEW), rtol=1e-8)
    (again,) = saved_again(cohort, coverage.models)
    assert_allclose(risks(again, raw_frame(seed=2), raw="all"), risk_by_hand(raw_frame(seed=2)))


def test_it_asks_also_where_the_project_converts_the_column_itself(file):
    model = file(predictors={"chol": {"factor": 0.02586}})
    with pytest.raises(DataError, match=r"Model `M`.*`raw: \[chol\]`"):
        prepare(NEW, {"M": model})
    with pytest.raises(DataError, match=r"this project multiplies it by 100.*`derived: \[chol\]`"):
        prepare(NEW, {"M": model}, variables={"chol": {"factor": 100}})


def test_a_projects_conversion_comes_before_the_files_and_is_saved_with_it(file):
    in_kpa = NEW.assign(sysbp=NEW["sysbp"] / 7.5)
    model = file(predictors={"sysbp": {"derive": "min(sysbp, 120)"}})
    cohort, coverage = prepare(in_kpa, {"M": model}, variables={"sysbp": {"factor": 7.5}})
    by_hand = expit(-1.5 - 0.04 * NEW["sysbp"].clip(upper=120))
    assert_allclose(validated_risks(cohort, coverage)[0], by_hand)
    assert_allclose(risks(saved_again(cohort, coverage.models)[0], in_kpa, raw="sysbp"), by_hand)


@pytest.mark.parametrize("with_plain", [False, True])
def test_models_that_mean_different_things_by_a_column_keep_them_apart(file, with_plain):
    models = {
        str(cap): file(cap, predictors={"sysbp": {"derive": f"min(sysbp, {cap})"}}) for cap in (120, 140)
    }
    by_hand = [expit(-1.5 - 0.04 * NEW["sysbp"].clip(upper=cap)) for cap in (120, 140)]
    if with_plain:
        models["Plain"] = PLAIN
        by_hand.append(expit(-3 + 0.02 * NEW["sysbp"]))
    cohort, coverage = prepare(NEW, models)
    assert_allclose(validated_risks(cohort, coverage), by_hand)
    assert_allclose([risks(each, NEW) for each in saved_again(cohort, coverage.models)], by_hand)


def test_two_files_that_agree_share_their_columns(file):
    cohort, _ = prepare(NEW, {name: file(name) | {"raw": "all"} for name in "AB"})
    assert list(cohort.variables) == list(EVERYTHING["predictors"])


def test_a_published_model_is_saved_with_the_projects_harmonising():
    model = {"intercept": -3, "coefficients": {"SYSBP": 0.02, "origin": {"South": 0.5}}}
    variables = {key: EVERYTHING["predictors"][key] for key in ("sysbp", "origin")}
    cohort, coverage = prepare(NEW, {"M": model}, variables=variables)
    (again,) = saved_again(cohort, coverage.models)
    by_hand = expit(-3 + 0.02 * NEW["sysbp"].clip(upper=120) + 0.5 * (NEW["origin"] == "S"))
    assert_allclose(risks(again, NEW), by_hand)


def test_a_category_that_the_validation_lacks_stays_in_the_model(file):
    model = file(predictors=["stroke"])
    cohort, coverage = prepare(NEW[NEW["stroke"] != "TACS"], {"M": model}, subgroups=["stroke"])
    assert_allclose(risks(saved_again(cohort, coverage.models)[0], NEW), risks(model["file"], NEW))


def test_another_coding_is_not_taken_for_rare_categories(file):
    with pytest.raises(DataError, match=r"knows `origin` as .* of the participants have other values"):
        prepare(NEW.assign(origin=NEW["origin"].replace("S", "Sud")), {"M": file(predictors=["origin"])})


def test_values_that_an_expression_has_never_seen_are_reported_or_refused(file):
    model = {"M": file(predictors={"anterior": EVERYTHING["predictors"]["anterior"]})}
    cohort, _ = prepare(NEW.replace("LACS", "POCS"), model)
    assert "Values that M does not name were used as they stood" in [
        step.action for step in cohort.history.steps
    ]
    with pytest.raises(DataError, match="100% of the participants have other values"):
        prepare(NEW.assign(stroke=NEW["stroke"].str[0] + "x"), model)


def test_a_declared_range_holds_unless_the_project_declares_its_own(file):
    model, old = file(predictors={"AGE_YRS": {"range": [18, 100]}}), NEW.assign(AGE_YRS=NEW["AGE_YRS"] + 20)
    with pytest.raises(DataError, match="has a range of 18 to 100"):
        prepare(old, {"M": model})
    assert prepare(old, {"M": model}, variables={"AGE_YRS": {"range": [0, 130]}})[1].tested


def test_the_report_says_who_is_outside_the_models_range(file):
    model = file(predictors=["AGE_YRS", "weight"])
    low, high = json.loads(model["file"].read_text())["predictors"][0]["usual_range"]
    frame = NEW.assign(
        AGE_YRS=np.where(NEW.index < 60, high + 1, low), weight=np.where(NEW.index < 2, 900, 80)
    )
    cohort, coverage = prepare(frame.assign(weight=frame["weight"] + NEW.index % 3), {"M": model})
    outside = protected(outside_ranges(cohort, coverage), cohort)
    pd.testing.assert_series_equal(
        outside.table["percent_outside"], pd.Series([20, np.nan]), check_names=False
    )
    assert "For 20% of the participants, AGE_YRS is outside" in report.answer(coverage, outside).text


def test_a_projects_range_of_raw_values_is_not_taken_for_that_of_derived_ones(file):
    variables = {"chol": {"range": [50, 600]}, "bmi": {"range": [20, 30], "out_of_range": "missing"}}
    cohort, _ = prepare(NEW, {"M": file() | {"raw": OPEN}}, variables=variables)
    assert cohort.variables["chol"].range is None
    assert cohort.frame["bmi"].notna().equals(derived_by_hand(NEW)["bmi"].between(20, 30))


def test_an_updated_model_has_its_own_names_whatever_was_validated_beside_it(file):
    other = {"intercept": -3, "coefficients": dict.fromkeys(["sysbp", "crp", "chol", "sex"], 0.001)}
    cohort, coverage = prepare(NEW, {"M": file() | {"raw": OPEN}, "Other": other})
    (alone,) = saved_again(cohort, coverage.models[:1])
    assert [variable.name for variable in alone.predictors] == list(EVERYTHING["predictors"])
    assert_allclose(risks(alone, NEW, raw=OPEN), risk_by_hand(NEW))
    assert_allclose(risks(alone, derived_by_hand(NEW), derived="all"), risk_by_hand(NEW))
    together, _ = saved_again(cohort, coverage.models)
    assert_allclose(risks(together, NEW), risk_by_hand(NEW))
    with pytest.raises(ParamsError, match="`crp` in more than one form"):
        risks(together, NEW, derived="crp")
