"""The survival examples against R: tests/r/cox.R on `ist_survival` at 180 days, and tests/r/rotterdam.R."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from ipdma.analysis.performance import assess
from ipdma.data.load import load_cohort
from ipdma.data.published import published_models
from ipdma.params import load_params
from tests.papers import numeric_data

EXPECTED = Path(__file__).parent / "expected"
PARAMS = Path(__file__).parents[2] / "params"


def ist_survival(folder):
    """The countries with at least 400 patients."""
    data = pd.read_csv(folder / "ist.csv", low_memory=False)
    return numeric_data.ist(folder).assign(y=data["DIED"], time=data["TD"]).dropna(subset="time")


def test_study_coefficients_agree_with_coxph_and_survfit(public_data):
    frame = ist_survival(public_data)
    outcome = {"column": "y", "time": "time", "horizon": 180}
    cohort = ipdma.read_cohort(frame, study="study", outcome=outcome, predictors=list(frame.columns[2:-1]))
    in_r = pd.read_csv(EXPECTED / "ist" / "cox.csv", index_col=["study", "term"])
    ours = ipdma.fit_studies(cohort).table.set_index(["study", "term"])
    assert len(ours) == len(in_r)
    assert_allclose(ours.loc[in_r.index, in_r.columns], in_r, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("name", "follow_up", "in_r"),
    [
        ("Rotterdam", "horizon", [0.65767108, 0.64584719, 0.94879277, 0.95977528]),
        ("Rotterdam", "all", [0.65771913, 0.64584719, 0.95687138, 0.95977528]),
        ("Size and nodes", "horizon", [0.64547826, 0.62989499, 0.90008908, 0.93930382]),
        ("Size and nodes", "all", [0.64586089, 0.62989499, 0.93038701, 0.93930382]),
    ],
)
def test_rotterdam_models_perform_in_gbsg_as_in_r(public_data, name, follow_up, in_r):
    outcome = {"column": "status", "time": "rfstime", "horizon": 1826, "follow_up": follow_up}
    data = {"GBSG": public_data / "breast_gbsg.csv"}
    settings = load_params(PARAMS / "rotterdam_gbsg.yml", data=data, outcome=outcome)
    cohort = load_cohort(settings)
    (model,) = published_models(cohort, {name: settings.models[name]}, settings.declared_columns())
    scores = assess(cohort, model).by_study.set_index("measure")["estimate"]
    assert_allclose(scores[["c", "c_uno", "slope", "oe"]], in_r, atol=1e-6)
