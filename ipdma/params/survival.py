"""Further analyses of a time-to-event outcome."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ipdma.params.section import CommonParams, Section

MOST_TIMES = 10


class Landmarks(Section):
    times: tuple[NonNegativeFloat, ...] = Field(default=(), max_length=MOST_TIMES)
    """When the model is fitted to those still at risk. By default at the start, a quarter and halfway."""
    window: PositiveFloat | None = None
    """How far ahead each landmark model predicts. By default half the time to the horizon."""

    def starts_and_window(self, start: float, horizon: float) -> tuple[list[float], float]:
        span = horizon - start
        return sorted(set(self.times or (start, start + span / 4, start + span / 2))), self.window or span / 2


class SurvivalParams(CommonParams):
    horizons: tuple[PositiveFloat, ...] = Field(default=(), max_length=MOST_TIMES)
    """Times besides `outcome.horizon` for which the model is fitted and cross-validated too."""
    landmarks: Landmarks = Landmarks()
    """The landmark models of a time-to-event outcome."""

    def named_times(self) -> list[float]:
        """The horizons and landmarks, which round-off must move nobody's follow-up past."""
        outcome = getattr(self, "outcome", None)
        if not (outcome and outcome.horizon):
            return []
        starts, window = self.landmarks.starts_and_window(outcome.start, outcome.horizon)
        return [
            outcome.horizon,
            outcome.start,
            *self.horizons,
            *starts,
            *(start + window for start in starts),
        ]

    @model_validator(mode="after")
    def _need_a_time(self) -> Self:
        if self.horizons or self.landmarks != Landmarks():
            outcome = getattr(self, "outcome", None)
            if self.workflow != "develop" or (outcome and not outcome.time):
                raise ValueError("`horizons` and `landmarks` need the develop workflow and `outcome.time`")
            if outcome and min((*self.horizons, outcome.horizon)) <= outcome.start:
                raise ValueError("`horizons` must come after `outcome.start`, on the same scale")
            if outcome and min((*self.landmarks.times, outcome.start)) < outcome.start:
                raise ValueError("`landmarks.times` cannot come before `outcome.start`, on the same scale")
        return self
