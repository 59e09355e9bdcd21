"""Are there enough participants for the parameters considered?"""

from dataclasses import asdict, dataclass
from functools import cached_property

import pandas as pd

from ipdma.analysis.building.model import BuiltModel
from ipdma.data.cohort import Cohort
from ipdma.data.roster import SHOWN, Bounds
from ipdma.params.building import SampleSize
from ipdma.stats.building.sample_size import largest_r2, minimum_size, r2_from_c

# Riley and colleagues' advice when nothing is known of a model's performance.
DEFAULT_R2 = 0.15


@dataclass(frozen=True)
class Adequacy:
    participants: Bounds
    events: Bounds
    share: float
    """With the event."""
    follow_up: float | None
    parameters: int
    anticipated: SampleSize

    @property
    def nagelkerke_r2(self) -> float:
        if self.anticipated.c:
            return r2_from_c(self.anticipated.c, self.share) / self._largest_r2
        return self.anticipated.r2 or DEFAULT_R2

    @property
    def _largest_r2(self) -> float:
        return largest_r2(self.share, self.follow_up is not None)

    @cached_property
    def table(self) -> pd.DataFrame:
        """criterion, participants, status."""
        r2 = self.nagelkerke_r2 * self._largest_r2
        sizes = asdict(minimum_size(self.parameters, r2, self.share, self.follow_up))
        return pd.DataFrame({"criterion": list(sizes), "participants": list(sizes.values()), "status": SHOWN})

    @property
    def needed(self) -> int:
        return int(self.table["participants"].max())

    @property
    def events_per_parameter(self) -> float:
        return sum(self.events) / 2 / max(self.parameters, 1)


def assess_sample_size(cohort: Cohort, built: BuiltModel, anticipated: SampleSize) -> Adequacy:
    roster = cohort.roster
    n, events = int(roster.n.sum()), int(roster.events.sum())
    share = roster.overall_risk if roster.case_control.any() else events / n
    return Adequacy(
        participants=(n, n),
        events=(events, events),
        share=min(max(share, 0.5 / n), 1 - 0.5 / n),
        follow_up=cohort.endpoint.mean_follow_up(cohort.frame[cohort.analysed]),
        parameters=built.recipe.n_parameters,
        anticipated=anticipated,
    )
