"""What the table of validations holds, and what was restored."""

import numpy as np
import pandas as pd

from ipdma.analysis.estimates import LABELS
from ipdma.analysis.review.performance import (
    NO_PRECISION,
    NOT_REPORTED,
    OTHER_HORIZON,
    POOLED,
    Review,
    is_repeat,
)
from ipdma.data.review.sheet import Source
from ipdma.data.review.validations import Validations
from ipdma.report import numbers as fmt
from ipdma.report.blocks import Answer, Block, Bullets, Headline, Method, Table, Text, cite, ref
from ipdma.report.moderators import plain_number
from ipdma.report.signpost import signposted
from ipdma.report.tables import sentences, under_subheadings
from ipdma.stats.performance import MEASURES
from ipdma.stats.restore import CORRECTED, FROM_COUNTS, FROM_INTERVAL, REPORTED

INVENTED = "The data are invented, so no finding here is real."
NUMBERS = {
    "n": ("Participants", fmt.count),
    "events": ("Events", fmt.count),
    "expected": ("Expected", lambda value: fmt.number(value, 1)),
    "observed_risk": ("Observed risk", lambda value: fmt.percent(value, 1)),
    "expected_risk": ("Predicted risk", lambda value: fmt.percent(value, 1)),
    "horizon": ("Horizon", lambda value: fmt.NOT_AVAILABLE if np.isnan(value) else f"{value:g}"),
}


def source_notes(source: Source) -> list[Block]:
    """Whatever a reader should know about the table before its numbers."""
    blocks: list[Block] = [Text(INVENTED)] if source.invented else []
    if source.excluded:
        reasons = [f"{study}: {reason}" for study, reason in source.excluded.items()]
        blocks += [Text("These studies were left out:"), Bullets(reasons, covers=["eligibility"])]
    if source.changes:
        blocks += [
            Text("The table was changed on reading:"),
            Bullets(source.changes, covers=["extraction"]),
        ]
    if source.queries:
        queries = [f"{query.study}: {query.text}" for query in source.queries]
        blocks += [Text("These entries are worth checking against their papers:"), Bullets(queries)]
    return blocks


def independence(validations: Validations) -> str:
    """Which validations were taken to be from one paper."""
    if papers := validations.papers:
        return (
            f"Validations with the same “{papers.column}” were taken to be from one paper, and so to be "
            f"dependent. That gives {fmt.counted(papers.count, 'paper')}."
        )
    if validations.relabelled and validations.source.declared_independent:
        return "Each row was declared an independent validation, even where labels repeat."
    return "Each validation was taken to be independent of the others."


def methods(review: Review) -> list[Method]:
    table, rows = review.table, review.validations.rows
    c, oe = (table[table["measure"] == measure] for measure in ("c", "oe"))
    sources = sentences(
        f"The review rests on {fmt.counted(len(rows), 'validation')} extracted from publications; no "
        "participant data were used.",
        independence(review.validations),
        review.validations.relabelled and "Rows that share a label are numbered in the table’s order.",
    )
    restoring = sentences(
        f"Results that a paper left out were restored from those that it gave {cite('debray2019')}.",
        (table["se_from"] == REPORTED).any()
        and "A reported standard error was carried to the pooling scale by the delta method.",
        (table["se_from"] == FROM_INTERVAL).any()
        and "A missing standard error was taken from the width of the reported "
        f"{fmt.level_label(review.validations.reported_level)} confidence interval on the pooling scale.",
        (c["se_from"] == FROM_COUNTS).any()
        and "Where a paper gave no measure of precision, the standard error of c came from c and the "
        "numbers of participants and events, by Newcombe’s modification of the Hanley–McNeil formula "
        f"{cite('newcombe2006')}.",
        (oe["se_from"] == FROM_COUNTS).any()
        and "The O:E ratio was the reported one or else observed over expected events or, failing that, "
        "observed over mean predicted risk. The variance of its logarithm was (1 − p)/O for an observed "
        "risk p and O events, and 1/O where p was unknown.",
        oe["estimate_from"].str.startswith("risk").any()
        and "For a ratio of risks, O was the smaller of the events reported and those that the risk implies.",
        oe["estimate_from"].str.startswith(CORRECTED).any()
        and "Where nobody, or everybody, had the event, 0.5 was added to the observed and expected events.",
        table["use"].isin([NOT_REPORTED, NO_PRECISION]).any()
        and "A validation was left out of the measures that could not be restored.",
    )
    return [
        Method("Published results", sources, covers=["extraction"]),
        Method("Restoring unreported results", restoring, covers=["extraction", "missing_data"]),
    ]


def validations_table(review: Review) -> list[Block]:
    validations = review.validations
    rows, columns = validations.rows, {}
    for key, (label, write) in NUMBERS.items():
        if rows[key].notna().any():
            unit = f" ({review.horizons.unit})" if key == "horizon" and review.horizons.unit else ""
            columns[label + unit] = rows[key].map(write)
    papers = validations.papers
    if papers and not all(map(str.startswith, rows["study"], papers.names)):
        columns = {"Paper": pd.Series(papers.names)} | columns
    if rows["bias"].notna().any():
        columns["Risk of bias"] = rows["bias"].fillna(fmt.NOT_AVAILABLE)
    characteristics = validations.labelled(tuple(validations.characteristics))
    for name, values in characteristics.items():
        if str(name).casefold() not in map(str.casefold, columns):
            texts = _aligned(values) if values.dtype.kind == "f" else values
            columns[name] = texts.astype(object).fillna(fmt.NOT_AVAILABLE)
    if not columns:
        return []
    data = rows[["model", "study", "row", *NUMBERS, "bias"]].join(
        characteristics.add_prefix("characteristic: ")
    )
    if papers:
        data["paper"] = papers.names
    shown = _under_models(rows, pd.DataFrame(columns))
    note = f"{fmt.NOT_AVAILABLE} Not reported." if (shown == fmt.NOT_AVAILABLE).any(axis=None) else ""
    covers = ["characteristics", *(["bias_results"] if "Risk of bias" in columns else [])]
    table = Table("review_validations", "The validations, as extracted.", data, shown, note, covers=covers)
    return signposted(table, "describe", "each validation as its paper did")


def _aligned(values: pd.Series) -> pd.Series:
    """With as many decimals as the column needs, and at most four."""
    known = values.dropna()
    digits = next((at for at in range(4) if np.isclose(known, known.round(at), rtol=1e-3, atol=0).all()), 4)
    return values.map(lambda value: plain_number(value, digits))


def restoration_table(review: Review) -> Table:
    columns = {}
    for measure, rows in review.table.groupby("measure", sort=False):
        label = MEASURES[str(measure)].label
        estimates = [fmt.with_interval(row.estimate, row.lower, row.upper) for row in rows.itertuples()]
        columns[label, f"Estimate ({fmt.level_label(review.level)} CI)"] = estimates
        columns[label, "Source"] = [_source(row) for row in rows.itertuples()]
    shown = _under_models(review.validations.rows, pd.DataFrame(columns))
    table = review.table.drop(columns="size")
    return Table(
        "review_by_study",
        "Each validation’s performance, and where it comes from.",
        table,
        shown,
        "The source says what an estimate, or only its standard error (SE), was restored from. Intervals "
        "are recomputed on the pooling scale, so they can differ from those in the papers.",
        covers=["extraction", "performance"],
    )


def _source(row: pd.Series) -> str:
    if row.use == NOT_REPORTED:
        return ""
    if row.use != POOLED:
        return f"not pooled: {row.use}"
    if row.estimate_from == REPORTED:
        return REPORTED if row.se_from == REPORTED else f"SE from {row.se_from}"
    origin = row.estimate_from if row.estimate_from.startswith(REPORTED) else f"from {row.estimate_from}"
    return origin + ("" if row.se_from == FROM_COUNTS else f"; SE {row.se_from}")


def _under_models(rows: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """With the studies' names first and, for several models, under a subheading for each."""
    first = ("", "Study") if cells.columns.nlevels == 2 else "Study"
    cells.insert(0, first, rows["study"])
    return under_subheadings(dict(iter(cells.groupby(rows["model"], sort=False))))


def answer(review: Review) -> list[Block]:
    rows, table = review.validations.rows, review.table
    models = f" of {len(review.models)} models" if len(review.models) > 1 else ""
    pooled = table[table["use"] == POOLED]
    papers = review.validations.papers
    counts = [
        (LABELS[measure], _amount(pooled[pooled["measure"] == measure], len(rows)))
        for measure in review.measures
    ]
    phrases = [
        "The {} can be pooled from {}".format(*counts[0]),
        *("the {} from {}".format(*one) for one in counts[1:]),
    ]
    restored = ((pooled["se_from"] != REPORTED) | (pooled["estimate_from"] != REPORTED)).sum()
    unused = rows.loc[~rows.index.isin(pooled.index), "study"]
    reasons = {
        NO_PRECISION: "for want of a standard error",
        OTHER_HORIZON: "for being at another horizon, or none",
    }
    repeats = is_repeat(table).sum() if papers else 0
    detail = sentences(
        f"Of these {fmt.counted(len(pooled), 'estimate')}, "
        f"{'all' if restored == len(pooled) > 1 else restored or 'none'} needed the value or its standard "
        f"error restored ({ref('tbl', 'review_by_study')}).",
        repeats > 0
        and f"Exact repeats of an earlier result in the same paper make up {fmt.count(repeats)} of them.",
        *(
            f"{fmt.counted(lost, 'other was', 'others were')} left out {why}."
            for use, why in reasons.items()
            if (lost := (table["use"] == use).sum())
        ),
        len(unused) > 0 and f"Nothing could be pooled from {fmt.listed(unused)}.",
    )
    held = f"The table holds {fmt.counted(len(rows), 'validation')}{models}"
    headlines = [Headline("Validations", fmt.count(len(rows)))]
    if papers:
        held += f" from {fmt.counted(papers.count, 'paper')}"
        headlines.append(Headline("Papers", fmt.count(papers.count)))
        most = rows.groupby([rows["model"], papers.names]).size().max()
        detail = sentences(
            most > 1
            and f"A paper gives up to {most:,} validations of one model, and such rows are pooled as "
            "dependent.",
            detail,
        )
    return [*headlines, Answer(f"{held}. {fmt.listed(phrases)}.", detail, covers=["counts"])]


def _amount(pooled: pd.DataFrame, n_rows: int) -> str:
    if len(pooled) == n_rows > 1:
        return "all of them"
    if "paper" not in pooled or pooled.empty:
        return fmt.count(len(pooled))
    return f"{fmt.count(len(pooled))} in {fmt.counted(pooled['paper'].nunique(), 'paper')}"
