"""A saved model gives the risk worked out by hand from raw values, or asks."""

import json

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import ipdma
from ipdma.data.equation import Equation
from ipdma.data.extremes import usual_range
from ipdma.data.model_file import model_of
from ipdma.errors import DataError, ParamsError
from ipdma.report.calculator import calculator_plan
from tests.data.raw_values import (
    EVERYTHING,
    OPEN,
    cohort_of,
    derived_by_hand,
    raw_frame,
    risk_by_hand,
    risks,
    saved,
)

RAW = raw_frame()
MODEL = saved(**EVERYTHING)
NEW = RAW[20:50].reset_index(drop=True)


def one(name, settings, frame=RAW, **more):
    return saved(frame, predictors={name: settings}, **more)


def test_raw_values_give_the_risk_worked_out_by_hand():
    assert_allclose(risks(MODEL, RAW, raw=OPEN), risk_by_hand(RAW), rtol=1e-12)


def test_derived_values_give_the_same_risk():
    assert_allclose(risks(MODEL, derived_by_hand(RAW), derived="all"), risk_by_hand(RAW), rtol=1e-12)
    mixed = RAW.assign(chol=RAW["chol"] * 0.02586)
    assert_allclose(risks(MODEL, mixed, raw="all", derived="CHOL"), risk_by_hand(RAW), rtol=1e-12)


def test_codes_that_differ_in_a_last_zero_have_their_own_risks():
    codes = ["250.1", "250.10", "401.9"]
    model = one("icd", {"type": "categorical"}, RAW.assign(icd=np.resize(codes, len(RAW))))
    each = [risks(model, pd.DataFrame({"icd": [code]})).item() for code in codes]
    assert_allclose(each, expit([-1.5, -1.4, -1.4]))
    assert_allclose(risks(model, pd.DataFrame({"icd": codes})), each)
    with pytest.raises(DataError, match="Store the codes as text"):
        ipdma.predict(model, pd.DataFrame({"icd": [250.1]}))
    options = calculator_plan(model)["fields"][0]["options"]
    assert [option["cell"] for option in options] == [{"number": None, "keys": [code]} for code in codes]


def test_only_what_is_open_is_asked_and_all_at_once():
    for frame in (NEW, derived_by_hand(NEW)):
        with pytest.raises(DataError, match=r"(?s)2 problems.*--raw chol .*--derived crp ") as error:
            ipdma.predict(MODEL, frame)
    assert "multiplies it by 0.02586" in str(error.value)


@pytest.mark.parametrize("limit", ["min(sysbp, 120)", "if_else(sysbp > 120, 120, max(SYSBP, -5))"])
@pytest.mark.parametrize("answer", [{}, {"derived": "sysbp"}])
def test_a_truncation_is_the_same_either_way(limit, answer):
    result = ipdma.predict(
        one("sysbp", {"derive": limit}), pd.DataFrame({"sysbp": [100, 120, 160]}), **answer
    )
    assert_allclose(result["risk"], expit(-1.5 - 0.04 * np.array([100, 120, 120])))
    assert set(result["status"]) == {"ok"}


@pytest.mark.parametrize(
    ("name", "settings", "values"),
    [
        ("sysbp", {"derive": "max(sysbp - 100, 0)"}, [50]),
        ("sysbp", {"derive": "sysbp > 120"}, [0, 1]),
        ("sysbp", {"derive": "if_else(sysbp > 140, 10, if_else(sysbp < 20, 0, sysbp))"}, [10]),
        ("sysbp", {"derive": "sysbp / weight"}, [1.5]),
        ("sex", {"map": {1: 0, 2: 1}}, [1]),
        ("tc", {"source": "chol", "factor": 0.02586}, [5.2]),
    ],
)
def test_a_value_that_could_be_either_is_asked_about(name, settings, values):
    with pytest.raises(DataError, match=f"--raw {name} "):
        ipdma.predict(one(name, settings), pd.DataFrame({name: values}))


@pytest.mark.parametrize(
    ("name", "settings", "values", "expected"),
    [
        ("sysbp", {"derive": "sysbp > 120"}, [1, 130], [0, 1]),
        ("sex", {"map": {1: 0, 2: 1}}, [1, 2], [0, 1]),
        ("sex", {"map": {1: 0, 2: 1}}, [0, 1], [0, 1]),
        ("sex", {"map": {1: "Male", 2: "Female"}}, [1, "female"], [0, 1]),
        ("stroke", {"derive": 'stroke == "TACS"'}, ["LACS", "tacs"], [0, 1]),
        ("stroke", {"derive": 'stroke == "TACS"'}, [0, 1], [0, 1]),
        ("sex", {"factor": 0.1, "derive": "sex + 1"}, [1, 2], [0.2, 0.3]),
    ],
)
def test_values_that_can_only_be_one_are_not_asked_about(name, settings, values, expected):
    model = one(name, settings)
    by_hand = expit(-1.5 + model.equation().coefficients[1] * np.array(expected))
    assert_allclose(risks(model, pd.DataFrame({name: values})), by_hand)


def test_a_declared_range_settles_it_only_if_it_rules_out_every_value():
    model = one("chol", {"factor": 0.02586, "range": [1, 20]})
    for values in ([200, 250], [5.172, 6.465]):
        assert_allclose(
            risks(model, pd.DataFrame({"chol": values})), expit(-1.5 + 0.2 * np.array([5.172, 6.465]))
        )
    with pytest.raises(DataError, match="--raw chol "):
        ipdma.predict(model, pd.DataFrame({"chol": [200, 5.2]}))


def test_a_files_labels_are_not_overruled_by_the_models_codes(tmp_path):
    labels = {"sex": {1: "Female", 2: "Male"}}
    pyreadstat.write_sav(pd.DataFrame({"sex": [1, 2]}), tmp_path / "new.sav", variable_value_labels=labels)
    with pytest.raises(DataError, match="--derived sex "):
        ipdma.predict(one("sex", {"map": {1: "Male", 2: "Female"}}), tmp_path / "new.sav")


@pytest.mark.parametrize("condition", ["sex == 2", 'sex == "Female"'])
def test_an_expression_on_labelled_codes_follows_the_labels(tmp_path, condition):
    def labelled(name, frame, labels):
        pyreadstat.write_sav(frame, tmp_path / name, variable_value_labels={"sex": labels})
        return tmp_path / name

    model = one("female", {"derive": condition}, labelled("old.sav", RAW, {1: "Male", 2: "Female"}))
    other_codes = labelled("new.sav", pd.DataFrame({"sex": [2, 1]}), {1: "Female", 2: "Male"})
    for patients in (other_codes, pd.DataFrame({"sex": ["male", "Female"]})):
        assert_allclose(risks(model, patients), expit([-1.5, -1.4]))


def test_a_derived_column_beside_its_inputs():
    bmi, expected = derived_by_hand(NEW)["bmi"], risk_by_hand(NEW)
    assert_allclose(risks(MODEL, NEW.assign(bmi=bmi.round(1)), raw=OPEN), expected)
    without_weights = NEW.assign(bmi=bmi, weight=NEW["weight"].mask(NEW.index < 5))
    assert_allclose(risks(MODEL, without_weights, raw=OPEN), expected)
    disagreeing = NEW.assign(bmi=bmi, weight=NEW["weight"] * 2.2)
    with pytest.raises(DataError, match=r"disagree in 30 row.*--derived bmi"):
        ipdma.predict(MODEL, disagreeing, raw=OPEN)
    assert_allclose(risks(MODEL, disagreeing, raw=OPEN, derived="bmi"), expected)
    assert_allclose(risks(MODEL, NEW.assign(bmi=bmi + 3), raw="all"), expected)
    with pytest.raises(DataError, match=r'makes `bmi` as .* lack "weight"'):
        ipdma.predict(MODEL, NEW.drop(columns="weight"), raw=OPEN)


@pytest.mark.parametrize(
    ("answers", "message"),
    [({"raw": "chl"}, "Did you mean `chol`"), ({"raw": "crp", "derived": "crp"}, "both")],
)
def test_a_wrong_answer_is_refused(answers, message):
    with pytest.raises(ParamsError, match=message):
        ipdma.predict(MODEL, NEW, **answers)


def test_missing_codes_and_declared_ranges_apply():
    patients = NEW[:4].assign(AGE_YRS=[999, 120, 60, 60], height=[170, 170, -9, 170], crp=[3, 3, 3, 0])
    statuses = ipdma.predict(MODEL, patients, raw=OPEN)["status"]
    assert statuses.tolist() == ["missing age", "missing age", "missing bmi", "missing crp"]
    with pytest.raises(DataError, match="`bmi` has a range of 8 to 80"):
        ipdma.predict(MODEL, NEW.assign(height=1.7), raw=OPEN)


def test_rare_categories_are_scored_and_marked():
    assert "Huge" not in MODEL.coding.model_dump_json()
    assert ipdma.predict(MODEL, RAW[2:3], raw=OPEN)["status"][0] == "origin taken as Other"
    words = RAW.assign(place=RAW["origin"].map({"N": "North", "S": "South", "I": "Isle", "M": "Isle!"}))
    model = one("place", {"levels": ["North", "South", "Isle", "Isle!", "Unseen"]}, words)
    result = ipdma.predict(model, pd.DataFrame({"place": ["Isle", "other", "North"]}))
    assert_allclose(result["risk"], expit([-1.4, -1.4, -1.5]))
    assert result["status"].tolist() == ["place taken as Other", "ok", "ok"]
    with pytest.raises(DataError, match="has the categories"):
        ipdma.predict(model, pd.DataFrame({"place": [1, 2]}))


def test_a_rare_code_that_is_also_a_categorys_name_is_not_mistaken_for_it():
    frame = RAW.assign(grade=np.append([2, 2], RAW["sex"][2:] * 2 - 1))
    model = one("grade", {"map": {1: 2, 2: 7, 3: 4}, "type": "categorical"}, frame)
    cohort = cohort_of(frame, predictors={"grade": {"map": {1: 2, 2: 7, 3: 4}, "type": "categorical"}})
    assert_allclose(risks(model, frame, raw="grade"), model.predict(cohort.frame)["risk"])


def test_a_text_that_no_participant_had_is_marked():
    assert ipdma.predict(MODEL, NEW[:1].assign(stroke="TAC"), raw=OPEN)["status"][0] == "stroke unfamiliar"


def test_a_risk_outside_the_range_is_given_and_marked():
    patients = NEW[:2].assign(chol=[5.2, 220])
    result = ipdma.predict(MODEL, patients, raw=OPEN)
    low, high = next(one.usual_range for one in MODEL.predictors if one.name == "chol")
    assert_allclose(result["risk"], risk_by_hand(patients))
    assert result["status"].tolist() == [f"derived chol outside {low:g} to {high:g}", "ok"]


@pytest.mark.parametrize("n", [100, 1000])
@pytest.mark.parametrize("kind", ["normal", "lognormal", "exponential", "uniform"])
def test_few_ordinary_patients_are_outside_the_range(n, kind):
    draw = getattr(np.random.default_rng(1), kind)
    new, ranges = draw(size=20_000), [usual_range(draw(size=n)) for _ in range(50)]
    # The observed extremes, which cannot be published, would leave out 2 / (n + 1) on average.
    assert np.mean([np.mean((new < low) | (new > high)) for low, high in ranges]) < 2 / (n + 1)


def test_the_five_most_extreme_values_have_no_part_in_the_range():
    values = np.sort(np.random.default_rng(1).normal(50, 10, 500))
    stretched = np.concatenate([values[:5] - 1000, values[5:-5], values[-5:] * 1000])
    assert usual_range(stretched) == usual_range(values)
    assert all(limit % 5 == 0 for limit in usual_range(values))


IN_POUNDS = RAW.assign(weight=RAW["weight"] / np.where(RAW["study"] == "S0", 0.4536, 1))


def test_a_studys_own_settings_stay_behind():
    model = saved(IN_POUNDS, **EVERYTHING, studies={"S0": {"variables": {"weight": {"factor": 0.4536}}}})
    assert "0.4536" not in model.to_json()
    assert_allclose(risks(model, RAW.drop(columns="study"), raw=OPEN), risk_by_hand(RAW))
    with pytest.raises(DataError, match='In "S0", `weight` needed settings of its own'):
        ipdma.predict(model, IN_POUNDS, raw=OPEN)


def test_settings_that_every_study_overrules_are_not_the_models():
    studies = {name: {"variables": {"chol": {"factor": 0.03}}} for name in ("S0", "S1", "S2")}
    model = one("chol", {"factor": 10}, studies=studies)
    assert_allclose(risks(model, pd.DataFrame({"chol": [5]})), expit(-1.5 + 0.2 * 5))


def test_codes_that_the_studies_used_in_different_ways_are_asked_about():
    studies = {"S0": {"variables": {"sex": {"map": {2: "Male", 1: "Female"}}}}}
    model = one("sex", {"map": {1: "Male", 2: "Female"}, "reference": "Male"}, studies=studies)
    with pytest.raises(DataError, match="recorded `sex` in different ways"):
        ipdma.predict(model, pd.DataFrame({"sex": [2]}))
    assert_allclose(risks(model, pd.DataFrame({"sex": ["Female"]})), expit(-1.1))
    assert_allclose(risks(model, pd.DataFrame({"sex": [2]}), raw="sex"), expit(-1.1))


def test_a_truncation_also_holds_in_a_study_with_its_own_column_and_unit():
    frame = RAW.assign(kpa=RAW["sysbp"] / 7.5, sysbp=RAW["sysbp"].mask(RAW["study"] == "S0"))
    studies = {"S0": {"variables": {"sysbp": {"source": "kpa", "factor": 7.5}}}}
    cohort = cohort_of(frame, predictors={"sysbp": {"derive": "min(sysbp, 120)"}}, studies=studies)
    assert_allclose(cohort.frame["sysbp"], RAW["sysbp"].clip(upper=120))


def test_a_group_is_derived_too():
    frame = raw_frame(1200).assign(year=np.repeat([1990, 1995, 2005], 400))
    settings = {"variables": {"era": {"derive": 'if_else(year < 2000, "Old", "New")'}}}
    cohort = cohort_of(frame, predictors=["sysbp"], model={"separate_by": "era"}, **settings)
    equations = [Equation(group=era, coefficients=[at, 0]) for at, era in enumerate(["Old", "New"])]
    model = model_of(cohort, cohort.coding, equations, [], 0.95, "era")
    assert_allclose(risks(model, pd.DataFrame({"sysbp": 120, "year": [1980, 2020]})), expit([0, 1]))


def test_a_file_whose_derivations_go_round_is_refused(tmp_path):
    content = json.loads(MODEL.to_json())
    content["derivations"]["columns"]["weight"] = {"derive": "bmi"}
    (tmp_path / "model.json").write_text(json.dumps(content))
    with pytest.raises(DataError, match="does not come before it"):
        ipdma.load_model(tmp_path / "model.json")
