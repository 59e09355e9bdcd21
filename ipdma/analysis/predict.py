"""Risks for new patients from a saved model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ipdma.data.cells import code_key
from ipdma.data.conform import as_levels
from ipdma.data.model_file import SavedModel, load_model
from ipdma.data.patients import Answers, Patients
from ipdma.data.problems import Problems
from ipdma.data.read import read_table
from ipdma.data.roster import SHOWN
from ipdma.data.spelling import number_text
from ipdma.data.table import Table

HOW_TO_ANSWER = (
    "Give --raw {0} for the model to do that, or --derived {0} to take the column as it is. Each takes "
    "several names or `all`; in Python they are raw= and derived=."
)


def predict(
    model: SavedModel | str | Path,
    data: pd.DataFrame | str | Path,
    group: str | None = None,
    level: float | None = None,
    *,
    raw: str | Sequence[str] = (),
    derived: str | Sequence[str] = (),
) -> pd.DataFrame:
    """The data's own columns, then each row's risk with its limits for a new setting, and a status.

    The data hold raw values, which the model derives, maps and converts as its project did. Where a column
    could be either, name it in `raw` or in `derived`, or give one of them "all".

    Further horizons add `risk_<horizon>` and so on. Without `group`, a model with several equations takes
    each row's group from the column that it was separated by.
    """
    model = model if isinstance(model, SavedModel) else load_model(model)
    table = read_table(data if isinstance(data, pd.DataFrame) else Path(data))
    answers = Answers(*([names] if isinstance(names, str) else names for names in (raw, derived)))
    patients = Patients(model, table, np.zeros(len(table), int), answers)
    by_column = group is None and model.group_by is not None and model.group_by in patients
    frame = _predictors(model, table, patients, by_column)
    groups = _groups(model, patients, len(table), group, by_column)

    risks = pd.DataFrame(index=frame.index)
    for horizon in dict.fromkeys(equation.horizon for equation in model.equations):
        limits = pd.DataFrame(np.nan, frame.index, ["risk", "lower", "upper"])
        for name, rows in frame.groupby(groups, observed=True):
            limits.loc[rows.index] = model.predict(rows, str(name), horizon, level)
        risks = risks.join(limits.add_suffix("" if horizon == model.horizon else f"_{horizon:g}"))
    gaps = _listed(frame.isna().assign(**{model.group_by or "group": pd.isna(groups)}), ", ")
    marks = _listed(pd.DataFrame(_marks(model, frame, patients), frame.index), "; ")
    has_risk = risks["risk"].notna()
    risks["status"] = np.select(
        [has_risk & (marks == ""), has_risk, gaps != ""], [SHOWN, marks, "missing " + gaps], "out of range"
    )
    own = {f"{name}_given" if name in risks else name: _as_written(table, name) for name in table.names}
    return pd.concat([pd.DataFrame(own), risks], axis=1)


def _predictors(model: SavedModel, table: Table, patients: Patients, with_group: bool) -> pd.DataFrame:
    """Questions come before any problem that a wrong answer to them would cause."""
    problems, columns = Problems(), {}
    names = [variable.name for variable in model.predictors]
    for name in [*names, str(model.group_by)] if with_group else names:
        with problems.noted():
            patients.column(name)
    if model.derivations.study and model.derivations.study in table:
        patients.ask_about_studies(table.cells(model.derivations.study))
    problems += [f"{question} {HOW_TO_ANSWER.format(name)}" for name, question in patients.questions.items()]
    problems.raise_any()
    for name in patients.columns:
        with problems.noted():
            patients.check_range(name, "Correct it, or check its unit.")
    for variable in model.predictors:
        with problems.noted():
            columns[variable.name] = patients.values(variable, "Correct it.")
    problems.raise_any()
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table)))


def _marks(model: SavedModel, frame: pd.DataFrame, patients: Patients) -> dict[str, np.ndarray]:
    """Each reason to doubt a risk, and the rows that it applies to."""
    marks, others = {}, {variable.name: variable.other for variable in model.predictors}
    for variable in model.predictors:
        if variable.usual_range:
            low, high = map(number_text, variable.usual_range)
            unusual = variable.is_unusual(frame[variable.name].to_numpy())
            own = model.derivations[variable.name]
            marks[
                f"{'derived ' if own.derive or own.factor else ''}{variable.name} outside {low} to {high}"
            ] = unusual
    for name, rows in patients.unnamed.items():
        marks[f"{name} taken as {others[name]}" if others.get(name) else f"{name} unfamiliar"] = rows
    return marks


def _listed(flags: pd.DataFrame, separator: str) -> pd.Series:
    """In each row, the names of the columns that are true."""
    if flags.empty:
        return pd.Series("", flags.index)
    return flags.dot(flags.columns + separator).str.removesuffix(separator)


def _as_written(table: Table, name: str) -> pd.Series:
    """Ids that differ only in case must stay apart."""
    column = table.column(name)
    return pd.Series(table.text(name)) if column.value_labels else column.values.to_pandas()


def _groups(
    model: SavedModel, patients: Patients, size: int, group: str | None, by_column: bool
) -> pd.Categorical:
    """Each row's equation."""
    if by_column:
        cells = patients.column(str(model.group_by))
        return as_levels(cells, model.groups, "The model has no equation for it.")
    named = next((name for name in model.groups if group and code_key(name) == code_key(group)), group)
    return pd.Categorical.from_codes(np.zeros(size, int), [model.equation(named).group])
