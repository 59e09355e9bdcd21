"""Who is left out, and why."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells, stack
from ipdma.data.expression import Expression
from ipdma.data.harmonise import Harmoniser, PartHarmoniser
from ipdma.data.history import Exclusion, Stage
from ipdma.data.measuring import barely_measuring
from ipdma.data.problems import Problems
from ipdma.data.sources import Part
from ipdma.params import Params
from ipdma.params.data import Criterion, OutcomeParams
from ipdma.params.text import tidy
from ipdma.stats.life_table import LATEST_FIRST_ENTRY

# Or a tenth of a smaller study.
FEWEST_FROM_THE_START = 10


class Flow:
    """Each row is counted under the first reason that leaves it out."""

    def __init__(self, study: np.ndarray, names: Sequence[str], stage: Stage) -> None:
        self.study, self.names, self.stage = study, np.array(names, object), stage
        self.kept = np.ones(len(study), bool)
        self.exclusions: list[Exclusion] = []

    def exclude(self, reason: str, rows: np.ndarray) -> None:
        lost = np.bincount(self.study[rows & self.kept], minlength=len(self.names))
        if lost.any():
            self.kept &= ~rows
            emptied = (lost > 0) & (np.bincount(self.study[self.kept], minlength=len(self.names)) == 0)
            counts = dict(zip(self.names[lost > 0], lost[lost > 0].tolist(), strict=True))
            self.exclusions.append(Exclusion(self.stage, tidy(reason), counts, tuple(self.names[emptied])))

    def in_studies_without(self, recorded: np.ndarray) -> np.ndarray:
        return (np.bincount(self.study[recorded], minlength=len(self.names)) == 0)[self.study]


def participant_ids(parts: Sequence[Part], name: str) -> Cells:
    """A number for each id. A row's place here is the id as written, for the private lists of queries."""

    def of_part(part: Part) -> Cells:
        if name not in part.table:
            return Cells.of_numbers(name, lambda _: "", np.full(len(part.rows), np.nan))
        written, codes = part.table.column(name).values, part.table.identifiers(name)[part.rows]
        numbers = np.where(codes < 0, np.nan, codes)
        return Cells.of_numbers(name, lambda row: tidy(str(written[part.rows[row]].as_py())), numbers)

    if not any(name in part.table for part in parts):
        parts[0].table.column(name)
    return stack(name, [of_part(part) for part in parts])


def repeats(ids: Cells, study: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The rows whose id an earlier row of the same study has."""
    known = among & ~ids.empty
    again = np.zeros(len(study), bool)
    again[known] = pd.Series(ids.numbers[known] * (study.max() + 1.0) + study[known]).duplicated()
    return again


def exclude_ineligible(flow: Flow, columns: Harmoniser, settings: Params, problems: Problems) -> None:
    def applies(criterion: Criterion, part: PartHarmoniser) -> bool:
        return criterion in settings.eligibility or criterion in part.part.own.eligibility

    own = (criterion for part in columns.parts for criterion in part.part.own.eligibility)
    for criterion in dict.fromkeys([*settings.eligibility, *own]):
        with problems.noted():
            met = np.concatenate(
                [
                    part.condition(criterion.keep)
                    if applies(criterion, part)
                    else np.ones(len(part.part.rows))
                    for part in columns.parts
                ]
            )
            flow.exclude(criterion.reason or f"Did not meet {criterion.keep}", met == 0)
            if criterion.if_missing == "exclude":
                names = " or ".join(Expression(criterion.keep).names)
                flow.exclude(f"Eligibility unknown, with {names} missing", np.isnan(met))


def exclude_never_at_risk(
    flow: Flow, columns: dict[str, Cells], frame: Mapping[str, Any], outcome: OutcomeParams
) -> None:
    """Leave out those whose follow-up holds no time after their entry and the start."""
    if not outcome.time or outcome.time not in frame:
        return
    time = frame[outcome.time]
    if outcome.entry and outcome.entry in frame:
        entry = frame[outcome.entry]
        if (backwards := time < entry).any():
            advice = f"`{outcome.time}` must be on the same scale, and not the time since entry."
            raise columns[outcome.entry].error(backwards, f"is later than `{outcome.time}`, at", advice)
        flow.exclude("Time of entry missing", np.isnan(entry))
        flow.exclude("No follow-up after entry", (time == entry) & (entry > 0))
    if outcome.start:
        flow.exclude(f"Follow-up ended by the start, at {outcome.start:g}", time <= outcome.start)
    if outcome.competing and outcome.entry and outcome.entry in frame and outcome.horizon:
        # Such a study never sees who had the competing event before it began, and would overstate the risk.
        limit = outcome.start + LATEST_FIRST_ENTRY * (outcome.horizon - outcome.start)
        early, n = (
            np.bincount(flow.study, rows) for rows in (flow.kept & (frame[outcome.entry] <= limit), flow.kept)
        )
        late = early < np.minimum(n / 10, FEWEST_FROM_THE_START)
        flow.exclude(
            "Too few in the study observed from the start, which competing risks need", late[flow.study]
        )


def exclude_incomplete(
    flow: Flow, columns: dict[str, Cells], labels: dict[str, str], event: np.ndarray, settings: Params
) -> None:
    """Leave out those whose gaps will not be imputed. `event` is a mask of rows."""
    outcome, method = settings.outcome, settings.missing.method
    assert outcome

    def in_studies_with_too_few(unknown: np.ndarray, among: np.ndarray) -> np.ndarray:
        return barely_measuring(~unknown, event, flow.study, among)[flow.study]

    for name, what in ((outcome.column, "Outcome"), (outcome.time, "Follow-up time")):
        if name in columns:
            unknown = columns[name].empty
            flow.exclude(f"{what} not recorded in the study", flow.in_studies_without(~unknown))
            if settings.missing.keep_missing_outcomes:
                too_few = in_studies_with_too_few(unknown, flow.kept)
                flow.exclude(f"{what} recorded for too few in the study", too_few)
            else:
                flow.exclude(f"{what} missing", unknown)
    with_outcome = flow.kept.copy()
    gaps = {name: columns[name].empty for name in settings.predictors if name in columns}
    # A validation uses each study for the models whose predictors it has.
    if method == "complete_case" or (method == "within_study" and settings.workflow == "develop"):
        for name, unknown in gaps.items():
            flow.exclude(f"{labels[name]} not recorded in the study", flow.in_studies_without(~unknown))
            if method == "within_study":
                too_few = in_studies_with_too_few(unknown, with_outcome)
                flow.exclude(f"{labels[name]} recorded for too few in the study", too_few)
    if method == "complete_case" and gaps:
        flow.exclude("A predictor missing", np.any(list(gaps.values()), axis=0))
