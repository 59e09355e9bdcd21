"""What too few participants have to be named or estimated: categories and predictors."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ipdma.data.cells import NO, YES, code_key
from ipdma.data.extremes import FEWEST
from ipdma.data.spelling import as_number
from ipdma.data.variable import Variable
from ipdma.params import Params
from ipdma.params.expression import compared_with, equated_columns
from ipdma.params.validate import columns_of

OTHER = "Other"
Apart = Callable[[str], bool]
"""Whether a published model tells a category from the rest."""


def merge_rare(
    values: pd.Categorical, analysed: np.ndarray, listed: list[str], apart: Apart | None
) -> tuple[pd.Categorical, str | None]:
    """The values without their rare categories, and the category that took those in.

    `listed` are the categories that the settings name. `apart` is given for a published model's column.
    """
    counts, is_binary = values[analysed].value_counts(), len(values.categories) == 2
    rare = list(counts.index[counts < FEWEST])
    if apart or is_binary:
        named = {*map(code_key, listed), *YES, *NO}
        rare = [level for level in rare if code_key(level) not in named and not (apart and apart(level))]
    if not rare:
        return values, None
    target = next((level for level in counts.index if code_key(level) == code_key(OTHER)), OTHER)
    common = [level for level in counts.index if level not in rare]
    if apart:
        target = f"{OTHER} (rare)" if apart(target) else target
    elif len(common) > 1 and counts[counts.index.isin([*rare, target])].sum() < FEWEST:
        target = counts.idxmax()
    merged = values.set_categories(list(dict.fromkeys([*common, target])))
    merged[values.isin(rare)] = target
    return merged, target


def written_terms(settings: Params, but_marker: str = "") -> list[tuple[str, object]]:
    """The markers and the terms of the models that the settings spell out, each with its weight."""
    weights: list[tuple[str, object]] = [(text, 1) for text in settings.markers if text != but_marker]
    for model in settings.models.values():
        weights += [] if model.file else (model.coefficients or model.points or {model.risk or "": 1}).items()
    return weights


def told_apart(settings: Params, name: str) -> Apart | None:
    """None unless a model in the settings, or a marker's expression, reads the column."""
    declared = settings.declared_columns()
    spelt: list[str] = []
    is_read = by_number = False
    for text, weight in written_terms(settings, but_marker=name):
        if isinstance(weight, dict):
            is_read |= text == name
            spelt += weight if text == name else ()
        elif name in columns_of(text, declared):
            is_read = by_number = True
            if text != name and name in equated_columns(text):
                return lambda _: True
            spelt += compared_with(text, name) if text != name else ()
    keys = set(map(code_key, spelt))

    def apart(level: str) -> bool:
        return code_key(level) in keys or (by_number and not np.isnan(as_number(level)))

    return apart if is_read else None


def is_rare(variable: Variable, column: pd.Series) -> bool:
    """Whether all but a few have the same value. Merging may have left none who differ."""
    counts = pd.Series(as_numbers(variable, column)).value_counts()
    differing = counts.iloc[1:].sum()
    return bool(differing < FEWEST and (differing or variable.other))


def as_numbers(variable: Variable, column: pd.Series) -> np.ndarray:
    """Its values, scores or category codes, with NaN for a gap."""
    if variable.kind == "categorical":
        return column.cat.codes.where(column.notna()).to_numpy(float)
    return variable.numbers(column)
