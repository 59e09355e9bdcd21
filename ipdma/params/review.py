"""The tables of a review of published summaries."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from ipdma.params.data import Reading
from ipdma.params.section import CommonParams, InputFile, Section

Risk = Annotated[float, Field(gt=0, lt=1)]

# The keys that reading any table of a review depends on, and those that a literature model adds.
SHEET_SETTINGS = (
    *("data", "read", "study", "variables", "missing_codes", "exclude_studies", "study_covariates"),
    *("outcome", "predictors", "risk_of_bias", "reported_confidence", "invented"),
    *("paper", "independent_rows", "columns", "drivers", "rule", "literature", "prediction_interval"),
)
LITERATURE_SETTINGS = (
    "aggregation",
    "adaptation",
    "synthesis",
    "confidence",
    "eligibility",
    "id",
)


class Columns(Section):
    model: str | None = None
    """The prediction model that a row validates, if the table holds several. Each is pooled on its own."""
    n: str | None = None
    """The number of participants."""
    events: str | None = None
    """The number of observed events."""
    expected: str | None = None
    """The number of events that the model predicts."""
    observed_risk: str | None = None
    """The observed risk, from 0 to 1, such as a Kaplan-Meier estimate at the horizon."""
    expected_risk: str | None = None
    """The mean predicted risk, from 0 to 1."""
    horizon: str | None = None
    """The time at which risks were predicted."""
    c: str | None = None
    """The c-statistic."""
    c_se: str | None = None
    """Its standard error."""
    c_lower: str | None = None
    """Its lower confidence limit."""
    c_upper: str | None = None
    """Its upper confidence limit."""
    oe: str | None = None
    """The ratio of observed to expected events, where a paper gives it."""
    oe_se: str | None = None
    """The standard error of that ratio, not of its logarithm."""
    oe_lower: str | None = None
    """Its lower confidence limit."""
    oe_upper: str | None = None
    """Its upper confidence limit."""
    slope: str | None = None
    """The calibration slope."""
    slope_se: str | None = None
    """Its standard error."""
    slope_lower: str | None = None
    """Its lower confidence limit."""
    slope_upper: str | None = None
    """Its upper confidence limit."""

    @model_validator(mode="after")
    def _holds_a_measure(self) -> Self:
        counts = (self.events or self.observed_risk) and (self.expected or self.expected_risk)
        if not (self.c or self.oe or self.slope or counts):
            raise ValueError("nothing can be pooled: name `c`, `oe`, `slope`, or `events` with `expected`")
        return self


class Horizons(Section):
    unit: str | None = None
    """The unit of the horizon column, such as years."""
    at: float | None = Field(default=None, gt=0)
    """The horizon of interest. Without it, all are pooled, the report says so, and each is also pooled
    alone."""
    others: Literal["exclude", "extrapolate"] = "exclude"
    """Whether rows at another horizon than `at` are left out, or their risks moved to it at a constant
    hazard."""

    @model_validator(mode="after")
    def _somewhere_to_extrapolate_to(self) -> Self:
        if self.others == "extrapolate" and not self.at:
            raise ValueError("`others: extrapolate` needs `at`, the horizon to extrapolate to")
        return self


class Drivers(Section):
    characteristics: tuple[str, ...] = Field(min_length=1)
    """The columns whose association with performance is pooled across models."""
    reference_c: Risk = 0.7
    """The c-statistic assumed for the reference category, to show results on the original scale."""

    @model_validator(mode="before")
    @classmethod
    def _columns_alone(cls, given: Any) -> Any:
        if isinstance(given, str):
            given = [given]
        return {"characteristics": given} if isinstance(given, list | tuple) else given


class Rule(Section):
    stratum: str = "stratum"
    """The column of the rule's score or risk stratum. The table has a row for each study and stratum."""
    n: str = "n"
    """The column of participants in that stratum."""
    events: str = "events"
    """The column of their observed events."""
    derivation: str | None = None
    """The study in the table whose counts give each stratum's risk."""
    risks: dict[str, Risk] = Field(default_factory=dict)
    """Each stratum's risk in the derivation study, from 0 to 1, if its counts are not in the table."""

    @model_validator(mode="after")
    def _one_source_of_risks(self) -> Self:
        if bool(self.derivation) == bool(self.risks):
            raise ValueError("give either `derivation`, a study in the table, or `risks` for each stratum")
        return self


class Literature(Section):
    term: str = "term"
    """The column that names the predictor. The table has a row for each published coefficient."""
    model: str | None = None
    """The column that tells a study's models or cohorts apart, if it published a term more than once."""
    coefficient: str | None = None
    """The column of logistic coefficients, which are log odds ratios."""
    se: str | None = None
    """The column of their standard errors."""
    odds_ratio: str | None = None
    """The column of odds ratios, used where a row has no coefficient."""
    lower: str | None = None
    """The column of the odds ratios' lower confidence limits, used where a row has no standard error."""
    upper: str | None = None
    """The column of their upper limits."""
    adjusted: str | None = None
    """The column that says, by yes or no, whether a row comes from a multivariable model."""
    participants: InputFile | None = None
    """Your own participant data, described by `outcome` and `predictors`."""
    read: Reading = Reading()
    """How the participants' file is read."""

    @model_validator(mode="after")
    def _holds_estimates(self) -> Self:
        if not (self.coefficient or self.odds_ratio) or not (self.se or (self.lower and self.upper)):
            raise ValueError("name `coefficient` or `odds_ratio`, and `se` or both `lower` and `upper`")
        return self


class Distribution(Section):
    mean: float
    """The predictor's mean in the target population or, for a binary predictor, its prevalence."""
    sd: float | None = Field(default=None, gt=0)
    """Its standard deviation. Leave it out for a binary predictor."""
    correlations: dict[str, Annotated[float, Field(gt=-1, lt=1)]] = Field(default_factory=dict)
    """Its correlation with other predictors. Every pair is needed, once."""

    @model_validator(mode="after")
    def _binary_without_sd(self) -> Self:
        if self.sd is None and not 0 < self.mean < 1:
            raise ValueError("give `sd`, or for a binary predictor a `mean` between 0 and 1")
        return self


class Synthesis(Section):
    risk: Risk
    """The share of the target population that has the outcome."""
    population: dict[str, Distribution] = Field(min_length=1)
    """Each predictor's published distribution."""


class ReviewParams(CommonParams):
    columns: Columns | None = None
    """Which column of a table of validation studies holds what. Setting it pools their performance."""
    paper: str | None = None
    """The column that names each row's paper, whose rows are pooled as dependent. By default, rows with the
    same `study` label are from one paper."""
    independent_rows: bool = False
    """Rows with the same `study` label are from different papers, and are pooled as independent."""
    reported_confidence: float = Field(0.95, ge=0.5, lt=1)
    """The level of the confidence limits in the table."""
    horizon_choice: Horizons = Horizons()
    """What to do about validations at different prediction horizons."""
    drivers: Drivers | None = None
    """Study characteristics to relate to performance across several models. Needs `columns.model`."""
    rule: Rule | None = None
    """A clinical rule's counts by study and stratum. Setting it pools the rule's calibration."""
    literature: Literature | None = None
    """Which column of a table of published coefficients holds what."""
    aggregation: Literal["univariate", "multivariate", "bayesian"] | None = None
    """Combine published models with your participant data. All three ways are shown; this one is the
    model."""
    adaptation: bool = False
    """Combine published univariable coefficients with your participant data, by the adaptation method."""
    synthesis: Synthesis | None = None
    """Build a model from published univariable coefficients and correlations alone."""
    invented: bool = False
    """The table is made up, for teaching or testing, and the report says so."""

    @property
    def literature_routes(self) -> list[str]:
        return [key for key in ("aggregation", "adaptation", "synthesis") if getattr(self, key)]

    @model_validator(mode="after")
    def _one_kind_of_table(self) -> Self:
        if self.workflow != "review":
            return self
        if sum(bool(kind) for kind in (self.columns, self.rule, self.literature)) != 1:
            raise ValueError(
                "a review describes its table by one of `columns` (validation studies), `rule` (counts by "
                "stratum) and `literature` (published coefficients). `ipdma init TABLE --workflow review` "
                "drafts it"
            )
        for key in ("eligibility", "id"):
            if getattr(self, key, None) and not (self.literature and self.literature.participants):
                raise ValueError(f"`{key}` is for participant data; in a review, use `exclude_studies`")
        if self.paper and self.independent_rows:
            raise ValueError("`paper` says which rows are dependent, so it cannot go with `independent_rows`")
        if self.drivers and not (self.columns and self.columns.model):
            raise ValueError("`drivers` needs `columns.model`; for one model, use `study_covariates`")
        if self.horizon_choice != Horizons() and not (self.columns and self.columns.horizon):
            raise ValueError("`horizon_choice` needs `columns.horizon`")
        if bool(self.literature) != bool(self.literature_routes):
            raise ValueError(
                "`literature` goes with one or more of `aggregation`, `adaptation` and `synthesis`"
            )
        if self.literature:
            if getattr(self, "study_covariates", ()) or getattr(self, "risk_of_bias", {}):
                raise ValueError(
                    "`study_covariates` and `risk_of_bias` describe validations, not `literature`"
                )
            if (self.aggregation or self.adaptation) and not self.literature.participants:
                raise ValueError("`aggregation` and `adaptation` need `literature.participants`")
            if self.aggregation and len(self.literature_routes) > 1 and not self.literature.adjusted:
                raise ValueError("`literature.adjusted` must tell multivariable rows from univariable ones")
        return self
