"""Which columns a drafted params file takes as predictors, and why not the others."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ipdma.data.cells import Cells
from ipdma.data.coding import INTERCEPT, Term, terms_of
from ipdma.data.dates import holds_dates
from ipdma.data.extremes import FEWEST
from ipdma.data.facts import constant_within
from ipdma.data.harmonise import Harmoniser
from ipdma.data.hindsight import known_only_later
from ipdma.data.kinds import Settled, settle
from ipdma.data.magnitudes import check_column
from ipdma.data.usable import collinear
from ipdma.errors import DataError
from ipdma.params.data import OutcomeParams, VariableParams

MOST_TERMS = 12
MOST_LEVELS = 8
EVENTS_PER_TERM = 10
_ID = re.compile(
    r"(?i)(.*[ _.])?(p|pat|patient|subject|u?subj|record|participant)?(id|identifier)|.*[a-z](?-i:ID|Id)"
)

STUDY_LEVEL = "one value for each study"


@dataclass
class Candidate:
    name: str
    settled: Settled | None = None
    against: str = ""
    """Why the draft leaves it out."""


def shortlist(
    rows: Harmoniser, names: Sequence[str], analysed: np.ndarray, event: np.ndarray, outcome: OutcomeParams
) -> list[Candidate]:
    study = pd.Categorical(rows.study[analysed])
    candidates = [_candidate(rows, name, analysed, study) for name in names]
    columns = {each.name: each.settled.values for each in candidates if each.settled}
    time = rows.column(outcome.time).numbers[analysed] if outcome.time else None
    doubts = known_only_later(columns, event[analysed], time, outcome.column)
    for candidate in candidates:
        candidate.against = doubts.get(candidate.name, candidate.against)
    _choose(candidates, study.codes, event[analysed], is_timed=bool(outcome.time))
    return candidates


def _is_study_level(cells: Cells, study: pd.Categorical) -> bool:
    try:
        values = constant_within(cells, study)
    except DataError:
        return False
    return len(values) == len(study.categories) and len(set(values.values())) > 1


def _has_usable_scale(cells: Cells, study: pd.Categorical) -> bool:
    try:
        check_column(cells, study)
    except DataError:
        return False
    return True


def _candidate(rows: Harmoniser, name: str, analysed: np.ndarray, study: pd.Categorical) -> Candidate:
    try:
        cells = rows.column(name).take(np.flatnonzero(analysed))
        if _is_study_level(cells, study):
            return Candidate(name, against=STUDY_LEVEL)
        if holds_dates(cells):
            return Candidate(name, against="a date: derive a time from two, as in (entry - birth) / 365.25")
        if cells.is_mostly_durations():
            return Candidate(name, against="a duration: give it a unit, as in {unit: days}")
        settled = settle(cells, VariableParams(), name)
    except DataError:
        return Candidate(name, against="free text, an id, or a mixture of codings")
    values, levels = pd.Series(settled.values).dropna(), settled.variable.levels
    is_whole = not levels and (values % 1 == 0).all()
    rare = np.clip(len(values) / 20, FEWEST, EVENTS_PER_TERM)
    reasons = {
        "looks like an id": _ID.fullmatch(name) or (is_whole and len(values) > 30 and values.is_unique),
        "the same for everyone": values.nunique() < 2,
        "missing for over half": len(values) < len(study) / 2,
        f"over {MOST_LEVELS} categories": len(levels) > MOST_LEVELS,
        "has a rare category": levels and values.value_counts().min() < rare,
        "a reserved name": name == INTERCEPT,
        "has a value or a scale that no model can take": not levels and not _has_usable_scale(cells, study),
    }
    return Candidate(name, settled, next((reason for reason, applies in reasons.items() if applies), ""))


def _choose(candidates: list[Candidate], study: np.ndarray, event: np.ndarray, is_timed: bool) -> None:
    """Take the columns in the file's order for as long as the events can support them."""
    events = event.sum() if is_timed else min(event.sum(), (1 - event).sum())
    room = int(np.clip(events // EVENTS_PER_TERM, 1, MOST_TERMS))
    terms: list[Term] = []
    frame = pd.DataFrame(index=range(len(study)))
    for candidate in candidates:
        if candidate.against or not candidate.settled:
            continue
        own, values = terms_of(candidate.settled.variable), candidate.settled.values
        trial = frame.assign(**{candidate.name: values})
        pairs = pd.DataFrame({"study": study, "value": values}).dropna().drop_duplicates()
        if pairs["value"].is_unique and len(pairs) < len(study) / 2 and pairs["study"].nunique() > 1:
            candidate.against = "looks like a centre's number: no two studies share a value"
        elif pairs["study"].is_unique:
            candidate.against = "varies only between studies"
        elif candidate.settled.variable.levels and _has_one_outcome_in_a_category(values, event, is_timed):
            candidate.against = "one of its categories has no events, or only events"
        elif terms and len(terms) + len(own) > room:
            candidate.against = f"the draft stops at {room} coefficient(s)"
        elif twins := next(collinear([*terms, *own], trial), None):
            candidate.against = f"follows from {', '.join(twins[:-1])}"
        else:
            terms, frame = [*terms, *own], trial


def _has_one_outcome_in_a_category(values: pd.Categorical, event: np.ndarray, is_timed: bool) -> bool:
    """Its coefficient would then be infinite."""
    shares = pd.Series(event).groupby(values, observed=True).mean()
    return bool(shares.min() == 0 or (shares.max() == 1 and not is_timed))
