"""Are there enough participants for the parameters considered?"""

from dataclasses import asdict, dataclass

import pandas as pd

from ipdma.analysis.building.model import BuiltModel
from ipdma.analysis.result import Result
from ipdma.data.cohort import Cohort
from ipdma.data.roster import SHOWN
from ipdma.params.building import SampleSize
from ipdma.stats.building.sample_size import largest_r2, minimum_size, r2_from_c

# Riley and colleagues' advice when nothing is known of a model's performance.
DEFAULT_R2 = 0.15


@dataclass(frozen=True, repr=False)
class Adequacy(Result):
    table: pd.DataFrame
    """criterion, participants, status."""
    n: int
    events: int
    """A lower bound if not `exact`, since the true total would give a hidden count back."""
    exact: bool
    parameters: int
    anticipated: SampleSize
    nagelkerke_r2: float

    @property
    def needed(self) -> int:
        return int(self.table["participants"].max())

    @property
    def events_per_parameter(self) -> float:
        return self.events / self.parameters


def assess_sample_size(cohort: Cohort, built: BuiltModel, anticipated: SampleSize) -> Adequacy:
    n, (events, most_events) = int(cohort.roster.n.sum()), cohort.roster.total_events()
    share = min(max(events, 0.5), n - 0.5) / n
    if cohort.roster.case_control.any():
        share = min(max(cohort.roster.overall_risk, 0.5 / n), 1 - 0.5 / n)
    follow_up = cohort.endpoint.mean_follow_up(cohort.frame[cohort.analysed])
    largest, parameters = largest_r2(share, follow_up is not None), built.recipe.n_parameters
    r2 = r2_from_c(anticipated.c, share) if anticipated.c else (anticipated.r2 or DEFAULT_R2) * largest
    sizes = asdict(minimum_size(parameters, r2, share, follow_up))
    table = pd.DataFrame({"criterion": list(sizes), "participants": list(sizes.values()), "status": SHOWN})
    return Adequacy(table, n, events, events == most_events, parameters, anticipated, r2 / largest)
