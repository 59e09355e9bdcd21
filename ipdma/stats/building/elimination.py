"""Backward elimination, multivariable fractional polynomials, and the removal of heterogeneous effects."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np
from scipy.special import chdtrc

from ipdma.stats.building.candidate import (
    POWERS,
    Candidate,
    Model,
    Powers,
    basis_rows,
    design,
    owners,
    removable,
    without,
)
from ipdma.stats.building.newton import Maximum, invert, maximise
from ipdma.stats.building.objective import Objective

MAX_CYCLES = 10
# A Wald p-value this many times the threshold, or less, spares the fit for a likelihood-ratio test.
BEYOND_DOUBT = 1e-4
FORMS = {degree: list(combinations_with_replacement(POWERS, degree)) for degree in (1, 2)}
FORM_ROWS = {degree: np.array([basis_rows(powers) for powers in forms]) for degree, forms in FORMS.items()}


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model whose information matrix gives its neighbours' fits a start."""

    objective: Objective
    candidates: Sequence[Candidate]
    model: Model
    fit: Maximum

    @classmethod
    def of(cls, objective: Objective, candidates: Sequence[Candidate], model: Model) -> "Fitted":
        return cls(objective, candidates, model, maximise(objective, design(candidates, model)))

    @cached_property
    def owners(self) -> np.ndarray:
        return owners(self.candidates, self.model)

    @cached_property
    def means(self) -> np.ndarray:
        return self.objective.means(self.fit.point, self.fit.x)[0]

    @cached_property
    def information(self) -> np.ndarray:
        return self.objective.information(self.fit.point, self.fit.x, self.means)

    @cached_property
    def covariance(self) -> np.ndarray:
        return invert(self.information, self.fit.point)[0]

    def wald_p(self, at: int) -> float:
        own = np.flatnonzero((self.owners == at) & (np.diag(self.covariance) > 0))
        beta = self.fit.coefficients[own]
        statistic = beta @ np.linalg.solve(self.covariance[np.ix_(own, own)], beta)
        return self._p(at, statistic, len(own))

    def p_against(self, simpler: "Fitted", at: int, searched_powers: int = 0) -> float:
        """The likelihood-ratio test, in which a power that was searched for counts as a parameter."""
        df = self.fit.rank - simpler.fit.rank + searched_powers
        return self._p(at, simpler.fit.deviance - self.fit.deviance, df)

    def _p(self, at: int, statistic: float, df: int) -> float:
        factor = self.candidates[at].observed_share * self.objective.deflation
        return float(chdtrc(max(df, 1), max(statistic, 0) * factor))

    def dropping(self, at: int) -> "Fitted":
        if at not in self.model:
            return self
        kept = self.owners != at
        target = self.information[kept] @ self.fit.coefficients
        x, information = self.fit.x[kept], self.information[np.ix_(kept, kept)]
        return self._refit(without(self.model, at), x, information, target)

    def having(self, at: int) -> "Fitted":
        """With this candidate as declared."""
        if self.model.get(at) == ():
            return self
        terms = self.candidates[at].x
        return _Alternatives(self, at, terms).fitted((), np.arange(len(terms)))

    def _refit(self, model: Model, x: np.ndarray, information: np.ndarray, target: np.ndarray) -> "Fitted":
        start = invert(information, self.fit.point)[0] @ target
        fit = maximise(self.objective, x, start, self.fit, information)
        return Fitted(self.objective, self.candidates, model, fit)


class _Alternatives:
    """The quadratic approximation to the deviance of any subset of `terms` in one candidate's place."""

    def __init__(self, base: Fitted, at: int, terms: np.ndarray) -> None:
        self.base, self.at, self.terms = base, at, terms
        fit, point = base.fit, base.fit.point
        weighted, (means, _) = terms * point.curvature, base.objective.means(point, terms)
        across, among = weighted @ fit.x.T - means @ base.means.T, weighted @ terms.T - means @ means.T
        self.information = np.block([[base.information, across.T], [across, among]])
        score = np.append(fit.x @ point.residual, terms @ point.residual)
        self.target = self.information[:, : len(fit.x)] @ fit.coefficients + score
        self.others, self.own = np.flatnonzero(base.owners != at), len(fit.x) + np.arange(len(terms))

    def gains(self, subsets: np.ndarray) -> np.ndarray:
        others, own, information = self.others, self.own, self.information
        across = information[np.ix_(own, others)]
        projection = across @ invert(information[np.ix_(others, others)], self.base.fit.point)[0]
        left = information[np.ix_(own, own)] - projection @ across.T + 1e-9 * np.eye(len(own))
        target = (self.target[own] - projection @ self.target[others])[subsets]
        steps = np.linalg.solve(left[subsets[:, :, None], subsets[:, None, :]], target[..., None])
        return np.vecdot(steps[..., 0], target)

    def fitted(self, powers: Powers, subset: np.ndarray) -> Fitted:
        kept = np.append(self.others, self.own[subset])
        model = without(self.base.model, self.at) | {self.at: powers}
        x = np.array([*(self.base.fit.x[other] for other in self.others), *self.terms[subset]])
        return self.base._refit(model, x, self.information[np.ix_(kept, kept)], self.target[kept])


def best_polynomial(base: Fitted, at: int, degree: int) -> Fitted:
    """The fractional polynomial with the lowest deviance, the other terms' forms being as they are.

    The quadratic approximation at the best fit so far ranks all forms. Each that it puts near the top is
    fitted, where near is twice the largest error that the approximation has shown.
    """
    forms, subsets, basis = FORMS[degree], FORM_ROWS[degree], base.candidates[at].basis
    if base.model.get(at) not in forms:
        first = _Alternatives(base, at, basis)
        form = int(first.gains(subsets).argmax())
        base = first.fitted(forms[form], subsets[form])
    tried = np.zeros(len(forms), bool)
    while True:
        around, own = _Alternatives(base, at, basis), forms.index(base.model[at])
        gains = around.gains(subsets)
        gains, tried[own], error = gains - gains[own], True, None
        for form in np.argsort(-gains):
            if tried[form]:
                continue
            if error is not None and gains[form] < -2 * error:
                return base
            rival, tried[form] = around.fitted(forms[form], subsets[form]), True
            gain = base.fit.deviance - rival.fit.deviance
            if gain > 1e-5:
                base = rival
                break
            error = max(error or 0, abs(gain - gains[form]))
        else:
            return base


def eliminate_backward(objective: Objective, candidates: Sequence[Candidate], threshold: float) -> Fitted:
    """Remove one candidate at a time, until each has a likelihood-ratio p-value below `threshold`.

    They are tried from the largest Wald p-value down.
    """
    current = Fitted.of(objective, candidates, dict.fromkeys(range(len(candidates)), ()))
    while True:
        for at in sorted(removable(candidates, current.model), key=current.wald_p, reverse=True):
            simpler = current.dropping(at)
            if current.p_against(simpler, at) > threshold:
                current = simpler
                break
        else:
            return current


def select_polynomials(objective: Objective, candidates: Sequence[Candidate], threshold: float) -> Fitted:
    """Royston and Sauerbrei's cycles of closed tests, from the most significant candidate down."""
    current = Fitted.of(objective, candidates, dict.fromkeys(range(len(candidates)), ()))
    full = current
    order = sorted(full.model, key=lambda at: full.p_against(full.dropping(at), at))
    seen: list[Model] = []
    settled = 0
    while current.model not in seen and len(seen) < MAX_CYCLES:
        seen.append(current.model)
        for at in order:
            revised = _closed_test(current, at, threshold)
            settled = settled + 1 if revised.model == current.model else 1
            current = revised
            if settled == len(order):
                return current
    return current


def _closed_test(current: Fitted, at: int, threshold: float) -> Fitted:
    """The most complex form against none, then against a line, then against one power."""
    candidate, degree = current.candidates[at], current.candidates[at].degree
    if not set(candidate.parents) <= set(current.model):
        return current
    best = best_polynomial(current, at, degree) if degree else current.having(at)
    if at in removable(current.candidates, best.model) and best.wald_p(at) > threshold * BEYOND_DOUBT:
        absent = current.dropping(at)
        if best.p_against(absent, at, degree) > threshold:
            return absent
    if not degree:
        return best
    linear = current.having(at)
    if best.p_against(linear, at, degree) > threshold:
        return linear
    simpler = best_polynomial(current, at, 1) if degree == 2 else None
    return simpler if simpler and best.p_against(simpler, at, 1) > threshold else best


def heterogeneity(fitted: Fitted, resampled: bool = False) -> dict[int, tuple[float, float]]:
    """Each candidate's I² (per cent) and p-value, from Cochran's Q in its score form.

    Q tests whether the candidate's part of the linear predictor needs a slope for each study. It takes no
    fit per study, so centres of any size count. A resample holds its studies' sampling error twice, which
    adds Q's degrees of freedom to its mean, so these are taken off.
    """
    fit, objective = fitted.fit, fitted.objective
    parts = (np.equal.outer(list(fitted.model), fitted.owners) * fit.coefficients) @ fit.x
    scores = objective.by_study(parts * fit.point.residual)
    found = {}
    for at, score, information in zip(
        fitted.model, scores, objective.information_by_study(fit.point, parts), strict=True
    ):
        varies = information > 1e-9 * max(information.sum(), 1)
        q, df = np.sum(score[varies] ** 2 / information[varies]), varies.sum() - 1
        q -= df * resampled
        found[at] = (100 * max(1 - df / q, 0), float(chdtrc(df, q))) if df > 0 and q > 0 else (0.0, 1.0)
    return found


def remove_heterogeneous(
    fitted: Fitted, max_i2: float, threshold: float, resampled: bool
) -> tuple[Fitted, dict[int, float]]:
    """Remove the most heterogeneous candidate while one has I² above the limit and p below `threshold`.

    Also returns those removed, with their I².
    """
    removed: dict[int, float] = {}
    while free := removable(fitted.candidates, fitted.model):
        tests = heterogeneity(fitted, resampled)
        beyond = {at: tests[at][0] for at in free if tests[at][0] > max_i2 and tests[at][1] < threshold}
        if not beyond:
            break
        worst = max(beyond, key=beyond.__getitem__)
        fitted, removed[worst] = fitted.dropping(worst), beyond[worst]
    return fitted, removed
