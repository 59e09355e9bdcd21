"""The studies' sizes, and what follows from them for disclosure."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

SHOWN, HIDDEN, NOT_ESTIMABLE = "ok", "hidden", "not estimable"


@dataclass(frozen=True)
class Roster:
    """Analysed participants and events per study. It holds no participant's row, so results can carry it."""

    studies: tuple[str, ...]
    n: np.ndarray
    events: np.ndarray
    min_cell_count: int
    events_by_horizon: np.ndarray | None = None
    """Fewer than `events` if follow-up after the horizon is analysed too."""
    censored_by_horizon: np.ndarray | int = 0
    case_control: np.ndarray | np.bool_ = np.False_
    """The studies that sampled by outcome, whose share of events is no risk."""

    @property
    def predicted_events(self) -> np.ndarray:
        """The events that a predicted risk is about."""
        return self.events if self.events_by_horizon is None else self.events_by_horizon

    @property
    def overall_risk(self) -> float:
        """The share with an event, in the studies that did not sample by outcome."""
        weights = np.ones(len(self.n)) * ~self.case_control
        return float(weights @ self.predicted_events / max(weights @ self.n, 1))

    def is_small(self, counts: np.ndarray) -> np.ndarray:
        return (counts > 0) & (counts < self.min_cell_count)

    @property
    def rarer(self) -> np.ndarray:
        """Each study's events or non-events, whichever are fewer."""
        return np.minimum(self.predicted_events, self.n - self.predicted_events)

    def largest(self, most: int, among: np.ndarray) -> np.ndarray:
        """A mask of up to `most` unprotected studies, those with most events first, for a crowded figure."""
        eligible = among & ~self.protected
        rank = np.argsort(np.argsort(-np.where(eligible, self.events, -1), kind="stable"))
        return eligible & (rank < most)

    @property
    def protected(self) -> np.ndarray:
        """Studies that show nothing derived from their outcome, since interval limits give counts back."""
        events = np.array([self.events, self.predicted_events])
        return (self.is_small(events) | self.is_small(self.n - events)).any(axis=0)

    @property
    def few_late_events(self) -> np.ndarray:
        """Studies whose total of events is hidden, since their risk at the horizon would give back the rest.

        After enough censoring, that risk no longer says how many events it rests on.
        """
        exact = self.censored_by_horizon < self.min_cell_count
        return self.is_small(self.events - self.predicted_events) & exact & ~self.protected

    @property
    def shown_events(self) -> pd.Series:
        return pd.Series(self.events, dtype="Int64").mask(self.protected | self.few_late_events)

    def withhold(self, table: pd.DataFrame, columns: list[str] | None = None) -> pd.DataFrame:
        """Empty `columns` (by default all of floats) in protected studies' rows, and add `status`."""
        columns = columns or list(table.select_dtypes("float"))
        hidden = table["study"].isin(np.array(self.studies)[self.protected])
        status = np.select([hidden, table[columns[0]].isna()], [HIDDEN, NOT_ESTIMABLE], SHOWN)
        return table.assign(**{name: table[name].mask(hidden) for name in columns}, status=status)

    def total_events(self, among: np.ndarray | slice = slice(None)) -> tuple[int, int]:
        """Bounds on the events in these studies. They meet unless a total would give a hidden count back."""
        most = self.min_cell_count - 1
        tiny, few, many = map(self.is_small, (self.n, self.events, self.n - self.events))
        kinds, early = [tiny, few, many, self.few_late_events], self.predicted_events
        lower = np.select(kinds, [0, 1, self.n - most, early + 1], self.events)
        upper = np.select(kinds, [most, most, self.n - 1, early + most], self.events)
        fewest, total, utmost = (int(counts[among].sum()) for counts in (lower, self.events, upper))
        # This far from both bounds, the total leaves every hidden count free to take any of its values.
        free = isinstance(among, slice) and fewest + most <= total <= utmost - most
        return (total, total) if free else (fewest, utmost)
