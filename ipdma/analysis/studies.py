"""Which studies and participants were analysed, who was left out on the way, and what was changed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

import pandas as pd

from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import Endpoint
from ipdma.data.history import Exclusion, History
from ipdma.data.roster import HIDDEN, SHOWN, Bounds, Roster


@dataclass(frozen=True, repr=False)
class Studies(Result):
    table: pd.DataFrame
    """study, n, events, percent_with_event, status"""
    facts: pd.DataFrame
    participants: Bounds
    events: Bounds
    roster: Roster
    endpoint: Endpoint


def describe_studies(cohort: Cohort) -> Studies:
    roster = cohort.roster
    table = pd.DataFrame({"study": roster.studies, "n": roster.n, "events": roster.events})
    table = table.assign(percent_with_event=100 * roster.events / roster.n, status=SHOWN)
    n, events = int(roster.n.sum()), int(roster.events.sum())
    facts = cohort.study_facts.loc[list(roster.studies)]
    return Studies(table, facts, (n, n), (events, events), roster, cohort.endpoint)


@dataclass(frozen=True, repr=False)
class Changes(Result):
    table: pd.DataFrame
    """column, step, studies, made_missing, status: what harmonising did."""
    studies: tuple[tuple[str, ...], ...]
    """Those that each step applies to. Empty if it applies to all."""
    made_missing: tuple[tuple[int, ...], ...]
    """For each step, the number of values in each study that lost any."""
    bounds: tuple[Bounds, ...]
    """On their totals."""
    queries: pd.DataFrame
    """study, column, query, status"""
    has_private_queries: bool = False


def describe_changes(cohort: Cohort) -> Changes:
    order = {name: position for position, name in enumerate(cohort.frame)}
    steps = sorted(cohort.history.steps, key=lambda step: order.get(step.column, -1))
    rows = [(s.column, s.action, ", ".join(s.studies) or "all", sum(s.made_missing), SHOWN) for s in steps]
    queries = [(query.study, query.column, query.text, SHOWN) for query in cohort.history.queries]
    return Changes(
        table=pd.DataFrame(rows, columns=["column", "step", "studies", "made_missing", "status"]),
        studies=tuple(step.studies for step in steps),
        made_missing=tuple(step.made_missing for step in steps),
        bounds=tuple((sum(step.made_missing), sum(step.made_missing)) for step in steps),
        queries=pd.DataFrame(queries, columns=["study", "column", "query", "status"]),
    )


@dataclass(frozen=True)
class Count:
    """Studies and participants at one point of the flow, or left out for one reason."""

    label: str
    studies: int
    participants: Bounds | None = None
    names: tuple[str, ...] = ()
    """The studies that were left out whole."""
    by_study: Mapping[str, int] = field(default_factory=dict)
    """Of eligible participants who were not analysed."""


@dataclass(frozen=True)
class Passage:
    """Those left out, by reason, and those who remain after that."""

    heading: str
    left_out: tuple[Count, ...]
    remaining: Count


@dataclass(frozen=True)
class Flow:
    passages: tuple[Passage, ...]

    @property
    def table(self) -> pd.DataFrame:
        """step, reason (empty for those who remain), studies, participants with its bounds, status"""
        rows = []
        for passage in self.passages:
            rows += [_tidy(passage.heading, count) for count in passage.left_out]
            rows.append(_tidy(passage.remaining.label, passage.remaining))
        return pd.DataFrame(rows).convert_dtypes()


def trace_flow(cohort: Cohort) -> Flow:
    """The PRISMA-IPD flow, worked back from the analysed participants so that every total follows."""
    history, studies, n = cohort.history, len(cohort.studies), int(cohort.roster.n.sum())
    passages: list[Passage] = []
    for stages, heading, label in (
        (("analysis",), "Not analysed", "Analysed"),
        (("study", "eligibility"), "Excluded", "Eligible"),
    ):
        exclusions = [step for step in history.exclusions if step.stage in stages]
        if left_out := _by_reason(exclusions):
            remaining = Count(label if passages else "Analysed", studies, (n, n))
            passages.insert(0, Passage(heading, left_out, remaining))
        studies += sum(count.studies for count in left_out)
        n += sum(sum(step.counts.values()) for step in exclusions)
    passages = passages or [Passage("", (), Count("Analysed", studies, (n, n)))]
    return Flow((*_search(history, Count("Data obtained", studies, (n, n))), *passages))


def _by_reason(exclusions: list[Exclusion]) -> tuple[Count, ...]:
    counts = []
    for reason in dict.fromkeys(step.reason for step in exclusions):
        steps = [step for step in exclusions if step.reason == reason]
        by_study = sum((Counter(step.counts) for step in steps), Counter[str]())
        names, n = tuple(name for step in steps for name in step.emptied), by_study.total()
        counts.append(
            Count(reason, len(names), (n, n), names, by_study if steps[0].stage == "analysis" else {})
        )
    return tuple(counts)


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
