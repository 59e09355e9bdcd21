"""Give each column the same name, codes and unit in every study, and keep a record of how."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.data.cells import HAS_TWINS, NO, YES, Cells, code_key, has_numbers_as_labels, has_twins, stack
from ipdma.data.comparisons import unmatched
from ipdma.data.dates import check_unit
from ipdma.data.expression import Expression
from ipdma.data.history import Step
from ipdma.data.problems import Problems
from ipdma.data.sources import Part, Sources
from ipdma.data.spelling import number_text
from ipdma.data.steps import Steps, stored_unit
from ipdma.errors import DataError
from ipdma.params import Params, limits
from ipdma.params.data import Harmonising, VariableParams
from ipdma.params.expression import compared_with, parse, replacements
from ipdma.params.text import fold, some


def declared(settings: Params, name: str) -> VariableParams:
    """A column's settings over all studies."""
    given = settings.predictors.get(name) or settings.variables.get(name) or VariableParams()
    outcome = settings.outcome
    if outcome and outcome.time_unit and name in (outcome.time, outcome.entry):
        return given.model_copy(update={"unit": outcome.time_unit})
    return _overruled(given, outcome) if outcome and name == outcome.column else given


def _overruled(given: VariableParams, own: Harmonising) -> VariableParams:
    changes = {key: value for key, value in own.as_given().items() if key in Harmonising.model_fields}
    origin = {"source": own.source, "derive": own.derive} if own.source or own.derive else {}
    codes = {"missing_codes": (*given.missing_codes, *own.missing_codes)}
    return given.model_copy(update=changes | origin | codes)


def is_limit(name: str, given: VariableParams) -> bool:
    """Whether the settings only hold the column's own value within limits, as `min(sysbp, 120)` does."""
    if not given.derive or given.factor or any(given.map.values()):
        return False
    parsed = parse(given.derive)
    if [fold(other) for other in parsed.names] != [fold(name)]:
        return False
    return replacements(parsed) is not None and not compared_with(given.derive, parsed.names[0])


def _unlabelled(cells: Cells, rows: np.ndarray, labels: Mapping[str, str]) -> DataError:
    meanings = some(f"{code} is {label}" for code, label in labels.items())
    advice = f"In another file, {meanings}. Say what they mean here, in the study's `map`."
    return cells.error(rows, "has no label for", advice)


class Harmoniser:
    """Columns over all the included studies, with the parts' rows one after the other."""

    def __init__(self, settings: Params, sources: Sources) -> None:
        self.study_names = np.array(list(sources.supplied), object)
        self.parts = [PartHarmoniser(settings, part, sources.parts) for part in sources.parts]
        self.study = np.concatenate([part.study for part in sources.parts])

    def column(self, name: str) -> Cells:
        columns = [part.column(name) for part in self.parts]
        cells = stack(name, columns)
        self.parts[0].refuse_codes_beside_categories(cells, columns)
        for part, own in zip(self.parts, columns, strict=True):
            if cells.labels and not part.has_agreed_codes(own, cells):
                return replace(cells, labels={})
        return cells

    def out_of_range(self, name: str) -> Cells:
        """The values outside the column's `range`; all other cells are empty."""
        return stack(name, [part.out_of_range.get(name) or part.nothing(name) for part in self.parts])

    def with_values_out_of_range(self) -> list[str]:
        return list(dict.fromkeys(name for part in self.parts for name in part.out_of_range))

    def blank(self) -> Cells:
        """A column that holds only each row's place."""
        return stack("", [part.nothing("") for part in self.parts])

    def requested(self) -> set[str]:
        return {name for part in self.parts for name in part.requested}

    def in_some_file(self, name: str) -> bool:
        return any(name in part.part.table for part in self.parts)

    def can_make(self, name: str) -> bool:
        """Whether a file has the column, or the settings say where it comes from."""
        first = self.parts[0]
        given: list[Harmonising] = [declared(first.settings, first.as_declared(name))]
        given += [part.own(part.as_declared(name)) for part in self.parts]
        return any(one.source or one.derive for one in given) or self.in_some_file(name)

    def unmatched_words(self, problems: Problems) -> list[Step]:
        """Each expression is judged over all the studies that it was applied to."""
        steps = []
        for text, name in dict.fromkeys(key for part in self.parts for key in part.compared):
            parts = [part for part in self.parts if (text, name) in part.compared]
            cells, settings = stack(name, [part.compared[text, name] for part in parts]), parts[0].settings
            studies = tuple(study for part in parts for study in self.study_names[part.studies])
            with problems.noted():
                if note := unmatched(text, name, cells, declared(settings, parts[0].as_declared(name))):
                    steps.append(Step(name, note, () if parts == self.parts else studies))
        return steps

    def file_label(self, name: str) -> str | None:
        return next(filter(None, (part.file_labels.get(name) for part in self.parts)), None)

    def never_found(self) -> dict[str, str]:
        """A message for each column that was looked for and is in no file."""
        found = {fold(name) for part in self.parts for name in part.found}
        absent = {name: why for part in reversed(self.parts) for name, why in part.absent.items()}
        return {name: why for name, why in absent.items() if fold(name) not in found}

    def steps(self) -> list[Step]:
        where: dict[tuple[str, str], list[PartHarmoniser]] = {}
        for part in self.parts:
            for step in part.steps:
                where.setdefault(step, []).append(part)
        steps = []
        for step, parts in where.items():
            names = [name for part in parts for name in self.study_names[part.studies]]
            lost = tuple(count for part in parts for count in part.steps[step])
            steps.append(Step(*step, () if len(parts) == len(self.parts) else tuple(names), lost))
        return steps


class PartHarmoniser(Steps):
    def __init__(self, settings: Params, part: Part, all_parts: Sequence[Part] = ()) -> None:
        super().__init__(part.study)
        self.settings, self.part, self._all_parts = settings, part, all_parts
        self.studies = np.flatnonzero(np.bincount(part.study))
        self.raw: dict[str, Cells] = {}
        """The columns that were read from the file, before `derive`, `map` and `factor`."""
        self.file_labels: dict[str, str | None] = {}
        self.requested: set[str] = set()
        self.found: set[str] = set()
        self.absent: dict[str, str] = {}
        self.compared: dict[tuple[str, str], Cells] = {}
        """By expression and name, the columns that are tested for a value."""
        self._done: dict[str, Cells] = {}

    def column(self, name: str, needed_by: tuple[str, ...] = ()) -> Cells:
        name = self.as_declared(name)
        if name in needed_by:
            raise DataError(f"`derive` goes round in a circle: {' needs '.join([*needed_by, name])}.")
        if len(needed_by) > limits.DERIVATION_DEPTH:
            raise DataError(
                f"`{needed_by[0]}` is derived in over {limits.DERIVATION_DEPTH} steps, the limit."
            )
        self.requested.add(name)
        if name not in self._done:
            self._done[name] = self._harmonised(name, needed_by)
        return self._done[name]

    def condition(self, text: str) -> np.ndarray:
        expression = Expression(text)
        inputs = [self.column(name) for name in expression.names]
        self._check_inputs(expression, inputs, any(each.keep == text for each in self.settings.eligibility))
        return expression.condition(inputs)

    def as_declared(self, name: str, known: Collection[str] = ()) -> str:
        """`age` means the declared `Age`, with its settings, unless it is another column of the file."""
        known, in_file = known or self.settings.declared_columns(), self.part.table.names
        for other in () if name in known else known:
            if fold(other) == fold(name):
                given = declared(self.settings, other)
                is_another = name in in_file and (other in in_file or given.source or given.derive)
                return name if is_another else other
        return name

    def nothing(self, name: str) -> Cells:
        rows, place = self.part.rows, self.part.table.place
        return Cells.of_numbers(name, lambda row: place(rows[row]), np.broadcast_to(np.nan, len(rows)))

    def own(self, name: str) -> Harmonising:
        return self.part.own.variables.get(name, Harmonising())

    def refuse_codes_beside_categories(self, pooled: Cells, columns: Sequence[Cells]) -> None:
        """Labelled 1 and 2 in one file, with 0 and 1 in another, would make a measurement from 0 to 2."""
        shared, outcome = declared(self.settings, self.as_declared(pooled.name)), self.settings.outcome
        if (
            not pooled.labels
            or shared.type
            or shared.is_discrete
            or (outcome and pooled.name == outcome.column)
        ):
            return
        rows = ~np.isnan(pooled.numbers) & ~pooled.matches(pooled.labels)
        if rows.any() and any(own.is_all_labelled() for own in columns):
            raise _unlabelled(pooled, rows, pooled.labels)

    def has_agreed_codes(self, own: Cells, pooled: Cells) -> bool:
        """Whether the other files' labels can stand for this one's codes. If not, all stay codes.

        That is an error where the labels alone make the column categories, which may be coded either way.
        """
        name, given = pooled.name, self.own(self.as_declared(pooled.name))
        foreign = [code for code in pooled.labels if code not in own.labels]
        says_the_same = [
            code
            for code in foreign
            for words in (YES, NO)
            if {code, code_key(pooled.labels[code])} <= {*words}
        ]
        rows = replace(own, labels={}).matches(set(foreign) - set(says_the_same))
        if given.derive or any(given.map.values()) or not rows.any():
            return True
        codes = set(map(number_text, pd.unique(pooled.numbers[~np.isnan(pooled.numbers)])))
        shared, is_named = declared(self.settings, self.as_declared(name)), self._outcome_codes(name)
        is_reversed = fold(pooled.labels.get("0", "")) in YES
        is_plain = codes <= {"0", "1"} or shared.type or shared.is_discrete or is_named
        if codes <= {*pooled.labels} and (is_reversed or not is_plain):
            raise _unlabelled(own, rows, pooled.labels)
        self._note(name, "Codes have no labels here, so those of other files were not used")
        return False

    def _harmonised(self, name: str, needed_by: tuple[str, ...]) -> Cells:
        shared, own = declared(self.settings, name), self.own(name)
        given = _overruled(shared, own)
        self._check_spellings(name, given)
        # A limit belongs to the model, so it follows whatever a study's file needs to reach its unit.
        limit_last = is_limit(name, shared) and not own.derive and (own.source or own.map or own.factor)
        if given.derive and not limit_last:
            cells = self._derived(name, given, needed_by)
        else:
            if own.source:
                self.part.table.column(own.source)
            cells = self._stored(name, given.source or name, given)
            if given.map and not own.map:
                targets = {code_key(code): target for code, target in given.map.items() if target}
                self._check_codes(cells, given.map, "`map`", [targets, *self._labels_elsewhere(name)])
        cells = self._converted(cells, given)
        if limit_last:
            cells = self._evaluated(name, Expression(shared.derive or ""), [cells])
        check_unit(cells, given.unit)
        return self._within_range(cells, given)

    def _stored(self, name: str, source: str, given: VariableParams) -> Cells:
        try:
            column = self.part.table.column(source)
        except DataError as error:
            if source in self.part.table:
                raise
            self.absent[source] = str(error)
            self._note(name, f'Missing throughout, since the file has no column "{source}"')
            return self.nothing(name)
        self.found.add(source)
        self.file_labels[name] = column.label
        if source != name:
            self._note(name, f'Taken from the column "{source}"')
        if column.coded_missing is not None and (coded := column.coded_missing[self.part.rows]).any():
            self._note(name, "The file’s own missing-value codes read as missing", coded)
        if self._is_as_written(name, source, given):
            self._note(name, "Codes kept as written, since some differ only in a last 0")
            cells = replace(self.part.table.codes(source).take(self.part.rows), name=name)
        else:
            cells = replace(self.part.cells(source), name=name)
        if has_numbers_as_labels(column.labels):
            self._note(name, "Labels read in place of their codes, since some are numbers")
        shared = (*self.settings.missing_codes, *declared(self.settings, name).missing_codes)
        self._check_codes(cells, shared, "`missing_codes`", self._labels_elsewhere(name))
        everywhere = (*self.settings.missing_codes, *self.part.own.missing_codes)
        meaningful = (*given.levels, *given.scores, *given.map, *self._outcome_codes(name))
        self.raw[name] = self._cleaned(
            cells, (*everywhere, *given.missing_codes), meaningful, stored_unit(given)
        )
        return self.raw[name]

    def _check_spellings(self, name: str, given: VariableParams) -> None:
        """Refuse settings that would be passed over, since case tells neither columns nor values apart."""
        for other, theirs in self.settings.variables.items():
            is_alike = other != name and fold(other) == fold(name)
            is_made = given.source or given.derive or theirs.derive
            if is_alike and not is_made and not {name, other} <= {*self.part.table.names}:
                raise DataError(f"`{name}` and `variables.{other}` are one column. Spell them alike.")
        last = {fold(code): target for code, target in given.map.items()}
        if lost := [
            code for code, target in given.map.items() if fold(target or "") != fold(last[fold(code)] or "")
        ]:
            raise DataError(f"The `map` of `{name}` has two targets for {some(lost)}, since case is ignored.")

    def _labels_elsewhere(self, name: str, derived: str = "") -> Iterator[Mapping[str, str]]:
        """Those of the studies that recode neither the column nor what is derived from it."""
        for part in self._all_parts:
            own, result = (part.own.variables.get(each, Harmonising()) for each in (name, derived))
            source = own.source or declared(self.settings, name).source or name
            recodes = result.source or any(each.derive or any(each.map.values()) for each in (own, result))
            if part is not self.part and source in part.table and not recodes:
                yield part.table.column(source).labels

    def _check_codes(
        self,
        cells: Cells,
        codes: Iterable[str],
        setting: str,
        others: Iterable[Mapping[str, str]],
        *,
        in_both: bool = True,
    ) -> None:
        """Refuse a setting for all studies that names a code whose label has another code elsewhere.

        With `in_both`, only where the code itself means something else there.
        """
        named = {code: cells.labels[code] for code in map(code_key, codes) if code in cells.labels}
        for other in others if named else ():
            for code, label in named.items():
                theirs = [key for key in other if fold(other[key]) == fold(label)]
                is_disputed = theirs and code not in theirs and (code in other or not in_both)
                if is_disputed and (rows := cells.matches([code])).any():
                    raise cells.error(
                        rows,
                        f'labels as "{label}" the code',
                        f"Elsewhere that is {theirs[0]}, so {setting} cannot go by the codes. Name the "
                        "labels instead, or give the study its own `map`.",
                    )

    def _check_inputs(
        self, expression: Expression, inputs: Sequence[Cells], is_shared: bool, derived: str = ""
    ) -> None:
        for name, cells in zip(expression.names, inputs, strict=True):
            codes = compared_with(expression.text, name)
            if codes:
                self.compared[expression.text, name] = cells
            quoted = [code for code in codes if re.search(rf"""{re.escape(code)}["']""", expression.text)]
            source = self.own(cells.name).source or declared(self.settings, cells.name).source or cells.name
            if (cells.is_as_written() and declared(self.settings, cells.name).is_discrete) or (
                quoted and self.part.table.has_twin_codes(source, quoted)
            ):
                raise DataError(HAS_TWINS.format(name))
            if is_shared:
                others = self._labels_elsewhere(cells.name, derived)
                self._check_codes(cells, codes or cells.labels, f"`{expression.text}`", others, in_both=False)

    def _evaluated(self, name: str, expression: Expression, inputs: Sequence[Cells]) -> Cells:
        own = self.own(name)
        self._check_inputs(expression, inputs, not (own.derive or own.map), name)
        return super()._evaluated(name, expression, inputs)

    def _is_as_written(self, name: str, source: str, given: VariableParams) -> bool:
        """For categories in which any file, or the settings, tell 250.1 from 250.10."""
        if has_twins(given.map) or (given.map and self.part.table.has_twin_codes(source, given.map)):
            raise DataError(HAS_TWINS.format(name))
        if not (given.is_discrete or self._outcome_codes(name)) or any(given.map.values()):
            return False
        sources = [
            (part.table, part.own.variables.get(name, given).source or source) for part in self._all_parts
        ]
        tables = dict.fromkeys([(self.part.table, source), *sources])
        return has_twins(given.levels or given.scores or self._outcome_codes(name)) or any(
            table.has_twin_codes(each) for table, each in tables
        )

    def _outcome_codes(self, name: str) -> tuple[str, ...]:
        outcome = self.settings.outcome
        if not outcome or name != outcome.column:
            return ()
        return (*outcome.event, *outcome.non_event, *outcome.censored, *outcome.competing)

    def _input(self, other: str, needed_by: tuple[str, ...]) -> Cells:
        name = needed_by[-1]
        # A column that is derived from itself starts from the file.
        if self.as_declared(other) == name:
            shared = declared(self.settings, name)
            return self._stored(
                name, name, VariableParams(unit=shared.unit if is_limit(name, shared) else None)
            )
        return self.column(other, needed_by)
