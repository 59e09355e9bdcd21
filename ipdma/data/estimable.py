"""Leave out the terms that rest on a few participants whose outcomes give them no finite effect."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

from ipdma.data.coding import Term, terms_of
from ipdma.data.cohort import Cohort
from ipdma.data.extremes import FEWEST
from ipdma.data.history import Step
from ipdma.data.rare import as_numbers
from ipdma.data.terms import interaction_terms
from ipdma.params import Params
from ipdma.stats.building.newton import maximise, standardised

# A term that predicts the outcome perfectly in more is likely a leak of the outcome, and stays an error.
FEW = 30
# Beyond this log ratio the likelihood is flat in floating point, and a search seems to have converged.
_ENDLESS = 30
NO_EFFECT = "their outcomes give no finite effect, as when none or all have the event"
RARE_COMBINATION = f"a combination that under {FEWEST} participants have, or under {FEW} if {NO_EFFECT}"


def with_estimable_terms(cohort: Cohort, settings: Params) -> tuple[Cohort, list[Step]]:
    """The cohort without such predictors and categories, and a step for each term that is left out."""
    frame, variables, steps, dropped = cohort.frame, dict(cohort.variables), [], []
    for name in cohort.predictors:
        variable = variables[name]
        values = as_numbers(variable, frame[name])[cohort.analysed]
        if variable.kind == "categorical":
            groups = (np.where(np.isnan(values), np.nan, values == at) for at in range(len(variable.levels)))
            lost = [
                level
                for level, x in zip(variable.levels, groups, strict=True)
                if 0 < np.nansum(x) < FEW and _separates(cohort, x)
            ]
            kept = [level for level in variable.levels if level not in lost]
            is_lost = len(kept) < 2
            if lost and not is_lost:
                levels = (*kept, *lost)
                variables[name] = variable.model_copy(update={"levels": levels, "unmodelled": tuple(lost)})
                frame = frame.assign(**{name: frame[name].cat.reorder_categories(levels)})
                why = f"since under {FEW} participants have it and {NO_EFFECT}"
                steps += [
                    Step(name, f'"{level}" counts as "{kept[0]}" in the model, {why}', ()) for level in lost
                ]
        else:
            counts = pd.Series(values).value_counts()
            is_lost = counts.iloc[1:].sum() < min(FEW, counts.max()) and _separates(cohort, values)
        if is_lost:
            dropped.append(name)
            why = f"since under {FEW} participants differ from the rest and {NO_EFFECT}"
            steps.append(Step(name, f"Left out of the model, {why}", ()))
    predictors = tuple(name for name in cohort.predictors if name not in dropped)
    cohort = replace(cohort, frame=frame, variables=variables, predictors=predictors)
    for pair in settings.interacting:
        for one, other in rare_combinations(cohort, *pair) if set(pair) <= set(predictors) else ():
            (term,) = interaction_terms([one], [other])
            action = f"{term.label} was left out of the model, since it rests on {RARE_COMBINATION}"
            steps.append(Step(pair[0], action, ()))
    history = replace(
        cohort.history,
        steps=(*cohort.history.steps, *steps),
        rare_predictors=(*cohort.history.rare_predictors, *dropped),
    )
    return replace(cohort, history=history), steps


def rare_combinations(cohort: Cohort, first: str, second: str) -> list[tuple[Term, Term]]:
    """The pairs of terms whose interaction would rest on a combination that too few participants have."""
    found = []
    for (one, x, ours), (other, z, theirs) in product(_groups(cohort, first), _groups(cohort, second)):
        sizes = (np.count_nonzero(a & b) for a, b in product(ours, theirs))
        fewest = min(filter(None, sizes), default=FEW)
        if fewest < FEWEST or (fewest < FEW and _separates(cohort, x, z, x * z)):
            found.append((one, other))
    return found


def _groups(cohort: Cohort, name: str) -> Iterator[tuple[Term, np.ndarray, list[np.ndarray]]]:
    """Each term, its values, and the groups of rows that it compares or that give a number its slope."""
    variable = cohort.variables[name]
    values, terms = as_numbers(variable, cohort.frame[name])[cohort.analysed], terms_of(variable)
    counts = pd.Series(values).value_counts()
    if variable.kind == "categorical":
        reference = (values == 0) | (values > len(terms))
        for code, term in enumerate(terms, start=1):
            yield term, np.select([reference, values == code], [0, 1], np.nan), [reference, values == code]
    elif len(counts) == 2:
        yield terms[0], values, [values == value for value in counts.index]
    else:
        yield (
            terms[0],
            values,
            [~np.isnan(values) & ~np.isin(values, counts.index[counts > counts.sum() / 2])],
        )


def _separates(cohort: Cohort, *terms: np.ndarray) -> bool:
    """Whether a model of these terms alone has no maximum, within studies or over all of them."""
    x, outcomes = np.array(terms), cohort.frame.loc[cohort.analysed, list(cohort.endpoint.all_columns)]
    known = ~np.isnan(x).any(axis=0) & outcomes.notna().all(axis=1).to_numpy()
    if not known.any():
        return False
    outcome, study = cohort.outcome(outcomes[known]), cohort.study_index[known]
    within, overall = (
        maximise(outcome.objective(strata, np.ones(len(study))), standardised(x[:, known]))
        for strata in (pd.factorize(study)[0], np.zeros_like(study))
    )
    if any(fit.runaway is not None or np.ptp(fit.index) > _ENDLESS for fit in (within, overall)):
        return True
    # Those who are all censored before the first event leave no trace in a partial likelihood.
    return bool(overall.aliased.any())
