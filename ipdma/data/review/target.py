"""The setting that a model from the literature is for: one participant data set, or a population."""

from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from ipdma.data.carried import declared_derivations
from ipdma.data.coding import Coding, prespecified_coding
from ipdma.data.cohort import Cohort
from ipdma.data.derivation import Derivations
from ipdma.data.extremes import rounded_outwards
from ipdma.data.load import load_cohort
from ipdma.data.variable import Variable
from ipdma.errors import DataError, ParamsError
from ipdma.params import Params
from ipdma.params.data import VariableParams
from ipdma.params.text import some, suggestion
from ipdma.stats.fit import find_aliases
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.synthesis import Population

# Without participants, a predictor's usual range reaches this far from the population's mean.
USUAL_SDS = 4


@dataclass(frozen=True)
class Participants:
    x: np.ndarray = field(repr=False)
    y: np.ndarray = field(repr=False)
    coding: Coding
    """Uncentred, as published coefficients are."""
    variables: tuple[Variable, ...]
    derivations: Derivations
    outcome: str
    left_out: str
    cohort: Cohort = field(repr=False)


def read_participants(settings: Params) -> Participants:
    given = settings.literature
    assert given
    if not settings.outcome or not settings.predictors or settings.outcome.time:
        raise ParamsError("`literature.participants` needs `predictors` and a binary `outcome`.")
    keys = ("outcome", "predictors", "variables", "missing_codes", "eligibility", "id", "min_cell_count")
    own = {key: getattr(settings, key) for key in keys}
    cohort = load_cohort(Params(workflow="validate", data=given.participants, read=given.read, **own))
    variables = tuple(cohort.variables[name].with_range_of(cohort.frame[name]) for name in cohort.predictors)
    coding = prespecified_coding(variables)
    frame = cohort.frame.dropna(subset=[cohort.endpoint.column, *cohort.predictors])
    x, y = coding.matrix(frame), frame[cohort.endpoint.column].to_numpy(float)
    least = max(FEW_EVENTS, settings.min_cell_count)
    if min(y.sum(), len(y) - y.sum()) < least:
        raise DataError(
            f"The participant data need {least} complete rows with the outcome, and as many without."
        )
    kept, _ = find_aliases(x.T @ x)
    if not kept.all():
        raise DataError(
            f"In the participant data, {some(np.array(coding.names)[~kept])} is constant or follows from "
            "the other predictors. Leave it out."
        )
    lost = sum(cohort.history.supplied.values()) - len(frame)
    amount = (
        f"Fewer than {settings.min_cell_count} others"
        if lost < settings.min_cell_count
        else f"Another {lost:,}"
    )
    reasons = (
        "were ineligible or " * bool(settings.eligibility or settings.id)
        + "lacked the outcome or a predictor"
    )
    left_out = f"{amount} {reasons}, and were left out." if lost else ""
    derivations = cohort.history.derivations.of(cohort.predictors)
    return Participants(
        x,
        y,
        coding,
        variables,
        derivations,
        cohort.endpoint.label,
        left_out,
        cohort.restricted(cohort.frame.index.isin(frame.index)),
    )


@dataclass(frozen=True)
class Target:
    population: Population
    coding: Coding
    variables: tuple[Variable, ...]
    derivations: Derivations
    outcome: str


def read_target(settings: Params) -> Target:
    assert settings.synthesis
    given, variables = settings.synthesis.population, []
    for name, distribution in given.items():
        variable = _variable(name, settings.predictors.get(name), binary=distribution.sd is None)
        if variable.kind == "continuous" and distribution.sd:
            reach = USUAL_SDS * distribution.sd
            usual = rounded_outwards(distribution.mean - reach, distribution.mean + reach)
            variable = variable.with_usual(usual)
        variables.append(variable)
        for other in distribution.correlations:
            if other == name or other not in given:
                raise ParamsError(
                    f"`{name}` has a correlation with `{other}`, which is no other "
                    f"predictor.{suggestion(other, set(given) - {name})}"
                )
    correlation = np.eye(len(given))
    for (row, one), (column, other) in combinations(enumerate(given), 2):
        stated = {
            given[a].correlations[b] for a, b in ((one, other), (other, one)) if b in given[a].correlations
        }
        if len(stated) != 1:
            raise ParamsError(
                f"`synthesis.population` needs one correlation between `{one}` and `{other}`, even if 0."
            )
        correlation[row, column] = correlation[column, row] = stated.pop()
    if np.linalg.eigvalsh(correlation)[0] < 1e-6:
        raise ParamsError(
            "No population can have all the correlations in `synthesis.population`. Check their signs."
        )
    per = np.array([variable.per for variable in variables])
    mean = np.array([one.mean for one in given.values()])
    sd = np.array([one.sd or np.sqrt(one.mean * (1 - one.mean)) for one in given.values()])
    binary = np.array([one.sd is None for one in given.values()])
    population = Population(settings.synthesis.risk, mean / per, sd / per, binary, correlation)
    outcome = settings.outcome.label or settings.outcome.column if settings.outcome else "the outcome"
    derivations = declared_derivations(settings, list(given))
    return Target(population, prespecified_coding(variables), tuple(variables), derivations, outcome)


def _variable(name: str, given: VariableParams | None, binary: bool) -> Variable:
    given = given or VariableParams.model_validate({})
    label = given.label or name
    if binary and len(given.levels) in (0, 2) and not given.scores:
        levels = sorted(given.levels or ("0", "1"), key=lambda level: level != given.reference)
        return Variable(name=name, label=label, kind="binary", levels=tuple(levels), scores=(0, 1))
    if given.scores and not binary:
        return Variable(
            name=name,
            label=label,
            kind="scored",
            levels=tuple(given.scores),
            scores=tuple(given.scores.values()),
        )
    if given.is_discrete:
        raise ParamsError(
            f"In `synthesis`, `{name}` must be binary without `sd`, or continuous or scored with it."
        )
    return Variable(
        name=name, label=label, kind="continuous", unit=given.unit, per=given.per, range=given.range
    )
