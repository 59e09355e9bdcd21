"""The validate workflow's notebooks, teaching cells included, on examples and awkward projects."""

import json
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from ipdma.params import load_params
from ipdma.report.blocks import ModelFile, Text
from tests.stages import Shown, run_on, run_stages
from tests.validation.invented import COX, MODELS, SURVIVAL, TRUE, invented_frame

EXAMPLES = Path(__file__).parents[2] / "params"
QUICK = {"good_performance": {"resamples": 20}, "updating": {"folds": 3}, "audience": "teaching"}
SCORE = {"points": {"a > 0": 2, "group": {"One": 1}}}


def run(frame, folder, models=MODELS, **settings):
    shown = run_on(frame, folder, workflow="validate", predictors={}, models=models, **QUICK | settings)
    shown.check_well_formed()
    assert shown.uncited == set()
    return shown


def files(shown):
    return {block.name: block.json for block in shown.blocks if isinstance(block, ModelFile)}


def test_every_form_of_model_with_gaps_and_awkward_studies(tmp_path):
    frame = invented_frame(k=7, n=200).iloc[:-199]
    frame["p"] = (1 / (1 + np.exp(1 - frame["a"]))).mask(frame.index % 50 == 1)
    frame["a"] = frame["a"].mask(frame.index % 11 == 5)
    frame["b"] = frame["b"].mask(frame["study"] == "S2")
    frame["y"] = (
        frame["y"].mask(frame["study"] == "S0", frame.index < 3).mask(frame["study"] == "S1", 0).astype(int)
    )
    models = {
        "True": TRUE,
        "Score": SCORE,
        "Bands": SCORE | {"risks": {0: 0, 2: 0.4}},
        "Column": {"risk": "p"},
    }
    low = dict.fromkeys(["participants", "predictors", "outcome"], "low")
    settings = {
        "markers": ["b", "group"],
        "subgroups": ["c", "noise"],
        "risk_of_bias": {"S3": low, "S4": low},
    }
    shown = run(frame, tmp_path, models, missing={"imputations": 2}, confidence=0.9, **settings)

    by_study, pooled = shown.tables["validation_by_study"], shown.tables["validation_pooled"]
    assert {"model", "study", "measure", "estimate", "lower", "upper", "status"} <= set(by_study)
    assert {"model", "measure", "estimate", "lower", "upper", "tau", "pi_lower", "pi_upper"} <= set(pooled)
    assert "S2" not in set(by_study.query("model == 'True'")["study"])
    assert "95%" not in shown.text
    for name, table in shown.tables.items():
        if {"study", "status"} <= set(table) and (
            values := {"estimate", "net_benefit", "treat_all"} & set(table)
        ):
            assert table.loc[table["study"] == "S0", list(values)].isna().all(axis=None), name
    assert set(files(shown)) == {"model", "model_2", "model_3", "model_4", "model_stacked"}


@pytest.mark.parametrize(("k", "n"), [(1, 300), (1, 13), (2, 150), (12, 20)])
@pytest.mark.parametrize("outcome", ["y", SURVIVAL])
def test_few_or_small_studies(tmp_path, k, n, outcome):
    models = {"Model": TRUE if outcome == "y" else COX, "Score": SCORE}
    shown = run(invented_frame(k=k, n=n), tmp_path, models, outcome=outcome, markers="noise", subgroups="c")
    pooled = shown.tables["validation_pooled"]
    assert pooled["estimate"].notna().any() == (n != 13)
    assert bool(files(shown)) == (n != 13)
    reported = Shown([block for block in shown.blocks if not isinstance(block, Text)]).text
    assert k > 1 or n == 13 or "pool" not in reported.lower()


def test_an_updated_model_can_be_validated_and_localised_elsewhere(tmp_path):
    frame = invented_frame(k=9, n=150)
    first = run(frame[:750], tmp_path, {"First": MODELS["First"]}, updating={"method": "refit"})
    (tmp_path / "model.json").write_text(files(first)["model"])
    shown = run(frame, tmp_path, {"Updated": {"file": "model.json"}})
    assert set(shown.tables["validation_by_study"]["study"]) == {"S5", "S6", "S7", "S8"}
    assert [one["group"] for one in json.loads(files(shown)["model_local"])["equations"]] == [
        "S5",
        "S6",
        "S7",
        "S8",
    ]


def test_develop_has_subgroups_and_decision_curves_too(tmp_path):
    shown = run_on(invented_frame(k=5, n=150), tmp_path, subgroups="group", decision_thresholds=0.3)
    shown.check_well_formed()
    assert set(shown.tables["participant_subgroups"]["subgroup"]) == {"None", "One", "Both"}
    assert "At a risk threshold of 30%" in shown.text


def test_a_model_that_treats_no_one_is_said_to(tmp_path):
    low = {"Low": {"intercept": -6, "coefficients": {"a": 0.1}}}
    shown = run(invented_frame(k=2), tmp_path, low, decision_thresholds=0.6)
    assert "the model would treat no one" in shown.text
    assert "60%,No one,0.0," in shown.text


def test_the_dvt_example(public_data):
    shown = run_stages(EXAMPLES / "dvt.yml", data=public_data / "dvt.csv")
    shown.check_well_formed()
    assert shown.tables["head_to_head"]["model"].iloc[0] == "Oudega"


def test_further_outcomes_extend_one_file():
    early, late, either = (load_params(EXAMPLES / f"ist_exp{name}.yml") for name in ("d14", "d6", "dd"))
    assert [one.models["IST model"].risk for one in (early, late, either)] == ["EXPD14", "EXPD6", "EXPDD"]
    assert (either.outcome.column, either.outcome.event, either.subgroups) == (
        "OCCODE",
        ("1", "2"),
        early.subgroups,
    )


def test_a_score_with_a_risk_table_is_also_ranked_by_its_points(tmp_path):
    frame = invented_frame(k=1, n=600)
    score = {"points": {"a > 0": 2, "a > 1": 1, "b < 0": 1, "c": 1}, "risks": {0: 0.2, 3: 0.5}}
    models = {"Score": score, "Weak": {"intercept": -1, "coefficients": {"b": -0.5}}}
    shown = run_on(frame, tmp_path, workflow="validate", predictors=[], models=models)
    points = 2 * (frame["a"] > 0) + (frame["a"] > 1) + (frame["b"] < 0) + frame["c"]
    expected = {
        "Score (points)": roc_auc_score(frame["y"], points),
        "Score": roc_auc_score(frame["y"], points >= 3),
    }
    for name in ("validation_pooled", "head_to_head"):
        c = shown.tables[name].query("measure == 'c'").set_index("model")["estimate"]
        assert c[list(expected)].to_dict() == pytest.approx(expected)
    assert f"That of Score (risk bands) is {expected['Score']:.2f}" in shown.text
    assert "Score (points) ranks first by its c statistic. That of Weak differs" in shown.text
    shown.check_well_formed()
