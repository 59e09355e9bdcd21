"""The studies' sizes: whom a result describes."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SHOWN, HIDDEN, NOT_ESTIMABLE = "ok", "hidden", "not estimable"
# The least and the most that a count can be. They meet unless it has been protected.
Bounds = tuple[int, int]


def with_status(table: pd.DataFrame, column: str = "estimate") -> pd.DataFrame:
    """With a `status` that says whether `column` has a value."""
    return table.assign(status=np.where(table[column].isna(), NOT_ESTIMABLE, SHOWN))


@dataclass(frozen=True)
class Roster:
    """Analysed participants and events per study. It holds no participant's row, so results can carry it."""

    studies: tuple[str, ...]
    n: np.ndarray
    events: np.ndarray
    predicted_events: np.ndarray
    """Those that a predicted risk is about: fewer, if follow-up after the horizon is analysed too."""
    case_control: np.ndarray
    """The studies that sampled by outcome, whose share of events is no risk."""
    min_cell_count: int
    withheld: np.ndarray | np.bool_ = np.False_
    """In a protected result, the studies that show no estimate of their own."""

    @property
    def overall_risk(self) -> float:
        """The share with an event, in the studies that did not sample by outcome."""
        weights = np.ones(len(self.n)) * ~self.case_control
        return float(weights @ self.predicted_events / max(weights @ self.n, 1))

    @property
    def rarer(self) -> np.ndarray:
        """Each study's events or non-events, whichever are fewer."""
        return np.minimum(self.predicted_events, self.n - self.predicted_events)

    @property
    def outcome_counts(self) -> np.ndarray:
        """Events and non-events, in all and by the horizon, with a column for each study."""
        events = np.array([self.events, self.predicted_events])
        return np.vstack([events, self.n - events])

    def largest(self, most: int, among: np.ndarray) -> np.ndarray:
        """A mask of up to `most` studies that are shown, those with most events first."""
        eligible = among & ~self.withheld
        rank = np.argsort(np.argsort(-np.where(eligible, self.events, -1), kind="stable"))
        return eligible & (rank < most)

    def withhold(self, table: pd.DataFrame, columns: list[str] | None = None) -> pd.DataFrame:
        """For a project's own table: empty `columns` (by default all of floats) in the rows of studies with
        few events or non-events, and add `status`."""
        columns, counts = columns or list(table.select_dtypes("float")), self.outcome_counts
        few = ((counts > 0) & (counts < self.min_cell_count)).any(axis=0)
        hidden = table["study"].isin(np.array(self.studies)[few])
        table = with_status(table, columns[0])
        emptied = {name: table[name].mask(hidden) for name in columns}
        return table.assign(**emptied, status=table["status"].mask(hidden, HIDDEN))
