"""`model.json`: everything needed to turn a new patient's values into a risk with its interval."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field, ValidationError, model_validator

from ipdma.data.coding import Coding, Score, Term
from ipdma.data.cohort import Cohort
from ipdma.data.derivation import Derivations
from ipdma.data.endpoint import CompetingEndpoint, Endpoint, TimedEndpoint
from ipdma.data.equation import Equation
from ipdma.data.variable import Variable
from ipdma.errors import DataError
from ipdma.params.section import Section
from ipdma.stats.scales import LINKS

FORMAT_VERSION = 2


class SavedModel(Section):
    format_version: Literal[1, 2] = 2
    outcome: str
    link: Literal["logit", "cloglog"]
    """With `cloglog`, the intercept is ln H0(horizon) and the risk is 1 − exp(−exp(linear predictor))."""
    horizon: float | None = None
    """The main one. Equations for others may follow."""
    time_unit: str | None = None
    start: float = 0
    """Risks are for someone who is event-free at this time."""
    competing: bool = False
    """Risks are cumulative incidences, which allow for a competing event, and H0 is Fine and Gray's."""
    confidence: float = Field(0.95, gt=0, lt=1)
    group_by: str | None = None
    """The study-level column whose value picks the equation."""
    studies: tuple[str, ...] = ()
    """Those that the model was developed on."""
    derivations: Derivations = Derivations()
    """From raw values to the predictors. Version 1 has none, and takes the predictors as they are."""
    predictors: tuple[Variable, ...]
    terms: tuple[Term, ...]
    equations: tuple[Equation, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        p = len(self.terms) + 1
        for equation in self.equations:
            matrices = [matrix for matrix in (equation.covariance, equation.between) if matrix is not None]
            sized = [equation.coefficients, *matrices, *(row for matrix in matrices for row in matrix)]
            if any(len(part) != p for part in sized):
                raise ValueError("an equation needs an entry for the intercept and for each term")
        if not set(self.coding.columns) <= {variable.name for variable in self.predictors}:
            raise ValueError("a term uses a column that is not among the predictors")
        if any(variable.other not in (None, *variable.levels) for variable in self.predictors):
            raise ValueError("a predictor's `other` must be one of its levels")
        if any(variable.levels and variable.usual_range for variable in self.predictors):
            raise ValueError("a predictor with levels cannot have a `usual_range`")
        return self

    @property
    def coding(self) -> Coding:
        return Coding(terms=self.terms)

    @property
    def endpoint(self) -> Endpoint:
        """For its kind and its horizon. It names no column."""
        if self.link == "logit":
            return Endpoint("", self.outcome)
        kind = CompetingEndpoint if self.competing else TimedEndpoint
        return kind("", self.outcome, "", self.horizon or 0, self.time_unit, start=self.start)

    @property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(equation.group for equation in self.equations))

    def equation(self, group: str | None = None, horizon: float | None = None) -> Equation:
        """`group` may be left out if there is only one, and `horizon` for the main one."""
        group = self.groups[0] if group is None and len(self.groups) == 1 else group
        horizon = self.horizon if horizon is None else horizon
        for equation in self.equations:
            if (equation.group, equation.horizon) == (group, horizon):
                return equation
        if group in self.groups:
            raise DataError(f"The model has no equation for a horizon of {horizon}.")
        raise DataError(
            f"The model has an equation for each value of '{self.group_by or 'group'}': "
            f"{', '.join(self.groups)}. Name one of them as the group, or give the data that column."
        )

    def earlier(self, equation: Equation) -> list[Equation]:
        """The group's equations for earlier horizons, below whose risks a later one cannot fall."""
        horizon = equation.horizon or 0
        return [one for one in self.equations if one.group == equation.group and (one.horizon or 0) < horizon]

    def predict(
        self,
        frame: pd.DataFrame,
        group: str | None = None,
        horizon: float | None = None,
        level: float | None = None,
    ) -> pd.DataFrame:
        """Risk, lower and upper for rows that conform to `predictors`."""
        equation = self.equation(group, horizon)
        with np.errstate(all="ignore"):
            x = self.coding.matrix(frame)
        # The logarithm of 0 would otherwise give a risk of exactly 0 or 1.
        x = np.where(np.isinf(x), np.nan, x)
        risks = equation.risks(x, LINKS[self.link], level or self.confidence)
        for earlier in self.earlier(equation):
            floor = earlier.risks(x, LINKS[self.link], level or self.confidence)
            risks = risks.mask(floor["risk"] > risks["risk"], floor)
        return risks.set_axis(frame.index)

    def to_json(self) -> str:
        return self.model_dump_json(indent=1, exclude_unset=self.format_version == 1)


def model_of(
    cohort: Cohort,
    coding: Coding,
    equations: Sequence[Equation],
    studies: Sequence[str],
    level: float,
    group_by: str | None = None,
) -> SavedModel:
    """For the cohort's outcome and variables, with all that leads to them from raw values."""
    endpoint, derivations = cohort.endpoint, cohort.history.derivations
    grouping = [group_by] if group_by and group_by in derivations.columns else []
    derivations = derivations.of([*coding.columns, *grouping])
    predictors, freed = [], derivations.names_set_free(coding.columns)
    for name in coding.columns:
        variable = _with_scored_levels(cohort.variables[name], coding)
        variable = variable.with_range_of(cohort.frame.loc[cohort.analysed, name])
        if name in freed:
            variable = variable.model_copy(
                update={"name": freed[name], "label": derivations[name].label or freed[name]}
            )
        predictors.append(variable)
    return SavedModel(
        **endpoint.as_saved(),
        confidence=level,
        group_by=group_by,
        studies=tuple(dict.fromkeys(studies)),
        derivations=derivations.renamed(freed),
        predictors=tuple(predictors),
        terms=coding.renamed(freed).terms,
        equations=tuple(equations),
    )


def _with_scored_levels(variable: Variable, coding: Coding) -> Variable:
    """A model file may score categories that the data which update it lack."""
    scores = [one.scores for one in coding.factors if isinstance(one, Score) and one.column == variable.name]
    levels = tuple(dict.fromkeys([*variable.levels, *(level for each in scores for level in each)]))
    if levels == variable.levels:
        return variable
    return variable.model_copy(update={"kind": "categorical", "levels": levels, "scores": ()})


def load_model(path: str | Path) -> SavedModel:
    name = Path(path).name
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise DataError(f"Cannot read the model {name}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"{name} is not a model file, since it is not JSON: {error}.") from None
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise DataError(f"{name} has format version {version}, from a newer ipdma. Upgrade ipdma to open it.")
    try:
        return SavedModel.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the file"
        raise DataError(f"{name} is not a model file that ipdma wrote. In {place}: {first['msg']}.") from None
