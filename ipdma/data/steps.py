"""The steps that harmonise a column, for a project's files and for the patients given to a saved model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ipdma.data.cells import Cells, code_key
from ipdma.data.conform import missing_words, outside
from ipdma.data.date_spelling import unit_of_time
from ipdma.data.dates import coded_durations, durations_in, on_date, refuse_dates
from ipdma.data.expression import Expression
from ipdma.data.spelling import as_number
from ipdma.params.data import VariableParams
from ipdma.params.text import some, tidy


class Steps(ABC):
    """A subclass says where the columns come from, and which settings each has."""

    def __init__(self, study: np.ndarray) -> None:
        self._study = study
        self.steps: dict[tuple[str, str], list[int]] = {}
        """By column and action: the number of cells made missing in each study that lost any."""
        self.out_of_range: dict[str, Cells] = {}

    @abstractmethod
    def _input(self, other: str, needed_by: tuple[str, ...]) -> Cells:
        """A column that the last of `needed_by` is derived from."""

    def _unmapped(self, cells: Cells, rows: np.ndarray) -> Cells:
        raise cells.error(rows, "has no entry in `map` for", "Add each, or list it in `missing_codes`.")

    def _cleaned(
        self, cells: Cells, codes: Sequence[str], meaningful: Sequence[str], unit: str | None
    ) -> Cells:
        """Without missing values, and with durations as numbers in `unit`."""
        cells = self._without_codes(cells, codes)
        if (known := unit_of_time(unit)) and cells.is_word.any():
            cells = self._emptied(cells, coded_durations(cells, codes), "Missing-value codes read as missing")
            numbers = durations_in(known, cells)
            if (rows := ~np.isnan(numbers) & ~cells.matches(meaningful)).any():
                self._note(cells.name, f"Durations read in {known}")
                cells = replace(cells.without(rows), numbers=np.where(rows, numbers, cells.numbers))
        words = missing_words(cells, meaningful)
        spellings = sorted(cells.without(~words).words_used())
        return self._emptied(cells, words, f"{some(spellings)} read as missing")

    def _derived(self, name: str, given: VariableParams, needed_by: tuple[str, ...]) -> Cells:
        expression = Expression(given.derive or "")
        inputs = [self._input(other, (*needed_by, name)) for other in expression.names]
        inputs = [self._without_codes(cells, given.missing_codes, name) for cells in inputs]
        return self._evaluated(name, expression, inputs)

    def _evaluated(self, name: str, expression: Expression, inputs: Sequence[Cells]) -> Cells:
        self._note(name, f"Derived as {expression.text}")
        cells = replace(expression.cells(inputs), name=name)
        undefined = cells.empty & ~np.any([given.empty for given in inputs], axis=0)
        self._emptied(cells, undefined, "Undefined results, such as a division by zero, made missing")
        return cells

    def _converted(self, cells: Cells, given: VariableParams) -> Cells:
        if given.map:
            cells = self._mapped(cells, given)
        if given.factor:
            refuse_dates(cells)
            self._note(cells.name, f"Multiplied by {given.factor:g}")
            with np.errstate(over="ignore"):
                numbers = cells.only_numbers() * given.factor
            days_per_unit = cells.days_per_unit and cells.days_per_unit / given.factor
            cells = replace(cells, numbers=numbers, labels={}, days_per_unit=days_per_unit)
        return cells

    def _within_range(self, cells: Cells, given: VariableParams) -> Cells:
        if given.range and (rows := outside(cells, given.range)).any():
            self.out_of_range[cells.name] = cells.without(~rows)
            if given.out_of_range == "missing":
                low, high = given.range
                cells = self._emptied(cells, rows, f"Values outside {low:g} to {high:g} made missing")
        return cells

    def _mapped(self, cells: Cells, given: VariableParams) -> Cells:
        cells = self._without_codes(cells, [code for code, target in given.map.items() if target is None])
        targets = {code: target for code, target in given.map.items() if target is not None}
        if not targets:
            return cells
        found = [(cells.matches([code]), target) for code, target in targets.items()]
        known = np.any([cells.empty, *(rows for rows, _ in found)], axis=0)
        changed = {code_key(code) for code, target in targets.items() if code_key(code) != code_key(target)}
        results = [*targets.values(), *given.levels, *given.scores]
        # Under {1: 0, 2: 1}, a 0 shows that some study is coded the other way, so it must not pass.
        if not changed & set(map(code_key, targets.values())):
            known |= cells.matches(results)
        if lets_numbers_pass(given) and not cells.labels:
            known |= ~cells.is_word
        if not known.all():
            cells = self._unmapped(cells, ~known)
        self._note(cells.name, "Recoded: " + ", ".join(f"{a} as {b}" for a, b in targets.items()))
        untouched = cells.spelt_out() if not all(map(_is_number, targets.values())) else cells
        return replace(untouched.recoded(found), order=tuple(targets.values()))

    def _without_codes(self, cells: Cells, codes: Sequence[str], name: str | None = None) -> Cells:
        for code in dict.fromkeys(codes):
            rows = cells.matches([code]) | on_date(cells, code)
            cells = self._emptied(cells, rows, f'"{code}" read as missing', name)
        return cells

    def _emptied(self, cells: Cells, rows: np.ndarray, action: str, name: str | None = None) -> Cells:
        if rows.any():
            self._note(name or cells.name, action, rows)
        return cells.without(rows)

    def _note(self, name: str, action: str, made_missing: np.ndarray | None = None) -> None:
        counts = self.steps.setdefault((name, tidy(action)), [])
        if made_missing is not None:
            counts += np.unique(self._study[made_missing], return_counts=True)[1].tolist()


def stored_unit(given: VariableParams) -> str | None:
    """The unit of the column as it is read. With a `factor`, `unit` is that of the result."""
    return None if given.factor else given.unit


def lets_numbers_pass(given: VariableParams) -> bool:
    """Whether its `map` only gives numbers to words, as in `{"<5": 2.5}`."""
    targets = {code: target for code, target in given.map.items() if target is not None}
    return not any(map(_is_number, targets)) and all(map(_is_number, targets.values()))


def _is_number(code: str) -> bool:
    return not np.isnan(as_number(code))
