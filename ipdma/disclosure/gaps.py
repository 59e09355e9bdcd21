"""The rules for what is missing, and for the checks of the imputations."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ipdma.analysis.imputation_checks import ImputationChecks
from ipdma.analysis.missing import Gaps
from ipdma.disclosure.census import Census, split_gaps
from ipdma.disclosure.counts import Counts
from ipdma.disclosure.rounding import Checked, to_step
from ipdma.disclosure.rules import protect, with_hidden
from ipdma.disclosure.scope import emptied


@protect.register
def _gaps(result: Gaps, census: Census) -> Gaps:
    cohort, described = census.cohort, result.counts["described"]
    analysed = pd.Series(cohort.roster.n, cohort.studies).reindex(described.index, fill_value=0)
    with_outcome = census.counts(analysed) + census.of_those_with_gaps(described - analysed)
    parts, totals = [], []
    for _, rows in result.table.groupby("variable", sort=False):
        sizes = with_outcome[described.index.get_indexer(rows["study"])]
        without_outcome = census.counts(rows["n"] - sizes.true)
        sizes += without_outcome
        gaps = split_gaps(sizes, rows["missing"].to_numpy())[0]
        if (without_outcome.true == gaps.true).all():
            gaps = without_outcome
        parts.append(_with_gaps(rows, sizes, gaps))
        totals.append((sizes.total(), gaps.total()))
    by_variable = [
        _with_gaps(result.totals[at : at + 1], n[None], gaps[None]).assign(at_least=gaps.lower * ~gaps.hidden)
        for at, (n, gaps) in enumerate(totals)
    ]
    incomplete = census.of_those_with_gaps(result.counts["incomplete"])
    complete = census.counts(described - result.counts["incomplete"])
    return replace(
        result,
        table=Checked(pd.concat(parts)),
        totals=Checked(pd.concat(by_variable)),
        participants=with_outcome.total().bounds,
        incomplete=incomplete.blurred(~complete.exact).total().bounds,
        counts=pd.DataFrame(),
    )


def _with_gaps(rows: pd.DataFrame, sizes: Counts, gaps: Counts) -> pd.DataFrame:
    about = gaps.share_of(sizes.middle.clip(1))
    percent = np.where(sizes.exact & gaps.exact, rows["percent"], about)
    return with_hidden(rows.assign(n=sizes.column, missing=gaps.column, percent=percent), ~gaps.exact)


@protect.register
def _checks(result: ImputationChecks, census: Census) -> ImputationChecks:
    parts, traces = [], []
    for name, counts in result.observed.items():
        column, rows = census.column(name), result.table[result.table["variable"] == name]
        is_number = not census.cohort.variables[name].levels
        cells = column.recorded[-1:].split(counts[None])[0] if is_number else column.levels[-1]
        shares = (cells.middle / cells.middle.sum()).round(2)
        parts.append(emptied(rows.assign(observed=shares), cells.hidden).assign(**rows[["lower", "upper"]]))
        trace = result.traces[result.traces["variable"] == name]
        # The mean of whole numbers would give away how many were imputed.
        size = trace["mean"].std() / 2 if column.has_small_cell.any() else 0
        traces.append(trace.assign(mean=to_step(trace["mean"], size)))
    if not parts:
        return result
    return replace(result, table=Checked(pd.concat(parts)), traces=Checked(pd.concat(traces)), observed={})
