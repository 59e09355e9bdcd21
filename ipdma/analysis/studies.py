"""Which studies and participants were analysed, and who was left out on the way."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.analysis.suppression import count_bounds, hidden_sizes
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.history import Exclusion, History
from ipdma.data.roster import HIDDEN, SHOWN, Roster


@dataclass(frozen=True, repr=False)
class Studies(Result):
    table: pd.DataFrame
    """study, n, events, percent_with_event, status"""
    facts: pd.DataFrame
    roster: Roster
    endpoint: Endpoint


def describe_studies(cohort: Cohort) -> Studies:
    roster, unsized = cohort.roster, hidden_sizes(cohort.roster)
    hidden = roster.shown_events.isna().to_numpy() | unsized
    table = pd.DataFrame(
        {
            "study": roster.studies,
            "n": pd.Series(roster.n, dtype="Int64").mask(unsized),
            "events": roster.shown_events,
            "percent_with_event": pd.Series(100 * roster.events / roster.n).mask(hidden),
            "status": np.where(hidden, HIDDEN, SHOWN),
        }
    )
    return Studies(table, cohort.study_facts.loc[list(roster.studies)], roster, cohort.endpoint)


@dataclass(frozen=True)
class Count:
    """Studies and participants at one point of the flow, or left out for one reason."""

    label: str
    studies: int
    participants: tuple[int, int] | None = None
    """Bounds, which meet unless they would give a small count back."""
    names: tuple[str, ...] = ()
    """The studies that were left out whole."""


@dataclass(frozen=True)
class Passage:
    """Those left out, by reason, and those who remain after that."""

    heading: str
    left_out: tuple[Count, ...]
    remaining: Count


@dataclass(frozen=True, repr=False)
class Flow(Result):
    passages: tuple[Passage, ...]
    table: pd.DataFrame
    """step, reason (empty for those who remain), studies, participants with its bounds, status"""
    min_cell_count: int


def trace_flow(cohort: Cohort) -> Flow:
    """The PRISMA-IPD flow, worked back from the analysed participants so that every total follows."""
    history, least = cohort.history, cohort.min_cell_count
    studies, parts = len(cohort.studies), [int(cohort.roster.n.sum())]

    def remaining(label: str) -> Count:
        return Count(label, studies, count_bounds(parts, least))

    passages: list[Passage] = []
    for stages, heading, label in (
        (("analysis",), "Not analysed", "Analysed"),
        (("study", "eligibility"), "Excluded", "Eligible"),
    ):
        reasons = _by_reason([step for step in history.exclusions if step.stage in stages])
        left_out = [
            Count(reason, len(names), count_bounds([total], least), names)
            for reason, (total, names) in reasons.items()
        ]
        if left_out:
            passages.insert(
                0, Passage(heading, tuple(left_out), remaining(label if passages else "Analysed"))
            )
        studies += sum(count.studies for count in left_out)
        parts += [total for total, _ in reasons.values()]
    passages = passages or [Passage("", (), remaining("Analysed"))]
    passages = [*_search(history, remaining("Data obtained")), *passages]
    rows = [
        (passage.heading, count) if count is not passage.remaining else (count.label, count)
        for passage in passages
        for count in (*passage.left_out, passage.remaining)
    ]
    return Flow(tuple(passages), pd.DataFrame([_tidy(*row) for row in rows]).convert_dtypes(), least)


def _by_reason(exclusions: list[Exclusion]) -> dict[str, tuple[int, tuple[str, ...]]]:
    reasons: dict[str, tuple[int, tuple[str, ...]]] = {}
    for exclusion in exclusions:
        total, names = reasons.get(exclusion.reason, (0, ()))
        reasons[exclusion.reason] = (total + sum(exclusion.counts.values()), (*names, *exclusion.emptied))
    return reasons


def _search(history: History, obtained: Count) -> list[Passage]:
    search = history.search
    counts = [Count("Identified", search.identified or 0), Count("Data sought", search.sought or 0), obtained]
    passages: list[Passage] = []
    for count in (count for count in counts if count.studies):
        lost = passages[-1].remaining.studies - count.studies if passages else 0
        reasons = dict(search.not_provided) if count is obtained else {}
        if unexplained := lost - sum(reasons.values()):
            reasons["No reason given" if reasons else ""] = unexplained
        heading = "Data not obtained" if count is obtained else "Data not sought"
        passages.append(Passage(heading, tuple(Count(*reason) for reason in reasons.items()), count))
    return passages


def _tidy(step: str, count: Count) -> dict[str, object]:
    lower, upper = count.participants or (None, None)
    return {
        "step": step,
        "reason": "" if step == count.label else count.label,
        "studies": count.studies,
        "participants": lower if lower == upper else None,
        "participants_lower": lower,
        "participants_upper": upper,
        "studies_left_out": ", ".join(count.names),
        "status": SHOWN if lower == upper else HIDDEN,
    }
