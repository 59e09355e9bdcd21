"""How likely is a model to both discriminate and calibrate well in a new setting?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.performance import Validated, scored_sample
from ipdma.analysis.result import Result, standings
from ipdma.analysis.validation.performance import gives_risks, large_enough
from ipdma.data.cohort import Cohort
from ipdma.data.roster import NOT_ESTIMABLE, SHOWN, Roster
from ipdma.parallel import generator, map_tasks
from ipdma.params.validate import GoodPerformance
from ipdma.stats.joint_performance import Bivariate, correlation, pool_pairs, resampled_scores
from ipdma.stats.meta import is_poolable
from ipdma.stats.meta_tests import effective_size
from ipdma.stats.performance import errors_by_size
from ipdma.stats.scales import LOGIT, t_quantile

CALIBRATION = ("slope", "citl")
FEWEST_STUDIES = 3


@dataclass(frozen=True, repr=False)
class JointPerformance(Result):
    table: pd.DataFrame
    """For each model and `measure` of calibration: the pooled pair, its correlations and `probability`."""
    standing: pd.Series
    """Of the probabilities."""
    fits: Mapping[tuple[str, str], Bivariate]
    rosters: Mapping[str, Roster]
    """For each model."""
    good: GoodPerformance
    level: float
    some_failed: bool
    """Whether a resample gave no estimate. How many did would say how few events a study has."""
    classical_intervals: bool


def joint_performance(
    cohort: Cohort, models: Sequence[Validated], good: GoodPerformance, seed: int, level: float = 0.95
) -> JointPerformance | None:
    """From the studies with enough events for a normal approximation. None for one study, or no risks."""
    with_risks = list(filter(gives_risks, models))
    if not with_risks or len(cohort.studies) == 1:
        return None
    records, fits, failed = [], {}, False
    for model in with_risks:
        scores, roster = model.performance.scores, model.performance.roster
        logit_c, logit_se = LOGIT.to_link(scores.values["c"], scores.ses["c"])
        large = large_enough(roster, model.performance.in_pool) & is_poolable(logit_c, logit_se)
        resampled = np.full((len(large), good.resamples, 3), np.nan)
        if large.sum() >= FEWEST_STUDIES:
            tested = cohort.restricted(model.rows).only(large)
            resampled[large] = _resample(tested, model, good.resamples, seed)
            failed |= bool(np.isnan(resampled[large, :, :2]).any())
        for column, measure in enumerate(CALIBRATION, start=1):
            within = np.array([correlation(study[:, 0], study[:, column]) for study in resampled])
            eligible = large & is_poolable(scores.values[measure], scores.ses[measure])
            used = eligible & np.isfinite(within) if eligible.sum() >= FEWEST_STUDIES else eligible
            record = {"model": model.name, "measure": measure, "studies": used.sum(), "left_out": sum(~used)}
            if used.sum() >= FEWEST_STUDIES:
                values = np.column_stack([logit_c, scores.values[measure]])[used]
                ses = np.column_stack([logit_se, scores.ses[measure]])[used]
                # The two errors are so correlated that any noise in their ratio would bias the slope.
                sizes = effective_size(roster.n, roster.events)[used]
                ses = np.column_stack([errors_by_size(own, sizes) for own in ses.T])
                correlations = np.full(len(sizes), np.average(within[used], weights=sizes))
                fit = pool_pairs(values, ses, correlations, level, cohort.classical_intervals)
                fits[model.name, measure] = fit
                record |= _summary(fit, level) | {"within_correlation": within[used].mean()}
                record["probability"] = fit.probability(LOGIT.link(good.c), getattr(good, measure))
            records.append(record | {"status": SHOWN if "probability" in record else NOT_ESTIMABLE})
    rosters = {model.name: model.performance.roster for model in with_risks}
    table = pd.DataFrame(records)
    standing = standings(-table.get("probability", pd.Series()))
    return JointPerformance(table, standing, fits, rosters, good, level, failed, cohort.classical_intervals)


def _resample(cohort: Cohort, model: Validated, resamples: int, seed: int) -> np.ndarray:
    """Studies by resamples by measures. The resamples are shared out among the imputations."""
    shares = np.array_split(np.arange(resamples), cohort.n_imputations)

    def resample_imputation(number: int) -> list[np.ndarray]:
        sample = scored_sample(cohort, model.scorer, number)
        tasks = [
            (
                sample.outcome.take(rows),
                sample.x[rows, 1],
                len(shares[number]),
                generator(seed, "joint", study, number),
            )
            for study, rows in zip(cohort.studies, sample.study_rows(), strict=True)
        ]
        return map_tasks(lambda task: resampled_scores(*task), tasks, "within-study correlations")

    return np.concatenate(
        map_tasks(resample_imputation, range(len(shares)), "within-study correlations"), axis=1
    )


def _summary(fit: Bivariate, level: float) -> dict[str, float]:
    reach = t_quantile(level, fit.n_studies - 1) * np.sqrt(np.diag(fit.covariance))
    c, other = np.array([fit.mean, fit.mean - reach, fit.mean + reach]).T
    taus = np.sqrt(np.diag(fit.between))
    # The correlation of something that does not vary is rounding error.
    varies = (taus > 0.02 * np.sqrt(np.diag(fit.covariance))).all()
    return {
        **dict(zip(("c", "c_lower", "c_upper"), LOGIT.natural(c), strict=True)),
        **dict(zip(("estimate", "lower", "upper"), other, strict=True)),
        "tau_c": taus[0],
        "tau": taus[1],
        "between_correlation": fit.between[0, 1] / taus.prod() if varies else np.nan,
    }
