"""The rule for a model from the literature, in which a review's own participants take part."""

from dataclasses import replace

import numpy as np

from ipdma.analysis.characteristics import count_levels
from ipdma.analysis.review.literature import OWN, LiteratureModel
from ipdma.disclosure.census import Census
from ipdma.disclosure.counts import is_small
from ipdma.disclosure.equations import round_equation
from ipdma.disclosure.rounding import STEP, conditional_errors, round_estimates, step_near, to_step
from ipdma.disclosure.rules import protect
from ipdma.disclosure.scope import emptied


@protect.register
def _literature_model(result: LiteratureModel, census: Census) -> LiteratureModel:
    """A category's own odds ratio and its error give back its table by the outcome."""
    cohort, table, (equation,) = census.cohort, result.table, result.model.equations
    frame = cohort.frame[cohort.analysed]
    event, small = frame[cohort.endpoint.column].to_numpy(int), []
    for term in result.model.terms:
        if is_small(count_levels(frame[term.columns[0]], event, 2), census.least).any():
            small.append(term.name)
    if not small:
        return result
    own_se = table["term"].map(table[table["approach"] == OWN].set_index("term")["se"])
    # The more that the publications add, the less one participant moves an estimate.
    by_cell = table["term"].isin(small) * np.sqrt(census.least) * (table["se"] / own_se).clip(upper=1)
    coarseness = np.maximum(by_cell, census.least / np.sqrt(len(frame))).to_numpy()
    hidden = table["term"].isin(small) & table["approach"].str.startswith(OWN)
    shown, chosen = round_estimates(emptied(table, hidden), coarseness), table["selected"].to_numpy()
    size = coarseness[chosen] * conditional_errors(np.array(equation.covariance))
    coefficients = to_step(equation.coefficients, size, sides=(0,))
    shown.loc[chosen, ["estimate", STEP]] = np.column_stack([coefficients, step_near(size)])
    equation = round_equation(equation, coarseness.min(), coarseness[chosen], coefficients)
    return replace(result, table=shown, model=result.model.model_copy(update={"equations": (equation,)}))
