"""Which studies and participants? The flow, the study table and the answer."""

import numpy as np
import pandas as pd

from ipdma.analysis.studies import Flow, Studies
from ipdma.data.history import History
from ipdma.data.roster import SHOWN, Roster
from ipdma.report import numbers
from ipdma.report.blocks import Answer, Block, Export, Figure, Headline, Method, Table, Text, cite, ref
from ipdma.report.flow_diagram import amount, bounded, draw_flow, fits_diagram
from ipdma.report.kinds import outcome_method
from ipdma.report.tables import MOST_BLANK_ROWS, marks_note, sentences

MOST_STUDIES_PRINTED, LARGEST_PRINTED = 60, 30


def printed_studies(roster: Roster) -> np.ndarray:
    """A mask of the studies that get a row on the page. All have one in the CSV file."""
    if len(roster.n) <= MOST_STUDIES_PRINTED:
        return np.ones(len(roster.n), bool)
    return np.argsort(np.argsort(-roster.n, kind="stable")) < LARGEST_PRINTED


def largest_note(roster: Roster, name: str) -> str:
    if printed_studies(roster).all():
        return ""
    return f"These are the {LARGEST_PRINTED} largest studies; tables/{name}.csv has all {len(roster.n):,}."


def studies_with_results(roster: Roster) -> np.ndarray:
    """The `printed_studies`, without the protected ones if they would be many rows of blanks."""
    if not MOST_BLANK_ROWS < roster.protected.sum() < len(roster.n):
        return printed_studies(roster)
    shown = ~roster.protected
    return shown if shown.sum() <= MOST_STUDIES_PRINTED else roster.largest(LARGEST_PRINTED, shown)


def printed_note(table: pd.DataFrame, roster: Roster, name: str) -> str:
    """For a table of `studies_with_results`: the marks in its rows, and where the other studies are."""
    printed = studies_with_results(roster)
    marks = marks_note(table[table["study"].isin(np.array(roster.studies)[printed])], roster)
    if np.array_equal(printed, printed_studies(roster)):
        return sentences(marks, largest_note(roster, name))
    return sentences(
        marks,
        f"There is no row for the {numbers.count(roster.protected.sum())} studies with fewer than "
        f"{roster.min_cell_count} participants with, or without, the outcome; they count in what is pooled.",
        printed.sum() < (~roster.protected).sum()
        and f"Of the others, these have most events; tables/{name}.csv has them all.",
    )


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
        f"Counts of 1 to {least - 1} participants are hidden or given as a range, as are further counts "
        "from which they could be worked out. Hidden values still count in every analysis."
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
        and f"A count below {flow.min_cell_count}, and each total that would give it away, is given as a "
        "range.",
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

    def row(name: str, n: int, events: tuple[int, int]) -> list[str]:
        share = [_share(*events, n, digits=1)] if with_share else []
        size = numbers.WITHHELD if roster.is_small(np.array(n)) else numbers.count(n)
        return [name, *[""] * facts.shape[1], size, bounded(events), *share]

    def cell(value: float, write: numbers.Writer = numbers.count) -> str:
        return numbers.WITHHELD if pd.isna(value) else write(value)

    printed, rows = printed_studies(roster), []
    for study in table[printed].itertuples():
        share = cell(study.percent_with_event, lambda value: numbers.percent(value / 100, 1))
        counts = [cell(study.n), cell(study.events), *([share] if with_share else [])]
        rows.append([study.study, *map(_fact, facts.loc[study.Index]), *counts])
    totals = []
    if not printed.all():
        others = f"{(~printed).sum():,} other studies"
        totals.append(row(others, int(roster.n[~printed].sum()), _other_events(studies, printed)))
    if len(printed) > 1:
        totals.append(row("All studies", int(roster.n.sum()), roster.total_events()))
    headings = ["Study", *(name[:1].upper() + name[1:] for name in facts), "Participants", "Events"]
    note = sentences(
        f"Events: {studies.endpoint.label}{studies.endpoint.counted}.",
        (table["status"] != SHOWN).any()
        and f"{numbers.WITHHELD} Hidden, because it would reveal a count below {roster.min_cell_count}; for "
        "the same reason a total may be a range.",
        largest_note(roster, "studies"),
    )
    data = table.join(facts.rename(columns={name: f"{name} (fact)" for name in table}))
    shown = pd.DataFrame(rows + totals, columns=[*headings, "With event"] if with_share else headings)
    caption = "The studies analysed, with their participants and events."
    return Table("studies", caption, data, shown, note, len(totals), covers=("counts",))


def _other_events(studies: Studies, printed: np.ndarray) -> tuple[int, int]:
    """Where every printed study shows its events, the reader can subtract them from the total."""
    shown = studies.table.loc[printed, "events"]
    if shown.isna().any():
        return studies.roster.total_events(~printed)
    lower, upper = studies.roster.total_events()
    return lower - int(shown.sum()), upper - int(shown.sum())


def answer(studies: Studies, history: History) -> list[Block]:
    roster, table = studies.roster, studies.table
    n, events = int(roster.n.sum()), roster.total_events()
    size = numbers.counted(n, "participant")
    share = "" if studies.endpoint.is_censored or roster.case_control.any() else f" ({_share(*events, n)})"
    smallest = (
        f"fewer than {roster.min_cell_count}"
        if roster.is_small(roster.n).any()
        else numbers.count(roster.n.min())
    )
    spread = (
        table["n"].nunique() > 1
        and f"The smallest study had {smallest} participants and the largest "
        f"{numbers.count(table['n'].max())}."
    )
    queried = len({query.study for query in history.queries})
    text = (
        f"The analysis has {size} from {numbers.counted(len(table), 'study')}; {bounded(events)}{share} had "
        f"the outcome{studies.endpoint.counted}."
    )
    detail = (
        f"The data of {numbers.counted(queried, 'study')} raised queries ({ref('tbl', 'data_queries')})."
        if queried
        else ""
    )
    return [
        Answer(sentences(text, spread), detail),
        Headline("Studies", numbers.count(len(table))),
        Headline("Participants", numbers.count(n)),
        Headline("Events", bounded(events)),
    ]


def _share(lower: int, upper: int, n: int, digits: int = 0) -> str:
    return " to ".join(dict.fromkeys(numbers.percent(events / n, digits) for events in (lower, upper)))


def _fact(value: object) -> str:
    if pd.isna(value):
        return numbers.NOT_AVAILABLE
    return f"{value:.6g}" if isinstance(value, float) else str(value)
