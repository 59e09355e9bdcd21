"""The kinds of outcome. Each supplies its link, its likelihood, its measures and its nouns."""

from dataclasses import asdict, dataclass, replace
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from ipdma.params.data import OutcomeParams
from ipdma.stats.binary import Binary
from ipdma.stats.outcome import Outcome
from ipdma.stats.scales import CLOGLOG, LOGIT, Scale
from ipdma.stats.time_to_event import CompetingRisks, IncidenceAtHorizon, TimeToEvent
from ipdma.stats.times import COMPETING, EVENT, Times

Kind = Literal["binary", "time_to_event", "competing_risks"]


@dataclass(frozen=True)
class Endpoint:
    """A binary outcome, whose `column` holds 1, 0 or NaN. The other kinds override what differs."""

    column: str
    label: str

    kind: ClassVar[Kind] = "binary"
    link: ClassVar[Scale] = LOGIT
    description: ClassVar[str] = "a binary outcome"
    model: ClassVar[str] = "logistic"
    """As in "a logistic model"."""
    ratio: ClassVar[str] = "odds ratio"
    ratio_abbreviation: ClassVar[str] = "OR"
    multiplied: ClassVar[str] = "odds"
    """What a ratio multiplies."""
    baselines: ClassVar[str] = "intercepts"
    intercept_scale: ClassVar[str] = "log odds"
    risk_formula: ClassVar[str] = "1 / (1 + exp(−LP))"
    link_formula: ClassVar[str] = "log({risk} / (1 - {risk}))"
    is_censored: ClassVar[bool] = False
    """Then the share with an event is no risk, and events alone carry the information."""

    @property
    def columns(self) -> tuple[str, ...]:
        """Those that may have gaps to impute: the event's, and any time's."""
        return (self.column,)

    @property
    def all_columns(self) -> tuple[str, ...]:
        return self.columns

    @property
    def predicted_at(self) -> float | None:
        """The horizon, if there is one."""
        return None

    @property
    def when(self) -> str:
        """What follows "risk": " by 180 days", or nothing."""
        return ""

    @property
    def counted(self) -> str:
        """What follows "had the outcome", to say which events are counted."""
        return ""

    def at_horizon(self, horizon: float | None) -> Self:
        return self

    def causes(self) -> dict[str, "Endpoint"]:
        """If there are several, each with the others censored."""
        return {}

    def for_bare_risks(self) -> "Endpoint":
        """For updating risks whose model is unknown."""
        return self

    def as_saved(self) -> dict[str, Any]:
        """Its keys in a model file."""
        return {"outcome": self.label, "link": self.link.name}

    def outcome(self, frame: pd.DataFrame, case_control: np.ndarray | None = None) -> Outcome:
        return Binary(frame[self.column].to_numpy(float), case_control)

    def is_predicted_event(self, frame: pd.DataFrame) -> np.ndarray:
        """Whether each row had the event that a risk is about."""
        return frame[self.column].to_numpy() == 1

    def is_censored_early(self, frame: pd.DataFrame) -> np.ndarray:
        return np.zeros(len(frame), bool)

    def mean_follow_up(self, frame: pd.DataFrame) -> float | None:
        """As a share of the time to the horizon."""
        return None


@dataclass(frozen=True)
class TimedEndpoint(Endpoint):
    """Risks are those of the event after `start` and by `horizon`."""

    time: str
    horizon: float
    time_unit: str | None = None
    entry: str | None = None
    start: float = 0
    all_follow_up: bool = False

    kind: ClassVar[Kind] = "time_to_event"
    link: ClassVar[Scale] = CLOGLOG
    description: ClassVar[str] = "a time to event"
    model: ClassVar[str] = "Cox"
    ratio: ClassVar[str] = "hazard ratio"
    ratio_abbreviation: ClassVar[str] = "HR"
    multiplied: ClassVar[str] = "hazard"
    baselines: ClassVar[str] = "baseline hazards"
    intercept_scale: ClassVar[str] = "log cumulative hazard at the horizon"
    risk_formula: ClassVar[str] = "1 − exp(−exp(LP))"
    link_formula: ClassVar[str] = "log(-log(1 - {risk}))"
    is_censored: ClassVar[bool] = True
    estimator: ClassVar[str] = "Kaplan–Meier"
    event_free: ClassVar[str] = "event-free"
    outcome_class: ClassVar[type[TimeToEvent]] = TimeToEvent

    @property
    def columns(self) -> tuple[str, ...]:
        return self.column, self.time

    @property
    def all_columns(self) -> tuple[str, ...]:
        return (*self.columns, self.entry) if self.entry else self.columns

    @property
    def predicted_at(self) -> float:
        return self.horizon

    @property
    def when(self) -> str:
        return f" {f'from {self.start:,g} to' if self.start else 'by'} {self.duration(self.horizon)}"

    @property
    def counted(self) -> str:
        return " at any time in follow-up" if self.all_follow_up else self.when

    @property
    def end(self) -> float:
        """Where follow-up is censored."""
        return np.inf if self.all_follow_up else self.horizon

    def duration(self, time: float) -> str:
        """ "180 days"."""
        unit = self.time_unit or "time units"
        return f"{time:,g} {unit.removesuffix('s') if time == 1 else unit}"

    def at_horizon(self, horizon: float | None) -> Self:
        return replace(self, horizon=horizon or self.horizon)

    def as_saved(self) -> dict[str, Any]:
        timing = {"horizon": self.horizon, "time_unit": self.time_unit, "start": self.start}
        return super().as_saved() | timing | {"competing": bool(self.causes())}

    def times(self, frame: pd.DataFrame) -> Times:
        """As recorded. Nobody is at risk before the start."""
        time, status = (frame[name].to_numpy(float) for name in (self.time, self.column))
        entry = np.full(len(frame), -np.inf)
        if self.entry:
            given = frame[self.entry].to_numpy(float)
            entry = np.where(given <= self.start, entry, np.fmin(given, time))
        if self.start:
            entry = np.where(time <= self.start, time, entry)
        return Times(time, status, entry if np.isfinite(entry).any() else None, self.start)

    def outcome(self, frame: pd.DataFrame, case_control: np.ndarray | None = None) -> TimeToEvent:
        return self.outcome_class(self.times(frame), self.horizon, self.end)

    def is_predicted_event(self, frame: pd.DataFrame) -> np.ndarray:
        times = self.times(frame).until(self.horizon)
        return (times.event == 1) & times.is_known

    def is_censored_early(self, frame: pd.DataFrame) -> np.ndarray:
        times = self.times(frame)
        return (times.status == 0) & (times.time < self.horizon)

    def mean_follow_up(self, frame: pd.DataFrame) -> float:
        times = self.times(frame).until(self.end)
        entry = self.start if times.entry is None else np.maximum(times.entry, self.start)
        return float(np.nanmean(times.time - entry) / (self.horizon - self.start))


@dataclass(frozen=True)
class CompetingEndpoint(TimedEndpoint):
    """`column` holds 2 for a competing event."""

    kind: ClassVar[Kind] = "competing_risks"
    description: ClassVar[str] = "a time to event with competing risks"
    model: ClassVar[str] = "Fine–Gray"
    ratio: ClassVar[str] = "subdistribution hazard ratio"
    ratio_abbreviation: ClassVar[str] = "SHR"
    multiplied: ClassVar[str] = "subdistribution hazard"
    intercept_scale: ClassVar[str] = "log cumulative subdistribution hazard at the horizon"
    estimator: ClassVar[str] = "Aalen–Johansen"
    event_free: ClassVar[str] = "free of any event"
    outcome_class: ClassVar[type[TimeToEvent]] = CompetingRisks

    def causes(self) -> dict[str, Endpoint]:
        return {
            "event": OneCause(**asdict(self), cause=EVENT),
            "competing": OneCause(**asdict(self), cause=COMPETING),
        }

    def for_bare_risks(self) -> Endpoint:
        return _IncidenceAtHorizon(**asdict(self))


class _IncidenceAtHorizon(CompetingEndpoint):
    outcome_class = IncidenceAtHorizon


@dataclass(frozen=True)
class OneCause(TimedEndpoint):
    cause: int = EVENT

    def times(self, frame: pd.DataFrame) -> Times:
        return super().times(frame).of_cause(self.cause)


def endpoint_of(given: OutcomeParams, label: str) -> Endpoint:
    if given.time is None or given.horizon is None:
        return Endpoint(given.column, label)
    kind = CompetingEndpoint if given.competing else TimedEndpoint
    timing = given.time, given.horizon, given.time_unit, given.entry, given.start
    return kind(given.column, label, *timing, all_follow_up=given.follow_up == "all")
