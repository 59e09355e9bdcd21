"""The columns that a validation's model files need, made from the project's columns as each file says.

A file's column keeps its name, unless the project or another file means something else by it.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd

from ipdma.data.carried import applied_derivations
from ipdma.data.cells import Cells, code_key
from ipdma.data.derivation import Derivation, Derivations
from ipdma.data.harmonise import Harmoniser, declared
from ipdma.data.history import Step
from ipdma.data.kinds import Settled, measurements, settle
from ipdma.data.model_file import load_model
from ipdma.data.patients import DERIVED, Answers, Patients
from ipdma.data.problems import Problems
from ipdma.data.variable import Variable
from ipdma.errors import DataError, IpdmaError
from ipdma.params import Params
from ipdma.params.data import VariableParams
from ipdma.params.expression import quoted_name
from ipdma.params.text import some, tidy
from ipdma.params.validate import PublishedModel

# A category that the model's own data hardly had, and this share of the participants has, is another coding.
MOST_UNNAMED = 0.2


def own_column(name: str, model: str) -> str:
    """What a model file's column is called where its name is taken."""
    return f"{name} ({tidy(model).replace('`', '')})"


class _ProjectColumns:
    """The eligible participants' columns, after the project's own harmonising."""

    def __init__(self, settings: Params, harmoniser: Harmoniser, rows: np.ndarray) -> None:
        self._settings, self._harmoniser, self._rows = settings, harmoniser, rows
        self.study = harmoniser.study[rows]
        self.fetched: list[str] = []

    def __contains__(self, name: str) -> bool:
        return self._harmoniser.can_make(name)

    def declared(self, name: str) -> VariableParams:
        return declared(self._settings, self._harmoniser.parts[0].as_declared(name))

    def cells(self, name: str) -> Cells:
        outcome = self._settings.outcome
        if outcome and name in outcome.columns:
            raise DataError(f"`{name}` is part of the outcome, so it cannot also be a predictor.")
        if name not in self:
            self._harmoniser.parts[0].part.table.column(name)
        self.fetched.append(name)
        return self._harmoniser.column(name).take(self._rows)

    codes = cells


class _File:
    """A model file, applied to the project's columns."""

    def __init__(self, name: str, given: PublishedModel, project: _ProjectColumns) -> None:
        self.name, self._project = name, project
        saved, answers = load_model(given.file or ""), Answers(given.raw, given.derived)
        self.derivations, self.predictors = saved.derivations, list(saved.predictors)
        self.needed = self.derivations.behind(variable.name for variable in self.predictors)
        self._take_the_projects_ranges(answers)
        saved = saved.model_copy(update={"predictors": tuple(self.predictors)})
        self.patients = Patients(saved, project, project.study, answers)
        self._read()
        self.values = self._conformed()

    def meaning(self, column: str) -> tuple:
        """Equal for two files that mean the same by a column."""
        levels = [
            (set(map(code_key, one.levels)), one.other) for one in self.predictors if one.name == column
        ]
        steps = {
            name: self.derivations[name].steps
            for name in self.derivations.behind([column])
            if not {name, column} & self.patients.as_supplied
        }
        return levels, steps, steps and self.derivations.missing_codes

    def _take_the_projects_ranges(self, answers: Answers) -> None:
        """Unless the project's range is of raw values, and the file's of what they become."""
        for name in self.needed:
            own, ours = self.derivations[name], self._project.declared(name)
            is_raw = own.converts and name in self._project and answers.about(name) != DERIVED
            if ours.range and not is_raw:
                limits = {"range": ours.range, "out_of_range": ours.out_of_range}
                self.derivations.columns[name] = own.model_copy(update=limits)
                self.predictors = [
                    one.model_copy(update={"range": ours.range}) if one.name == name else one
                    for one in self.predictors
                ]

    def _read(self) -> None:
        problems = Problems()
        for variable in self.predictors:
            with problems.noted():
                self.patients.column(variable.name)
        for column, question in self.patients.questions.items():
            ours = Derivation(**self._project.declared(column).model_dump())
            too = f" Before the model sees it, this project {ours.description}." if ours.converts else ""
            problems.append(
                f"{question}{too} Beside `file`, write `raw: [{column}]` for the model to do its part, or "
                f"`derived: [{column}]` to take the column as it is."
            )
        problems.raise_any()

    def _conformed(self) -> dict[str, np.ndarray | pd.Categorical]:
        problems, values = Problems(), {}
        advice = "Correct it, or under `variables` give it `missing_codes`, a `map` or a `range` of its own."
        for column in self.patients.columns:
            with problems.noted():
                self.patients.check_range(column, advice)
        for variable in self.predictors:
            with problems.noted():
                values[variable.name] = self.patients.values(
                    variable.model_copy(update={"range": None}), advice
                )
        for name in self.patients.unnamed:
            with problems.noted():
                self._refuse_another_coding(name)
        problems.raise_any()
        return values

    def other(self, name: str) -> str | None:
        """The level of a predictor that takes the categories which the file does not name."""
        return next((variable.other for variable in self.predictors if variable.name == name), None)

    def _refuse_another_coding(self, name: str) -> None:
        """A column that is only read by `derive` may rightly hold many values, but not only new ones."""
        known = ~self.patients.unnamed[name] & ~self.patients.column(name).empty
        share = known.sum() / (known.sum() + self.patients.unnamed[name].sum())
        if share == 0 or (self.other(name) and share < 1 - MOST_UNNAMED):
            levels = [
                level for one in self.predictors if one.name == name and one.other for level in one.levels
            ]
            raise DataError(
                f"it knows `{name}` as {some(levels or self.derivations[name].choices)}, but "
                f"{1 - share:.0%} of the participants have other values. Recode them with the column's `map` "
                "under `variables`."
            )


class FileColumns:
    """`used` are the columns that the project has made for its other purposes."""

    def __init__(
        self,
        settings: Params,
        harmoniser: Harmoniser,
        rows: np.ndarray,
        analysed: np.ndarray,
        used: Collection[str],
        problems: Problems,
    ) -> None:
        self._project = _ProjectColumns(settings, harmoniser, rows)
        files = []
        for name, given in settings.models.items():
            try:
                files += [_File(name, given, self._project)] if given.file else []
            except IpdmaError as error:
                problems.append(f"Model `{name}`: {error}")
        self._ours = applied_derivations(
            settings, [*used, *self._project.fetched], harmoniser, rows[analysed]
        )
        self._taken = self._names_taken(used, files)

        codes = [
            code
            for each in (self._ours, *(file.derivations for file in files))
            for code in each.missing_codes
        ]
        self.derivations = Derivations(study=self._ours.study, missing_codes=tuple(dict.fromkeys(codes)))
        """The project's and the files' together, so that an updated model is whole too."""
        self.derivations.columns.update(self._ours.columns)
        self.cells: dict[str, Cells] = {}
        self.settled: dict[str, Settled] = {}
        """The columns that only files use, as they define them."""
        self.shared: dict[str, Variable] = {}
        """What a file says about a column that the project settles."""
        self.steps: list[Step] = []
        for file in files:
            names: dict[str, str] = {}
            for name in file.needed:
                names[name] = self._add_derivation(file, name, file.derivations[name].reading(names))
            for name in file.patients.unnamed:
                taken = f'taken as "{other}"' if (other := file.other(name)) else "used as they stood"
                self.steps.append(
                    Step(names[name], f"Values that {file.name} does not name were {taken}", ())
                )
            for variable in file.predictors:
                with problems.noted():
                    self._add_predictor(file, variable, names[variable.name])

    def _names_taken(self, used: Collection[str], files: Sequence[_File]) -> set[str]:
        ours = self._ours.columns
        taken = {*used, *(other for column in ours.values() for other in column.inputs)}
        taken |= {name for name in ours if ours[name].steps or self._project.declared(name).is_discrete}
        for file in files:
            taken |= {
                one.source
                for name, one in file.derivations.columns.items()
                if one.source != name and one.source
            }
        for file, other in combinations(files, 2):
            common = set(file.needed) & set(other.needed)
            taken |= {name for name in common if file.meaning(name) != other.meaning(name)}
        return taken

    def _add_derivation(self, file: _File, name: str, own: Derivation) -> str:
        """Returns the column's name in this project."""
        columns, ours, cells = self.derivations.columns, self._ours[name], file.patients.columns.get(name)
        if own.is_date and name in columns and not columns[name].derive:
            columns[name] = columns[name].model_copy(update={"is_date": True, "example": own.example})
        if ours.steps and own.steps == ours.steps and cells and _same(cells, self._project.cells(name)):
            return name
        new = name
        if name in file.patients.as_supplied or not (own.steps or cells):
            # Nothing was done here, but the file may know better than the project what a raw value is.
            knows_better = (own.converts and not ours.converts) or not self.derivations[name].steps
            if knows_better and name not in self.derivations.behind(set(own.inputs) - {name}):
                columns[name] = own
        else:
            new = own_column(name, file.name) if name in self._taken else name
            origin = own.source if own.source and own.source in self._project else name
            if new != name and (name in own.inputs or not own.derive):
                asked_as = Derivation(**own.model_dump(include={"label", "choices", "is_date", "example"}))
                columns[origin] = self.derivations[origin] if self._ours[origin].steps else asked_as
            if not own.derive and (new != name or self._ours[origin].steps):
                own = own.model_copy(update={"source": None, "derive": quoted_name(origin)})
            columns[new] = own.model_copy(update={"stands_for": name}) if new != name else own
        for (column, action), lost in file.patients.steps.items():
            if column == name and Step(new, action, (), tuple(lost)) not in self.steps:
                self.steps.append(Step(new, action, (), tuple(lost)))
        return new

    def _add_predictor(self, file: _File, variable: Variable, name: str) -> None:
        given = self._project.declared(variable.name)
        label = tidy(given.label or variable.label)
        if name in self._taken:
            cells = self._project.cells(name)
            levels = set(map(code_key, settle(cells, given, label).variable.levels))
            if bool(levels) == bool(variable.levels) and levels <= set(map(code_key, variable.levels)):
                self.cells[name] = cells
                self.shared.setdefault(name, variable)
                return
            name = own_column(name, file.name)
            self.derivations.columns[name] = Derivation(
                derive=quoted_name(variable.name), label=label, stands_for=variable.name
            )
        self.cells[name] = cells = replace(file.patients.column(variable.name), name=name)
        own = {"name": name, "label": label if name == variable.name else own_column(label, file.name)}
        values = file.values[variable.name] if variable.levels else measurements(cells)
        self.settled.setdefault(name, Settled(variable.model_copy(update=own), values))


def _same(one: Cells, other: Cells) -> bool:
    return bool((one.equals(other) | (one.empty & other.empty)).all())
