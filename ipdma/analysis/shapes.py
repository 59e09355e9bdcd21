"""What do the splines, powers and interactions of the model look like?"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.contrasts import as_frame, interacting_pairs, typical_patient
from ipdma.analysis.effects import PooledCoefficients, StudyFits
from ipdma.analysis.result import Result
from ipdma.data.coding import Power, Spline
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.extremes import safe_quantiles
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN
from ipdma.data.variable import Variable

GRID_POINTS = 60
MOST_LINES = 6


@dataclass(frozen=True, repr=False)
class Shapes(Result):
    table: pd.DataFrame
    """shape, predictor, value, modifier, modifier_value, ratio, lower, upper, status."""
    variables: Mapping[str, Variable]
    level: float
    endpoint: Endpoint


def trace_shapes(cohort: Cohort, fits: StudyFits, pooled: PooledCoefficients) -> Shapes | None:
    """Pooled odds or hazard ratios against a typical participant. None without curves or interactions."""
    coding, variables, model = cohort.coding, cohort.variables, pooled.heterogeneity
    pairs = interacting_pairs(cohort, coding)
    curved = [term.columns for term in coding.terms if isinstance(term.factors[0], Power | Spline)]
    alone = [columns for columns in dict.fromkeys(curved) if not any(columns[0] in pair for pair in pairs)]
    if not (alone or pairs) or model is None:
        return None
    frame, typical = cohort.imputation(0), typical_patient(cohort)
    unknown = pooled.table["estimate"].isna().to_numpy()
    # A band is as many standard errors wide as the intervals of that predictor's contrasts.
    rows = pooled.by_effect
    widths = (rows["upper"] - rows["estimate"]) / rows["se"]
    widths = widths.groupby([effect.predictor for effect in fits.effects.rows]).max()

    def values_of(name: str, shares: list[float]) -> list[Any]:
        if variables[name].kind == "continuous":
            return np.unique(safe_quantiles(frame[name].to_numpy(), shares)).tolist()
        return list(variables[name].levels)

    def design(changes: list[dict[str, Any]]) -> np.ndarray:
        return coding.matrix(
            as_frame([typical | own for own in changes], [variables[name] for name in typical])
        )

    parts = []
    for name, *others in alone + pairs:
        values = values_of(name, [0.01, 0.99])
        if variables[name].kind == "continuous":
            # Powers bend fastest near zero.
            spacing = np.geomspace if 0 < 20 * values[0] < values[-1] else np.linspace
            values = spacing(values[0], values[-1], GRID_POINTS).tolist()
        grid = product(*(values_of(other, [0.25, 0.75])[:MOST_LINES] for other in others), values)
        points = [dict(zip([*others, name], point, strict=True)) for point in grid]
        contrast = design(points) - design([{}])
        known = np.isfinite(contrast).all(axis=1) & ~contrast[:, unknown].any(axis=1)
        contrast[~known] = np.nan
        estimate = contrast @ model.mean
        reach = widths[[name, *others]].max() * np.sqrt(np.vecdot(contrast @ model.covariance, contrast))
        with np.errstate(over="ignore"):
            ratio, lower, upper = np.exp([estimate, estimate - reach, estimate + reach])
        part = {
            "shape": ":".join([name, *others]),
            "predictor": name,
            "value": [point[name] for point in points],
            "modifier": others[0] if others else "",
            "modifier_value": [point[others[0]] for point in points] if others else "",
        }
        status = np.where(known, SHOWN, NOT_ESTIMABLE)
        parts.append(pd.DataFrame(part | {"ratio": ratio, "lower": lower, "upper": upper, "status": status}))
    return Shapes(pd.concat(parts, ignore_index=True), variables, pooled.level, fits.endpoint)
