"""Study-level facts: declared for each study, listed in a file, or constant within each study's rows."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells
from ipdma.data.kinds import categories
from ipdma.data.read import read_table
from ipdma.errors import DataError
from ipdma.params import Params
from ipdma.params.data import StudyParams
from ipdma.params.text import fold, some

Facts = dict[str, dict[str, str | float | None]]
"""By name and study."""


def wanted_facts(settings: Params) -> list[str]:
    listed = () if isinstance(settings.study_facts, Path) else settings.study_facts
    return list(
        dict.fromkeys(filter(None, [*listed, *settings.study_covariates, settings.model.separate_by]))
    )


def declared_facts(settings: Params, own: Mapping[str, StudyParams], studies: list[str]) -> Facts:
    """The facts in the file and in `studies`, which overrules it."""
    texts: Facts = {}
    if isinstance(settings.study_facts, Path):
        texts = _from_file(settings.study_facts, settings.study, studies)
    for study, given in own.items():
        for name, value in given.facts.items():
            known = next((other for other in texts if fold(other) == fold(name)), name)
            texts.setdefault(known, {})[study] = value
    spelling = {fold(name): name for name in wanted_facts(settings)}
    return {spelling.get(fold(name), name): values for name, values in texts.items()}


def as_series(facts: Facts, studies: list[str]) -> dict[str, pd.Series]:
    """Each fact as numbers, or else as words."""
    if not facts:
        return {}
    table = read_table(pd.DataFrame(facts, index=studies, dtype=object))
    columns, index = {name: _values(table.values(name)) for name in facts}, pd.Index(studies, dtype=object)
    return {name: pd.Series(values, index, values.dtype) for name, values in columns.items()}


def _from_file(path: Path, study_column: str | None, studies: list[str]) -> Facts:
    table = read_table(path)
    key = next((name for name in table.names if fold(name) == fold(study_column or "study")), table.names[0])
    known = {fold(study): study for study in studies}
    rows = {row: known[fold(name)] for row, name in enumerate(table.text(key)) if fold(str(name)) in known}
    if not rows or len(set(rows.values())) < len(rows):
        raise DataError(
            f"{path.name} needs one row for each study, named in `{key}` as in the data: {some(studies)}."
        )
    facts = {name: categories(table.values(name)) for name in table.names if name != key}
    return {name: {study: values[row] for row, study in rows.items()} for name, values in facts.items()}


def constant_within(cells: Cells, study: pd.Categorical) -> dict[str, str | float | None]:
    """Each study's one value."""
    values = categories(cells).codes if cells.is_word.any() else cells.numbers
    rows = pd.DataFrame({"study": study.codes, "value": values})[~cells.empty].drop_duplicates()
    if len(varying := rows["study"][rows["study"].duplicated()].unique()):
        raise DataError(
            f"`{cells.name}` should have one value for each study, but varies within "
            f"{some(study.categories[varying])}. Declare it under `studies` as a fact, or leave it out."
        )
    values = _values(cells.take(rows.index.to_numpy()))
    return dict(zip(study.categories[rows["study"]], values, strict=True))


def _values(cells: Cells) -> np.ndarray:
    cells = cells.spelt_out()
    return np.asarray(categories(cells), object) if cells.is_word.any() else cells.numbers
