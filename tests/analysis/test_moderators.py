"""Expected values come from metafor, by tests/r/moderators.R."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from ipdma.analysis.estimates import Estimates, funnel, leave_one_out
from ipdma.analysis.moderators import moderators
from ipdma.report import moderators as report
from ipdma.stats.meta_tests import effective_size, funnel_asymmetry
from ipdma.stats.scales import IDENTITY

SLOPES = Estimates(
    "slope",
    "calibration slope",
    IDENTITY,
    np.array([f"Study {letter}" for letter in "ABCDEFGHIJKL"]),
    np.array([0.52, 1.10, 0.71, 1.35, 0.64, 0.98, 1.62, 0.80, 1.21, 0.45, 1.05, 0.90]),
    np.array([0.10, 0.22, 0.08, 0.30, 0.12, 0.15, 0.35, 0.09, 0.18, 0.11, 0.25, 0.14]),
)
SIZE = np.array([120, 25, 170, 14, 70, 55, 12, 150, 30, 90, 20, 60])
FACTS = pd.DataFrame(
    {"Age": [71, 58, 66, 61, 64, 69, 52, 60, 57, 73, 65, 55], "Design": ["cohort", "registry", "trial"] * 4}
)


def test_meta_regression_and_subgroups_agree_with_metafor():
    age, design = moderators(SLOPES, FACTS)
    assert age.slope() == approx((-0.21323499, -0.35623855, -0.07023143), abs=1e-7)
    assert (age.p_value, age.fit.tau, age.explained) == approx((0.00771596, 0.11826528, 0.76316402), abs=1e-7)
    assert design.p_value == approx(0.86473760, abs=1e-7)
    assert list(design.table["estimate"]) == approx([0.911466981, 0.816700503, 0.912178644], abs=1e-7)


def test_leave_one_out_agrees_with_metafor():
    table = leave_one_out(SLOPES).table
    assert table["study"][0] == "Study G"
    assert list(table.sort_values("study")["estimate"][:3]) == approx([0.897888757, 0.844910036, 0.8877059])


@pytest.mark.parametrize(
    ("size", "expected"),
    [(None, (3.57088150, 1.79728093, 0.00116807)), (SIZE, (3.74147399, 1.92591586, 0.00099264))],
)
def test_asymmetry_agrees_with_metafor(size, expected):
    test = funnel(replace(SLOPES, size=size)).test
    assert (test.slope, test.lower, test.p_value) == approx(expected, abs=1e-7)


def test_only_the_test_by_size_keeps_its_level_for_observed_to_expected_ratios():
    rng, rejected = np.random.default_rng(1), np.zeros(2)
    for _ in range(200):
        n = rng.integers(300, 1500, 40)
        observed = rng.binomial(n, 0.05 * np.exp(rng.normal(0, 0.4, 40))).clip(1)
        values, ses = np.log(observed / (0.05 * n)), np.sqrt(1 / observed - 1 / n)
        rejected += [
            funnel_asymmetry(values, ses, size).p_value < 0.05 for size in (effective_size(n, 0.05 * n), None)
        ]
    assert rejected[0] <= 18
    assert rejected[1] > 100


def test_studies_without_a_characteristic_are_counted_and_a_constant_one_is_not_fitted():
    facts = FACTS.assign(Age=FACTS["Age"].mask(FACTS["Age"] > 70), Year=2001, Country="UK")
    results = moderators(SLOPES, facts)
    assert (results[0].n_studies, results[0].n_lacking) == (10, 2)
    assert [result.fit is None for result in results] == [False, False, True, True]
    assert list(report.regression_table(results, "x").data["status"]) == ["ok", "not estimable"]
    assert "the one with the smallest p-value is between “Age”" in report.answer(results).text
