"""How long were participants followed, and when did their events happen?"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.analysis.window import studies_ending_early, timed
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.roster import Roster, with_status
from ipdma.stats.life_table import LifeTable
from ipdma.stats.scales import CLOGLOG
from ipdma.stats.slices import study_slices
from ipdma.stats.times import COMPETING, EVENT, Times

STEPS = 20
FEWEST_FOLLOWED = 5
RISK = ["risk", "lower", "upper"]
CAUSES = {"event": EVENT, "competing": COMPETING}


@dataclass(frozen=True, repr=False)
class FollowUp(Result):
    table: pd.DataFrame
    """study, events, median_follow_up, at_risk, and `RISK` at the horizon. With competing events
    also competing_events and competing_risk."""
    curves: pd.DataFrame
    """study, time, `RISK`, cause and status, with the `events` so far and those `at_risk`."""
    overall: pd.DataFrame
    """The same for all studies together."""
    grid: np.ndarray
    quartiles: np.ndarray
    """Of follow-up in all studies together."""
    end_early: tuple[str, ...]
    """Studies that do not show the risk at the horizon."""
    without_baseline: tuple[str, ...]
    """Those of them that do not inform the model's baseline either."""
    endpoint: TimedEndpoint
    roster: Roster
    level: float
    has_tiny_studies: bool = False
    """Once protected: whether some are too small to be named among those that end early."""
    at_risk_rounding: int = 1
    """The numbers at risk are rounded up to a multiple of it."""
    together: pd.DataFrame | None = None
    """Once protected: a row like `table`'s for the withheld studies as one sample."""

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
            _curve(table, cause, grid, level).assign(cause=name) for name, cause in causes.items()
        )

    curves = pd.concat(
        curves_of(table).assign(study=name) for name, table in zip(roster.studies, tables, strict=True)
    )
    curves = curves[["study", "time", *RISK, "cause", "status", "events", "at_risk"]].reset_index(drop=True)
    overall = curves.drop(columns="study") if len(parts) == 1 else curves_of(LifeTable.of(times.until(end)))
    at_horizon = {
        cause: rows.reset_index(drop=True)
        for cause, rows in curves[curves["time"] == horizon].groupby("cause")
    }
    medians = [_follow_up_quantiles(part, np.array([0.5]))[0] for part in parts]
    table = pd.DataFrame({"study": roster.studies, "events": roster.events, "median_follow_up": medians})
    table = table.join(at_horizon["event"][["at_risk", "status", *RISK]])
    if "competing" in causes:
        table["competing_risk"] = at_horizon["competing"]["risk"]
        table["competing_events"] = cohort.predicting(endpoint.causes()["competing"]).roster.events
    studies = np.array(roster.studies)
    return FollowUp(
        table=table,
        curves=curves.dropna(subset="risk"),
        overall=overall.dropna(subset="risk").reset_index(drop=True),
        grid=grid,
        quartiles=_follow_up_quantiles(times, np.array([0.25, 0.5, 0.75])),
        end_early=tuple(studies[[not table.reaches(horizon) for table in tables]].tolist()),
        without_baseline=tuple(studies[studies_ending_early(cohort)].tolist()),
        endpoint=endpoint,
        roster=roster,
        level=level,
    )


def _at_risk(table: LifeTable, time: np.ndarray | float) -> np.ndarray:
    rows = table.rows
    entered = len(rows.time) if rows.entry is None else np.searchsorted(np.sort(rows.entry), time)
    return entered - np.searchsorted(np.sort(rows.time), time)


def _curve(table: LifeTable, cause: int, grid: np.ndarray, level: float) -> pd.DataFrame:
    risk, se = table.risk(grid, cause)
    events = np.append(0, np.cumsum(table.of_cause(cause)))[np.searchsorted(table.times, grid, "right")]
    # The curve starts just before its first time, so that events at 0 count towards its first step.
    risk[0] = se[0] = events[0] = 0
    lower, upper = CLOGLOG.interval(risk, se, level)
    curve = pd.DataFrame({"time": grid, "risk": risk, "lower": lower, "upper": upper})
    return with_status(curve, "risk").assign(events=events, at_risk=_at_risk(table, grid))


def _follow_up_quantiles(times: Times, shares: np.ndarray) -> np.ndarray:
    """By reverse Kaplan-Meier, to two figures. NaN if hardly anyone is followed for that long."""
    entry = times.start if times.entry is None else np.maximum(times.entry, times.start)
    table = LifeTable.of(Times(times.time - entry, times.status))
    ended = 1 - table.still_followed(np.append(table.times[1:], np.inf))
    found = np.append(table.times, [np.nan, np.nan])[np.searchsorted(ended, shares - 1e-12)]
    rounded = np.array([float(f"{time:.2g}") for time in found])
    return np.where(_at_risk(table, found) < FEWEST_FOLLOWED, np.nan, rounded)
