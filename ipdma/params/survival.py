"""Further analyses of a time-to-event outcome."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from ipdma.params.section import CommonParams, Section

MOST_TIMES = 10


class Landmarks(Section):
    times: tuple[NonNegativeFloat, ...] = Field(default=(), max_length=MOST_TIMES)
    """When the model is fitted to those still at risk. By default 0, a quarter and half the horizon."""
    window: PositiveFloat | None = None
    """How far ahead each landmark model predicts. By default half the horizon."""

    def starts_and_window(self, horizon: float) -> tuple[list[float], float]:
        return sorted(set(self.times or (0.0, horizon / 4, horizon / 2))), self.window or horizon / 2


class SurvivalParams(CommonParams):
    horizons: tuple[PositiveFloat, ...] = Field(default=(), max_length=MOST_TIMES)
    """Times besides `outcome.horizon` at which the developed model gives risks."""
    landmarks: Landmarks = Landmarks()
    """The landmark models of a time-to-event outcome."""

    def named_times(self) -> list[float]:
        """The horizons and landmarks, which round-off must move nobody's follow-up past."""
        outcome = getattr(self, "outcome", None)
        if not (outcome and outcome.horizon):
            return []
        starts, window = self.landmarks.starts_and_window(outcome.horizon)
        return [outcome.horizon, *self.horizons, *starts, *(start + window for start in starts)]

    @model_validator(mode="after")
    def _need_a_time(self) -> Self:
        if self.horizons or self.landmarks != Landmarks():
            outcome = getattr(self, "outcome", None)
            if self.workflow != "develop" or (outcome and not outcome.time):
                raise ValueError("`horizons` and `landmarks` need the develop workflow and `outcome.time`")
        return self
