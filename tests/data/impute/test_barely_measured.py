"""A study that recorded a variable for only a few participants is no evidence about it."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from ipdma.data.check import check_project
from ipdma.data.measuring import barely_measuring
from ipdma.errors import DataError
from ipdma.params import load_params
from ipdma.run.foresee import foresee
from tests.data.impute.gappy import people, run
from tests.simulations.hard_imputation import Scenario
from tests.stages import run_on

MEASURING, BARELY = ["S0", "S1", "S2"], ["S3", "S4", "S5"]
MODELS = {
    "With": {"intercept": -1, "coefficients": {"age": 0.2, "marker": 1.5}},
    "Without": {"intercept": -1, "coefficients": {"age": 0.2}},
}
TWICE = {"imputations": 2}


def consortium(recorded=3):
    """The marker works in three studies, and is worthless in the three that recorded it for a few of 800."""
    rng, study = np.random.default_rng(0), np.repeat(np.arange(6), 800)
    age, marker = rng.normal(size=(2, len(study)))
    died = rng.random(len(study)) < expit(0.2 * age + 1.5 * marker * (study < 3) - 1)
    marker[(study >= 3) & (np.arange(len(study)) % 800 >= recorded)] = np.nan
    return pd.DataFrame(
        {"study": np.take(MEASURING + BARELY, study), "y": died * 1, "age": age, "marker": marker}
    )


@pytest.mark.parametrize(
    ("studies", "expected"),
    [
        ([(800, 800, 200), (800, 3, 1), (800, 0, 0)], [False, True, False]),
        ([(800, 800, 200), (800, 49, 30), (800, 50, 20), (800, 399, 19)], [False, True, False, True]),
        ([(800, 800, 200), (20, 10, 1), (20, 9, 1), (9, 1, 0)], [False, False, True, False]),
        ([(30, 30, 9), *[(100, 30, 9)] * 3], [False] * 4),
        ([(800, 3, 1)] * 2, [True, True]),
    ],
)
def test_the_rule(studies, expected):
    """Each study's participants, recorded values, and events among those."""
    sizes, values, events = np.transpose(studies)
    study, place = np.repeat(np.arange(len(sizes)), sizes), np.concatenate(list(map(np.arange, sizes)))
    found = barely_measuring(place < values[study], place < events[study], study, place >= 0)
    assert found.tolist() == expected


def test_develop_takes_no_coefficient_or_pooled_performance_from_it(tmp_path):
    settings = {"predictors": ["age", "marker"], "candidates": True, "subgroups": ["age"], "missing": TWICE}
    shown = run_on(consortium(), tmp_path, **settings)
    shown.check_well_formed()
    tables = shown.tables
    coefficients = tables["study_coefficients"].query("term == 'marker'").dropna(subset="estimate")
    assert coefficients["study"].tolist() == MEASURING
    assert set(tables["iecv_pooled"]["n_studies"]) == set(tables["participant_subgroups"]["n_studies"]) == {3}
    assert set(tables["prognostic_value"].query("candidate == 'marker'")["n_studies"]) == {3}
    assert "treated as never measured: marker in S3, S4 and S5." in shown.text
    assert "fewer than 50 or had fewer than 20 events" in shown.text
    assert "a multilevel model drew on the other studies" in shown.text


def test_validate_tests_neither_a_model_nor_a_marker_there(tmp_path):
    settings = {"workflow": "validate", "predictors": [], "models": MODELS, "markers": ["marker"]}
    data = consortium().assign(age=lambda data: data["age"].mask(data.index % 10 == 9))
    shown = run_on(data, tmp_path, missing=TWICE, **settings)
    shown.check_well_formed()
    tested = shown.tables["validation_by_study"].groupby("model")["study"].unique().map(list)
    assert tested.to_dict() == {"With": MEASURING, "Without": MEASURING + BARELY}
    assert set(shown.tables["added_value"]["n_studies"]) == {3}
    assert "a model is tested only where all its inputs were measured" in shown.text


def test_a_study_with_enough_values_keeps_the_performance_that_they_show():
    data = consortium(120).rename(columns={"y": "died"})
    imputed, recorded = (
        Scenario().performance(data, {"With": MODELS["With"]}, missing=missing)[0].scores.values["c"][3:]
        for missing in ({"imputations": 10}, {"method": "complete_case"})
    )
    # Borrowing the other studies' effect would give 0.8. The Monte Carlo error is 0.02.
    assert imputed == pytest.approx(recorded, abs=0.06)


def test_within_study_leaves_it_out_and_complete_cases_keep_its_few():
    data = consortium().rename(columns={"y": "died"})
    cohort = run(data, method="within_study").cohort
    (step,) = cohort.history.exclusions
    assert (step.reason, list(step.emptied)) == ("marker recorded for too few in the study", BARELY)
    assert run(data, method="complete_case").cohort.measured.all(axis=None)


def test_outcomes_are_not_imputed_from_a_few():
    data = people()
    data.loc[3:299, "died"] = np.nan
    assert run(data, keep_missing_outcomes=True).cohort.studies == ("S1", "S2", "S3")


def test_check_refuses_a_predictor_that_every_study_barely_measured(tmp_path):
    consortium().query("study in @BARELY").to_csv(tmp_path / "data.csv", index=False)
    settings = {"data": "data.csv", "study": "study", "outcome": "y", "predictors": ["age", "marker"]}
    (tmp_path / "params.yml").write_text(json.dumps(settings))
    with pytest.raises(DataError, match=r"No study recorded `marker` often enough.*Leave it out"):
        check_project(load_params(tmp_path / "params.yml"), tmp_path, foresee)
