"""How does each candidate predictor relate to the outcome?"""

from dataclasses import asdict, dataclass
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from ipdma.analysis.characteristics import count_levels
from ipdma.analysis.effects import fit_studies, needs_one_stage, pool_coefficients
from ipdma.analysis.result import Result
from ipdma.data.coding import Coding, Term, terms_of
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.recipe import write_recipe
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN
from ipdma.data.variable import Variable
from ipdma.parallel import map_tasks
from ipdma.params.building import BuildingParams
from ipdma.stats.meta import Pooled, pool
from ipdma.stats.scales import LOG

UNADJUSTED, ADJUSTED = "unadjusted", "adjusted"
MEAN, COUNT, MISSING = "mean", "count", "missing"


@dataclass(frozen=True, repr=False)
class ByOutcome(Result):
    table: pd.DataFrame
    """candidate, statistic, level, event, n, percent, mean, sd, status."""
    variables: dict[str, Variable]
    totals: tuple[int, int] | None
    """Without and with the outcome. None if they are hidden."""
    endpoint: Endpoint


@dataclass(frozen=True, repr=False)
class PrognosticValue(Result):
    table: pd.DataFrame
    """candidate, term, analysis, n_studies, estimate, lower, upper, tau, i2, pi_lower, pi_upper, status."""
    labels: dict[str, str]
    adjusted_for: tuple[str, ...]
    """Labels. Empty if each candidate is adjusted for all the others."""
    n_imputations: int
    endpoint: Endpoint
    level: float
    one_stage: bool


def tabulate_by_outcome(cohort: Cohort) -> ByOutcome:
    """Observed values, over all studies."""
    known = cohort.analysed & cohort.frame[cohort.endpoint.column].notna().to_numpy()
    frame = cohort.frame[known]
    event = cohort.outcome(frame).event.astype(int)
    totals, rows = np.bincount(event, minlength=2), []
    for name in cohort.predictors:
        variable, column = cohort.variables[name], frame[name]
        counts = count_levels(column, event, 2)
        kinds = [(COUNT, level, at) for at, level in enumerate(variable.levels, start=1)] or [(MEAN, "", 1)]
        for (statistic, level, at), outcome in product(
            [*kinds, *[(MISSING, "", 0)] * column.hasnans], (0, 1)
        ):
            row = {"candidate": name, "statistic": statistic, "level": level, "event": outcome}
            if statistic == MEAN:
                values = column[event == outcome]
                row |= {"mean": values.mean(), "sd": values.std()}
            else:
                row |= {
                    "n": counts[outcome, at],
                    "percent": 100 * counts[outcome, at] / max(totals[outcome], 1),
                }
            rows.append(
                row | {"status": SHOWN if counts[outcome, at] or statistic != MEAN else NOT_ESTIMABLE}
            )
    columns = ["candidate", "statistic", "level", "event", "n", "percent", "mean", "sd", "status"]
    table = pd.DataFrame(rows, columns=columns).astype({"n": "Int64", "percent": float})
    variables = {name: cohort.variables[name] for name in cohort.predictors}
    return ByOutcome(table, variables, (int(totals[0]), int(totals[1])), cohort.endpoint)


def pool_prognostic_value(cohort: Cohort, settings: BuildingParams, level: float = 0.95) -> PrognosticValue:
    """Pooled odds or hazard ratios. A number is linear, unless it has one declared power."""
    recipe = write_recipe(cohort, settings)
    terms: dict[str, list[Term]] = {name: terms_of(variable) for name, variable in recipe.variables.items()}
    terms |= {name: recipe.terms(name, {}) for name, shape in recipe.shapes.items() if len(shape.powers) == 1}
    forced = [name for name in terms if recipe.selection and recipe.is_forced(name)]
    given = settings.candidates.adjust_for if settings.candidates else ()
    adjusters = [name for name in given if name in terms] or forced
    models = {(name, UNADJUSTED): frozenset([name]) for name in terms}
    models |= {(name, ADJUSTED): frozenset([name, *(adjusters or terms)]) for name in terms}
    centred = Coding(terms=tuple(term for own in terms.values() for term in own)).centred_on(
        cohort.completed()
    )

    def coding_of(names: frozenset[str]) -> Coding:
        return Coding(terms=tuple(term for term in centred.terms if term.columns[0] in names))

    distinct = list(dict.fromkeys(models.values()))
    one_stage = needs_one_stage(
        cohort.roster, max((len(coding_of(names).names) for names in distinct), default=1)
    )

    def fit(names: frozenset[str]) -> dict[str, Pooled]:
        fits = fit_studies(cohort, coding_of(names), one_stage)
        estimates, ses = np.array([(fit.estimate, fit.se) for fit in fits.fits]).transpose(1, 2, 0)
        if one_stage:
            pooled = list(pool_coefficients(fits, level).pooled)
        else:
            pooled = list(map(partial(pool, level=level, classical=fits.classical_intervals), estimates, ses))
        return dict(zip(fits.coding.names, pooled, strict=True))

    fitted = dict(zip(distinct, map_tasks(fit, distinct, "candidates", threads=True), strict=True))
    rows = []
    for (name, analysis), model in models.items():
        for term in terms[name]:
            pooled = fitted[model][term.name]
            row = {"candidate": name, "term": term.name, "analysis": analysis, "n_studies": pooled.n_studies}
            status = SHOWN if pooled.n_studies else NOT_ESTIMABLE
            rows.append(row | asdict(pooled.natural(LOG)) | {"status": status})
    measures = ["estimate", "lower", "upper", "tau", "i2", "pi_lower", "pi_upper"]
    return PrognosticValue(
        pd.DataFrame(rows, columns=["candidate", "term", "analysis", "n_studies", *measures, "status"]),
        {term.name: term.label for term in centred.terms},
        tuple(map(recipe.label, adjusters)),
        cohort.n_imputations,
        cohort.endpoint,
        level,
        one_stage,
    )
