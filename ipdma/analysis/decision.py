"""Would acting on a model's predictions do more good than treating everyone, or no one?"""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
import pandas as pd

from ipdma.analysis.performance import Validated, scored_sample
from ipdma.analysis.result import Result
from ipdma.analysis.validation.comparison import comparable, shared_rows
from ipdma.analysis.validation.performance import gives_risks
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.published import Model
from ipdma.data.roster import Roster, with_status
from ipdma.stats.net_benefit import Benefit, net_benefit, weighted_mean
from ipdma.stats.rubin import combine_estimates

STEPS = 20
HIGHEST_THRESHOLDS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.8)
NUMBERS = ["net_benefit", "treat_all", "gain", "lower", "upper"]


@dataclass(frozen=True, repr=False)
class DecisionCurves(Result):
    """Of models that were tested in the same participants."""

    table: pd.DataFrame
    """model, threshold, `NUMBERS` and the share `treated`. `gain` is over the better of treating all or none,
    and the limits are its own."""
    by_study: pd.DataFrame
    """The same with a column `study`."""
    key_thresholds: tuple[float, ...]
    roster: Roster
    in_pool: np.ndarray
    is_cross_validated: bool
    level: float
    endpoint: Endpoint


def decision_curves(
    cohort: Cohort, validated: Sequence[Validated], thresholds: Sequence[float] = ()
) -> list[DecisionCurves]:
    """One set for the models that share participants, and further sets for the others."""
    remaining = [
        model for model in validated if gives_risks(model) and not model.performance.roster.case_control.all()
    ]
    results = []
    while remaining:
        together = comparable(remaining)
        remaining = [model for model in remaining if all(model is not other for other in together)]
        results.append(_curves(cohort.restricted(shared_rows(together)), together, thresholds))
    return results


def _curves(cohort: Cohort, models: Sequence[Validated], chosen: Sequence[float]) -> DecisionCurves:
    roster, first = cohort.roster, models[0].performance
    grid, key = _thresholds(roster.overall_risk, chosen)
    benefits = {model.name: _benefits(cohort, model, grid) for model in models}
    in_pool = np.isin(roster.studies, np.array(first.roster.studies)[first.in_pool])
    in_pool &= np.isfinite(benefits[models[0].name].treat_all[:, 0])

    def curve(benefit: Benefit, among: np.ndarray) -> pd.DataFrame:
        table = pd.DataFrame(np.nan, pd.Index(grid, name="threshold"), ["treated", *NUMBERS])
        if len(among):
            table["treated"] = benefit.treated[among].sum(axis=0) / roster.n[among].sum()
            table[NUMBERS] = _summary(benefit, among, roster.n, first.level).T
        return with_status(table, "net_benefit")

    pooled, by_study = {}, {}
    for name, benefit in benefits.items():
        pooled[name] = curve(benefit, np.flatnonzero(in_pool))
        for at, study in enumerate(roster.studies):
            by_study[name, study] = curve(benefit, np.array([at]))
    return DecisionCurves(
        pd.concat(pooled, names=["model"]).reset_index(),
        pd.concat(by_study, names=["model", "study"]).reset_index(),
        tuple(key),
        roster,
        in_pool,
        not all(isinstance(model.scorer, Model) for model in models),
        first.level,
        cohort.endpoint,
    )


def _thresholds(risk: float, chosen: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    reach = 1.2 * max(chosen) if chosen else 2 * risk
    highest = next((top for top in HIGHEST_THRESHOLDS if top >= reach), 1.0)
    grid = (highest * np.arange(1, STEPS + (highest < 1)) / STEPS).round(10)
    key = np.array(chosen) if chosen else grid[[4, 9, 14] if highest > 0.5 else [3, 7, 11]]
    return np.union1d(grid, key), key


def _benefits(cohort: Cohort, model: Validated, grid: np.ndarray) -> Benefit:
    """Studies by thresholds, by Rubin's rules."""
    imputed = []
    for number in range(cohort.n_imputations):
        sample = scored_sample(cohort, model.scorer, number)
        risk = sample.outcome.link.natural(sample.x[:, 1])
        imputed.append(
            [net_benefit(sample.outcome.take(rows), risk[rows], grid) for rows in sample.study_rows()]
        )
    parts = {
        field.name: np.array([[getattr(study, field.name) for study in one] for one in imputed])
        for field in fields(Benefit)
    }
    means = {name: values.mean(axis=0) for name, values in parts.items()}
    means["se_over_none"] = combine_estimates(parts["model"], parts["se_over_none"])[1]
    means["se_over_all"] = combine_estimates(parts["model"] - parts["treat_all"], parts["se_over_all"])[1]
    return Benefit(**means)


def _summary(benefit: Benefit, among: np.ndarray, n: np.ndarray, level: float) -> np.ndarray:
    model, treat_all = benefit.model[among], benefit.treat_all[among]
    means = [np.average(values, axis=0, weights=n[among]) for values in (model, treat_all)]
    treating = means[1] > 0
    ses = np.where(treating, benefit.se_over_all[among], benefit.se_over_none[among])
    gain, reach = weighted_mean(model - treating * treat_all, np.nan_to_num(ses), n[among], level)
    # A model that acts just like the better default gains exactly 0, which needs no interval.
    reach = np.where(reach > 1e-12, reach, np.nan)
    return np.array([*means, gain, gain - reach, gain + reach])
