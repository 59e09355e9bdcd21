"""Subgroups, sensitivity analyses and decision curves."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ipdma.params.data import DataParams


def _with_cuts(given: Any) -> Any:
    """A column alone, or a list of columns, has no cut points, and one cut point needs no list."""
    if isinstance(given, str):
        given = [given]
    if isinstance(given, list | tuple) and all(isinstance(name, str) for name in given):
        return dict.fromkeys(given, ())
    if not isinstance(given, dict):
        return given
    return {
        name: () if cuts is None else (cuts,) if isinstance(cuts, int | float) else cuts
        for name, cuts in given.items()
    }


def _risks(thresholds: tuple[float, ...]) -> tuple[float, ...]:
    if not all(0 < threshold < 1 for threshold in thresholds):
        raise ValueError("a threshold is a risk between 0 and 1: write 0.1 for 10%")
    return tuple(sorted(set(thresholds)))


class RobustnessParams(DataParams):
    subgroups: Annotated[dict[str, tuple[float, ...]], BeforeValidator(_with_cuts)] = Field(
        default_factory=dict
    )
    """Columns that divide the participants, each with cut points if continuous (by default its median)."""
    decision_thresholds: Annotated[tuple[float, ...], AfterValidator(_risks)] = Field((), max_length=20)
    """The risks at which one would act. By default they are spread around the overall risk."""

    @model_validator(mode="after")
    def _subgroups_are_known_beforehand(self) -> Self:
        if self.outcome and set(self.outcome.columns) & set(self.subgroups):
            raise ValueError("`subgroups` cannot be formed by the outcome")
        return self

    def extra_columns(self) -> tuple[str, ...]:
        return (*super().extra_columns(), *self.subgroups)
