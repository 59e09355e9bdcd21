"""What a model file says about a predictor's values: enough to score a patient, and nothing about one."""

import numpy as np
import pandas as pd

from ipdma.data.cells import code_key
from ipdma.data.coding import Coding, Formula, Score
from ipdma.data.extremes import usual_range
from ipdma.data.spelling import as_number
from ipdma.data.variable import Variable
from ipdma.params.expression import compared_with, parse


def with_usual_range(variable: Variable, values: pd.Series, min_cell_count: int) -> Variable:
    """A continuous variable with the range of these values."""
    usual = None if variable.levels else usual_range(values.to_numpy(float), min_cell_count)
    return variable.with_usual(usual) if usual else variable


def with_published_levels(
    variable: Variable, values: pd.Series, coding: Coding, min_cell_count: int
) -> tuple[Variable, list[str]]:
    """The variable with every level that the terms score, less some that are returned beside it.

    Those are the rare ones that a published model does not tell from a common one, which becomes `other`.
    """
    name = variable.name
    scores = [
        factor.scores for factor in coding.factors if isinstance(factor, Score) and factor.column == name
    ]
    formulas = [f.text for f in coding.factors if isinstance(f, Formula) and name in parse(f.text).names]
    tested = {code_key(value) for text in formulas for value in compared_with(text, name)}
    levels = list(dict.fromkeys([*variable.levels, *(level for each in scores for level in each)]))

    def effect(level: str) -> tuple:
        is_told_apart = code_key(level) in tested or (formulas and not np.isnan(as_number(level)))
        return (is_told_apart and level, *(each.get(level) for each in scores))

    counts = values.value_counts()
    rare = counts.index[(counts > 0) & (counts < min_cell_count)] if variable.kind == "categorical" else []
    common = [variable.other] if variable.other else counts.index[counts >= min_cell_count]
    other = next((level for level in common if effect(level) in map(effect, rare)), variable.other)
    unnamed = [level for level in rare if other and level != other and effect(level) == effect(other)]
    levels = [level for level in levels if level not in unnamed]
    if tuple(levels) == variable.levels:
        return variable, []
    changes = {"kind": "categorical", "levels": tuple(levels), "scores": (), "other": other}
    return variable.model_copy(update=changes), unnamed
