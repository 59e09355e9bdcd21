"""The common-effect model against coxph's stratified and frailty fits, from tests/r/global_cox.R."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ipdma

IN_R = pd.read_csv(Path(__file__).parent / "expected" / "global_cox.csv")
HORIZONS = IN_R.loc[np.isfinite(IN_R["end"]), ["study", "end"]].drop_duplicates().to_numpy().tolist()


def participants(folder, study):
    if study == "center":
        return pd.read_csv(folder / "bladder.csv").eval("time = surtime\ny = (status == 1) * 1")
    ist = pd.read_csv(folder / "ist.csv", low_memory=False)
    flags = {"male": ist["SEX"] == "M", "alert": ist["RCONSC"] == "F", "tacs": ist["STYPE"] == "TACS"}
    return ist.assign(time=ist["TD"], y=ist["DIED"], **{name: 1 * flag for name, flag in flags.items()})


@pytest.mark.parametrize("follow_up", ["horizon", "all"])
@pytest.mark.parametrize(("study", "horizon"), HORIZONS)
def test_coefficients_are_those_of_coxph_at_any_horizon(public_data, study, horizon, follow_up):
    theirs = IN_R[(IN_R["study"] == study) & (IN_R["end"] == (np.inf if follow_up == "all" else horizon))]
    cohort = ipdma.read_cohort(
        participants(public_data, study)[[study, "time", "y", *theirs["term"]]],
        study=study,
        outcome={"column": "y", "time": "time", "horizon": horizon, "follow_up": follow_up},
        predictors=list(theirs["term"]),
        model={"variant": "common_effect"},
    )
    ours = ipdma.compare_variants(cohort).used.coefficients[1:]
    low, high = np.sort(theirs[["stratified", "frailty"]].to_numpy()).T
    outside = np.maximum(low - ours, ours - high) / theirs["se"]
    assert outside.max() < 0.1
