"""Imputations made elsewhere: completed copies of the data, read and harmonised as the data are."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd

from ipdma.data.cohort import Cohort, Filling
from ipdma.data.load import load_cohort
from ipdma.data.read import read_table
from ipdma.data.table import Table
from ipdma.errors import DataError
from ipdma.params import Params
from ipdma.params.text import some

# Software that saves imputations may round the observed numbers to single precision.
SAME_NUMBER = 1e-6


def supplied_fillings(
    cohort: Cohort, settings: Params, to_fill: Mapping[str, np.ndarray]
) -> Iterator[Filling]:
    for name, table in _copies(settings):
        try:
            yield _filling(cohort, load_cohort(settings, table), to_fill)
        except DataError as error:
            raise DataError(f"The imputations in {name} cannot be used. {error}") from error


def _copies(settings: Params) -> Iterator[tuple[str, Table]]:
    column, n_files = settings.missing.imputation_column, len(settings.missing.imputed_data)
    for path in settings.missing.imputed_data:
        table = read_table(path, settings.read)
        if column not in table:
            if n_files == 1:
                raise DataError(
                    f"{path.name} has no column `{column}` to number its imputations. Name that column in "
                    "`missing.imputation_column`, or give a file for each imputation."
                )
            yield path.name, table
            continue
        numbers = table.numbers(column)
        if np.isnan(numbers).any():
            raise DataError(f"`{column}` is empty in {table.place(int(np.isnan(numbers).argmax()))}.")
        for number in np.unique(numbers[numbers != 0]):
            yield f"copy {number:g} of {path.name}", table.take(numbers == number)


def _filling(cohort: Cohort, copy: Cohort, to_fill: Mapping[str, np.ndarray]) -> Filling:
    rows, filling = _matching_rows(cohort, copy), {}
    for name, wanted in to_fill.items():
        original = cohort.frame[name]
        gaps = original.isna().to_numpy()
        completed = copy.frame[name].iloc[rows]
        if name in cohort.variables and (other := cohort.variables[name].other):
            # Imputed values can make a rare category common enough to keep its name in the copy.
            is_known = completed.isna() | completed.isin(original.cat.categories)
            completed = completed.astype(object).where(is_known, other).astype("category")
        ours, theirs = _comparable(name, original, completed)
        changed = ~gaps & ~np.isclose(theirs, ours, rtol=SAME_NUMBER, atol=0)
        _refuse(cohort, changed, f"`{name}` differs from the data", "Keep the rows in the order of the data.")
        _refuse(
            cohort, wanted & cohort.analysed & np.isnan(theirs), f"`{name}` is still missing", "Fill them."
        )
        if wanted.any():
            values = np.where(wanted, theirs, np.nan)[gaps]
            discrete = isinstance(original.dtype, pd.CategoricalDtype)
            filling[name] = np.nan_to_num(values, nan=-1).astype(np.int16) if discrete else values
    return filling


def _matching_rows(cohort: Cohort, copy: Cohort) -> np.ndarray:
    """The copy's rows in the cohort's order: the studies may come in any order, but not their rows."""
    ours, theirs = (pd.Series(each.study).value_counts().rename(str) for each in (cohort, copy))
    difference = ours.sub(theirs, fill_value=0)
    if difference.any():
        raise DataError(
            "The number of eligible participants differs from the data in "
            f"{some(difference.index[difference != 0])}. Each copy needs the same rows, less any that only "
            "imputation makes eligible."
        )
    return np.argsort(copy.study.set_categories(cohort.study.categories).codes, kind="stable")


def _comparable(name: str, original: pd.Series, completed: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Both as numbers or as the original's codes, with NaN for a gap."""
    ours, theirs = (isinstance(column.dtype, pd.CategoricalDtype) for column in (original, completed))
    if not ours and not theirs:
        return original.to_numpy(float), completed.to_numpy(float)
    if ours != theirs or (completed.notna() & ~completed.isin(original.cat.categories)).any():
        raise DataError(f"`{name}` has other categories than in the data. Impute categories as such.")
    codes = completed.cat.set_categories(original.cat.categories).cat.codes
    return original.cat.codes.to_numpy(float), codes.where(codes >= 0).to_numpy(float)


def _refuse(cohort: Cohort, rows: np.ndarray, problem: str, remedy: str) -> None:
    if rows.any():
        raise DataError(
            f"{problem} in {rows.sum():,} row(s) of {some(cohort.study[rows].unique())}. {remedy}"
        )
