"""Which studies and participants? The flow, the study table and the answer."""

import numpy as np
import pandas as pd

from ipdma.analysis.studies import Changes, Flow, Studies
from ipdma.data.history import History
from ipdma.data.roster import SHOWN, Bounds, Roster
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Export, Figure, Headline, Method, Table, Text, cite, ref
from ipdma.report.flow_diagram import amount, bounded, draw_flow, fits_diagram
from ipdma.report.kinds import outcome_method
from ipdma.report.tables import marks_note, sentences

MOST_STUDIES_PRINTED, LARGEST_PRINTED, MOST_BLANK_ROWS = 60, 30, 2


def printed_studies(roster: Roster, among: np.ndarray | bool = True) -> np.ndarray:
    """A mask of the studies that get a row on the page. All have one in the CSV file."""
    sizes = roster.n * among
    if np.count_nonzero(sizes) <= MOST_STUDIES_PRINTED:
        return sizes > 0
    return np.argsort(np.argsort(-sizes, kind="stable")) < LARGEST_PRINTED


def largest_note(roster: Roster, name: str) -> str:
    if printed_studies(roster).all():
        return ""
    return f"These are the {LARGEST_PRINTED} largest studies; tables/{name}.csv has all {len(roster.n):,}."


def studies_with_results(roster: Roster) -> np.ndarray:
    """The `printed_studies`, without the withheld ones if they would be several rows of blanks."""
    if np.sum(roster.withheld) <= MOST_BLANK_ROWS:
        return printed_studies(roster)
    return printed_studies(roster, np.asarray(~roster.withheld))


def printed_note(table: pd.DataFrame, roster: Roster, name: str, together: pd.DataFrame | None = None) -> str:
    """For a table of `studies_with_results`: the marks in its rows, and where the other studies are."""
    printed = studies_with_results(roster)
    marks = marks_note(table[table["study"].isin(np.array(roster.studies)[printed])])
    if np.sum(roster.withheld) <= MOST_BLANK_ROWS:
        return sentences(marks, largest_note(roster, name))
    return sentences(
        marks,
        withheld_note(roster, together),
        printed.sum() < np.sum(~roster.withheld)
        and f"Of the others, these are the largest; tables/{name}.csv has them all.",
    )


def forest_rows(roster: Roster, together: pd.DataFrame | None) -> np.ndarray:
    """A mask over the studies, and then over their row `together`, of those that a forest plot draws."""
    blank = np.broadcast_to(roster.withheld, len(roster.n)) & (np.sum(roster.withheld) > MOST_BLANK_ROWS)
    return np.append(~blank, [True] * (together is not None)).astype(bool)


def withheld_note(roster: Roster, together: pd.DataFrame | None) -> str:
    few = f"The {np.sum(roster.withheld):,} studies with too few participants or events to show alone"
    if together is None:
        return f"{few} have no row, but count in what is pooled."
    return (
        f"{few} share one row with any others that are as small, since picking studies by their events "
        "would bias it. Each counts by itself in what is pooled."
    )


def with_together(table: pd.DataFrame, together: pd.DataFrame | None) -> pd.DataFrame:
    """The studies' rows, followed by those of the withheld studies as one."""
    return table if together is None else pd.concat([table, together], ignore_index=True)


def methods(studies: Studies, history: History) -> list[Block]:
    endpoint, least = studies.endpoint, studies.roster.min_cell_count
    supplied = numbers.counted(len(history.supplied), "study")
    files = f" in {numbers.counted(len(history.files), 'file')}" if len(history.files) > 1 else ""
    sampled = np.array(studies.roster.studies)[np.flatnonzero(studies.roster.case_control)].tolist()
    data = sentences(
        f"Individual participant data came from {supplied}{files}.",
        outcome_method(endpoint),
        sampled
        and "Participants were sampled by outcome in "
        f"{numbers.listed(map(numbers.study_name, sampled), 12)}. Such a study informs the effects and "
        "discrimination, but not baseline risk or calibration, and its share of events is no risk.",
        f"Columns were harmonised by declared rules ({ref('tbl', 'harmonisation')}), and each study was "
        "screened for variables with over 10% missing, values outside a declared range, suspect codes or "
        f"units, and repeated rows {cite('allotey2017')}.",
        "The flow of studies and participants follows the PRISMA-IPD guideline for such meta-analyses "
        f"{cite('stewart2015')}.",
    )
    disclosure = (
        f"Counts of 1 to {least - 1} participants are hidden, and a total that would give one back is a "
        "range. A study with so few events or non-events shows no estimate of its own. Other numbers that "
        f"depend on a hidden count are rounded, to about what {least} participants change them by, and so "
        "are net benefits and quantiles always; the CSV files give the step. The analyses, and every choice "
        "and test in them, used all participants and unrounded values."
    )
    return [
        Method("Studies and data", data, covers=("harmonisation",)),
        *([Method("Small counts", disclosure)] if least > 1 else []),
    ]


def flow_diagram(flow: Flow) -> list[Block]:
    left_out = [count for passage in flow.passages for count in passage.left_out if count.participants]
    whole = [f"{numbers.listed(count.names, 12)} ({count.label})" for count in left_out if count.names]
    obtained = next(passage.remaining for passage in flow.passages if passage.remaining.participants)
    text = sentences(
        f"{ref('fig', 'flow')} follows the data that were obtained ({amount(obtained)}) into the analysis.",
        not left_out and "Nobody was left out.",
        whole and f"Studies left out as a whole: {'; '.join(whole)}.",
        f"{ref('tbl', 'studies')} lists the studies that were analysed.",
    )
    caption = sentences(
        "Flow of studies and participants.",
        len(left_out) > 1 and "Each participant is counted under the first reason that applies.",
        (flow.table["status"] != SHOWN).any()
        and "A small count, and each total that would give it away, is given as a range.",
    )
    alt = "Flow diagram. " + " ".join(
        f"{step.remaining.label}: {amount(step.remaining)}." for step in flow.passages
    )
    figure = Figure("flow", caption, draw_flow(flow), alt, covers=("flow",))
    if fits_diagram(flow):
        return [Text(text), figure, Export("flow", flow.table)]
    text += f" {ref('tbl', 'flow')} gives the reasons in full."
    rows = [(step.heading, count.label, amount(count)) for step in flow.passages for count in step.left_out]
    shown = pd.DataFrame(rows, columns=["Step", "Reason", "Left out"])
    return [Text(text), figure, Table("flow", "Every reason for leaving data out.", flow.table, shown)]


def study_table(studies: Studies) -> Table:
    table, roster, facts = studies.table, studies.roster, studies.facts.reset_index(drop=True)
    with_share = not studies.endpoint.is_censored

    def row(name: str, n: Bounds, events: Bounds) -> list[str]:
        share = [_share(events, n, digits=1)] if with_share else []
        return [name, *[""] * facts.shape[1], bounded(n), bounded(events), *share]

    def cell(value: float, write: numbers.Writer = numbers.count) -> str:
        return numbers.WITHHELD if pd.isna(value) else write(value)

    printed, rows = studies_with_results(roster), []
    for study in table[printed].itertuples():
        share = cell(study.percent_with_event, lambda value: numbers.percent(value / 100, 1))
        counts = [cell(study.n), cell(study.events), *([share] if with_share else [])]
        rows.append([study.study, *map(_fact, facts.loc[study.Index]), *counts])
    totals = []
    if not printed.all():
        own = table.loc[printed, ["n", "events"]].astype(float).to_numpy().sum(axis=0)
        n, events = np.array([studies.participants, studies.events]) - own[:, None]
        others = f"{(~printed).sum():,} {'other ' * bool(printed.any())}studies"
        if np.isnan(events).any():
            totals.append([others, *[""] * facts.shape[1], *[numbers.WITHHELD] * (2 + with_share)])
        elif printed.any():
            totals.append(row(others, (max(n[0], 1), n[1]), (max(events[0], 0), events[1])))
    if len(printed) > 1:
        totals.append(row("All studies", studies.participants, studies.events))
    headings = ["Study", *(name[:1].upper() + name[1:] for name in facts), "Participants", "Events"]
    note = sentences(
        f"Events: {studies.endpoint.label}{studies.endpoint.counted}.",
        np.ptp([studies.participants, studies.events], axis=1).any()
        and "A total that would give a hidden count back is a range.",
        not printed.all()
        and f"tables/studies.csv has a row for each of the {len(printed):,} studies"
        + (", without the small counts." if np.any(roster.withheld) else "."),
    )
    data = table.join(facts.rename(columns={name: f"{name} (fact)" for name in table}))
    shown = pd.DataFrame(rows + totals, columns=[*headings, "With event"] if with_share else headings)
    caption = "The studies analysed, with their participants and events."
    return Table("studies", caption, data, shown, note, len(totals), covers=("counts",))


def answer(studies: Studies, changes: Changes) -> list[Block]:
    roster, table = studies.roster, studies.table
    n, events, sizes = studies.participants, studies.events, table["n"].dropna()
    size = bounded(n, "participant")
    share = "" if studies.endpoint.is_censored or roster.case_control.any() else f" ({_share(events, n)})"
    smallest = f"fewer than {roster.min_cell_count}" if table["n"].hasnans else numbers.count(sizes.min())
    spread = (
        table["n"].nunique(dropna=False) > 1
        and f"The smallest study had {smallest} participants and the largest {numbers.count(sizes.max())}."
    )
    queried = changes.queries["study"].nunique()
    text = (
        f"The analysis has {size} from {numbers.counted(len(table), 'study')}; {bounded(events)}{share} had "
        f"the outcome{studies.endpoint.counted}."
    )
    detail = (
        f"{ref('tbl', 'data_queries')} lists queries about the data of {numbers.counted(queried, 'study')}."
        if queried
        else ""
    )
    return [
        Answer(sentences(text, spread), detail),
        Headline("Studies", numbers.count(len(table))),
        Headline("Participants", bounded(n)),
        Headline("Events", bounded(events)),
    ]


def _share(events: Bounds, n: Bounds, digits: int = 0) -> str:
    shares = events[0] / n[1], min(events[1] / n[0], 1)
    return " to ".join(dict.fromkeys(numbers.percent(share, digits) for share in shares))


def _fact(value: object) -> str:
    if pd.isna(value):
        return numbers.NOT_AVAILABLE
    return f"{value:.6g}" if isinstance(value, float) else str(value)
