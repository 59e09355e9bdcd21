"""Decide whether a harmonised column is continuous, binary, scored or categorical."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from ipdma.data.cells import MOST_BANDS, NO, YES, Cells, code_key, has_twins, merge_spellings
from ipdma.data.conform import as_levels
from ipdma.data.dates import refuse_dates
from ipdma.data.extremes import FEWEST
from ipdma.data.rare import Apart, merge_rare
from ipdma.data.spelling import as_number, number_text
from ipdma.data.variable import Variable
from ipdma.errors import DataError
from ipdma.params import limits
from ipdma.params.data import VariableParams
from ipdma.params.text import fold, some, tidy

_LARGEST = 1e30


@dataclass(frozen=True, eq=False)
class Settled:
    variable: Variable
    values: np.ndarray | pd.Categorical
    actions: tuple[str, ...] = ()


def settle(
    cells: Cells,
    given: VariableParams,
    label: str,
    analysed: np.ndarray | None = None,
    apart: Apart | None = None,
) -> Settled:
    """With `analysed`, categories that are rare in those rows are merged, but for any that stay `apart`."""
    name = cells.name
    if _is_continuous(cells, given):
        unit = given.unit and tidy(given.unit)
        variable = Variable(
            name=name, label=label, kind="continuous", unit=unit, per=given.per, range=given.range
        )
        return Settled(variable, measurements(cells))
    values = (
        _listed_categories(cells, given) if given.scores or given.levels else _found_categories(cells, given)
    )
    levels = list(values.categories)
    known: dict[str, Any] = {"name": name, "label": label, "as_written": cells.is_as_written()}
    if given.scores:
        scores = tuple(given.scores.values())
        scored = "Scored: " + ", ".join(f"{a} as {b:g}" for a, b in zip(levels, scores, strict=True))
        variable = Variable(**known, kind="scored", levels=tuple(levels), scores=scores)
        return Settled(variable, values, (scored,))
    listed = list(given.levels)
    if given.reference is not None:
        reference = _reference(cells, given.reference, levels)
        listed.append(reference)
        values = values.reorder_categories(sorted(levels, key=lambda level: level != reference))
    actions: list[str] = []
    other = None
    # A published model may give the second of two categories a number, which its new name must not change.
    pair = list(values.categories) if apart and len(levels) == 2 else None
    if analysed is not None:
        if len(levels) > 2 and not apart and not values.value_counts().all():
            values = values.remove_unused_categories()
            actions.append("Categories that no participant has were left out")
        values, other = merge_rare(values, analysed, listed, apart)
    if other:
        actions.append(f'Categories of under {FEWEST} participants were merged into "{other}"')
    levels, spellings = list(values.categories), Counter(map(fold, set(cells.words_used())))
    if merged := [level for level in levels if spellings[fold(level)] > 1]:
        actions.append(f"Spellings that differ only in case or spacing merged into {some(merged)}")
    scores = _binary_scores(cells, given, pair or levels) if len(levels) == 2 else ()
    kind: Literal["binary", "categorical"] = "binary" if scores else "categorical"
    variable = Variable(**known, kind=kind, levels=tuple(levels), scores=scores, other=other)
    return Settled(variable, values, tuple(actions))


def _listed_categories(cells: Cells, given: VariableParams) -> pd.Categorical:
    listed = [tidy(level) for level in given.scores or given.levels]
    key = fold if has_twins(listed) else code_key
    if len(set(map(key, listed))) < len(listed) or len(listed) > limits.LEVELS:
        raise DataError(
            f"`{cells.name}` must list each category once, and at most {limits.LEVELS}: {some(listed)}."
        )
    return as_levels(cells, listed, "Add each to `map` or `missing_codes`, or list it.")


def measurements(cells: Cells) -> np.ndarray:
    numbers = cells.only_numbers()
    refuse_dates(cells)
    if (huge := np.abs(numbers) > _LARGEST).any():
        raise cells.error(
            huge, "is too large to be a measurement:", "Correct it, or add it to `missing_codes`."
        )
    return numbers


def categories(cells: Cells) -> pd.Categorical:
    """Every cell as text, with its label if it has one, and with spellings merged."""
    cells = cells.spelt_out()
    codes, numbers = pd.factorize(cells.numbers)
    words = [word.lower() if word.lower() in ("true", "false") else word for word in cells.words]
    texts = [*words, *map(number_text, numbers)]
    return merge_spellings(np.where(codes >= 0, codes + len(cells.words), cells.word_codes), texts)


def _is_continuous(cells: Cells, given: VariableParams) -> bool:
    if given.is_discrete:
        return False
    if given.type == "continuous" or given.per != 1 or given.unit:
        return True
    if cells.is_word.any():
        return given.range is not None
    distinct = pd.unique(cells.numbers[~np.isnan(cells.numbers)])
    if not 0 < len(distinct) <= limits.LEVELS:
        return True
    labelled = all(number_text(number) in cells.labels for number in distinct)
    return not (labelled or len(distinct) == 2 or set(distinct) <= {0, 1})


def _found_categories(cells: Cells, given: VariableParams) -> pd.Categorical:
    has_numbers = ~np.isnan(cells.numbers)
    if given.type != "categorical" and has_numbers.any() and cells.is_word.any() and not cells.has_bands():
        advice = "Correct it, add it to `missing_codes` or `map`, or set `type: categorical`."
        if cells.is_word.sum() <= has_numbers.sum() or len(pd.unique(cells.numbers)) > MOST_BANDS:
            cells.only_numbers(advice)
        raise cells.error(has_numbers, "holds text, but also", advice)
    refuse_dates(cells)
    distinct = len(pd.unique(cells.word_codes)) + len(pd.unique(cells.numbers))
    if given.type != "categorical" and distinct > MOST_BANDS and cells.is_mostly_durations():
        cells.only_numbers()
    values = categories(cells) if distinct <= 20 * limits.LEVELS else None
    if values is None or len(values.categories) > limits.LEVELS:
        raise DataError(
            f"`{cells.name}` has more than {limits.LEVELS} categories, which is the limit. "
            "If it is an id or free text, leave it out."
        )
    found = list(values.categories)
    if given.type != "categorical":
        _refuse_abbreviations(cells, found)
        if len(found) > MOST_BANDS and all(re.match(r"\W{0,3}\d", level) for level in found):
            advice = "Remove any units from the cells, or set `type: categorical` if these are categories."
            raise cells.error(cells.is_word, "looks like a measurement, but holds text:", advice)
    rank = {fold(level): position for position, level in reversed([*enumerate(cells.spelt_out().order)])}
    levels = sorted(found, key=lambda level: (rank.get(fold(level), len(rank)), _natural(level)))
    is_yes_and_no = len(levels) == 2 and fold(levels[0]) in YES and fold(levels[1]) in NO
    if is_yes_and_no and levels == sorted(levels, key=_natural):  # REDCap's Checked and Unchecked
        levels.reverse()
    return values.set_categories(["0", "1"] if levels in (["0"], ["1"]) else levels)


def _refuse_abbreviations(cells: Cells, levels: list[str]) -> None:
    words = [level for level in levels if level.isalpha() and not re.fullmatch("[IVX]+[a-cA-C]?|AB", level)]
    for short in (word for word in words if len(word) == 1):
        if long := [word for word in words if len(word) > 1 and fold(word[0]) == fold(short)]:
            raise cells.error(
                cells.matches([short]),
                f"has the categories {some(levels)}, and {some(long)} may be the same as",
                f"Merge them with `map: {{{short}: {long[0]}, ...}}`, or keep them apart by listing "
                "`levels`.",
            )


def _natural(level: str) -> tuple:
    """Numbers by size, also inside text, so that "<=20" comes before "20-50" and that before ">50"."""
    if not np.isnan(number := as_number(level)):
        return ("", number, 0, level)
    before, digits, after = re.match(r"(?s)(\D*)(\d+(?:\.\d+)?)?(.*)", fold(level)).groups()  # type: ignore[union-attr]
    side = ("<" in before or "≤" in before) * -1 + (">" in before or "≥" in before)
    return (before.strip("<>=≤≥ "), float(digits or 0), side, after)


def _reference(cells: Cells, reference: str, levels: list[str]) -> str:
    if reference in levels:
        return reference
    key = code_key(reference)
    for level in levels:
        if code_key(level) in (key, code_key(cells.labels.get(key, reference))):
            return level
    raise DataError(
        f'The reference "{reference}" is not among the categories of `{cells.name}`: {some(levels)}.'
    )


def _binary_scores(cells: Cells, given: VariableParams, levels: list[str]) -> tuple[float, ...]:
    """Two numbers stay as they are, unless the settings make the column a pair of categories."""
    code_of = {fold(label): code for code, label in cells.labels.items()}
    first, second = (as_number(code_of.get(fold(level), level)) for level in levels)
    as_they_are = second - first == 1 or (second > first and not given.is_discrete)
    return (first, second) if as_they_are else (0.0, 1.0)
