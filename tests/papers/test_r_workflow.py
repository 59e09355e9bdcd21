"""Agreement with tests/r/workflow.R, whose output on the data of numeric_data.py is under expected/."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ipdma
from tests.papers import numeric_data

EXPECTED = Path(__file__).parent / "expected"


def workflow_tables(frame, **settings):
    cohort = ipdma.read_cohort(
        frame, study="study", outcome="y", predictors=list(frame.columns[2:]), **settings
    )
    fits = ipdma.fit_studies(cohort)
    comparison = ipdma.compare_variants(cohort, ipdma.GlobalModel(variant="rank_1"))
    validation = ipdma.cross_validate(cohort, comparison.structure)
    return {
        "study_coefficients": fits.table,
        "pooled_coefficients": ipdma.pool_coefficients(fits).table,
        "case_mix": ipdma.compare_case_mix(cohort).table,
        "model_comparison": comparison.table,
        "iecv_by_study": validation.validated.performance.by_study,
        "iecv_pooled": validation.table,
    }


@pytest.fixture(scope="module", params=["impact", "ist"])
def side_by_side(request, public_data):
    tables = workflow_tables(
        getattr(numeric_data, request.param)(public_data), prediction_interval="classical"
    )

    def pair(name):
        in_r = pd.read_csv(EXPECTED / request.param / f"{name}.csv")
        keys = list(in_r.select_dtypes(exclude="number"))
        in_r = in_r.set_index(keys)
        ours = tables[name].set_index(keys).loc[in_r.index, in_r.columns].astype(float)
        # I² is compared as a proportion: metafor stops at 1e-5 in τ², which is about 0.01 in per cent.
        scale = [100 if column == "i2" else 1 for column in in_r]
        return ours / scale, in_r / scale

    return pair


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("study_coefficients", 1e-5),
        ("pooled_coefficients", 2e-3),
        ("case_mix", 2e-3),
        ("iecv_by_study", 2e-3),
        ("iecv_pooled", 2e-3),
    ],
)
def test_table_agrees_with_r(side_by_side, name, tolerance):
    assert_allclose(*side_by_side(name), atol=tolerance, rtol=0)


def test_likelihoods_agree_with_r(side_by_side):
    ours, in_r = (table["minus_2_log_lik"] for table in side_by_side("model_comparison"))
    assert_allclose(ours[:3], in_r[:3], atol=0.02, rtol=0)
    # glmmTMB stops short of the optimum, so its value is an upper bound.
    assert ours["fully_stratified"] <= in_r["fully_stratified"] + 0.02
