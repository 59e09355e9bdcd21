"""The rules for curves, each of whose steps is a count: of risk over time, of net benefit, of calibration."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.analysis.agreement import Agreement
from ipdma.analysis.calibration import CalibrationCurves
from ipdma.analysis.decision import DecisionCurves
from ipdma.analysis.follow_up import RISK, FollowUp, describe_follow_up
from ipdma.disclosure.census import Census
from ipdma.disclosure.counts import Counts, is_small
from ipdma.disclosure.rounding import OUTWARDS, STEP, Checked, step_near, to_step
from ipdma.disclosure.rules import protect
from ipdma.disclosure.scope import emptied
from ipdma.stats.scales import LOGIT

# Of a rounded calibration curve's points, which would otherwise zigzag, one in so many is kept.
THINNING = 4


@protect.register
def _follow_up(result: FollowUp, census: Census) -> FollowUp:
    scope, least, table = census.scope(), census.least, result.table
    roster, events = scope.roster, scope.events
    withheld, touched = scope.with_few_events, census.has_small_outcome_cell
    counts, hidden = {"event": events}, {"event": withheld}
    if "competing_events" in table:
        sizes, competing = census.sizes, table["competing_events"].to_numpy()
        others = Counts(
            sizes.true - events.true, sizes.lower - events.upper, sizes.upper - events.lower, least
        )
        others = replace(others, lower=others.lower.clip(0))
        counts["competing"] = others.split(np.column_stack([competing, others.true - competing]))[:, 0]
        hidden["competing"] = withheld | ~counts["competing"].exact
        table = table.assign(competing_events=counts["competing"].column)

    curves = []
    for (study, cause), rows in result.curves.groupby(["study", "cause"], sort=False):
        at = roster.studies.index(study)
        if not hidden[cause][at]:
            curves.append(_curve(rows, result, roster.n[at], least, touched[at]))
    overall, n = [], float(census.sizes.total().middle)
    for cause, rows in result.overall.groupby("cause", sort=False):
        total = counts[cause].total()
        if not total.hidden:
            # The risk of a hidden study would follow from the others', however the total is rounded.
            factor = total.middle / max(total.true, 1) * roster.n.sum() / n
            rows = rows.assign(**(rows[RISK] * factor).clip(upper=1))
            overall.append(_curve(rows, result, n, least, len(roster.n) > 1 or bool(touched.any())))

    band = 2 * least if least > 1 else 1
    risks = table.filter([*RISK, "competing_risk"])
    size = touched * least / roster.n
    table = table.assign(
        **{name: to_step(column, size, (0, 1), OUTWARDS.get(name, 0)) for name, column in risks.items()},
        at_risk=np.where(
            np.any(list(hidden.values()), axis=0), np.nan, np.ceil(table["at_risk"] / band) * band
        ),
        events=events.column,
    )
    if "competing" in hidden:
        table["competing_risk"] = table["competing_risk"].mask(hidden["competing"])
    table = emptied(table.assign(**({STEP: step_near(size)} if size.any() else {})), withheld)
    together = None
    if (among := replace(scope, withheld=withheld).together) is not None:
        merged = Census(census.cohort.merged(among))
        together = protect(describe_follow_up(merged.cohort, (), result.level), merged).table
        if "competing" in counts and not counts["competing"][among].total().exact:
            together = together.assign(competing_events=pd.NA, competing_risk=np.nan, at_risk=np.nan)
    nothing = result.curves[:0].drop(columns=["events", "at_risk"])
    return replace(
        result,
        table=table,
        curves=Checked(pd.concat(curves or [nothing], ignore_index=True)),
        overall=Checked(pd.concat(overall or [nothing.drop(columns="study")], ignore_index=True)),
        roster=replace(scope.shown_roster, withheld=withheld),
        end_early=census.without_tiny(result.end_early),
        without_baseline=census.without_tiny(result.without_baseline),
        has_tiny_studies=bool(census.sizes.hidden.any()),
        at_risk_rounding=band,
        together=together,
    )


def _curve(rows: pd.DataFrame, result: FollowUp, n: float, least: int, touched: bool) -> pd.DataFrame:
    """A point is left out if few are at risk, or few events lie between it and another."""
    time, events, at_risk = (rows[name].to_numpy() for name in ("time", "events", "at_risk"))
    # Other sections give the risk at the horizon, so the other points give way to it.
    shown = (time == result.endpoint.horizon) | (time == result.endpoint.start)
    for point in np.flatnonzero(~shown):
        shown[point] = not is_small([*np.abs(events[point] - events[shown]), at_risk[point]], least).any()
    few_leave = is_small(np.abs(np.diff(at_risk) + np.diff(events)), least).any()
    rows = rows[shown].drop(columns=["events", "at_risk"])
    if least == 1 or not (touched or few_leave or not shown.all()):
        return rows
    rounded = {name: to_step(rows[name], least / n, (0, 1), OUTWARDS.get(name, 0)) for name in RISK}
    return rows.assign(**rounded, **{STEP: float(step_near(least / n))})


@protect.register
def _decision_curves(result: DecisionCurves, census: Census) -> DecisionCurves:
    """The bands of risk between thresholds nearly always hold small counts, so these are always rounded."""
    scope, pool = census.scope(result.roster), result.in_pool
    if census.least == 1:
        return replace(
            result, table=Checked(result.table), by_study=Checked(result.by_study.drop(columns="treated"))
        )
    n, places = scope.roster.n, scope.places(result.by_study)
    by_study = _net_benefit(result.by_study, census.least / n[places], scope.touched[places])
    size, events = census.counts(n[pool]).total(), scope.events[pool].total()
    factor = events.middle / max(events.true, 1) * size.true / max(size.middle, 1)
    table = _net_benefit(result.table, census.least / np.maximum(size.middle, 1), scope.touched.any(), factor)
    if swing := result.is_cross_validated and scope.fold_swings.max():
        # Through the other studies' folds, a hidden count moves everybody's predicted risk.
        some = table["treated"].between(0, 1, "neither")
        table["treated"] = table["treated"].mask(some, to_step(table["treated"], swing / 2).clip(0.01, 0.99))
        table, by_study = (_without_its_counts(rows, swing) for rows in (table, by_study))
    table = _on_the_true_side(table, result)
    few = scope.with_few_events
    nothing = replace(scope, cells=None).hides_everything(pool)
    return replace(
        result,
        table=_without(table, nothing),
        by_study=_without(by_study, few[places]).drop(columns="treated"),
        roster=replace(scope.shown_roster, withheld=few),
    )


def _without_its_counts(table: pd.DataFrame, swing: float) -> pd.DataFrame:
    """Rounded again, since the digits of a net benefit would give the share that is treated back."""
    step = step_near(table[STEP] / 2)
    numbers = {name: to_step(table[name], step, sides=(0,)) for name in ("net_benefit", "treat_all", "gain")}
    size = np.maximum(step, swing / 10)
    limits = {
        name: to_step(table[name], size, direction=way) for name, way in OUTWARDS.items() if name in table
    }
    return table.assign(**numbers, **limits, **{STEP: (table[STEP] + step).round(10)})


def _on_the_true_side(table: pd.DataFrame, result: DecisionCurves) -> pd.DataFrame:
    """The gain and its limits keep their signs at the thresholds that conclusions are drawn from."""
    is_key, table = table["threshold"].isin(result.key_thresholds), table.copy()
    for name, share in {"gain": 1 / 4, "lower": 1 / 100, "upper": 1 / 100}.items():
        sign = np.sign(result.table[name].round(12))
        table[name] = table[name].mask(is_key & (np.sign(table[name]) != sign), sign * table[STEP] * share)
    benefit = (table["gain"] + table["treat_all"].clip(lower=0)).round(10)
    return table.assign(net_benefit=table["net_benefit"].mask(is_key, benefit))


def _without(table: pd.DataFrame, rows: np.ndarray | bool) -> pd.DataFrame:
    return emptied(table, rows).assign(threshold=table["threshold"])


def _net_benefit(
    table: pd.DataFrame, size: np.ndarray | float, touched: np.ndarray | np.bool_, factor: float = 1
) -> pd.DataFrame:
    """From rounded shares of true and false positives. Many thresholds can share those, and rounding each
    net benefit would give as many looks at them. `factor` turns the overall risk into its stand-in."""
    threshold, treated = table["threshold"].to_numpy(), table["treated"].to_numpy()
    odds, step = threshold / (1 - threshold), step_near(size)
    risk = table["treat_all"].to_numpy() * (1 - threshold) + threshold
    shown_risk = to_step(risk * factor, touched * size, sides=(0, *np.unique(threshold), 1))

    def share(part: np.ndarray, whole: np.ndarray, shown_whole: np.ndarray) -> np.ndarray:
        """The smaller side is rounded, so that all and none stay what they are."""
        rounded = np.where(2 * part <= whole, to_step(part, size), shown_whole - to_step(whole - part, size))
        return rounded.clip(0, shown_whole)

    true = table["net_benefit"].to_numpy() * (1 - threshold) + threshold * treated
    true, false = share(true, risk, shown_risk), share(treated - true, 1 - risk, 1 - shown_risk)
    benefit, treat_all = true - false * odds, shown_risk - (1 - shown_risk) * odds
    gain = benefit - treat_all.clip(0)
    reach = to_step(table["upper"] - table["gain"], step * np.maximum(odds, 1) / 2, direction=1)
    some = (treated > 0) & (treated < 1)
    # Both shares may be half a step out, so the interval is wider by that.
    reach += step * (1 + odds) / 2
    numbers = {
        "treated": np.where(some, (true + false).clip(step / 2, 1 - step / 2), treated),
        "net_benefit": benefit,
        "treat_all": treat_all,
        "gain": gain,
        "lower": gain - reach,
        "upper": gain + reach,
        STEP: step * (1 + odds),
    }
    return table.assign(**{name: np.round(values, 10) + 0.0 for name, values in numbers.items()})


@protect.register
def _calibration(result: CalibrationCurves, census: Census) -> CalibrationCurves:
    scope, table = census.scope(result.roster, result.coding, fitted=False), result.table
    if scope.hides_events():
        # The groups of all studies together would add up to the total.
        table = table[(table["study"] != "") | (table["kind"] == "curve")]
    parts, swing = [], scope.fold_swings.max() if result.is_cross_validated else 0
    for study, rows in table.groupby("study", sort=False):
        if study:
            own = scope.by_study(rows, LOGIT, "observed", shared=result.is_cross_validated)
        else:
            own = scope.pooled(rows, LOGIT, "observed")
        if STEP in own:
            # A cross-validated risk rests on the mean intercept, so all of a panel's move with its rounding.
            log_odds = LOGIT.link(rows["predicted"].to_numpy())
            risk = LOGIT.natural(log_odds - log_odds.mean() + to_step(log_odds.mean(), swing))
            own["predicted"] = to_step(risk, 0.05 * risk * (1 - risk), sides=(0, 1))
            on_curve = (own["kind"] == "curve").to_numpy()
            own = own[~on_curve | (np.arange(len(own)) % THINNING == 0)]
        parts.append(own.dropna(subset="observed"))
    table = Checked(pd.concat(parts or [table]))
    studies = tuple(study for study in result.studies if study in set(table["study"]))
    return replace(result, table=table, studies=studies, roster=scope.shown_roster)


@protect.register
def _agreement(result: Agreement, census: Census) -> Agreement | None:
    scope, least = census.own_models(census.cohort.coding), census.least
    places = pd.Index(scope.roster.studies).get_indexer(result.studies)
    kept, coarseness = ~scope.withheld[places], scope.own_coarseness[places].mean()
    studies = tuple(np.array(result.studies)[kept].tolist())
    pairs = result.table[["first", "second"]].isin(studies).all(axis=1).to_numpy()
    counts = result.counts[pairs]
    if least > 1:
        counts = np.where(counts < least, 0, np.round(counts / least) * least)
    return replace(
        result,
        table=_round_pairs(result.table[pairs], coarseness),
        summary=_round_pairs(result.summary, coarseness / np.sqrt(len(kept))),
        studies=studies,
        counts=counts,
    )


def _round_pairs(table: pd.DataFrame, coarseness: float) -> pd.DataFrame:
    sizes = {
        "correlation": (1 - table["correlation"] ** 2) / 2,
        "mean_difference": table["mean_difference"] / 3,
    }
    return Checked(
        table.assign(**{name: to_step(table[name], coarseness * own) for name, own in sizes.items()})
    )
