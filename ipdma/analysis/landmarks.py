"""How do risk, effects and their heterogeneity develop among those who are still at risk?"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from ipdma.analysis.contrasts import readable_effects
from ipdma.analysis.follow_up import timed_outcome
from ipdma.analysis.periods import POOLED_COLUMNS, fit_periods
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort, Endpoint
from ipdma.data.roster import NOT_ESTIMABLE
from ipdma.params.survival import Landmarks


@dataclass(frozen=True, repr=False)
class LandmarkModels(Result):
    table: pd.DataFrame
    """landmark, term, label, `POOLED_COLUMNS`, status: a risk for `intercept`, else a hazard ratio."""
    times: tuple[float, ...]
    window: float
    endpoint: Endpoint
    level: float


def at_landmark(cohort: Cohort, start: float, window: float) -> Cohort:
    """Those known to be event-free and followed after `start`, censored at the end of the window."""
    endpoint, outcome, end = cohort.endpoint, timed_outcome(cohort, cohort.frame), start + window
    at_risk = ((outcome.time > start) | (start == 0)) & ~np.isnan(outcome.time + outcome.event)
    frame = cohort.frame.assign(**{endpoint.column: outcome.event * (outcome.time <= end)})
    return replace(cohort.restricted(at_risk), frame=frame, endpoint=replace(endpoint, horizon=end))


def fit_landmarks(cohort: Cohort, landmarks: Landmarks, level: float = 0.95) -> LandmarkModels:
    """At each landmark, the model in which the baseline hazard and every effect vary between studies."""
    horizon, effects = cast(float, cohort.endpoint.horizon), readable_effects(cohort)
    times, window = landmarks.starts_and_window(horizon)
    rows = []
    for start in times:
        at_risk = at_landmark(cohort, start, window)
        model = fit_periods(at_risk, [start + window], effects_vary=True) if at_risk.analysed.any() else None
        for place, effect in enumerate(effects.rows):
            pooled: dict[str, object] = {
                **dict.fromkeys(POOLED_COLUMNS, np.nan),
                "n_studies": 0,
                "status": NOT_ESTIMABLE,
            }
            if model:
                pooled = model.hazard_ratio(effect.weights, level) if place else model.risk(slice(1), level)
            rows.append({"landmark": start, "term": effect.name, "label": effect.label, **pooled})
    return LandmarkModels(pd.DataFrame(rows), tuple(times), window, cohort.endpoint, level)
