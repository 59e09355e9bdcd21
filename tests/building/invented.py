"""Invented studies. `python -m tests.building.invented FOLDER` writes what tests/r/building.R reads."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit

from ipdma.data.load import load_cohort
from ipdma.params import Params

NUMBERS = [f"x{number}" for number in range(12)]
SURVIVAL = {"column": "y", "time": "time", "horizon": 5}


def studies(n=1200, k=4, seed=3):
    """x0 to x3, x8, `age` (curved, more so in men) and `stage` matter. x8 to x11 are binary."""
    rng = np.random.default_rng(seed)
    study = np.arange(n) * k // n
    x = rng.normal(size=(n, 12)) + 0.6 * rng.normal(size=(n, 1)) + 0.4 * rng.normal(size=(k, 12))[study]
    x[:, 8:] = x[:, 8:] > 0.5
    age, male, stage = (
        rng.normal(60, 14, n).clip(18).round(),
        rng.integers(2, size=n),
        rng.integers(3, size=n),
    )
    lp = x[:, :4] @ [0.6, -0.4, 0.25, 0.12] + 0.5 * x[:, 8] + np.array([0, 0.1, 0.8])[stage]
    lp += 0.0012 * (age - 55) ** 2 + 0.02 * male * (age - 60) + rng.normal(-1.5, 0.5, k)[study]
    y = (rng.random(n) < expit(lp)) * 1
    time = 0.01 + np.where(y, 10 * rng.random(n) ** np.exp(lp / 2), 15 * rng.random(n))
    described = {"age": age, "male": male, "stage": np.array(["I", "II", "III"])[stage]}
    frame = pd.DataFrame(x.round(3), columns=NUMBERS).assign(**described, y=y, time=time)
    return frame.assign(study=[f"S{number}" for number in study], fold=rng.permutation(n) % 10)


def noise(n, k, candidates, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, candidates))).add_prefix("x")
    return frame.assign(study=np.arange(n) * k // n, y=(rng.random(n) < 0.3) * 1)


def project(data, predictors, **keys):
    """The cohort and the settings."""
    settings = Params.model_validate({"study": "study", "outcome": "y", "predictors": predictors} | keys)
    return load_cohort(settings, data), settings


if __name__ == "__main__":
    studies().to_csv(Path(sys.argv[1]) / "studies.csv", index=False)
