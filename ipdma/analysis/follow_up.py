"""How long were participants followed, and when did their events happen?"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.analysis.window import studies_ending_early, timed
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE, SHOWN, Roster
from ipdma.stats.life_table import LifeTable
from ipdma.stats.scales import CLOGLOG
from ipdma.stats.slices import study_slices
from ipdma.stats.times import COMPETING, EVENT, Times

STEPS = 20
RISK = ["risk", "lower", "upper"]
CAUSES = {"event": EVENT, "competing": COMPETING}


@dataclass(frozen=True, repr=False)
class FollowUp(Result):
    table: pd.DataFrame
    """study, events, median_follow_up, at_risk (rounded), and `RISK` at the horizon. With competing events
    also competing_events and competing_risk."""
    curves: pd.DataFrame
    """study, time, `RISK`, cause: only the points that may be shown."""
    overall: pd.DataFrame
    """The same for all studies together."""
    grid: np.ndarray
    overall_rounding: float
    """The step of those risks, which would otherwise give back what a study hides. 0 if nothing is hidden."""
    quartiles: np.ndarray
    """Of follow-up in all studies together."""
    end_early: tuple[str, ...]
    """Studies that do not show the risk at the horizon."""
    without_baseline: tuple[str, ...]
    """Those of them that do not inform the model's baseline either."""
    at_risk_rounding: int
    endpoint: TimedEndpoint
    roster: Roster
    level: float

    def overall_risk(self, cause: str) -> float:
        rows = self.overall
        return float(rows["risk"][(rows["cause"] == cause) & (rows["time"] == self.endpoint.horizon)].max())


def describe_follow_up(cohort: Cohort, horizons: Sequence[float] = (), level: float = 0.95) -> FollowUp:
    """Of the analysed participants whose time and event were recorded. Curves end at the last horizon."""
    roster, endpoint = cohort.roster, timed(cohort)
    start, horizon, times = endpoint.start, endpoint.horizon, endpoint.times(cohort.frame[cohort.analysed])
    times, study = times.take(times.is_known), cohort.study_index[times.is_known]
    parts = [times.take(rows) for rows in study_slices(study, len(roster.studies))]
    last = max(2 * horizon - start if endpoint.all_follow_up else horizon, *horizons, 0)
    grid = np.linspace(start, last, STEPS + 1)
    grid = np.union1d(grid[~np.isclose(grid, horizon)], [horizon])
    end = endpoint.at_horizon(last).end
    tables = [LifeTable.of(part.until(end)) for part in parts]
    causes = {name: CAUSES[name] for name in endpoint.causes() or ["event"]}

    def curves_of(table: LifeTable) -> pd.DataFrame:
        return pd.concat(
            _curve(table, cause, grid, horizon, roster, level).assign(cause=name)
            for name, cause in causes.items()
        )

    curves = pd.concat(
        curves_of(table).assign(study=name) for name, table in zip(roster.studies, tables, strict=True)
    )
    curves = curves[["study", "time", *RISK, "cause", "status"]]
    curves.loc[curves["study"].isin(np.array(roster.studies)[roster.protected]), "status"] = HIDDEN
    competing = cohort.predicting(endpoint.causes()["competing"]).roster if "competing" in causes else None
    few_with_neither = roster.is_small(roster.n - roster.events - (competing.events if competing else 0))
    with_few = curves["study"].isin(np.array(roster.studies)[few_with_neither])
    curves.loc[with_few & (curves["cause"] == "competing"), "status"] = HIDDEN
    if len(parts) == 1:
        overall, step = curves.drop(columns="study"), 0.0
    else:
        overall, step = curves_of(LifeTable.of(times.until(end))), 0.0
        if (curves["status"] == HIDDEN).any():
            step = _round_up(roster.min_cell_count / len(study))
            overall[RISK] = ((overall[RISK] / step).round() * step).round(12).clip(upper=1)

    rounding = 2 * roster.min_cell_count if roster.min_cell_count > 1 else 1
    counts = {
        "median_follow_up": [_follow_up_quantiles(part, np.array([0.5]), roster)[0] for part in parts],
        "at_risk": np.ceil(np.array([_at_risk(table, horizon) for table in tables]) / rounding) * rounding,
    }
    table = _study_table(roster, counts, curves[curves["time"] == horizon])
    if competing:
        table["competing_events"] = competing.shown_events.mask(roster.protected | few_with_neither)
    studies = np.array(roster.studies)
    return FollowUp(
        table=table,
        curves=curves[curves["status"] == SHOWN].reset_index(drop=True),
        overall=overall[overall["status"] == SHOWN].reset_index(drop=True),
        grid=grid,
        overall_rounding=step,
        quartiles=_follow_up_quantiles(times, np.array([0.25, 0.5, 0.75]), roster),
        end_early=tuple(studies[[not table.reaches(horizon) for table in tables]].tolist()),
        without_baseline=tuple(studies[studies_ending_early(cohort)].tolist()),
        at_risk_rounding=rounding,
        endpoint=endpoint,
        roster=roster,
        level=level,
    )


def _study_table(roster: Roster, counts: dict[str, Any], at_horizon: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"study": roster.studies, "events": roster.shown_events.astype(float), **counts})
    table = roster.withhold(table).astype({"events": "Int64"})
    for cause, rows in at_horizon.groupby("cause", sort=False):
        risks = rows[RISK].where(rows["status"] == SHOWN).reset_index(drop=True)
        if cause == "event":
            table = table.join(risks).assign(status=rows["status"].to_numpy())
        else:
            table["competing_risk"] = risks["risk"]
    return table


def _at_risk(table: LifeTable, time: np.ndarray | float) -> np.ndarray:
    rows = table.rows
    entered = len(rows.time) if rows.entry is None else np.searchsorted(np.sort(rows.entry), time)
    return entered - np.searchsorted(np.sort(rows.time), time)


def _curve(
    table: LifeTable, cause: int, grid: np.ndarray, horizon: float, roster: Roster, level: float
) -> pd.DataFrame:
    """A point is hidden if few are at risk, or few events lie between it and another point or either end."""
    risk, se = table.risk(grid, cause)
    own, main = table.of_cause(cause), np.searchsorted(grid, horizon)
    events = np.append(0, np.cumsum(own))[np.searchsorted(table.times, grid, "right")]
    # The curve starts just before its first time, so that events at 0 count towards its first step.
    risk[0] = se[0] = events[0] = 0
    at_risk, shown = _at_risk(table, grid), np.zeros(len(grid), bool)
    # Other sections show results at the horizon, so it comes first, and the total of events gives way to it.
    shown[main] = not roster.is_small(np.array([at_risk[main], events[main]])).any()
    public = [0, events[main], own.sum()]
    for point in np.delete(np.arange(len(grid)), main):
        gaps = np.abs(events[point] - np.array(public))
        shown[point] = point == 0 or not roster.is_small(np.append(gaps, at_risk[point])).any()
        if shown[point]:
            public.append(events[point])
    lower, upper = CLOGLOG.interval(risk, se, level)
    status = np.select([np.isnan(risk), shown], [NOT_ESTIMABLE, SHOWN], HIDDEN)
    return pd.DataFrame({"time": grid, "risk": risk, "lower": lower, "upper": upper, "status": status})


def _follow_up_quantiles(times: Times, shares: np.ndarray, roster: Roster) -> np.ndarray:
    """By reverse Kaplan-Meier. Each is somebody's time, so it is rounded, and NaN if few outlast it."""
    entry = times.start if times.entry is None else np.maximum(times.entry, times.start)
    table = LifeTable.of(Times(times.time - entry, times.status))
    ended = 1 - table.still_followed(np.append(table.times[1:], np.inf))
    found = np.append(table.times, [np.nan, np.nan])[np.searchsorted(ended, shares - 1e-12)]
    rounded = np.array([float(f"{time:.2g}") for time in found])
    return np.where(roster.is_small(_at_risk(table, found)), np.nan, rounded)


def _round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10 ** np.floor(np.log10(value))
    return float(next(factor * power for factor in (1, 2, 5, 10) if factor * power >= value))
