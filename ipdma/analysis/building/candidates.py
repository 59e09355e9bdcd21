"""How does each candidate predictor relate to the outcome?"""

from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import pandas as pd

from ipdma.analysis.characteristics import describe_participants
from ipdma.analysis.effects import fit_studies, needs_one_stage, pool_coefficients
from ipdma.analysis.result import Result
from ipdma.analysis.suppression import hidden_cells
from ipdma.data.coding import Coding, Term, terms_of
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.recipe import write_recipe
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE, SHOWN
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
    """Without and with the outcome. None, like every count, if they would reveal a study's events."""
    min_cell_count: int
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
    frame, study = cohort.frame[known], cohort.study.codes[known].astype(int)
    event = cohort.outcome(frame).event.astype(int)
    totals, (fewest, most) = np.bincount(event, minlength=2), cohort.roster.total_events()
    overall = describe_participants(cohort).table
    hidden_totals = set(overall[overall["status"] == HIDDEN].set_index(["variable", "level"]).index)
    rows = []
    for name in cohort.predictors:
        variable, column = cohort.variables[name], frame[name]
        continuous = variable.kind == "continuous"
        kinds = [(MEAN, "")] if continuous else [(COUNT, level) for level in variable.levels]
        codes = np.where(column.isna(), len(kinds), 0 if continuous else column.cat.codes)
        kinds += [(MISSING, "")] * column.hasnans
        counts = np.bincount(2 * codes + event, minlength=2 * len(kinds)).reshape(-1, 2)
        # The two outcomes would add up to a total that the participants' characteristics hide.
        secret = np.array([[(name, level) in hidden_totals] for _, level in kinds]) & (not continuous)
        # A total of missing values could give back one study's small count of them.
        if column.hasnans and fewest == most:
            gaps = pd.crosstab(study, column.isna().to_numpy()).to_numpy()
            secret[-1] = cohort.roster.is_small(gaps[gaps.all(axis=1)]).any()
        reference = (np.arange(len(kinds)) == 0)[:, None] & secret[-1] & (not secret[:-1].any())
        hidden = hidden_cells(counts, cohort.min_cell_count, secret=secret, unprinted=reference)
        for (at, outcome), n in np.ndenumerate(counts):
            statistic, level = kinds[at]
            row = {"candidate": name, "statistic": statistic, "level": level, "event": outcome}
            if statistic == MEAN and not cohort.roster.is_small(counts)[at, outcome]:
                values = column[event == outcome]
                row |= {"mean": values.mean(), "sd": values.std(), "status": SHOWN if n else NOT_ESTIMABLE}
            elif statistic == MEAN or hidden[at, outcome]:
                row |= {"status": HIDDEN}
            else:
                percent = 100 * int(n) / max(int(totals[outcome]), 1)
                row |= {"n": n, "percent": percent} if fewest == most else {"percent": round(percent)}
                row |= {"status": SHOWN}
            rows.append(row)
    columns = ["candidate", "statistic", "level", "event", "n", "percent", "mean", "sd", "status"]
    table = pd.DataFrame(rows, columns=columns).astype({"n": "Int64", "percent": float})
    variables = {name: cohort.variables[name] for name in cohort.predictors}
    shown_totals = (int(totals[0]), int(totals[1])) if fewest == most else None
    return ByOutcome(table, variables, shown_totals, cohort.min_cell_count, cohort.endpoint)


def pool_prognostic_value(cohort: Cohort, settings: BuildingParams, level: float = 0.95) -> PrognosticValue:
    """Pooled odds or hazard ratios. A number is linear, unless it has one declared power.

    Only pooled values are kept: a study's ratio and its error would give its two-by-two table back.
    """
    recipe = write_recipe(cohort, settings)
    terms: dict[str, list[Term]] = {name: terms_of(variable) for name, variable in recipe.variables.items()}
    terms |= {name: recipe.terms(name, {}) for name, shape in recipe.shapes.items() if len(shape.powers) == 1}
    forced = [name for name in terms if recipe.selection and recipe.is_forced(name)]
    adjusters = (settings.candidates and settings.candidates.adjust_for) or forced
    models = {(name, UNADJUSTED): frozenset([name]) for name in terms}
    models |= {(name, ADJUSTED): frozenset([name, *(adjusters or terms)]) for name in terms}
    centred = Coding(terms=tuple(term for own in terms.values() for term in own)).centred_on(
        cohort.completed()
    )

    def coding_of(names: frozenset[str]) -> Coding:
        return Coding(terms=tuple(term for term in centred.terms if term.columns[0] in names))

    distinct = list(dict.fromkeys(models.values()))
    one_stage = needs_one_stage(cohort.roster, max(len(coding_of(names).names) for names in distinct))

    def fit(names: frozenset[str]) -> dict[str, tuple[Pooled, np.ndarray]]:
        fits = fit_studies(cohort, coding_of(names), one_stage)
        estimates, ses = np.array([(fit.estimate, fit.se) for fit in fits.fits]).transpose(1, 2, 0)
        if one_stage:
            pooled = list(pool_coefficients(fits, level).pooled)
        else:
            pooled = list(map(partial(pool, level=level, classical=fits.classical_intervals), estimates, ses))
        return dict(zip(fits.coding.names, zip(pooled, estimates, strict=True), strict=True))

    fitted = dict(zip(distinct, map_tasks(fit, distinct, "candidates", threads=True), strict=True))
    rows = []
    for (name, analysis), model in models.items():
        for term in terms[name]:
            pooled, estimates = fitted[model][term.name]
            row = {"candidate": name, "term": term.name, "analysis": analysis, "n_studies": pooled.n_studies}
            if pooled.n_studies == 1 and _gives_counts_away(cohort, name, int(np.nanargmax(estimates))):
                rows.append(row | {"status": HIDDEN})
            else:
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


def _gives_counts_away(cohort: Cohort, name: str, study: int) -> bool:
    own = cohort.frame[cohort.analysed][cohort.study_index == study]
    discrete = cohort.variables[name].kind != "continuous"
    cells = own.groupby([own[name], cohort.outcome(own).event], observed=True).size().to_numpy()
    return bool(cohort.roster.protected[study] or (discrete and cohort.roster.is_small(cells).any()))
