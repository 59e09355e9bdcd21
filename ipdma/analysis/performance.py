"""How well does a model predict in each study, and on average? Development and validation both ask."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Protocol

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.data.coding import Coding
from ipdma.data.cohort import ALL, Cohort
from ipdma.data.roster import Roster, with_status
from ipdma.parallel import map_tasks
from ipdma.stats.meta import Pooled, pool
from ipdma.stats.performance import (
    FEW_EVENTS,
    MEASURES,
    MixedEstimate,
    StudyScores,
    combine_scores,
    fit_calibration_models,
    pool_by_size,
    pool_mixed_estimates,
    score_studies,
)
from ipdma.stats.sample import Sample

# Fewer events or non-events than this give imprecise performance estimates (Vergouwe 2005).
ENOUGH_EVENTS = 100
POOLED_COLUMNS = ["estimate", "lower", "upper", "tau", "pi_lower", "pi_upper", "i2"]


class Scorer(Protocol):
    @property
    def coding(self) -> Coding:
        """The model's terms."""

    def linear_predictor(self, cohort: Cohort, frame: pd.DataFrame) -> np.ndarray:
        """The predicted risks, on the outcome's link scale, for `frame`: one imputation of `cohort`."""


@dataclass(frozen=True, repr=False)
class Performance(Result):
    table: pd.DataFrame
    """Pooled: group, measure, estimate, lower, upper, tau, pi_lower, pi_upper, i2, n_studies, status."""
    by_study: pd.DataFrame
    """study, measure, estimate, lower, upper, status."""
    roster: Roster
    level: float
    groups: Mapping[str, np.ndarray]
    in_pool: np.ndarray
    """The studies that count in the pooled values."""
    small_study_methods: bool
    n_imputations: int
    scores: StudyScores
    """For further pooling."""
    classical_intervals: bool
    standing: float
    """The pooled c of the first group, to rank models by. It stays unrounded, so it is never printed."""
    together: pd.DataFrame | None = None
    """Once protected: rows like `by_study` for the withheld studies as one sample."""

    @property
    def measures(self) -> list[str]:
        return list(self.scores.values)

    @property
    def imprecise(self) -> np.ndarray:
        return self.roster.rarer < ENOUGH_EVENTS

    def pooled(self, measure: str, group: str = ALL) -> Pooled:
        """On the natural scale."""
        row = self.table.set_index(["group", "measure"]).loc[(group, measure)]
        return Pooled(int(row["n_studies"]), **{name: float(row[name]) for name in POOLED_COLUMNS})


@dataclass(frozen=True)
class Validated:
    """A model, where it was tested, and how it did there."""

    name: str
    scorer: Scorer = field(repr=False)
    rows: np.ndarray = field(repr=False)
    """For `Cohort.restricted`: the participants in whom it was tested."""
    performance: Performance


def scored_sample(cohort: Cohort, scorer: Scorer, imputation: int) -> Sample:
    """Its columns are ones and the linear predictor."""
    frame = cohort.imputation(imputation)
    x = np.column_stack([np.ones(len(frame)), scorer.linear_predictor(cohort, frame)])
    return Sample(x, cohort.outcome(frame), cohort.study_index, len(cohort.studies))


def assess(
    cohort: Cohort,
    scorer: Scorer,
    level: float = 0.95,
    groups: Mapping[str, np.ndarray] | None = None,
    in_pool: np.ndarray | None = None,
    brier: bool = False,
) -> Performance:
    """Rubin's rules within each study, then pooling within each group of studies.

    `groups` and `in_pool` are masks over `cohort.studies`, and by default hold them all.
    """
    roster, groups = cohort.roster, groups or cohort.groups(None)
    in_pool = np.ones(len(roster.studies), bool) if in_pool is None else in_pool
    members = {group: mask & in_pool for group, mask in groups.items()}
    with_small = [
        g for g, mask in members.items() if mask.sum() > 1 and roster.rarer[mask].min() < FEW_EVENTS
    ]

    def assess_imputation(number: int) -> tuple[StudyScores, dict[str, dict[str, MixedEstimate]]]:
        sample = scored_sample(cohort, scorer, number)
        mixed = {group: fit_calibration_models(sample.only(members[group])) for group in with_small}
        return score_studies(sample, brier), mixed

    imputed = map_tasks(assess_imputation, range(cohort.n_imputations), "imputations")
    scores = combine_scores([one for one, _ in imputed])
    rows = []
    for group, mask in members.items():
        for measure in scores.values:
            mixed = [fits[group][measure] for _, fits in imputed if measure in fits.get(group, ())]
            pooled = _pool_measure(measure, scores, roster, mask, mixed, level, cohort.classical_intervals)
            natural = asdict(pooled.natural(MEASURES[measure].scale))
            numbers = {name: natural[name] for name in (*POOLED_COLUMNS, "n_studies")}
            if measure == "scaled_brier":
                numbers |= {name: min(numbers[name], 1.0) for name in ("upper", "pi_upper")}
            rows.append({"group": group, "measure": measure, **numbers})
    by_study = _study_table(scores, roster, level)
    return Performance(
        with_status(pd.DataFrame(rows)),
        by_study,
        roster,
        level,
        groups,
        in_pool,
        bool(with_small),
        len(imputed),
        scores,
        cohort.classical_intervals,
        standing=np.nan_to_num(rows[0]["estimate"]),
    )


def _pool_measure(
    measure: str,
    scores: StudyScores,
    roster: Roster,
    mask: np.ndarray,
    mixed: list[MixedEstimate],
    level: float,
    classical: bool,
) -> Pooled:
    scale, values, ses = MEASURES[measure].scale, scores.values[measure][mask], scores.ses[measure][mask]
    if not np.isfinite(values).any():
        return Pooled(0)
    if mixed:
        return pool_mixed_estimates(mixed, level, classical)
    n, events = roster.n[mask], roster.events[mask]
    unstable = len(n) > 1 and (roster.rarer[mask].min() < FEW_EVENTS or (ses == 0).any())
    if MEASURES[measure].aspect != "calibration" and (unstable or (ses == 0).all()):
        return pool_by_size(values, ses, MEASURES[measure].sizes(n, events), scale, level, classical)
    return pool(*scale.to_link(values, ses), level, classical=classical)


def _study_table(scores: StudyScores, roster: Roster, level: float) -> pd.DataFrame:
    parts = []
    for measure, values in scores.values.items():
        lower, upper = MEASURES[measure].scale.interval(values, scores.ses[measure], level)
        columns = {
            "study": roster.studies,
            "measure": measure,
            "estimate": values,
            "lower": lower,
            "upper": upper,
        }
        parts.append(pd.DataFrame(columns))
    return with_status(pd.concat(parts).sort_index(kind="stable").reset_index(drop=True))
