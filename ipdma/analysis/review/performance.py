"""Published performance: restored for each validation, and pooled for each model."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import LABELS, Estimates
from ipdma.data.review.validations import Validations
from ipdma.errors import DataError
from ipdma.params.review import Horizons
from ipdma.stats.meta_tests import effective_size
from ipdma.stats.performance import FEW_EVENTS, MEASURES
from ipdma.stats.restore import Restored, as_reported, extrapolate_oe, first_known, restore_c, restore_oe

POOLED, NOT_REPORTED, NO_PRECISION, OTHER_HORIZON = (
    "pooled",
    "not reported",
    "no standard error",
    "other horizon",
)
NOT_STATED = "not stated"


@dataclass(frozen=True)
class Review:
    validations: Validations
    horizons: Horizons
    level: float
    table: pd.DataFrame
    """A row for each validation and measure. Its index is the position in `validations.rows`."""

    @property
    def models(self) -> list[str]:
        return list(self.validations.rows["model"].unique())

    @property
    def measures(self) -> list[str]:
        return list(self.table["measure"].unique())

    def parts(self) -> Iterator[tuple[Estimates, pd.DataFrame]]:
        """Each model's estimates of each measure, if it has any, with their rows of `table`."""
        groups = dict(iter(self.table.groupby(["model", "measure"], sort=False)))
        for model in self.models:
            for measure in self.measures:
                rows, known = groups[model, measure], MEASURES[measure]
                if (used := rows["use"] == POOLED).any():
                    values, ses = (rows[name].where(used).to_numpy() for name in ("link", "link_se"))
                    label = (
                        "mixed-horizon " * (len(horizon_groups(rows, self.horizons)) > 1) + LABELS[measure]
                    )
                    estimates = Estimates(
                        measure=measure,
                        label=label,
                        scale=known.scale,
                        studies=rows["study"].to_numpy(),
                        values=values,
                        ses=ses,
                        size=rows["size"].to_numpy(),
                        model=model,
                        ideal=known.ideal,
                        classical_intervals=self.validations.source.classical_intervals,
                        papers=rows["paper"].to_numpy() if self.validations.papers else None,
                        counts=_sparse_counts(rows) if measure == "oe" else None,
                    )
                    yield estimates, rows

    @property
    def mixes_horizons(self) -> bool:
        return any(len(horizon_groups(rows, self.horizons)) > 1 for _, rows in self.parts())

    @property
    def estimates(self) -> list[Estimates]:
        return [estimates for estimates, _ in self.parts()]


def _sparse_counts(rows: pd.DataFrame) -> np.ndarray | None:
    """Observed and expected events, if every pooled row has them and over a quarter have few."""
    counts, used = rows[["observed", "expected"]], rows["use"] == POOLED
    is_sparse = counts[used].notna().all(axis=None) and (counts["observed"][used] < FEW_EVENTS).mean() > 0.25
    return counts.to_numpy().T if is_sparse else None


def restore_performance(validations: Validations, horizons: Horizons, level: float = 0.95) -> Review:
    rows = validations.rows
    n, events = rows["n"].to_numpy(), rows["events"].fillna(rows["observed_risk"] * rows["n"]).to_numpy()

    def reported(measure: str) -> Restored:
        estimate, se, lower, upper = (
            rows[measure + part].to_numpy() for part in ("", "_se", "_lower", "_upper")
        )
        return as_reported(estimate, se, lower, upper, MEASURES[measure].scale, validations.reported_level)

    counts = rows[["n", "events", "expected", "observed_risk", "expected_risk"]].to_numpy().T
    oe, observed, expected = restore_oe(reported("oe"), *counts)
    elsewhere = (rows["horizon"] != horizons.at).to_numpy() & bool(horizons.at)
    left_out = dict.fromkeys(LABELS, elsewhere & (horizons.others == "exclude"))
    horizon_of_oe = rows["horizon"]
    if horizons.at and horizons.others == "extrapolate":
        risk, _ = first_known({"counts": expected / n, "given": rows["expected_risk"].to_numpy()})
        stretch = horizons.at / rows["horizon"].to_numpy()
        movable = np.isfinite(stretch) & (np.maximum(risk, risk * oe.estimate) < 1)
        oe = extrapolate_oe(oe, risk, np.where(movable, stretch, 1))
        left_out["oe"] = elsewhere & ~movable
        horizon_of_oe = horizon_of_oe.mask(movable, horizons.at)

    restored = {"c": restore_c(reported("c"), n, events), "oe": oe, "slope": reported("slope")}
    usual = {"size": effective_size(n, events), "observed": events}
    of_oe = {"size": n, "observed": observed, "expected": expected, "horizon": horizon_of_oe}
    tables = [
        _tidy(rows, measure, one, left_out[measure], level).assign(**of_oe if measure == "oe" else usual)
        for measure, one in restored.items()
        if np.isfinite(one.estimate).any()
    ]
    if not any((table["use"] == POOLED).any() for table in tables):
        raise DataError(
            "No row can be pooled. Each needs an estimate with its standard error, its confidence limits, "
            "or the numbers of participants and events: name those under `columns`."
            + (
                f" `horizon_choice.at` also needs a row at a horizon of {horizons.at:g}."
                if horizons.at
                else ""
            )
        )
    table = pd.concat(tables)
    if validations.papers:
        table["paper"] = validations.papers.names[table.index]
    return Review(validations, horizons, level, table)


@np.errstate(divide="ignore", invalid="ignore")
def _tidy(
    rows: pd.DataFrame, measure: str, restored: Restored, left_out: np.ndarray, level: float
) -> pd.DataFrame:
    scale, estimate = MEASURES[measure].scale, restored.estimate
    lower, upper = scale.interval(estimate, restored.se / scale.derivative(estimate), level)
    reasons = {NOT_REPORTED: np.isnan(estimate), NO_PRECISION: np.isnan(restored.se), OTHER_HORIZON: left_out}
    return rows[["model", "study", "row", "horizon", "n"]].assign(
        measure=measure,
        estimate=estimate,
        lower=lower,
        upper=upper,
        link=scale.link(estimate),
        link_se=restored.se,
        estimate_from=restored.estimate_from,
        se_from=restored.se_from,
        use=np.select(list(reasons.values()), list(reasons), POOLED),
    )


def is_repeat(table: pd.DataFrame) -> pd.Series:
    """The pooled rows whose paper has already given the same result, from as many participants."""
    same = ["model", "measure", "paper", "use", "horizon", "n", "observed", "link", "link_se"]
    return table.duplicated(same) & (table["use"] == POOLED)


@dataclass(frozen=True)
class PooledReview:
    review: Review
    table: pd.DataFrame
    """A row for each model and measure. `horizons` lists those that went into it."""
    by_horizon: pd.DataFrame
    """Each `horizon` alone, wherever `table` mixes them."""


def pool_performance(review: Review) -> PooledReview:
    overall, apart = [], []
    for estimates, rows in review.parts():
        groups = horizon_groups(rows, review.horizons)
        overall.append(estimates.row(estimates.pool(review.level)) | {"horizons": "; ".join(groups)})
        for horizon, members in groups.items() if len(groups) > 1 else ():
            apart.append({"horizon": horizon} | estimates.row(estimates.pool(review.level, members)))
    return PooledReview(review, pd.DataFrame(overall), pd.DataFrame(apart))


def horizon_groups(rows: pd.DataFrame, horizons: Horizons) -> dict[str, np.ndarray]:
    """A mask for each horizon among the pooled rows, shortest first. There are none if no row states one."""
    used, horizon = (rows["use"] == POOLED).to_numpy(), rows["horizon"].to_numpy()
    if np.isnan(horizon[used]).all():
        return {}
    unit = f" {horizons.unit}" if horizons.unit else ""
    groups = {
        f"{time:g}{unit}": used & (horizon == time) for time in np.unique(horizon[used & (horizon > 0)])
    }
    return groups | ({NOT_STATED: unstated} if (unstated := used & np.isnan(horizon)).any() else {})
