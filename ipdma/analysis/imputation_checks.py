"""Two checks of the imputations: their convergence, and their distribution beside the observed one."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.impute import Imputed
from ipdma.data.roster import SHOWN
from ipdma.data.variable import Variable

# Fewer make no distribution.
FEWEST_VALUES = 20
MOST_BINS, FEWEST_IN_A_TAIL = 12, 5


@dataclass(frozen=True, repr=False)
class ImputationChecks(Result):
    table: pd.DataFrame
    """variable, level or the bin's lower and upper edge, observed and imputed (shares), status."""
    traces: pd.DataFrame
    """variable, imputation, iteration, mean."""
    variables: tuple[Variable, ...]
    """Those that are checked."""
    too_few: tuple[str, ...]
    """The labels of those with too few observed or imputed values to show."""
    observed: dict[str, np.ndarray]
    """The counts behind each variable's observed shares."""


def check_imputations(imputed: Imputed) -> ImputationChecks:
    """Among the analysed participants, over all studies."""
    cohort = imputed.cohort
    first = cohort.fillings[0]
    checked, too_few, edges = [], [], {}
    for name, variable in cohort.variables.items():
        if name not in first or name not in imputed.plan.needed:
            continue
        observed, filled = _observed(cohort, name), _filled(cohort, name, first[name])
        if min(len(observed), len(filled)) >= FEWEST_VALUES:
            checked.append(variable)
            edges[name] = _edges(variable, observed)
        elif len(filled):
            too_few.append(variable.label)

    counts = {name: np.zeros(len(cuts) + 1) for name, cuts in edges.items()}
    for filling in cohort.fillings if checked else ():
        for name, cuts in edges.items():
            counts[name] += _histogram(_filled(cohort, name, filling[name]), cuts)
    recorded = {name: _histogram(_observed(cohort, name), cuts) for name, cuts in edges.items()}
    tables = [_comparison(v, edges[v.name], recorded[v.name], counts[v.name]) for v in checked]
    traces = [
        (name, number + 1, iteration + 1, float(f"{mean:.4g}"))
        for name in edges
        if name in imputed.traces
        for (number, iteration), mean in np.ndenumerate(imputed.traces[name])
    ]
    return ImputationChecks(
        pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(),
        pd.DataFrame(traces, columns=["variable", "imputation", "iteration", "mean"]),
        tuple(checked),
        tuple(too_few),
        recorded,
    )


def _observed(cohort: Cohort, name: str) -> np.ndarray:
    column = cohort.frame[name]
    values = column if cohort.variables[name].kind == "continuous" else column.cat.codes
    return values.to_numpy()[cohort.analysed & column.notna().to_numpy()]


def _filled(cohort: Cohort, name: str, values: np.ndarray) -> np.ndarray:
    values = values[cohort.analysed[cohort.frame[name].isna().to_numpy()]]
    return values[~np.isnan(values) if cohort.variables[name].kind == "continuous" else values >= 0]


def _edges(variable: Variable, observed: np.ndarray) -> np.ndarray:
    """Round numbers well inside the range; the outer bins are open. A level's code is its own bin."""
    if variable.kind != "continuous":
        return np.arange(1, len(variable.levels))
    tail = max(0.02, FEWEST_IN_A_TAIL / len(observed))
    low, high = np.quantile(observed, [tail, 1 - tail])
    needed = ((high - low) or observed.std() or 1) / min(MOST_BINS, len(observed) ** 0.5)
    if (observed == observed.round()).all():
        needed = max(needed, 1)
    power = 10.0 ** math.floor(math.log10(needed))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= needed)
    first = math.floor(low / step) + 1
    return np.array(
        [float(f"{i * step:.12g}") for i in range(first, max(math.floor(high / step), first + 1) + 1)]
    )


def _histogram(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return np.bincount(np.searchsorted(edges, values, "right"), minlength=len(edges) + 1)


def _comparison(
    variable: Variable, edges: np.ndarray, observed: np.ndarray, imputed: np.ndarray
) -> pd.DataFrame:
    continuous = variable.kind == "continuous"
    return pd.DataFrame(
        {
            "variable": variable.name,
            "level": "" if continuous else variable.levels,
            "lower": np.append(np.nan, edges) if continuous else np.nan,
            "upper": np.append(edges, np.nan) if continuous else np.nan,
            "observed": (observed / observed.sum()).round(2),
            "imputed": (imputed / imputed.sum()).round(2),
            "status": SHOWN,
        }
    )
