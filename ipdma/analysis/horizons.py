"""What are the risks at other horizons, and for those who have already lived through one?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pandas as pd

from ipdma.analysis.result import Result
from ipdma.analysis.window import fit_window, in_window, studies_ending_early, timed
from ipdma.data.cohort import Cohort
from ipdma.data.endpoint import TimedEndpoint
from ipdma.data.roster import Roster


@dataclass(frozen=True, repr=False)
class Horizons(Result):
    table: pd.DataFrame
    """The average participant's risk by `end` if event-free at `start`, pooled, and its status."""
    rosters: tuple[Roster, ...]
    """For each row."""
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
    rows, rosters, end_early = [], [], {}
    for start, end in spans:
        window = in_window(cohort, start, end)
        rows.append({"start": start, "end": end, **fit_window(window).risk(level)})
        rosters.append(window.roster)
        if start == endpoint.start:
            end_early[end] = tuple(studies[studies_ending_early(window)].tolist())
    return Horizons(pd.DataFrame(rows), tuple(rosters), tuple(times), end_early, endpoint, level)
