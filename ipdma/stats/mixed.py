"""Random effects over studies, for one-stage mixed models and multivariate meta-analysis alike.

Study j has coefficients θ_j ~ N(μ, T) with T = LL′. The Laplace approximation to −2 log-likelihood is

    Σ_j [ deviance_j(θ_j) + |u_j|² + log det(I + L′ H_j(θ_j) L) ]   at the modes θ_j = μ + L u_j,

which is exact for a normal likelihood. Each round reads the data once, to expand the deviance to second
order and the log-determinant to first order around the current modes, and then minimises that surrogate
without the data. The surrogate's gradient is the exact one at its own centre, so the rounds end at the
Laplace optimum, usually within five.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls

from ipdma.errors import FitError
from ipdma.stats.fixed import fit_single
from ipdma.stats.likelihood import Expansion, Likelihood, apply, square_root
from ipdma.stats.newton import Limits, minimise

MAX_ROUNDS = 200
# The squared movement of all modes in a round, in standard errors.
SETTLED = 1e-5
# A step of the linear predictor that only a variance without a maximum asks for, as of a very rare term.
RUNAWAY = 1000
SMALL_GRADIENT = 1e-4
# Added to the curvature, since turning L about a variance of 0 changes nothing.
FLATTEST = 0.002
FIRST_VARIANCE = 0.03


@dataclass(frozen=True)
class MixedFit:
    mean: np.ndarray
    covariance: np.ndarray
    """Of `mean`."""
    between: np.ndarray
    """T."""
    by_study: np.ndarray
    """The modes: studies by terms."""
    spread: np.ndarray
    """Each study's covariance around its mode, given μ."""
    deviance: float


def needs_diagonal(n_studies: int, n_random: int) -> bool:
    """An unstructured T can be estimated only if the studies outnumber the coefficients that vary."""
    return bool(n_studies <= n_random)


def fit_mixed(
    likelihood: Likelihood,
    n_random: int,
    diagonal: bool = False,
    reml: bool = False,
    start: MixedFit | None = None,
) -> MixedFit:
    """The first `n_random` coefficients vary between studies, with an unstructured or diagonal T."""

    def solve(local: Expansion, last: MixedFit | None) -> MixedFit:
        return _minimise_surrogate(local, n_random, diagonal, reml, last)

    return _fit_in_rounds(likelihood, solve, start)


def fit_components(likelihood: Likelihood, components: np.ndarray, start: MixedFit | None = None) -> MixedFit:
    """By REML, with T a sum of the `components` with weights of at least 0.

    The determinant's dependence on the modes is left out, which is penalised quasi-likelihood. With many
    terms and an event or two in each study, the full approximation rises without end as T grows.
    """

    def solve(local: Expansion, last: MixedFit | None) -> MixedFit:
        return _minimise_over_weights(replace(local, tilt=0 * local.tilt), components, last)

    return _fit_in_rounds(likelihood, solve, start)


def weights_of(components: np.ndarray, between: np.ndarray) -> np.ndarray:
    """Of the components in a T that `fit_components` gave."""
    scale = np.sqrt(np.einsum("cpp->p", components))
    units = np.outer(scale, scale)
    return nnls((components / units).reshape(len(components), -1).T, (between / units).ravel())[0]


def _fit_in_rounds(
    likelihood: Likelihood, solve: Callable[[Expansion, MixedFit | None], MixedFit], start: MixedFit | None
) -> MixedFit:
    fit = start
    at, spread = (fit_single(likelihood).by_study, None) if start is None else (start.by_study, start.spread)
    stride = _Stride()
    for number in range(MAX_ROUNDS):
        local = likelihood.expand(at, spread)
        try:
            fit = solve(local, fit)
        except np.linalg.LinAlgError:
            break
        step = fit.by_study - at
        movement, linear_change = _sizes(step, local)
        if movement < SETTLED and number > 0:
            return fit
        share = stride.after(movement)
        if number > 0 and not linear_change.max() < RUNAWAY:
            break
        at = at + share * step / np.maximum(linear_change / 2, 1)[:, None]
        spread = fit.spread if spread is None else spread + share * (fit.spread - spread)
    raise FitError(
        "A model with random effects did not converge: the studies hold too few events for it. "
        "Set model.variant to a simpler one, or use fewer predictors."
    )


class _Stride:
    """With a handful of events an expansion can overshoot, so steps that stop shrinking are shortened."""

    def __init__(self) -> None:
        self.share, self.movement = 1.0, np.inf

    def after(self, movement: float) -> float:
        self.share = max(self.share / 2, 1 / 16) if movement > self.movement else min(self.share * 1.2, 1)
        self.movement = movement
        return self.share


def _sizes(step: np.ndarray, local: Expansion) -> tuple[float, np.ndarray]:
    """The step's squared length in standard errors, and how far it moves each study's linear predictor."""
    squared, weight = (step * apply(local.information, step)).sum(axis=1), local.information[:, 0, 0]
    # A study that says nothing of the baseline can still run away in its effects.
    weight = np.where(weight > 0, weight, weight.mean() or np.inf)
    return np.abs(squared).sum(), np.sqrt(np.abs(squared) / weight)


def posterior_modes(
    likelihood: Likelihood, mean: np.ndarray, prior: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each study's most probable coefficients under the prior N(`mean`, `prior`), and their covariance."""
    start = np.tile(mean, (likelihood.shape[0], 1))
    local, step = _find_modes(likelihood, mean, prior, start, tolerance=1e-12)
    return local.at + step, np.linalg.solve(np.eye(len(mean)) + prior @ local.information, prior[None])


def deviance_at(likelihood: Likelihood, mean: np.ndarray, between: np.ndarray, start: np.ndarray) -> float:
    """The Laplace deviance at a given μ and T. `start` is where the search for the modes begins."""
    local, step = _find_modes(likelihood, mean, between, start, tolerance=SETTLED / 100)
    own = local.deviance.sum() - 2 * np.vdot(local.score, step)
    # At a mode the score is T⁻¹(θ − μ).
    penalty = np.vdot(local.score - apply(local.information, step), local.at + step - mean)
    return float(own + penalty + np.linalg.slogdet(np.eye(len(mean)) + local.information @ between)[1].sum())


def _find_modes(
    likelihood: Likelihood, mean: np.ndarray, prior: np.ndarray, start: np.ndarray, tolerance: float
) -> tuple[Expansion, np.ndarray]:
    """An expansion next to the modes, and the step to them. The prior may be singular."""
    stride = _Stride()

    def propose(local: Expansion) -> tuple[np.ndarray, float]:
        pull = local.score + apply(local.information, local.at - mean)
        score_at_mode = np.linalg.solve(np.eye(len(prior)) + local.information @ prior, pull[..., None])
        step = mean + score_at_mode[..., 0] @ prior - local.at
        movement, linear_change = _sizes(step, local)
        return stride.after(movement) * step / np.maximum(linear_change, 1)[:, None], movement

    limits = Limits(tolerance, MAX_ROUNDS, trusted=np.inf)
    _, local, step = minimise(likelihood.expand, propose, start, limits)
    if step is None:
        raise FitError("A study's own coefficients did not converge. Look for extreme values of a predictor.")
    return local, step


class _Point(NamedTuple):
    """The surrogate at one L, with μ at its best value there. Matrices cover the random terms alone."""

    value: float
    slope: np.ndarray
    """The derivative with respect to T."""
    marginal: np.ndarray
    """Each study's (T + H⁻¹)⁻¹."""
    mean: np.ndarray
    covariance: np.ndarray
    effects: np.ndarray
    """Each study's u."""
    effects_covariance: np.ndarray


class _Surrogate:
    """The objective near one expansion, as a function of L. It is quadratic in μ, which is solved for."""

    def __init__(self, local: Expansion, q: int, reml: bool) -> None:
        self.information, self.tilt, self.q, self.reml = local.information, local.tilt[:, :q], q, reml
        # Working in departures from the mean mode keeps large sums from cancelling.
        self.origin = local.at.mean(axis=0)
        departure = local.at - self.origin
        self.pull = local.score + apply(local.information, departure)
        self.constant = local.deviance.sum() + np.sum(departure * (self.pull + local.score - local.tilt))
        self.tilted_pull = self.pull - local.tilt / 2
        self.total, self.total_pull = local.information.sum(axis=0), self.tilted_pull.sum(axis=0)

    def at(self, root: np.ndarray) -> _Point:
        q = self.q
        loaded = self.information[:, :, :q] @ root
        inner = np.eye(q) + root.T @ loaded[:, :q]
        inverse = np.linalg.inv(inner)
        gain = loaded @ inverse
        marginal = self.information - gain @ loaded.transpose(0, 2, 1)
        covariance = np.linalg.inv(marginal.sum(axis=0))
        mean = covariance @ (self.total_pull - apply(gain, self.tilted_pull[:, :q] @ root).sum(axis=0))

        residual = (self.pull - self.information @ mean)[:, :q]
        projected, projected_tilt = residual @ root, self.tilt @ root
        effects = apply(inverse, projected)
        value = self.constant + mean @ (self.total @ mean - 2 * self.total_pull)
        value += np.vdot(effects, projected_tilt - projected) + np.linalg.slogdet(inner)[1].sum()

        unexplained = residual - apply(loaded[:, :q], effects)
        cross = (self.tilt - apply(gain[:, :q], projected_tilt)).T @ unexplained
        slope = marginal[:, :q, :q].sum(axis=0) - unexplained.T @ unexplained + (cross + cross.T) / 2
        if self.reml:
            value -= np.linalg.slogdet(covariance)[1]
            slope -= (marginal[:, :q] @ covariance @ marginal[:, :, :q]).sum(axis=0)
        return _Point(value, slope, marginal[:, :q, :q], self.origin + mean, covariance, effects, inverse)


def _minimise_surrogate(
    local: Expansion, q: int, diagonal: bool, reml: bool, last: MixedFit | None
) -> MixedFit:
    surrogate, k = _Surrogate(local, q, reml), len(local.at)
    sampling = np.linalg.inv(surrogate.total[:q, :q] / k)
    if last is None:
        scores = local.score[:, :q] @ sampling
        between = (scores.T @ scores / k + sampling) / 4
    else:
        # A variance of exactly 0 is a saddle point in L, which the optimiser could not leave.
        between = last.between[:q, :q] + 1e-4 * sampling / k
    if diagonal:
        between, sampling = np.diag(np.diag(between)), np.diag(np.diag(sampling))
    # Whitening puts the entries of L on one scale, whatever the predictors' units.
    whitening = np.linalg.cholesky(between + sampling) / np.sqrt(k)
    entries = np.diag_indices(q) if diagonal else np.tril_indices(q)
    root = np.linalg.cholesky(between)
    return _as_fit(*_descend(surrogate, root, whitening, entries)) if q else _as_fit(root, surrogate.at(root))


def _minimise_over_weights(local: Expansion, components: np.ndarray, last: MixedFit | None) -> MixedFit:
    q = components.shape[1]
    surrogate = _Surrogate(local, q, reml=True)
    weights = np.full(len(components), FIRST_VARIANCE)
    if last is not None:
        weights = weights_of(components, last.between[:q, :q])

    def point(weights: np.ndarray) -> tuple[np.ndarray, _Point]:
        root = square_root(np.tensordot(weights, components, 1)[None])[0].T
        return root, surrogate.at(root)

    # On the logarithm of each weight plus its standard error, the objective is nearly a round bowl.
    loaded = local.information[:, None, :q, :q] @ components
    unit = np.einsum("kcij,kcji->c", loaded, loaded).clip(1e-12) ** -0.5 * np.sqrt(len(loaded))

    def objective(position: np.ndarray) -> tuple[float, np.ndarray]:
        here = point(unit * np.expm1(position))[1]
        return here.value, np.tensordot(components, here.slope, 2) * unit * np.exp(position)

    bounds, options = [(0, 30)] * len(unit), {"ftol": 1e-14, "gtol": 10 * SMALL_GRADIENT}
    best = minimize(objective, np.log1p(weights / unit), jac=True, bounds=bounds, options=options)
    return _as_fit(*point(unit * np.expm1(best.x)))


def _as_fit(root: np.ndarray, best: _Point) -> MixedFit:
    root = np.pad(root, ((0, len(best.mean) - len(root)), (0, 0)))
    modes, spread = best.mean + best.effects @ root.T, root @ best.effects_covariance @ root.T
    return MixedFit(best.mean, best.covariance, root @ root.T, modes, spread, best.value)


def _descend(
    surrogate: _Surrogate, start: np.ndarray, whitening: np.ndarray, entries: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, _Point]:
    """L-BFGS over the free `entries` of L, scaled so that its first step is Fisher scoring's."""
    latest = start, surrogate.at(start)
    sizes, axes = np.linalg.eigh(_curvature(latest[1], start, whitening, entries))
    scaling = axes / np.sqrt(np.abs(sizes) + FLATTEST)

    def move_to(step: np.ndarray) -> tuple[np.ndarray, _Point]:
        nonlocal latest
        change = np.zeros(start.shape)
        change[entries] = scaling @ step
        root = start + whitening @ change
        if not np.array_equal(root, latest[0]):
            latest = root, surrogate.at(root)
        return latest

    def objective(step: np.ndarray) -> tuple[float, np.ndarray]:
        root, point = move_to(step)
        return point.value, 2 * (whitening.T @ point.slope @ root)[entries] @ scaling

    origin = np.zeros(len(scaling))
    # L-BFGS takes a first step of length 1, so that is made the length of the scoring step.
    length = np.linalg.norm(objective(origin)[1])
    if length < SMALL_GRADIENT:
        return latest
    scaling = scaling * length
    options = {"maxiter": 2000, "maxcor": 30, "ftol": 1e-15, "gtol": SMALL_GRADIENT * length}
    return move_to(minimize(objective, origin, jac=True, method="L-BFGS-B", options=options).x)


def _curvature(
    point: _Point, root: np.ndarray, whitening: np.ndarray, entries: tuple[np.ndarray, ...]
) -> np.ndarray:
    """The expected Hessian in the whitened entries of L. For entries ab and cd, with W marginal, it is

    2 [ Σ_j W_ac (L′WL)_bd + Σ_j (WL)_ad (WL)_cb + slope_ac δ_bd ].
    """
    rows, columns = entries
    a, b, c, d = rows[:, None], columns[:, None], rows, columns
    weighted = whitening.T @ point.marginal
    loaded = weighted @ root
    direct = np.tensordot(weighted @ whitening, root.T @ point.marginal @ root, (0, 0))[a, c, b, d]
    crossed = np.tensordot(loaded, loaded, (0, 0))[a, d, c, b]
    return 2 * (direct + crossed + (whitening.T @ point.slope @ whitening)[a, c] * (b == d))
