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
from ipdma.data.roster import HIDDEN, NOT_ESTIMABLE, SHOWN, Roster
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
    key_thresholds: tuple[float, ...]
    roster: Roster
    in_pool: np.ndarray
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
    # Treating everyone at any threshold gives the observed risk back.
    events = roster.n * (benefits[models[0].name].treat_all[:, 0] * (1 - grid[0]) + grid[0])
    in_pool = np.isin(roster.studies, np.array(first.roster.studies)[first.in_pool]) & np.isfinite(events)
    in_pool &= ~roster.protected | _hidden_in_total(roster, in_pool)
    # The key thresholds come first where two cannot both be shown.
    order = np.argsort(~np.isin(grid, key), kind="stable")

    def safe_cuts(benefit: Benefit, among: np.ndarray) -> np.ndarray:
        counts = benefit.treated_events[among].sum(axis=0), benefit.treated[among].sum(axis=0)
        return _safe_cuts(*counts, events[among].sum(), roster.n[among].sum(), order, roster)

    def curve(benefit: Benefit, among: np.ndarray, safe: np.ndarray, hidden: bool = False) -> pd.DataFrame:
        numbers = np.full((len(grid), len(NUMBERS)), np.nan)
        if len(among) and not hidden:
            numbers = _summary(benefit, among, roster.n, first.level).T
            numbers[np.ix_(~safe, np.array(NUMBERS) != "treat_all")] = np.nan
        status = np.select([~safe, np.isnan(numbers[:, 0])], [HIDDEN, NOT_ESTIMABLE], SHOWN)
        return pd.DataFrame(numbers, pd.Index(grid, name="threshold"), NUMBERS).assign(status=status)

    pooled, by_study, members = {}, {}, np.flatnonzero(in_pool)
    for name, benefit in benefits.items():
        safe = safe_cuts(benefit, members)
        table = pooled[name] = curve(benefit, members, safe)
        share = benefit.treated[members].sum(axis=0) / max(roster.n[members].sum(), 1)
        table.insert(0, "treated", np.where(table["status"] == SHOWN, share, np.nan))
        each = np.array([safe_cuts(benefit, np.array([at])) for at in range(len(roster.n))])
        each[roster.protected] = False
        _hide_a_second(each, safe, members[np.argsort(roster.n[members], kind="stable")])
        for at, study in enumerate(roster.studies):
            by_study[name, study] = curve(benefit, np.array([at]), each[at], roster.protected[at])
    return DecisionCurves(
        pd.concat(pooled, names=["model"]).reset_index(),
        pd.concat(by_study, names=["model", "study"]).reset_index(),
        tuple(key),
        roster,
        in_pool,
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


def _hidden_in_total(roster: Roster, among: np.ndarray) -> bool:
    """A pooled curve gives the total of events back, and so the sum over the protected studies.

    They can be pooled if that sum still leaves each of their counts free to be any hidden value.
    """
    protected = roster.protected & among
    lower, upper = roster.total_events(protected)
    total = roster.events[protected].sum()
    return bool(protected.sum() > 1 and min(total - lower, upper - total) >= roster.min_cell_count - 2)


def _hide_a_second(each: np.ndarray, pooled: np.ndarray, smallest_first: np.ndarray) -> None:
    """`each` is what is shown, studies by thresholds. One hidden study would follow from the pool."""
    shown = each[smallest_first]
    for threshold in np.flatnonzero(pooled & ((~shown).sum(axis=0) == 1) & shown.any(axis=0)):
        each[smallest_first[shown[:, threshold].argmax()], threshold] = False


def _safe_cuts(
    events_above: np.ndarray, above: np.ndarray, events: float, n: float, order: np.ndarray, roster: Roster
) -> np.ndarray:
    """Thresholds that leave no band of risk with only a few events or non-events.

    Two net benefits and the sample size give the counts in the band between their thresholds.
    """
    cumulative = np.column_stack([events_above, above - events_above])
    shown, safe = np.array([[0, 0], [events, n - events]]), np.zeros(len(above), bool)
    for at in order:
        safe[at] = not roster.is_small(np.abs(shown - cumulative[at]).round()).any()
        shown = np.vstack([shown, cumulative[at]]) if safe[at] else shown
    return safe
