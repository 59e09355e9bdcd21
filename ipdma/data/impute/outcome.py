"""The outcome model: how likely each participant's outcome is with a value in their gap."""

from collections.abc import Mapping, Sequence

import numpy as np

from ipdma.data.impute.batches import Batches, in_parts, predict_all
from ipdma.data.impute.design import Completed, Design
from ipdma.data.impute.hierarchy import standing_alone
from ipdma.data.impute.regression import Regression
from ipdma.stats.row_likelihood import RowLikelihood

# With less, the noise in a study's own estimate would weaken the effect in its imputed values. The
# information on a coefficient is about the events times its column's variance.
FEWEST_EVENTS, EVENTS_PER_COEFFICIENT = 10, 2
LEAST_INFORMATION = 2.0


class OutcomeModel:
    """The regression of the outcome on all columns of the design. `draw` sets what `relative` weighs by.

    The columns are centred within studies, so that differences between studies do not bias the effects.
    Each further factor of the likelihood has a model of its own. The first one fills missing outcomes.
    """

    def __init__(
        self,
        design: Design,
        factors: Sequence[RowLikelihood],
        measured: Mapping[str, np.ndarray],
        has_gaps: np.ndarray,
        within: bool,
    ) -> None:
        recorded, *others = factors
        self.recorded = self.likelihood = recorded
        self.study = study = recorded.study
        k, p = len(has_gaps), len(design.variables)
        able, informs, basis = np.ones((k, p), bool), np.ones((k, p), bool), np.tile(np.eye(p), (k, 1, 1))
        for place, (names, values) in enumerate(zip(design.variables, design.observed[:-1].T, strict=True)):
            rows = np.ones(len(study), bool)
            for name in names:
                rows &= design.columns[name].observed >= 0
                informs[:, place] &= measured[name]
            n, events = np.bincount(study, rows).clip(1), recorded.effective_events(rows)
            able[:, place] = informs[:, place] & (events >= max(FEWEST_EVENTS, EVENTS_PER_COEFFICIENT * p))
            if names:
                mean, square = np.bincount(study, values) / n, np.bincount(study, values**2) / n
                able[:, place] &= (events * (square - mean**2) >= LEAST_INFORMATION) | rows.all()
                basis[:, place, 0] = -mean
        if recorded.has_baselines:
            basis[:, :, 0] = 0
        self.alone, self.consulted = standing_alone(able & within, has_gaps)
        self.regression = Regression(np.arange(p), self.alone, basis, informs)
        self.coefficients = np.zeros((k, p))
        self.further = OutcomeModel(design, others, measured, has_gaps, within) if others else None

    def draw(self, table: Completed, rows: np.ndarray | bool, rng: np.random.Generator) -> None:
        """From those of a mask of rows that have an outcome."""
        known = ~np.isnan(sum(self.likelihood.columns))
        batches = Batches.of(rows & known & self.consulted[self.study], self.study, len(self.consulted))
        self.coefficients = self.regression.draw(table.x, batches, self.likelihood, rng)
        if self.likelihood.has_baselines:
            self.likelihood = self.likelihood.given(predict_all(table.x, self.study, self.coefficients), rng)
        if self.further:
            self.further.draw(table, rows, rng)

    def relative(
        self, table: Completed, name: str, gaps: np.ndarray, chosen: np.ndarray, states: np.ndarray
    ) -> np.ndarray:
        """For the `chosen` of a variable's gaps, the outcome's likelihood with each of a row of `states`.

        It is at most 1, and 0 only where a term would be undefined.
        """
        rows, flat, found = np.repeat(gaps[chosen], states.shape[1]), states.ravel(), np.empty(states.size)
        for part in in_parts(len(rows)):
            x, defined = table.supposing(name, rows[part], flat[part])
            found[part] = defined * self._relative(x, rows[part]).clip(1e-300)
        return found.reshape(states.shape)

    def _relative(self, x: np.ndarray, rows: np.ndarray) -> np.ndarray:
        own = self.likelihood.relative(predict_all(x, self.study[rows], self.coefficients), rows)
        return own * self.further._relative(x, rows) if self.further else own

    def fill_outcomes(self, table: Completed, rng: np.random.Generator) -> None:
        lp = predict_all(table.x, self.study, self.coefficients)
        self.likelihood = self.likelihood.completing(self.recorded, lp, rng)

    def forget_filled_outcomes(self) -> None:
        self.likelihood = self.recorded
