"""Words that an expression compares a column with, and that nobody has."""

import difflib
import re
from collections.abc import Sequence

import numpy as np

from ipdma.data.cells import NO, YES, Cells
from ipdma.data.kinds import categories
from ipdma.data.spelling import as_number
from ipdma.errors import DataError
from ipdma.params.data import VariableParams
from ipdma.params.expression import compared_with
from ipdma.params.text import fold, some, tidy


def unmatched(text: str, name: str, cells: Cells, given: VariableParams | None = None) -> str | None:
    """A note on such words, if there are any. With the column's settings, an evident slip is refused."""
    words = [word for word in compared_with(text, name) if np.isnan(as_number(word))]
    if not words or cells.has_written_dates():
        return None
    absent = [word for word in words if not cells.matches([word]).any()]
    if absent and given:
        _refuse_slips(text, cells, given, absent, words)
    return tidy(f"Nobody has {some(absent)}, which is named in {text}") if absent else None


def _refuse_slips(
    text: str, cells: Cells, given: VariableParams, absent: list[str], words: list[str]
) -> None:
    known = [*given.levels, *given.scores, *filter(None, given.map.values()), *cells.spelt_out().order]
    recoded, values = [code for code in given.map if given.map[code]], list(categories(cells).categories)
    unnamed = [value for value in values if fold(value) not in map(fold, words)]
    for word in absent:
        if fold(word) not in map(fold, known) and (
            fold(word) in map(fold, recoded) or _is_like(word, unnamed)
        ):
            raise DataError(
                f'`{text}` compares `{cells.name}` with "{word}", but its values are {some(values)}. '
                "Use one of those or, if nobody is meant to have it, add it to the column's `levels`."
            )


def _is_like(word: str, values: Sequence[str]) -> bool:
    """As an initial, a start, a misspelling, or another word for yes or no."""
    word, values = fold(word), [*map(fold, values)]
    if any(word in same and set(values) & set(same) for same in (YES, NO)):
        return True
    # Stage III is no slip for stage II.
    if re.search(r"\d|\b[ivx]+[a-c]?\b|^ab?$", word):
        return False
    starts = any(word.startswith(value) or value.startswith(word) for value in values)
    return starts or bool(difflib.get_close_matches(word, values, cutoff=0.8))
