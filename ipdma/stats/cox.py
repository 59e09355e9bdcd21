"""Cox or Fine-Gray regression in one study, with Firth's penalty where the likelihood is monotone."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigvalsh
from scipy.optimize import minimize

from ipdma.stats.fit import Fit, find_aliases, is_nearly_separated
from ipdma.stats.likelihood import Expansion
from ipdma.stats.newton import Limits, minimise
from ipdma.stats.partial import Partial
from ipdma.stats.risk_sets import RiskSets
from ipdma.stats.times import Times

# Newton's method ends in about five steps when a maximum exists. Without one it never slows down.
NEWTON = Limits(tolerance=1e-7, max_steps=22, trusted=0.1)
# For each coefficient, and as a share of the model's variance. A sandwich from few events is too small.
SANDWICH_EVENTS, SMALLEST_SANDWICH = 5, 0.25


def fit_cox(x: np.ndarray, times: Times, horizon: float, reached: bool, sandwich: bool = False) -> Fit:
    """ln H0(horizon), then the effects. `x` starts with a column of ones, and H0 is at x = 0.

    The intercept needs an event by the horizon, and follow-up that has `reached` it. With `sandwich` the
    covariance is Fine and Gray's, given enough events.
    """
    sets = RiskSets.of(times)
    columns = x.T.take(sets.order, axis=1)
    at_risk = sets.accumulated(np.ones(len(sets.times))) > 0
    compared = columns if at_risk.all() else columns.compress(at_risk, axis=1)
    kept, null = _aliases_within_sets(sets, columns) if sets.leaving else find_aliases(compared @ compared.T)
    if kept.sum() >= at_risk.sum():
        return Fit.impossible(x.shape[1])
    centre = compared.mean(axis=1)[kept][1:]
    design = columns[np.flatnonzero(kept)[1:]]
    design -= centre[:, None]
    try:
        maximum = _maximise_likelihood(sets, design)
        point = maximum or _fit_firth(sets, design)
        effects = np.linalg.inv(point.information)
    except np.linalg.LinAlgError:
        return Fit.impossible(x.shape[1])

    local = point.local
    steps = local.steps * (sets.events.spread(sets.times) <= horizon)
    known, hazard = reached and steps.any(), steps.sum() or 1
    # Given β, the steps are independent of each other and of β's estimate.
    loading = np.eye(len(effects) + 1)
    loading[0, 1:] = -point.means @ steps / hazard - centre
    parts = np.pad(effects, (1, 0))
    shares = steps / hazard / local.counts
    parts[0, 0] = shares**2 @ local.counts or 1
    if sandwich and maximum and len(steps) >= SANDWICH_EVENTS * len(parts):
        parts = _sandwich(point, shares, parts)
    coefficients = np.append(np.log(hazard) - point.beta @ centre if known else 0, point.beta)
    fit = Fit.of_kept(coefficients, loading @ parts @ loading.T, kept, null, firth=maximum is None)
    return fit if known else fit.without(np.arange(x.shape[1]) == 0)


class _Point:
    """The partial likelihood at `beta`, for a design of terms by rows."""

    def __init__(self, sets: RiskSets, x: np.ndarray, beta: np.ndarray) -> None:
        self.x, self.beta, self.local = x, beta, Partial.at(sets, beta @ x)
        self.deviance, self.score = self.local.deviance, x @ self.local.residual
        self.means = self.local.means(x)
        self.information = self.local.information(x, self.means)

    def penalty_gradient(self, covariance: np.ndarray) -> np.ndarray:
        """Of log det I: each step's third central moments, contracted with the covariance."""
        x, local, means = self.x, self.local, self.means
        scaled = covariance @ x
        leverage = np.einsum("pr,pr->r", scaled, x)
        exposure = local.exposure(means * local.steps)
        of_rows = local.expected * leverage - 2 * np.einsum("pr,pr->r", scaled, exposure)
        of_steps = 2 * local.counts * np.einsum("ps,ps->s", covariance @ means, means)
        return x @ of_rows - exposure @ leverage + means @ of_steps


def _aliases_within_sets(sets: RiskSets, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """After late entry no one set need hold everyone, so a term may differ between sets but in none."""
    point = _Point(sets, x, np.zeros(len(x)))
    totals, events = point.means @ point.local.counts, point.local.counts.sum() or 1
    scale = np.sqrt(x**2 @ np.abs(point.local.expected))
    return find_aliases(point.information + np.outer(totals, totals) / events, scale)


# Far along a monotone likelihood, taking late entrants out of a sum leaves only rounding.
@np.errstate(over="ignore", invalid="ignore")
def _maximise_likelihood(sets: RiskSets, x: np.ndarray) -> _Point | None:
    def propose(point: _Point) -> tuple[np.ndarray, float]:
        step = np.linalg.solve(point.information, point.score)
        return step, np.abs(step @ x).max()

    first = _Point(sets, x, np.zeros(len(x)))
    _, point, step = minimise(lambda beta: _Point(sets, x, beta), propose, first.beta, NEWTON, first)
    if step is None:
        return None
    # Far enough along a monotone likelihood, the score is 0 by rounding.
    covariance = np.linalg.inv(point.information)
    inflation = np.diag(covariance) * np.diag(first.information)
    if not np.all((inflation > 0) & (inflation < 1e12)):
        return None
    return None if is_nearly_separated(covariance, point.penalty_gradient(covariance) / 2) else point


def _fit_firth(sets: RiskSets, x: np.ndarray) -> _Point:
    """Minimise deviance − log det I (Heinze and Schemper 2001)."""
    whitening = np.linalg.inv(np.linalg.cholesky(_Point(sets, x, np.zeros(len(x))).information))
    white = whitening @ x

    def penalised(beta: np.ndarray) -> tuple[float, np.ndarray]:
        point = _Point(sets, white, beta)
        sizes, axes = np.linalg.eigh(point.information)
        sizes = np.maximum(sizes, 1e-14)
        gradient = point.penalty_gradient((axes / sizes) @ axes.T)
        return point.deviance - np.log(sizes).sum(), -2 * point.score - gradient

    best = minimize(penalised, np.zeros(len(x)), jac=True, method="BFGS", options={"gtol": 1e-7})
    return _Point(sets, x, best.x @ whitening)


def _sandwich(point: _Point, shares: np.ndarray, model_based: np.ndarray) -> np.ndarray:
    """Of ln H0 at a given β, and of β. It gives way where a term rests on so few events that it collapses."""
    errors, bread = _influence(point, shares), model_based.copy()
    bread[0, 0] = 1
    covariance = bread @ (errors @ errors.T) @ bread
    if not shares.any():
        covariance[0, 0] = 1
    return covariance if eigvalsh(covariance, model_based)[0] > SMALLEST_SANDWICH else model_based


def _influence(point: _Point, shares: np.ndarray) -> np.ndarray:
    """Each row's part in the error of ln H0 at a given β, and of each term's score.

    It includes the row's part in estimating the weights of those who had a competing event.
    """
    local, sets = point.local, point.local.sets
    events, lingering = sets.events, sets.lingering
    errors = np.empty((len(point.x) + 1, len(local.risk)))
    # A term at a time stays in the processor's cache. ln H0 is like the score of a term that is 0.
    for error, x, means in zip(errors, [0 * local.risk, *point.x], [-shares, *point.means], strict=True):
        error[:] = x * local.residual + local.exposure(means * local.steps)
        error[events.rows] -= local.observed * events.spread(events.sum(means)) / sets.tied
        if lingering:
            table, members = lingering.tables[0], lingering.members
            steps, weighted = events.sum(local.steps), events.sum(means * local.steps)
            of_sets = (
                sets.total_lingering(x * local.risk) * steps - sets.total_lingering(local.risk) * weighted
            )
            of_rows = sets.accumulated_lingering(weighted) - members.pick(x) * sets.accumulated_lingering(
                steps
            )
            places = table.place[np.append(events.rows, members.rows)]
            gradient = np.append(events.spread(of_sets) / sets.tied, of_rows * members.pick(local.risk))
            error += table.influence_of_masses(np.bincount(places, gradient, len(table.times)))
    return errors


@dataclass(frozen=True, eq=False)
class SlopeLikelihood:
    """Each study's partial likelihood for its slope on one linear predictor."""

    sets: RiskSets
    lp: np.ndarray
    """In the order of the sets."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.sets.n_studies, 1

    @property
    def one_sided(self) -> np.ndarray:
        return np.zeros(self.sets.n_studies, int)

    def expand(self, at: np.ndarray, spread: np.ndarray | None = None) -> Expansion:
        sets, lp = self.sets, self.lp
        local = Partial.at(sets, sets.joining.spread(at[sets.study, 0]) * lp)
        mean, second, third = local.means(np.array([lp, lp * lp, lp * lp * lp]))
        by_event = (
            local.deviances,
            local.observed * sets.events.pick(lp) - local.counts * mean,
            local.counts * (second - mean**2),
            local.counts * (third - 3 * second * mean + 2 * mean**3),
        )
        study = sets.events.spread(sets.study)
        deviance, score, information, skew = (np.bincount(study, v, sets.n_studies) for v in by_event)
        tilt = skew[:, None] * (0 if spread is None else spread[:, 0])
        return Expansion(at, deviance, score[:, None], information.clip(0)[:, None, None], tilt)
