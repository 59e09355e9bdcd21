"""Censored outcomes with a known truth, and every pooled risk that ipdma gives for them.

The studies have Weibull hazards, with random levels, shapes and effects. A third of participants drop out,
and two studies end early. The truth is the study whose random effects are all 0.
"""

import numpy as np
import pandas as pd

from ipdma.analysis.effects import fit_studies, pool_coefficients
from ipdma.analysis.final_model import fit_final_model
from ipdma.analysis.horizons import pool_horizons
from ipdma.analysis.landmarks import fit_landmarks
from ipdma.data.load import load_cohort
from ipdma.params import Params
from ipdma.params.survival import Landmarks
from ipdma.stats.scales import CLOGLOG, t_quantile
from ipdma.stats.variants import Structure

HORIZON, HORIZONS, LANDMARKS = 3, (1, 5), Landmarks(times=(0, 1, 2), window=2)
EFFECTS, RATE, SHAPE = np.array([0.6, -0.4]), 0.12, 1.2


def simulate(rng, n_studies=12, sizes=(300, 1200)):
    parts = []
    for study in range(n_studies):
        n = rng.integers(*sizes)
        x = np.column_stack([rng.normal(rng.normal(0, 0.3), 1, n), rng.random(n) < 0.4])
        level, shape = rng.normal(0, 0.3), SHAPE * np.exp(rng.normal(0, 0.05))
        effects = rng.normal(EFFECTS, 0.08)
        hazard = RATE * np.exp(level + x @ effects)
        time = (rng.exponential(size=n) / hazard) ** (1 / shape)
        censoring = np.minimum(rng.exponential(10, n), {0: 2.5, 1: 4}.get(study, 6))
        columns = {"time": np.minimum(time, censoring), "event": (time < censoring) * 1}
        parts.append(pd.DataFrame({"study": f"S{study}", "a": x[:, 0], "b": x[:, 1], **columns}))
    return pd.concat(parts, ignore_index=True)


def cohort_of(data, follow_up="horizon", **settings):
    outcome = {
        "column": "event",
        "time": "time",
        "horizon": HORIZON,
        "time_unit": "years",
        "follow_up": follow_up,
    }
    return load_cohort(Params(study="study", outcome=outcome, predictors=["a", "b"], **settings), data)


def true_risk(data, start, end):
    average = data[["a", "b"]].mean().to_numpy() @ EFFECTS
    return -np.expm1(-RATE * (end**SHAPE - start**SHAPE) * np.exp(average))


def estimates(cohort):
    """Name, start, end, and the risk with its limits."""
    pooled = pool_coefficients(fit_studies(cohort)).pooled[0].natural(CLOGLOG)
    yield "pooled coefficients", 0, HORIZON, pooled.estimate, pooled.lower, pooled.upper
    for row in pool_horizons(cohort, HORIZONS).table.itertuples():
        yield (
            "conditional" if row.start else "horizon",
            row.start,
            row.end,
            row.estimate,
            row.lower,
            row.upper,
        )
    table = fit_landmarks(cohort, LANDMARKS).table
    for row in table[table["term"] == "intercept"].itertuples():
        yield "landmark", row.landmark, row.landmark + LANDMARKS.window, row.estimate, row.lower, row.upper
    model = fit_final_model(cohort, Structure("common_effect"), horizons=HORIZONS)
    for equation in model.equations():
        reach = t_quantile(0.95, equation.n_studies - 1) * np.sqrt(equation.covariance[0][0])
        yield (
            "model.json",
            0,
            equation.horizon,
            *CLOGLOG.natural(equation.coefficients[0] + reach * np.array([0, -1, 1])),
        )
