"""Whole reviews through their notebooks' cells, teaching cells included."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import t

from ipdma.analysis.review.sensitivity import pool_counts
from ipdma.data.model_file import SavedModel
from ipdma.params import load_params
from ipdma.report.blocks import Figure, ModelFile
from ipdma.report.style import MAX_HEIGHT
from ipdma.run.plan import plan_stages
from tests.review import invented
from tests.review.projects import EXAMPLES, example, models_of, review_of
from tests.stages import run_stages


@pytest.fixture
def run(tmp_path):
    """What the stages show, and their names."""

    def run(table=None, **settings):
        if table is not None:
            (tmp_path / "table.csv").write_text(
                table if isinstance(table, str) else table.to_csv(index=False)
            )
            settings |= {"workflow": "review", "data": "table.csv"}
        params = tmp_path / "params.yml"
        params.write_text(json.dumps(settings))
        shown = run_stages(params, audience="teaching")
        shown.check_well_formed()
        assert shown.uncited == set()
        stages = [step.name for step in plan_stages(load_params(params))]
        assert len(shown.answers) == len(stages)
        return shown, stages

    return run


def of_kind(shown, kind):
    return [block for block in shown.blocks if isinstance(block, kind)]


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("several_models", ["validations", "pooled", "drivers", "robustness"]),
        ("clinical_rule", ["rule", "rule_calibration", "rule_intercepts", "pooled", "robustness"]),
        ("literature", ["aggregation", "adaptation", "synthesis"]),
    ],
)
def test_an_example_runs_only_its_own_stages_and_says_that_it_is_invented(run, name, stages):
    shown, ran = run(extends=str(EXAMPLES / f"{name}.yml"))
    assert ran == stages
    assert "invented" in shown.text
    files = {file.name: SavedModel.model_validate_json(file.json) for file in of_kind(shown, ModelFile)}
    assert list(files) == ["model", "model_adaptation", "model_synthesis"] * (name == "literature")


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_tiny_review_still_answers_each_question(run, rows):
    lines = [
        "name,o,e,auc,se,age,type,horizon",
        "A,0,2,0.7,0.1,50,x,1",
        "B,9,8,,,,,2",
        "C,30,20,0.6,0.04,61,y,",
    ]
    columns = {"events": "o", "expected": "e", "c": "auc", "c_se": "se", "horizon": "horizon"}
    rating = dict.fromkeys(["participants", "predictors", "outcome"], "low")
    shown, ran = run(
        "\n".join(lines[: rows + 1]),
        columns=columns,
        study_covariates=["age", "type"],
        risk_of_bias={"A": rating},
    )
    pooled = shown.tables["review_pooled"]
    assert list(pooled["pi_lower"].notna()) == [False, rows == 3]
    assert ran == ["validations", "risk_of_bias", "pooled", "characteristics", "robustness"]


def test_models_with_too_few_validations_for_any_regression(run):
    table = invented.validations(np.random.default_rng(1), models=3, each=2).drop(index=0)
    columns = {name: name for name in ("model", "n", "events", "expected", "c")}
    shown, _ = run(table, study="study", columns=columns, drivers=["design", "sd_age"])
    assert "nothing was pooled" in shown.text


def test_a_rule_whose_only_validation_has_no_events(run):
    table = "study,stratum,n,events\nD,0,100,1\nD,1,100,9\nD,2,50,9\nV,0,40,0\nV,1,20,0\n"
    assert "no intercept could be adjusted" in run(table, rule={"derivation": "D"})[0].text


def test_the_figures_of_250_validations_fit_a_page(run):
    table = invented.validations(np.random.default_rng(1), models=1, each=250)
    columns = {name: name for name in ("n", "events", "expected", "c")}
    figures = of_kind(
        run(table, study="study", columns=columns, study_covariates=["design", "sd_age"])[0], Figure
    )
    assert len(figures) == 4
    assert all(block.figure.get_figheight() <= MAX_HEIGHT for block in figures)


def test_a_review_of_dependent_rows_counts_papers_throughout(run):
    table = invented.in_papers(np.random.default_rng(2), 30).assign(horizon=lambda rows: 5 + rows.index % 2)
    table[["events", "expected"]] //= 4
    columns = {name: name for name in ("n", "events", "expected", "c", "c_se", "horizon")}
    low = {"Paper 3": dict.fromkeys(["participants", "predictors", "outcome"], "low")}
    shown, _ = run(table, columns=columns, study_covariates=["design", "age"], risk_of_bias=low)
    assert "Of 30 studies, the overall risk of bias" in shown.text
    assert f"{len(table)} validations from 30 papers" in shown.text
    assert "Leaving out one paper" in shown.text
    assert "review_papers_c" in {figure.name for figure in of_kind(shown, Figure)}
    assert "Poisson mixed model" in set(shown.tables["review_sensitivity"]["analysis"])
    for name in ("pooled", "by_horizon", "subgroups", "meta_regression", "sensitivity", "asymmetry"):
        assert shown.tables[f"review_{name}"]["papers"].between(1, 30).all(), name


@pytest.mark.parametrize("labels", ["AA", "AAB", "AABBC"])
def test_a_tiny_review_of_dependent_rows_still_answers(run, labels):
    table = pd.DataFrame({"study": list(labels), "n": 90, "events": 3, "expected": 4, "c": 0.7, "age": 50})
    shown, _ = run(table, columns={name: name for name in table.columns[1:5]}, study_covariates=["age"])
    assert list(shown.tables["review_pooled"]["estimate"]) == pytest.approx([0.7, 0.75])


def test_classical_prediction_intervals_reach_every_table(run):
    """Each is the estimate ± t(k − 2) √(τ² + SE²), and the interval from t on k − 1 gives that SE."""
    shown, _ = run(extends=str(EXAMPLES / "clinical_rule.yml"), prediction_interval="classical")
    assert "take τ as known" in shown.text
    for name in ("rule_pooled", "rule_adjusted_pooled", "review_pooled", "review_sensitivity"):
        rows = shown.tables[name].query("tau > 0.1")
        rows = rows[~rows.isin(["c", "poisson", "Poisson mixed model"]).any(axis=1)]
        k, se = rows["studies"], np.log(rows["upper"] / rows["estimate"]) / t.ppf(0.975, rows["studies"] - 1)
        reach = t.ppf(0.975, k - 2) * np.hypot(rows["tau"], se)
        # The SE of a Hartung-Knapp interval can be a little under the one that a prediction uses.
        assert list(np.log(rows["pi_upper"] / rows["estimate"])) == pytest.approx(list(reach), rel=0.01)
    estimates = review_of(example("several_models", prediction_interval="classical")).estimates[0]
    counts = pool_counts(estimates, np.arange(14), np.full(14, 5), 0.95)
    assert counts.pi_upper - counts.estimate == pytest.approx(
        t.ppf(0.975, 12) * np.hypot(counts.tau, counts.se)
    )
    published = models_of(example("literature", prediction_interval="classical"))[0].evidence
    reach = t.ppf(0.975, 3) * np.hypot(published["tau"], published["se"])
    assert list(published["pi_upper"] - published["estimate"]) == pytest.approx(list(reach))
