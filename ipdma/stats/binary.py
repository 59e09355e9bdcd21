"""A binary outcome."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from ipdma.stats.building.objective import StudyIntercepts, consecutive
from ipdma.stats.case_control import WithCaseControls
from ipdma.stats.fit import Fit
from ipdma.stats.likelihood import Likelihood, LogisticLikelihood, PoissonLikelihood, StudyLikelihood
from ipdma.stats.logistic import fit_logistic
from ipdma.stats.outcome import Estimate
from ipdma.stats.row_likelihood import Bernoulli
from ipdma.stats.scales import LOGIT, Scale


@dataclass(frozen=True, eq=False)
class Binary:
    event: np.ndarray
    case_control: np.ndarray | None = None
    """The rows that were sampled by their outcome, and so say nothing of absolute risks."""

    @property
    def is_cohort(self) -> bool:
        return self.case_control is None or not self.case_control.any()

    @property
    def link(self) -> Scale:
        return LOGIT

    @property
    def represents(self) -> np.ndarray:
        return np.ones(len(self.event))

    def take(self, rows: np.ndarray | slice) -> "Binary":
        return Binary(self.event[rows], None if self.case_control is None else self.case_control[rows])

    def stacked(self, study: np.ndarray) -> "Binary":
        return self

    def as_covariates(self) -> np.ndarray:
        return self.event[:, None]

    def fit(self, x: np.ndarray) -> Fit:
        fit = fit_logistic(x, self.event)
        return fit if self.is_cohort else fit.without(np.arange(x.shape[1]) == 0)

    def likelihood(self, x: np.ndarray, study: np.ndarray, n_studies: int) -> StudyLikelihood:
        if self.is_cohort:
            return LogisticLikelihood.of(x, self.event, study, n_studies)
        extended = LogisticLikelihood.of(np.column_stack([np.ones(len(x)), x]), self.event, study, n_studies)
        return WithCaseControls(extended, np.bincount(study, self.case_control, n_studies) > 0)

    def row_likelihoods(self, study: np.ndarray, horizons: Sequence[float] = ()) -> list[Bernoulli]:
        return [Bernoulli(self.event, study)]

    def objective(self, study: np.ndarray, weights: np.ndarray) -> StudyIntercepts:
        return StudyIntercepts(self.event, consecutive(study), weights)

    def observed_risk(self) -> Estimate:
        if not self.is_cohort:
            return Estimate()
        risk = self.event.mean()
        return Estimate(risk, np.sqrt(risk * (1 - risk) / len(self.event)))

    def observed_to_expected(self, lp: np.ndarray) -> Estimate:
        observed, expected = self.observed_risk(), expit(lp).mean()
        return Estimate(observed.value / expected, observed.se / expected or np.nan)

    def concordance(self, lp: np.ndarray) -> dict[str, Estimate]:
        """With DeLong's variance, which needs two participants with each outcome."""
        cases, controls = np.sort(lp[self.event == 1]), np.sort(lp[self.event == 0])
        if not len(cases) or not len(controls):
            return {"c": Estimate()}
        of_cases, of_controls = share_below(controls, cases), share_below(cases, controls)
        if min(len(cases), len(controls)) < 2:
            return {"c": Estimate(of_cases.mean())}
        variance = of_cases.var(ddof=1) / len(cases) + of_controls.var(ddof=1) / len(controls)
        return {"c": Estimate(of_cases.mean(), np.sqrt(variance))}

    def mean_c(self, study: np.ndarray, lp: np.ndarray) -> float:
        # With the studies moved apart, one sort serves them all.
        place, event = lp + study * (np.ptp(lp) + 1), self.event
        others = np.bincount(study, 1 - event)
        cases = (event == 1) & (others > 0)[study]
        below = share_below(np.sort(place[event == 0]), np.sort(place[cases])) * others.sum()
        own = study[cases]
        return float(np.mean((below - (np.cumsum(others) - others)[own]) / others[own]))

    def calibration_line(self, lp: np.ndarray) -> Fit:
        return self.fit(np.column_stack([np.ones(len(lp)), lp]))

    def calibration_in_the_large(self, lp: np.ndarray) -> Estimate:
        if not self.is_cohort:
            return Estimate()
        fit = fit_logistic(np.ones((len(lp), 1)), self.event, offset=lp)
        return Estimate(fit.estimate[0], fit.se[0])

    def brier_scores(self, lp: np.ndarray) -> dict[str, Estimate]:
        if not self.is_cohort:
            return {"brier": Estimate()}
        errors = (self.event - expit(lp)) ** 2
        se = errors.std(ddof=1) / np.sqrt(len(lp)) if len(lp) > 1 else np.nan
        return {"brier": Estimate(errors.mean(), se)}

    def with_influence(self, lp: np.ndarray) -> dict[str, tuple[float, np.ndarray]]:
        def parts(values: np.ndarray) -> np.ndarray:
            return (values - values.mean()) / np.sqrt(len(values) * (len(values) - 1))

        cases, c = self.event == 1, np.full(len(lp), np.nan)
        if 1 < cases.sum() < len(lp) - 1:
            c[cases] = parts(share_below(np.sort(lp[~cases]), lp[cases]))
            c[~cases] = -parts(share_below(np.sort(lp[cases]), lp[~cases]))
        brier = parts((self.event - expit(lp)) ** 2) if len(lp) > 1 else c
        return {
            "c": (self.concordance(lp)["c"].value, c),
            "brier": (self.brier_scores(lp)["brier"].value, brier),
        }

    def calibration_likelihoods(
        self, lp: np.ndarray, study: np.ndarray, n_studies: int
    ) -> dict[str, Likelihood]:
        if self.case_control is not None:
            kept = ~self.case_control
            return Binary(self.event[kept]).calibration_likelihoods(lp[kept], study[kept], n_studies)
        line = self.likelihood(np.column_stack([np.ones(len(lp)), lp]), study, n_studies)
        # Events of known risks vary less than a Poisson count, and the difference would be taken off τ.
        risk = expit(lp + np.nan_to_num(self.calibration_in_the_large(lp).value))
        dispersion = 1 - risk @ risk / risk.sum() if len(lp) else 1
        observed, expected = (
            np.bincount(study, counts, n_studies) / dispersion for counts in (self.event, expit(lp))
        )
        return {
            "slope": line,
            "citl": line.reduce(np.array([[1.0], [0.0]]), offset=np.array([0.0, 1.0])),
            "oe": PoissonLikelihood(observed, expected),
        }


def share_below(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """For each value, the share of `ordered` below it, with ties counting half."""
    below = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
    return below / (2 * len(ordered))
