"""Models head to head, in the same participants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from ipdma.analysis.performance import POOLED_COLUMNS, Validated
from ipdma.analysis.result import Result
from ipdma.analysis.validation.performance import banded, gives_risks, pooled_rows, revalidate, with_points
from ipdma.data.cohort import Cohort
from ipdma.data.published import Model
from ipdma.data.roster import Roster, with_status
from ipdma.errors import ParamsError
from ipdma.params.text import some
from ipdma.stats.meta import pool
from ipdma.stats.performance import FEW_EVENTS, MEASURES, pool_by_size
from ipdma.stats.rubin import combine_estimates
from ipdma.stats.scales import IDENTITY


@dataclass(frozen=True, repr=False)
class Differences(Result):
    table: pd.DataFrame
    """`model` less `reference`, pooled, for c and the Brier score."""
    by_study: pd.DataFrame
    roster: Roster
    is_cross_validated: bool


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    table: pd.DataFrame
    """Each model's pooled performance in the shared participants, with its `rank`."""
    models: tuple[str, ...]
    """The highest c first."""
    left_out: tuple[str, ...]
    differences: Differences
    roster: Roster
    level: float
    banded: Mapping[str, str]
    """A score with a risk table is ranked twice: for the name of its points, that of its bands."""


def comparable(models: Sequence[Validated], names: Sequence[str] = ()) -> list[Validated]:
    """The named models or else, going from the most widely tested, all that still share a participant."""
    if names:
        require_shared_rows({model.name: model.rows for model in models}, names)
        return [model for model in models if model.name in names]
    chosen: list[Validated] = []
    for model in sorted(models, key=lambda model: -model.rows.sum()):
        if shared_rows([*chosen, model]).any():
            chosen.append(model)
    return [model for model in models if any(model is other for other in chosen)]


def require_shared_rows(tested_in: Mapping[str, np.ndarray], names: Sequence[str]) -> None:
    if not set(names) <= set(tested_in) or not np.all([tested_in[name] for name in names], axis=0).any():
        raise ParamsError(
            f"The models under `compare`, {some(names)}, cannot all be tested in any one study. "
            "Name fewer, or leave `compare` out."
        )


def shared_rows(models: Sequence[Validated]) -> np.ndarray:
    return np.logical_and.reduce([model.rows for model in models])


def compare_models(
    cohort: Cohort, models: Sequence[Validated], names: Sequence[str] = ()
) -> Comparison | None:
    """None unless two models share a participant."""
    chosen = comparable(models, names)
    if len(chosen) < 2:
        return None
    rows = shared_rows(chosen)
    shared = with_points(cohort, [revalidate(cohort, model, rows) for model in chosen])
    shared.sort(key=lambda model: -model.performance.standing)
    table = pooled_rows(shared)
    shortfalls = [MEASURES[row.measure].shortfall(row.estimate) for row in table.itertuples()]
    table["rank"] = pd.Series(shortfalls).round(10).groupby(table["measure"]).rank(method="min")
    order, performance = tuple(model.name for model in shared), shared[0].performance
    left_out = tuple(model.name for model in models if model.name not in order)
    differences = paired_differences(cohort, shared)
    return Comparison(
        table, order, left_out, differences, performance.roster, performance.level, banded(shared)
    )


def paired_differences(cohort: Cohort, models: Sequence[Validated]) -> Differences:
    """Each model less each one before it. They were all tested in the same participants.

    A difference's variance is that of the difference between the participants' influences, which for c and
    a binary outcome is DeLong's.
    """
    cohort, level = cohort.restricted(models[0].rows), models[0].performance.level
    roster, pooled, by_study = cohort.roster, [], []
    imputed = [_study_covariances(cohort, models, number) for number in range(cohort.n_imputations)]
    for (first, reference), (second, model) in combinations(enumerate(models), 2):
        for measure in ["c", "brier"] if gives_risks(reference) and gives_risks(model) else ["c"]:
            values, covariances = (np.array([one[measure][part] for one in imputed]) for part in (0, 1))
            pair = [first, second]
            variances = covariances[..., pair, pair].sum(axis=-1) - 2 * covariances[..., first, second]
            estimate, se = combine_estimates(
                values[..., second] - values[..., first], np.sqrt(variances.clip(0))
            )
            names = {"model": model.name, "reference": reference.name, "measure": measure}
            lower, upper = IDENTITY.interval(estimate, se, level)
            limits = {"estimate": estimate, "lower": lower, "upper": upper}
            by_study.append(pd.DataFrame(names | {"study": roster.studies} | limits))
            pooled.append(
                names | _pooled_difference(estimate, se, measure, roster, level, cohort.classical_intervals)
            )
    each = pd.concat(by_study, ignore_index=True)
    return Differences(
        with_status(pd.DataFrame(pooled)),
        with_status(each),
        roster,
        not all(isinstance(model.scorer, Model) for model in models),
    )


def _study_covariances(
    cohort: Cohort, models: Sequence[Validated], imputation: int
) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """For c and the Brier score: studies by models, and the covariance of each study's values."""
    frame = cohort.imputation(imputation)
    outcome, lps = cohort.outcome(frame), [model.scorer.linear_predictor(cohort, frame) for model in models]
    k, m = len(cohort.studies), len(models)
    found = {measure: (np.empty((k, m)), np.empty((k, m, m))) for measure in ("c", "brier")}
    for study, (stop, n) in enumerate(zip(np.cumsum(cohort.roster.n), cohort.roster.n, strict=True)):
        own, indices = outcome.take(slice(stop - n, stop)), [lp[stop - n : stop] for lp in lps]
        scores = [own.with_influence(lp) for lp in indices]
        for measure, (values, covariances) in found.items():
            values[study] = [one[measure][0] for one in scores]
            stacked = np.array([one[measure][1] for one in scores])
            covariances[study] = stacked @ stacked.T
    return found


def _pooled_difference(
    values: np.ndarray, ses: np.ndarray, measure: str, roster: Roster, level: float, classical: bool
) -> dict[str, object]:
    # Two models that rank a study alike differ there by 0, with a variance of rounding errors.
    ses = np.where(ses < 1e-7, 0, ses)
    if (ses == 0).any() or (len(ses) > 1 and roster.rarer.min() < FEW_EVENTS):
        sizes = MEASURES[measure].sizes(roster.n, roster.events)
        pooled = pool_by_size(values, ses, sizes, IDENTITY, level, classical)
    else:
        pooled = pool(values, ses, level, classical=classical)
    return {name: getattr(pooled, name) for name in (*POOLED_COLUMNS, "n_studies")}
