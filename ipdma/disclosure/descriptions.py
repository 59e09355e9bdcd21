"""The rules for descriptions of the studies and their participants."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ipdma.analysis.building.candidates import MEAN, ByOutcome
from ipdma.analysis.building.sample_size import Adequacy
from ipdma.analysis.characteristics import Characteristics, count_levels
from ipdma.analysis.distributions import CENTILES, Distributions
from ipdma.analysis.studies import Changes, Flow, Studies
from ipdma.data.queries import OFTEN_MISSING
from ipdma.data.roster import NOT_ESTIMABLE
from ipdma.disclosure.census import Census, Column, Moments
from ipdma.disclosure.counts import Counts, is_small
from ipdma.disclosure.rounding import STEP, Checked, step_near, to_step
from ipdma.disclosure.rules import protect, with_hidden


@protect.register
def _studies(result: Studies, census: Census) -> Studies:
    sizes, events = census.sizes, census.events
    table = result.table.assign(n=sizes.column, events=events.column)
    table["percent_with_event"] = table["percent_with_event"].where(events.exact)
    return replace(
        result,
        table=Checked(with_hidden(table, ~events.exact)),
        participants=sizes.total().bounds,
        events=events.total().bounds,
        roster=replace(census.scope().shown_roster, withheld=~events.exact),
    )


@protect.register
def _flow(result: Flow, census: Census) -> Flow:
    """From the analysed participants upwards, so that each total is as vague as its parts."""
    remaining, passages = census.sizes.total(), []
    for passage in reversed(result.passages):
        if passage.remaining.participants:
            passage = replace(passage, remaining=replace(passage.remaining, participants=remaining.bounds))
        left_out = []
        for count in passage.left_out:
            if count.participants:
                lost = census.counts(count.participants[0])
                if count.by_study:
                    lost = census.of_those_with_gaps(pd.Series(count.by_study)).total()
                count, remaining = replace(count, participants=lost.bounds, by_study={}), remaining + lost
            left_out.append(count)
        passages.append(replace(passage, left_out=tuple(left_out)))
    return Flow(tuple(reversed(passages)))


@protect.register
def _changes(result: Changes, census: Census) -> Changes:
    totals = [census.counts(counts).total(may_be_exact=False) for counts in result.made_missing]
    exact = np.array([total.exact for total in totals], bool)
    table = result.table.assign(made_missing=result.table["made_missing"].astype("Int64").where(exact))
    cohort, queries = census.cohort, result.queries
    sizes, gaps = cohort.study.value_counts(), cohort.frame.isna().groupby(cohort.study, observed=False).sum()
    # A query about a tiny study is about somebody, and over a tenth of a few dozen is a count.
    tiny = sizes.index[is_small(sizes, census.least)]
    few_gaps = (
        (gaps > 0) & (gaps < census.least) & (sizes[gaps.index].to_numpy()[:, None] < 10 * census.least)
    )
    cells = few_gaps.stack()
    about_gaps = pd.MultiIndex.from_frame(queries[["study", "column"]]).isin(cells.index[cells])
    telling = queries["study"].isin(tiny) | (about_gaps & (queries["query"] == OFTEN_MISSING))
    return replace(
        result,
        table=Checked(with_hidden(table, ~exact)),
        made_missing=(),
        bounds=tuple(total.bounds for total in totals),
        queries=Checked(queries[~telling]),
        has_private_queries=bool(len(tiny) or cells.any()),
    )


@protect.register
def _characteristics(result: Characteristics, census: Census) -> Characteristics:
    if not result.variables:
        return result
    # Each variable's rows run through the studies, and end with those for them all.
    table = pd.concat([result.by_study, result.table], ignore_index=True)
    parts = []
    for name, rows in table.groupby("variable", sort=False):
        column = census.column(name)
        if result.variables[name].levels:
            parts.append(_with_counts(rows, column, int(result.variables[name].kind == "binary")))
        else:
            parts.append(with_moments(rows, column.moments, column.recorded, column.has_small_cell))
    table = Checked(pd.concat(parts).sort_index())
    return replace(
        result,
        table=table[len(result.by_study) :].drop(columns="study").reset_index(drop=True),
        by_study=table[: len(result.by_study)],
        roster=replace(census.scope().shown_roster, withheld=census.sizes.hidden),
    )


def _with_counts(rows: pd.DataFrame, column: Column, first: int) -> pd.DataFrame:
    counts, recorded = column.levels[:, first:], column.recorded
    exact = (counts.exact & recorded.exact[:, None]).ravel()
    if exact.all():
        return rows
    known = (rows["status"] != NOT_ESTIMABLE).to_numpy()
    percent = counts.share_of(recorded.middle.clip(1)[:, None]).ravel()
    ranged = ~(counts.exact | counts.hidden).ravel()
    rows = rows.assign(
        count=pd.Series(counts.column, rows.index).where(known),
        percent=rows["percent"].where(exact | ~known, percent),
        count_lower=pd.Series(counts.lower.ravel(), rows.index, "Int64").where(ranged),
        count_upper=pd.Series(counts.upper.ravel(), rows.index, "Int64").where(ranged),
    )
    return with_hidden(rows, ~counts.exact.ravel())


def with_moments(rows: pd.DataFrame, moments: Moments, recorded: Counts, touched: np.ndarray) -> pd.DataFrame:
    """Rows of `mean` and `sd` for groups that add up. If one is hidden, the others would give it back."""
    if not touched.any():
        return rows
    hide_mean = moments.hide_mean | recorded.hidden
    rounded = touched | (hide_mean | moments.hide_sd).any()
    rounded[-1] = True
    size = rounded * recorded.least * rows["sd"].to_numpy() / recorded.middle.clip(1)
    rows = rows.assign(
        mean=np.where(hide_mean, np.nan, to_step(rows["mean"], size)),
        sd=np.where(hide_mean | moments.hide_sd, np.nan, to_step(rows["sd"], size, sides=(0,))),
        **{STEP: np.where(hide_mean, np.nan, step_near(size))},
    )
    return with_hidden(rows, hide_mean | moments.hide_sd)


def round_quantiles(quantiles: np.ndarray, spread: Any, n: Any, least: int) -> np.ndarray:
    """Rows of them. Each is somebody's value, so they are rounded even if nothing is hidden."""
    size = (least > 1) * np.asarray(spread) * np.maximum(3 * least / np.maximum(n, 1), 0.05)
    return to_step(quantiles, size[:, None])


@protect.register
def _distributions(result: Distributions, census: Census) -> Distributions:
    table, cuts = result.table.copy(), np.array(list(CENTILES.values()))
    n, centiles = table.pop("recorded").to_numpy(float), table[list(CENTILES)].to_numpy(float)
    beyond = n[:, None] * np.minimum(cuts, 1 - cuts)
    hidden = (beyond < census.least) & (census.least > 1) & (n[:, None] > 0)
    spread = (centiles[:, -1] - centiles[:, 0]) / 2.5
    table[list(CENTILES)] = np.where(hidden, np.nan, round_quantiles(centiles, spread, n, census.least))
    table = with_hidden(table, hidden[:, len(cuts) // 2])
    return replace(result, table=Checked(table), characteristics=protect(result.characteristics, census))


@protect.register
def _by_outcome(result: ByOutcome, census: Census) -> ByOutcome:
    """Its cells are tied to the totals of the outcome and of each level, so it is drawn up with stand-ins."""
    cohort, least = census.cohort, census.least
    known = cohort.analysed & cohort.frame[cohort.endpoint.column].notna().to_numpy()
    event = cohort.outcome(cohort.frame[known]).event.astype(int)
    n, events = census.sizes.total(), census.events.total()
    totals = np.bincount(event, minlength=2) + np.array([n.middle - n.true, 0])
    totals += (events.middle - events.true) * np.array([-1, 1])
    exact, parts = bool(n.exact and events.exact), []
    for name, rows in result.table.groupby("candidate", sort=False):
        values, column = cohort.frame[name][known], census.column(name)
        counts = np.roll(count_levels(values, event, 2).T, -1, axis=0)
        recorded = column.recorded[-1:]
        levels = column.levels[-1] if result.variables[name].levels else recorded
        gap_shift = (n.middle - n.true) - (recorded.middle - recorded.true)
        stand_ins = _with_stand_ins(counts, np.append(levels.middle - levels.true, gap_shift), totals, least)
        is_mean, cell = (rows["statistic"] == MEAN).to_numpy(), slice(len(rows))
        small = is_small(counts, least).any(axis=1).repeat(2)[cell] & (stand_ins.ravel()[cell] < 2 * least)
        own_exact = exact and not small.any() and levels.exact.all() and recorded.exact.all()
        if not own_exact:
            percent = to_step(100 * stand_ins / totals.clip(1), np.maximum(100 / totals.clip(1), 0.1))
            rows = rows.assign(n=pd.NA, percent=np.where(small | is_mean, np.nan, percent.ravel()[cell]))
            rows = with_hidden(rows, small & ~is_mean)
        if is_mean.any():
            moments = Moments.of([values.to_numpy(float)[event == outcome] for outcome in (0, 1)], least)
            touched = moments.has_small_cell | column.has_small_cell.any() | (not own_exact)
            means = with_moments(rows[is_mean], moments, census.counts(counts[0]), touched)
            rows = pd.concat([means, rows[~is_mean]])
        parts.append(rows)
    table = pd.concat(parts).astype({"n": "Int64"}) if parts else result.table
    return replace(result, table=Checked(table), totals=result.totals if exact else None)


def _with_stand_ins(counts: np.ndarray, shifts: np.ndarray, totals: np.ndarray, least: int) -> np.ndarray:
    """Levels by outcome, with the same for every small count, and margins that a reader may know."""
    stand_ins, levels = counts.astype(float), np.arange(len(counts))
    rarer = counts.argmin(axis=1)
    fewer = np.where(is_small(counts[levels, rarer], least), least / 2, counts[levels, rarer])
    stand_ins[levels, rarer], stand_ins[levels, 1 - rarer] = fewer, counts.sum(axis=1) + shifts - fewer
    stand_ins[counts.sum(axis=1).argmax()] += totals - stand_ins.sum(axis=0)
    return stand_ins.clip(0)


@protect.register
def _adequacy(result: Adequacy, census: Census) -> Adequacy:
    n, events = census.sizes.total(), census.events.total()
    if n.exact and events.exact and not census.scope().touched.any():
        return result
    share = result.share * (events.middle / max(events.true, 1)) / (n.middle / n.true)
    if census.cohort.case_control:
        share = to_step(share, census.least / n.middle, sides=(0, 1))
    follow_up = result.follow_up and float(f"{result.follow_up:.2g}")
    share = min(float(share) or result.share, 1 - 0.5 / n.middle)
    return replace(result, participants=n.bounds, events=events.bounds, share=share, follow_up=follow_up)
