"""Censored outcomes with known risks in the 466 hospitals of IST.

python -m tests.simulations.small_hospitals IST.csv [RUNS]

Participants and censoring times are IST's. Hazards fall with time, as they do after a stroke.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from ipdma.data.load import load_cohort
from ipdma.params import load_params
from ipdma.stats.performance import fit_calibration_models
from ipdma.stats.sample import Sample
from ipdma.stats.time_to_event import TimeToEvent
from ipdma.stats.times import Times
from ipdma.stats.variants import Structure, fit_variant

PARAMS = Path(__file__).parents[2] / "params" / "ist_survival.yml"
HORIZON, SHAPE = 180, 0.45


def one_run(ist, lp, tau, rng):
    """Each entry is 0 without bias."""
    levels = rng.normal(0, tau, ist.n_studies)
    hazard = np.exp(lp + (levels - levels.mean())[ist.study])
    time = HORIZON * (rng.exponential(size=len(lp)) / hazard) ** (1 / SHAPE)
    censoring = rng.choice(ist.outcome.time[ist.outcome.event == 0], len(lp))
    outcome = TimeToEvent(Times(np.minimum(time, censoring), (time <= censoring) * 1.0), HORIZON)
    x = np.column_stack([np.ones(len(lp)), lp])
    measures = fit_calibration_models(Sample(x, outcome, ist.study, ist.n_studies))
    likelihood = outcome.likelihood(x - [0, lp.mean()], ist.study, ist.n_studies)
    intercept, effect = fit_variant(likelihood, Structure("common_effect")).coefficients
    return {
        "ln O:E": measures["oe"].value,
        "calibration-in-the-large": measures["citl"].value,
        "slope − 1": measures["slope"].value - 1,
        "error of the fitted ln H0": intercept - lp.mean(),
        "relative error of the fitted effect": effect - 1,
    }


if __name__ == "__main__":
    ist = load_cohort(load_params(PARAMS, study="HOSPNUM", data=Path(sys.argv[1]).resolve())).sample(0)
    lp = ist.x @ fit_variant(ist.likelihood(), Structure("common_effect")).coefficients
    rng = np.random.default_rng(1)
    for tau in (0, 0.35):
        runs = pd.DataFrame(one_run(ist, lp, tau, rng) for _ in range(int((sys.argv[2:] or [50])[0])))
        print(f"tau = {tau}", runs.agg(["mean", "sem"]).T.round(4), sep="\n")
