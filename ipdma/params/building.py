"""How a model is built from candidate predictors."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ipdma.params.section import CommonParams, Section
from ipdma.params.text import suggestion

NAMED_SHAPES: dict[str, dict[str, Any]] = {
    "linear": {},
    "spline": {"spline": 4},
    "log": {"powers": [0]},
    "sqrt": {"powers": [0.5]},
    "quadratic": {"powers": [1, 2]},
}

_SWITCH_WORDS = {"yes": True, "on": True, "true": True, "no": False, "off": False, "false": False}


def _switch(given: Any) -> Any:
    """`true` takes the defaults. So do `yes` and `on`, as for any other key that is true or false."""
    if isinstance(given, str):
        given = _SWITCH_WORDS.get(given.lower(), given)
    return ({} if given else None) if isinstance(given, bool) else given


def without_linear(written: str) -> str:
    """`linear(age):sex` is the interaction `age:sex`, with age as a straight line whatever its shape."""
    return re.sub(r"\blinear\(\s*(.+?)\s*\)(?=:|$)", r"\1", written)


def _pair(given: Any) -> Any:
    pair = [part.strip() for part in given.replace("*", ":").split(":")] if isinstance(given, str) else given
    if (
        not isinstance(pair, list | tuple)
        or len(pair) != 2
        or len(set(map(without_linear, map(str, pair)))) < 2
    ):
        raise ValueError("an interaction is two different predictors, as in `interactions: [age:sex]`")
    return pair


class Shape(Section):
    spline: int | None = Field(None, ge=3, le=7)
    """A restricted cubic spline with this many knots, at Harrell's quantiles."""
    knots: tuple[float, ...] = ()
    """A restricted cubic spline with these knots, in the predictor's own unit."""
    powers: tuple[float, ...] = Field((), max_length=3)
    """One term for each power. 0 is the logarithm, and a repeated power is multiplied by the logarithm."""
    shift: float = 0
    """Added before the powers are taken."""

    @model_validator(mode="before")
    @classmethod
    def _by_name(cls, given: Any) -> Any:
        if isinstance(given, str) and given not in NAMED_SHAPES:
            raise ValueError(f"a shape is {', '.join(NAMED_SHAPES)}, or has `spline`, `knots` or `powers`")
        return NAMED_SHAPES[given] if isinstance(given, str) else given

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(map(bool, [self.spline, self.knots, self.powers])) > 1:
            raise ValueError("give only one of `spline`, `knots` and `powers`")
        if self.knots and (len(self.knots) < 3 or list(self.knots) != sorted(set(self.knots))):
            raise ValueError("`knots` needs at least three values, in rising order")
        if self.shift and not self.powers:
            raise ValueError("`shift` needs `powers`")
        return self


class Selection(Section):
    method: Literal["lasso", "backward", "fractional_polynomials"]
    """`fractional_polynomials` is backward elimination that also chooses continuous predictors' shapes."""
    forced: tuple[Annotated[str, AfterValidator(without_linear)], ...] = ()
    """Predictors, and interactions written as `age:sex`, that stay in the model whatever the data say."""
    threshold: float = Field(0.157, gt=0, lt=1)
    """The p-value above which a predictor, or a more complex shape, is given up."""
    folds: int = Field(10, ge=3, le=50)
    """The number of folds that choose the LASSO's penalty."""
    penalty: Literal["one_se", "minimum"] = "one_se"
    """The LASSO's penalty: the largest within one standard error of the lowest deviance, or the lowest's."""
    prefer_homogeneous: bool = False
    """Afterwards, remove predictors whose effects vary between studies, unless they are forced."""
    max_i2: float = Field(50, ge=0, lt=100)
    """For `prefer_homogeneous`: the I², in per cent, above which an effect counts as varying."""

    @model_validator(mode="before")
    @classmethod
    def _method_alone(cls, given: Any) -> Any:
        return {"method": given} if isinstance(given, str) else given


class Bootstrap(Section):
    resamples: int = Field(200, ge=10, le=10_000)
    """The number of resamples."""
    shrink: bool = True
    """Multiply the effects by the optimism-corrected calibration slope, and estimate the intercept again."""
    max_failed: float = Field(0.1, ge=0, lt=1)
    """The share of resamples that may fail, as when one draws no event. More is an error."""

    @model_validator(mode="before")
    @classmethod
    def _number_alone(cls, given: Any) -> Any:
        return {"resamples": given} if isinstance(given, int) else given


class Candidates(Section):
    adjust_for: tuple[str, ...] = ()
    """What each effect is adjusted for. By default the forced predictors, or else all other candidates."""


class SampleSize(Section):
    r2: float | None = Field(default=None, gt=0, lt=0.9)
    """The anticipated Nagelkerke R². Without this or `c`, it is 0.15."""
    c: float | None = Field(default=None, gt=0.5, le=0.98)
    """The anticipated c statistic, for a binary outcome."""

    @model_validator(mode="after")
    def _one_of(self) -> Self:
        if self.r2 and self.c:
            raise ValueError("give `r2` or `c`, not both")
        return self


class BuildingParams(CommonParams):
    shapes: dict[str, Shape] = Field(default_factory=dict)
    """For a continuous predictor: `linear`, `spline`, `log`, `sqrt`, `quadratic`, or the keys of a shape."""
    interactions: tuple[Annotated[tuple[str, str], BeforeValidator(_pair)], ...] = ()
    """Pairs of predictors, each written as `age:sex`. `linear(age):sex` leaves out age's shape."""
    selection: Annotated[Selection | None, BeforeValidator(_switch)] = None
    """How the model's predictors are chosen among `predictors`. Without it, all are kept."""
    bootstrap: Annotated[Bootstrap | None, BeforeValidator(_switch)] = None
    """Internal validation of the whole procedure: `true`, a number of resamples, or these keys."""
    candidates: Annotated[Candidates | None, BeforeValidator(_switch)] = None
    """`true` reports each predictor's prognostic value, as `selection` does too."""
    sample_size: SampleSize = SampleSize()
    """The performance that the minimum sample size anticipates."""

    @property
    def interacting(self) -> list[tuple[str, str]]:
        """The two predictors of each interaction."""
        return [(without_linear(first), without_linear(second)) for first, second in self.interactions]

    @model_validator(mode="after")
    def _names_predictors(self) -> Self:
        predictors = list(getattr(self, "predictors", ()))
        if self.workflow != "develop" or not predictors:
            return self
        if len(set(map(frozenset, self.interacting))) < len(self.interactions):
            raise ValueError("`interactions` lists a pair twice")
        products = [":".join(pair) for pair in self.interacting]
        for key, names, known in (
            ("shapes", self.shapes, predictors),
            ("interactions", [name for pair in self.interacting for name in pair], predictors),
            ("selection.forced", self.selection.forced if self.selection else (), predictors + products),
            ("candidates.adjust_for", self.candidates.adjust_for if self.candidates else (), predictors),
        ):
            for name in sorted(set(names) - set(known)):
                raise ValueError(
                    f"`{key}` names `{name}`, which is not among the predictors.{suggestion(name, known)}"
                )
        if self.sample_size.c and getattr(getattr(self, "outcome", None), "time", None):
            raise ValueError("`sample_size.c` is for a binary outcome; for a time to event give `r2`")
        return self
