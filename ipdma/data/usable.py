"""Whether a cohort can support its workflow at all."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ipdma.data.coding import INTERCEPT, Term, terms_of
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.rare import as_numbers
from ipdma.params import Params, limits
from ipdma.params.text import some
from ipdma.stats.life_table import LATEST_FIRST_ENTRY
from ipdma.stats.slices import study_slices

_SAMPLED_ROWS = 20_000
_TOLERANCE = 1e-7
# With fewer on either side, chance could leave the horizon's own month without an event.
_EVENTS_AT_A_VISIT = 10
# As a share of the time to the horizon.
_NEAR_A_VISIT = 0.02


def obstacles(cohort: Cohort, settings: Params) -> list[str]:
    losses = "; ".join(f"{step.reason} ({sum(step.counts.values()):,})" for step in cohort.history.exclusions)
    losses = f" Left out: {losses}." if losses else ""
    if not cohort.analysed.any():
        return [f"No participant is left to analyse.{losses}"]
    frame = cohort.frame if cohort.analysed.all() else cohort.frame[cohort.analysed]
    found, search, supplied = [], settings.search, len(cohort.history.supplied)
    if (most := search.sought or search.identified) and supplied + sum(search.not_provided.values()) > most:
        found.append(f"`search` does not add up: with {supplied} studies in the data, {most} is too few.")
    if not (frame[cohort.endpoint.column] == 1).any():
        found.append(f"No analysed participant has the event.{losses}")
    elif not cohort.endpoint.is_censored and not (frame[cohort.endpoint.column] == 0).any():
        found.append(f"Every analysed participant has the event.{losses}")
    if isinstance(cohort.endpoint, TimedEndpoint):
        found += _obstacles_in_time(cohort, cohort.endpoint, frame, settings)
    if settings.workflow != "develop":
        return found
    if cohort.roster.case_control.all():
        found.append(
            "Every study is a case-control sample, so none gives a baseline risk. A model needs a cohort."
        )
    if len(cohort.studies) < 2:
        found.append(
            f"Developing a model needs two studies or more, but only {some(cohort.studies)} is left.{losses}"
        )
    found += _lacking_facts(cohort, settings)
    terms = [term for name in cohort.predictors for term in terms_of(cohort.variables[name])]
    if len(terms) > limits.TERMS:
        return [*found, f"The predictors make {len(terms):,} terms, and the limit is {limits.TERMS}."]
    found += _uninformative(cohort, frame)
    return found or [
        f"The predictors {', '.join(f'`{name}`' for name in names)} are collinear: one follows exactly from "
        "the rest. Leave one out."
        for names in collinear(terms, frame)
    ]


def _lacking_facts(cohort: Cohort, settings: Params) -> Iterator[str]:
    """A covariate is examined in the studies that have it, but every study needs a group."""
    lacking = cohort.study_facts.loc[list(cohort.studies)].isna()
    for name in settings.study_covariates:
        if lacking[name].all():
            yield f"`{name}` is missing for every study. Leave it out of `study_covariates`."
    if (group := settings.model.separate_by) and lacking[group].any():
        yield f"`{group}` is missing for {some(lacking.index[lacking[group]])}. Give every study a value."
    elif group and cohort.study_facts.loc[list(cohort.studies), group].is_unique:
        yield f"Every study has its own value of `{group}`, so none can be left out. Remove `separate_by`."


def _obstacles_in_time(
    cohort: Cohort, endpoint: TimedEndpoint, frame: pd.DataFrame, settings: Params
) -> Iterator[str]:
    if cohort.case_control:
        yield "`sampling: case_control` needs a binary outcome. Put such a study in `exclude_studies`."
    if (endpoint.entry or endpoint.start) and settings.missing.keep_missing_outcomes:
        yield "`missing.keep_missing_outcomes` cannot impute outcomes with `entry` or `start`. Remove it."
    if endpoint.entry:
        yield from _unobserved_time(endpoint, frame, max(endpoint.horizon, *settings.horizons, 0))
    keys = {"outcome.horizon": [endpoint.horizon], "horizons": settings.horizons}
    for key, horizon in ((key, horizon) for key, horizons in keys.items() for horizon in horizons):
        advice = f"Change `{key}`, which is in the unit of `{endpoint.time}`."
        yield from _between_visits(cohort, endpoint.at_horizon(horizon), frame, key)
        if frame[endpoint.time].max() < horizon:
            yield f"No study follows anyone to the horizon of {endpoint.duration(horizon)}. {advice}"
        elif (
            frame[endpoint.column].eq(1).any()
            and not endpoint.at_horizon(horizon).is_predicted_event(frame).any()
        ):
            yield f"No event occurs by the horizon of {endpoint.duration(horizon)}. {advice}"


def _unobserved_time(endpoint: TimedEndpoint, frame: pd.DataFrame, end: float) -> Iterator[str]:
    """Time in which nobody is at risk would count as free of hazard."""
    rows = frame.sort_values(endpoint.entry)[[endpoint.entry, endpoint.time]]
    entry, time = rows.to_numpy().clip(endpoint.start, end).T
    covered = np.append(endpoint.start, np.fmax.accumulate(time))[:-1]
    gaps = (entry - covered).clip(0) / (end - endpoint.start)
    if gaps[0] > LATEST_FIRST_ENTRY:
        yield (
            f"Nobody is under observation at {endpoint.duration(endpoint.start)} or soon after, so risks "
            "from then on are unknown. Set `outcome.start` to a time by which many have entered."
        )
    elif gaps.sum() > LATEST_FIRST_ENTRY:
        middle = (entry + covered)[gaps.argmax()] / 2
        yield (
            f"Nobody is under observation at around {endpoint.duration(float(f'{middle:.2g}'))}, so risks "
            "past that time are unknown. Set the horizon before it, or `outcome.start` after it."
        )


def _between_visits(cohort: Cohort, endpoint: TimedEndpoint, frame: pd.DataFrame, key: str) -> Iterator[str]:
    """Where events are found only at visits, the risk by a horizon between two would be that by the first."""
    times, horizon = endpoint.times(frame), endpoint.horizon
    parts = dict(zip(cohort.studies, study_slices(cohort.study_index, len(cohort.studies)), strict=True))
    for study, rows in ({"": slice(None)} | parts).items():
        visits, counts = np.unique(times.time[rows][times.event[rows] == 1], return_counts=True)
        place = np.searchsorted(visits, horizon, "right")
        if not 0 < place < len(visits) or counts[place - 1 : place + 1].min() < _EVENTS_AT_A_VISIT:
            continue
        if horizon - visits[place - 1] > _NEAR_A_VISIT * (horizon - endpoint.start):
            where = f'In study "{study}", events' if study else "Events"
            yield (
                f"{where} are recorded at {visits[place - 1]:g} and at {endpoint.duration(visits[place])} "
                f"but not in between, so the risk by {horizon:g} is unknown. Put one of those times in "
                f"`{key}`."
            )
            return


def _uninformative(cohort: Cohort, frame: pd.DataFrame) -> Iterator[str]:
    starts = np.searchsorted(cohort.study_index, np.arange(len(cohort.studies)))
    for name in cohort.predictors:
        values = as_numbers(cohort.variables[name], frame[name])
        least, most = (extreme.reduceat(values, starts) for extreme in (np.fmin, np.fmax))
        if name == INTERCEPT:
            yield f"A predictor cannot be called `{name}`. Give it another name, with `source: {name}`."
        elif np.isnan(least).all():
            yield f"`{name}` is missing for every analysed participant. Leave it out."
        elif np.nanmin(least) == np.nanmax(most):
            yield f"`{name}` has the same value for every analysed participant. Leave it out."
        elif not (most > least).any():
            yield f"`{name}` varies only between studies. Move it from `predictors` to `study_covariates`."


def collinear(terms: list[Term], frame: pd.DataFrame) -> Iterator[list[str]]:
    """Sets of columns of which the last follows from the others.

    Candidates come from a sample of the complete rows. Each is then tried on every row that has its columns.
    """
    sample = frame.iloc[:: len(frame) // _SAMPLED_ROWS + 1]
    x = _standardised(terms, sample)
    gram = x.T @ x
    independent: list[int] = []
    for position, term in enumerate(terms):
        weights = np.linalg.lstsq(gram[np.ix_(independent, independent)], gram[independent, position])[0]
        if gram[position, position] - gram[position, independent] @ weights > _TOLERANCE:
            independent.append(position)
            continue
        involved = [*(terms[at] for at in np.array(independent, int)[np.abs(weights) > 1e-4]), term]
        whole = _standardised(involved, frame)
        enough = len(involved) > 1 and len(whole) > 2 * len(involved) and whole.any(axis=0).all()
        names = list(dict.fromkeys(column for other in involved for column in other.columns))
        if enough and len(names) > 1 and np.linalg.eigvalsh(whole.T @ whole)[0] < _TOLERANCE:
            yield names


def _standardised(terms: list[Term], frame: pd.DataFrame) -> np.ndarray:
    """The complete rows, with each column centred and of length 1, or all zero if it is constant."""
    x = np.column_stack([np.empty((len(frame), 0)), *(term.uncentred(frame) for term in terms)])
    x = x[~np.isnan(x).any(axis=1)]
    if not len(x):
        return x
    x = np.where(np.ptp(x, axis=0) > 0, x - x.mean(axis=0), 0)
    lengths = np.linalg.norm(x, axis=0)
    return x / np.where(lengths > 0, lengths, 1)
