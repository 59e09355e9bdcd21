"""A saved model's predictors, from columns that may hold raw values or values that are already derived."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells, chosen, code_key
from ipdma.data.conform import check_range, conform, could_be_rare, outside, spelt_as
from ipdma.data.derivation import Derivation
from ipdma.data.harmonise import is_limit
from ipdma.data.model_file import SavedModel
from ipdma.data.steps import Steps, lets_numbers_pass, stored_unit
from ipdma.data.variable import Variable
from ipdma.errors import DataError, ParamsError
from ipdma.params.expression import parse, replacements
from ipdma.params.text import fold, some, suggestion

RAW, DERIVED, ALL = "raw", "derived", "all"


class Supplied(Protocol):
    """The columns at hand: a file's, or those that a project has harmonised."""

    def __contains__(self, name: str) -> bool: ...

    def cells(self, name: str) -> Cells:
        """Raises a `DataError` if there is no such column."""

    def codes(self, name: str) -> Cells:
        """The same, with codes such as 250.10 as they are written."""


@dataclass(frozen=True)
class Answers:
    """The columns that the user says are raw, and those already derived. `all` stands for the rest."""

    raw: Collection[str] = ()
    derived: Collection[str] = ()

    def check(self, columns: Collection[str]) -> None:
        known = {ALL, *map(fold, columns)}
        for name in (*self.raw, *self.derived):
            if fold(name) not in known:
                hint = suggestion(name, columns) or f" It reads {some(columns, 20)}."
                raise ParamsError(
                    f"`{name}` is given as raw or derived, but the model has no such column.{hint}"
                )
            if self._given(name, self.raw) and self._given(name, self.derived):
                raise ParamsError(f"`{name}` cannot be both raw and derived.")

    def by_name(self, name: str) -> str | None:
        if self._given(name, self.raw):
            return RAW
        return DERIVED if self._given(name, self.derived) else None

    def about(self, name: str) -> str | None:
        return self.by_name(name) or self.by_name(ALL)

    @staticmethod
    def _given(name: str, names: Collection[str]) -> bool:
        return fold(name) in map(fold, names)


class Patients(Steps):
    """Where the values leave it open whether a column is raw, and that changes them, it notes a question."""

    def __init__(self, model: SavedModel, supplied: Supplied, study: np.ndarray, answers: Answers) -> None:
        super().__init__(study)
        self._derivations, self._supplied, self._answers = model.derivations, supplied, answers
        self._variables = {variable.name: variable for variable in model.predictors}
        if model.group_by:
            group = Variable(name=model.group_by, label="", kind="categorical", levels=tuple(model.groups))
            self._variables.setdefault(model.group_by, group)
        needed = self._derivations.behind(self._variables)
        answers.check(needed)
        for name in filter(None, (self._derivations[name].stands_for for name in needed)):
            if name in needed and answers.about(name) == DERIVED and not self._derivations[name].converts:
                raise ParamsError(
                    f"The model uses `{name}` in more than one form, so it has to be given raw."
                )
        self._can_be_made: set[str] = set()
        for name in needed:
            if self._has_inputs(name):
                self._can_be_made.add(name)
        self.columns: dict[str, Cells] = {}
        self.as_supplied: set[str] = set()
        """The columns in which the model's steps had nothing to do."""
        self.questions: dict[str, str] = {}
        self.unnamed: dict[str, np.ndarray] = {}
        """For each column, the rows that hold a category which the model does not name."""

    def __contains__(self, name: str) -> bool:
        return name in self._can_be_made or name in self._supplied

    def column(self, name: str) -> Cells:
        """As the model takes it."""
        if name not in self.columns:
            own = self._own(name)
            self.columns[name] = self._within_range(self._read(name), own)
            if own.out_of_range == "missing" and name in self.out_of_range:
                self.as_supplied.discard(name)
            if own.differs_in and (own.map or own.factor) and name not in self.as_supplied:
                self._ask(
                    name,
                    f"The model’s studies recorded `{name}` in different ways. The model {own.description}.",
                )
        return self.columns[name]

    def values(self, variable: Variable, advice: str) -> np.ndarray | pd.Categorical:
        values, unnamed = conform(self.column(variable.name), variable, advice)
        self._note_unnamed(variable.name, unnamed)
        return values

    def check_range(self, name: str, advice: str) -> None:
        own = self._own(name)
        if name in self.out_of_range and own.out_of_range == "error":
            check_range(self.out_of_range[name], own.range, advice)

    def ask_about_studies(self, study: Cells) -> None:
        """For a file that holds rows of the model's own studies, whose settings it does not carry."""
        for name in self.columns:
            if there := [each for each in self._own(name).differs_in if study.matches([each]).any()]:
                self._ask(
                    name,
                    f"In {some(there)}, `{name}` needed settings of its own, which describe a file and are "
                    "not part of the model. Bring those rows into line with the others.",
                )

    def _own(self, name: str) -> Derivation:
        own, variable = self._derivations[name], self._variables.get(name)
        if variable is None:
            return own
        return own.model_copy(update={"levels": variable.levels or own.levels, "unit": variable.unit})

    def _origin(self, name: str) -> str:
        """A column may come under the model's name for it, though its values are still raw."""
        source = self._derivations[name].source
        return source if source and (source in self._supplied or name not in self._supplied) else name

    def _has_inputs(self, name: str) -> bool:
        if inputs := self._derivations[name].inputs:
            return all(name in self._supplied if other == name else other in self for other in inputs)
        return self._origin(name) in self._supplied

    def _read(self, name: str) -> Cells:
        if name not in self._supplied:
            self._require_inputs(name)
            return self._made(name)
        origins = {fold(self._origin(each)) for each in self._derivations.entered([name])}
        return self._under_its_own_name(name) if fold(name) in origins else self._beside_its_inputs(name)

    def _under_its_own_name(self, name: str) -> Cells:
        own, answer, given = self._own(name), self._answers.about(name), self._as_it_stands(name)
        if own.converts and answer == DERIVED and not is_limit(name, own):
            return self._taken(given)
        may_be_derived = own.converts and answer != RAW and self._could_be_result(given)
        question = f"`{name}` could be raw or already derived. The model {own.description}."
        if name not in self._can_be_made and may_be_derived:
            self._ask(name, question)
            return given
        self._require_inputs(name)
        for other in set(own.inputs) - {name}:
            self.column(other)
        try:
            made = self._made(name)
        except DataError:
            if may_be_derived and (name in self._variables or own.map):
                return self._taken(given)
            raise
        if may_be_derived and not self._fits(made):
            return self._taken(given)
        changed = ~given.empty & ~self._alike(made, given)
        if not changed.any():
            if not own.derive:
                self.as_supplied.add(name)
            return made
        if is_limit(name, own):
            # A value that the limit changes cannot have been through it, unless it is what replaces others.
            may_be_derived &= set(given.numbers[changed]) <= set(replacements(parse(own.derive or "")) or ())
        elif name not in self._variables and not made.empty.all():
            may_be_derived &= made.is_word.any() == given.is_word.any()
        if may_be_derived and own.range and (compared := changed & ~made.empty).any():
            # One value outside the declared range may be a slip, but all of them rule a reading out.
            if outside(given, own.range)[compared].all():
                return made
            if outside(made, own.range)[compared].all():
                return self._taken(given)
        if may_be_derived:
            if answer == DERIVED:
                return self._taken(given)
            self._ask(name, question)
        return made

    def _beside_its_inputs(self, name: str) -> Cells:
        answer, given = self._answers.about(name), self._as_it_stands(name)
        if answer == DERIVED or (name not in self._can_be_made and self._answers.by_name(name) != RAW):
            return self._taken(given)
        self._require_inputs(name)
        made = self._made(name)
        if answer == RAW:
            return made
        variable = self._variables.get(name)
        agree = self._alike(made, given) | made.empty | given.empty
        if not (variable and variable.levels):
            agree |= _is_rounded(given.numbers, made.numbers)
        if not agree.all():
            rows = np.flatnonzero(~agree)
            self._ask(
                name,
                f"The data have `{name}` and also what the model makes it from, and the two disagree in "
                f"{len(rows):,} row(s), first {given.place(rows[0])}. "
                f"The model {self._own(name).description}.",
            )
        if (made.empty & ~given.empty).any():
            self._note(name, "Taken as supplied where it could not be derived")
            return chosen(name, [made, given], made.empty.astype(int))
        return made

    def _alike(self, made: Cells, given: Cells) -> np.ndarray:
        """The rows in which the model could not tell the two apart."""
        variable = self._variables.get(made.name)
        if variable and variable.levels and self._fits(made) and self._fits(given):
            return conform(made, variable)[0] == conform(given, variable)[0]
        return made.equals(given) | made.spelt_out().equals(given.spelt_out())

    def _fits(self, cells: Cells) -> bool:
        """Whether a predictor can hold such values, its range apart."""
        try:
            if variable := self._variables.get(cells.name):
                conform(cells, variable.model_copy(update={"range": None}))
        except DataError:
            return False
        return True

    def _could_be_result(self, given: Cells) -> bool:
        own, variable = self._own(given.name), self._variables.get(given.name)
        if own.factor and given.is_word.any():
            return False
        if any(own.map.values()) and not own.factor:
            results = given.empty | given.matches([*filter(None, own.map.values()), *own.levels])
            if lets_numbers_pass(own):
                results |= ~given.is_word
            if variable and variable.other:
                results |= ~given.matches(own.map)
            if not results.all():
                return False
        return self._fits(given)

    def _require_inputs(self, name: str) -> None:
        own = self._own(name)
        if own.derive and name not in self._can_be_made:
            lacking = [other for other in own.inputs if other not in self]
            if lacking != [name]:
                raise DataError(
                    f"The model makes `{name}` as {own.derive}, but the data lack {some(lacking)}. "
                    f"Add that, or `{name}` as it is derived."
                )

    def _made(self, name: str) -> Cells:
        own = self._own(name)
        if own.derive:
            return self._converted(self._derived(name, own, ()), own)
        if (origin := self._origin(name)) != name:
            self._note(name, f'Taken from the column "{origin}"')
        return self._converted(self._stored(name, origin, own), own)

    def _input(self, other: str, needed_by: tuple[str, ...]) -> Cells:
        name, own = needed_by[-1], self._own(other)
        as_recorded = Derivation(unit=own.unit if is_limit(other, own) else None)
        cells = self._stored(name, name, as_recorded) if other == name else self.column(other)
        is_predictor = other != name and other in self._variables
        if own.choices and not is_predictor and (other == name or not own.map) and not own.levels:
            known = cells.matches([*own.choices, *own.choices.values(), *own.missing_codes])
            self._note_unnamed(other, ~known & ~cells.empty)
        return cells

    def _stored(self, name: str, origin: str, own: Derivation) -> Cells:
        everywhere = self._derivations.missing_codes if name in self._derivations.columns else ()
        cells = self._as_supplied(name, origin)
        meaningful = (*own.levels, *self._derivations[name].levels, *own.map)
        cells = self._cleaned(cells, (*everywhere, *own.missing_codes), meaningful, stored_unit(own))
        return _by_label(cells, self._derivations[name].choices)

    def _as_supplied(self, name: str, origin: str) -> Cells:
        as_written = name in self._variables and self._variables[name].as_written
        return replace((self._supplied.codes if as_written else self._supplied.cells)(origin), name=name)

    def _as_it_stands(self, name: str) -> Cells:
        own = self._own(name)
        cells = self._as_supplied(name, name)
        return spelt_as(own.levels, self._cleaned(cells, (), (*own.levels, *own.map), stored_unit(own)))

    def _taken(self, given: Cells) -> Cells:
        """In place of whatever was tried."""
        name = given.name
        self.steps = {step: counts for step, counts in self.steps.items() if step[0] != name}
        self.unnamed.pop(name, None)
        self.as_supplied.add(name)
        if self._own(name).converts:
            self._note(name, "Taken as already derived")
        return given

    def _unmapped(self, cells: Cells, rows: np.ndarray) -> Cells:
        variable, own = self._variables.get(cells.name), self._own(cells.name)
        known = list(dict.fromkeys([*own.map, *own.levels]))
        if not (variable and variable.other and could_be_rare(cells, rows, list(own.map))):
            raise cells.error(rows, f"takes the values {some(known)}, but holds", "Correct it.")
        self._note_unnamed(cells.name, rows)
        return replace(cells.recoded([(rows, variable.other)]), labels=cells.labels)

    def _note_unnamed(self, name: str, rows: np.ndarray) -> None:
        if rows.any():
            self.unnamed[name] = rows | self.unnamed.get(name, False)

    def _ask(self, name: str, question: str) -> None:
        """An open question about one of its inputs comes first, since it may settle this one."""
        if not self._answers.about(name) and not self.questions.keys() & self._derivations.behind([name]):
            self.questions[name] = question


def _by_label(cells: Cells, choices: Mapping[str, str]) -> Cells:
    """Where the model's data had labelled codes, a label finds its code, whatever code this file gives it."""
    labels = {code_key(code): label for code, label in choices.items() if label != code}
    found = [(cells.matches([label]), code) for code, label in labels.items()]
    if not any(rows.any() for rows, _ in found):
        return cells
    # The model holds no label for a rare code, which has to stay a code.
    known = set(map(code_key, labels.values()))
    further = {
        code: text
        for code, text in cells.labels.items()
        if code not in labels and code_key(text) not in known
    }
    cells = replace(cells, labels={code: text for code, text in cells.labels.items() if code not in further})
    return replace(cells.spelt_out().recoded(found), labels=labels | further)


def _is_rounded(given: np.ndarray, exact: np.ndarray) -> np.ndarray:
    """Where a stored column is the exact one, to the decimals that it was stored with."""
    known, size = given[~np.isnan(given)], np.nanmax(np.abs(exact), initial=0)
    decimals = next((digits for digits in range(6) if (known.round(digits) == known).all()), None)
    slack = 0 if decimals is None else min(0.5 * 10.0**-decimals, size / 40)
    return np.abs(given - exact) <= slack + 1e-6 * np.abs(exact)
