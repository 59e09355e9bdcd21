"""Open the files and find each row's study."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells, code_key, merge_spellings
from ipdma.data.history import Step
from ipdma.data.problems import Problems
from ipdma.data.read import read_table
from ipdma.data.stray_rows import without_stray_rows
from ipdma.data.table import Table
from ipdma.errors import DataError
from ipdma.params import Params, limits
from ipdma.params.data import StudyParams, VariableParams
from ipdma.params.text import fold, some, suggestion, tidy

Data: TypeAlias = pd.DataFrame | Table | Path | str
WHOLE_ROWS = "Whole rows"


@dataclass(frozen=True, eq=False)
class Part:
    """Rows of one table that share their settings."""

    table: Table
    parsed: Callable[[str], Cells]
    rows: np.ndarray
    study: np.ndarray
    """Each row's position among all the studies supplied."""
    own: StudyParams

    def cells(self, name: str) -> Cells:
        cells = self.parsed(name)
        return cells if len(self.rows) == len(self.table) else cells.take(self.rows)


@dataclass(frozen=True, eq=False)
class Sources:
    files: tuple[str, ...]
    supplied: dict[str, int]
    """Rows by study, in the order of the data."""
    excluded: dict[str, str]
    """The studies that are in no part, and why."""
    own: dict[str, StudyParams]
    parts: list[Part]
    steps: list[Step]
    """The rows that were nobody's, and the studies that were renamed."""

    def fingerprints(self, rows: np.ndarray) -> np.ndarray:
        """A hash of every cell in these rows, which are counted through the parts in turn."""
        hashes, start = np.zeros(len(rows), np.uint64), 0
        for part in self.parts:
            within = (rows >= start) & (rows < start + len(part.rows))
            if within.any():
                table = part.table.take(part.rows[rows[within] - start])
                cells = pd.DataFrame({name: table.column(name).values.to_pandas() for name in table.names})
                hashes[within] = pd.util.hash_pandas_object(cells, index=False)
            start += len(part.rows)
        return hashes


def open_sources(settings: Params, data: Data | None) -> Sources:
    if data is None and isinstance(settings.data, dict):
        return _a_file_each(settings, settings.data)
    data = settings.data if data is None else data
    assert data is not None and not isinstance(data, dict)
    table = data if isinstance(data, Table) else read_table(data, settings.read)
    column = settings.study or ("study" if isinstance(settings.data, dict) else None)
    table, left_out = without_stray_rows(table, column and source_of(settings, column))
    study, steps = _study_of_rows(table, column, settings), [Step(WHOLE_ROWS, text, ()) for text in left_out]
    steps += [Step(str(column), text, ()) for text in renamings(settings, column)]
    names, codes = list(study.categories), study.codes.astype(np.int32)
    excluded, own = _settings_by_study(settings, names)
    shared = [position for position, name in enumerate(names) if name not in own and name not in excluded]
    groups = [(np.isin(codes, shared), StudyParams())] if shared else []
    groups += [(codes == names.index(name), own[name]) for name in own if name not in excluded]
    parsed = cache(table.cells) if len(groups) > 1 else table.cells
    parts = [Part(table, parsed, np.flatnonzero(rows), codes[rows], given) for rows, given in groups]
    return Sources(
        (table.source,),
        dict(zip(names, np.bincount(codes).tolist(), strict=True)),
        excluded,
        own,
        parts,
        steps,
    )


def _a_file_each(settings: Params, files: Mapping[str, Path]) -> Sources:
    names = [tidy(name) for name in files]
    _check_count(len(names), "`data`")
    if len({fold(name) for name in names if name}) < len(names):
        raise DataError(f"Each study in `data` needs a name of its own, but they are {some(names)}.")
    excluded, own = _settings_by_study(settings, names)
    problems, supplied, parts, steps = Problems(), {}, [], []
    for position, (name, path) in enumerate(zip(names, files.values(), strict=True)):
        given = own.get(name, StudyParams())
        with problems.noted():
            table = read_table(path, settings.read.model_copy(update=given.read.as_given()))
            table, left_out = without_stray_rows(table, None)
            steps += [Step(WHOLE_ROWS, text, (name,)) for text in left_out]
            supplied[name] = size = len(table)
            if name not in excluded:
                parts.append(
                    Part(table, table.cells, np.arange(size), np.full(size, position, np.int32), given)
                )
        if sum(supplied.values()) > limits.ROWS:
            raise DataError(f"The files have more than {limits.ROWS:,} rows in all, which is the limit.")
    problems.raise_any()
    return Sources(
        tuple(dict.fromkeys(path.name for path in files.values())), supplied, excluded, own, parts, steps
    )


def _naming(settings: Params, column: str | None) -> VariableParams:
    given = (each for name, each in settings.variables.items() if column and fold(name) == fold(column))
    return next(given, VariableParams())


def source_of(settings: Params, column: str) -> str:
    return _naming(settings, column).source or column


def renamings(settings: Params, column: str | None) -> list[str]:
    """What the settings of a column of names do to it."""
    given = _naming(settings, column)
    recoded = ", ".join(f"{code} as {target}" for code, target in given.map.items())
    steps = [given.source and f'Taken from the column "{given.source}"', recoded and f"Recoded: {recoded}"]
    return [tidy(step) for step in steps if step]


def names_in(table: Table, column: str, settings: Params) -> pd.Categorical:
    """A column of names after its `source` and `map`. A name that the map does not list stays."""
    given, source = _naming(settings, column), source_of(settings, column)
    if given.derive or given.factor or given.missing_codes or not all(given.map.values()):
        raise DataError(
            f"`{column}` holds names, so it can have only a `source` and a `map` to other names. "
            "To leave a study out, use `exclude_studies`."
        )
    names = table.text(source)
    if not given.map:
        return names
    labels = {code_key(code): label for code, label in table.column(source).value_labels.items()}
    renamed = list(names.categories)
    for code, target in given.map.items():
        spellings = {fold(code), fold(labels.get(code_key(code), code))}
        found = [position for position, name in enumerate(names.categories) if fold(name) in spellings]
        if not found:
            hint = suggestion(code, names.categories) or f" It holds {some(names.categories)}."
            raise DataError(f'The `map` of `{column}` has "{code}", which is not in the column.{hint}')
        for position in found:
            renamed[position] = tidy(str(target))
    return merge_spellings(names.codes, renamed)


def _study_of_rows(table: Table, column: str | None, settings: Params) -> pd.Categorical:
    if column is None:
        return pd.Categorical.from_codes(np.zeros(len(table), np.int8), ["Study"])
    # Counted first, since an id given as the study would take long to spell out. Spellings may yet merge.
    _check_count(len(table.column(source_of(settings, column)).values.unique()) // 4, f"`{column}`")
    study = names_in(table, column, settings)
    _check_count(len(study.categories), f"`{column}`")
    if (unnamed := np.flatnonzero(study.codes < 0)).size:
        raise DataError(
            f"`{column}` names no study in {len(unnamed):,} row(s), first {table.place(unnamed[0])}. "
            "Give every row its study, and remove totals and notes."
        )
    return study


def _check_count(studies: int, where: str) -> None:
    if studies > limits.STUDIES:
        raise DataError(f"{where} names more than {limits.STUDIES:,} studies, which is the limit.")


def _settings_by_study(settings: Params, names: list[str]) -> tuple[dict[str, str], dict[str, StudyParams]]:
    """The reasons for exclusion and the studies' own settings, under the names that the data use."""
    known, problems = {fold(name): name for name in names}, Problems()

    def as_in_data(key: str, given: Iterable[str]) -> dict[str, str]:
        for name in given:
            if fold(name) not in known:
                hint = suggestion(name, names) or f" The studies are {some(names)}."
                problems.append(f"`{key}` names `{name}`, which is not a study in the data.{hint}")
        return {known[fold(name)]: name for name in given if fold(name) in known}

    excluded = as_in_data("exclude_studies", settings.exclude_studies)
    own = as_in_data("studies", settings.studies)
    if len(excluded) == len(names):
        problems.append("`exclude_studies` leaves no study.")
    problems.raise_any()
    return (
        {name: settings.exclude_studies[key] for name, key in excluded.items()},
        {name: settings.studies[key] for name, key in own.items()},
    )
