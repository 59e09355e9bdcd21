"""Cox regression with Breslow's baseline hazard, and Firth's penalty where the likelihood is monotone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from ipdma.stats.fit import Fit, find_aliases, is_nearly_separated
from ipdma.stats.likelihood import Expansion
from ipdma.stats.risk_sets import Partial, RiskSets, partial_likelihood

# Newton's method ends in about five steps when a maximum exists. Without one it never slows down.
MAX_NEWTON_STEPS = 22


def fit_cox(x: np.ndarray, time: np.ndarray, event: np.ndarray, horizons: Sequence[float]) -> Fit:
    """ln of H0's rise up to each horizon from the one before it, then the effects.

    `x` starts with a column of ones, and H0 is at x = 0. With one horizon the intercept is ln H0(horizon).
    A rise is not estimable without an event in its period, or if follow-up ends before the period does.
    """
    sets, m = RiskSets.of(time, event), len(horizons)
    columns = x.T.take(sets.rows, axis=1)
    kept, null = find_aliases(columns @ columns.T)
    if kept.sum() >= len(sets.rows):
        return Fit.impossible(m + x.shape[1] - 1)
    centre = columns.mean(axis=1)[kept][1:]
    design = columns[np.flatnonzero(kept)[1:]] - centre[:, None]
    maximum = _maximise_likelihood(sets, design)
    beta, local = maximum or _fit_firth(sets, design)

    in_period = np.searchsorted(horizons, sets.times) == np.arange(m)[:, None]
    known = in_period.any(axis=1) & (np.array(horizons) <= time.max())
    steps = in_period * known[:, None] * (local.events / local.at_risk)
    hazard = np.where(known, steps.sum(axis=1), 1)
    shares = steps / hazard[:, None]
    intercepts = np.log(hazard) - (beta @ design).max() - beta @ centre
    # Given beta, Breslow's steps are independent of each other and of beta's estimate.
    loading = np.vstack([-shares @ local.means.T - centre, np.eye(len(beta))])
    covariance = loading @ np.linalg.inv(local.information) @ loading.T
    covariance[:m, :m] += (shares / local.events) @ shares.T

    terms = np.append(np.zeros(m, int), np.arange(1, x.shape[1]))
    coefficients = np.append(np.where(known, intercepts, 0), beta)
    fit = Fit.of_kept(coefficients, covariance, kept[terms], null[terms], firth=maximum is None)
    return fit.without(np.append(~known, np.zeros(x.shape[1] - 1, bool)))


def _maximise_likelihood(sets: RiskSets, x: np.ndarray) -> tuple[np.ndarray, Partial] | None:
    beta = np.zeros(len(x))
    local = partial_likelihood(sets, x, beta)
    at_start = local.information
    for _ in range(MAX_NEWTON_STEPS):
        try:
            step = np.linalg.solve(local.information, local.score)
        except np.linalg.LinAlgError:
            return None
        size = np.abs(step @ x).max()
        if size < 1e-7:
            # Far enough along a monotone likelihood, the score is 0 by rounding.
            covariance = np.linalg.inv(local.information)
            inflation = np.diag(covariance) * np.diag(at_start)
            if not np.all((inflation > 0) & (inflation < 1e12)):
                return None
            nearly = is_nearly_separated(covariance, _penalty_gradient(sets, x, local, covariance) / 2)
            return None if nearly else (beta, local)
        if not np.isfinite(size):
            return None
        trial = partial_likelihood(sets, x, beta + step)
        while not trial.deviance <= local.deviance and size > 0.1:
            step, size = step / 2, size / 2
            trial = partial_likelihood(sets, x, beta + step)
        beta, local = beta + step, trial
    return None


def _fit_firth(sets: RiskSets, x: np.ndarray) -> tuple[np.ndarray, Partial]:
    """Minimise deviance − log det I (Heinze and Schemper 2001)."""
    whitening = np.linalg.inv(np.linalg.cholesky(partial_likelihood(sets, x, np.zeros(len(x))).information))
    white = whitening @ x

    def penalised(beta: np.ndarray) -> tuple[float, np.ndarray]:
        local = partial_likelihood(sets, white, beta)
        sizes, axes = np.linalg.eigh(local.information)
        sizes = np.maximum(sizes, 1e-14)
        gradient = _penalty_gradient(sets, white, local, (axes / sizes) @ axes.T)
        return local.deviance - np.log(sizes).sum(), -2 * local.score - gradient

    best = minimize(penalised, np.zeros(len(x)), jac=True, method="BFGS", options={"gtol": 1e-7})
    beta = best.x @ whitening
    return beta, partial_likelihood(sets, x, beta)


def _penalty_gradient(sets: RiskSets, x: np.ndarray, local: Partial, covariance: np.ndarray) -> np.ndarray:
    """Of log det I: each set's third central moments, contracted with the covariance."""
    scaled = covariance @ x
    leverage = (scaled * x).sum(axis=0)
    exposure = local.risk * sets.accumulated(local.means * (local.events / local.at_risk))
    of_rows = local.expected * leverage - 2 * (scaled * exposure).sum(axis=0)
    of_sets = 2 * local.events * (covariance @ local.means * local.means).sum(axis=0)
    return x @ of_rows - exposure @ leverage + local.means @ of_sets


@dataclass(frozen=True, eq=False)
class SlopeLikelihood:
    """Each study's partial likelihood for its slope on one linear predictor."""

    sets: RiskSets
    lp: np.ndarray
    """In the order of `sets.rows`."""
    n_studies: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_studies, 1

    @property
    def one_sided(self) -> np.ndarray:
        return np.zeros(self.n_studies, int)

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        sets, lp = self.sets, self.lp
        eta = np.clip(np.repeat(at[sets.study, 0], sets.joining) * lp, -300, 300)
        sums = sets.total(np.exp(eta) * np.vander(lp, 4, increasing=True).T)
        mean, second, third = sums[1:] / sums[0]
        events = sets.among_joining(sets.event)
        by_set = (
            2 * (events * np.log(sums[0]) - sets.among_joining(sets.event * eta)),
            sets.among_joining(sets.event * lp) - events * mean,
            events * (second - mean**2),
            events * (third - 3 * second * mean + 2 * mean**3),
        )
        deviance, score, information, skew = (np.bincount(sets.study, v, self.n_studies) for v in by_set)
        tilt = skew[:, None] * (0 if spread is None else spread[:, 0])
        return Expansion(at, deviance, score[:, None], information.clip(0)[:, None, None], tilt)
