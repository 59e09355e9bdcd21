"""The published models to validate, compare and update."""

import json
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from ipdma.params import limits
from ipdma.params.data import Code, DataParams
from ipdma.params.expression import parse
from ipdma.params.missing import MissingParams
from ipdma.params.section import InputFile, Section
from ipdma.params.text import some, suggestion

MOST_MODELS = 50
UpdateMethod = Literal["original", "intercept", "slope", "refit"]


def columns_of(term: str, declared: Any = ()) -> tuple[str, ...]:
    """A term is a column's name if it is declared as one or holds no operator, and else an expression."""
    if term in declared or not re.search(r"[-+*/^<>=!&|()`≤≥≠×−]| (and|or) |^not ", term):
        return (term,)
    return parse(term).names


def _risk(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError("a risk lies between 0 and 1: write 0.17 for 17%")
    return value


def _survival(value: float) -> float:
    if not 0 < value < 1:
        raise ValueError("a survival probability lies between 0 and 1")
    return value


def _ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] >= bounds[1]:
        raise ValueError("give the lower limit first")
    return bounds


def _weights(given: Any) -> Any:
    """Says which weight is wrong, where a union of types would list every way in which it failed."""
    for term, weight in given.items() if isinstance(given, dict) else ():
        for number in weight.values() if isinstance(weight, dict) else [weight]:
            if isinstance(number, bool) or not isinstance(number, int | float):
                raise ValueError(f"`{term}` needs a number, or a number for each of its categories")
    return given


Weights = Annotated[
    dict[str, float | dict[Code, float]], BeforeValidator(_weights), Field(max_length=limits.TERMS)
]
Survival = Annotated[float, AfterValidator(_survival)]
Bounds = Annotated[tuple[float, float], AfterValidator(_ordered)]


class PublishedModel(Section):
    coefficients: Weights = Field(default_factory=dict)
    """For each column or expression its coefficient, or one for each category but the reference."""
    intercept: float | None = None
    """Of a logistic model. For a time-to-event outcome it is ln H0(horizon)."""
    baseline_survival: Survival | dict[float, Survival] | None = None
    """At `outcome.horizon`, or a mapping from times to it. For Fine–Gray, 1 less the cumulative incidence."""
    centre: float = 0
    """Subtracted from the sum of the terms, for a model whose baseline is that of an average participant."""
    points: Weights = Field(default_factory=dict)
    """A point score, written like `coefficients`. More points mean a higher risk."""
    risks: dict[float, Annotated[float, AfterValidator(_risk)]] = Field(default_factory=dict)
    """The score's risk table: each band's lowest total, and its risk. Without it, only c is estimated."""
    risk: str | None = None
    """A column of ready-made risks from 0 to 1, or an expression such as `percent / 100`."""
    file: InputFile | None = None
    """A `model.json` that ipdma wrote."""
    group: Code | None = None
    """Which of the file's equations to use, if it has one for each group of settings."""
    raw: tuple[str, ...] = ()
    """The columns that the `file` has yet to derive, where the data leave that open; or `all`."""
    derived: tuple[str, ...] = ()
    """The columns that already hold what the `file` would derive; or `all`."""
    developed_in: tuple[Code, ...] = ()
    """The studies that helped to develop it, in which it is not tested. By default, those a `file` names."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        belongs = {"intercept": "coefficients", "baseline_survival": "coefficients", "centre": "coefficients"}
        belongs |= {"risks": "points", "group": "file", "raw": "file", "derived": "file"}
        if sum(bool(form) for form in (self.coefficients, self.points, self.risk, self.file)) != 1:
            raise ValueError("give exactly one of `coefficients`, `points`, `risk` and `file`")
        for key, form in belongs.items():
            if key in self.model_fields_set and getattr(self, key) is not None and not getattr(self, form):
                raise ValueError(f"`{key}` goes only with `{form}`")
        if self.coefficients and (self.intercept is None) == (self.baseline_survival is None):
            raise ValueError(
                "`coefficients` need either an `intercept` or a `baseline_survival`. If neither was "
                "published, write them as `points`, which tests discrimination alone"
            )
        if isinstance(self.baseline_survival, dict):
            by_time = [survival for _, survival in sorted(self.baseline_survival.items())]
            if by_time != sorted(by_time, reverse=True):
                raise ValueError("`baseline_survival` cannot rise with time. Are these risks?")
        if len(self.risks) == 1:
            raise ValueError("`risks` needs at least two bands")
        return self

    def columns(self, declared: Any) -> list[str]:
        if self.file:
            try:
                return [
                    str(variable["name"]) for variable in json.loads(self.file.read_bytes())["predictors"]
                ]
            except OSError as error:
                raise ValueError(f"cannot read {self.file.name}: {error.strerror}") from None
            except (ValueError, LookupError, TypeError, RecursionError):
                raise ValueError(f"{self.file.name} is not a model file that ipdma wrote") from None
        weights = self.coefficients or self.points or {self.risk or "": 1}
        return [
            column
            for term, weight in weights.items()
            for column in ([term] if isinstance(weight, dict) else columns_of(term, declared))
        ]


class GoodPerformance(Section):
    c: float = Field(default=0.7, gt=0, lt=1)
    """The lowest good c statistic."""
    slope: Bounds = (0.9, 1.1)
    """The range of good calibration slopes."""
    citl: Bounds = (-0.1, 0.1)
    """The range of good calibration-in-the-large."""
    resamples: int = Field(default=200, ge=20, le=10_000)
    """Bootstrap samples in each study, for the correlation between its c and its calibration."""


class Updating(Section):
    method: Literal["auto"] | UpdateMethod = "auto"
    """What is estimated again. `auto` takes the closed test's choice, and `original` changes nothing."""
    alpha: float = Field(default=0.05, gt=0, lt=1)
    """The level of the closed test."""
    folds: int = Field(default=10, ge=2, le=2_000)
    """The most folds of a cross-validation: groups of studies or, within a study, of participants."""


class ValidateParams(MissingParams, DataParams):
    models: dict[str, PublishedModel] = Field(default_factory=dict, max_length=MOST_MODELS)
    """The published models of the `validate` workflow, by name."""
    good_performance: GoodPerformance = GoodPerformance()
    """What counts as good performance in a new setting."""
    compare: tuple[str, ...] = ()
    """The models to compare head to head and to stack. By default as many as share a study."""
    markers: tuple[str, ...] = ()
    """New predictors, as columns or expressions, whose added value to each model is assessed."""
    updating: Updating = Updating()
    """How the models are updated."""

    @model_validator(mode="after")
    def _models_fit_the_project(self) -> Self:
        if self.workflow != "validate":
            return self
        for name in self.compare:
            if name not in self.models:
                known = suggestion(name, self.models) or f" They are {some(self.models)}."
                raise ValueError(f"`compare` names `{name}`, which is not among the `models`.{known}")
        if len(set(self.compare)) == 1:
            raise ValueError("`compare` needs at least two models")
        for name, model in self.models.items():
            if model.risks and f"{name} (points)" in self.models:
                raise ValueError(
                    f"`{name} (points)` is what the report calls the points of `{name}`. Rename it"
                )
            try:
                self._check_model(model)
            except ValueError as error:
                raise ValueError(f"model `{name}`: {error}") from None
        for marker in self.markers:
            self._check_model(PublishedModel(points={marker: 1}))
        return self

    def _check_model(self, model: PublishedModel) -> None:
        columns, baseline = model.columns(self.declared_columns()), model.baseline_survival
        if not self.outcome:
            return
        if set(self.outcome.columns) & set(columns):
            raise ValueError("the outcome cannot be a predictor or a marker")
        if baseline is not None and not self.outcome.time:
            raise ValueError("`baseline_survival` needs `time` and `horizon` under `outcome`")
        if isinstance(baseline, dict) and self.outcome.horizon not in baseline:
            raise ValueError(f"`baseline_survival` has no entry for the horizon, {self.outcome.horizon:g}")

    def declared_columns(self) -> dict[str, Any]:
        return {**self.variables, **self.predictors}

    def extra_columns(self) -> tuple[str, ...]:
        declared = self.declared_columns()
        written = [model for model in self.models.values() if not model.file]
        needed = [column for model in written for column in model.columns(declared)]
        needed += [column for marker in self.markers for column in columns_of(marker, declared)]
        return (*super().extra_columns(), *dict.fromkeys(needed), *self.file_predictors())

    def file_predictors(self) -> list[str]:
        """Those of each model file in turn. The file says how they are made."""
        return [column for model in self.models.values() if model.file for column in model.columns(())]

    def unimputed_columns(self) -> tuple[str, ...]:
        """An imputed risk would not be the model's prediction."""
        risks = [model for model in self.models.values() if model.risk]
        own = [column for model in risks for column in model.columns(self.declared_columns())]
        return (*super().unimputed_columns(), *own)
