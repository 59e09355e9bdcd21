"""What are the risks at other horizons, and for those who have already lived through one?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import cast

import numpy as np
import pandas as pd

from ipdma.analysis.final_model import FinalModel
from ipdma.analysis.periods import fit_periods
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort, Endpoint
from ipdma.data.equation import Equation
from ipdma.data.roster import SHOWN
from ipdma.errors import FitError
from ipdma.stats.scales import t_quantile


@dataclass(frozen=True, repr=False)
class Horizons(Result):
    table: pd.DataFrame
    """The average participant's risk by `end` if event-free at `start`, pooled, and its status."""
    horizons: tuple[float, ...]
    end_early: Mapping[float, tuple[str, ...]]
    """For each horizon, the studies whose follow-up ends before it."""
    endpoint: Endpoint
    level: float


def pool_horizons(cohort: Cohort, horizons: Sequence[float] = (), level: float = 0.95) -> Horizons:
    """Risks at the main horizon and the further ones (by default half of it), then conditional risks."""
    horizon = cast(float, cohort.endpoint.horizon)
    times = sorted({horizon, *(horizons or [horizon / 2])})
    model, m = fit_periods(cohort, times), len(times)
    spans = [(0, end) for end in range(1, m + 1)]
    # From each horizon to the next, and to the main one.
    main = times.index(horizon) + 1
    spans += sorted({*pairwise(range(1, m + 1)), *((start, main) for start in range(1, main))})
    bounds = [0.0, *times]
    rows = [
        {"start": bounds[start], "end": bounds[end], **model.risk(slice(start, end), level)}
        for start, end in spans
    ]
    studies = np.array(cohort.studies)
    end_early = {time: tuple(studies[~model.informs[:, at]].tolist()) for at, time in enumerate(times)}
    return Horizons(pd.DataFrame(rows), tuple(times), end_early, cohort.endpoint, level)


def equations_at_other_horizons(
    cohort: Cohort, model: FinalModel, horizons: Sequence[float]
) -> list[Equation]:
    """Each group's equation, with its intercept moved by the group's pooled ln H0(t) − ln H0(horizon)."""
    if not set(horizons) - {model.horizon}:
        return []
    return [
        moved
        for equation in model.equations()
        for moved in _moved_equations(
            cohort.only(model.groups[equation.group]), equation, horizons, model.level
        )
    ]


def _moved_equations(
    cohort: Cohort, equation: Equation, horizons: Sequence[float], level: float
) -> list[Equation]:
    main = cast(float, equation.horizon)
    times = sorted({main, *horizons})
    model = fit_periods(cohort, times)
    base, base_gradient = model.log_hazard(slice(times.index(main) + 1))
    equations = []
    for end, time in enumerate(times, start=1):
        if time == main:
            continue
        value, gradient = model.log_hazard(slice(end))
        periods = slice(max(end, times.index(main) + 1))
        used = model.informs[:, periods]
        if model.status(periods) != SHOWN:
            raise FitError(
                f"The model for the group '{equation.group}' cannot give risks at a horizon of {time:g}: "
                "between two of the horizons, no study has both follow-up to the end and enough events. "
                "Take that horizon, or one close to another, out of `horizons`."
            )
        shift = np.zeros(len(equation.coefficients))
        shift[0] = value - base
        pair = np.array([base_gradient, gradient - base_gradient])
        k = min(equation.n_studies, int(used.sum(axis=0).min()))
        predictive = _with_shift(equation.predictive, pair @ (model.between + model.covariance) @ pair.T)
        if predictive and (variance := model.variance(value, gradient)):
            least = (variance.prediction_reach(value, level) / t_quantile(level, k - 1)) ** 2
            predictive[0][0] = max(predictive[0][0], least)
        moved = {
            "horizon": time,
            "coefficients": (equation.coefficients + shift).tolist(),
            "covariance": _with_shift(equation.covariance, pair @ model.covariance @ pair.T),
            "between": _with_shift(equation.between, pair @ model.between @ pair.T),
            "predictive": predictive if k >= 3 else None,
            "n_studies": k,
            "by_study": {
                study: (own + shift).tolist()
                for study, own in equation.by_study.items()
                if used[cohort.studies.index(study)].all()
            },
        }
        equations.append(Equation.model_validate(equation.model_dump() | moved))
    return equations


def _with_shift(covariance: Sequence[Sequence[float]] | None, pair: np.ndarray) -> list[list[float]] | None:
    """Add a shift to the intercept. `pair` gives its variance and its correlation with the intercept."""
    if covariance is None:
        return None
    matrix = np.array(covariance)
    product = matrix[0, 0] * pair[0, 0]
    slope = pair[0, 1] / np.sqrt(product) if product > 0 else 0
    unexplained = max(pair[1, 1] - slope**2 * matrix[0, 0], 0)
    matrix[0] *= 1 + slope
    matrix[:, 0] *= 1 + slope
    matrix[0, 0] += unexplained
    return matrix.tolist()
