"""Fits without random effects: one set of coefficients, or common effects with an intercept per study."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ipdma.errors import FitError
from ipdma.stats.fit import find_aliases
from ipdma.stats.likelihood import Expansion, Likelihood, StudyLikelihood
from ipdma.stats.newton import Limits, minimise

# A step's size is the root mean square change of the linear predictor. The last one leaves under 1e-7.
LIMITS = Limits(tolerance=3e-4, max_steps=30, trusted=0.5)


class UnestimableTerm(FitError):
    """A term that duplicates those in `partners`, or, with none, that predicts the outcome perfectly."""

    def __init__(self, term: int, partners: tuple[int, ...] = ()) -> None:
        super().__init__(term, partners)
        self.term, self.partners = term, partners

    def __str__(self) -> str:
        return "A term of the model duplicates others or predicts the outcome perfectly."


@dataclass(frozen=True)
class FixedFit:
    by_study: np.ndarray
    """Studies by terms."""
    deviance: float
    information: np.ndarray
    """Studies by terms by terms."""


def fit_single(likelihood: Likelihood, start: np.ndarray | None = None) -> FixedFit:
    """The same coefficients in every study."""

    def newton_step(local: Expansion, check: bool) -> np.ndarray:
        total = local.information.sum(axis=0)
        if check:
            _refuse_aliases(total, np.sqrt(np.diag(total)), first=0)
        return np.broadcast_to(np.linalg.solve(total, local.score.sum(axis=0)), likelihood.shape)

    start = np.zeros(likelihood.shape[1]) if start is None else start
    return _iterate(likelihood, np.broadcast_to(start, likelihood.shape), newton_step, 0)


def fit_within(likelihood: StudyLikelihood, start: np.ndarray | None = None) -> FixedFit:
    """An intercept per study, eliminated from each step so that hundreds of them cost nothing.

    In a logistic model, a study with only one outcome says nothing about the effects. Its intercept is kept
    finite by half an event, as in Firth's method.
    """
    half_event = likelihood.one_sided / 2
    informative = (half_event == 0) | likelihood.stratified

    def newton_step(local: Expansion, check: bool) -> np.ndarray:
        weight = np.maximum(local.information[:, :1, 0], 1e-300)
        means = local.information[:, 0, 1:] / weight
        within = local.information[:, 1:, 1:] - weight[:, :, None] * means[:, :, None] * means[:, None, :]
        total = within[informative].sum(axis=0)
        if check:
            _refuse_aliases(total, np.sqrt(np.einsum("kpp->p", local.information))[1:], first=1)
        score = local.score[:, 1:] - means * local.score[:, :1]
        effects = np.linalg.solve(total, score[informative].sum(axis=0))
        own = np.clip((local.score[:, 0] + half_event) / weight[:, 0], -2, 2)
        return np.column_stack([own - means @ effects, np.tile(effects, (len(own), 1))])

    start = np.zeros(likelihood.shape) if start is None else start
    return _iterate(likelihood, start, newton_step, half_event)


def _iterate(
    likelihood: Likelihood,
    start: np.ndarray,
    newton_step: Callable[[Expansion, bool], np.ndarray],
    half_event: np.ndarray | int,
) -> FixedFit:
    def objective(local: Expansion) -> float:
        return float(np.sum(local.deviance - 2 * half_event * local.at[:, 0]))

    def propose(local: Expansion) -> tuple[np.ndarray, float]:
        step = newton_step(local, local is first)
        return step, (np.abs(step) * scale * has_data).max()

    first = likelihood.expand(start)
    if not first.information[:, 0, 0].any():
        raise FitError("No study has the events, or the follow-up, to estimate the baseline risk.")
    # Measured at the start, since a runaway term's own weights vanish as it goes.
    scale = np.sqrt(np.einsum("kpp->p", first.information) / first.information[:, 0, 0].sum())
    has_data = first.information[:, :1, 0] > 0
    at, last, step = minimise(likelihood.expand, propose, start, LIMITS, first, objective)
    if step is not None:
        return FixedFit(at + step, float(last.deviance.sum() - np.sum(step * last.score)), last.information)
    travelled = (np.abs(at - start).max(axis=0) * scale)[1:]
    if not travelled.size or not np.any(likelihood.one_sided == 0):
        raise FitError("The studies that a model was fitted to hold no events, or only events.")
    raise UnestimableTerm(1 + int(travelled.argmax()))


def _refuse_aliases(information: np.ndarray, scale: np.ndarray, first: int) -> None:
    kept, null = find_aliases(information, scale)
    if not kept.all():
        term = int(np.argmin(kept))
        partners = tuple(first + int(other) for other in np.flatnonzero(null[:, 0]) if other != term)
        raise UnestimableTerm(first + term, partners or (0,))
