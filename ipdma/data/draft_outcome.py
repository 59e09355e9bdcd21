"""The outcome of a drafted params file, from the options of `ipdma init` and what the data make clear."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ipdma.data.cells import Cells
from ipdma.data.date_spelling import DAYS_IN, unit_of_time
from ipdma.data.dates import durations_in, holds_dates, time_between
from ipdma.data.events import like_a_gap_or_slip, values_in
from ipdma.data.spelling import as_number
from ipdma.errors import ParamsError
from ipdma.params.expression import quoted_name
from ipdma.params.text import fold, some

_CENSORED = re.compile(
    r"0|no|none|no event|event.free|alive|censor(ed|ing)?|lost to follow.?up|withdr[ae]wn?"
)
_COMPETING = re.compile(r".*\b(competing|dead|deaths?|died|deceased)\b.*")
_MOST_CAUSES = 5


@dataclass(frozen=True)
class OutcomeOptions:
    event: Sequence[str] = ()
    censored: Sequence[str] = ()
    competing: Sequence[str] = ()
    missing: Sequence[str] = ()
    time: str | None = None
    start: str | None = None
    time_unit: str | None = None
    horizon: float | None = None

    def __post_init__(self) -> None:
        needs_time = self.censored or self.competing or self.start or self.time_unit or self.horizon
        if needs_time and not self.time:
            raise ParamsError("--censored, --competing, --start-date, --time-unit and --horizon need --time.")


@dataclass
class DraftOutcome:
    keys: dict[str, Any] = field(default_factory=dict)
    comments: dict[str, str] = field(default_factory=dict)
    """For some of the keys, what was assumed."""
    variables: dict[str, Any] = field(default_factory=dict)

    def add(self, key: str, values: Sequence[str], assumed: str = "") -> None:
        if values:
            self.keys[key] = values[0] if len(values) == 1 else list(values)
        if values and assumed:
            self.comments[key] = f"assumed to mean {assumed}: is that so?"


def draft_codes(cells: Cells, options: OutcomeOptions) -> DraftOutcome:
    """What each value of the outcome's column means."""
    if holds_dates(cells):
        raise ParamsError(f"`{cells.name}` holds dates. Give --outcome a column that says who had the event.")
    _check_given(cells, options)
    draft, cells = DraftOutcome({"column": cells.name}), cells.without(cells.matches(options.missing))
    event = options.event or _evident_event(cells.without(cells.matches(options.competing)))
    draft.add("event", event)
    rest = cells.without(cells.matches([*event, *options.censored, *options.competing]))
    if options.time:
        censored, competing = _endings(cells, rest, options)
        draft.add("censored", [*options.censored, *censored], "no event by then" if censored else "")
        assumed = "an event, such as death, that rules this one out" if competing else ""
        draft.add("competing", [*options.competing, *competing], assumed)
    elif len(others := values_in(rest, ~rest.empty)) > 1:
        draft.add("non_event", sorted(others), "no event")
    draft.add("missing_codes", options.missing)
    return draft


def _check_given(cells: Cells, options: OutcomeOptions) -> None:
    seen = np.zeros(len(cells.numbers), bool)
    for option in ("event", "censored", "competing", "missing"):
        values = getattr(options, option)
        if absent := [value for value in values if not cells.matches([value]).any()]:
            found = some(sorted(values_in(cells, ~cells.empty)))
            raise ParamsError(f"--{option} names {some(absent)}, but `{cells.name}` holds only {found}.")
        if (twice := seen & cells.matches(values)).any():
            raise ParamsError(f"--{option} and another option both name {some(values_in(cells, twice))}.")
        seen |= cells.matches(values)


def _evident_event(cells: Cells) -> list[str]:
    yes, no = cells.yes_and_no()
    if not yes.any() or not (yes | no | cells.empty).all():
        values = some(sorted(values_in(cells, ~cells.empty)))
        raise ParamsError(
            f"`{cells.name}` has the values {values}. Say which is the event with --event, once for each."
        )
    return values_in(cells, yes)


def _endings(cells: Cells, rest: Cells, options: OutcomeOptions) -> tuple[list[str], list[str]]:
    """Of the values that no option names, those that are censored and those that compete."""
    values = sorted(values_in(rest, ~rest.empty))
    censored = [value for value in values if _CENSORED.fullmatch(fold(value))]
    if len(values) == 1 and not options.censored and not _COMPETING.fullmatch(fold(values[0])):
        return values, []
    others = [value for value in values if value not in censored]
    like_a_gap = (like_a_gap_or_slip(cells) & cells.matches(others) & ~cells.is_word).any()
    are_causes = all(as_number(value) > 0 or _COMPETING.fullmatch(fold(value)) for value in others)
    can_compete = are_causes and not like_a_gap and len(others) <= _MOST_CAUSES and not options.competing
    if others and not (can_compete and (censored or options.censored)):
        raise ParamsError(
            f"`{cells.name}` also has the values {some(values)}. Say what each means, with --censored "
            "(follow-up ended without an event), --competing (another event rules this one out) or --missing."
        )
    return censored, others


def draft_time(draft: DraftOutcome, end: Cells, start: Cells | None, unit: str | None) -> None:
    """Adds the follow-up time and its unit."""
    draft.keys["time"] = end.name
    draft.comments["time"] = "from the start of follow-up; on an age scale, add `entry` and `start`"
    if start is not None:
        unit = unit or "days"
        if not (known := unit_of_time(unit)):
            raise ParamsError(f"With --start-date, --time-unit takes one of {', '.join(DAYS_IN)}.")
        for cells in (start, end):
            if not holds_dates(cells):
                raise ParamsError(
                    f"With --start-date, it and --time name columns of dates, unlike `{cells.name}`."
                )
        draft.keys["time"] = name = f"{known}_to_{end.name}"
        draft.variables[name] = {
            "derive": time_between(quoted_name(start.name), quoted_name(end.name), known)
        }
    elif holds_dates(end):
        raise ParamsError(f"`{end.name}` holds dates. Name the column of first dates too, with --start-date.")
    elif not np.isnan(durations_in("days", end)).all():
        unit = unit or "days"
    if unit:
        draft.keys["time_unit"] = unit


def draft_horizon(draft: DraftOutcome, times: np.ndarray, horizon: float | None) -> None:
    if horizon is None:
        typical = np.median(times[times > 0]) if (times > 0).any() else 1.0
        step = 10 ** np.floor(np.log10(typical))
        horizon = float(typical // step * step)
        draft.comments["horizon"] = (
            "a round number near the median follow-up: when should risks be predicted for?"
        )
    draft.keys["horizon"] = horizon
