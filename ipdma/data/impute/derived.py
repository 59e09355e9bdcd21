"""Variables that follow from others in the imputation model, and so are computed instead of drawn."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd

from ipdma.data.cohort import Cohort
from ipdma.data.expression import Expression
from ipdma.data.read import read_table


@dataclass(frozen=True)
class Derived:
    """How the expression's results became the column is read off the data, whatever settings did it."""

    expression: Expression
    dtype: pd.CategoricalDtype | None
    codes: pd.Series
    """Of a category, by result."""
    factor: float
    limits: tuple[float, float]

    def values(self, frame: pd.DataFrame) -> np.ndarray | pd.Categorical:
        """Missing where the expression is undefined, or gives a category that nobody has."""
        results = _results(self.expression, frame)
        if self.dtype is None:
            return (results.astype(float) * self.factor).clip(*self.limits)
        codes = np.append(self.codes, -1)[self.codes.index.get_indexer(results)]
        return pd.Categorical.from_codes(codes, dtype=self.dtype)


def find_derived(cohort: Cohort, to_fill: Mapping[str, np.ndarray]) -> dict[str, Derived]:
    """The incomplete variables whose gaps are filled by filling their inputs, each after its inputs."""
    found: dict[str, Derived] = {}
    for name in cohort.variables:
        given = cohort.history.derivations[name]
        if given.derive and name in to_fill and to_fill[name].any():
            expression = Expression(given.derive)
            if all(other in to_fill and other != name for other in expression.names):
                derived = _derived(cohort, name, expression, given.factor or 1, to_fill)
                found |= {name: derived} if derived else {}
    order = TopologicalSorter({name: each.expression.names for name, each in found.items()}).static_order()
    return {name: found[name] for name in order if name in found}


def drawn_inputs(names: Collection[str], derived: Mapping[str, Derived]) -> frozenset[str]:
    """These variables, with each derived one replaced by those that it comes from."""
    return frozenset().union(
        *(
            drawn_inputs(derived[name].expression.names, derived) if name in derived else {name}
            for name in names
        )
    )


def _derived(
    cohort: Cohort, name: str, expression: Expression, factor: float, to_fill: Mapping[str, np.ndarray]
) -> Derived | None:
    """None unless it gives every recorded value back, whatever fills its inputs' gaps.

    A study may have recorded the variable without its inputs, or derive it in another way.
    """
    if not cohort.variables.keys() >= set(expression.names):
        return None
    column, inputs = cohort.frame[name], cohort.frame[list(expression.names)]
    known, lacking = column.notna().to_numpy(), inputs.isna().to_numpy()
    filled = np.column_stack([to_fill[other] for other in inputs])
    if not (lacking.any(axis=1) & (lacking == filled).all(axis=1))[to_fill[name]].all():
        return None
    trial, limits = inputs.ffill().bfill()[known], cohort.variables[name].range or (-np.inf, np.inf)
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes = column.cat.codes[known].groupby(_results(expression, trial)).first()
        derived = Derived(expression, column.dtype, codes, factor, limits)
        return derived if (derived.values(trial) == column[known]).all() else None
    derived = Derived(expression, None, pd.Series(), factor, limits)
    is_numeric = _results(expression, trial).dtype == float
    return derived if is_numeric and np.allclose(derived.values(trial), column[known], atol=0) else None


def _results(expression: Expression, frame: pd.DataFrame) -> np.ndarray:
    """Numbers or, if it gives any word, objects."""
    table = read_table(frame[list(expression.names)])
    cells = expression.cells([table.cells(name) for name in expression.names])
    if not cells.is_word.any():
        return cells.numbers
    return np.where(cells.is_word, np.array(cells.words, object)[cells.word_codes], cells.numbers)
