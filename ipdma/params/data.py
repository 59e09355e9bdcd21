"""Where the data are and what their columns mean."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from ipdma.params import limits
from ipdma.params.expression import ExpressionText
from ipdma.params.section import CommonParams, InputFile, Section, Written


def _as_code(value: Any) -> Any:
    if isinstance(value, Written):
        return value.text
    return str(value).lower() if isinstance(value, bool) else value


def _by_name(value: Any) -> Any:
    """A list of names, or a name without settings, takes the defaults."""
    if isinstance(value, list | tuple) and all(isinstance(name, str | int) for name in value):
        value = dict.fromkeys(value)
    if isinstance(value, dict):
        return {name: {} if settings is None else settings for name, settings in value.items()}
    return value


# A value as it stands in the data. Case, surrounding spaces and a number's spelling do not matter.
Code = Annotated[str, BeforeValidator(_as_code)]
DateOrder = Literal["day_first", "month_first"]


class Reading(Section):
    column_names: tuple[str, ...] = ()
    """The names of the columns of a file that has no header."""
    sheet: str | None = None
    """The sheet of a workbook, or the data frame of an R file, if it holds several."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark. Needed only if the file leaves it open, as when every number looks like 1,234."""
    dates: DateOrder | None = None
    """The order in dates such as 03/04/2020. Needed only if no day in the column is past the 12th."""
    encoding: str | None = None
    """A text file's encoding, such as `cp1251`, if it is not UTF-8, UTF-16 or Windows-1252."""
    catalog: InputFile | None = None
    """The `.sas7bcat` file that holds a SAS file's value labels."""


class Harmonising(Section):
    source: str | None = None
    """The column's name in the file, if that differs."""
    derive: ExpressionText | None = None
    """An expression that computes the column from others, such as `weight / (height / 100) ^ 2`."""
    missing_codes: tuple[Code, ...] = ()
    """Values that mean missing, such as 999. With `derive`, they apply to the columns that it reads."""
    map: dict[Code, Code | None] = Field(default_factory=dict)
    """Each value in the file and what it becomes. An empty target means missing."""
    factor: float | None = None
    """What the numbers are multiplied by, to change their unit."""

    @model_validator(mode="after")
    def _one_origin(self) -> Self:
        if self.source and self.derive:
            raise ValueError("give `source` or `derive`, not both")
        if self.factor == 0:
            raise ValueError("`factor` cannot be 0")
        return self


class VariableParams(Harmonising):
    label: str | None = None
    """Its name in the report. By default the file's own label, or else the column's name."""
    unit: str | None = None
    """The unit of a continuous variable. A column of durations is converted to it."""
    per: float = Field(default=1, gt=0)
    """The effect of a continuous variable is given per this many units."""
    type: Literal["continuous", "categorical"] | None = None
    """By default numbers are continuous, and text and labelled numbers are categories."""
    range: tuple[float, float] | None = None
    """The lowest and highest possible value, after `factor`."""
    out_of_range: Literal["error", "missing"] = "error"
    """Whether a value outside `range` is an error, or is made missing and queried."""
    levels: tuple[Code, ...] = ()
    """All the categories, in order. Any other value is an error."""
    reference: Code | None = None
    """The category that the others are compared with. By default the first."""
    scores: dict[Code, float] = Field(default_factory=dict)
    """A number for each category, which makes the variable one linear term."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` needs the lowest value first")
        if self.scores and (self.levels or self.reference):
            raise ValueError("`scores` already lists the categories: leave out `levels` and `reference`")
        if self.is_discrete and (self.type == "continuous" or self.per != 1):
            raise ValueError("`per` and `type: continuous` do not go with categories")
        if len(self.levels) == 1 or len(set(self.scores.values())) == 1:
            raise ValueError("`levels` or `scores` needs at least two different entries")
        return self

    @property
    def is_discrete(self) -> bool:
        return bool(self.type == "categorical" or self.levels or self.reference or self.scores)


Variables = Annotated[dict[str, VariableParams], Field(max_length=limits.TERMS), BeforeValidator(_by_name)]


class OutcomeParams(Harmonising):
    column: str
    """The column that says who had the event, or the name to give the result of `derive`."""
    event: tuple[Code, ...] = ()
    """The value, or values, that mean the event. Not needed for 0/1, no/yes or false/true."""
    non_event: tuple[Code, ...] = ()
    """The values that mean no event. By default all the others, unless one looks like a missing value."""
    label: str | None = None
    """The outcome's name in the report."""
    time: str | None = None
    """The column of follow-up times, for a time-to-event outcome."""
    horizon: float | None = Field(default=None, gt=0)
    """The time at which risks are predicted, in the unit of `time`."""
    time_unit: str | None = None
    """The unit of `time`, such as days."""
    censored: tuple[Code, ...] = ()
    """The values that mean that follow-up ended without an event. Needed if there are several."""
    competing: tuple[Code, ...] = ()
    """The values that mean a competing event. Risks are then cumulative incidences, by Fine–Gray models."""
    follow_up: Literal["horizon", "all"] = "horizon"
    """Whether follow-up is censored at the horizon, or effects, the slope and Harrell's c use all of it."""
    entry: str | None = None
    """The column of times at which participants came under observation, on the scale of `time`."""
    start: float = Field(default=0, ge=0)
    """Risks are for those who are still event-free at this time, such as the first age of an age scale."""

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.column, self.time, self.entry) if name]

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _time_to_event(self) -> Self:
        if (self.time is None) != (self.horizon is None):
            raise ValueError("a time-to-event outcome needs both `time` and `horizon`")
        if not self.time and (self.censored or self.competing):
            raise ValueError("`censored` and `competing` need `time`; for a binary outcome use `non_event`")
        if not self.time and (self.entry or self.start or self.follow_up == "all"):
            raise ValueError("`entry`, `start` and `follow_up` need `time` and `horizon`")
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("`column`, `time` and any `entry` must be different columns")
        if self.horizon and self.start >= self.horizon:
            raise ValueError("`start` must be before `horizon`, which is on the same scale")
        return self


class ParticipantId(Section):
    column: str
    """The column that identifies a participant within a study. It never reaches the output."""
    repeated: Literal["query", "keep_first"] = "query"
    """Whether rows that repeat an id are kept and queried, or left out after the first."""

    @model_validator(mode="before")
    @classmethod
    def _column_alone(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given


class Criterion(Section):
    keep: ExpressionText
    """A condition that eligible participants meet, such as `age >= 18`."""
    reason: str | None = None
    """Why the others are left out, in the words of the flow diagram."""
    if_missing: Literal["exclude", "keep"] = "exclude"
    """What happens where a missing value leaves the condition open. Those excluded are counted apart."""


class StudyParams(Section):
    read: Reading = Reading()
    """How this study's file is read."""
    missing_codes: tuple[Code, ...] = ()
    """Further values that mean missing in every column of this study."""
    variables: dict[str, Harmonising] = Field(default_factory=dict)
    """For a predictor, the outcome or any other column: the settings that differ in this study."""
    eligibility: tuple[Criterion, ...] = ()
    """Further criteria for this study."""
    facts: dict[str, Code | None] = Field(default_factory=dict)
    """Study-level facts, such as its design or country."""
    sampling: Literal["cohort", "case_control"] = "cohort"
    """A `case_control` study informs the effects and c, but never baseline risk or calibration."""


class Search(Section):
    identified: int | None = Field(default=None, ge=1)
    """The number of studies that the search found."""
    sought: int | None = Field(default=None, ge=1)
    """The number of eligible studies whose data were sought."""
    not_provided: dict[str, Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    """Each reason for which data were not obtained, and its number of studies."""

    @model_validator(mode="after")
    def _narrows(self) -> Self:
        if self.identified and self.sought and self.sought > self.identified:
            raise ValueError("more studies were `sought` than `identified`")
        if self.not_provided and not self.sought:
            raise ValueError("`not_provided` needs `sought`")
        return self


class DataParams(CommonParams):
    data: InputFile | dict[str, InputFile] | None = None
    """The data file, or a file for each study's name. Paths are relative to the params file."""
    read: Reading = Reading()
    """How the files are read, where that cannot be seen from them."""
    study: str | None = None
    """The column that names each participant's study. Not needed with a file for each study."""
    id: ParticipantId | None = None
    """The participant id, used to find repeated participants."""
    outcome: OutcomeParams | None = None
    """What is predicted."""
    predictors: Variables = Field(default_factory=dict)
    """The predictors, each with its settings or none."""
    variables: Variables = Field(default_factory=dict)
    """Settings for other columns: follow-up time, subgroups, auxiliary variables, the inputs of `derive`."""
    missing_codes: tuple[Code, ...] = ()
    """Values that mean missing in every column, besides an empty cell, `NA`, `?`, `.` and the like."""
    eligibility: tuple[Criterion, ...] = ()
    """The criteria that participants must meet, applied in order."""
    exclude_studies: dict[str, str] = Field(default_factory=dict)
    """Each study to leave out, and the reason."""
    studies: dict[str, StudyParams] = Field(default_factory=dict)
    """Settings for single studies, by name."""
    study_covariates: tuple[str, ...] = ()
    """Study-level columns or facts that may explain heterogeneity."""
    study_facts: InputFile | tuple[str, ...] = ()
    """Facts for the study table: a file with a row for each study, or a list of study-level columns."""
    search: Search = Search()
    """The PRISMA-IPD counts that come before the data."""


# The keys that loading a cohort reads, as a stage declares them.
SETTINGS = [
    *(key for key in DataParams.model_fields if key not in CommonParams.model_fields),
    *("missing", "model.separate_by", "models", "extra_columns", "prediction_interval"),
    *("horizons", "landmarks", "interactions", "markers"),
]
