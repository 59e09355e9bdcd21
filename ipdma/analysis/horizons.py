"""What are the risks at other horizons, and for those who have already lived through one?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.analysis.window import POOLED_COLUMNS, fit_window, in_window, studies_ending_early, timed
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.roster import HIDDEN


@dataclass(frozen=True, repr=False)
class Horizons(Result):
    table: pd.DataFrame
    """The average participant's risk by `end` if event-free at `start`, pooled, and its status."""
    horizons: tuple[float, ...]
    end_early: Mapping[float, tuple[str, ...]]
    """For each horizon, the studies that do not inform it."""
    endpoint: TimedEndpoint
    level: float


def pool_horizons(cohort: Cohort, horizons: Sequence[float] = (), level: float = 0.95) -> Horizons:
    """Risks at the main horizon and the further ones (by default halfway), then conditional risks."""
    endpoint, studies = timed(cohort), np.array(cohort.studies)
    main = endpoint.horizon
    times = sorted({main, *(horizons or [(endpoint.start + main) / 2])})
    # From the start to each horizon, and from each to the next and to the main one.
    spans = [(endpoint.start, end) for end in times]
    spans += sorted({*pairwise(times), *((start, main) for start in times if start < main)})
    rows = [
        {"start": start, "end": end, **fit_window(in_window(cohort, start, end)).risk(level)}
        for start, end in spans
    ]
    # Two risks from the start would give away a few events between them, so the main horizon's comes first.
    events = {time: in_window(cohort, 0, time).roster.events.sum() for time in (main, *times)}
    shown = [events[main]]
    for row, time in zip(rows, times, strict=False):
        if cohort.roster.is_small(np.abs(np.subtract(shown, events[time]))).any():
            row.update(dict.fromkeys(set(POOLED_COLUMNS) - {"n_studies"}, np.nan), status=HIDDEN)
        else:
            shown.append(events[time])
    end_early = {
        time: tuple(studies[studies_ending_early(in_window(cohort, 0, time))].tolist()) for time in times
    }
    return Horizons(pd.DataFrame(rows), tuple(times), end_early, endpoint, level)
