"""Whom a result describes, and so which of its estimates are withheld and how coarse the others are."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ipdma.data.roster import HIDDEN, Roster
from ipdma.disclosure.counts import Counts, has_small, is_small
from ipdma.disclosure.rounding import LABELS, STEP, Checked, round_estimates
from ipdma.stats.meta import pool
from ipdma.stats.performance import FEW_EVENTS
from ipdma.stats.scales import CLOGLOG, Scale

EVERY = slice(None)
# The estimates that follow from counts of events, and how strongly. A scaled Brier score divides by them.
ABOUT_THE_BASELINE = {"intercept": 1, "citl": 1, "oe": 1, "brier": 1, "scaled_brier": 3}
# Beyond this, leaving one out hardly adds to the pull of another.
MOST_STUDIES_IN_A_SMALL_GROUP = 20


def outcome_cells(roster: Roster, least: int) -> Counts:
    """Each study's events. If few came after the horizon, the risk by then would give them back."""
    events = Counts.of(roster.n, least).split(np.column_stack([roster.events, roster.n - roster.events]))[
        :, 0
    ]
    late = Counts.of(roster.events - roster.predicted_events, least)
    vague, early = events.exact & ~late.exact, roster.predicted_events
    lower, upper = (
        np.where(vague, early + late.lower, events.lower),
        np.where(vague, early + late.upper, events.upper),
    )
    return replace(events, lower=lower, upper=upper)


def share_of_sway(table: pd.DataFrame, scale: Scale | None = None) -> np.ndarray:
    """For each row: 0 unless its estimate is about the level of risk."""
    shares = np.full(len(table), float(scale is CLOGLOG))
    for _, labels in table.filter(["measure", "term", "part"]).items():
        shares += labels.map(ABOUT_THE_BASELINE).fillna(0).to_numpy(float)
    return shares


def emptied(table: pd.DataFrame, rows: Any) -> pd.DataFrame:
    """Without the estimates in the rows of a mask."""
    rows = np.broadcast_to(rows, len(table))
    numbers = table.select_dtypes("float").drop(columns=list(LABELS), errors="ignore")
    changes = {name: column.mask(rows) for name, column in numbers.items()}
    if "status" in table:
        changes["status"] = table["status"].mask(rows, HIDDEN)
    return Checked(table.assign(**changes))


def _on_neither_side(table: pd.DataFrame, rows: np.ndarray) -> pd.DataFrame:
    """To say on which side of perfect calibration an estimate lies would halve its step."""
    perfect = table["measure"].map({"citl": 0.0, "oe": 1.0})
    is_near = (table["estimate"] - perfect).abs() < table[STEP] / 2
    is_near &= (table["lower"] < perfect) & (perfect < table["upper"])
    return table.assign(estimate=table["estimate"].mask(rows & is_near, perfect))


@dataclass(frozen=True)
class Scope:
    roster: Roster
    least: int
    withheld: np.ndarray
    """The studies that show no estimate of their own."""
    touched: np.ndarray
    """The studies that have a small cell, on which the result depends."""
    sizes: np.ndarray
    rounds: bool
    is_imputed: bool
    groups: tuple[np.ndarray, ...]
    """Masks of the studies that share a model."""
    lacks_hidden_events: bool
    """Whether it leaves out events of studies whose own count is hidden."""
    cells: np.ndarray | None = None
    """If the model has a parameter for each combination of predictors: studies by those and the outcome."""
    least_sway: float = 0

    @property
    def events(self) -> Counts:
        return outcome_cells(self.roster, self.least)

    @property
    def with_few_events(self) -> np.ndarray:
        """Or with few non-events."""
        return has_small(self.roster.outcome_counts, self.least)

    @property
    def shown_roster(self) -> Roster:
        """With stand-ins for the hidden counts, so that nothing that is made from it can depend on them."""
        roster, n = self.roster, Counts.of(self.roster.n, self.least)
        early = n.split(np.column_stack([roster.predicted_events, n.true - roster.predicted_events]))[:, 0]
        n_shown, events, predicted = (counts.middle.astype(int) for counts in (n, self.events, early))
        roster = replace(roster, n=n_shown, events=events, predicted_events=predicted)
        return replace(roster, min_cell_count=self.least, withheld=self.withheld)

    def hides_events(self, among: Any = EVERY) -> bool:
        """Whether the total of events in these studies would give a hidden count back.

        A total over only some of the hidden counts would, by its difference from another.
        """
        vague = ~self.events.exact
        is_part = self.lacks_hidden_events or vague[among].sum() < vague.sum()
        return bool(vague[among].any() and (is_part or not self.events[among].total().exact))

    def hides_everything(self, among: Any = EVERY) -> bool:
        """Whether these studies have a small count of events or non-events even together."""
        totals = self.roster.outcome_counts[:, among].sum(axis=1)
        cells = () if self.cells is None else self.cells[among].sum(axis=0)
        return bool(is_small([*totals, *cells], self.least).any())

    def coarseness(self, among: Any = EVERY) -> float:
        """Of an estimate that these studies give together. One event moves it more than one value does."""
        if not (self.rounds and self.touched.any()):
            return 0.0
        behind = self.roster.rarer[among].sum() if self.hides_events(among) else self.sizes[among].sum()
        if self.cells is not None:
            cells = self.cells[among].sum(axis=0)
            behind = cells[cells > 0].min(initial=behind)
        return self.least / np.sqrt(max(behind, self.least))

    def sway(self, among: Any = EVERY) -> float:
        """`swing` in standard errors."""
        shift, error = self.swing(among)
        return max(shift / error, self.least_sway)

    def swing(self, among: Any = EVERY) -> tuple[float, float]:
        """How far the pooled log odds, or their error, move as a hidden count of events runs over its range.

        It comes with that error. A large study with hardly an event stands far from the rest, and pulls hard.
        """
        few = (self.with_few_events & ~self.roster.case_control)[among]
        if not (self.rounds and few.any() and len(few) > 1 and self.hides_events(among)):
            return 0.0, 1.0
        roster = self.shown_roster
        n, events = roster.n[among], roster.predicted_events[among].astype(float)
        at, ends = np.argmax(few * n), []
        mostly_events = 2 * events[at] > n[at]
        for count in (1, min(self.least - 1, n[at])):
            events[at] = n[at] - count if mostly_events else count
            cells = np.array([events, n - events]) + 0.25
            pooled = pool(np.log(cells[0] / cells[1]), np.sqrt((1 / cells).sum(axis=0)), classical=True)
            ends.append((pooled.estimate, pooled.se))
        return float(np.ptp(ends, axis=0).max()), float(np.min(ends, axis=0)[1])

    @cached_property
    def fold_swings(self) -> np.ndarray:
        """For each study, the `swing` of the others in its group, from whom it is predicted."""
        swings = np.zeros(len(self.sizes))
        for members in self.groups:
            swings[members] = self.swing(members)[0]
            if members.sum() <= MOST_STUDIES_IN_A_SMALL_GROUP:
                for at in np.flatnonzero(members & ~self.withheld):
                    swings[at] = max(swings[at], self.swing(members & (np.arange(len(members)) != at))[0])
        return swings

    @property
    def own_coarseness(self) -> np.ndarray:
        """Of each study's own estimates, if they are rounded."""
        behind = self.sizes
        if self.cells is not None:
            behind = np.where(self.cells > 0, self.cells, behind[:, None]).min(axis=1)
        return self.rounds * self.touched.any() * self.least / np.sqrt(np.maximum(behind, self.least))

    def places(self, table: pd.DataFrame) -> np.ndarray:
        """Of each row's study."""
        return pd.Index(self.roster.studies).get_indexer(table["study"])

    def pooled(
        self, table: pd.DataFrame, scale: Scale | None = None, value: str = "estimate", among: Any = EVERY
    ) -> pd.DataFrame:
        """For rows that describe these studies together."""
        k = table.get("n_studies", table.get("studies", len(self.sizes[among])))
        hidden = self.hides_everything(among) | ((k == 1) & self.withheld[among].any())
        return round_estimates(
            emptied(table, hidden),
            self.coarseness(among),
            scale,
            value,
            self.sway(among) * share_of_sway(table, scale),
        )

    def by_study(
        self,
        table: pd.DataFrame,
        scale: Scale | None = None,
        value: str = "estimate",
        shared: bool = False,
        always: Any = False,
    ) -> pd.DataFrame:
        """For rows that each describe a `study`.

        Those of a study without a small cell stay as they are, unless they are `shared`, which means that
        they rest on a model of the other studies, or are among the rows to round `always`.
        """
        places = self.places(table)
        # A reader could rebuild the other studies' tables, and then solve any pooled number for the rest.
        own = (self.touched[places] | always | (self.cells is not None)) * self.own_coarseness[places]
        # Imputations draw on the other studies too.
        coarseness = np.maximum(own, (shared or self.is_imputed) * self.coarseness())
        # A fold's intercept moves calibration one for one, and an error of prediction less.
        moved = table.get("measure", pd.Series("", table.index)).map(
            {"citl": 1, "oe": 1, "brier": 0.3, "scaled_brier": 0.1}
        )
        swings = self.fold_swings[places] if shared and scale is None else 0
        # The nearest round step may be a third smaller than the one that is asked for.
        least_step = 1.5 * swings * moved.fillna(0).to_numpy(float)
        table = round_estimates(
            emptied(table, self.withheld[places]), coarseness, scale, value, 0, least_step
        )
        return _on_neither_side(table, least_step > 0) if least_step.any() else table

    @property
    def together(self) -> np.ndarray | None:
        """The withheld studies and all that are no larger, if they can be shown as one.

        The withheld ones alone are picked by their events, which would bias their risk and calibration.
        """
        among, roster = self.withheld & ~self.roster.case_control, self.roster
        events, n = roster.predicted_events[among].sum(), Counts.of(roster.n[among], self.least).total()
        enough = among.sum() > 1 and min(events, n.true - events) >= max(FEW_EVENTS, self.least)
        safe = self.rounds and self.cells is None and n.exact and not self.hides_events(among)
        return (roster.n <= roster.n[among].max()) & ~roster.case_control if enough and safe else None
