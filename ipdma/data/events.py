"""Turn the outcome's own values into 1 for the event and 0 for none."""

from collections.abc import Sequence

import numpy as np

from ipdma.data.cells import MOST_BANDS, NO, YES, Cells, code_key
from ipdma.data.extremes import FEWEST
from ipdma.data.kinds import measurements
from ipdma.data.queries import USUAL_CODES, says_unknown
from ipdma.data.spelling import number_text
from ipdma.errors import DataError
from ipdma.params.data import OutcomeParams
from ipdma.params.text import fold, some
from ipdma.stats.times import COMPETING

# That of R's survival::aeqSurv.
_ROUND_OFF = np.finfo(float).eps ** 0.5
_DIGITS = 12


def event_indicator(cells: Cells, outcome: OutcomeParams, study: np.ndarray) -> np.ndarray:
    """1, 0, 2 for a competing event or NaN for each row."""
    if cells.empty.all():
        raise DataError(f"The outcome `{cells.name}` is missing for everyone.")
    without, competing = map(cells.matches, ((*outcome.non_event, *outcome.censored), outcome.competing))
    event, without = _event_and_none(cells, outcome, without, competing)
    if (twice := (event & (without | competing)) | (without & competing)).any():
        raise cells.error(twice, "is given two meanings for", "List each value once under `outcome`.")
    if not event.any():
        wanted = f" ({some(outcome.event)})" if outcome.event else ""
        found = some(values_in(cells, ~cells.empty))
        raise DataError(f"Nobody has the event{wanted}: `{cells.name}` holds only {found}.")
    other = ~(event | without | competing | cells.empty)
    _check_others(cells, other, outcome, study)
    return np.where(cells.empty, np.nan, event + COMPETING * competing)


def how_read(cells: Cells, events: np.ndarray, outcome: OutcomeParams) -> str:
    """Which values became which. The sentence is published, so it names no rare value."""
    meanings = {1: "the event", 0: "censored" if outcome.time else "no event", COMPETING: "a competing event"}
    return "Read " + "; ".join(
        f"{_named(cells, events == code)} as {meaning}"
        for code, meaning in meanings.items()
        if code in events
    )


def _named(cells: Cells, rows: np.ndarray) -> str:
    values = values_in(cells, rows)
    common = [value for value in values if cells.matches([value]).sum() >= FEWEST]
    rarer = "rarer values" if len(common) < len(values) else ""
    return " and ".join(filter(None, [some(common), rarer]))


def _event_and_none(
    cells: Cells, outcome: OutcomeParams, without: np.ndarray, competing: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """In a column of yes and no, `1`, `yes` and `true` are one value, and by default the event."""
    yes, no = cells.yes_and_no()
    unclear = ~(yes | no | without | competing | cells.empty) | (yes & no)
    if not unclear.any():
        for words, event, none in ((YES, yes, no), (NO, no, yes)):
            if set(map(code_key, outcome.event)) <= set(words):
                return event, without | (none & ~competing)
    if not outcome.event:
        claim = f"has the values {some(values_in(cells, ~cells.empty))}, among them"
        advice = "Say which value is the event, as in `outcome: {column: ..., event: VALUE}`."
        raise cells.error(unclear, claim, advice)
    return cells.matches(outcome.event), without


def _check_others(cells: Cells, other: np.ndarray, outcome: OutcomeParams, study: np.ndarray) -> None:
    """Values without a stated meaning are no event, unless something suggests another."""
    keys = "`censored`, `competing`" if outcome.time else "`non_event`"
    advice = f"Under `outcome`, list every value in `event`, {keys} or `missing_codes`."
    if other.any() and (outcome.non_event or outcome.censored):
        raise cells.error(other, "has a value whose meaning is not stated:", advice)
    values = values_in(cells, other)
    if len(values) < 2:
        return
    rarer = other & ~cells.matches(values[:1])
    # A further code of a time-to-event outcome is often a competing event.
    doubtful = rarer if outcome.time or len(values) > MOST_BANDS else other & like_a_gap_or_slip(cells)
    if doubtful.any():
        raise cells.error(doubtful, "has a value that may not mean “no event”:", advice)
    if not np.isin(study[rarer], study[other & ~rarer]).any():
        claim = f"seems to be coded in two ways: studies without {some(values[:1])} hold"
        raise cells.error(rarer, claim, "Give those studies a `map`, or list the values in `non_event`.")


def like_a_gap_or_slip(cells: Cells) -> np.ndarray:
    numbers = cells.numbers
    ends_a_scale = (numbers > 0) & np.isin(numbers - 1, np.unique(numbers))
    doubtful = says_unknown(cells) | (np.isin(numbers, USUAL_CODES) & ~ends_a_scale)
    if not np.isnan(numbers).all():
        return doubtful | cells.is_word
    yes, no = cells.yes_and_no()
    return doubtful | ~no if yes.any() else doubtful


def follow_up(cells: Cells, exact: Sequence[float] = ()) -> np.ndarray:
    """Times that differ only by round-off are made equal, to the first of `exact` that is among them."""
    times = _without_round_off(measurements(cells), [0, *exact])
    if (negative := times < 0).any():
        advice = "Correct it, or leave such rows out with `eligibility`."
        raise cells.error(negative, "is a follow-up time and cannot be negative, but holds", advice)
    return times


def _without_round_off(times: np.ndarray, exact: Sequence[float]) -> np.ndarray:
    known = ~np.isnan(times)
    if not known.any():
        return times
    distinct, position = np.unique(np.append(exact, times[known]), return_inverse=True)
    typical = np.median(np.abs(distinct))
    starts_a_tie = np.diff(distinct, prepend=-np.inf) > _ROUND_OFF * typical
    tie = (np.cumsum(starts_a_tie) - 1)[position]
    values = _rounded(distinct[starts_a_tie])
    first = np.unique(tie[: len(exact)], return_index=True)[1]
    values[tie[first]] = np.array(exact)[first]
    tied = times.copy()
    tied[known] = values[tie[len(exact) :]]
    return tied


def _rounded(values: np.ndarray) -> np.ndarray:
    """So that 1.9999999999999929 is 2 in every column."""
    digits_before_point = np.floor(np.log10(np.abs(values).clip(1e-10))) + 1
    scale = 10.0 ** (_DIGITS - digits_before_point).clip(0)
    return np.round(values * scale) / scale


def values_in(cells: Cells, rows: np.ndarray) -> list[str]:
    """The distinct values in these rows, commonest first, by their labels if they have them."""
    numbers, counts = np.unique(cells.numbers[rows & ~cells.is_word], return_counts=True)
    words, word_counts = np.unique(cells.word_codes[rows & cells.is_word], return_counts=True)
    commonest = np.argsort(-np.append(counts, word_counts), kind="stable")[:100]
    texts = [
        number_text(numbers[at]) if at < len(numbers) else cells.words[words[at - len(numbers)]]
        for at in commonest
    ]
    return list({fold(text): cells.labels.get(fold(text), text) for text in texts}.values())
