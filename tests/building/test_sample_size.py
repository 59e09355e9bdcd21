"""Expected values are from the documented examples of the package pmsampsize."""

from dataclasses import astuple

import pytest

from ipdma.analysis.building.model import build_model
from ipdma.analysis.building.sample_size import assess_sample_size
from ipdma.stats.building.sample_size import minimum_size, r2_from_c
from tests.building.invented import project
from tests.stages import protected


def test_binary_outcome():
    assert astuple(minimum_size(24, 0.288, 0.174)) == (623, 662, 221)


def test_from_a_c_statistic():
    # pmsampsize simulates the conversion.
    assert minimum_size(24, r2_from_c(0.89, 0.174), 0.174).n == pytest.approx(660, rel=0.01)


def test_time_to_event():
    assert astuple(minimum_size(30, 0.051, 0.065 * 2.07, 2.07 / 2))[:2] == (5143, 1039)


def test_every_parameter_that_was_considered_counts(data):
    keys = {"selection": "fractional_polynomials", "shapes": {"age": "spline"}, "interactions": ["age:male"]}
    cohort, settings = project(data, ["age", "male", "stage", "x5"], **keys)
    adequacy = assess_sample_size(cohort, build_model(cohort, settings), settings.sample_size)
    assert adequacy.parameters == 3 + 1 + 2 + 4 + 3
    assert adequacy.events_per_parameter == data["y"].sum() / 13


def test_a_small_study_s_events_cannot_be_worked_out(data):
    found = []
    for events in (2, 3):
        data.loc[data["study"] == "S0", "y"] = [1] * events + [0] * (300 - events)
        cohort, settings = project(data, ["age"])
        adequacy = assess_sample_size(cohort, build_model(cohort, settings), settings.sample_size)
        adequacy = protected(adequacy, cohort)
        found.append((adequacy.events, list(adequacy.table["participants"])))
    assert found[0] == found[1] and found[0][0][0] < found[0][0][1]
