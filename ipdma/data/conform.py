"""Make columns match variables that are already settled, such as those of a fitted model."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.data.cells import NO, YES, Cells, code_key, has_twins, is_missing_word
from ipdma.data.spelling import as_number, number_text
from ipdma.data.variable import Variable
from ipdma.params.text import some


def conform(
    cells: Cells, variable: Variable, advice: str = "Correct it."
) -> tuple[np.ndarray | pd.Categorical, np.ndarray]:
    """The cells as this variable, with gaps left as gaps, and the rows that were taken as its `other`."""
    unnamed = np.zeros(len(cells.numbers), bool)
    if variable.kind == "continuous":
        numbers = cells.only_numbers("Correct it, or empty the cell if it is missing.")
        check_range(cells, variable.range, "Correct it, or check its unit.")
        return numbers, unnamed
    # Levels have 15 digits, and a derived number may have more.
    codes, distinct = pd.factorize(cells.numbers)
    cells = replace(cells, numbers=np.array([*map(number_text, distinct), "nan"], float)[codes])
    cells = spelt_as(variable.levels, cells)
    others = ~cells.matches(variable.levels) & ~cells.empty
    if variable.other and could_be_rare(cells, others, [*set(variable.levels) - {variable.other}]):
        cells, unnamed = replace(cells.recoded([(others, variable.other)]), labels=cells.labels), others
    return as_levels(cells, variable.levels, advice), unnamed


def could_be_rare(cells: Cells, rows: np.ndarray, known: Sequence[str]) -> bool:
    """Whether these rows may hold rare categories, and not numbers for words or words for numbers."""
    if (~rows & ~cells.empty).any():
        return True
    kinds = set(np.isnan([as_number(value) for value in known]))
    return set(cells.is_word[rows]) <= kinds or set(cells.spelt_out().is_word[rows]) <= kinds


def spelt_as(levels: Sequence[str], cells: Cells) -> Cells:
    """Where the levels are a no and a yes, any word for those will do. A number may be a code."""
    no, yes = ([level for level in levels if code_key(level) in words] for words in (NO, YES))
    if len(levels) != 2 or not (no and yes) or not cells.is_word.any():
        return cells
    says_yes, says_no = cells.yes_and_no()
    return cells.recoded([(says_no & cells.is_word, no[0]), (says_yes & cells.is_word, yes[0])])


def missing_words(cells: Cells, meaningful: Sequence[str]) -> np.ndarray:
    """The cells that say `NA` or the like, unless the settings name that word as a value."""
    kept = set(map(code_key, meaningful))
    return cells.where_word(lambda word: is_missing_word(word) and code_key(word) not in kept)


def outside(cells: Cells, bounds: tuple[float, float]) -> np.ndarray:
    # A unit's factor can put a value at the limit a rounding error past it.
    slack = 1e-12 * max(map(abs, bounds))
    return (cells.numbers < bounds[0] - slack) | (cells.numbers > bounds[1] + slack)


def check_range(cells: Cells, bounds: tuple[float, float] | None, advice: str) -> None:
    if bounds and (rows := outside(cells, bounds)).any():
        raise cells.error(rows, f"has a range of {bounds[0]:g} to {bounds[1]:g}, but holds", advice)


def as_levels(cells: Cells, levels: Sequence[str], advice: str) -> pd.Categorical:
    codes, are_codes = np.full(len(cells.numbers), -1, np.int16), has_twins(levels)
    for position, level in enumerate(levels):
        rows = cells.matches([level])
        if are_codes and (unclear := rows & (codes >= 0)).any():
            advice = "Store the codes as text, and list them in `levels`."
            raise cells.error(
                unclear, "has categories that differ only in a last 0, but holds the number", advice
            )
        codes[rows] = position
    if (other := (codes < 0) & ~cells.empty).any():
        raise cells.error(other, f"has the categories {some(levels)}, but holds", advice)
    return pd.Categorical.from_codes(codes, list(levels))
