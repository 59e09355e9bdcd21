"""Every stage on a censored outcome with awkward studies."""

import numpy as np
import pandas as pd
import pytest

from ipdma.errors import DataError
from tests.stages import run_on
from tests.weibull import simulate

OUTCOME = {"column": "event", "time": "time", "horizon": 3, "time_unit": "years"}
SETTINGS = {"outcome": OUTCOME, "predictors": ["a", "b"]}


@pytest.fixture(scope="module")
def data():
    """S0 ends before the horizon, S5 has no events and S6 one participant. Times are tied, and some are 0."""
    data = simulate(np.random.default_rng(5), 7, (150, 400))
    data = data.assign(time=data["time"].round(1), event=data["event"].mask(data["study"] == "S5", 0))
    return pd.concat(rows.head({"S5": 12, "S6": 1}.get(study, 400)) for study, rows in data.groupby("study"))


def early_study(table):
    estimates = table[table["study"] == "S0"].set_index("measure")["estimate"]
    return set(estimates.dropna().index)


def test_development_never_extrapolates(data, tmp_path):
    shown = run_on(data, tmp_path, horizons=[1, 5], **SETTINGS)
    shown.check_well_formed()
    assert "did not cover the whole time to 3 years in" in shown.text
    assert early_study(shown.tables["iecv_by_study"]) == {"c", "slope"}
    assert "odds" not in shown.text.lower()


def test_validation_never_extrapolates(data, tmp_path):
    models = {"True": {"baseline_survival": 0.64, "coefficients": {"a": 0.6, "b": -0.4}}}
    shown = run_on(data, tmp_path, workflow="validate", models=models, **SETTINGS)
    shown.check_well_formed()
    assert early_study(shown.tables["validation_by_study"]) == {"c", "slope"}


def test_a_negative_time_is_an_error(data, tmp_path):
    with pytest.raises(DataError, match="negative"):
        run_on(data.assign(time=data["time"] - 0.2), tmp_path, **SETTINGS)


def test_a_further_event_code_must_be_explained(data, tmp_path):
    coded = data.assign(event=data["event"].mask((data["event"] == 0) & (data["a"] > 1), 2))
    with pytest.raises(DataError, match="competing"):
        run_on(coded, tmp_path, outcome=OUTCOME | {"event": 1}, predictors=["a", "b"])
