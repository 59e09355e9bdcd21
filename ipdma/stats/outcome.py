"""Every kind of outcome answers the same questions, so nothing above them tells them apart."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, Self

import numpy as np

from ipdma.stats.building.objective import Objective
from ipdma.stats.fit import Fit
from ipdma.stats.likelihood import Likelihood, StudyLikelihood
from ipdma.stats.row_likelihood import RowLikelihood
from ipdma.stats.scales import Scale


class Estimate(NamedTuple):
    """On the natural scale. What cannot be estimated is NaN."""

    value: float = np.nan
    se: float = np.nan


class Observed(Protocol):
    """The outcomes of some participants, as far as a calibration curve needs them."""

    @property
    def link(self) -> Scale: ...

    @property
    def event(self) -> np.ndarray:
        """1 or 0 for each participant."""

    def take(self, rows: np.ndarray | slice) -> Self: ...

    def observed_risk(self) -> Estimate: ...

    def fit(self, x: np.ndarray) -> Fit:
        """The regression on `x`, whose first column, of ones, gets the baseline risk on the link scale."""


class Outcome(Observed, Protocol):
    """`lp` is the participants' predicted risk on the scale of `link`."""

    @property
    def is_cohort(self) -> bool:
        """False if some were sampled by their outcome, so that they cannot show calibration."""

    @property
    def represents(self) -> np.ndarray:
        """How many of the population each participant stands for, with a mean of 1."""

    def stacked(self, study: np.ndarray) -> Observed:
        """Several studies as one population."""

    def as_covariates(self) -> np.ndarray:
        """Rows by the columns that stand for the outcome in another model."""

    def likelihood(self, x: np.ndarray, study: np.ndarray, n_studies: int) -> StudyLikelihood:
        """What the global models are fitted to."""

    def row_likelihoods(self, study: np.ndarray, horizons: Sequence[float] = ()) -> Sequence[RowLikelihood]:
        """The factors that imputation weighs a value by, each with effects of its own."""

    def objective(self, study: np.ndarray, weights: np.ndarray) -> Objective:
        """What selection and the bootstrap fit. `study` is sorted."""

    def observed_to_expected(self, lp: np.ndarray) -> Estimate: ...

    def concordance(self, lp: np.ndarray) -> Mapping[str, Estimate]:
        """Each kind of c statistic, by its measure's name."""

    def mean_c(self, study: np.ndarray, lp: np.ndarray) -> float:
        """The mean of the studies' c statistics, weighted by their events. `study` is sorted."""

    def calibration_line(self, lp: np.ndarray) -> Fit:
        """The regression on `lp`, for the calibration slope."""

    def calibration_in_the_large(self, lp: np.ndarray) -> Estimate: ...

    def brier_scores(self, lp: np.ndarray) -> Mapping[str, Estimate]:
        """Each measure of overall error, by its name."""

    def with_influence(self, lp: np.ndarray) -> Mapping[str, tuple[float, np.ndarray]]:
        """`c` and `brier`, each with every row's part in its error. Their squares add up to the variance."""

    def calibration_likelihoods(
        self, lp: np.ndarray, study: np.ndarray, n_studies: int
    ) -> Mapping[str, Likelihood]:
        """For pooling `slope`, `citl` and `oe` over small studies. Each measure is the last coefficient."""
