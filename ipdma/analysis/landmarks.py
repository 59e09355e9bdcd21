"""How do risk, effects and their heterogeneity develop among those who are still at risk?"""

from dataclasses import dataclass

import pandas as pd

from ipdma.analysis.contrasts import readable_effects
from ipdma.analysis.result import Result
from ipdma.analysis.window import fit_window, in_window, timed
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.roster import Roster
from ipdma.params.survival import Landmarks


@dataclass(frozen=True, repr=False)
class LandmarkModels(Result):
    table: pd.DataFrame
    """landmark, term, label, `POOLED_COLUMNS`, status: a risk for `intercept`, else a hazard ratio."""
    times: tuple[float, ...]
    rosters: tuple[Roster, ...]
    """For each of those."""
    window: float
    endpoint: TimedEndpoint
    level: float


def fit_landmarks(cohort: Cohort, landmarks: Landmarks, level: float = 0.95) -> LandmarkModels:
    """At each landmark, the model in which the baseline hazard and every effect vary between studies."""
    endpoint, effects, rows = timed(cohort), readable_effects(cohort), []
    times, window = landmarks.starts_and_window(endpoint.start, endpoint.horizon)
    rosters = []
    for start in times:
        at_risk = in_window(cohort, start, start + window)
        model = fit_window(at_risk, effects_vary=True)
        rosters.append(at_risk.roster)
        for place, effect in enumerate(effects.rows):
            pooled = model.hazard_ratio(effect.weights, level) if place else model.risk(level)
            rows.append({"landmark": start, "term": effect.name, "label": effect.label, **pooled})
    return LandmarkModels(pd.DataFrame(rows), tuple(times), tuple(rosters), window, endpoint, level)
